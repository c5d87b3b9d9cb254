// The leader's part: which entries of the queue have a reservation, for which nodes, and when one is given up.
import type { NodeInfo } from '../../cache/node-info.js';
import { byAge, type Pod } from '../../cache/pod.js';
import { fitsNoEmptyNode } from '../../fit/slots.js';
import type { Action, Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { makeRoom } from '../../planner/make-room.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { NO_NODES, Pools, type Pool } from '../../planner/pools.js';
import { ask } from '../../planner/question.js';
import { signature } from '../../planner/signature.js';
import { isCapped } from '../../queue/caps.js';
import { gpuConfig } from '../../queue/config.js';
import { gpuNodes } from '../../queue/gpus.js';
import { groupsOutsideQueue, listedEntries } from '../../queue/order.js';
import { inStoredOrder, nodesToStore } from '../../queue/reservations.js';
import { isFair, shareOf } from '../../queue/terms.js';
import { HOPELESS_MS } from '../../queue/timing.js';
import { keepersOf } from './kept.js';
import {
  carriersIn,
  endsBy,
  eraseReservation,
  imaginedIn,
  reservationIn,
  writeReservation,
  type StoredReservation,
} from './record.js';

/** Times `gpu.reserveAfter`: how long idle slots are kept while no job in the way ends. It doubles each time. */
const PATIENCE = 3;
/** The record of a larger entry would outgrow its annotation. */
const MOST_PODS = 2000;

const hopeless = new WeakMap<Pod, number>();

/** An entry that has waited long enough, and the nodes that it could use. */
interface Contender {
  readonly pod: Pod;
  readonly nodes: Pool;
  readonly reserves: boolean;
}

export function* reserve(view: View): Work<Plan> {
  const { cluster, config } = view;
  const { reserveAfter } = gpuConfig(config);
  const hopelessUntil = imaginedIn(view)?.hopelessUntil ?? hopeless;
  const unconfirmed = new Set(carriersIn(view));
  const unreserved = view.fork([]);
  const pools = new Pools(view);
  const actions: Action[] = [];
  const ahead: Contender[] = [];
  const kinds = new Set<string>();
  let recheckAt = Infinity;
  const oldest = cluster.queued.items.reduce((least, { created }) => Math.min(least, created), Infinity);
  const isEarly = unconfirmed.size === 0 && view.now < oldest + reserveAfter;
  if (isEarly) recheckAt = oldest + reserveAfter;
  for (const group of isEarly ? [] : yield* entriesToConsider(view)) {
    yield;
    const members = inStoredOrder(group);
    const pod = members.find((member) => reservationIn(member, view)) ?? members[0];
    if (!pod || members.length > MOST_PODS || (pod.takesSlot && fitsNoEmptyNode(pod, view))) continue;
    const last = reservationIn(pod, view);
    const pausedUntil = last?.nodes.length === 0 ? last.since + patienceOf(last.round - 1, reserveAfter) : 0;
    const notBefore = Math.max((members[0]?.created ?? 0) + reserveAfter, pausedUntil);
    if (view.now < notBefore) {
      if (pausedUntil > 0) unconfirmed.delete(pod);
      recheckAt = Math.min(recheckAt, notBefore);
      continue;
    }
    const kind = signature(pod, view);
    if (kinds.size === kinds.add(kind).size) continue;
    if (view.now < (hopelessUntil.get(pod) ?? 0)) {
      recheckAt = Math.min(recheckAt, hopelessUntil.get(pod) ?? 0);
      continue;
    }
    const pool = pools.of(members);
    if (ahead.some((other) => goesFirst(other, pod, view) && pools.overlap(other.nodes, pool))) continue;
    if ((yield* ask(group.unplaced, unreserved)).kind === 'member') continue;
    const nodes = isCapped(pod, view) ? NO_NODES : pool;
    const found = yield* findNodes(group, pool, unreserved);
    if (!found) {
      hopelessUntil.set(pod, view.now + HOPELESS_MS);
      recheckAt = Math.min(recheckAt, view.now + HOPELESS_MS);
      continue;
    }
    // The queue itself gives a lone job the next node that has only one slot, unless other pods are in its way there too.
    const reserves =
      members.filter(({ takesSlot }) => takesSlot).length > 1 ||
      found.awaitsOthers ||
      (view.nodeInfo(found.nodes[0] ?? '')?.node.slots ?? 0) > 1;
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
  if (gpuConfig(view.config).reserveAfter === Infinity || cluster.queued.items.length === 0) return [];
  const entries: PodGroup[] = [];
  for (const entry of listedEntries(view)) {
    entries.push(entry);
    yield;
  }
  // A forecast has no end for most pods without a slot, so it plays only the queue.
  for (const entry of view.future ? [] : groupsOutsideQueue(view)) {
    if (entry.unplaced.length > 1) entries.push(entry);
    yield;
  }
  // Where every job is alone, and every node has one slot and no other pod that will end, nobody is ever passed.
  const mayPass = ({ node, pods }: NodeInfo): boolean =>
    node.slots > 1 || [...pods.values()].some(({ takesSlot, endless }) => !takesSlot && !endless);
  if (entries.every(({ unplaced }) => unplaced.length === 1) && ![...view.nodeInfos(gpuNodes(cluster))].some(mayPass))
    return [];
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

interface Found extends Pick<StoredReservation, 'nodes' | 'due' | 'awaited'> {
  /** A pod without a slot is in the entry's way. */
  readonly awaitsOthers: boolean;
}

/** The nodes that the entry would get if pods ended by their deadlines, and those without one oldest first. */
function* findNodes(group: PodGroup, pool: Pool, view: View): Work<Found | undefined> {
  const { now, cluster } = view;
  const podsOn = (infos: Iterable<NodeInfo>): Pod[] => [...infos].flatMap(({ pods }) => [...pods.values()]);
  const everywhere = isCapped(group.lead, view) ? podsOn(view.nodeInfos(gpuNodes(cluster))) : [];
  const own = everywhere.filter(({ namespace }) => namespace === group.lead.namespace);
  const end = (pod: Pod): number => endsBy(pod, now) ?? Number.MAX_SAFE_INTEGER;
  const sets = [...new Set([...podsOn(pool.values()), ...own])]
    .filter((pod) => (pod.deletesAt === undefined ? !pod.endless : isLeaving(pod, now)))
    .sort((a, b) => end(a) - end(b) || (a.boundAt ?? now) - (b.boundAt ?? now) || byAge(a, b))
    .map((pod) => [pod]);
  const clearance = yield* makeRoom(group.unplaced, sets, view);
  if (!clearance) return undefined;
  const awaited = clearance.leaving.flat();
  const last = awaited.at(-1);
  // The deadline of a job that has not started yet moves with the clock.
  const isKnown = awaited.every((pod) => pod.deletesAt !== undefined || pod.startedAt !== undefined);
  return {
    nodes: nodesToStore(group, clearance.assignments),
    due: last && isKnown ? endsBy(last, now) : undefined,
    awaited: awaited.length,
    awaitsOthers: awaited.some(({ takesSlot }) => !takesSlot),
  };
}

function renew(last: StoredReservation | undefined, found: Found, pod: Pod, view: View): StoredReservation {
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
    pod.takesSlot &&
    !found.awaitsOthers &&
    !keeper?.idleSlots &&
    nodes.every((node) => !view.cluster.openNodes.has(view.nodeInfo(node) as NodeInfo));
  return costsNothing
    ? { nodes, due, awaited, since: now, round }
    : { nodes: [], awaited, since: now, round: round + 1 };
}
