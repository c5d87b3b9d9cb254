// The leader's part: which entries of the queue have a reservation, for which nodes, and when one is given up.
import { HOPELESS_MS, WHOLE_SECOND_MS } from '../../api/timing.js';
import { podIndex } from '../../cache/extensions.js';
import { gpuNodes } from '../../cache/gpus.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { byAge, compareText, hasData, isWaiting, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import type { Action, Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { makeRoom } from '../../planner/make-room.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { Pools, type Pool } from '../../planner/pools.js';
import { ask } from '../../planner/question.js';
import { signature } from '../../planner/signature.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { isCapped } from '../../queue/caps.js';
import { groupsOutsideQueue, queueEntries, tierOf } from '../../queue/order.js';
import { inStoredOrder, nodesToStore } from '../../queue/reservations.js';
import { yieldsBy } from '../../queue/run-times.js';
import { isFair, shareOf } from '../../queue/terms.js';
import { keepersOf } from './kept.js';
import {
  carriersIn,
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
  readonly pool: Pool;
  readonly capped: boolean;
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
  let recheckAt = Infinity;
  const pausedUntil = (pod: Pod): number => {
    const last = reservationIn(pod, view);
    return last?.nodes.length === 0 ? last.since + patienceOf(last.round - 1, reserveAfter) : 0;
  };
  for (const pod of reserveAfter < Infinity ? unconfirmed : [])
    if (view.now < pausedUntil(pod)) unconfirmed.delete(pod);
  /** Set once no GPU node is left for another entry to reserve. */
  let isTaken = false;
  for (const group of mayBePassed(view) ? contenders(view, () => isTaken) : []) {
    yield;
    const members = inStoredOrder(group);
    const pod = members.find((member) => reservationIn(member, view)) ?? members[0];
    if (!pod || members.length > MOST_PODS || fitsNoEmptyNode(pod, view)) continue;
    const last = reservationIn(pod, view);
    const notBefore = Math.max(
      (members[0]?.created ?? 0) + reserveAfter,
      pausedUntil(pod),
      hopelessUntil.get(pod) ?? 0,
    );
    if (view.now < notBefore) {
      recheckAt = Math.min(recheckAt, notBefore);
      continue;
    }
    const pool = pools.of(members);
    const capped = isCapped(pod, view);
    // One that waits for its namespace's cap keeps no node, and so is in the way only of others under that cap.
    const contends = (other: Contender): boolean =>
      (!other.capped || (capped && other.pod.namespace === pod.namespace)) && pools.overlap(other.pool, pool);
    if (ahead.some((other) => goesFirst(other, pod, view) && contends(other))) continue;
    if ((yield* ask(group.unplaced, unreserved)).kind === 'member') continue;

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
    ahead.push({ pod, pool, capped, reserves });
    isTaken ||=
      (reserves || !isFair(view)) &&
      pod.takesSlot &&
      !capped &&
      pool.size >= gpuNodes(cluster).size &&
      [...gpuNodes(cluster)].every(({ name }) => pool.has(name));
    if (!reserves) continue;
    unconfirmed.delete(pod);
    const record = renew(last, found, pod, view);
    if (JSON.stringify(record) !== JSON.stringify(last)) actions.push(writeReservation(pod, record, view.now));
    recheckAt = Math.min(
      recheckAt,
      Math.max(record.since + patienceOf(record.round, reserveAfter), record.due ?? 0, view.now + WHOLE_SECOND_MS),
    );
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

const withData = podIndex((pod) => (pod.ours && isWaiting(pod) && hasData(pod) ? '' : undefined));

/** Where every job is alone, and every node has one slot and no other pod that will end, nobody is ever passed. */
export function mayBePassed(view: View): boolean {
  const { cluster, config } = view;
  if (gpuConfig(config).reserveAfter === Infinity || cluster.queued.items.length === 0) return false;
  if (withData(cluster).size > 0) return true;
  for (const { node, pods } of view.nodeInfos(gpuNodes(cluster)))
    if (node.slots > 1 || [...pods.values()].some(({ takesSlot, endless }) => !takesSlot && !endless)) return true;
  return false;
}

/**
 * The first entry of each line in the queue's order, until `isOver`, and the groups that take no slot. Among equals in
 * tier and priority, those that have a reservation come first, and so keep it.
 */
function* contenders(view: View, isOver: () => boolean): Iterable<PodGroup> {
  const compare = ({ lead: a }: PodGroup, { lead: b }: PodGroup): number =>
    tierOf(a, view) - tierOf(b, view) || a.priority - b.priority;
  const holding = keepersOf(view).map(({ carrier }) => podGroupOf(carrier, view));
  const held = new Set(holding.flatMap(({ unplaced }) => unplaced.map(({ uid }) => uid)));
  // A forecast has no end for most pods without a slot, so it plays only the queue.
  const outside = [...(view.future ? [] : groupsOutsideQueue(view))].filter(
    ({ lead, unplaced }) => unplaced.length > 1 && !held.has(lead.uid),
  );
  /** The next is last. */
  const others = [...holding, ...outside].reverse().sort(compare);
  const dropped = new Set<string>();
  for (const entry of queueEntries(view, { projected: true, dropped })) {
    if (held.has(entry.lead.uid)) continue;
    for (
      let next = others.at(-1);
      next && compare(next, entry) >= (held.has(next.lead.uid) ? 0 : 1);
      next = others.at(-1)
    ) {
      others.pop();
      yield next;
    }
    if (isOver()) break;
    yield entry;
    dropped.add(signature(entry.lead));
  }
  yield* others.reverse();
}

/** Under a fair order the head of the queue changes with each job, so one GPU of difference does not count. */
function goesFirst({ pod: other, reserves }: Contender, pod: Pod, view: View): boolean {
  if (reserves || !isFair(view) || other.priority > pod.priority || other.namespace === pod.namespace) return true;
  return shareOf(other.namespace, view, 1) < shareOf(pod.namespace, view);
}

interface Found extends Pick<StoredReservation, 'nodes' | 'due' | 'awaited'> {
  /** A pod without a slot is in the entry's way. */
  readonly awaitsOthers: boolean;
}

/** The nodes that the entry would get if pods ended by their deadlines, and then the nodes emptied that are nearest to it. */
function* findNodes(group: PodGroup, pool: Pool, view: View): Work<Found | undefined> {
  const { now, cluster } = view;
  const podsOn = (infos: Iterable<NodeInfo>): Pod[] => [...infos].flatMap(({ pods }) => [...pods.values()]);
  const everywhere = isCapped(group.lead, view) ? podsOn(view.nodeInfos(gpuNodes(cluster))) : [];
  const own = everywhere.filter(({ namespace }) => namespace === group.lead.namespace);
  // A team that is short of its share gains nothing by waiting for its own jobs, so it waits for those of teams that hold more.
  const reached = isFair(view) ? shareOf(group.lead.namespace, view, gpusInSet(group.unplaced)) : Infinity;
  const sets = [...new Set([...podsOn(pool.values()), ...own])]
    .filter((pod) =>
      pod.deletesAt === undefined ? !pod.endless || yieldsBy(pod, view) !== undefined : isLeaving(pod, now),
    )
    .map((pod) => ({
      pod,
      isSurplus: Number(reached < Infinity && pod.takesSlot && shareOf(pod.namespace, view) > reached),
      end: yieldsBy(pod, view) ?? Number.MAX_SAFE_INTEGER,
      load: loadOf(view.nodeInfoOf(pod)),
      node: view.nodeOf(pod) ?? '',
    }))
    .sort(
      (a, b) =>
        b.isSurplus - a.isSurplus ||
        a.end - b.end ||
        a.load - b.load ||
        compareText(a.node, b.node) ||
        (a.pod.boundAt ?? now) - (b.pod.boundAt ?? now) ||
        byAge(a.pod, b.pod),
    )
    .map(({ pod }) => [pod]);
  const clearance = yield* makeRoom(group.unplaced, sets, view);
  if (!clearance) return undefined;
  const awaited = clearance.leaving.flat();
  const end = Math.max(...awaited.map((pod) => yieldsBy(pod, view) ?? Infinity));
  // The deadline of a job that has not started yet moves with the clock.
  const isKnown = awaited.every((pod) => pod.deletesAt !== undefined || pod.startedAt !== undefined);
  return {
    nodes: nodesToStore(group, clearance.assignments),
    due: isKnown && Number.isFinite(end) ? end : undefined,
    awaited: awaited.length,
    awaitsOthers: awaited.some(({ takesSlot }) => !takesSlot),
  };
}

/** The fewer jobs a node has, the sooner it is likely to be empty. Of equals, the one with more idle GPUs is nearer. */
function loadOf(info: NodeInfo | undefined): number {
  return info ? info.slots.size + info.gpus / (info.gpus + 1) : 0;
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
