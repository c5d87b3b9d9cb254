import type { Cluster } from './cluster.js';
import { podIndex } from './extensions.js';
import { isUnschedulable, isWaiting } from './pod.js';

const inBacklog = podIndex((pod) =>
  pod.ours && isWaiting(pod) && pod.gates.length === 0 && !isUnschedulable(pod) && pod.heldNode === undefined
    ? ''
    : undefined,
);

/** How many pods kube-scheduler will come to by itself. */
export function backlogOf(cluster: Cluster): number {
  return inBacklog(cluster).get('').size;
}
