// The leader's part: which entries of the queue have a reservation, for which nodes, and when one is given up.
import { idOf } from '../../../cache/indexes.js';
import type { NodeInfo } from '../../../cache/node-info.js';
import { byAge, type Pod } from '../../../cache/pod.js';
import type { Action, Plan } from '../../../framework/actions.js';
import { isLeaving } from '../../../framework/eviction.js';
import { fewestToLeave } from '../../../framework/fewest.js';
import { suitableNodes } from '../../../framework/filter.js';
import type { View } from '../../../framework/plugin.js';
import { podGroupOf, type PodGroup } from '../../../framework/pod-group.js';
import { ask } from '../../../framework/question.js';
import { listedEntries } from '../../../framework/queue.js';
import { fitsNoEmptyNode } from '../../../framework/slots.js';
import type { Work } from '../../../framework/work.js';
import { gpuConfig } from '../config.js';
import { gpuNodes } from '../devices.js';
import { isCapped } from '../shares/caps.js';
import { isFair, shareOf } from '../shares/order.js';
import { nodesFor, takersOf } from '../takers.js';
import { keepersOf, NAME } from './kept.js';
import {
  carriersIn,
  endsBy,
  eraseReservation,
  imaginedIn,
  reservationIn,
  writeReservation,
  type Reservation,
} from './record.js';

/** Times `gpu.reserveAfter`: how long idle slots are kept while no job in the way ends. It doubles each time. */
const PATIENCE = 3;
/** Before an entry for which no end of a job would make room is looked at again. */
const HOPELESS_MS = 30_000;
/** The record of a larger entry would outgrow its annotation. */
const MOST_SLOTS = 2000;
/** Each kind of entry costs a look at every node. The rest wait for those ahead to start. */
const MOST_KINDS = 64;

const hopeless = new WeakMap<Pod, number>();

/** An entry that has waited long enough, and the nodes that it could use. */
interface Contender {
  readonly pod: Pod;
  readonly nodes: ReadonlySet<string>;
  readonly reserves: boolean;
}

export function* reserve(view: View): Work<Plan> {
  const { reserveAfter } = gpuConfig(view.config);
  const hopelessUntil = imaginedIn(view)?.hopelessUntil ?? hopeless;
  const unconfirmed = new Set(carriersIn(view));
  const actions: Action[] = [];
  const ahead: Contender[] = [];
  const kinds = new Set<string>();
  const suitable = new Map<Pod['needs'], NodeInfo[]>();
  let recheckAt = Infinity;
  const oldest = view.cluster.waitingForSlot.items.reduce((least, { created }) => Math.min(least, created), Infinity);
  const isEarly = unconfirmed.size === 0 && view.now < oldest + reserveAfter;
  if (isEarly) recheckAt = oldest + reserveAfter;
  for (const group of isEarly ? [] : yield* entriesToConsider(view)) {
    yield;
    const takers = takersOf(group);
    const pod = takers.find((taker) => reservationIn(taker, view)) ?? takers[0];
    if (!pod || takers.length > MOST_SLOTS || kinds.size === MOST_KINDS || fitsNoEmptyNode(pod, view)) continue;
    const last = reservationIn(pod, view);
    const pausedUntil = last?.nodes.length === 0 ? last.since + patienceOf(last.round - 1, reserveAfter) : 0;
    const notBefore = Math.max((takers[0]?.created ?? 0) + reserveAfter, hopelessUntil.get(pod) ?? 0, pausedUntil);
    if (view.now < notBefore) {
      if (pausedUntil > 0) unconfirmed.delete(pod);
      recheckAt = Math.min(recheckAt, notBefore);
      continue;
    }
    const kind = `${pod.namespace} ${idOf(pod.needs)} ${group.unplaced.length}`;
    if (kinds.has(kind) || (yield* ask(group.unplaced, view, { except: NAME })).kind === 'member') continue;
    kinds.add(kind);
    for (const taker of takers) if (!suitable.has(taker.needs)) suitable.set(taker.needs, suitableNodes(taker, view));
    const pool = ([] as NodeInfo[]).concat(...new Set(takers.map(({ needs }) => suitable.get(needs) ?? [])));
    if (ahead.some((other) => goesFirst(other, pod, view) && pool.some(({ name }) => other.nodes.has(name)))) continue;
    const nodes = new Set(isCapped(pod, view) ? [] : pool.map(({ name }) => name));
    const found = yield* findNodes(group, takers, pool, view);
    if (!found) {
      hopelessUntil.set(pod, view.now + HOPELESS_MS);
      kinds.delete(kind);
      recheckAt = Math.min(recheckAt, view.now + HOPELESS_MS);
      continue;
    }
    // The queue itself gives a lone job the next node that has only one slot.
    const reserves = takers.length > 1 || (view.nodeInfo(found.nodes[0] ?? '')?.node.slots ?? 0) > 1;
    // One that fits as things are is about to start, or is kept out by something that no reservation would cure.
    if (found.awaited === 0 && !last) continue;
    ahead.push({ pod, nodes, reserves });
    if (!reserves) continue;
    unconfirmed.delete(pod);
    const record = renew(last, found, pod, view);
    if (JSON.stringify(record) !== JSON.stringify(last)) actions.push(writeReservation(pod, record, view.now));
    recheckAt = Math.min(recheckAt, Math.max(record.since + patienceOf(record.round, reserveAfter), view.now + 1000));
  }
  // A pod that has its node is about to be bound, and a write would only make its Binding start again.
  const ended = [...unconfirmed].filter((pod) => view.nodeOf(pod) === undefined);
  return {
    actions: [...ended.map((pod) => eraseReservation(pod, view.now)), ...actions],
    recheckAt: recheckAt === Infinity ? undefined : recheckAt,
  };
}

