// What the caller could not read. To the rules, unread is the same as absent, so they are not asked about it.
import type { Pod } from '../cache/pod.js';
import { KINDS, type Kind } from '../api/refs.js';

/** Kinds that could not be read at all, or only in the one namespace. */
export type Gaps = ReadonlyMap<Kind, 'everywhere' | 'elsewhere'>;

export function seesAllNodesAndPods(gaps: Gaps): boolean {
  return !gaps.has('Pod') && !gaps.has('Node');
}

/** Whether everything that the rules would look at for this pod was read. */
export function canJudge({ intent, needs, volumeClaims }: Pod, gaps: Gaps): boolean {
  const tasks = [intent.runOnce, intent.runAfterReady];
  const needed: Kind[] = [];
  if (volumeClaims.length > 0) needed.push('PersistentVolumeClaim', 'PersistentVolume', 'StorageClass');
  if (intent.pair?.form === 'template' || tasks.some((task) => task?.source.kind === 'template'))
    needed.push('PodTemplate');
  if (intent.runOnce) needed.push('ReplicaSet');
  if ([...needs.affinity, ...needs.antiAffinity].some((term) => term.namespaceSelector)) needed.push('Namespace');
  return seesAllNodesAndPods(gaps) && !needed.some((kind) => gaps.has(kind));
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
    seesAllNodesAndPods(gaps) ? '' : 'Free room, queue positions and violations are therefore not shown.',
  ].filter(Boolean);
}
