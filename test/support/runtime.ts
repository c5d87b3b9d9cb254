// What the parts that do I/O need, for a World, with a stub in place of the API server.
import type { Runtime } from '../../src/controller/runtime.js';
import { Timers } from '../../src/controller/timers.js';
import { createLog } from '../../src/telemetry/log.js';
import { Metrics } from '../../src/telemetry/metrics.js';
import type { World } from './world.js';

export function runtimeOf(
  { config, cluster, plugins }: World,
  parts: object = {},
  signal = new AbortController().signal,
) {
  const log = createLog('error');
  const basics = {
    config,
    cluster,
    plugins,
    log,
    signal,
    timers: new Timers(log, signal),
    metrics: new Metrics(plugins),
  };
  return { ...basics, now: () => Date.now(), isFresh: () => true, isLeader: () => true, ...parts } as Runtime;
}
