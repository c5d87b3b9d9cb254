// A job that asks for more than any GPU node has. It waits for a larger node, not for its turn.
import type { Cluster } from '../cache/cluster.js';
import { untilNodesChange } from '../cache/extensions.js';
import { gpuNodes } from '../cache/gpus.js';
import type { Pod } from '../cache/pod.js';

/** The most that one GPU node has of each resource. */
const largest = untilNodesChange((cluster: Cluster) => {
  const most = new Map<string, number>();
  for (const { allocatable } of gpuNodes(cluster))
    for (const [resource, amount] of Object.entries(allocatable))
      if (amount > (most.get(resource) ?? 0)) most.set(resource, amount);
  return most;
});

/** A resource that no node shows is not judged, since the caller may be unable to see it. */
export function oversizeIn({ takesSlot, needs: { requests } }: Pod, cluster: Cluster): string | undefined {
  if (!takesSlot) return undefined;
  const most = largest(cluster, cluster);
  for (const resource in requests) if ((requests[resource] ?? 0) > (most.get(resource) ?? Infinity)) return resource;
  return undefined;
}
