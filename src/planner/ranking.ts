import type { Taint } from '../api/manifest.js';
import { termSelectsNode, tolerates } from '../api/selectors.js';
import { SortedList } from '../cache/indexes.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { scorerOf } from './filter.js';

/** At the extender's weight, a score of 10 outweighs all default scoring, and this one loses to any stated preference. */
export const WEAK_POINTS = 2;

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
  // A GPU job is packed by its score, and the node's load only breaks a tie.
  const direction = pod.takesSlot ? 1e-6 : view.config.scoring === 'pack' ? 1 : -1;
  const shuns = (taint: Taint): boolean =>
    taint.effect === 'PreferNoSchedule' && !tolerates(pod.needs.tolerations, taint);
  return (info) => {
    const { node, load } = info;
    const preference = pods.length > 0 ? preferenceFor(pods, info) : 0;
    return (
      preference * 1000 -
      Number(node.taints.length > 0 && node.taints.some(shuns)) * 500 +
      (score?.(info) ?? 0) * 10 +
      direction * load
    );
  };
}

/**
 * The best first, and equals in the order given. Most callers stop among the very best. So a node that is as good as
 * all the models comes as soon as it is read, and the rest are sorted only on demand.
 */
export function* byRank(infos: Iterable<NodeInfo>, rank: Rank, models?: readonly NodeInfo[]): Iterator<NodeInfo> {
  const enough = models ? Math.max(...models.map(rank)) : Infinity;
  const ranked: { info: NodeInfo; points: number }[] = [];
  for (const info of infos) {
    const points = rank(info);
    if (points >= enough) yield info;
    else ranked.push({ info, points });
  }
  const most = ranked.reduce((best, { points }) => Math.max(best, points), -Infinity);
  for (const { info, points } of ranked) if (points === most) yield info;
  for (const { info } of ranked.filter(({ points }) => points < most).sort((a, b) => b.points - a.points)) yield info;
}

/** Nodes by rank. The best is taken first, and of equals the one that was put last. */
export class NodePool {
  private readonly nodes = new SortedList<{ info: NodeInfo; points: number; turn: number }>(
    (a, b) => a.points - b.points || a.turn - b.turn,
  );
  private turn = 0;

  constructor(private readonly rank: Rank) {}

  take(): NodeInfo | undefined {
    return this.nodes.pop()?.info;
  }

  put(info: NodeInfo): void {
    this.nodes.add({ info, points: this.rank(info), turn: this.turn++ });
  }
}
