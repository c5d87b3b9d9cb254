// What the caller could not read. To the plugins, unread is the same as absent, so they are not asked about it.
import { KINDS, type Kind } from '../api/refs.js';
import type { Pod } from '../cache/pod.js';
import type { Finding, View } from '../framework/plugin.js';
import type { Gaps } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { findersOf } from '../planner/parts.js';

export function seesAllNodesAndPods(gaps: Gaps): boolean {
  return !gaps.has('Pod') && !gaps.has('Node');
}

/** Whether everything that the plugins would look at for this pod was read. */
export function canJudge(pod: Pod, view: View, gaps: Gaps): boolean {
  const { needs, volumeClaims } = pod;
  const needed: Kind[] = view.plugins.flatMap(({ report }) => report?.reads?.(pod) ?? []);
  if (volumeClaims.length > 0) needed.push('PersistentVolumeClaim', 'PersistentVolume', 'StorageClass');
  if ([...needs.affinity, ...needs.antiAffinity].some((term) => term.namespaceSelector)) needed.push('Namespace');
  return seesAllNodesAndPods(gaps) && !needed.some((kind) => gaps.has(kind));
}

/** What the evictor would find, as far as the caller can judge it. */
export function findingsOf(kind: 'violations' | 'preemptions', view: View, gaps: Gaps): Finding[] {
  return view.memo(kind, () =>
    (seesAllNodesAndPods(gaps) ? findersOf(view.plugins, kind) : [])
      .flatMap((finder) => finish(finder.find(view)))
      .filter(({ pod }) => canJudge(pod, view, gaps)),
  );
}

export function gapNotes(gaps: Gaps, namespace: string): string[] {
  const resources = (extent: string): string =>
    [...gaps]
      .flatMap(([kind, gap]) => (gap === extent ? KINDS[kind][1] : []))
      .sort()
      .join(', ');
  const [everywhere, elsewhere] = [resources('everywhere'), resources('elsewhere')];
  return [
    everywhere && `You may not list ${everywhere}.`,
    elsewhere && `You may not list ${elsewhere} across the cluster, so only those of namespace ${namespace} were read.`,
    seesAllNodesAndPods(gaps)
      ? ''
      : 'Free room and violations are therefore not shown, and places in the queue only as Berth has published them.',
  ].filter(Boolean);
}
