// Required pod affinity and anti-affinity, with the meaning that kube-scheduler gives them. Unless it says otherwise,
// a check follows the moves in its snapshot, and serves any `twin`: a pod of the same namespace with the same terms.
import type { Cluster } from '../cache/cluster.js';
import type { AffinityTerm, LabelSelector } from '../api/manifest.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import { idOf } from '../cache/indexes.js';
import { Tally, type Snapshot } from '../cache/snapshot.js';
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

/** The first use of a label key indexes every pod, so only so many of a selector's keys are tried. */
const MOST_KEYS = 3;
/** So few pods are read faster than a narrower index is built. */
const FEW_PODS = 100;

interface Candidates {
  readonly size: number;
  values(): Iterable<Pod>;
}

/** A superset of what the selector selects, from the narrowest index that is worth asking. */
export function podsNear(
  selector: LabelSelector | undefined,
  namespace: string | undefined,
  cluster: Cluster,
): Candidates {
  if (!selector) return new Set();
  const wanted = [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => ({ key, values: [value] })),
    ...(selector.matchExpressions ?? []).filter(({ operator }) => operator === 'In'),
  ];
  let best: Candidates = namespace === undefined ? cluster.pods : cluster.byNamespace.get(namespace);
  for (const { key, values } of wanted.slice(0, MOST_KEYS)) {
    if (best.size <= FEW_PODS) break;
    const sets = [...new Set(values)].map((value) => cluster.byLabel.get(key, value));
    const size = sets.reduce((sum, set) => sum + set.size, 0);
    if (size < best.size) best = { size, values: () => sets.flatMap((set) => [...set]) };
  }
  return best;
}

function candidates(term: AffinityTerm, owner: Pod, cluster: Cluster): Candidates {
  const local = !term.namespaces?.length && !term.namespaceSelector;
  return podsNear(term.labelSelector, local ? owner.namespace : undefined, cluster);
}

function otherThan({ uid }: Pod, pods: ReadonlyMap<string, Pod> | undefined): Pod | undefined {
  for (const other of pods?.values() ?? []) if (other.uid !== uid) return other;
  return undefined;
}

function firstAround(tallies: readonly Tally[], node: Node, pod: Pod): Pod | undefined {
  for (const tally of tallies) {
    const other = otherThan(pod, tally.around(node));
    if (other) return other;
  }
  return undefined;
}

/** For each affinity term, the pods that meet all of them. */
function anchorsOf(pod: Pod, snapshot: Snapshot, counts: Counts): Tally[] {
  const { cluster } = snapshot;
  return pod.needs.affinity.map((term) =>
    snapshot.tally(`anchors ${idOf(term)} ${idOf(counts)} ${pod.namespace}`, () => [
      new Tally(term.topologyKey, (other) => counts(other) && attracts(pod, other, cluster)),
      candidates(term, pod, cluster).values(),
    ]),
  );
}

/** Whether a node meets the pod's affinity. A pod is never its own anchor, so this serves a running pod too. */
export function affinityCheck(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin?: Pod) => boolean {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return () => true;
  const anchors = anchorsOf(pod, snapshot, counts);
  return (node, twin = pod) => {
    // The first of a set of pods that attract each other may go to any node that has the topology labels.
    const isFirst = anchors.every(({ domainByPod }) => domainByPod.size === Number(domainByPod.has(twin.uid)));
    if (isFirst && attracts(twin, twin, snapshot.cluster)) {
      return terms.every(({ topologyKey }) => labelOf(node.labels, topologyKey) !== undefined);
    }
    return anchors.every((tally) => otherThan(twin, tally.around(node)));
  };
}

/**
 * The same without the exception for the first of a set, which ends as soon as a second pod is placed. It reads only
 * the node's own domains, up to the first anchor, and does not follow later moves.
 */
export function anchorCheck(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin: Pod) => boolean {
  const isAnchor = (other: Pod): boolean => attracts(pod, other, snapshot.cluster) && counts(other);
  const checks = pod.needs.affinity.map((term) => {
    const known = new Map<string, Pod | undefined>();
    return (node: Node, twin: Pod): boolean => {
      const domain = labelOf(node.labels, term.topologyKey);
      if (domain === undefined) return false;
      if (known.has(domain) && known.get(domain)?.uid !== twin.uid) return known.get(domain) !== undefined;
      known.set(domain, undefined);
      for (const other of candidatesIn(domain, term, pod, snapshot)) {
        if (!isAnchor(other)) continue;
        known.set(domain, other);
        if (other.uid !== twin.uid) return true;
      }
      return false;
    };
  });
  return (node, twin) => checks.every((check) => check(node, twin));
}

/** A superset of what the term selects in one domain, found by label or by node, whichever has fewer to go through. */
function* candidatesIn(domain: string, term: AffinityTerm, owner: Pod, snapshot: Snapshot): Iterable<Pod> {
  const nodes = snapshot.cluster.nodesByLabel.get(term.topologyKey, domain);
  const pods = candidates(term, owner, snapshot.cluster);
  if (pods.size > nodes.size) {
    for (const info of snapshot.nodeInfos(nodes)) yield* info.pods.values();
    return;
  }
  for (const pod of pods.values()) {
    if (labelOf(snapshot.nodeInfoOf(pod)?.node.labels ?? {}, term.topologyKey) === domain) yield pod;
  }
}

/** A pod that the pod's own anti-affinity objects to at a node. */
export function avoided(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin?: Pod) => Pod | undefined {
  const { cluster } = snapshot;
  const tallies = pod.needs.antiAffinity.map((term) =>
    snapshot.tally(`avoided ${idOf(term)} ${idOf(counts)} ${pod.namespace}`, () => [
      new Tally(term.topologyKey, (other) => counts(other) && termSelects(term, pod, other, cluster)),
      candidates(term, pod, cluster).values(),
    ]),
  );
  return (node, twin = pod) => firstAround(tallies, node, twin);
}

/** A pod whose anti-affinity objects to the pod at a node. This check does not serve a twin. */
export function objector(pod: Pod, snapshot: Snapshot, counts = all): (node: Node) => Pod | undefined {
  const { cluster } = snapshot;
  const tallies: Tally[] = [];
  for (const [, alike] of cluster.repelling.entries()) {
    const [sample] = alike;
    for (const { topologyKey } of sample?.needs.antiAffinity.filter((term) =>
      termSelects(term, sample, pod, cluster),
    ) ?? []) {
      const belongs = (other: Pod): boolean => counts(other) && alike.has(cluster.pods.get(other.uid) ?? other);
      const key = `objectors ${idOf(alike)} ${idOf(counts)} ${topologyKey}`;
      tallies.push(snapshot.tally(key, () => [new Tally(topologyKey, belongs), alike]));
    }
  }
  return (node) => firstAround(tallies, node, pod);
}

/** Whether where the other pod is can bear on where the pod may go, by affinity or topology spread. */
export function bearsOn(other: Pod, pod: Pod, cluster: Cluster): boolean {
  const { affinity, antiAffinity, spread } = pod.needs;
  return (
    [...affinity, ...antiAffinity].some((term) => termSelects(term, pod, other, cluster)) ||
    other.needs.antiAffinity.some((term) => termSelects(term, other, pod, cluster)) ||
    spread.some(({ labelSelector }) => selects(labelSelector, other.labels))
  );
}
