import { labelOf } from '../../api/selectors.js';
import type { Cluster } from '../../cache/cluster.js';
import type { Node } from '../../cache/node.js';
import { isAlive, isOtherRevision, type Pod } from '../../cache/pod.js';
import { anchorCheck, attracts } from '../../fit/affinity.js';
import { mayMislead, misleadCheck } from '../../fit/namespaces.js';
import type { Filter, Plugin, View } from '../../framework/plugin.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { planQuickly } from '../../planner/planner.js';
import { depending, enforcementOf, KEY } from './enforced.js';
import { findViolations, REASONS } from './violations.js';

/** The sets of running, opted-in pods whose affinity the pod meets, each with one of its pods. */
function dependentsOf(pod: Pod, cluster: Cluster): (readonly [Pod, ReadonlySet<Pod>])[] {
  return [...depending(cluster).entries()].flatMap(([, alike]) => {
    const [sample] = alike;
    return sample && attracts(sample, pod, cluster) ? [[sample, alike] as const] : [];
  });
}

/** The nodes where the pod would meet the affinity of an opted-in pod that has no other anchor to count on. */
function nodesOfDependents(pod: Pod, view: View): Map<string, Node> {
  const nodes = new Map<string, Node>();
  for (const [sample, alike] of dependentsOf(pod, view.cluster)) {
    const keys = sample.needs.affinity.map(({ topologyKey }) => topologyKey);
    const anchored = anchorCheck(sample, view, (other) => isAlive(other) && !isOtherRevision(pod, other));
    for (const dependent of alike) {
      const node = view.nodeInfoOf(dependent)?.node;
      const [key = ''] = keys;
      const value = node && labelOf(node.labels, key);
      if (!node || value === undefined || nodes.has(node.name)) continue;
      if (dependent.problems.length > 0 || anchored(node, dependent)) continue;
      for (const near of view.cluster.nodesByLabel.get(key, value)) {
        if (keys.every((each) => near.labels[each] === node.labels[each])) nodes.set(near.name, near);
      }
    }
  }
  return nodes;
}

/** A pod that others depend on goes back to them if it can, which spares an eviction. */
function backToDependents(pod: Pod, view: View, isMisled?: (node: Node) => boolean): Filter | undefined {
  const nodes = nodesOfDependents(pod, view);
  if (nodes.size === 0) return undefined;
  const [later, among] = [view.fork(), [...nodes.values()]];
  for (const info of view.nodeInfos(among)) {
    for (const other of info.pods.values()) if (isLeaving(other, view.now)) later.forget(other);
  }
  if (planQuickly([pod], later, { among: () => among, except: 'affinity' }).kind !== 'placement') return undefined;
  return {
    kind: 'nodes',
    reason: 'its place beside the pods that depend on it, which a terminating pod may still have',
    key: [...nodes.keys()].join(),
    allows: ({ name, node }) => nodes.has(name) && !isMisled?.(node),
    within: () => among,
    yieldsToTopology: !isMisled,
  };
}

/** Refuses the nodes that kube-scheduler passes only because it misreads a namespace selector. */
function asWritten(isMisled: (node: Node) => boolean, { cluster }: View): Filter {
  const { position } = cluster.moved;
  return {
    kind: 'nodes',
    reason: 'a node that meets its pod affinity in the namespaces that it selects',
    allows: ({ node }) => !isMisled(node),
    isStillValid: () => cluster.moved.position === position,
  };
}

/** Keeps required affinities true, at placement and while pods run. */
export const affinityPlugin: Plugin = {
  name: 'affinity',
  inputs: {
    keys: {
      /**
       * The pod's required affinities, anti-affinities and `nodeSelector` keep holding while it runs. With `"true"` it
       * is evicted only if a replacement could be placed, and with `"strict"` even if that will be Pending.
       */
      [KEY]: { place: 'annotation', anyScheduler: true },
    },
    podData: [enforcementOf],
    otherPods: (pod, { cluster }) => mayMislead(pod) || dependentsOf(pod, cluster).length > 0,
  },

  preFilter(pod, view) {
    const isMisled = mayMislead(pod) ? misleadCheck(pod, view) : undefined;
    return backToDependents(pod, view, isMisled) ?? (isMisled && asWritten(isMisled, view));
  },

  eviction: {
    pinned: (pod, { cluster }) =>
      dependentsOf(pod, cluster).length > 0 ? 'other pods are required to stay near it' : undefined,
    finder: { kind: 'violations', reasons: REASONS, find: findViolations },
  },
};
