import { deviceMatcher } from '../api/quantity.js';
import type { Site } from '../cache/node-info.js';
import type { View } from '../framework/plugin.js';

export interface Named {
  readonly namespace: string;
  readonly name: string;
}

/** The jobs that take the node's slots: those on it, those held for it, and those that have only claimed it yet. */
export function holdersOf(site: Site, { cluster }: View): Named[] {
  const claimed = cluster.claims.get(site.name)?.holders ?? [];
  return [
    ...[...site.gpuJobs].flatMap((uid) => site.pods.get(uid) ?? []),
    ...claimed.filter(({ uid }) => !site.gpuJobs.has(uid) && !cluster.hasLeft(uid, site.name)),
  ].map(({ namespace, name }) => ({ namespace, name }));
}

/** Advertised devices that no pod asks for. A job that is one only by its label counts for one. */
export function idleGpus(site: Site, { config }: View): number {
  const isDevice = deviceMatcher(config.gpu.resources);
  let used = 0;
  for (const { needs, gpuJob } of site.pods.values()) {
    const asked = Object.entries(needs.requests).reduce(
      (sum, [name, amount]) => sum + (isDevice(name) ? amount : 0),
      0,
    );
    used += Math.max(asked, Number(gpuJob));
  }
  return Math.max(0, site.node.gpus - used);
}
