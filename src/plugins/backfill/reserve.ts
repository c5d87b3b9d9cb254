// The leader's part: which entries of the queue have a reservation, for which nodes, and when one is given up.
import { HOPELESS_MS, WHOLE_SECOND_MS } from '../../api/timing.js';
import { podIndex } from '../../cache/extensions.js';
import { capacityOf, gpuNodes } from '../../cache/gpus.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { byAge, hasData, isWaiting, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import type { Action, Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { Pools, without, type Pool } from '../../planner/pools.js';
import { ask } from '../../planner/question.js';
import { signature } from '../../planner/signature.js';
import { isCapped } from '../../queue/caps.js';
import { groupsOutsideQueue, queueEntries } from '../../queue/order.js';
import { inStoredOrder } from '../../queue/reservations.js';
import { isExpedited, isFair, shareOf } from '../../queue/terms.js';
import { byTier, keepersOf } from './kept.js';
import { findNodes, type Attempt, type Found } from './nodes.js';
import {
  carriersIn,
  eraseReservation,
  imaginedIn,
  reservationIn,
  writeReservation,
  type StoredReservation,
} from './record.js';

/** Times `gpu.reserveAfter`: how long nodes are kept while no job in the way ends. It doubles with each round. */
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
  /** Set once no GPU node is left for another entry to reserve. */
  let isTaken = false;
  for (const group of mayBePassed(view) ? contenders(view, () => isTaken) : []) {
    yield;
    const members = inStoredOrder(group);
    const pod = members.find((member) => reservationIn(member, view)) ?? members[0];
    if (!pod || members.length > MOST_PODS || fitsNoEmptyNode(pod, view)) continue;
    const last = reservationIn(pod, view);
    const notBefore = Math.max(
      isExpedited(pod, cluster) ? 0 : (members[0]?.created ?? 0) + reserveAfter,
      last?.nodes.length === 0 ? last.since + patienceOf(last.round - 1, reserveAfter) : 0,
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
    const rivals = ahead.filter((other) => goesFirst(other, pod, view) && contends(other)).map((other) => other.pool);
    const left = without(pool, rivals);
    if (left.size === 0 || (yield* ask(group.unplaced, unreserved)).kind === 'member') continue;

    const found = yield* findNodes(group, left, attemptOf(last, view), unreserved);
    if (!found) {
      // If it needs its rivals' nodes too, it is next. Nobody behind it may begin, or they could take turns for ever.
      if (left !== pool && (yield* findNodes(group, pool, attemptOf(last, view), unreserved)))
        ahead.push({ pod, pool, capped, reserves: true });
      else {
        hopelessUntil.set(pod, view.now + HOPELESS_MS);
        recheckAt = Math.min(recheckAt, view.now + HOPELESS_MS);
      }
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
    actions: [...ended.flatMap((pod) => release(pod, view)), ...actions],
    recheckAt: recheckAt === Infinity ? undefined : recheckAt,
  };
}

/** The record stays while it has a round to remember. Otherwise patience would never grow, and the entry could starve. */
function release(pod: Pod, view: View): Action[] {
  const last = reservationIn(pod, view);
  if (!last?.round || gpuConfig(view.config).reserveAfter === Infinity) return [eraseReservation(pod, view.now)];
  const { nodes, awaited, round } = last;
  // A pause that began in 1970 is over, so it reserves again as soon as it may.
  return nodes.length > 0 ? [writeReservation(pod, { nodes: [], awaited, since: 0, round }, view.now)] : [];
}

function patienceOf(round: number, reserveAfter: number): number {
  return PATIENCE * reserveAfter * 2 ** round;
}

/** Whether none of the jobs in the way has ended for too long. */
function isOverdue({ since, round }: StoredReservation, { now, config }: View): boolean {
  return now >= since + patienceOf(round, gpuConfig(config).reserveAfter);
}

function attemptOf(last: StoredReservation | undefined, view: View): Attempt {
  if (!last?.nodes.length) return { nodes: [], round: last?.round ?? 0 };
  return isOverdue(last, view) && (last.due ?? 0) <= view.now ? { nodes: [], round: last.round + 1 } : last;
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
 * tier and priority, those that have a reservation come first, oldest first, and so keep it.
 */
function* contenders(view: View, isOver: () => boolean): Iterable<PodGroup> {
  const compare = ({ lead: a }: PodGroup, { lead: b }: PodGroup): number =>
    byTier(a, b, view) || a.priority - b.priority;
  const holding = keepersOf(view)
    .map(({ carrier }) => carrier)
    .sort(byAge)
    .map((carrier) => podGroupOf(carrier, view));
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

function renew(last: StoredReservation | undefined, found: Found, pod: Pod, view: View): StoredReservation {
  const { now } = view;
  const { nodes, awaited } = found;
  if (!last?.nodes.length) return { nodes, due: found.due, awaited, since: now, round: last?.round ?? 0 };
  const { round } = last;
  // On the same nodes a time that was promised is never put off, or one job after another could fill in before it.
  const stands = last.nodes.join() === nodes.join() && ((last.due ?? 0) > now || found.due !== undefined);
  const promised = stands ? (last.due ?? Infinity) : Infinity;
  const earliest = Math.min(promised, found.due ?? Infinity);
  const due = earliest === Infinity ? undefined : earliest;

  if (awaited < last.awaited) return { nodes, due, awaited, since: now, round };
  if (!isOverdue(last, view) || (due ?? 0) > now)
    return { nodes, due, awaited: last.awaited, since: last.since, round };
  const keeper = keepersOf(view).find(({ carrier }) => carrier.uid === pod.uid);
  const costsNothing =
    pod.takesSlot &&
    !found.awaitsOthers &&
    !keeper?.idleSlots &&
    [...view.nodeInfos(last.nodes.map((name) => ({ name })))].every(isFull);
  return { ...(costsNothing ? { nodes, due } : { nodes: [] }), awaited, since: now, round: round + 1 };
}

function isFull({ node, slots, gpus }: NodeInfo): boolean {
  return slots.size >= node.slots || gpus >= capacityOf(node);
}
