// `max-runtime`: who may take the room of a job that has run for that long, and from when.
import { groupBy } from '../cache/indexes.js';
import { cooldownKeyOf, ledgerName, ledgers } from '../cache/ledger.js';
import { hasOtherGate, workloadOf, type Pod } from '../cache/pod.js';
import { fitsNoEmptyNode } from '../fit/oversize.js';
import type { View } from '../framework/plugin.js';
import { isSuitable } from '../planner/filter.js';
import { poolKeyOf } from '../planner/pools.js';
import { capTooLow, isCapped, takersWith } from './caps.js';
import { leavesInTime } from './closing.js';
import { isBeyondGuarantee } from './guarantees.js';
import { termsOf } from './terms.js';

/**
 * A workload that has had to leave for `max-runtime` rests for as long again: it evicts only for a guarantee. It would
 * otherwise take its room straight back, or set off the eviction of every other job that is past the limit.
 */
export function restsUntil(pod: Pod, { cluster, config }: View): number {
  if (!pod.takesSlot || termsOf(pod.namespace, cluster).maxRuntimeMs === undefined) return 0;
  return ledgers(cluster).get(ledgerName(config))?.cooldowns?.[cooldownKeyOf(pod)] ?? 0;
}

export function isResting(pod: Pod, view: View): boolean {
  return view.now < restsUntil(pod, view);
}

/** Of waiters that want the same, the two workloads that may evict soonest. A job's own workload is at most one of them. */
function sampleOfWaiters(view: View): { workload: string; pod: Pod; from: number }[] {
  const waiters = [...groupBy(view.cluster.waitingForSlot.items, workloadOf)]
    .filter(([, [pod]]) => !hasOtherGate(pod) && !fitsNoEmptyNode(pod, view))
    .map(([workload, [pod]]) => ({ workload, pod, from: restsUntil(pod, view) }))
    .sort((a, b) => a.from - b.from);
  const kinds = groupBy(waiters, ({ pod }) => `${pod.namespace} ${pod.gpus} ${pod.deadlineSeconds} ${poolKeyOf(pod)}`);
  return [...kinds.values()].flatMap((alike) => alike.slice(0, 2)).sort((a, b) => a.from - b.from);
}

/** When a job that reaches its `max-runtime` at `limit` can be expected to be evicted for it. Infinity if nobody would have it evicted. */
export function overrunEvictedAt(job: Pod, limit: number, view: View): number {
  if (limit === Infinity) return limit;
  const waiters = view.memo('waiters that could evict', () => sampleOfWaiters(view));
  if (waiters.length === 0) return limit > view.now ? limit : Infinity;
  const [own, isBeyond] = [workloadOf(job), isBeyondGuarantee(job, view)];
  const node = view.nodeInfoOf(job)?.node;
  const wantsItsRoom = (pod: Pod, from: number): boolean =>
    isCapped(pod, view)
      ? pod.namespace === job.namespace && !capTooLow(pod.namespace, takersWith(pod, view), view.cluster)
      : !node || (isSuitable(pod, node, view) && leavesInTime(pod, node, Math.max(view.now, limit, from)));
  const first = waiters.find(
    ({ workload, pod, from }) =>
      workload !== own && (isBeyond || pod.namespace === job.namespace) && wantsItsRoom(pod, from),
  );
  return Math.max(view.now, limit, first?.from ?? Infinity);
}
