import { Cluster } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import { hasData, type Pod } from '../cache/pod.js';

/**
 * The same for waiting pods that get the same answer to any question, so that one search serves them all. A pod's own
 * labels count only where a rule could read them, because an Indexed Job gives each of its pods other labels.
 */
export function signature(pod: Pod, { repelling }: Cluster): string {
  const { needs, namespace, priority, mayPreempt, takesSlot, sharedSlot = '', labels, volumeClaims } = pod;
  const isUnique = hasData(pod) || pod.problems.length > 0 || (pod.resourceClaims.length > 0 && !needs.devices);
  if (isUnique) return pod.uid;
  const readsLabels = repelling.size + needs.affinity.length + needs.spread.length > 0;
  return `${idOf(needs)} ${namespace} ${priority} ${mayPreempt} ${takesSlot} ${sharedSlot} ${readsLabels ? idOf(labels) : ''} ${volumeClaims.join()}`;
}
