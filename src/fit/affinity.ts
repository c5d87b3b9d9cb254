// Required pod affinity and anti-affinity, with the meaning that kube-scheduler gives them.
import type { Cluster } from '../cache/cluster.js';
import type { AffinityTerm, LabelSelector } from '../api/manifest.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Seating } from '../cache/snapshot.js';
import { labelOf, selects } from '../api/selectors.js';

/** Which of the other pods count. kube-scheduler counts all, the terminating ones too. */
export type Counts = (pod: Pod) => boolean;
const all: Counts = () => true;

export function termSelects(term: AffinityTerm, owner: Pod, pod: Pod, cluster: Cluster): boolean {
  if (!selects(term.labelSelector, pod.labels)) return false;
  if (!term.namespaces?.length && !term.namespaceSelector) return pod.namespace === owner.namespace;
  if (term.namespaces?.includes(pod.namespace)) return true;
  return selects(term.namespaceSelector, cluster.namespaces.get(pod.namespace)?.labels ?? {});
}

/** One pod has to meet all of the affinity terms. */
export function attracts(owner: Pod, pod: Pod, cluster: Cluster): boolean {
  const { affinity } = owner.needs;
  return affinity.length > 0 && affinity.every((term) => termSelects(term, owner, pod, cluster));
}

/** A superset of what the selector selects, from the narrowest index that applies. */
export function podsNear(
  selector: LabelSelector | undefined,
  namespace: string | undefined,
  cluster: Cluster,
): Iterable<Pod> {
  if (!selector) return [];
  const choices = Object.entries(selector.matchLabels ?? {}).map(([key, value]) => [cluster.byLabel.get(key, value)]);
  for (const { key, operator, values = [] } of selector.matchExpressions ?? []) {
    if (operator === 'In') choices.push([...new Set(values)].map((value) => cluster.byLabel.get(key, value)));
  }
  if (namespace !== undefined) choices.push([cluster.byNamespace.get(namespace)]);
  const size = (sets: ReadonlySet<Pod>[]): number => sets.reduce((sum, set) => sum + set.size, 0);
  return choices.sort((a, b) => size(a) - size(b))[0]?.flatMap((set) => [...set]) ?? cluster.pods.values();
}

function candidates(term: AffinityTerm, owner: Pod, cluster: Cluster): Iterable<Pod> {
  const local = !term.namespaces?.length && !term.namespaceSelector;
  return podsNear(term.labelSelector, local ? owner.namespace : undefined, cluster);
}

/** Pods under the topology domains that they are in. */
class Domains {
  private readonly byKey = new Map<string, Map<string, Pod[]>>();
  private readonly uids = new Set<string>();

  hasOtherThan(pod: Pod): boolean {
    return this.uids.size > Number(this.uids.has(pod.uid));
  }

  add(key: string, pod: Pod, seating: Seating): void {
    const value = labelOf(seating.siteOf(pod)?.node.labels ?? {}, key);
    if (value === undefined) return;
    const domains = this.byKey.get(key) ?? new Map<string, Pod[]>();
    const pods = domains.get(value) ?? [];
    pods.push(pod);
    this.uids.add(pod.uid);
    this.byKey.set(key, domains.set(value, pods));
  }

  at(key: string, node: Node): readonly Pod[] {
    const value = labelOf(node.labels, key);
    return (value === undefined ? undefined : this.byKey.get(key)?.get(value)) ?? [];
  }

  around(node: Node): readonly Pod[] {
    return this.uids.size === 0 ? [] : [...this.byKey.keys()].flatMap((key) => this.at(key, node));
  }
}

function anchorsOf(pod: Pod, seating: Seating, counts: Counts): Domains {
  const terms = pod.needs.affinity;
  const anchors = new Domains();
  for (const other of terms[0] ? candidates(terms[0], pod, seating.cluster) : []) {
    if (!counts(other) || !attracts(pod, other, seating.cluster)) continue;
    for (const { topologyKey } of terms) anchors.add(topologyKey, other, seating);
  }
  return anchors;
}

function isAnchored({ needs, uid }: Pod, node: Node, anchors: Domains): boolean {
  return needs.affinity.every(({ topologyKey }) => anchors.at(topologyKey, node).some((other) => other.uid !== uid));
}

/**
 * Whether a node meets the pod's affinity. A pod is never its own anchor, so this serves a running pod too.
 * The check can be reused for a `twin`: a pod of the same namespace with the same terms.
 */
export function affinityCheck(pod: Pod, seating: Seating, counts = all): (node: Node, twin?: Pod) => boolean {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return () => true;
  const anchors = anchorsOf(pod, seating, counts);
  return (node, twin = pod) => {
    // The first of a set of pods that attract each other may go to any node that has the topology labels.
    if (!anchors.hasOtherThan(twin) && attracts(twin, twin, seating.cluster)) {
      return terms.every(({ topologyKey }) => labelOf(node.labels, topologyKey) !== undefined);
    }
    return isAnchored(twin, node, anchors);
  };
}

/** The same without the exception for the first of a set, which ends as soon as a second pod is placed. */
export function anchorCheck(pod: Pod, seating: Seating, counts = all): (node: Node, twin: Pod) => boolean {
  const anchors = anchorsOf(pod, seating, counts);
  return (node, twin) => isAnchored(twin, node, anchors);
}

/** The pods that the pod's own anti-affinity objects to at a node. Reusable for a twin, as above. */
export function avoided(pod: Pod, seating: Seating, counts = all): (node: Node, twin?: Pod) => readonly Pod[] {
  const found = new Domains();
  for (const term of pod.needs.antiAffinity) {
    for (const other of candidates(term, pod, seating.cluster)) {
      if (counts(other) && termSelects(term, pod, other, seating.cluster)) found.add(term.topologyKey, other, seating);
    }
  }
  return (node, twin = pod) => found.around(node).filter(({ uid }) => uid !== twin.uid);
}

/** The pods whose anti-affinity objects to the pod at a node. */
export function objectors(pod: Pod, seating: Seating, counts = all): (node: Node) => readonly Pod[] {
  const found = new Domains();
  for (const [, alike] of seating.cluster.repelling.entries()) {
    const [sample] = alike;
    if (!sample) continue;
    for (const term of sample.needs.antiAffinity) {
      if (!termSelects(term, sample, pod, seating.cluster)) continue;
      for (const other of alike)
        if (other.uid !== pod.uid && counts(other)) found.add(term.topologyKey, other, seating);
    }
  }
  return (node) => found.around(node);
}