function patienceOf(round: number, reserveAfter: number): number {
  return PATIENCE * reserveAfter * 2 ** round;
}

/** In the order of the queue, but within a priority those that have a reservation come first, and so keep it. */
export function* entriesToConsider(view: View): Work<PodGroup[]> {
  const { cluster } = view;
  if (gpuConfig(view.config).reserveAfter === Infinity || cluster.waitingForSlot.items.length === 0) return [];
  // Where every job is alone and every node has one slot, nobody is ever passed.
  const hasLargeNode = [...gpuNodes(cluster)].some(({ slots }) => slots > 1);
  const entries: PodGroup[] = [];
  for (const entry of listedEntries(view)) {
    entries.push(entry);
    yield;
  }
  if (!hasLargeNode && entries.every(({ unplaced }) => unplaced.length === 1)) return [];
  const holding = keepersOf(view).map(({ carrier }) => podGroupOf(carrier, view));
  const held = new Set(holding.flatMap(({ unplaced }) => unplaced.map(({ uid }) => uid)));
  return [...holding, ...entries.filter(({ lead }) => !held.has(lead.uid))].sort(
    (a, b) => b.lead.priority - a.lead.priority,
  );
}

/** Under a fair order the head of the queue changes with each job, so one slot of difference does not count. */
function goesFirst({ pod: other, reserves }: Contender, pod: Pod, view: View): boolean {
  if (reserves || !isFair(view) || other.priority > pod.priority || other.namespace === pod.namespace) return true;
  return shareOf(other.namespace, view, 1) < shareOf(pod.namespace, view);
}

type Found = Pick<Reservation, 'nodes' | 'due' | 'awaited'>;

/** The nodes that the entry would get if jobs ended by their deadlines, and those without one oldest first. */
function* findNodes(
  group: PodGroup,
  takers: readonly Pod[],
  pool: readonly NodeInfo[],
  view: View,
): Work<Found | undefined> {
  const { now, cluster } = view;
  const podsOn = (infos: Iterable<NodeInfo>): Pod[] => [...infos].flatMap(({ pods }) => [...pods.values()]);
  const everywhere = isCapped(group.lead, view) ? podsOn(view.nodeInfos(gpuNodes(cluster))) : [];
  const own = everywhere.filter(({ namespace }) => namespace === group.lead.namespace);
  const end = (pod: Pod): number => endsBy(pod, now) ?? Number.MAX_SAFE_INTEGER;
  const holders = [...new Set([...podsOn(pool), ...own])]
    .filter((pod) => pod.takesSlot && (pod.deletesAt === undefined ? !pod.endless : isLeaving(pod, now)))
    .sort((a, b) => end(a) - end(b) || (a.boundAt ?? now) - (b.boundAt ?? now) || byAge(a, b));
  const sets = holders.map((pod) => [pod]);
  const clearance = yield* fewestToLeave(group.unplaced, sets, view, { except: NAME });
  if (!clearance) return undefined;
  const nodes = nodesFor(takers, clearance.assignments);
  const chosen = new Set(nodes);
  const leaving = clearance.leaving.flat();
  const last = leaving.at(-1);
  const awaited = leaving.filter((pod) => pod === last || chosen.has(view.nodeOf(pod) ?? ''));
  // The deadline of a job that has not started yet moves with the clock.
  const isKnown = awaited.every((pod) => pod.deletesAt !== undefined || pod.startedAt !== undefined);
  const due = last && isKnown ? endsBy(last, now) : undefined;
  return { nodes, due, awaited: awaited.length };
}

function renew(last: Reservation | undefined, found: Found, pod: Pod, view: View): Reservation {
  const { now } = view;
  const { nodes, awaited } = found;
  if (!last?.nodes.length) return { nodes, due: found.due, awaited, since: now, round: last?.round ?? 0 };
  const { round } = last;
  // A time that was promised is never put off, or one job after another could fill in before it.
  const promised = last.due !== undefined && (last.due > now || found.due !== undefined) ? last.due : Infinity;
  const earliest = Math.min(promised, found.due ?? Infinity);
  const due = earliest === Infinity ? undefined : earliest;
  const patience = patienceOf(round, gpuConfig(view.config).reserveAfter);
  if (awaited < last.awaited) return { nodes, due, awaited, since: now, round };
  if (now < last.since + patience || (due ?? 0) > now)
    return { nodes, due, awaited: last.awaited, since: last.since, round };
  const keeper = keepersOf(view).find(({ carrier }) => carrier.uid === pod.uid);
  const costsNothing =
    !keeper?.idleSlots && nodes.every((node) => !view.cluster.openNodes.has(view.nodeInfo(node) as NodeInfo));
  return costsNothing
    ? { nodes, due, awaited, since: now, round }
    : { nodes: [], awaited, since: now, round: round + 1 };
}
