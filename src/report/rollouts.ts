// A Deployment whose new pod has no place until an old one goes, while the old one stays until the new one runs.
import { some } from '../api/text.js';
import type { Cluster } from '../cache/cluster.js';
import { isAlive, isOtherRevision, workloadOf, type Pod } from '../cache/pod.js';
import { attracts, termSelects } from '../fit/affinity.js';
import { cause, type Cause } from '../framework/report.js';
import { SURGE_REMEDY } from '../lifecycle/eviction.js';
import type { PodEvent } from './endings.js';

/**
 * Whether the `old` pods fill every place that the pod's affinity allows: it must be beside one of `others`, and apart
 * from its own kind. It needs no node, so it serves `check --offline` and tenants too.
 */
export function surgeDeadlock(pod: Pod, old: readonly Pod[], others: Iterable<Pod>, cluster: Cluster): Cause[] {
  const { affinity, antiAffinity } = pod.needs;
  const shared = antiAffinity.filter((term) => affinity.some(({ topologyKey }) => topologyKey === term.topologyKey));
  const repelled = old.filter((other) => shared.some((term) => termSelects(term, pod, other, cluster)));
  const anchors = repelled.length > 0 ? [...others].filter((other) => attracts(pod, other, cluster)) : [];
  if (anchors.length === 0 || anchors.length > repelled.length) return [];
  const beside = some([...new Set(anchors.map((anchor) => workloadOf(anchor).split('/').slice(1).join(' ')))]);
  const message = `A rollout cannot go on: a new pod must be beside ${beside} and apart from the old pods, which have every such place`;
  return [cause('rollout', message, SURGE_REMEDY)];
}

/** For a waiting pod. The rollouts plugin finds the other ways to be blocked, and tells them in an Event. */
export function blockedRollout(pod: Pod, events: readonly PodEvent[], cluster: Cluster): Cause[] {
  const runs = (other: Pod): boolean => isAlive(other) && other.nodeName !== undefined;
  const old = [...cluster.byNamespace.get(pod.namespace)].filter((other) => runs(other) && isOtherRevision(pod, other));
  if (old.length === 0) return [];
  if (events.some(({ reason }) => reason === 'RolloutBlocked'))
    return [cause('rollout', 'The only place for it is taken by the pod that it replaces', SURGE_REMEDY)];
  const others = [...cluster.pods.values()].filter((other) => runs(other) && workloadOf(other) !== workloadOf(pod));
  return surgeDeadlock(pod, old, others, cluster);
}
