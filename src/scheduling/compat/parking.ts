// How kube-scheduler parks a pod that found no node, which differs from one version to the next.
import { SIGNATURE } from '../../api/hooks.js';
import { isUnschedulable, type Pod } from '../../cache/pod.js';

/** kube-scheduler looks at every node up to this many, and at a sample above it. */
const SAMPLE_FLOOR = 100;

/**
 * Whether Berth's answer had a part in parking the pod. Only such a pod wakes when its annotations change: from 1.32
 * on, one that the built-in filters alone refused is retried just for the events that they name.
 */
export function isParked(pod: Pod): boolean {
  return isUnschedulable(pod) && !!pod.conditions.PodScheduled?.message.includes(SIGNATURE);
}

/**
 * Whether these may be only some of the nodes that fit. A pod's message counts the nodes for each reason, and the
 * sample rotates. On 1.34 a message that changes has the pod retried at once, which makes a hot loop.
 */
export function isSample(offered: readonly string[]): boolean {
  return offered.length >= SAMPLE_FLOOR;
}
