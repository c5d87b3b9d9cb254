import type { Api } from '../kube/api.js';
import type { Leases } from '../kube/leases.js';
import { isMassNodeLoss } from '../lifecycle/node-loss.js';
import type { Basis } from '../planner/view.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Timers } from './timers.js';

/** What the parts that do I/O have in common. */
export interface Runtime extends Basis {
  readonly api: Api;
  readonly leases: Leases;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly timers: Timers;
  /** Aborted when the process stops. */
  readonly signal: AbortSignal;
  now(): number;
  isFresh(): boolean;
  isLeader(): boolean;
}

export function mayReconcile(runtime: Runtime): boolean {
  return runtime.isLeader() && runtime.isFresh() && !runtime.signal.aborted;
}

/** With most nodes silent, the cache may not show what runs where, and an evicted pod may get no replacement. */
export function mayEvict(runtime: Runtime): boolean {
  return mayReconcile(runtime) && !isMassNodeLoss(runtime.cluster);
}
