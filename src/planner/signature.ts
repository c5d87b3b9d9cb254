import type { LabelSelector } from '../api/manifest.js';
import { idOf } from '../cache/indexes.js';
import { hasData, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';

/** The same for waiting pods that get the same answer to any question, so that one search serves them all. */
export function signature(pod: Pod, view: View): string {
  const { needs, namespace, priority, mayPreempt, takesSlot, sharedSlot, volumeClaims, deadlineSeconds, stopSeconds } =
    pod;
  const isUnique = hasData(pod) || pod.problems.length > 0 || (pod.resourceClaims.length > 0 && !needs.devices);
  if (isUnique) return pod.uid;
  const own = [
    idOf(needs),
    namespace,
    priority,
    mayPreempt,
    takesSlot,
    sharedSlot,
    volumeClaims,
    deadlineSeconds,
    stopSeconds,
  ];
  return `${own.join(' ')} ${labelsThatCount(pod, view)}`;
}

/** The labels that an affinity or a spread constraint reads. Each pod of an Indexed Job has others besides, of its own. */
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
