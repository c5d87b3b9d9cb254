// The plugin that CONTRIBUTING.md walks through. A pod that needs approval gets an audited node, and keeps its room
// there until someone grants it.
import { podData } from '../../src/cache/extensions.js';
import { matching } from '../../src/cache/key-reader.js';
import { wait, type Plugin } from '../../src/framework/plugin.js';
import { cause } from '../../src/framework/report.js';

const approvalOf = podData('approval', ({ keys }) =>
  keys.read('approval', matching(/^(wanted|granted)$/), 'wanted or granted'),
);

export const approvalPlugin: Plugin = {
  name: 'approval',
  inputs: { keys: { approval: { place: 'annotation' } }, podData: [approvalOf] },

  preFilter(pod) {
    if (!approvalOf(pod)) return undefined;
    return { kind: 'nodes', reason: 'an audited node', allows: ({ node }) => node.labels.audited === 'true' };
  },

  permit: (pod) => (approvalOf(pod) === 'wanted' ? wait('waiting for approval') : undefined),

  report: {
    explain: (pod) =>
      approvalOf(pod) === 'wanted'
        ? [cause('approval', 'Nobody has approved it', 'set berth.scheduler/approval to granted')]
        : [],
  },
};
