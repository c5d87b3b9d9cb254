import { PREFIX } from '../../api/keys.js';
import { wait, type Rule } from '../../framework/plugin.js';
import { isPreemptible, preemptions } from './preemption.js';
import { hasFreeSlot, openSites } from './slots.js';

export const gpuRule: Rule = {
  constrain(pod, view) {
    if (!pod.gpuJob) return undefined;
    if (view.cluster.gpuSites.size === 0) {
      return wait(`it is a GPU job, and no node has a GPU; label a node that advertises none ${PREFIX}gpu-node=true`);
    }
    return {
      kind: 'nodes',
      reason: 'a free GPU slot',
      allows: (site) => hasFreeSlot(site, view, pod.uid),
      within: () => openSites(view),
      prefer: pod.records.preempted?.node,
    };
  },

  score(pod, { cluster }) {
    const mixed = cluster.gpuSites.size > 0 && cluster.gpuSites.size < cluster.sites.size;
    if (pod.gpuJob || !mixed) return undefined;
    // At the extender's weight, 10 points outweigh all default scoring, and 2 lose to any stated preference.
    const points = pod.needs.hasPreferences ? 2 : 10;
    return (node) => (node.hasGpu ? 0 : points);
  },

  // Where devices are counted, kube-scheduler preempts for them itself. The same holders are safe from that.
  protects: (pod, victims, breaksBudget, view) =>
    pod.gpuJob && victims.some((victim) => victim.gpuJob && (breaksBudget || !isPreemptible(victim, view))),

  findings(view) {
    const [top] = view.cluster.waitingGpuJobs.items;
    const outranked =
      top && [...view.cluster.gpuHoldersByPriority.entries()].some(([priority]) => Number(priority) < top.priority);
    return outranked ? preemptions(view) : [];
  },
};
