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

/** Hands out nodes best first. It reads them in batches, and the next only when one is used up. */
export class NodePool {
  /** The best is last. */
  private batch: { readonly info: NodeInfo; readonly points: number }[] = [];
  private readonly source: Iterator<NodeInfo>;

  constructor(
    nodes: Iterable<NodeInfo>,
    private readonly rank: Rank,
    private readonly batchSize: number,
  ) {
    this.source = nodes[Symbol.iterator]();
  }

  take(): NodeInfo | undefined {
    if (this.batch.length > 0) return this.batch.pop()?.info;
    while (this.batch.length < this.batchSize) {
      const next = this.source.next();
      if (next.done) break;
      this.batch.push({ info: next.value, points: this.rank(next.value) });
    }
    // Of equals, the one that was read first is taken first.
    this.batch.reverse().sort((a, b) => a.points - b.points);
    return this.batch.pop()?.info;
  }

  /** Returns a node that was taken and has changed since. */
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
