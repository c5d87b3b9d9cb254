// Guaranteed GPUs are lent only to jobs from which Berth can take them back.
import {
  budgetsByNamespace,
  budgetsSelecting,
  livePodsUnder,
  mustStayUnder,
  type Budget,
} from '../../cache/budgets.js';
import { groupBy } from '../../cache/indexes.js';
import { byAge, type Pod } from '../../cache/pod.js';
import { slotHoldersIn } from '../../fit/slots.js';
import type { Filter, View } from '../../framework/plugin.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { gpusInSet, setOf } from '../../planner/victim-sets.js';
import { gpusIn, takersWith } from '../../queue/caps.js';
import { guaranteedNamespaces, guaranteeOf, usableCapacity } from '../../queue/guarantees.js';

function budgetsOver(pod: Pod, { cluster }: View): Budget[] {
  return budgetsSelecting(pod, budgetsByNamespace(cluster).get(pod.namespace));
}

/**
 * The first pods that a budget covers are those that must stay, since a replacement for an evicted one may find no room.
 * The API server also refuses to evict a pod that has two budgets.
 */
function isKeptByBudget(pod: Pod, view: View): boolean {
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

function isFirm(pod: Pod, view: View): boolean {
  return !pod.ours || whyProtected(pod) !== undefined || isKeptByBudget(pod, view);
}

/** By namespace, the GPUs of the jobs that cannot be evicted. */
function firmGpus(view: View): Map<string, number> {
  const byNamespace = groupBy(slotHoldersIn(view), ({ namespace }) => namespace);
  return new Map([...byNamespace].map(([name, own]) => [name, firmAmong(own, guaranteeOf(name, view), view)]));
}

/** A gang stays if one member must. So does one job that is larger than the guarantee, unless other jobs fill that. */
function firmAmong(holders: readonly Pod[], guarantee: number, view: View): number {
  const seen = new Set<string>();
  let [firm, small, largest] = [0, 0, 0];
  for (const pod of holders) {
    if (seen.has(pod.uid)) continue;
    // The members of a gang that is being bound are no set of victims yet.
    const set = pod.nodeName === undefined ? podGroupOf(pod, view).members : setOf(pod, view);
    const gpus = gpusInSet(set.filter(({ uid }) => seen.size < seen.add(uid).size));
    if (set.some((each) => isFirm(each, view))) firm += gpus;
    else if (gpus <= guarantee) small += gpus;
    else largest = Math.max(largest, gpus);
  }
  return firm + small < guarantee ? firm + largest : firm;
}

/** Whether the pod's group, once it runs, could keep another namespace from its guarantee. */
function wouldSquat(pod: Pod, view: View): boolean {
  const { cluster } = view;
  const { namespace } = pod;
  const [gpus, guarantee] = [gpusIn(takersWith(pod, view)), guaranteeOf(namespace, view)];
  // To evict a job that is larger than its own namespace's guarantee would leave that below it, unless other jobs fill it.
  const isTooLarge = gpus > guarantee && view.gpusHeldBy(namespace) < guarantee;
  if (!isTooLarge && !isFirm(pod, view)) return false;
  const firm = view.memo('firm GPUs', () => firmGpus(view));
  const own = gpus + (firm.get(namespace) ?? 0);
  const names = new Set([...firm.keys(), ...[...guaranteedNamespaces(cluster)].map(({ name }) => name)]);
  const others = [...names].filter((name) => name !== namespace);
  if (own <= guarantee || others.every((name) => guaranteeOf(name, view) <= (firm.get(name) ?? 0))) return false;
  const spokenFor = others.reduce((sum, name) => sum + Math.max(guaranteeOf(name, view), firm.get(name) ?? 0), 0);
  return own + spokenFor > usableCapacity(view).gpus;
}

function isKeptOff(pod: Pod, view: View): boolean {
  return (
    pod.ours &&
    pod.takesSlot &&
    pod.nodeName === undefined &&
    guaranteedNamespaces(view.cluster).size > 0 &&
    wouldSquat(pod, view)
  );
}

export function offGuaranteedGpus(pod: Pod, view: View): Filter | undefined {
  if (!isKeptOff(pod, view)) return undefined;
  return {
    kind: 'nodes',
    reason: 'GPUs that no other namespace is guaranteed, since Berth could not evict it to give them back',
    // A budget selects by labels, which pods that are otherwise alike need not share.
    ...(budgetsOver(pod, view).length === 0 && { key: '' }),
    allowsNone: true,
    allows: () => false,
    within: () => [],
    isStillValid: (now) => isKeptOff(pod, now),
  };
}

/** Why the pod may not borrow guaranteed GPUs, and what its owner can change, if only those are left for it. */
export function whyKeptOff(pod: Pod, view: View): { why: string; change: string } | undefined {
  if (!isKeptOff(pod, view)) return undefined;
  const why = isKeptByBudget(pod, view) ? 'its disruption budget would allow no eviction of it' : whyProtected(pod);
  if (why !== undefined) return { why, change: 'submit it so that it can be evicted' };
  const [gpus, guarantee] = [gpusIn(takersWith(pod, view)), guaranteeOf(pod.namespace, view)];
  return {
    why: `it asks for ${gpus} GPUs, so its eviction would leave its own namespace below its guarantee of ${guarantee}`,
    change: `ask for at most ${guarantee}`,
  };
}
