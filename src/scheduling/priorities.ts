import type { Cluster } from '../cache/cluster.js';
import { podIndex } from '../cache/extensions.js';
import { isAlive, type Pod } from '../cache/pod.js';

const boundByPriority = podIndex((pod) =>
  pod.nodeName !== undefined && isAlive(pod) ? String(pod.priority) : undefined,
);

/** Whether there is any pod that kube-scheduler could preempt for this one. */
export function hasPossibleVictim(pod: Pod, cluster: Cluster): boolean {
  return (
    pod.mayPreempt && [...boundByPriority(cluster).entries()].some(([priority]) => Number(priority) < pod.priority)
  );
}
