import type { Config } from '../config/schema.js';
import type { Api } from '../kube/api.js';
import type { Leases } from '../kube/leases.js';
import type { Cluster } from '../cache/cluster.js';
import type { Log } from '../telemetry/log.js';
import type { Metrics } from '../telemetry/metrics.js';

/** What the parts that do I/O have in common. */
export interface Runtime {
  readonly config: Config;
  readonly cluster: Cluster;
  readonly api: Api;
  readonly leases: Leases;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Aborted when the process stops. */
  readonly signal: AbortSignal;
  now(): number;
  isFresh(): boolean;
  isLeader(): boolean;
}

export function mayReconcile(runtime: Runtime): boolean {
  return runtime.isLeader() && runtime.isFresh() && !runtime.signal.aborted;
}
