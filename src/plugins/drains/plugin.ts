import type { Node } from '../../cache/node.js';
import { isFinished } from '../../cache/pod.js';
import { act, inform, NOTHING } from '../../framework/actions.js';
import type { Plugin, Reconciler } from '../../framework/plugin.js';

/** Node autoscalers set these in place of a cordon. */
const DRAIN_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'];

function isDraining({ cordoned, taints }: Node): boolean {
  return cordoned || taints.some(({ key }) => DRAIN_TAINTS.includes(key));
}

const drainedPods: Reconciler = {
  name: 'drained-pods',
  keys: (change) =>
    change.kind === 'pod' && change.pod.ours && change.pod.evicted && !isFinished(change.pod) ? [change.pod.uid] : [],
  reconcile(uid, { cluster }) {
    // A pod with no grace period has gone by now.
    const pod = cluster.pods.get(uid) ?? cluster.pods.lastSeen(uid);
    const node = cluster.nodes.get(pod?.nodeName ?? '');
    if (!pod || !node || !isDraining(node)) return NOTHING;
    return act(inform(pod, 'Drained', `Evicted by a drain of node ${node.name}`));
  },
};

/** The Eviction API writes no Event, so nothing else would say why a drained pod has gone. */
export const drainsPlugin: Plugin = { name: 'drains', reconcilers: [drainedPods] };
