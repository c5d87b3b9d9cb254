// The leader's part: which entries of the queue have a reservation, and among which nodes.
import { HOPELESS_MS, WHOLE_SECOND_MS } from '../../api/timing.js';
import { gpuNodes } from '../../cache/gpus.js';
import { byQueueOrder, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import type { Action, Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { Pools, type Pool } from '../../planner/pools.js';
import { ask } from '../../planner/question.js';
import { hasCap, isCapped } from '../../queue/caps.js';
import { hasExpeditedMember } from '../../queue/order.js';
import { inStoredOrder } from '../../queue/reservations.js';
import { isFair, shareOf } from '../../queue/terms.js';
import { contenders, mayBePassed } from './contenders.js';
import { findNodes } from './nodes.js';
import { carriersIn, imaginedIn, reservationIn, writeReservation } from './record.js';
import { attemptOf, endOfRound, release, renew } from './rounds.js';
import { byTier, gpusOfLaterJobs } from './tiers.js';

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
  const { cluster, config, now } = view;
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
    // 1. The entry must have waited long enough, and not be pausing.
    const members = inStoredOrder(group);
    const pod = members.find((member) => reservationIn(member, view)) ?? members[0];
    if (!pod || members.length > MOST_PODS || fitsNoEmptyNode(pod, view)) continue;
    const last = reservationIn(pod, view);
    const notBefore = Math.max(
      hasExpeditedMember(pod, view) ? 0 : (members[0]?.created ?? 0) + gpuConfig(config).reserveAfter,
      last?.nodes.length === 0 ? endOfRound(last, view) : 0,
      hopelessUntil.get(pod) ?? 0,
    );
    if (now < notBefore) {
      recheckAt = Math.min(recheckAt, notBefore);
      continue;
    }

    // 2. It looks among the nodes that no rival could use. If there are some, but too few, it takes over from younger rivals.
    const [pool, capped, attempt] = [pools.of(members), isCapped(pod, view), attemptOf(last, view)];
    const rivals = ahead.filter((other) => goesFirst(other, pod, capped, view) && pools.overlap(other.pool, pool));
    const left = pools.without(
      pool,
      rivals.map((other) => other.pool),
    );
    if (left.size === 0 || (yield* ask(group.unplaced, unreserved)).kind === 'member') continue;
    let found = yield* findNodes(group, left, attempt, unreserved);
    if (
      !found &&
      left !== pool &&
      rivals.every((other) => (byTier(pod, other.pod, view) || byQueueOrder(other.pod, pod)) > 0)
    )
      found = yield* findNodes(group, pool, attempt, unreserved);
    if (!found) {
      hopelessUntil.set(pod, now + HOPELESS_MS);
      recheckAt = Math.min(recheckAt, now + HOPELESS_MS);
      continue;
    }
    // One that fits as things are is about to start, or is kept out by something that no reservation would cure.
    if (found.awaited === 0 && !last) continue;

    // 3. The queue itself gives a lone job the next node of one slot. That is not enough if other pods are in its way
    // there too, or if its namespace's jobs on other nodes can use up the cap. One that has a reservation keeps it,
    // since it would otherwise lose its place among the rivals, and the two choices could take turns.
    const mayUseAll = pool.size >= gpuNodes(cluster).size && [...gpuNodes(cluster)].every(({ name }) => pool.has(name));
    const reserves =
      !!last?.nodes.length ||
      members.filter(({ takesSlot }) => takesSlot).length > 1 ||
      (cluster.nodes.get(found.nodes[0] ?? '')?.slots ?? 0) > 1 ||
      found.awaitsOthers ||
      (!mayUseAll && hasCap(pod.namespace, cluster));
    ahead.push({ pod, pool, capped, reserves });
    isTaken ||= (reserves || !isFair(view)) && pod.takesSlot && !capped && mayUseAll;
    if (!reserves) continue;

    // 4. Its record is written, if that has changed.
    unconfirmed.delete(pod);
    const record = renew(last, found, pod, view);
    if (JSON.stringify(record) !== JSON.stringify(last)) actions.push(writeReservation(pod, record, now));
    recheckAt = Math.min(recheckAt, Math.max(endOfRound(record, view), now + WHOLE_SECOND_MS));
  }
  // A pod that has its node is about to be bound, and a write would only make its Binding start again.
  const ended = [...unconfirmed].filter((pod) => view.nodeOf(pod) === undefined);
  return {
    actions: [...ended.flatMap((pod) => release(pod, view)), ...actions],
    recheckAt: recheckAt === Infinity ? undefined : recheckAt,
  };
}

/** Whether an entry that came up earlier has the first choice of the nodes that both could use. */
function goesFirst({ pod: other, reserves, capped }: Contender, pod: Pod, isPodCapped: boolean, view: View): boolean {
  // A group without GPUs mostly waits for other room than a GPU job does. Where it is the same, the older may take it.
  if (other.takesSlot !== pod.takesSlot) return false;
  // One that waits for its namespace's cap keeps no node, and so is in the way only of others under that cap.
  if (capped && !(isPodCapped && other.namespace === pod.namespace)) return false;
  if (reserves || !isFair(view) || other.priority > pod.priority || other.namespace === pod.namespace) return true;
  // Under a fair order the head of the queue changes with each job, so one GPU of difference does not count. Nor do
  // the jobs of the entry's own namespace that have passed it.
  return shareOf(other.namespace, view, 1) < shareOf(pod.namespace, view, -gpusOfLaterJobs(pod, view));
}
