import type { SpreadConstraint } from '../api/manifest.js';
import { labelOf, selects } from '../api/selectors.js';
import type { Cluster } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import { Tally, type Snapshot } from '../cache/snapshot.js';
import { podsNear } from './matches.js';
import { MISFITS, type Misfit } from './misfits.js';
import { matchesNode, toleratesNode } from './node-fit.js';

/** Whether a node keeps the pod within its DoNotSchedule topology spread constraints. */
export function spreadCheck(pod: Pod, snapshot: Snapshot): (info: NodeInfo) => Misfit | undefined {
  const checks = pod.needs.spread.map((constraint) => constraintCheck(constraint, pod, snapshot));
  return ({ node }) => (checks.every((check) => check(node)) ? undefined : MISFITS.spread);
}

/** For each constraint, the domains found so far with a node that its pods could use. Any change to a node voids them. */
class DomainCounts {
  known = new WeakMap<SpreadConstraint, { readonly found: Set<string>; readonly unread: Iterator<Node> }>();

  add(): void {
    this.known = new WeakMap();
  }

  delete(): void {
    this.add();
  }
}

const domainCounts = (): DomainCounts => new DomainCounts();

/** Whether there are at least so many such domains. It reads no more nodes than it must. */
function hasDomains(
  count: number,
  constraint: SpreadConstraint,
  eligible: (node: Node) => boolean,
  cluster: Cluster,
): boolean {
  const { known } = cluster.nodes.index(domainCounts);
  const search = known.get(constraint) ?? {
    found: new Set<string>(),
    unread: cluster.nodes.values()[Symbol.iterator](),
  };
  known.set(constraint, search);
  while (search.found.size < count) {
    const next = search.unread.next();
    if (next.done) return false;
    const domain = labelOf(next.value.labels, constraint.topologyKey);
    if (domain !== undefined && !search.found.has(domain) && eligible(next.value)) search.found.add(domain);
  }
  return true;
}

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
    podsNear(labelSelector, pod.namespace, snapshot.cluster).values(),
  ]);
  const atLeast = (count: number): boolean => hasDomains(count, constraint, eligible, snapshot.cluster);
  const least = (): number =>
    atLeast(tally.domains.size + 1) || !atLeast(minDomains)
      ? 0
      : snapshot.memo(key, () => [...tally.domains.values()].reduce((low, { size }) => Math.min(low, size), Infinity));
  const itself = Number(selects(labelSelector, pod.labels));
  return (node) =>
    labelOf(node.labels, topologyKey) !== undefined && (tally.around(node)?.size ?? 0) + itself - least() <= maxSkew;
}
