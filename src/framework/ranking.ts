import { termSelectsNode, tolerates } from '../api/selectors.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { scorerOf } from './filter.js';
import type { View } from './plugin.js';

export type Rank = (info: NodeInfo) => number;

/** How much the pods' preferred node affinities like a node. */
export function preferenceFor(pods: readonly Pod[], { node }: NodeInfo): number {
  let total = 0;
  for (const pod of pods) {
    for (const { weight, preference } of pod.needs.preferredNodes)
      if (termSelectsNode(preference, node)) total += weight;
  }
  return total;
}

/** Stands in for kube-scheduler's scoring where Berth has to name the node itself. Higher is better. */
export function rankOf(pod: Pod, followers: readonly Pod[], view: View): Rank {
  const score = scorerOf(pod, view);
  const pods = [pod, ...followers].filter(({ needs }) => needs.preferredNodes.length > 0);
  const direction = view.config.scoring === 'pack' ? 1 : -1;
  return (info) => {
    const { taints, allocatable } = info.node;
    const shunned = taints.some(
      (taint) => taint.effect === 'PreferNoSchedule' && !tolerates(pod.needs.tolerations, taint),
    );
    const load =
      (info.used.cpu ?? 0) / (allocatable.cpu || 1) +
      (info.used.memory ?? 0) / (allocatable.memory || 1) +
      info.pods.size / (allocatable.pods || 1);
    return preferenceFor(pods, info) * 1000 - Number(shunned) * 500 + (score?.(info.node) ?? 0) * 10 + direction * load;
  };
}

/** Nodes by rank. The best is taken first, and of equals the one that was put last. */
export class NodePool {
  /** The best is last. */
  private readonly batch: { readonly info: NodeInfo; readonly points: number }[] = [];

  constructor(private readonly rank: Rank) {}

  take(): NodeInfo | undefined {
    return this.batch.pop()?.info;
  }

  /** Takes one each time that it is asked. */
  *drain(): Iterator<NodeInfo> {
    for (let info = this.take(); info; info = this.take()) yield info;
  }

  put(info: NodeInfo): void {
    const points = this.rank(info);
    let [low, high] = [0, this.batch.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.batch[middle]?.points ?? 0) <= points) low = middle + 1;
      else high = middle;
    }
    this.batch.splice(low, 0, { info, points });
  }
}
