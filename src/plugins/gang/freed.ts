// The pods of a gang do not end at the same instant, nor do gangs that started together. If small jobs took each slot as
// it came free, the next gang would never find room, although a moment later there is enough.
import { RUN_TIME_ERROR } from '../../api/timing.js';
import { podIndex } from '../../cache/extensions.js';
import { idOf } from '../../cache/indexes.js';
import type { Pod } from '../../cache/pod.js';
import { openNodes } from '../../fit/slots.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { planQuickly } from '../../planner/planner.js';
import { footprintOf } from '../../planner/signature.js';
import { queueOrder } from '../../queue/order.js';
import { KeptRoom, keyOfAssignments } from '../../queue/reservations.js';
import { endOf, type Gang } from './gang.js';
import { gangOf, gangsOf } from './gangs.js';
import { membershipOf } from './keys.js';

/** Gangs that agree in this are taken to run for about as long. */
const workOf = ({ namespace, needs }: Pod): string => `${namespace} ${idOf(needs)}`;
const succeeded = podIndex((pod) => (endOf(pod) < Infinity && membershipOf(pod) ? workOf(pod) : undefined));

function lastRunTime(pods: ReadonlySet<Pod>): number | undefined {
  let last: Pod | undefined;
  for (const pod of pods) if (!last || endOf(pod) > endOf(last)) last = pod;
  return last?.ranMs;
}

/** The gang's members that are expected to leave their nodes in a moment. */
function aboutToEnd({ holders, firstSuccess }: Gang, { cluster, now }: View): readonly Pod[] {
  const first = holders.find(({ takesSlot, deletesAt }) => takesSlot && deletesAt === undefined);
  if (!first) return holders.filter((pod) => isLeaving(pod, now));
  const graceMs = first.stopSeconds * 1000;
  // Once one member has succeeded, the others are expected to end within their grace period. Nothing stops them.
  if (firstSuccess) return now < endOf(firstSuccess) + graceMs ? holders : [];
  // Otherwise expect the run time of the last member of any gang that succeeded with this namespace and these needs.
  const ms = first.endless ? undefined : succeeded(cluster).derive(workOf(first), lastRunTime);
  if (ms === undefined || first.startedAt === undefined) return [];
  const margin = RUN_TIME_ERROR.ms + Math.min(graceMs, ms * RUN_TIME_ERROR.share);
  return Math.abs(first.startedAt + ms - now) < margin ? holders : [];
}

/** Reserves free slots for the first waiting gangs that will fit once the ending gangs have gone. Jobs ahead may take them. */
export function* forNextGangs(view: View): Iterable<Reservation> {
  const { cluster } = view;
  // In a forecast (`view.future`) a gang's members end at the same instant, so there is no gap to bridge.
  if (view.future || cluster.openNodes.size === 0 || cluster.waitingForSlot.items.length === 0) return;
  const running = gangsOf(cluster).list('running');
  const leaving = running.flatMap((gang) => aboutToEnd(gang, view)).filter(({ takesSlot }) => takesSlot);
  if (leaving.length === 0) return;
  const later = view.fork();
  for (const pod of leaving) later.forget(pod);
  let slots = leaving.length;
  for (const info of cluster.openNodes) slots += info.node.slots - info.slots.size;
  const kept = new KeptRoom(view);
  const places = new Map<string, number>();
  const unfit = new Set<string>();
  for (const pod of queueOrder(view)) {
    const place = places.size;
    if (places.has(pod.uid)) continue;
    places.set(pod.uid, place);
    const gang = view.nodeOf(pod) === undefined ? gangOf(pod, cluster) : undefined;
    if (!gang?.isStarter(pod) || gang.isShort) continue;
    for (const { uid } of gang.starters) places.set(uid, place);
    const unplaced = gang.starters.filter((starter) => view.nodeOf(starter) === undefined);
    const takers = unplaced.filter(({ takesSlot }) => takesSlot);
    const kind = `${footprintOf(pod)} ${takers.length}`;
    if (takers.length === 0 || takers.length > slots || unfit.has(kind)) continue;
    const outcome = planQuickly(unplaced, later);
    if (outcome.kind !== 'placement') {
      unfit.add(kind);
      continue;
    }
    for (const each of outcome.assignments) later.assume(each.pod, each.node);
    slots -= takers.length;
    const assignments = kept.fill(takers, () => openNodes(view));
    const yieldsTo = (other: Pod): boolean => !other.takesSlot || (places.get(other.uid) ?? Infinity) <= place;
    yield { key: `${keyOfAssignments(assignments)} ${place}`, assignments, yieldsTo };
    if (assignments.length < takers.length) return;
  }
}
