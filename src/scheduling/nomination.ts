// The state Nominated: getting kube-scheduler to bring a pod to the node that is kept for it. Berth hears nothing
// when a built-in filter refuses, so every step has a deadline.
import {
  DEVICES_MS,
  FIRST_REFUSAL_MS,
  HEAD_START_MS,
  LONGEST_PAUSE_MS,
  PLAIN_RETRY_MS,
  REWRITE_MS,
  SILENCE_FACTOR,
  WAKE_DELAYS_MS,
} from '../api/timing.js';
import { isParked, isQueueGated, isUnschedulable, type Pod } from '../cache/pod.js';
import type { Context, Effect, Nominated, State, Step } from './state.js';

/** Any other waiting pod is in kube-scheduler's active queue, and comes without being asked. */
export function needsWaking({ rejectedAt }: State, pod: Pod): boolean {
  return rejectedAt !== undefined || isUnschedulable(pod);
}

export function advanceNomination(state: State, phase: Nominated, context: Context): Step {
  const { pod, now, offerTimeout } = context;
  const stay = (until: number, changes: Partial<Nominated> = {}, ...effects: Effect[]): Step => ({
    state: { ...state, phase: { ...phase, ...changes, until: Math.min(until, phase.giveUpAt) } },
    effects,
  });
  const wake = (until: number, nominated: boolean, changes: Partial<Nominated> = {}): Step => {
    const sent = { nonce: context.nonce(), at: now, nominated };
    const effect: Effect = { type: 'wake', nonce: sent.nonce, nominate: nominated ? phase.node : undefined };
    return stay(until, { ...changes, sent, tries: phase.tries + 1 }, effect);
  };
  if (!needsWaking(state, pod)) {
    if (now >= phase.giveUpAt) return { state: { ...state, phase: { name: 'Pending' }, absent: true }, effects: [] };
    return isQueueGated(pod) ? stay(now + REWRITE_MS, {}, { type: 'ungate' }) : stay(Infinity);
  }
  if (now >= phase.giveUpAt) return lapse(state, phase, context);
  if (!isParked(pod)) {
    // No write would wake it. If it does fit now, kube-scheduler brings it by itself.
    const { unreachableSince = now } = phase;
    const end =
      unreachableSince + (pod.needs.devices === undefined ? offerTimeout : Math.min(offerTimeout, DEVICES_MS));
    if (now >= end) return lapse(state, phase, context);
    if (phase.gently || phase.sent || pod.nominatedNode !== undefined) return stay(end, { unreachableSince });
    // A pod that Berth has just turned away is parked, but its condition has yet to show that.
    const due = Math.max(phase.notBefore, (state.rejectedAt ?? -Infinity) + HEAD_START_MS);
    if (now < due) return stay(Math.min(end, due), { unreachableSince });
    // With the nomination, the built-in filters go on refusing the waiters that are retried before it. Each would
    // otherwise come as far as Berth and get a new message, which kube-scheduler writes before it takes the next pod.
    return wake(end, true, { unreachableSince });
  }
  let { notBefore } = phase;
  if (phase.sent) {
    const { at, nominated, nonce } = phase.sent;
    // kube-scheduler never clears the nomination of a pod that cannot preempt, so silence is all that it ever says.
    const deadline = at + (!nominated ? PLAIN_RETRY_MS : offerTimeout * (pod.mayPreempt ? SILENCE_FACTOR : 1));
    const refused = nominated
      ? pod.wake?.nonce === nonce && pod.nominatedNode === undefined
      : (state.rejectedAt ?? at) > at;
    if (now < deadline && !refused) return stay(deadline);
    const delay = nominated && !refused ? undefined : WAKE_DELAYS_MS[phase.tries];
    if (delay === undefined) return lapse(state, phase, context);
    notBefore = now + delay;
  }
  if (now < notBefore) return stay(notBefore, { sent: undefined, notBefore });
  // A nomination on a pod that can preempt may be kube-scheduler's own, for which it has killed pods. It stays.
  const free = pod.nominatedNode === undefined || pod.nominatedNode === phase.node || !pod.mayPreempt;
  return wake(now + PLAIN_RETRY_MS, free && (!phase.gently || phase.tries > 0));
}

/** kube-scheduler would not take the node, so it is not planned for this pod again for a while. */
function lapse(state: State, { node }: Nominated, { pod, now }: Context): Step {
  const { nodes = [], offered = new Set<string>(), until = 0, rounds = 0 } = state.refusals ?? {};
  const rest = new Set([...offered].filter((name) => name !== node));
  const refusals =
    now < until
      ? { nodes: [...nodes, node], offered: rest, until, rounds }
      : {
          nodes: [node],
          offered: rest,
          until: now + Math.min(FIRST_REFUSAL_MS * 2 ** rounds, LONGEST_PAUSE_MS),
          rounds: rounds + 1,
        };
  const effects: Effect[] = [
    { type: 'lapsed', node },
    ...(pod.heldNode === node ? [{ type: 'retract' } as const] : []),
  ];
  return { state: { ...state, phase: { name: 'Unschedulable' }, refusals }, effects };
}
