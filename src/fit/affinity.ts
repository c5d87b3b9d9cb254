// Required pod affinity and anti-affinity, with the meaning that kube-scheduler gives them. Each check follows
// the moves that are made in its snapshot, and serves any `twin`: a pod of the same namespace with the same terms.
import type { Cluster } from '../cache/cluster.js';
import type { AffinityTerm } from '../api/manifest.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import { idOf } from '../cache/indexes.js';
import type { Snapshot } from '../cache/snapshot.js';
import { labelOf, selects } from '../api/selectors.js';
import { Matches, podsNear, type Candidates } from './matches.js';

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

function candidates(term: AffinityTerm, owner: Pod, cluster: Cluster): Candidates {
  const local = !term.namespaces?.length && !term.namespaceSelector;
  return podsNear(term.labelSelector, local ? owner.namespace : undefined, cluster);
}

function firstAround(tallies: readonly Matches[], node: Node, pod: Pod): Pod | undefined {
  for (const tally of tallies) {
    const other = tally.near(node, pod);
    if (other) return other;
  }
  return undefined;
}

/** For each topology of the affinity terms, the pods that meet all of the terms. */
function anchorsOf(pod: Pod, snapshot: Snapshot, counts: Counts): Matches[] {
  const { cluster } = snapshot;
  const isAnchor = (other: Pod): boolean => attracts(pod, other, cluster) && counts(other);
  return [...new Map(pod.needs.affinity.map((term) => [term.topologyKey, term])).values()].map((term) =>
    snapshot.tally(`anchors ${idOf(term)} ${idOf(counts)} ${pod.namespace}`, () => [
      new Matches(term.topologyKey, isAnchor, candidates(term, pod, cluster), snapshot),
      [],
    ]),
  );
}

/** Whether a node meets the pod's affinity. A pod is never its own anchor, so this serves a running pod too. */
export function affinityCheck(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin?: Pod) => boolean {
  const terms = pod.needs.affinity;
  if (terms.length === 0) return () => true;
  const anchors = anchorsOf(pod, snapshot, counts);
  return (node, twin = pod) =>
    anchors.every((tally) => tally.near(node, twin)) ||
    // The first of a set of pods that attract each other may go to any node that has the topology labels.
    (terms.every(({ topologyKey }) => labelOf(node.labels, topologyKey) !== undefined) &&
      attracts(twin, twin, snapshot.cluster) &&
      !anchors.some((tally) => tally.anywhere(twin)));
}

/** The same without the exception for the first of a set, which ends as soon as a second pod is placed. */
export function anchorCheck(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin: Pod) => boolean {
  const anchors = anchorsOf(pod, snapshot, counts);
  return (node, twin) => anchors.every((tally) => tally.near(node, twin));
}

/** A pod that the pod's own anti-affinity objects to at a node. */
export function avoided(pod: Pod, snapshot: Snapshot, counts = all): (node: Node, twin?: Pod) => Pod | undefined {
  const { cluster } = snapshot;
  const tallies = pod.needs.antiAffinity.map((term) => {
    const isAvoided = (other: Pod): boolean => termSelects(term, pod, other, cluster) && counts(other);
    return snapshot.tally(`avoided ${idOf(term)} ${idOf(counts)} ${pod.namespace}`, () => [
      new Matches(term.topologyKey, isAvoided, candidates(term, pod, cluster), snapshot),
      [],
    ]);
  });
  return (node, twin = pod) => firstAround(tallies, node, twin);
}

/** A pod whose anti-affinity objects to the pod at a node. This check does not serve a twin. */
export function objector(pod: Pod, snapshot: Snapshot, counts = all): (node: Node) => Pod | undefined {
  const { cluster } = snapshot;
  const tallies: Matches[] = [];
  for (const [, alike] of cluster.repelling.entries()) {
    const [sample] = alike;
    for (const { topologyKey } of sample?.needs.antiAffinity.filter((term) =>
      termSelects(term, sample, pod, cluster),
    ) ?? []) {
      const belongs = (other: Pod): boolean => counts(other) && alike.has(cluster.pods.get(other.uid) ?? other);
      const key = `objectors ${idOf(alike)} ${idOf(counts)} ${topologyKey}`;
      tallies.push(snapshot.tally(key, () => [new Matches(topologyKey, belongs, alike, snapshot), []]));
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
