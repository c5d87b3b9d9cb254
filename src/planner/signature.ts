// Which waiting pods are alike, so that the planner can search once for all of them.
import type { LabelSelector } from '../api/manifest.js';
import { idOf } from '../cache/indexes.js';
import { hasData, isService, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';

/** Whether the pod must be planned by itself: a plugin has data on it (such as its gang), or it has a bad key or an unread claim. */
export function isUnique(pod: Pod): boolean {
  return hasData(pod) || pod.problems.length > 0 || (pod.resourceClaims.length > 0 && !pod.needs.devices);
}

/** The part of the signature that decides on which nodes a pod has room. Pods that agree in it can trade places. */
export function footprintOf({ needs, takesSlot, namespace, volumeClaims }: Pod): string {
  return `${idOf(needs)} ${takesSlot} ${namespace} ${volumeClaims.join()}`;
}

const known = new WeakMap<Pod, string>();

/**
 * The same for waiting pods that get the same answer to any question, so that one search serves them all. Without a
 * view it leaves out their labels, and then holds only for answers that no affinity or spread constraint had a part in.
 */
export function signature(pod: Pod, view?: View): string {
  if (isUnique(pod)) return pod.uid;
  let own = known.get(pod);
  if (own === undefined) {
    const { priority, mayPreempt, sharedSlot, deadlineSeconds, jobEndsAt, stopSeconds, immunity } = pod;
    // A reservation can be for the next replica of one controller, so replicas of different controllers are not alike.
    const owner = isService(pod) ? pod.controller?.uid : '';
    const terms = [priority, mayPreempt, sharedSlot, deadlineSeconds, jobEndsAt, stopSeconds, !immunity, owner];
    own = `${footprintOf(pod)} ${terms.join(' ')}`;
    known.set(pod, own);
  }
  return view ? `${own} ${labelsThatCount(pod, view)}` : own;
}

/** Only the labels that an affinity or a spread constraint reads. With all labels, no two pods of an Indexed Job would match. */
function labelsThatCount({ needs, labels }: Pod, view: View): string {
  const repelled = view.memo('repelled labels', () => {
    const terms = [...view.cluster.repelling.entries()].flatMap(([, [sample]]) => sample?.needs.antiAffinity ?? []);
    return new Set(terms.flatMap(keysReadBy));
  });
  const own = [...needs.affinity, ...needs.spread].flatMap(keysReadBy);
  if (repelled.size + own.length === 0) return '';
  return Object.entries(labels)
    .filter(([key]) => repelled.has(key) || own.includes(key))
    .join();
}

function keysReadBy({
  labelSelector,
  matchLabelKeys = [],
}: {
  labelSelector?: LabelSelector;
  matchLabelKeys?: readonly string[];
}): string[] {
  const { matchLabels = {}, matchExpressions = [] } = labelSelector ?? {};
  return [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key), ...matchLabelKeys];
}
