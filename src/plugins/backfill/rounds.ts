// A reservation waits in rounds. One ends in vain when no job in the way has ended for a while, and the next is twice as long.
import { capacityOf } from '../../cache/gpus.js';
import type { NodeInfo } from '../../cache/node-info.js';
import type { Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import type { Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { hasCap } from '../../queue/caps.js';
import { keepersOf } from './kept.js';
import type { Attempt, Found } from './nodes.js';
import { eraseReservation, reservationIn, writeReservation, type StoredReservation } from './record.js';

/** The length of the first round, in times `gpu.reserveAfter`. */
const PATIENCE = 3;

/** When the record's round ends in vain, or its pause is over. A pause is as long as the round before it. */
export function endOfRound({ nodes, since, round, due = 0 }: StoredReservation, { config }: View): number {
  const rounds = nodes.length > 0 ? round : round - 1;
  return Math.max(due, since + PATIENCE * gpuConfig(config).reserveAfter * 2 ** rounds);
}

export function attemptOf(last: StoredReservation | undefined, view: View): Attempt {
  if (!last?.nodes.length) return { nodes: [], round: last?.round ?? 0 };
  return view.now < endOfRound(last, view) ? last : { nodes: [], round: last.round + 1 };
}

export function renew(last: StoredReservation | undefined, found: Found, pod: Pod, view: View): StoredReservation {
  const { now } = view;
  const { nodes, awaited } = found;
  if (!last?.nodes.length) return { nodes, due: found.due, awaited, since: now, round: last?.round ?? 0 };
  const { round } = attemptOf(last, view);
  // On the same nodes a time that was promised is never put off, or one job after another could fill in before it.
  const stands = last.nodes.join() === nodes.join() && ((last.due ?? 0) > now || found.due !== undefined);
  const due = stands && last.due !== undefined ? Math.min(last.due, found.due ?? Infinity) : found.due;
  const isNewRound = round > last.round;
  if (awaited < last.awaited || (isNewRound && (due ?? 0) > now)) return { nodes, due, awaited, since: now, round };
  if (!isNewRound) return { nodes, due, awaited: last.awaited, since: last.since, round };
  const kept = found.awaitsOthers || holdsUpOthers(pod, last, view) ? { nodes: [] } : { nodes, due };
  return { ...kept, awaited, since: now, round };
}

/** Whether another pod may be waiting only because of the reservation, so that it should pause between its rounds. */
function holdsUpOthers(pod: Pod, { nodes }: StoredReservation, view: View): boolean {
  const isFull = ({ node, slots, gpus }: NodeInfo): boolean => slots.size >= node.slots || gpus >= capacityOf(node);
  return (
    !pod.takesSlot ||
    hasCap(pod.namespace, view.cluster) ||
    keepersOf(view).some(({ carrier, idleSlots }) => carrier.uid === pod.uid && idleSlots > 0) ||
    ![...view.nodeInfos(nodes.map((name) => ({ name })))].every(isFull)
  );
}

/** The record stays while it has a round to remember. Otherwise patience would never grow, and the entry could starve. */
export function release(pod: Pod, view: View): Action[] {
  const last = reservationIn(pod, view);
  if (!last?.round || gpuConfig(view.config).reserveAfter === Infinity) return [eraseReservation(pod, view.now)];
  const { nodes, awaited, round } = last;
  // A pause that began in 1970 is over, so it reserves again as soon as it may.
  return nodes.length > 0 ? [writeReservation(pod, { nodes: [], awaited, since: 0, round }, view.now)] : [];
}
