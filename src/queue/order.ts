// The order of the queue: expedited jobs, then those within their namespace's guarantee, then by priority, then under
// `gpu.order: fair` by the namespace's share and turn, and last by age.
import { SortedList } from '../cache/indexes.js';
import { byAge, byQueueOrder, hasOtherGate, isWaiting, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { onceForGroup, podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { isUnique, signature } from '../planner/signature.js';
import { guaranteedNamespaces, isOwed, surplusOf } from './guarantees.js';
import { Lines, linesIn } from './lines.js';
import { isExpedited, isFair, namespacesWith, shareOf, termsOf } from './terms.js';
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
  return hasExpeditedMember(pod, view) ? 2 : Number(isOwed(pod, view));
}

/** Whether the pod, or one that must start with it, is expedited. */
export function hasExpeditedMember(pod: Pod, view: View): boolean {
  const { cluster } = view;
  if (!isWaiting(pod) || termsOf(pod.namespace, cluster).expedited.size === 0) return isExpedited(pod, cluster);
  return onceForGroup('expedited groups', pod, view, (pods) => pods.some((each) => isExpedited(each, cluster)));
}

/** The GPUs that each namespace is taken to have got, in a projection. */
type Given = Map<string, number>;

/** The waiting pods that may be in the queue, and have no node in the view. */
export function* queueOrder(view: View, walk: Walk = {}): Iterable<Pod> {
  const { cluster, plugins } = view;
  if (cluster.waitingForSlot.items.length === 0) return;
  const until = walk.until?.lead;
  const given: Given = new Map();
  const ranked = (admits?: Admits): Iterable<Pod> =>
    plugins.reduce(
      (pods, plugin) => plugin.queueSort?.(pods, view) ?? pods,
      byNamespaceRank(view, walk, given, admits),
    );
  const isOwedNow = (pod: Pod): boolean => isOwed(pod, view, given.get(pod.namespace));
  const hasRoom = (name: string): boolean => (given.get(name) ?? 0) < -surplusOf(name, view);
  const project = ({ namespace, gpus }: Pod): void => {
    if (walk.projected) given.set(namespace, (given.get(namespace) ?? 0) + gpus);
  };

  // The upper tiers take whole groups, since a projection must count all of a group before it judges the next.
  const listed = new Set<string>();
  function* upperTiers(): Iterable<Pod> {
    yield* expeditedIn(view, until);
    if (guaranteedNamespaces(cluster).size === 0) return;
    // A plugin may move up a pod that is not of this tier.
    for (const pod of ranked({ namespace: hasRoom, pod: isOwedNow })) if (isOwedNow(pod)) yield pod;
  }
  for (const lead of upperTiers()) {
    if (lead.uid === until?.uid) return;
    if (listed.has(lead.uid) || view.nodeOf(lead) !== undefined) continue;
    for (const pod of new Set([lead, ...podGroupOf(lead, view).unplaced])) {
      if (pod.uid === until?.uid) return;
      listed.add(pod.uid);
      if (view.nodeOf(pod) === undefined) yield pod;
      project(pod);
    }
  }
  for (const pod of ranked()) {
    if (pod.uid === until?.uid) return;
    if (view.nodeOf(pod) !== undefined || listed.has(pod.uid)) continue;
    yield pod;
    project(pod);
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
  readonly share: number;
}

/** Who is in a tier. Pods of one line are all in it or all out of it. */
interface Admits {
  namespace(name: string): boolean;
  pod(pod: Pod): boolean;
}

/** Nothing is set aside for a namespace here, so a slot that it does not want goes to another. */
function* byNamespaceRank(view: View, walk: Walk, given: Given, admits?: Admits): Iterable<Pod> {
  const fair = isFair(view);
  const byTurns = fair ? byTurn(turnsIn(view)) : () => 0;
  /** The best is last. */
  const candidates = new SortedList<Candidate>(
    (a, b) =>
      a.pod.priority - b.pod.priority ||
      b.share - a.share ||
      byTurns(b.pod.namespace, a.pod.namespace) ||
      byAge(b.pod, a.pod),
  );
  const offer = (namespace: string, rest: Candidate['rest']): void => {
    const pod = admits?.namespace(namespace) === false ? undefined : rest.next().value;
    if (pod) candidates.add({ pod, rest, share: fair ? shareOf(namespace, view, given.get(namespace)) : 0 });
  };

  const lines = linesIn(view.cluster);
  // A pod in a call can be ahead of the watch, and the first of its namespace.
  const own = walk.until?.lead.namespace;
  if (own !== undefined && !lines.has(own)) offer(own, merge(own, new Lines(), view, walk, admits));
  for (const [namespace, each] of lines) offer(namespace, merge(namespace, each, view, walk, admits));
  for (let best = candidates.pop(); best; best = candidates.pop()) {
    yield best.pod;
    offer(best.pod.namespace, best.rest);
  }
}

/** One namespace's lines as one, by priority and then age. */
function* merge(namespace: string, lines: Lines, view: View, walk: Walk, admits?: Admits): Iterator<Pod, undefined> {
  const { until, dropped } = walk;
  const heads = lines.heads.items.toReversed();
  /** The next pod of each line that has been begun. The pod to stop at is added, since its own line may be dropped. */
  const next = new SortedList<Pod>((a, b) => byQueueOrder(b, a));
  if (until?.lead.namespace === namespace) next.add(until.lead);
  const isUnplaced = (pod: Pod): boolean => view.nodeOf(pod) === undefined;
  for (;;) {
    const [head, follower] = [heads.at(-1), next.items.at(-1)];
    const pod = follower && (!head || byQueueOrder(follower, head) <= 0) ? next.pop() : heads.pop();
    if (!pod) return;
    const isListed = isUnplaced(pod) || pod === until?.lead;
    const isRefused = isListed && admits?.pod(pod) === false;
    if (isListed && !isRefused) yield pod;
    const isLast = !isUnique(pod) && (isRefused || dropped?.has(signature(pod)));
    const successor = isLast ? undefined : lines.after(pod, isUnplaced);
    if (successor) next.add(successor);
  }
}

export function takesSlots({ unplaced }: PodGroup): boolean {
  return unplaced.some(({ takesSlot }) => takesSlot);
}

/** A pod group is one entry, at the place of its first member. A pod that `skip` picks gives `undefined`, so that the caller can pause. */
export function queueEntries(view: View, walk?: Walk): Iterable<PodGroup>;
export function queueEntries(view: View, walk: Walk, skip: (pod: Pod) => boolean): Iterable<PodGroup | undefined>;
export function* queueEntries(
  view: View,
  walk: Walk = {},
  skip?: (pod: Pod) => boolean,
): Iterable<PodGroup | undefined> {
  const own = new Set(walk.until?.members.map(({ uid }) => uid));
  const seen = new Set<string>();
  for (const pod of queueOrder(view, walk)) {
    if (own.has(pod.uid)) return;
    if (seen.has(pod.uid)) continue;
    const group = skip?.(pod) ? undefined : podGroupOf(pod, view);
    for (const { uid } of group?.unplaced ?? []) seen.add(uid);
    if (!group || takesSlots(group)) yield group;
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
