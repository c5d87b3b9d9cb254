// How long a pod will run, as far as its deadline and the earlier pods of its workload tell.
import { LATE_POD } from '../api/timing.js';
import { Cluster } from '../cache/cluster.js';
import { podIndex } from '../cache/extensions.js';
import { endsBy, workloadOf, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { isKeptByBudget, whyProtected } from '../lifecycle/eviction.js';
import { isBeyondGuarantee } from './guarantees.js';
import { overrunEvictedAt } from './overruns.js';
import { termsOf } from './terms.js';

/** A workload changes, so only its latest runs count. */
const LATEST_RUNS = 20;

/** A CronJob names each Job after the minute for which it is scheduled. */
function seriesOf(pod: Pod): string {
  return workloadOf(pod).replace(/(\/Job\/.+)-\d{8}$/, '$1-*');
}

const succeeded = podIndex((pod) =>
  pod.phase === 'Succeeded' && pod.ranMs !== undefined && pod.controller ? seriesOf(pod) : undefined,
);

/** How long the pod may run once another job waits for its room. A pod that Berth may not evict has no such limit. */
export function maxRuntimeOf(pod: Pod, cluster: Cluster): number | undefined {
  return pod.takesSlot && pod.ours && !whyProtected(pod) ? termsOf(pod.namespace, cluster).maxRuntimeMs : undefined;
}

/** The same, as far as others can count on it. Infinity if there is no limit, or a budget may refuse the eviction. */
function sureRuntimeOf(pod: Pod, view: View): number {
  const most = maxRuntimeOf(pod, view.cluster);
  return most === undefined || isKeptByBudget(pod, view) ? Infinity : most;
}

/** As `endsBy`, for a pod whose room another job waits for, so that `max-runtime` counts too. */
export function yieldsBy(pod: Pod, view: View): number | undefined {
  const { now } = view;
  const most = sureRuntimeOf(pod, view);
  const limit =
    (pod.startedAt ?? now) +
    (most < Infinity && isBeyondGuarantee(pod, view) ? most : Infinity) +
    pod.stopSeconds * 1000;
  const end = Math.min(endsBy(pod, now) ?? Infinity, limit);
  return end < Infinity ? end : undefined;
}

export class RunTimes {
  private readonly runs = new Map<string, number[]>();

  constructor(private readonly view: View) {}

  /** When a pod that started at that time is expected to end. Undefined if nothing tells. */
  endOf(pod: Pod, start: number): number | undefined {
    const { now } = this.view;
    const isAhead = (ms: number): boolean => start + ms + LATE_POD.ms + ms * LATE_POD.share >= now;
    if (pod.deletesAt !== undefined)
      return now <= pod.deletesAt + LATE_POD.ms ? Math.max(now, pod.deletesAt) : undefined;
    // The runs that this pod has outlasted say nothing more about it.
    const runs = this.runsOf(pod).filter(isAhead);
    const median = ((runs[(runs.length - 1) >> 1] ?? Infinity) + (runs[runs.length >> 1] ?? Infinity)) / 2;
    const ms = Math.min(
      median,
      (pod.deadlineSeconds ?? Infinity) * 1000,
      Math.max(0, (pod.jobEndsAt ?? Infinity) - start),
    );
    const limit = overrunEvictedAt(pod, start + sureRuntimeOf(pod, this.view), this.view);
    const end = Math.min(limit, isAhead(ms) ? Math.max(now, start + ms) : Infinity);
    return end < Infinity ? end : undefined;
  }

  /** Shortest first. */
  private runsOf(pod: Pod): number[] {
    const series = seriesOf(pod);
    let runs = this.runs.get(series);
    if (!runs) {
      const pods = [...succeeded(this.view.cluster).get(series)];
      const latest = pods.sort((a, b) => (b.startedAt ?? 0) - (a.startedAt ?? 0)).slice(0, LATEST_RUNS);
      this.runs.set(series, (runs = latest.map(({ ranMs = 0 }) => ranMs).sort((a, b) => a - b)));
    }
    return runs;
  }
}
