// The pods of a gang do not end at the same instant. If small jobs took each slot as it came free, the next gang would
// never find room, although a moment later there is enough.
import { idOf } from '../../cache/indexes.js';
import type { Pod } from '../../cache/pod.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { planQuickly } from '../../planner/planner.js';
import { queueOrder } from '../../queue/order.js';
import { keyOfAssignments } from '../../queue/reservations.js';
import type { Gang } from './gang.js';
import { gangOf, gangsOf } from './gangs.js';

/** The members that are about to end: they terminate, or a peer succeeded less than their own grace period ago. */
function aboutToEnd({ pods, holders }: Gang, now: number): Pod[] {
  const firstEnd = pods.reduce(
    (first, { startedAt = Infinity, ranMs = Infinity }) => Math.min(first, startedAt + ranMs),
    Infinity,
  );
  const followsPeer = ({ stopSeconds }: Pod): boolean => firstEnd < Infinity && now < firstEnd + stopSeconds * 1000;
  return holders.filter(
    (pod) => pod.takesSlot && (pod.deletesAt === undefined ? followsPeer(pod) : isLeaving(pod, now)),
  );
}

/** Keeps room for the first gang in the queue that will fit once the ending gangs have gone, from the jobs behind it. */
export function* forNextGang(view: View): Iterable<Reservation> {
  const { cluster, now } = view;
  // A forecast ends a gang's members together.
  const ending = view.future ? [] : gangsOf(cluster).list('ending');
  const leaving = ending.flatMap((gang) => aboutToEnd(gang, now));
  if (leaving.length === 0 || cluster.openNodes.size === 0) return;
  const later = view.fork();
  for (const pod of leaving) later.forget(pod);
  let slots = leaving.length;
  for (const info of cluster.openNodes) slots += info.node.slots - info.slots.size;
  const ahead = new Set<string>();
  const tried = new Set<string>();
  for (const pod of queueOrder(view)) {
    const gang = view.nodeOf(pod) === undefined ? gangOf(pod, cluster) : undefined;
    const starters = gang?.isStarter(pod) && !gang.isShort ? gang.starters : [];
    const kind = `${pod.namespace} ${idOf(pod.needs)} ${starters.length}`;
    if (starters.length > 1 && !tried.has(kind)) {
      tried.add(kind);
      const unplaced = starters.filter((starter) => view.nodeOf(starter) === undefined);
      const outcome = unplaced.filter(({ takesSlot }) => takesSlot).length <= slots && planQuickly(unplaced, later);
      if (outcome && outcome.kind === 'placement') {
        const { assignments } = outcome;
        const yieldsTo = (other: Pod): boolean => !other.takesSlot || ahead.has(other.uid);
        yield { key: keyOfAssignments(assignments), assignments, yieldsTo };
        return;
      }
    }
    ahead.add(pod.uid);
  }
}
