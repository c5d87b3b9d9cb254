import { PREFIX } from '../../api/keys.js';
import { podIndex } from '../../cache/extensions.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { byQueueOrder, isWaiting, type Pod } from '../../cache/pod.js';
import { isClearingFor } from '../../framework/eviction.js';
import { wait, type Plugin, type View } from '../../framework/plugin.js';
import { hasFreeSlot, openNodes, slotsTaken } from '../../framework/slots.js';
import { gpuAdmission } from './admission.js';
import { gpuConfig } from './config.js';
import { damagedClaims } from './damage.js';
import { gpuNodes, gpuSlots, gpusOf, KEYS } from './devices.js';
import { gpuMetrics } from './metrics.js';
import { isSecondVictim, owedFirst, owedSlotOf, owedToOthers } from './owed.js';
import { findPreemptions } from './preemption.js';
import { gpuReport } from './report.js';
import { sizesDiffer, smallnessIn } from './sizes.js';
import { isPreemptible } from './victims.js';

const byNomination = podIndex((pod) => (pod.ours && pod.takesSlot && isWaiting(pod) ? pod.nominatedNode : undefined));

/** kube-scheduler may be preempting on the node for jobs ahead of this one. Their slots must still be free afterwards. */
function hasSlotFor(pod: Pod, info: NodeInfo, view: View): boolean {
  if (!hasFreeSlot(info, view, pod)) return false;
  const nominated = byNomination(view.cluster).get(info.name);
  if (nominated.size === 0) return true;
  const ahead = [...nominated].filter(
    (other) => byQueueOrder(other, pod) < 0 && view.nodeOf(other) === undefined && isClearingFor(other, info, view.now),
  );
  return slotsTaken(info, view, pod) + ahead.length < info.node.slots;
}

/** One GPU job for each slot of a node, with the rest in the queue. */
export const gpuPlugin: Plugin = {
  name: 'gpu',
  keys: { ...KEYS, preemptor: { place: 'condition' } },
  config: gpuConfig,
  slots: gpuSlots,
  podData: [owedSlotOf],
  nodeData: [gpusOf],
  queueSort: owedFirst,

  preFilter(pod, view) {
    if (!pod.takesSlot) return undefined;
    if (gpuNodes(view.cluster).size === 0) {
      return wait(
        `it is a GPU job, and no node has a GPU; label a node that advertises none ${PREFIX}gpu-node=true`,
        'room',
      );
    }
    const owed = owedToOthers(pod, view);
    return {
      kind: 'nodes',
      reason: 'a free GPU slot',
      key: (pod.nominatedNode ?? '') + (owed?.key ?? ''),
      stands: owed?.stands,
      allows: (info) => hasSlotFor(pod, info, view) && (owed?.allows(info) ?? true),
      within: () => openNodes(view),
      picky: sizesDiffer(view.cluster),
      prefer: owedSlotOf(pod)?.node ?? pod.nominatedNode,
    };
  },

  score(pod, { cluster }) {
    const { size } = gpuNodes(cluster);
    // At the extender's weight, 10 points outweigh all default scoring, and 2 lose to any stated preference.
    const points = pod.needs.hasPreferences ? 2 : 10;
    if (pod.takesSlot) {
      const smallnessOf = smallnessIn(cluster);
      return sizesDiffer(cluster) ? (node) => points * smallnessOf(node) : undefined;
    }
    if (size === 0 || size === cluster.nodes.size) return undefined;
    return (node) => (gpusOf(node) ? 0 : points);
  },

  postFilter: findPreemptions,

  // Where devices are counted, kube-scheduler preempts for them itself. The same holders are safe from that.
  vetoPreemption: (pod, victims, breaksBudget, view) =>
    pod.takesSlot &&
    victims.some(
      (victim) =>
        victim.takesSlot && (breaksBudget || !isPreemptible(victim, view) || isSecondVictim(victim, pod, view)),
    ),

  reconcilers: [damagedClaims],
  admission: gpuAdmission,
  metrics: gpuMetrics,
  report: gpuReport,
};
