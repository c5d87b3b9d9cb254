import type { Cluster } from '../cache/cluster.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';

const FEW = 100;
/** Each key costs an index of all nodes, so a large selector gets only its first ones looked up. */
const MOST_KEYS = 4;

/**
 * A superset of the nodes that the pod's `nodeSelector` allows, if one of its labels is rare. A job for a small pool,
 * or for one that is scaled to zero, then costs no look at all the other nodes.
 */
export function fewSelectedBy({ needs }: Pod, { nodesByLabel, nodes }: Cluster): readonly Node[] | undefined {
  if (!needs.nodeSelector || nodes.size <= FEW) return undefined;
  for (const [key, value] of Object.entries(needs.nodeSelector).slice(0, MOST_KEYS)) {
    const selected = nodesByLabel.get(key, value);
    if (selected.size <= FEW) return [...selected];
  }
  return undefined;
}
