import type { Cluster } from './cluster.js';
import { podIndex } from './extensions.js';
import { isAlive, type Pod } from './pod.js';

const boundByPriority = podIndex((pod) =>
  pod.nodeName !== undefined && isAlive(pod) ? String(pod.priority) : undefined,
);

/** The bound pods of lower priority than this one, if it may preempt at all. */
export function* possibleVictims(pod: Pod, cluster: Cluster): Iterable<Pod> {
  if (!pod.mayPreempt) return;
  for (const [priority, pods] of boundByPriority(cluster).entries()) if (Number(priority) < pod.priority) yield* pods;
}

export function hasPossibleVictim(pod: Pod, cluster: Cluster): boolean {
  const [victim] = possibleVictims(pod, cluster);
  return victim !== undefined;
}
