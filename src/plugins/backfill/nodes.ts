// Which nodes a reservation keeps: those whose pods are best to wait for.
import { OVERRUN_MS, UNKNOWN_RUN_MS } from '../../api/timing.js';
import { gpuNodes } from '../../cache/gpus.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { byAge, compareText, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { makeRoom } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import type { Pool } from '../../planner/pools.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { isCapped } from '../../queue/caps.js';
import { leavesInTime } from '../../queue/closing.js';
import { isBeyondGuarantee } from '../../queue/guarantees.js';
import { nodesToStore } from '../../queue/reservations.js';
import { yieldsBy } from '../../queue/run-times.js';
import { isFair, shareOf } from '../../queue/terms.js';
import type { StoredReservation } from './record.js';

/** What one idle GPU costs, beside the entry's own waiting. On the public traces, more than this gains nothing. */
const IDLE_COST = 3;

export interface Found extends Pick<StoredReservation, 'nodes' | 'due' | 'awaited'> {
  /** A pod without a slot is in the entry's way. */
  readonly awaitsOthers: boolean;
}

/** The entry's present round of waiting, with the nodes that it has begun to empty. */
export type Attempt = Pick<StoredReservation, 'nodes' | 'round'>;

/**
 * The nodes of the pool that the entry would get if pods ended by their deadlines. Of those that have none, the pods on
 * nodes that it has begun to empty are taken to end first, and then those on the nodes that are cheapest to empty.
 */
export function* findNodes(group: PodGroup, pool: Pool, attempt: Attempt, view: View): Work<Found | undefined> {
  const { now, cluster } = view;
  const { lead, unplaced } = group;
  const begun = new Set(attempt.nodes);
  const wanted = Math.max(...unplaced.map(({ gpus }) => gpus));
  // Room that a team frees while it is short of its share or guarantee goes back to that team, so other teams' jobs are
  // waited for first. Only in every other round, since those may run for months.
  const reached = isFair(view) ? shareOf(lead.namespace, view, gpusInSet(unplaced)) : undefined;
  const isSurplus = (pod: Pod, end: number): boolean =>
    attempt.round % 2 === 0 &&
    end <= now + UNKNOWN_RUN_MS &&
    (reached === undefined || (pod.takesSlot && shareOf(pod.namespace, view) > reached)) &&
    (!pod.takesSlot || isBeyondGuarantee(pod, view));
  const willEnd = (pod: Pod): boolean =>
    pod.deletesAt === undefined ? !pod.endless || yieldsBy(pod, view) !== undefined : isLeaving(pod, now);
  const endsTooLate = (pod: Pod, { node }: NodeInfo): boolean =>
    lead.takesSlot && !leavesInTime(lead, node, yieldsBy(pod, view) ?? now);
  // Under a cap, the end of any of the namespace's jobs can help.
  const elsewhere = isCapped(lead, view)
    ? [...view.nodeInfos(gpuNodes(cluster))].filter(({ name }) => !pool.has(name))
    : [];
  const sets = [...pool.values(), ...elsewhere]
    .flatMap((info) => {
      const { name: node, pods } = info;
      const cost = costOfEmptying(info, wanted, attempt.round, view);
      return [...pods.values()]
        .filter((pod) => willEnd(pod) && (pool.has(node) ? !endsTooLate(pod, info) : pod.namespace === lead.namespace))
        .map((pod) => {
          const end = expectedEnd(pod, view);
          return { pod, node, cost, end, isSurplus: isSurplus(pod, end) };
        });
    })
    .sort(
      (a, b) =>
        Number(b.isSurplus) - Number(a.isSurplus) ||
        a.end - b.end ||
        Number(begun.has(b.node)) - Number(begun.has(a.node)) ||
        a.cost - b.cost ||
        compareText(a.node, b.node) ||
        (a.pod.boundAt ?? now) - (b.pod.boundAt ?? now) ||
        byAge(a.pod, b.pod),
    )
    .map(({ pod }) => [pod]);
  const nodes = [...pool.values()];
  const clearance = yield* makeRoom(unplaced, sets, view, { among: () => nodes });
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

/** A pod that is well past its end, such as one that a budget keeps beyond `max-runtime`, could run for any time. */
function expectedEnd(pod: Pod, view: View): number {
  const end = yieldsBy(pod, view) ?? -Infinity;
  return end + OVERRUN_MS > view.now ? end : view.now + UNKNOWN_RUN_MS;
}

/**
 * A guess at what it costs to keep the node until so many GPUs are free. It takes longer the more jobs the node has, and
 * the older they are: in real traces, a job that has run long mostly goes on for long. Meanwhile GPUs stand idle,
 * unless one job's end frees them all. With each round that was in vain, age counts for more beside the rest.
 */
function costOfEmptying(info: NodeInfo, wanted: number, round: number, { now, config }: View): number {
  const jobs = info.slotHolders();
  const age = now - Math.min(now, ...jobs.map(({ boundAt = now }) => boundAt));
  const idle = wanted - Math.min(wanted, ...jobs.map(({ gpus }) => gpus));
  const effort = info.slots.size * (1 + IDLE_COST * idle);
  return (age + gpuConfig(config).reserveAfter) * (1 + effort / 2 ** round);
}
