import type { Pod } from '../cache/pod.js';
import { termSelectsNode, tolerates } from '../api/selectors.js';
import type { Site } from '../cache/node-info.js';
import { scorerOf } from './admission.js';
import type { View } from './plugin.js';

/** How much the pods' preferred node affinities like a node. */
export function preferenceFor(pods: readonly Pod[], site: Site): number {
  let total = 0;
  for (const pod of pods) {
    for (const { weight, preference } of pod.needs.preferredNodes)
      if (termSelectsNode(preference, site.node)) total += weight;
  }
  return total;
}

/** Stands in for kube-scheduler's scoring where Berth has to name the node itself. Higher is better. */
export function rankerOf(pod: Pod, company: readonly Pod[], view: View): (site: Site) => number {
  const score = scorerOf(pod, view);
  const pods = [pod, ...company].filter(({ needs }) => needs.preferredNodes.length > 0);
  const direction = view.config.scoring === 'pack' ? 1 : -1;
  return (site) => {
    const { taints, allocatable } = site.node;
    const shunned = taints.some(
      (taint) => taint.effect === 'PreferNoSchedule' && !tolerates(pod.needs.tolerations, taint),
    );
    const load =
      (site.used.cpu ?? 0) / (allocatable.cpu || 1) +
      (site.used.memory ?? 0) / (allocatable.memory || 1) +
      site.pods.size / (allocatable.pods || 1);
    return preferenceFor(pods, site) * 1000 - Number(shunned) * 500 + (score?.(site.node) ?? 0) * 10 + direction * load;
  };
}

/** Best first, within each batch. Later batches are read only if no node of the earlier ones is taken. */
export function* ranked(sites: Iterable<Site>, rank: (site: Site) => number, batchSize = Infinity): Iterable<Site> {
  let batch: Scored[] = [];
  for (const site of sites) {
    if (batch.push({ site, points: rank(site) }) < batchSize) continue;
    yield* bestFirst(batch);
    batch = [];
  }
  if (batch.length > 0) yield* bestFirst(batch);
}

interface Scored {
  readonly site: Site;
  readonly points: number;
}

/** The best is found without a sort, since it is nearly always the only one that is read. */
function* bestFirst(scored: Scored[]): Iterable<Site> {
  const best = scored.reduce((a, b) => (b.points > a.points ? b : a));
  yield best.site;
  for (const entry of scored.sort((a, b) => b.points - a.points)) if (entry !== best) yield entry.site;
}
