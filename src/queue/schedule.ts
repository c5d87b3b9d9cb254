// The one pass over the queue for GPU slots. An entry is a lone pod, or a group of pods that start together. A line is
// the waiting pods with one `signature`. Placement acts on the decisions, and preemption on those that say "wait".
// `explain` and `check` run the pass on a copy of the view, and the estimates and `berth simulate` in a loop with a clock.
import type { Pod } from '../cache/pod.js';
import { fitsNoEmptyNode } from '../fit/oversize.js';
import { openNodes } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import { first, type Work } from '../framework/work.js';
import { plan, SHORTLIST, type Outcome, type PlanOptions } from '../planner/planner.js';
import type { PodGroup } from '../planner/pod-group.js';
import { signature } from '../planner/signature.js';
import type { Unfit } from '../planner/unfit.js';
import { queueEntries, takesSlots } from './order.js';
import { Searches, type Answer, type Decision } from './searches.js';

/** The pod alone is passed over, or the rest of its line too. An answer that still holds says which. */
export type Passing = 'pod' | 'line' | Answer;

export interface Scope extends PlanOptions {
  /** Only the entries ahead of this group. */
  readonly until?: PodGroup;
  /** Goes on when no slot is free, to learn who waits. */
  readonly evenIfFull?: boolean;
  /** Picks the pods that need no plan. The default skips lines that fit no empty node. */
  readonly skip?: (pod: Pod) => Passing | undefined;
  /** Plans one entry, for a caller that remembers failed searches between passes. A result of undefined skips the entry. */
  readonly decide?: (group: PodGroup) => Work<Decision | undefined>;
}

/**
 * A decision for each entry, in the queue's order, with `undefined` wherever the pass may be paused. A caller may place
 * the pods of a "start" itself before it takes the next decision. Otherwise the pass assumes them on their
 * nodes, which changes `view`. An entry that waits may come up again, and its last decision counts.
 */
export function* schedule(view: View, scope: Scope = {}): Generator<Decision | undefined, void, void> {
  const decide = scope.decide ?? decider(new Searches('pass'), view, scope);
  while (yield* fromHead(view, { ...scope, decide }));
}

/** Returns true if the pass must begin again. */
function* fromHead(
  view: View,
  scope: Scope & Required<Pick<Scope, 'decide'>>,
): Generator<Decision | undefined, boolean, void> {
  const { until, evenIfFull, decide, skip = (pod: Pod) => (fitsNoEmptyNode(pod, view) ? 'line' : undefined) } = scope;
  const isOver = (): boolean => !evenIfFull && !first(openNodes(view));
  if (isOver()) return false;
  const dropped = new Set<string>();
  const refusals = new Set<Unfit>();
  const pass = (pod: Pod, why: Passing): void => {
    if (typeof why === 'string' ? why === 'line' : why.isForLine) dropped.add(signature(pod));
    if (typeof why !== 'string' && why.unfit?.premises.length) refusals.add(why.unfit);
  };
  const isSkipped = (pod: Pod): boolean => {
    const why = skip(pod);
    if (why) pass(pod, why);
    return why !== undefined;
  };
  // 1. Take the next entry. Who that is depends on who has started so far.
  for (const group of queueEntries(view, { until, dropped }, isSkipped)) {
    // 2. Plan it, beside the room that is reserved for others.
    const decision = group && (yield* decide(group));
    yield decision;
    // 3. If the entry waits for a cause that its whole line shares, skip the rest of the line.
    if (decision?.kind === 'wait') pass(decision.group.lead, decision.answer);
    if (decision?.kind !== 'start') continue;
    // 4. If it starts, its room is gone for those behind it.
    for (const { pod, node } of decision.assignments) if (view.nodeOf(pod) === undefined) view.assume(pod, node);
    if (isOver()) break;
    // 5. A start can also lift what held back an entry ahead, such as a reservation. That entry goes first.
    for (const unfit of refusals) if (!unfit.hasItsPremises(view)) return true;
  }
  return false;
}

export function decider(searches: Searches, view: View, options: PlanOptions): (group: PodGroup) => Work<Decision> {
  return (group) => searches.decide(group, view, options);
}

/** Where the group would go after the entries ahead of it. Those that can start are assumed on their nodes in `view`. */
export function* planInTurn(group: PodGroup, view: View): Work<Outcome> {
  const ahead = takesSlots(group) ? schedule(view, { until: group, shortlist: SHORTLIST }) : undefined;
  while (ahead?.next().done === false) yield;
  return yield* plan(group.unplaced, view);
}
