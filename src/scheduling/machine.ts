// A pure function from a waiting pod's state and an event to its next state and effects.
import { HELD } from '../api/keys.js';
import {
  BINDING_MS,
  FIRST_BACKOFF_MS,
  LONGEST_PAUSE_MS,
  MOST_REFUSALS,
  PERMIT_MS,
  SILENCE_FACTOR,
  WRITE_RETRY_MS,
} from '../api/timing.js';
import { isQueueGated } from '../cache/pod.js';
import { advanceNomination, needsWaking } from './nomination.js';
import {
  INITIAL,
  type Context,
  type Effect,
  type Event,
  type Phase,
  type Refusals,
  type State,
  type Step,
} from './state.js';

const PENDING: Phase = { name: 'Pending' };
const UNSCHEDULABLE: Phase = { name: 'Unschedulable' };

export function transition(state: State, event: Event, context: Context): Step {
  const next = nextState(state, event, context);
  const { state: after, effects } =
    next?.phase.name === 'Nominated' ? advanceNomination(next, next.phase, context) : { state: next, effects: [] };
  const all = [...answerTo(state, after, event, context), ...effects];
  // A gated pod cannot come by itself. No node is kept for it again, and the write is repeated until the gate is off.
  if (after?.absent && after.phase.name === 'Pending' && isQueueGated(context.pod)) {
    const paused = backOff(after, 'its queue gate could not be lifted', context.now);
    return { state: paused, effects: [...all, { type: 'ungate' }] };
  }
  return { state: after, effects: all };
}

/** However a wait on permit ends, its bind call is answered. */
function answerTo(before: State, after: State | undefined, event: Event, { pod }: Context): Effect[] {
  if (before.phase.name !== 'WaitingOnPermit') return [];
  if (event.type === 'permitted') return [{ type: 'permit' }];
  if (after?.phase.name === 'WaitingOnPermit' && event.type !== 'bind-called') return [];
  const retract: Effect[] = pod.conditions[HELD]?.met ? [{ type: 'retract' }] : [];
  switch (event.type) {
    case 'released':
      return [{ type: 'refuse', reason: event.reason }, ...(event.keepRecord ? [] : retract)];
    case 'bind-failed':
      return [{ type: 'refuse', reason: event.cause }, ...retract];
    case 'gone':
      return [{ type: 'refuse', reason: 'the pod is bound already, or has ended' }];
    default:
      return [{ type: 'refuse', reason: 'kube-scheduler has begun another attempt at this pod' }];
  }
}

