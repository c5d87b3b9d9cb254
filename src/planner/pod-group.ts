// Pods that are placed all or none, and the reason that they are given while they wait.
import { hasData, type Pod } from '../cache/pod.js';
import type { Companions, View, Wait } from '../framework/plugin.js';
import { preFilter, type Filters } from './filter.js';

/** kube-scheduler gets the reason once for each node. */
const LONGEST_REASON = 800;

/** A pod that goes with no other is a group of one. */
export interface PodGroup {
  /** The pod that was asked about. */
  readonly lead: Pod;
  /** The lead, its unbound companions, and theirs. */
  readonly members: readonly Pod[];
  /** The lead, and the other members that have no node yet. */
  readonly unplaced: readonly Pod[];
  /** What the plugins said of the lead. */
  readonly ties: readonly Companions[];
}

export function podGroupOf(lead: Pod, view: View): PodGroup {
  // A plugin ties pods together by what it has read from them.
  if (!hasData(lead)) return { lead, members: [lead], unplaced: [lead], ties: [] };
  const pods = new Map([[lead.uid, lead]]);
  const seen = new Set<readonly Pod[]>();
  const plugins = view.plugins.filter((plugin) => 'podGroup' in plugin);
  for (const pod of pods.values()) {
    for (const plugin of plugins) {
      const companions = plugin.podGroup?.(pod, view);
      if (!companions || seen.has(companions.pods)) continue;
      seen.add(companions.pods);
      for (const other of companions.pods) if (!pods.has(other.uid)) pods.set(other.uid, other);
    }
  }
  const members = [...pods.values()];
  return {
    lead,
    members,
    unplaced: members.filter((pod) => pod === lead || view.nodeOf(pod) === undefined),
    ties: tiesOf(lead, view),
  };
}

/** Works a value out once for all the pods that must start with this one. It is kept under `name` until the view changes. */
export function onceForGroup<T>(name: string, pod: Pod, view: View, compute: (unplaced: readonly Pod[]) => T): T {
  if (!hasData(pod)) return compute([pod]);
  const known = view.memo(name, () => new Map<string, T>());
  let value = known.get(pod.uid);
  if (value === undefined) {
    const { unplaced } = podGroupOf(pod, view);
    value = compute(unplaced);
    for (const { uid } of unplaced) known.set(uid, value);
  }
  return value;
}

export function tiesOf(pod: Pod, view: View): Companions[] {
  return view.plugins
    .flatMap((plugin) => plugin.podGroup?.(pod, view) ?? [])
    .filter(({ pods }) => pods.some(({ uid }) => uid !== pod.uid));
}

/** Whether a plugin has chosen which member goes where, so that no other node that fits is as good. */
export function isArranged({ members, ties }: PodGroup): boolean {
  return ties.some(({ arrange }) => arrange) && !members.some(({ needs }) => needs.hasPreferences);
}

/** Where a pod stands with the plugins, in a view that leaves out its own node. */
export interface Standing {
  readonly view: View;
  readonly verdict: Wait | Filters;
  readonly group: PodGroup;
}

export function standingOf(pod: Pod, base: View): Standing {
  const view = base.fork();
  view.forget(pod);
  return { view, verdict: preFilter(pod, view), group: podGroupOf(pod, view) };
}

/** What kept the planner from placing a group, where that is more than a lack of room. */
export type Blocker =
  { readonly kind: 'member'; readonly pod: Pod; readonly reason: string } | { readonly kind: 'gave-up' };

/** One text for all nodes, which does not depend on which of them kube-scheduler offered. */
export function reasonOf({ verdict, group }: Standing, blocker?: Blocker): string {
  const text = verdict.kind === 'wait' ? verdict.reason : describe(verdict, group, blocker);
  return text.length > LONGEST_REASON ? `${text.slice(0, LONGEST_REASON - 3)}...` : text;
}

function describe({ filters, contested }: Filters, { lead, ties }: PodGroup, blocker: Blocker | undefined): string {
  if (blocker?.kind === 'member') {
    const { pod, reason } = blocker;
    if (pod.uid === lead.uid) return reason;
    const name = ties.find(({ pods }) => pods.some(({ uid }) => uid === pod.uid))?.nameOf?.(pod);
    return `${name ?? `${pod.name}, which goes with this pod,`} cannot be placed: ${reason}`;
  }
  const sole = filters.find(({ allowsNone }) => allowsNone);
  if (sole) return `waiting for ${sole.reason}`;
  const reasons = [
    ...new Set([...ties, ...filters.filter(({ routine }) => !(routine && contested))].map(({ reason }) => reason)),
  ];
  const limit = blocker ? '; the search reached its limit before it found a way or ruled one out' : '';
  return `waiting for ${reasons.join(', and ')}${limit}`;
}
