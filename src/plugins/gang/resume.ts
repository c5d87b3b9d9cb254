// A gang that has been placed before: its replacements keep its place, and a start that was cut short keeps its room.
import { byQueueOrder, type Pod } from '../../cache/pod.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { planQuickly } from '../../planner/planner.js';
import { keyOfAssignments } from '../../queue/reservations.js';
import { GANG_RESUMING_MS } from '../../queue/timing.js';
import { gangsOf, type Gang } from './gang.js';

export const NAME = 'gang';

/** Moves the replacements of a gang up to the place that its oldest member had. */
export function* inheritQueuePosition(pods: Iterable<Pod>, { cluster }: View): Iterable<Pod> {
  const moving = gangsOf(cluster)
    .resuming()
    .flatMap(({ founder, starters }) => (founder ? { founder, starters } : []))
    .sort((a, b) => byQueueOrder(b.founder, a.founder));
  if (moving.length === 0) {
    yield* pods;
    return;
  }
  const moved = new Set<string>();
  for (const pod of pods) {
    for (let next = moving.at(-1); next && byQueueOrder(next.founder, pod) < 0; next = moving.at(-1)) {
      moving.pop();
      for (const starter of next.starters) if (moved.size < moved.add(starter.uid).size) yield starter;
    }
    if (moved.size < moved.add(pod.uid).size) yield pod;
  }
}

/** The members that were there when the first was bound, and have no node. Berth or kube-scheduler stopped half-way. */
function leftBehind({ bound, starters }: Gang, view: View): Pod[] {
  const since = bound.reduce((first, { boundAt = first }) => Math.min(first, boundAt), Infinity);
  if (bound.length === 0 || view.now > since + GANG_RESUMING_MS) return [];
  return starters.filter((pod) => pod.created <= since && view.nodeOf(pod) === undefined);
}

/** Keeps the room that those members need. It follows from the pods alone, so nothing is stored. */
export function* forLeftBehind(view: View): Iterable<Reservation> {
  const gangs = gangsOf(view.cluster).resuming();
  const later = gangs.length > 0 ? view.fork() : view;
  for (const gang of gangs) {
    const pods = leftBehind(gang, view);
    const outcome = pods.length > 0 ? planQuickly(pods, later) : undefined;
    if (outcome?.kind !== 'placement') continue;
    const { assignments } = outcome;
    for (const { pod, node } of assignments) later.assume(pod, node);
    const reason = 'room that is not kept for the rest of a gang';
    yield { key: keyOfAssignments(assignments), assignments, reason, isPromised: true, yieldsTo: () => false };
  }
}
