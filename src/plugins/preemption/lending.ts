// Guaranteed GPUs are lent only to jobs from which Berth can take them back.
import type { Cluster } from '../../cache/cluster.js';
import { untilNodesChange } from '../../cache/extensions.js';
import { capacityOf, gpuNodes } from '../../cache/gpus.js';
import { groupBy } from '../../cache/indexes.js';
import type { Node } from '../../cache/node.js';
import type { Pod } from '../../cache/pod.js';
import { slotHoldersIn } from '../../fit/slots.js';
import type { Filter, View } from '../../framework/plugin.js';
import { budgetsOver, isKeptByBudget, whyProtected } from '../../lifecycle/eviction.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { gpusInSet, setOf } from '../../planner/victim-sets.js';
import { gpusIn, takersWith } from '../../queue/caps.js';
import { guaranteedNamespaces, guaranteeOf, usableCapacity } from '../../queue/guarantees.js';
import { heldGpus } from '../../queue/held.js';

/** On a node with fewer slots than GPUs, a job keeps its slot's part of them from others, however few it asks for. */
function gpusPerSlot(node: Node | undefined): number {
  return node?.slots ? Math.floor(capacityOf(node) / node.slots) : 0;
}

const leastPerSlot = untilNodesChange((cluster: Cluster) =>
  [...gpuNodes(cluster)].reduce(
    (least, node) => (node.slots > 0 ? Math.min(least, gpusPerSlot(node)) : least),
    Infinity,
  ),
);

function isFirm(pod: Pod, view: View): boolean {
  return !pod.ours || whyProtected(pod) !== undefined || isKeptByBudget(pod, view);
}

/** By namespace, the GPUs that are kept by jobs which cannot be evicted. */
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
    const jobs = set.filter(({ uid, gpus }) => seen.size < seen.add(uid).size && gpus > 0);
    const gpus = gpusInSet(jobs);
    const kept = jobs.reduce((sum, each) => sum + Math.max(each.gpus, gpusPerSlot(view.nodeInfoOf(each)?.node)), 0);
    if (set.some((each) => isFirm(each, view))) firm += kept;
    else if (gpus <= guarantee) small += gpus;
    else largest = Math.max(largest, kept);
  }
  return firm + small < guarantee ? firm + largest : firm;
}

/** Whether the pod's group, once it runs, could keep another namespace from its guarantee. */
function wouldSquat(pod: Pod, view: View): boolean {
  const { cluster } = view;
  const { namespace } = pod;
  const takers = takersWith(pod, view);
  const [gpus, guarantee] = [gpusIn(takers), guaranteeOf(namespace, view)];
  // To evict a job that is larger than its own namespace's guarantee would leave that below it, unless other jobs fill it.
  const isTooLarge = gpus > guarantee && heldGpus(namespace, view) < guarantee;
  if (!isTooLarge && !isFirm(pod, view)) return false;
  const firm = view.memo('firm GPUs', () => firmGpus(view));
  const own = firm.get(namespace) ?? 0;
  const names = new Set([...firm.keys(), ...[...guaranteedNamespaces(cluster)].map(({ name }) => name)]);
  const others = [...names].filter((name) => name !== namespace);
  if (own + gpus <= guarantee || others.every((name) => guaranteeOf(name, view) <= (firm.get(name) ?? 0))) return false;
  const spokenFor = others.reduce((sum, name) => sum + Math.max(guaranteeOf(name, view), firm.get(name) ?? 0), 0);
  const kept = Math.max(gpus, takers.size * leastPerSlot(cluster, cluster));
  return own + kept + spokenFor > usableCapacity(view).gpus;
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
