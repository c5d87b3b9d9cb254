// A job takes the smallest node that fits it, so that large nodes stay free for large jobs.
import type { Cluster } from '../../cache/cluster.js';
import { untilNodesChange } from '../../cache/extensions.js';
import type { Node } from '../../cache/node.js';
import { gpuNodes, gpusOf } from '../../queue/gpus.js';

const MOST_CORES = 100_000;

/** By devices, and then by cores. Nodes of one type differ a little in what they keep back, hence the rounding. */
function sizeOf(node: Node): number {
  return (gpusOf(node)?.devices ?? 0) * MOST_CORES + Math.round((node.allocatable.cpu ?? 0) / 1000);
}

const smallness = untilNodesChange((cluster: Cluster) => {
  const sizes = [...new Set([...gpuNodes(cluster)].map(sizeOf))].sort((a, b) => b - a);
  return new Map(sizes.map((size, index) => [size, index / Math.max(1, sizes.length - 1)]));
});

export function sizesDiffer(cluster: Cluster): boolean {
  return smallness(cluster, cluster).size > 1;
}

/** From 0 for the largest GPU node to 1 for the smallest. */
export function smallnessIn(cluster: Cluster): (node: Node) => number {
  const bySize = smallness(cluster, cluster);
  return (node) => bySize.get(sizeOf(node)) ?? 0;
}
