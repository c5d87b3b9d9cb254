import { PREFIX } from '../../api/keys.js';
import { gpuNodes, gpusOf, KEYS } from '../../cache/gpus.js';
import { gpuConfig } from '../../config/gpu.js';
import { oversizeIn } from '../../fit/oversize.js';
import { hasFreeSlot, openNodes } from '../../fit/slots.js';
import { wait, type Plugin } from '../../framework/plugin.js';
import { WEAK_POINTS } from '../../planner/ranking.js';
import { gpuAdmission } from './admission.js';
import { damagedClaims } from './damage.js';
import { gpuMetrics } from './metrics.js';
import { emptyNodesBySize, needsPacking, packingScore } from './packing.js';
import { gpuReport } from './report.js';

/** One GPU job for each slot of a node, with the rest in the queue. */
export const gpuPlugin: Plugin = {
  name: 'gpu',
  inputs: { keys: KEYS, config: gpuConfig, nodeData: [gpusOf] },

  preFilter(pod, view) {
    if (!pod.takesSlot) return undefined;
    if (gpuNodes(view.cluster).size === 0) {
      return wait(
        `it is a GPU job, and no node has a GPU; label a node that advertises none ${PREFIX}gpu-node=true`,
        'room',
      );
    }

    const lacking = oversizeIn(pod, view.cluster);
    return {
      kind: 'nodes',
      reason: lacking ? `a GPU node with more ${lacking} than any has` : 'a free GPU slot',
      key: '',
      allows: (info) => hasFreeSlot(info, view, pod),
      within: () => openNodes(view),
      compareAllNodes: needsPacking(view.cluster),
      models: emptyNodesBySize(view.cluster, view.cluster),
      prefer: pod.nominatedNode,
    };
  },

  score(pod, view) {
    const { cluster } = view;
    if (pod.takesSlot) {
      const score = needsPacking(cluster) ? packingScore(pod, view) : undefined;
      return score && ((info) => 10 * score(info));
    }
    const { size } = gpuNodes(cluster);
    const points = pod.needs.hasPreferences ? WEAK_POINTS : 10;
    if (size === 0 || size === cluster.nodes.size) return undefined;
    return ({ node }) => (gpusOf(node) ? 0 : points);
  },

  reconcilers: [damagedClaims],
  admission: gpuAdmission,
  metrics: gpuMetrics,
  report: gpuReport,
};
