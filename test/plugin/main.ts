// `berth serve` and `berth explain` with more plugins, as a line in the registry would give them.
import { parseArgs } from 'node:util';
import { explain } from '../../src/cli/explain.js';
import { serve } from '../../src/cli/serve.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { approvalPlugin } from './approval.js';

/** No filter and no key of Berth's: one extension point alone must count too. */
const pausePlugin = { name: 'pause', permit: ({ labels }) => labels.paused && { kind: 'wait', reason: 'paused' } };

const plugins = [...PLUGINS, approvalPlugin, pausePlugin];
const options = Object.fromEntries(
  ['config', 'kubeconfig', 'listen', 'metrics-listen'].map((name) => [name, { type: 'string' }]),
);
const { values, positionals } = parseArgs({ options, allowPositionals: true });
if (positionals[0] === 'serve') await serve({ ...values, metricsListen: values['metrics-listen'] }, plugins);
else await explain(positionals[1], { ...values, output: 'text' }, plugins);
