// What an Event says of why a pod was stopped.
import type { RawEvent } from '../api/manifest.js';
import { some } from '../api/text.js';
import type { Cluster } from '../cache/cluster.js';
import { groupBy } from '../cache/indexes.js';
import { cause, type Cause, type Gaps } from '../framework/report.js';

/** Berth and the kubelet write the first, kube-scheduler the second, and Berth the third. The earlier tells more. */
export const EVICTIONS = ['Evicted', 'Preempted', 'Drained'];

const MOST_REASONS = 3;

export interface PodEvent extends RawEvent {
  readonly involvedObject?: { readonly uid?: string; readonly namespace?: string; readonly name?: string };
  /** In kube-scheduler's Event on a victim, the pod that preempts. */
  readonly related?: { readonly uid?: string; readonly namespace?: string; readonly name?: string };
  readonly source?: { readonly component?: string };
  readonly reportingComponent?: string;
}

/** Of one pod's Events, oldest first. `others` are the reasons with which plugins end a pod. */
export function endingAmong(events: readonly PodEvent[], others: readonly string[]): PodEvent | undefined {
  // A victim's partner may have failed it meanwhile, and Berth may evict from a node that is cordoned.
  return [...EVICTIONS, ...others].map((wanted) => events.findLast(({ reason }) => reason === wanted)).find(Boolean);
}

/** Why these pods, which their workload has replaced, were evicted: one cause for each of the latest reasons. */
export function evictionsOfReplaced(events: readonly PodEvent[], seen: Parameters<typeof endingWords>[1]): Cause[] {
  const endings = [...groupBy(events, ({ involvedObject }) => involvedObject?.uid).values()].flatMap(
    (own) => endingAmong(own, []) ?? [],
  );
  return [...groupBy(endings, (ending) => endingWords(ending, seen))].slice(-MOST_REASONS).map(([words, alike]) => {
    const names = [...new Set(alike.map(({ involvedObject }) => involvedObject?.name ?? ''))];
    return cause('evicted', `Earlier, ${some(names)} had to stop. ${words}`);
  });
}

/** kube-scheduler names a preemptor by its UID. This gives its name and priority, if the caller may know them. */
export function endingWords(event: PodEvent, seen: { readonly cluster: Cluster; readonly gaps: Gaps }): string {
  const { reason, message = '', related: { uid = '', namespace, name = '' } = {}, involvedObject } = event;
  if (reason !== 'Preempted' || namespace === undefined) return message;
  const preempted = `Preempted${/ on node \S+$/.exec(message)?.[0] ?? ''} by`;
  if (seen.gaps.has('Pod') && namespace !== involvedObject?.namespace)
    return `${preempted} a pod of another namespace, which has a higher priority`;
  const pod = seen.cluster.pods.get(uid) ?? seen.cluster.pods.lastSeen(uid);
  if (!pod) return `${preempted} pod ${namespace}/${name}, which had a higher priority and has gone`;
  const owner = pod.controller ? ` of ${pod.controller.kind} ${pod.controller.name}` : '';
  return `${preempted} pod ${namespace}/${name}${owner}, which has priority ${pod.priority}`;
}
