// What an end-to-end test imports. Code outside jest imports cluster.ts, manifests.ts and until.ts instead.
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { Cluster } from './cluster.js';
import type { ClusterOptions } from './rig.js';

export { conditionOf, hasEnded, isServing, type LivePod } from '../../src/sandbox/pod-watch.js';
export * from './manifests.js';
export { throughout, until } from './until.js';
export type { Cluster };

/** Long enough to download the control plane. */
const START_TIMEOUT_MS = 600_000;

/** One cluster for the file or `describe` block. Each test gets a fresh namespace, nodes and running processes. */
export function useCluster(options: ClusterOptions = {}): Cluster {
  const cluster = new Cluster(options);
  beforeAll(() => cluster.start(), START_TIMEOUT_MS);
  beforeEach(() => cluster.prepare());
  afterEach(() => cluster.reset());
  afterAll(() => cluster.stop());
  return cluster;
}
