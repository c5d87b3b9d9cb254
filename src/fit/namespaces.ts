// kube-scheduler 1.34 tests the namespace selectors of the pod that it places against a namespace with no labels. One that
// has only NotIn and DoesNotExist then selects every namespace. 1.32 reads it as written. Berth is right under both.
import type { AffinityTerm } from '../api/manifest.js';
import { selects } from '../api/selectors.js';
import type { Needs } from '../cache/needs.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Snapshot } from '../cache/snapshot.js';
import { affinityCheck } from './affinity.js';

function onlyExcludes({ namespaceSelector }: AffinityTerm): boolean {
  return !!namespaceSelector?.matchExpressions?.length && selects(namespaceSelector, {});
}

/** Tallies of pods are shared by the identity of a term, so equal needs must give the same terms. */
const widenedNeeds = new WeakMap<Needs, Needs>();

/** The pod as kube-scheduler 1.34 reads it. Undefined if that is as it is written. */
export function widened(pod: Pod): Pod | undefined {
  const { affinity, antiAffinity } = pod.needs;
  if (!affinity.some(onlyExcludes) && !antiAffinity.some(onlyExcludes)) return undefined;
  const widen = (term: AffinityTerm): AffinityTerm => (onlyExcludes(term) ? { ...term, namespaceSelector: {} } : term);
  const needs = widenedNeeds.get(pod.needs) ?? {
    ...pod.needs,
    affinity: affinity.map(widen),
    antiAffinity: antiAffinity.map(widen),
  };
  widenedNeeds.set(pod.needs, needs);
  return { ...pod, needs };
}

/** Whether kube-scheduler may pass a node that does not meet the pod's affinity. A wider anti-affinity only refuses more. */
export function mayMislead({ needs }: Pod): boolean {
  return needs.affinity.some(onlyExcludes);
}

/** Picks those nodes. */
export function misleadCheck(pod: Pod, snapshot: Snapshot): (node: Node) => boolean {
  const [asRead, asWritten] = [affinityCheck(widened(pod) ?? pod, snapshot), affinityCheck(pod, snapshot)];
  return (node) => asRead(node) && !asWritten(node);
}
