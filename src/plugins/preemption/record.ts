// A waiter that has had pods evicted is owed their room. So is one that will have them evicted for a guarantee.
import { condition, conditionsOf } from '../../api/conditions.js';
import { PREFIX } from '../../api/keys.js';
import { RecordFormat } from '../../api/records.js';
import { PREEMPTOR_MS } from '../../api/timing.js';
import type { Assignment } from '../../cache/cluster.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import type { Mark } from '../../framework/actions.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { finish } from '../../framework/work.js';
import { afterTerminations, isLeaving } from '../../lifecycle/eviction.js';
import { faultOf, isSuitable } from '../../planner/filter.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { isOwed } from '../../queue/guarantees.js';
import { isResting } from '../../queue/overruns.js';
import { keyOfAssignments, storedAssignments } from '../../queue/reservations.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { z } from 'zod';

const PREEMPTOR = `${PREFIX}preemptor`;
const MOST_ROUNDS = 3;

/**
 * On a preemptor: the nodes that are kept for it. `victim` is the last pod to be evicted, and `node` the first of
 * `kept.nodes`.
 */
export const preemptedRecord = new RecordFormat(
  'preempted',
  z.object({
    node: z.string(),
    victim: z.string(),
    /** Without it, `node` is kept for as long as a victim with the default grace period would take. */
    kept: z.object({ nodes: z.array(z.string()), until: z.number() }).optional(),
    /** How many rounds of evictions the waiter has had. Without it, one. With none, there is no `victim`. */
    round: z.number().optional(),
  }),
);

/** The record keeps others from room, so it counts only beside a condition, which users cannot write. */
export const debtOf = podData('preempted', ({ keys, raw }) => {
  const record = keys.record(preemptedRecord);
  const since = record && conditionsOf(raw.status?.conditions)[PREEMPTOR]?.since;
  if (!record || since === undefined) return undefined;
  const { node, victim, kept = { nodes: [node], until: since + 30_000 + PREEMPTOR_MS }, round = 1 } = record;
  return { ...kept, victim, round, since };
});

const preemptors = podIndex((pod) => (debtOf(pod) && isWaiting(pod) ? '' : undefined));

export function recordDebt(waiter: Pod, victims: readonly Pod[], nodes: string[], now: number): Mark {
  const [node = ''] = nodes;
  const until = now + 1000 * Math.max(...victims.map(({ stopSeconds }) => stopSeconds)) + PREEMPTOR_MS;
  const message =
    nodes.length > 1
      ? 'Pods are evicted for this pod and its group'
      : `Pods are evicted for this pod, to make room on node ${node}`;
  return {
    kind: 'mark',
    target: waiter,
    annotations: preemptedRecord.write({
      node,
      victim: victims.at(-1)?.uid ?? '',
      kept: { nodes, until },
      round: (debtOf(waiter)?.round ?? 0) + 1,
    }),
    conditions: [condition(PREEMPTOR, true, 'SlotOwed', message, now)],
  };
}

export function isKeptAhead(waiter: Pod): boolean {
  return debtOf(waiter)?.round === 0;
}

/**
 * Nodes that are kept ahead stand until their time has come, unless one no longer suits. Each new reservation would
 * otherwise cost a search for every other such waiter.
 */
export function mayKeepAhead(waiter: Pod, view: View): boolean {
  const debt = debtOf(waiter);
  if (!debt || debt.round > 0) return !debt;
  const suits = ({ pod, node }: Assignment): boolean => {
    const info = view.nodeInfo(node);
    return !!info && isSuitable(pod, info.node, view);
  };
  return view.now >= debt.until - PREEMPTOR_MS || !storedAssignments(podGroupOf(waiter, view), debt.nodes).every(suits);
}

/**
 * Keeps the nodes on which lent GPUs can be taken back at that time. Each new job there would put the time off, since it
 * too must be left to run for `gpu.reclaimAfter`.
 */
export function keepAhead(waiter: Pod, nodes: string[], at: number, now: number): Mark {
  const record = { node: nodes[0] ?? '', victim: '', kept: { nodes, until: at + PREEMPTOR_MS }, round: 0 };
  const message = 'Room is kept for this pod until GPUs that its namespace has lent can be taken back';
  const conditions = [condition(PREEMPTOR, true, 'SlotOwed', message, now)];
  return { kind: 'mark', target: waiter, annotations: preemptedRecord.write(record), conditions };
}

/**
 * Victims do not leave at the same moment, and the room of the first must still be free when the last has gone. It is
 * also kept while kube-scheduler does not bring the waiter, which may only mean that kube-scheduler is away.
 */
export function* forPreemptors(view: View): Iterable<Reservation> {
  for (const waiter of preemptors(view.cluster).get('')) {
    const debt = debtOf(waiter);
    if (!debt || view.now >= debt.until || view.nodeOf(waiter) !== undefined) continue;
    if (debt.round === 0 && !isOwed(waiter, view)) continue;
    const assignments = storedAssignments(podGroupOf(waiter, view), debt.nodes);
    if (debt.nodes.some((node) => hasGotStuck(node, debt.since, view))) continue;
    // A pod that could preempt the waiter might as well take its room now.
    const yieldsTo = (pod: Pod): boolean =>
      pod.mayPreempt &&
      pod.priority > waiter.priority &&
      !isResting(pod, view) &&
      (pod.namespace === waiter.namespace || !isOwed(waiter, view));
    const reason = debt.round === 0 ? { reason: "GPUs that are not kept for a namespace's guarantee" } : {};
    yield { key: keyOfAssignments(assignments), assignments, isPromised: true, yieldsTo, ...reason };
  }
}

/**
 * A waiter gets one round of evictions. If that did not help for a cause that Berth cannot see, a second would not
 * either. It gets another only for a cause in plain sight, such as a stuck victim, a cordon, or a pod that Berth could
 * not keep out of the room.
 */
export function mayEvictFor(pod: Pod, view: View): boolean {
  const debt = debtOf(pod);
  const last = view.cluster.pods.get(debt?.victim ?? '');
  // If the last victim is alive, the round was cut short.
  if (!debt?.round || (last && isAlive(last))) return true;
  if (debt.round >= MOST_ROUNDS) return false;
  // Kept room can lapse while kube-scheduler is away, and a guarantee or a turn must not be lost for good by that.
  const mustYield = (other: Pod): boolean =>
    other.takesSlot &&
    (maxRuntimeOf(other, view.cluster) !== undefined || (other.namespace !== pod.namespace && isOwed(pod, view)));
  const isIntruder = (other: Pod): boolean => !other.ours || other.priority > pod.priority || mustYield(other);
  // Any other newcomer has the room only because the waiter did not take it.
  const later = afterTerminations(view).fork([]);
  for (const other of [...new Set(debt.nodes)].flatMap((node) => [...view.cluster.podsOn(node)]))
    if (isAlive(other) && (other.boundAt ?? Infinity) >= debt.since && !isIntruder(other)) later.forget(other);
  return finish(faultOf(storedAssignments(podGroupOf(pod, view), debt.nodes), later)) !== undefined;
}

/** Whether a pod on the node is stuck terminating that was still expected to go at that time. */
function hasGotStuck(node: string, since: number, { cluster, now }: View): boolean {
  return [...cluster.terminating.get(node)].some((pod) => isLeaving(pod, since) && !isLeaving(pod, now));
}
