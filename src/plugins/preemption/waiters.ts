// Which waiters have pods evicted for them, as findings for the evictor.
import { keyOf } from '../../api/refs.js';
import { podIndex } from '../../cache/extensions.js';
import { hasData, isAlive, isParked, isQueueGated, isUnschedulable, isWaiting, type Pod } from '../../cache/pod.js';
import { hasPossibleVictim } from '../../cache/priorities.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { misfitOf } from '../../fit/fit.js';
import { shortage } from '../../fit/node-fit.js';
import { fitsNoEmptyNode } from '../../fit/slots.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { afterTerminations, isClearingFor } from '../../lifecycle/eviction.js';
import { isSureOf, preFilter } from '../../planner/filter.js';
import { FailedSearches, stampOf, unfitFor } from '../../planner/hints.js';
import type { Clearance } from '../../planner/make-room.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { signature } from '../../planner/signature.js';
import { groupsOutsideQueue, queueEntries, takesSlots, WhatIfQueue } from '../../queue/order.js';
import { inStoredOrder, nodesToStore } from '../../queue/reservations.js';
import { debtOf, mayEvictFor, recordDebt } from './record.js';
import { candidatesFor, choicesFor, isPreemptible } from './victims.js';

const failedGroups = new FailedSearches();
const nominees = podIndex((pod) => (isWaiting(pod) && pod.nominatedNode !== undefined ? '' : undefined));
const followedPods = podIndex((pod) => (hasData(pod) && pod.nodeName !== undefined && isAlive(pod) ? '' : undefined));

/** kube-scheduler knows nothing of slots, and preempts on one node for one pod. So Berth preempts for these itself. */
export function isLeftToBerth(group: PodGroup): boolean {
  return group.members.length > 1 || takesSlots(group);
}

export function* findPreemptions(base: View): Work<Finding[]> {
  const { cluster } = base;
  const top = cluster.stalled.items.find(({ mayPreempt }) => mayPreempt);
  if (!top || !hasPossibleVictim(top, cluster)) return [];
  // Room that is being vacated already needs no eviction.
  const view = afterPreemptions(base);
  const queue = new WhatIfQueue(view);
  const findings: Finding[] = [];
  /** For lone waiters of each kind, whether kube-scheduler has refused the first. One that it has not cannot evict yet. */
  const kinds = new Map<string, boolean>();
  for (const group of entriesWithVictims(view)) {
    yield;
    const pod = inStoredOrder(group).find(debtOf) ?? inStoredOrder(group)[0];
    if (!pod || (pod.takesSlot && fitsNoEmptyNode(pod, view))) continue;
    // The next of a kind gets its turn when the first is served.
    const kind = signature(pod, base);
    if (kinds.has(kind) && (kinds.get(kind) || !isUnschedulable(pod))) continue;
    // The search for one pod is short, and waiters of a kind share it.
    const stamp = group.members.length > 1 ? yield* stampOf(group.members, base) : undefined;
    const search = queue.serve(group);
    if (yield* stamp === undefined ? search : failedGroups.run(group.unplaced, stamp, base, search)) continue;
    if (!mayEvictFor(pod, base)) continue;
    kinds.set(kind, isUnschedulable(pod));
    findings.push({
      key: `preempt/${pod.uid}`,
      reason: 'preemption',
      pod,
      message: `${keyOf(pod)} waits for ${pod.takesSlot ? 'a GPU slot' : 'room'} that a job of lower priority holds`,
      stamp: stamp ?? (yield* stampOf([pod], base)),
      remedy: (now) => remedyFor(pod.uid, now),
    });
  }
  return findings;
}

/** The entries of the queue that outrank some running pod, and then the other waiters that kube-scheduler cannot help. */
function* entriesWithVictims(view: View): Iterable<PodGroup> {
  const { cluster } = view;
  const outranksAny = (pod: Pod): boolean => hasPossibleVictim({ ...pod, mayPreempt: true }, cluster);
  for (const group of queueEntries(view)) {
    if (!outranksAny(group.lead)) break;
    yield group;
  }

  const lowestInSet = [...followedPods(cluster).get('')].reduce(
    (lowest, pod) =>
      pod.priority < lowest && view.plugins.some((plugin) => plugin.preemptedWith?.(pod, view)) ? pod.priority : lowest,
    Infinity,
  );
  for (const group of groupsOutsideQueue(view)) {
    if (!outranksAny(group.lead)) break;
    if (isLeftToBerth(group) || group.lead.priority > lowestInSet) yield group;
  }
}

