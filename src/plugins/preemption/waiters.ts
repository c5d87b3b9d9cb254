// Which waiters have pods evicted for them, as findings for the evictor.
import { PREFIX } from '../../api/keys.js';
import { digestOf } from '../../api/names.js';
import { keyOf } from '../../api/refs.js';
import { WHOLE_SECOND_MS } from '../../api/timing.js';
import { Cluster } from '../../cache/cluster.js';
import { podIndex } from '../../cache/extensions.js';
import {
  hasData,
  isAlive,
  isParked,
  isQueueGated,
  isUnschedulable,
  isWaiting,
  workloadOf,
  type Pod,
} from '../../cache/pod.js';
import { hasPossibleVictim } from '../../cache/priorities.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { gpuConfig } from '../../config/gpu.js';
import { misfitOf } from '../../fit/fit.js';
import { shortage } from '../../fit/node-fit.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { afterTerminations, isClearingFor, whyProtected } from '../../lifecycle/eviction.js';
import { isSureOf, preFilter } from '../../planner/filter.js';
import { stampOf, unfitFor } from '../../planner/hints.js';
import type { Clearance } from '../../planner/make-room.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { signature } from '../../planner/signature.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { isCapped } from '../../queue/caps.js';
import { guaranteedNamespaces, isOwed, surplusOf } from '../../queue/guarantees.js';
import { groupsOutsideQueue, takesSlots } from '../../queue/order.js';
import { isResting } from '../../queue/overruns.js';
import { soonestReclaim } from '../../queue/reclaims.js';
import { inStoredOrder, keyOfAssignments, nodesToStore } from '../../queue/reservations.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { decider, planInTurn, schedule } from '../../queue/schedule.js';
import { Searches, type Decision } from '../../queue/searches.js';
import { isExpedited, termsOf } from '../../queue/terms.js';
import { Rights, timeLimitedNamespaces, type Grounds } from './grounds.js';
import { debtOf, isKeptAhead, keepAhead, mayEvictFor, mayKeepAhead, recordDebt } from './record.js';
import { candidatesFor, choicesFor, type Candidates } from './victims.js';

/** It only spares searches. A remedy plans afresh. */
const searchesOf = new WeakMap<Cluster, Searches>();
const nominees = podIndex((pod) => (isWaiting(pod) && pod.nominatedNode !== undefined ? '' : undefined));
const followedPods = podIndex((pod) => (hasData(pod) && pod.nodeName !== undefined && isAlive(pod) ? '' : undefined));

/** kube-scheduler knows nothing of slots, and preempts on one node for one pod. So Berth preempts for these itself. */
export function isLeftToBerth(group: PodGroup): boolean {
  return group.members.length > 1 || takesSlots(group);
}

export function* findPreemptions(base: View): Work<Finding[]> {
  const { cluster } = base;
  const top = cluster.stalled.items.find(({ mayPreempt }) => mayPreempt);
  const hasTerms = guaranteedNamespaces(cluster).size + timeLimitedNamespaces(cluster).size > 0;
  if (cluster.stalled.items.length === 0 || (!hasTerms && !(top && hasPossibleVictim(top, cluster)))) return [];
  const findings = new Map<string, Finding>();
  const terms = termsStamp(base);
  const unreserved = base.fork([]);
  /** The entries ahead take their room only in this view, so no event tells when they leave it. */
  let ahead = '';
  // Room that is being vacated already needs no eviction.
  for (const decision of decisionsWithVictims(afterPreemptions(base))) {
    yield;
    for (const { uid } of decision?.group.unplaced ?? []) findings.delete(uid);
    if (decision?.kind === 'start') ahead = digestOf(ahead + keyOfAssignments(decision.assignments));
    const members = decision?.kind === 'wait' ? inStoredOrder(decision.group) : [];
    const pod = members.find(debtOf) ?? members[0];
    if (!pod || !mayEvictFor(pod, base)) continue;
    const owed = isOwed(pod, base);
    const holder = owed
      ? 'GPUs that its namespace is guaranteed'
      : `${pod.takesSlot ? 'a GPU slot' : 'room'} that a job ${hasPossibleVictim(pod, cluster) ? 'of lower priority' : 'past its max-runtime'} holds`;
    // While its own room is kept, what is kept for others has no bearing on it.
    const isProvidedFor = isKeptAhead(pod) && !mayKeepAhead(pod, base);
    findings.set(pod.uid, {
      key: `preempt/${pod.uid}`,
      reason: 'preemption',
      pod,
      message: `${keyOf(pod)} waits for ${holder}`,
      stamp: `${owed} ${terms} ${ahead} ${yield* stampOf(members, isProvidedFor ? unreserved : base)}`,
      remedy: (now) => remedyFor(pod.uid, now),
    });
  }
  return [...findings.values()];
}

