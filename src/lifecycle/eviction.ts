import { OVERRUN_MS } from '../api/timing.js';
import { budgetsByNamespace, budgetsSelecting, livePodsUnder, mustStayUnder, type Budget } from '../cache/budgets.js';
import { Cluster } from '../cache/cluster.js';
import type { NodeInfo } from '../cache/node-info.js';
import { byAge, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';

/** Whether the pod is terminating and can be expected to go. */
export function isLeaving({ deletesAt }: Pod, now: number): boolean {
  return deletesAt !== undefined && now < deletesAt + OVERRUN_MS;
}

/** Why the pod may not be evicted for any cause, if so. */
export function whyProtected(pod: Pod): string | undefined {
  return pod.immunity ?? (pod.problems.length > 0 ? 'it has a bad Berth key' : undefined);
}

export function budgetsOver(pod: Pod, { cluster }: View): Budget[] {
  return budgetsSelecting(pod, budgetsByNamespace(cluster).get(pod.namespace));
}

/**
 * The first pods that a budget covers are those that must stay, since a replacement for an evicted one may find no room.
 * The API server also refuses to evict a pod that has two budgets.
 */
export function isKeptByBudget(pod: Pod, view: View): boolean {
  const [budget, another] = budgetsOver(pod, view);
  if (!budget || another) return !!another;
  const least = mustStayUnder(budget);
  const staying = view.memo(`staying ${budget.uid}`, () => {
    const covered = livePodsUnder(budget, view.cluster).filter((each) => view.nodeInfoOf(each));
    return new Set(
      covered
        .sort(byAge)
        .slice(0, least)
        .map(({ uid }) => uid),
    );
  });
  return staying.size < least || staying.has(pod.uid);
}

/** Why the pod may not be evicted to move it, if so. */
export function whyImmovable(pod: Pod): string | undefined {
  return whyProtected(pod) ?? (pod.controller ? undefined : 'no controller would replace it');
}

export const SURGE_REMEDY = "set maxSurge: 0 and maxUnavailable: 1 in the Deployment's strategy";

/** A view in which the pods that are leaving have gone. One that is stuck terminating keeps its room. */
export function afterTerminations(view: View): View {
  const later = view.fork();
  for (const [, pods] of view.cluster.terminating.entries())
    for (const pod of pods) if (isLeaving(pod, view.now)) later.forget(pod);
  return later;
}

/** Whether pods that may be the victims of kube-scheduler's preemption for this one are still leaving the node. */
export function isClearingFor(pod: Pod, info: NodeInfo | undefined, now: number): boolean {
  return (
    pod.mayPreempt &&
    [...(info?.pods.values() ?? [])].some((other) => isLeaving(other, now) && other.priority < pod.priority)
  );
}

/** Whether the pod is stuck terminating on a node that is lost or gone. Only a person can remove it, and it does no work. */
export function isStranded(pod: Pod, { nodes }: Cluster, now: number): boolean {
  if (pod.deletesAt === undefined || pod.nodeName === undefined || isLeaving(pod, now)) return false;
  const node = nodes.get(pod.nodeName);
  return !node || node.notReadySince !== undefined;
}
