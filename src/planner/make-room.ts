// Which running pods must leave for a group to fit, in every resource. Preemption and backfill both ask it.
import type { Assignment } from '../cache/cluster.js';
import type { Pod } from '../cache/pod.js';
import { NOWHERE } from '../cache/snapshot.js';
import { shortage } from '../fit/node-fit.js';
import { hasFreeSlot } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { plan, type PlanOptions } from './planner.js';

/** Pods that leave together or not at all, such as a gang. */
export type VictimSet = readonly Pod[];

export interface Clearance {
  /** In the order of `candidates`. */
  readonly leaving: readonly VictimSet[];
  readonly assignments: readonly Assignment[];
}

/** Step 3 of `makeRoom` costs a search for each leaving set, so it is left out above this many. */
const FEW_SETS = 32;

/**
 * The sets that must leave for the pods to fit, and where the pods then go. Undefined if all of them are not enough.
 * `candidates` starts with the sets whose eviction costs least. A set is not taken if earlier sets are enough.
 */
export function* makeRoom(
  pods: readonly Pod[],
  candidates: readonly VictimSet[],
  view: View,
  options?: PlanOptions,
): Work<Clearance | undefined> {
  /** The last attempt that made room. */
  let best = undefined as Clearance | undefined;

  function* attempt(leaving: readonly VictimSet[]): Work<boolean> {
    const later = view.fork();
    for (const set of leaving) {
      for (const pod of set) later.forget(pod);
      yield;
    }
    const outcome = yield* plan(pods, later, options);
    if (outcome.kind === 'placement') best = { leaving, assignments: outcome.assignments };
    return outcome.kind === 'placement';
  }

  /** Lets all these sets stay if the pods still fit. Otherwise some set must go, as for an affinity, so it tries each half. */
  function* spare(sets: readonly VictimSet[]): Work<void> {
    const spared = new Set(sets);
    if (sets.length === 0 || (yield* attempt(best?.leaving.filter((set) => !spared.has(set)) ?? []))) return;
    if (sets.length === 1) return;
    yield* spare(sets.slice(0, sets.length >> 1));
    yield* spare(sets.slice(sets.length >> 1));
  }

  // 1. Find the shortest prefix of the candidates that makes room: double its length, then bisect.
  let [tooFew, enough] = [-1, candidates.length + 1];
  while (enough - tooFew > 1) {
    const length = best ? (tooFew + enough) >> 1 : Math.min(2 * tooFew + 2, candidates.length);
    if (yield* attempt(candidates.slice(0, length))) enough = length;
    else tooFew = length;
  }
  if (!best) return undefined;
  // 2. Spare the sets that still fit on their nodes beside that plan.
  yield* spare(fittingBack(best, view));
  // 3. Spare any that another plan can do without, the costliest first.
  const { leaving } = best;
  if (leaving.length > 1 && leaving.length <= FEW_SETS) for (const set of leaving.toReversed()) yield* spare([set]);
  return best;
}

/** The leaving sets for which the planned nodes would still have room, the costliest first. */
function fittingBack({ leaving, assignments }: Clearance, view: View): VictimSet[] {
  const used = new Set(assignments.map(({ node }) => node));
  const placesOf = (set: VictimSet): Assignment[] =>
    set.map((pod) => ({ pod, node: view.nodeOf(pod) ?? NOWHERE })).filter(({ node }) => used.has(node));
  const later = view.fork();
  for (const set of leaving) for (const { pod } of placesOf(set)) later.forget(pod);
  for (const { pod, node } of assignments) later.assume(pod, node);
  const putBack = ({ pod, node }: Assignment): boolean => {
    const info = later.nodeInfo(node);
    if (!info || shortage(pod.needs, info) || (pod.takesSlot && !hasFreeSlot(info, later, pod))) return false;
    later.assume(pod, node);
    return true;
  };
  return leaving.toReversed().filter((set) => {
    const places = placesOf(set);
    if (places.every(putBack)) return true;
    for (const { pod } of places) later.forget(pod);
    return false;
  });
}
