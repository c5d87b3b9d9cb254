// Guaranteed GPUs are lent only to jobs from which Berth can take them back.
import { PREFIX } from '../../api/keys.js';
import { selects } from '../../api/selectors.js';
import { budgetsByNamespace } from '../../cache/budgets.js';
import { Cluster } from '../../cache/cluster.js';
import { groupBy } from '../../cache/indexes.js';
import type { Pod } from '../../cache/pod.js';
import type { Filter, PluginReport, View } from '../../framework/plugin.js';
import { cause } from '../../framework/report.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import { gpusIn, takersWith } from '../../queue/caps.js';
import { guaranteedNamespaces, guaranteeOf, usableCapacity } from '../../queue/guarantees.js';
import { gpusInSet } from './grounds.js';
import { setOf } from './victims.js';

function hasForbiddingBudget(pod: Pod, cluster: Cluster): boolean {
  for (const { forbidsAll, selector } of budgetsByNamespace(cluster).get(pod.namespace))
    if (forbidsAll && selects(selector, pod.labels)) return true;
  return false;
}

function isFirm(pod: Pod, cluster: Cluster): boolean {
  return !pod.ours || whyProtected(pod) !== undefined || hasForbiddingBudget(pod, cluster);
}

/** By namespace, the GPUs of the jobs that cannot be evicted. A gang stays whole if one member must. */
function firmGpus(view: View): Map<string, number> {
  const { cluster } = view;
  const firm = new Set<Pod>();
  const placed = [...new Set(view.touched())].flatMap((name) => view.nodeInfo(name)?.slotHolders() ?? []);
  const holders = [...cluster.slotHolders.entries()].flatMap(([, own]) => [...own].map(({ pod }) => pod));
  for (const pod of new Map([...holders, ...placed].map((each) => [each.uid, each])).values()) {
    if (firm.has(pod) || !view.nodeInfoOf(pod) || !isFirm(pod, cluster)) continue;
    for (const each of setOf(pod, view)) firm.add(each);
  }
  return new Map([...groupBy(firm, ({ namespace }) => namespace)].map(([name, own]) => [name, gpusInSet(own)]));
}

/** Whether the pod's group, once it runs, could keep another namespace from its guarantee. */
function wouldSquat(pod: Pod, view: View): boolean {
  const { cluster } = view;
  const { namespace } = pod;
  const [gpus, guarantee] = [gpusIn(takersWith(pod, view)), guaranteeOf(namespace, view)];
  // To evict a job that is larger than its own namespace's guarantee would leave that below it, unless other jobs fill it.
  const isTooLarge = gpus > guarantee && view.gpusHeldBy(namespace) < guarantee;
  if (!isTooLarge && !isFirm(pod, cluster)) return false;
  const firm = view.memo('firm GPUs', () => firmGpus(view));
  const own = gpus + (firm.get(namespace) ?? 0);
  const names = new Set([...firm.keys(), ...[...guaranteedNamespaces(cluster)].map(({ name }) => name)]);
  const others = [...names].filter((name) => name !== namespace);
  if (own <= guarantee || others.every((name) => guaranteeOf(name, view) <= (firm.get(name) ?? 0))) return false;
  const spokenFor = others.reduce((sum, name) => sum + Math.max(guaranteeOf(name, view), firm.get(name) ?? 0), 0);
  return own + spokenFor > usableCapacity(cluster, cluster).gpus;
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
    ...(!hasForbiddingBudget(pod, view.cluster) && { key: '' }),
    allowsNone: true,
    allows: () => false,
    within: () => [],
    isStillValid: (now) => isKeptOff(pod, now),
  };
}

export const lendingReport: PluginReport = {
  obstacles(pod, view, causes) {
    if (!isKeptOff(pod, view)) return [...causes];
    const why =
      whyProtected(pod) ??
      (hasForbiddingBudget(pod, view.cluster)
        ? 'its disruption budget allows no eviction'
        : 'its eviction would leave its own namespace below its guarantee');
    const message = `Only GPUs that other namespaces are guaranteed are left for it, and it may not borrow them: ${why}`;
    return [
      cause(
        'guaranteed',
        message,
        `submit it so that it can be evicted, or have its namespace's ${PREFIX}gpu-guarantee raised`,
      ),
    ];
  },
};
