import { PREFIX } from '../../api/keys.js';
import { hasFreeSlot, openNodes } from '../../fit/slots.js';
import { wait, type Plugin } from '../../framework/plugin.js';
import { gpuConfig } from '../../queue/config.js';
import { gpuNodes, gpuSlots, gpusOf, KEYS } from '../../queue/gpus.js';
import { gpuAdmission } from './admission.js';
import { damagedClaims } from './damage.js';
import { gpuMetrics } from './metrics.js';
import { gpuReport } from './report.js';
import { sizesDiffer, smallnessIn } from './sizes.js';

/** One GPU job for each slot of a node, with the rest in the queue. */
export const gpuPlugin: Plugin = {
  name: 'gpu',
  keys: KEYS,
  config: gpuConfig,
  slots: gpuSlots,

  nodeData: [gpusOf],

  preFilter(pod, view) {
    if (!pod.takesSlot) return undefined;
    if (gpuNodes(view.cluster).size === 0) {
      return wait(
        `it is a GPU job, and no node has a GPU; label a node that advertises none ${PREFIX}gpu-node=true`,
        'room',
      );
    }

    return {
      kind: 'nodes',
      reason: 'a free GPU slot',
      key: '',
      allows: (info) => hasFreeSlot(info, view, pod),
      within: () => openNodes(view),
      compareAllNodes: sizesDiffer(view.cluster),
      prefer: pod.nominatedNode,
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

  reconcilers: [damagedClaims],
  admission: gpuAdmission,
  metrics: gpuMetrics,
  report: gpuReport,
};
