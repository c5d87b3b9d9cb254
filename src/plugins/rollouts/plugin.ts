import { podIndex } from '../../cache/extensions.js';
import { deploymentOf, hasData, isAlive, isUnschedulable, isWaiting, workloadOf, type Pod } from '../../cache/pod.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import type { Plugin, Reconciler } from '../../framework/plugin.js';
import { afterTerminations, SURGE_REMEDY } from '../../lifecycle/eviction.js';
import { planQuickly } from '../../planner/planner.js';

/** Only for pods that use a rule of Berth's. A rollout of others is kube-scheduler's to explain. */
function deploymentKeyOf(pod: Pod): string | undefined {
  return (hasData(pod) || (pod.ours && pod.takesSlot)) && deploymentOf(pod) !== undefined ? workloadOf(pod) : undefined;
}

const replicas = podIndex((pod) => (pod.nodeName !== undefined && isAlive(pod) ? deploymentKeyOf(pod) : undefined));

function isStuck(pod: Pod): boolean {
  return isWaiting(pod) && isUnschedulable(pod) && deploymentKeyOf(pod) !== undefined;
}

const blockedRollouts: Reconciler = {
  name: 'blocked-rollouts',
  keys: (change) => (change.kind === 'pod' && isStuck(change.pod) ? [change.pod.uid] : []),
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    if (!pod || !isStuck(pod) || view.nodeOf(pod) !== undefined) return NOTHING;
    const old = [...replicas(view.cluster).get(workloadOf(pod))].filter(
      ({ controller }) => controller?.uid !== pod.controller?.uid,
    );
    // A pod that waits only for a terminating one is not blocked.
    const later = old.length > 0 ? afterTerminations(view) : undefined;
    if (!later || planQuickly([pod], later).kind !== 'unfit') return NOTHING;
    for (const other of old) later.forget(other);
    if (planQuickly([pod], later).kind !== 'placement') return NOTHING;
    return act(
      warn(pod, 'RolloutBlocked', `The only place for this pod is taken by the pod that it replaces; ${SURGE_REMEDY}`),
    );
  },
};

/** Tells a Deployment's new pod when the only thing in its way is the pod that it replaces. */
export const rolloutsPlugin: Plugin = { name: 'rollouts', reconcilers: [blockedRollouts] };
