import type { SpreadConstraint } from '../api/manifest.js';
import { labelOf, selects } from '../api/selectors.js';
import { idOf } from '../cache/indexes.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import { Tally, type Snapshot } from '../cache/snapshot.js';
import { podsNear } from './affinity.js';
import { MISFITS, type Misfit } from './misfits.js';
import { matchesNode, toleratesNode } from './node-fit.js';

/** Whether a node keeps the pod within its DoNotSchedule topology spread constraints. */
export function spreadCheck(pod: Pod, snapshot: Snapshot): (info: NodeInfo) => Misfit | undefined {
  const checks = pod.needs.spread.map((constraint) => constraintCheck(constraint, pod, snapshot));
  return ({ node }) => (checks.every((check) => check(node)) ? undefined : MISFITS.spread);
}

/** For each tally, how many domains have a node that the pod could use. */
const domainCounts = new WeakMap<Tally, number>();

function constraintCheck(constraint: SpreadConstraint, pod: Pod, snapshot: Snapshot): (node: Node) => boolean {
  const { topologyKey, labelSelector, matchLabelKeys = [], maxSkew, minDomains = 1 } = constraint;
  const eligible = (node: Node): boolean =>
    pod.needs.spread.every((other) => labelOf(node.labels, other.topologyKey) !== undefined) &&
    (constraint.nodeAffinityPolicy === 'Ignore' || matchesNode(pod.needs, node)) &&
    (constraint.nodeTaintsPolicy !== 'Honor' || toleratesNode(pod.needs, node));
  const keys = matchLabelKeys.filter((key) => labelOf(pod.labels, key) !== undefined);
  // Unlike in affinity, a selector that asks for nothing counts no pod.
  const asks =
    keys.length + Object.keys(labelSelector?.matchLabels ?? {}).length + (labelSelector?.matchExpressions?.length ?? 0);
  const counts = (other: Pod, node: Node): boolean =>
    asks > 0 &&
    other.namespace === pod.namespace &&
    other.deletesAt === undefined &&
    selects(labelSelector, other.labels) &&
    keys.every((key) => other.labels[key] === pod.labels[key]) &&
    eligible(node);

  const key = `spread ${idOf(constraint)} ${pod.namespace} ${keys.map((name) => `${name}=${pod.labels[name] ?? ''}`).join()}`;
  const tally = snapshot.tally(key, () => [
    new Tally(topologyKey, counts),
    podsNear(labelSelector, pod.namespace, snapshot.cluster),
  ]);
  const domains =
    domainCounts.get(tally) ??
    new Set([...snapshot.cluster.nodes.values()].filter(eligible).map(({ labels }) => labels[topologyKey])).size;
  domainCounts.set(tally, domains);
  const least = (): number =>
    domains < minDomains || tally.domains.size < domains
      ? 0
      : snapshot.memo(key, () => [...tally.domains.values()].reduce((low, { size }) => Math.min(low, size), Infinity));
  const itself = Number(selects(labelSelector, pod.labels));
  return (node) =>
    labelOf(node.labels, topologyKey) !== undefined && (tally.around(node)?.size ?? 0) + itself - least() <= maxSkew;
}
