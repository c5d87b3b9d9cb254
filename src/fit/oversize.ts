// A pod that no node could take even if every other pod left. It waits for another node, not for its turn.
import type { Cluster } from '../cache/cluster.js';
import { untilNodesChange } from '../cache/extensions.js';
import { gpuNodes } from '../cache/gpus.js';
import type { Needs } from '../cache/needs.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Snapshot } from '../cache/snapshot.js';
import { matchesNode, shortage, toleratesNode } from './node-fit.js';
import { fewSelectedBy } from './selected.js';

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

/** For each kind of needs, a node that meets them, or else how far the log of freed nodes has been read. */
const lastFound = { withSlot: new WeakMap<Needs, Node | number>(), plain: new WeakMap<Needs, Node | number>() };

/** Whether no node suits the pod and is large enough for it. A search for its room, or for victims, can then be left out. */
export function fitsNoEmptyNode(pod: Pod, { cluster }: Snapshot): boolean {
  if (oversizeIn(pod, cluster)) return true;
  const { needs, takesSlot } = pod;
  const fits = (node: Node | undefined): boolean =>
    node !== undefined &&
    (node.slots > 0 || !takesSlot) &&
    needs.systems.includes(node.os) &&
    toleratesNode(needs, node) &&
    matchesNode(needs, node) &&
    !shortage(needs, new NodeInfo(node));
  const known = lastFound[takesSlot ? 'withSlot' : 'plain'];
  const last = known.get(needs);
  if (typeof last === 'object' && cluster.nodes.get(last.name) === last) return false;
  const isStillNone = typeof last === 'number' && !cluster.freed.some(last, (name) => fits(cluster.nodes.get(name)));
  const node = isStillNone ? undefined : (fewSelectedBy(pod, cluster) ?? [...cluster.nodes.values()]).find(fits);
  known.set(needs, node ?? cluster.freed.position);
  return !node;
}
