// How few pods must leave for a group to fit. Reservations and preemption both ask it.
import type { Assignment } from '../cache/cluster.js';
import type { Pod } from '../cache/pod.js';
import { plan, type PlanOptions } from './planner.js';
import type { View } from './plugin.js';
import type { Work } from './work.js';

/** Where the pods would go without those others, if anywhere. */
export function* planWithout(
  pods: readonly Pod[],
  others: readonly Pod[],
  view: View,
  options?: PlanOptions,
): Work<readonly Assignment[] | undefined> {
  const later = view.fork();
  for (const other of others) {
    later.forget(other);
    yield;
  }
  const outcome = yield* plan(pods, later, options);
  return outcome.kind === 'placement' ? outcome.assignments : undefined;
}

export interface Clearance {
  /** The first few of the sets that were given. */
  readonly leaving: readonly (readonly Pod[])[];
  readonly assignments: readonly Assignment[];
}

/** The shortest start of the list whose pods make room by leaving. It doubles the length and then halves the gap. */
export function* fewestToLeave(
  pods: readonly Pod[],
  sets: readonly (readonly Pod[])[],
  view: View,
  options?: PlanOptions,
): Work<Clearance | undefined> {
  let [tooFew, enough] = [-1, sets.length + 1];
  let best: Clearance | undefined;
  while (enough - tooFew > 1) {
    const length = best ? (tooFew + enough) >> 1 : Math.min(2 * tooFew + 2, sets.length);
    const leaving = sets.slice(0, length);
    const assignments = yield* planWithout(pods, leaving.flat(), view, options);
    if (assignments) [enough, best] = [length, { leaving, assignments }];
    else tooFew = length;
  }
  return best;
}