function nextState(state: State, event: Event, context: Context): State | undefined {
  const { phase } = state;
  const { now, offerTimeout } = context;
  const to = (next: Phase): State => ({ ...state, phase: next });
  const isIdle = phase.name === 'Pending' || phase.name === 'Unschedulable';
  const gateIsOff = phase.name === 'Backoff' && state.absent && !isQueueGated(context.pod);
  if (gateIsOff && (event.type === 'changed' || event.type === 'tried' || event.type === 'timeout')) return INITIAL;
  switch (event.type) {
    case 'gone':
      return undefined;
    case 'changed':
      return state;
    case 'timeout':
      return phase.name !== 'Nominated' && 'until' in phase && now >= phase.until ? to(PENDING) : state;
    case 'planned': {
      const { node, plan, gently, delay, patience } = event;
      if (!isIdle && phase.name !== 'Nominated') return state;
      return to({
        name: 'Nominated',
        node,
        plan,
        gently,
        tries: 0,
        notBefore: now + delay,
        giveUpAt: now + patience,
        until: now,
      });
    }
    case 'regrouped':
      return 'plan' in phase ? to({ ...phase, plan: event.plan }) : state;
    case 'unfit':
      return isIdle ? to(UNSCHEDULABLE) : state;
    case 'reconnected':
      if (mayBeForgiven(state)) return { ...to(PENDING), refusals: undefined, absent: false, isForgiven: true };
      return phase.name === 'Nominated' ? to(PENDING) : state;
    case 'tried': {
      const refusals = state.refusals && { ...state.refusals, offered: new Set(event.nodes) };
      const tried = { ...state, rejectedAt: undefined, absent: false, refusals, isForgiven: false };
      // No bind call came between the two attempts.
      const volumesFailed = phase.name === 'Assumed' && event.unboundVolume;
      return volumesFailed ? backOff(tried, `its volumes could not be bound on node ${phase.node}`, now) : tried;
    }
    case 'passed':
      if (phase.name === 'Binding' || phase.name === 'Backoff') return state;
      return to({ name: 'Assumed', node: event.node, plan: event.plan, until: now + event.patience });
    case 'passed-freely':
      return phase.name === 'Binding' || phase.name === 'Backoff' ? state : to(PENDING);
    case 'rejected': {
      const rejected = { ...state, rejectedAt: now, reason: event.reason };
      if (phase.name !== 'Nominated')
        return isIdle || phase.name === 'Assumed' ? { ...rejected, phase: UNSCHEDULABLE } : rejected;
      // It has come, and is woken next. That can take long: kube-scheduler first tries every pod that is new.
      const giveUpAt = Math.max(phase.giveUpAt, phase.tries === 0 ? now + offerTimeout * (SILENCE_FACTOR + 1) : 0);
      return { ...rejected, phase: { ...phase, giveUpAt, notBefore: phase.tries === 0 ? now : phase.notBefore } };
    }
    case 'told':
      return { ...state, reason: event.reason };
    case 'wake-failed': {
      if (phase.name !== 'Nominated' || phase.sent?.nonce !== event.nonce) return state;
      const notBefore = now + (event.conflict ? WRITE_RETRY_MS.conflict : WRITE_RETRY_MS.other);
      return to({ ...phase, sent: undefined, tries: phase.tries - 1, notBefore });
    }
    case 'released':
      return 'node' in phase && phase.name !== 'Binding' ? to(PENDING) : state;
    case 'bind-called':
      return to({ name: 'WaitingOnPermit', node: event.node, plan: event.plan, since: now, until: now + PERMIT_MS });
    case 'permitted':
      return phase.name === 'WaitingOnPermit'
        ? to({ name: 'Binding', node: phase.node, plan: phase.plan, until: now + BINDING_MS })
        : state;
    case 'bound':
      // The node is kept until the watch shows the pod bound, or the view is stale anyway.
      return phase.name === 'Binding' ? to({ ...phase, until: now + context.staleAfter }) : state;
    case 'bind-failed':
      if (!('node' in phase)) return state;
      return event.lasting || state.bindFailures > 0
        ? backOff(state, event.cause, now)
        : { ...to(PENDING), bindFailures: 1 };
  }
}

/** Whether it has lost a node, perhaps only because kube-scheduler was away. */
export function mayBeForgiven({ phase, refusals, absent, isForgiven }: State): boolean {
  return ['Pending', 'Unschedulable', 'Nominated'].includes(phase.name) && (!!refusals || absent) && !isForgiven;
}

function backOff(state: State, cause: string, now: number): State {
  const until = now + Math.min(FIRST_BACKOFF_MS * 2 ** state.bindFailures, LONGEST_PAUSE_MS);
  return { ...state, phase: { name: 'Backoff', cause, until }, bindFailures: state.bindFailures + 1 };
}

const EVERY_NODE = (): boolean => true;
/** The planner tells by identity that the answer is the same as before. */
const checks = new WeakMap<Refusals, (node: string) => boolean>();

/** The nodes that must not be planned for the pod, from what its attempts have shown. */
export function rejectedNodes(state: State, pod: Context['pod'], now: number): ((node: string) => boolean) | undefined {
  const { phase, refusals, absent } = state;
  if (phase.name === 'Backoff' || (absent && !needsWaking(state, pod))) return EVERY_NODE;
  if (!refusals || now >= refusals.until) return undefined;
  const { nodes, offered } = refusals;
  const check =
    checks.get(refusals) ?? ((node) => !offered.has(node) && (nodes.length >= MOST_REFUSALS || nodes.includes(node)));
  checks.set(refusals, check);
  return check;
}
