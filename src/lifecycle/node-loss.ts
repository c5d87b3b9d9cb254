// When most nodes go silent together, the network or the control plane is more likely at fault than the nodes are.
import type { Cluster } from '../cache/cluster.js';
import { nodeIndex } from '../cache/extensions.js';
import { SortedList } from '../cache/indexes.js';
import type { Node } from '../cache/node.js';
import { compareText } from '../cache/pod.js';

/** Kubernetes' node lifecycle controller slows its own evictions at the same two limits. */
const FEWEST_NODES = 3;
const LEAST_PERCENT = 55;

const LOST = 'lost';
const lostNodes = nodeIndex(({ notReadySince }) => (notReadySince === undefined ? undefined : LOST));

const latestRecoveryFirst = (): SortedList<Node> =>
  new SortedList(
    (a, b) => (b.recoveredAt ?? 0) - (a.recoveredAt ?? 0) || compareText(a.name, b.name),
    ({ recoveredAt }) => recoveredAt !== undefined,
  );

export function lostNodeCount(cluster: Cluster): number {
  return lostNodes(cluster).get(LOST).size;
}

/** How many more nodes would have to be lost to make a mass loss. */
function margin(cluster: Cluster): number {
  const all = cluster.nodes.size;
  const limit = Math.min(all, Math.max(FEWEST_NODES, Math.ceil((all * LEAST_PERCENT) / 100)));
  return Math.max(1, limit) - lostNodeCount(cluster);
}

/** All nodes are not Ready, or at least 3 and 55% of them. */
export function isMassNodeLoss(cluster: Cluster): boolean {
  return margin(cluster) <= 0;
}

/**
 * When the last mass loss ended: Infinity while it lasts, and 0 if there is no sign of one. It is read from the times at
 * which nodes turned Ready, so a Berth that was itself cut off or restarted knows it too.
 */
export function massNodeLossEnd(cluster: Cluster): number {
  if (isMassNodeLoss(cluster)) return Infinity;
  return cluster.nodes.index(latestRecoveryFirst).items[margin(cluster) - 1]?.recoveredAt ?? 0;
}
