import { anchorCheck, attracts } from '../../fit/affinity.js';
import { isAlive, isOtherRevision, isWaiting, problemsOf, type Pod } from '../../cache/pod.js';
import { labelOf } from '../../api/selectors.js';
import type { Site } from '../../cache/node-info.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import { first, usableSites } from '../../framework/admission.js';
import { SURGE_REMEDY } from '../colocation/repair.js';
import { isLeaving } from '../../framework/eviction.js';
import type { Reconciler, Rule, View } from '../../framework/plugin.js';
import { affinityFindings } from './violations.js';

/** The nodes where the pod would meet the affinity of an opted-in pod that has no other anchor to count on. */
function nodesOfDependents(pod: Pod, view: View): Map<string, Site> {
  const sites = new Map<string, Site>();
  for (const [, alike] of view.cluster.enforcing.entries()) {
    const [sample] = alike;
    const [term] = sample?.needs.affinity ?? [];
    if (!sample || !term || !attracts(sample, pod, view.cluster)) continue;
    const anchored = anchorCheck(sample, view, (other) => isAlive(other) && !isOtherRevision(pod, other));
    for (const dependent of alike) {
      const node = dependent.nodeName !== undefined && isAlive(dependent) ? view.siteOf(dependent)?.node : undefined;
      const value = node && labelOf(node.labels, term.topologyKey);
      if (!node || value === undefined || problemsOf(dependent).length > 0 || anchored(node, dependent)) continue;
      for (const site of view.cluster.sitesByLabel.get(term.topologyKey, value)) {
        const near = sample.needs.affinity.every(
          ({ topologyKey }) => site.node.labels[topologyKey] === node.labels[topologyKey],
        );
        if (near) sites.set(site.name, site);
      }
    }
  }
  return sites;
}

const rollouts: Reconciler = {
  name: 'blocked-rollouts',
  keys: (change) => (change.kind === 'pod' && isStuck(change.pod) ? [change.pod.uid] : []),
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    if (!pod || !isStuck(pod)) return NOTHING;
    const neighbours = [...view.cluster.byNamespace.get(pod.namespace)];
    const old = neighbours.filter((other) => isAlive(other) && isOtherRevision(pod, other));
    const later = view.fork();
    // A pod that waits only for a terminating one is not blocked.
    for (const other of neighbours) if (!isAlive(other)) later.unseat(other);
    if (old.length === 0 || first(usableSites(pod, later))) return NOTHING;
    for (const other of old) later.unseat(other);
    if (!first(usableSites(pod, later))) return NOTHING;
    return act(
      warn(pod, 'RolloutBlocked', `The only place for this pod is taken by the pod that it replaces; ${SURGE_REMEDY}`),
    );
  },
};

function isStuck(pod: Pod): boolean {
  const opted = pod.intent.requiredDuringExecution !== undefined || pod.intent.group !== undefined;
  return opted && isWaiting(pod) && pod.conditions.PodScheduled?.reason === 'Unschedulable';
}

/** `required-during-execution`. A pod that others depend on goes back to them if it can, which spares an eviction. */
export const affinityRule: Rule = {
  constrain(pod, view) {
    const sites = pod.intent.group ? undefined : nodesOfDependents(pod, view);
    if (!sites?.size) return undefined;
    const later = view.fork();
    for (const site of view.resolve(sites.values())) {
      for (const other of site.pods.values()) if (isLeaving(other, view.now)) later.unseat(other);
    }
    if (!first(usableSites(pod, later, { among: sites.values(), except: affinityRule }))) return undefined;
    return {
      kind: 'nodes',
      reason: 'its place beside the pods that depend on it, which a terminating pod may still have',
      allows: ({ name }) => sites.has(name),
      within: () => sites.values(),
    };
  },
  reconcilers: [rollouts],
  findings: affinityFindings,
};
