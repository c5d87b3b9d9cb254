import type { Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { massNodeLossEnd } from '../../lifecycle/node-loss.js';
import { WHOLE_SECOND_MS } from './failure.js';
import { pairConfig } from './keys.js';

/** Any node's return can end a mass loss, and it would cost more to wake every pair for each of them. */
const MASS_LOSS_RECHECK_MS = 2000;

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
  return end === Infinity ? now + MASS_LOSS_RECHECK_MS : end + WHOLE_SECOND_MS + pairConfig(config).nodeLossTimeout;
}
