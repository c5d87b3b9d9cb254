import { PAIR, WHOLE_SECOND_MS } from '../../api/timing.js';
import type { Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { massNodeLossEnd } from '../../lifecycle/node-loss.js';
import { pairConfig } from './keys.js';

/** From when the pod counts as lost with its node. Undefined if it has no node, or a Ready one. */
export function lostAt({ nodeName }: Pod, view: View): number | undefined {
  if (nodeName === undefined) return undefined;
  const node = view.cluster.nodes.get(nodeName);
  if (!node) return patientUntil(view);
  if (node.notReadySince === undefined) return undefined;
  return Math.max(node.notReadySince + pairConfig(view.config).nodeLossTimeout, patientUntil(view));
}

/** No timeout ends a pair during a mass loss of nodes. They come back one by one, so the last get their time afresh. */
export function patientUntil({ cluster, config, now }: View): number {
  const end = massNodeLossEnd(cluster);
  return end === Infinity ? now + PAIR.massLossRecheckMs : end + WHOLE_SECOND_MS + pairConfig(config).nodeLossTimeout;
}