/** The view once the pods that are leaving have gone, and those for which kube-scheduler has preempted have their room. */
function afterPreemptions(base: View, waiter?: Pod): View {
  const view = afterTerminations(base);
  for (const other of nominees(base.cluster).get('')) {
    const { nominatedNode: node = NOWHERE, priority, uid } = other;
    const goesFirst = uid !== waiter?.uid && priority >= (waiter?.priority ?? -Infinity);
    if (goesFirst && view.nodeOf(other) === undefined && isClearingFor(other, base.nodeInfo(node), base.now))
      view.assume(other, node);
  }
  return view;
}

/** Another replica of Berth may be binding the pod. Its claim then looks like someone else's slot. */
function hasClaim({ uid }: Pod, { cluster }: View): boolean {
  return [...cluster.claims.values()].some(({ holders }) => holders?.some((holder) => holder.uid === uid));
}

/** If kube-scheduler's own filters refuse a node that Berth takes to fit, more room there would not help. */
function refusedUnseen(pod: Pod, view: View): (node: string) => boolean {
  const verdict = preFilter(pod, view);
  if (!isUnschedulable(pod) || isParked(pod) || verdict.kind === 'wait') return () => false;
  const misfit = misfitOf(pod, view);
  return (node) => {
    const info = view.nodeInfo(node);
    return !!info && !misfit(info) && isSureOf(pod, verdict, info, view);
  };
}

function* remedyFor(uid: string, base: View): Work<Remedy> {
  const pod = base.cluster.pods.get(uid);
  if (!pod || !isWaiting(pod) || base.nodeOf(pod) !== undefined || !mayEvictFor(pod, base) || hasClaim(pod, base))
    return {};
  const view = afterPreemptions(base, pod);
  const group = podGroupOf(pod, view);
  const unfit = unfitFor(group.unplaced, base, (other) => other.priority < pod.priority && isPreemptible(other, base));
  const queue = new WhatIfQueue(view);
  yield* queue.serveAhead(group);
  if (yield* queue.serve(group)) return {};
  const isRefused = refusedUnseen(pod, base);
  const candidates = (yield* candidatesFor(pod, group, view)).filter(
    (set) => !set.every(({ nodeName = '' }) => isRefused(nodeName)),
  );
  // For any other pod kube-scheduler goes first. Berth steps in if that has nominated no node, and a gang or pair may be why.
  const mayStepIn = pod.nominatedNode === undefined && candidates.some(({ length }) => length > 1);
  const choices = isLeftToBerth(group) || mayStepIn ? yield* choicesFor(group, candidates, view) : [];
  if (choices.length === 0) return { unfit };
  // kube-scheduler must have tried the pod, since it may know of an obstacle that Berth does not.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  if (!isUnschedulable(pod) || isClearingFor(pod, base.nodeInfo(pod.nominatedNode ?? NOWHERE), base.now)) return {};
  return { evictions: choices.map((choice) => evictionFor(pod, group, choice, base)) };
}

function evictionFor(pod: Pod, group: PodGroup, { leaving, assignments }: Clearance, view: View): Eviction {
  const victims = leaving.flat();
  const who = victims.every(({ namespace }) => namespace === pod.namespace) ? keyOf(pod) : 'a job in another namespace';
  const what =
    victims.length > 1
      ? 'the room of this pod or of one that goes with it'
      : victims[0]?.takesSlot
        ? 'its GPU slot'
        : 'its room';
  const record = [recordDebt(pod, victims, nodesToStore(group, assignments), view.now)];
  // kube-scheduler would make this preemption at once, for the resources that one pod lacks on one node. So does Berth.
  const info = assignments.length === 1 ? view.nodeInfo(assignments[0]?.node ?? NOWHERE) : undefined;
  const unlimited = !!info && !!shortage(pod.needs, info) && victims.every(({ nodeName }) => nodeName === info.name);
  return { victims, atOnce: true, unlimited, why: `${who}, of higher priority, needs ${what}`, record };
}
