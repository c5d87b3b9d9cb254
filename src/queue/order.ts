// The order of the queue: expedited jobs, then those within their namespace's guarantee, then by priority, then under
// `gpu.order: fair` by the namespace's share and turn, and last by age.
import { SortedList } from '../cache/indexes.js';
import { byAge, byQueueOrder, hasOtherGate, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { isUnique, signature } from '../planner/signature.js';
import { isOwed } from './guarantees.js';
import { Lines, linesIn } from './lines.js';
import { isExpedited, isFair, namespacesWith, shareOf } from './terms.js';
import { byTurn, turnsIn } from './turns.js';

export interface Walk {
  /** Only those ahead of this group. */
  readonly until?: PodGroup | undefined;
  /**
   * The order depends on who gets a slot. A caller either places each pod that it can before it takes the next, or sets
   * this for the order in which every pod gets one.
   */
  readonly projected?: boolean;
  /** The signatures whose remaining pods are left out. The caller adds to it as it goes. */
  readonly dropped?: ReadonlySet<string>;
}

/** The part of the queue that a waiter is in. A higher one goes first, whatever the priorities. */
export function tierOf(pod: Pod, view: View): number {
  return isExpedited(pod, view.cluster) ? 2 : Number(isOwed(pod, view));
}

/** The waiting pods that may be in the queue, and have no node in the view. */
export function* queueOrder(view: View, walk: Walk = {}): Iterable<Pod> {
  if (view.cluster.waitingForSlot.items.length === 0) return;
  const until = walk.until?.lead;
  const expedited = expeditedIn(view, until);
  let others = byNamespaceRank(view, walk, expedited);
  for (const plugin of view.plugins) others = plugin.queueSort?.(others, view) ?? others;
  for (const pods of [expedited, others]) {
    for (const pod of pods) {
      if (pod.uid === until?.uid) return;
      if (view.nodeOf(pod) === undefined && (pods === expedited || !isExpedited(pod, view.cluster))) yield pod;
    }
  }
}

const expediting = namespacesWith(({ expedited }) => expedited.size > 0);

function expeditedIn({ cluster }: View, until: Pod | undefined): Pod[] {
  if (expediting(cluster).size === 0) return [];
  return [...cluster.queued.items, ...(until ? [until] : [])]
    .filter((pod) => isExpedited(pod, cluster) && !hasOtherGate(pod))
    .sort(byQueueOrder);
}

/** A namespace's next pod, with what ranks it against those of other namespaces. */
interface Candidate {
  readonly pod: Pod;
  readonly rest: Iterator<Pod, undefined>;
  readonly isOwed: boolean;
  readonly share: number;
}

/** Nothing is set aside for a namespace here, so a slot that it does not want goes to another. */
function* byNamespaceRank(view: View, walk: Walk, expedited: readonly Pod[]): Iterable<Pod> {
  const fair = isFair(view);
  const byTurns = fair ? byTurn(turnsIn(view)) : () => 0;
  /** The best is last. */
  const candidates = new SortedList<Candidate>(
    (a, b) =>
      Number(a.isOwed) - Number(b.isOwed) ||
      a.pod.priority - b.pod.priority ||
      b.share - a.share ||
      byTurns(b.pod.namespace, a.pod.namespace) ||
      byAge(b.pod, a.pod),
  );
  /** The GPUs that each namespace is taken to have got, in a projection. */
  const given = new Map<string, number>();
  const project = ({ namespace, gpus }: Pod): void => {
    if (walk.projected) given.set(namespace, (given.get(namespace) ?? 0) + gpus);
  };
  const offer = (rest: Candidate['rest']): void => {
    const pod = rest.next().value;
    const more = pod && given.get(pod.namespace);
    if (pod)
      candidates.add({
        pod,
        rest,
        isOwed: isOwed(pod, view, more),
        share: fair ? shareOf(pod.namespace, view, more) : 0,
      });
  };

  expedited.forEach(project);
  const lines = linesIn(view.cluster);
  // A pod in a call can be ahead of the watch, and the first of its namespace.
  const own = walk.until?.lead.namespace;
  if (own !== undefined && !lines.has(own)) offer(merge(own, new Lines(), view, walk));
  for (const [namespace, each] of lines) offer(merge(namespace, each, view, walk));
  for (let best = candidates.pop(); best; best = candidates.pop()) {
    yield best.pod;
    if (!isExpedited(best.pod, view.cluster)) project(best.pod);
    offer(best.rest);
  }
}

/** One namespace's lines as one, by priority and then age. */
function* merge(namespace: string, lines: Lines, view: View, { until, dropped }: Walk): Iterator<Pod, undefined> {
  const heads = lines.heads.items.toReversed();
  /** The next pod of each line that has been begun. The pod to stop at is added, since its own line may be dropped. */
  const next = new SortedList<Pod>((a, b) => byQueueOrder(b, a));
  if (until?.lead.namespace === namespace) next.add(until.lead);
  const isUnplaced = (pod: Pod): boolean => view.nodeOf(pod) === undefined;
  for (;;) {
    const [head, follower] = [heads.at(-1), next.items.at(-1)];
    const pod = follower && (!head || byQueueOrder(follower, head) <= 0) ? next.pop() : heads.pop();
    if (!pod) return;
    if (isUnplaced(pod) || pod === until?.lead) yield pod;
    const successor = !isUnique(pod) && dropped?.has(signature(pod)) ? undefined : lines.after(pod, isUnplaced);
    if (successor) next.add(successor);
  }
}

export function takesSlots({ unplaced }: PodGroup): boolean {
  return unplaced.some(({ takesSlot }) => takesSlot);
}

/** A pod group is one entry, at the place of its first member. A pod that `skip` picks makes no entry. */
export function* queueEntries(view: View, walk: Walk = {}, skip?: (pod: Pod) => boolean): Iterable<PodGroup> {
  const own = new Set(walk.until?.members.map(({ uid }) => uid));
  const seen = new Set<string>();
  for (const pod of queueOrder(view, walk)) {
    if (own.has(pod.uid)) return;
    if (seen.has(pod.uid) || skip?.(pod)) continue;
    const group = podGroupOf(pod, view);
    for (const { uid } of group.unplaced) seen.add(uid);
    if (takesSlots(group)) yield group;
  }
}

/** The groups, lone pods among them, that take no slot and that kube-scheduler will not get to by itself. */
export function* groupsOutsideQueue(view: View): Iterable<PodGroup> {
  const { stalled, waiting, waitingForSlot } = view.cluster;
  const seen = new Set<string>();
  for (const pod of waiting.items.length > waitingForSlot.items.length ? [...stalled.items] : []) {
    if (pod.takesSlot || seen.has(pod.uid) || hasOtherGate(pod) || view.nodeOf(pod) !== undefined) continue;
    const group = podGroupOf(pod, view);
    for (const { uid } of group.unplaced) seen.add(uid);
    if (!takesSlots(group)) yield group;
  }
}

/** The queue in the order that it would have if each entry got its slots. */
export function listedEntries(view: View): Iterable<PodGroup> {
  return queueEntries(view, { projected: true });
}