/** What may be taken from each namespace. That can change with no event on a node that a waiter could use. */
function termsStamp(view: View): string {
  const { cluster } = view;
  const surpluses = [...guaranteedNamespaces(cluster)].map(
    ({ name }) => `${name} ${Math.max(0, surplusOf(name, view))}`,
  );
  const limits = [...timeLimitedNamespaces(cluster)].map(
    ({ name }) => `${name} ${termsOf(name, cluster).maxRuntimeMs}`,
  );
  return `${surpluses.join()};${limits.join()}`;
}

/** The queue's decisions, as far as its entries could have a victim, and then those for other waiters that kube-scheduler cannot help. */
function* decisionsWithVictims(view: View): Iterable<Decision | undefined> {
  const { cluster } = view;
  const searches = searchesOf.get(cluster) ?? new Searches('lasting');
  searchesOf.set(cluster, searches);
  const decide = decider(searches, view, { mayGo: ({ deletesAt }) => deletesAt !== undefined });
  const outranksAny = (pod: Pod): boolean => hasPossibleVictim({ ...pod, mayPreempt: true }, cluster);
  // Pods of one line fit alike. But under `max-runtime` the workload of the first may lack a right that the next has.
  const overrunners = new Set(
    [...timeLimitedNamespaces(cluster)].flatMap(({ name }) =>
      [...cluster.slotHolders.get(name)].map(({ pod }) => workloadOf(pod)),
    ),
  );
  /** The first pod of each workload in a line. It stands for the rest. */
  const passed = new Map<string, Pod>();
  const kindOf = (pod: Pod): string => `${workloadOf(pod)} ${signature(pod)}`;
  function* decideByWorkload(group: PodGroup): Work<Decision> {
    const [decision, { lead }] = [yield* decide(group), group];
    if (decision.kind === 'start' || !decision.answer.isForLine) return decision;
    if (!overrunners.has(workloadOf(lead)) && !isResting(lead, view)) return decision;
    passed.set(kindOf(lead), lead);
    return { ...decision, answer: { ...decision.answer, isForLine: false } };
  }
  const hasGrounds = (pod: Pod): boolean => overrunners.size > 0 || outranksAny(pod) || isOwed(pod, view);
  const skip = (pod: Pod): 'pod' | 'line' | undefined => {
    if (passed.size > 0 && (passed.get(kindOf(pod)) ?? pod) !== pod) return 'pod';
    return (hasGrounds(pod) || isExpedited(pod, cluster)) && !fitsNoEmptyNode(pod, view) ? undefined : 'line';
  };
  yield* schedule(view, { evenIfFull: true, skip, decide: decideByWorkload });

  const lowestInSet = [...followedPods(cluster).get('')].reduce(
    (lowest, pod) =>
      pod.priority < lowest && view.plugins.some((plugin) => plugin.eviction?.preemptedWith?.(pod, view))
        ? pod.priority
        : lowest,
    Infinity,
  );
  const waiting = new Set<string>();
  for (const group of groupsOutsideQueue(view)) {
    if (!outranksAny(group.lead)) break;
    const kind = signature(group.lead, view);
    if (waiting.has(kind) || !(isLeftToBerth(group) || group.lead.priority > lowestInSet)) continue;
    const decision = yield* decide(group);
    if (decision.kind === 'wait') waiting.add(kind);
    else for (const { pod, node } of decision.assignments) view.assume(pod, node);
    yield decision;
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
  const mayGo = (other: Pod): boolean =>
    other.priority < pod.priority ||
    (other.takesSlot && (isOwed(pod, base) || maxRuntimeOf(other, base.cluster) !== undefined));
  const capped = isCapped(pod, base);
  const unfit = unfitFor(group.unplaced, base, {
    mayGo: (other) => mayGo(other) && whyProtected(other) === undefined,
    // Room under a cap comes free on any node, and a member on any node can keep its whole gang from eviction.
    countsAnywhere: (other) =>
      (capped && other.takesSlot && other.namespace === pod.namespace) ||
      (hasData(other) && other.nodeName !== undefined && mayGo(other)),
  });
  if ((yield* planInTurn(group, view)).kind === 'placement') return {};
  const rights = new Rights(pod, group, afterTerminations(base), view);
  const isRefused = refusedUnseen(pod, base);
  const offered = [...(yield* candidatesFor(rights, group, view))];
  const candidates = new Map(offered.filter(([set]) => !set.every(({ nodeName = '' }) => isRefused(nodeName))));
  // For any other pod kube-scheduler goes first. Berth steps in if that has nominated no node, and a gang or pair may be why.
  const mayStepIn = pod.nominatedNode === undefined && [...candidates.keys()].some(({ length }) => length > 1);
  const choices = isLeftToBerth(group) || mayStepIn ? yield* choicesFor(rights, group, candidates, view) : [];
  if (choices.length === 0)
    return { unfit, ...(rights.ripensAt < Infinity && (yield* untilRipe(rights, group, view))) };
  // kube-scheduler must have tried the pod, since it may know of an obstacle that Berth does not.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  if (!isUnschedulable(pod) || isClearingFor(pod, base.nodeInfo(pod.nominatedNode ?? NOWHERE), base.now)) return {};
  return { evictions: choices.map((choice) => evictionFor(pod, group, choice, candidates, base)) };
}

/** The waiter may have victims later. If it is within its guarantee, their room is kept for it meanwhile. */
function* untilRipe({ waiter, isOwed, ripensAt, view: held }: Rights, group: PodGroup, view: View): Work<Remedy> {
  const { config, now } = view;
  if (!isOwed || config.evictor.dryRun || !mayKeepAhead(waiter, view)) return { recheckAt: ripensAt };
  // A job of one GPU mostly gets the next that comes free. It needs room kept only once others have passed it for too long.
  const from = gpusInSet(group.unplaced) > 1 ? 0 : waiter.created + gpuConfig(config).reclaimAfter + WHOLE_SECOND_MS;
  if (now < from) return { recheckAt: Math.min(ripensAt, from) };
  const reclaim = yield* soonestReclaim(group, view, held);
  if (!reclaim || reclaim.at <= now) return { recheckAt: ripensAt };
  return {
    recheckAt: ripensAt,
    actions: [keepAhead(waiter, nodesToStore(group, reclaim.assignments), reclaim.at, now)],
  };
}

function evictionFor(
  pod: Pod,
  group: PodGroup,
  { leaving, assignments }: Clearance,
  candidates: Candidates,
  view: View,
): Eviction {
  const victims = leaving.flat();
  const who = victims.every(({ namespace }) => namespace === pod.namespace) ? keyOf(pod) : 'a job in another namespace';
  const what =
    victims.length > 1
      ? 'the room of this pod or of one that goes with it'
      : victims[0]?.takesSlot
        ? 'its GPU slot'
        : 'its room';
  const grounds = new Set(leaving.flatMap((set) => candidates.get(set) ?? []));
  const words: Record<Grounds, string> = {
    'max-runtime': `it has run for its namespace's ${PREFIX}max-runtime, and ${who} waits for ${what}`,
    reclaim: `its namespace holds more GPUs than it is guaranteed, and ${who}, within its own guarantee, needs ${what}`,
    preemption: `${who}, of higher priority, needs ${what}`,
  };
  const whyEach = new Map(
    leaving.flatMap((set) => set.map(({ uid }) => [uid, words[candidates.get(set) ?? 'preemption']])),
  );
  const [reason = 'preemption'] = grounds;
  const overdue = leaving.flatMap((set) => (candidates.get(set) === 'max-runtime' ? set : []));
  const rests = new Map(overdue.map((victim) => [victim, termsOf(victim.namespace, view.cluster).maxRuntimeMs ?? 0]));
  const record = [recordDebt(pod, victims, nodesToStore(group, assignments), view.now)];
  // kube-scheduler would make this preemption at once, for the resources that one pod lacks on one node. So does Berth.
  const info = assignments.length === 1 ? view.nodeInfo(assignments[0]?.node ?? NOWHERE) : undefined;
  const unlimited = !!info && !!shortage(pod.needs, info) && victims.every(({ nodeName }) => nodeName === info.name);
  return { victims, atOnce: true, unlimited, reason, why: words[reason], whyEach, rests, record };
}
