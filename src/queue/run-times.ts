// How long a pod will run, as far as its deadline and the earlier pods of its workload tell.
import { podIndex } from '../cache/extensions.js';
import { workloadOf, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';

/** A workload changes, so only its latest runs count. */
const LATEST_RUNS = 20;
/** A pod that is later than this is no longer expected to end at any moment. Times are known to the second. */
const OVERDUE = { ms: 5000, share: 0.1 };
/** These replace a pod that ends, so their pods are meant to run for ever. */
const SERVICES = ['ReplicaSet', 'ReplicationController', 'StatefulSet', 'DaemonSet'];

/** A CronJob names each Job after the minute for which it is scheduled. */
function seriesOf(pod: Pod): string {
  return workloadOf(pod).replace(/(\/Job\/.+)-\d{8}$/, '$1-*');
}

const succeeded = podIndex((pod) => (pod.ranMs !== undefined && pod.controller ? seriesOf(pod) : undefined));

export function isService({ controller }: Pod): boolean {
  return SERVICES.includes(controller?.kind ?? '');
}

export class RunTimes {
  private readonly runs = new Map<string, number[]>();

  constructor(private readonly view: View) {}

  /** When a pod that started at that time is expected to end. Undefined if nothing tells. */
  endOf(pod: Pod, start: number): number | undefined {
    const { now } = this.view;
    const isAhead = (ms: number): boolean => start + ms + OVERDUE.ms + ms * OVERDUE.share >= now;
    if (pod.deletesAt !== undefined)
      return now <= pod.deletesAt + OVERDUE.ms ? Math.max(now, pod.deletesAt) : undefined;
    // The runs that this pod has outlasted say nothing more about it.
    const runs = this.runsOf(pod).filter(isAhead);
    const median = ((runs[(runs.length - 1) >> 1] ?? Infinity) + (runs[runs.length >> 1] ?? Infinity)) / 2;
    const ms = Math.min(median, (pod.deadlineSeconds ?? Infinity) * 1000);
    return ms < Infinity && isAhead(ms) ? Math.max(now, start + ms) : undefined;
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
