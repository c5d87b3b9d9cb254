// The queue gate: who gets it, whose gate is lifted early, and what the others are told.
import { QUEUE_GATE } from '../api/keys.js';
import { lookaheadOf } from '../cache/gpus.js';
import { isQueueGated, workloadOf, type Pod } from '../cache/pod.js';
import { fitsNoEmptyNode } from '../fit/oversize.js';
import { inform, type Notice } from '../framework/actions.js';
import type { Newcomer } from '../framework/admission.js';
import type { Mutation, View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { preFilter } from '../planner/filter.js';
import { whyWaiting } from './decision.js';
import { listedEntries } from './order.js';

/** Below this many waiters, their retries cost less than the write that lifts a gate. */
export const DEEP = 20;

/** Gives the queue gate to the pods that take a slot and join a queue that `isDeep`. */
export function gateIf(isDeep: (newcomer: Newcomer, view: View) => boolean): Mutation {
  return {
    name: 'gate',
    apply(newcomer, view) {
      const { raw, pod } = newcomer;
      const gates = raw.spec.schedulingGates ?? [];
      // The API server refuses a gate beside a node name. An anti-affinity may be there for an autoscaler, which skips gated pods.
      const exempt = pod.nodeName !== undefined || pod.needs.antiAffinity.length > 0;
      const isGated = gates.some(({ name }) => name === QUEUE_GATE);
      if (!view.config.admission.gate || !pod.takesSlot || exempt || isGated || !isDeep(newcomer, view))
        return undefined;
      return { ...raw, spec: { ...raw.spec, schedulingGates: [...gates, { name: QUEUE_GATE }] } };
    },
  };
}

/** A longer one is there for an autoscaler, which must see a busy queue too. */
const SHORT_LOOKAHEAD = 10;

/**
 * Those that are next are already parked when a slot comes free, which makes the hand-over quick. Not so a large gang,
 * whose pods would each be retried at the end of every job, unless it needs more nodes: an autoscaler must see all of it.
 * In a busy queue a pod is better left gated until its slot is free, since each failed attempt costs two writes.
 */
export function* nextToUngate(view: View, isBusy: boolean): Iterable<Pod> {
  let left = lookaheadOf(view.config);
  if (isBusy && left <= SHORT_LOOKAHEAD) return;
  for (const { lead, unplaced } of left > 0 ? listedEntries(view) : []) {
    left -= unplaced.filter(({ takesSlot }) => takesSlot).length;
    const verdict = left < 0 ? preFilter(lead, view) : undefined;
    if (!verdict || (verdict.kind === 'wait' && verdict.until === 'room')) yield* unplaced.filter(isQueueGated);
    if (left <= 0) return;
  }
}

/** kube-scheduler gives a gated pod no message, so each gets an Event. The first pod of each workload comes before any second one. */
export function* gatedNotices(view: View): Work<Notice[]> {
  const [firsts, others]: [Notice[], Notice[]] = [[], []];
  const workloads = new Set<string>();
  for (const { lead, unplaced } of listedEntries(view)) {
    let shared: string | undefined;
    for (const pod of unplaced.filter(isQueueGated)) {
      // Asking costs as much as the group is large. Only the two pods of a pair have reasons of their own.
      const reason = unplaced.length > 2 ? (shared ??= whyWaiting(lead, view)) : whyWaiting(pod, view);
      const warning = fitsNoEmptyNode(pod, view)
        ? '. No node could take it even when empty: check its requests, selectors and tolerations, and the slots of its nodes'
        : '';
      const notice = inform(pod, 'Gated', `Gated until it nears the head of the queue: ${reason}${warning}`);
      (workloads.size < workloads.add(workloadOf(pod)).size ? firsts : others).push(notice);
      yield;
    }
    yield;
  }
  return [...firsts, ...others];
}
