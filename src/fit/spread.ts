import { podsNear } from './affinity.js';
import type { SpreadConstraint } from '../api/manifest.js';
import { matchesNode, toleratesNode } from './node-fit.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Seating } from '../cache/snapshot.js';
import { labelOf, selects } from '../api/selectors.js';

/** Whether a node keeps the pod within its DoNotSchedule topology spread constraints. */
export function spreadCheck(pod: Pod, seating: Seating): (node: Node) => boolean {
  const checks = pod.needs.spread.map((constraint) => constraintCheck(constraint, pod, seating));
  return (node) => checks.every((check) => check(node));
}

function constraintCheck(constraint: SpreadConstraint, pod: Pod, seating: Seating): (node: Node) => boolean {
  const { topologyKey, labelSelector, matchLabelKeys = [], maxSkew, minDomains = 1 } = constraint;
  const eligible = (node: Node): boolean =>
    pod.needs.spread.every((other) => labelOf(node.labels, other.topologyKey) !== undefined) &&
    (constraint.nodeAffinityPolicy === 'Ignore' || matchesNode(pod.needs, node)) &&
    (constraint.nodeTaintsPolicy !== 'Honor' || toleratesNode(pod.needs, node));
  const counts = new Map<string | undefined, number>();
  for (const { node } of seating.cluster.sites.values()) if (eligible(node)) counts.set(node.labels[topologyKey], 0);

  const keys = matchLabelKeys.filter((key) => labelOf(pod.labels, key) !== undefined);
  // Unlike in affinity, a selector that asks for nothing counts no pod.
  const asks =
    keys.length + Object.keys(labelSelector?.matchLabels ?? {}).length + (labelSelector?.matchExpressions?.length ?? 0);
  for (const other of asks > 0 ? podsNear(labelSelector, pod.namespace, seating.cluster) : []) {
    if (other.uid === pod.uid || other.namespace !== pod.namespace || other.deletesAt !== undefined) continue;
    if (!selects(labelSelector, other.labels) || keys.some((key) => other.labels[key] !== pod.labels[key])) continue;
    const node = seating.siteOf(other)?.node;
    if (node && eligible(node)) counts.set(node.labels[topologyKey], (counts.get(node.labels[topologyKey]) ?? 0) + 1);
  }
  const least = counts.size < minDomains ? 0 : [...counts.values()].reduce((a, b) => Math.min(a, b), Infinity);
  const itself = Number(selects(labelSelector, pod.labels));
  return (node) => {
    const domain = labelOf(node.labels, topologyKey);
    return domain !== undefined && (counts.get(domain) ?? 0) + itself - least <= maxSkew;
  };
}
