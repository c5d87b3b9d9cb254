// kube-scheduler retries every job that Berth has turned away at nearly every event. A gated job costs it nothing.
import { QUEUE_GATE } from '../../api/keys.js';
import { hasOtherGate, isQueueGated, type Pod } from '../../cache/pod.js';
import type { Mutation, View } from '../../framework/plugin.js';
import { gpuSlots } from './devices.js';

/** Below this many waiters, their retries cost less than the write that lifts a gate. */
const DEEP = 20;

/** Whether at least so many of the pods are in the queue and have no node. */
function atLeast(count: number, pods: readonly Pod[], view: View): boolean {
  let found = 0;
  for (const pod of pods) {
    if (found >= count) break;
    if (pod.takesSlot && !hasOtherGate(pod) && view.nodeOf(pod) === undefined) found++;
  }
  return found >= count;
}

function isDeep(view: View, unseen: number): boolean {
  const { stalled, waitingForSlot, openNodes } = view.cluster;
  const depth = Math.max(DEEP, gpuSlots.lookahead(view.config));
  if (atLeast(depth, stalled.items, view)) return true;
  // In a burst kube-scheduler has tried few of them yet. Those that the free slots will take do not count.
  let free = 0;
  for (const { node, slotHolders } of openNodes) {
    free += node.slots - slotHolders.size;
    if (depth + free > waitingForSlot.items.length + unseen) return false;
  }
  return atLeast(depth + free - unseen, waitingForSlot.items, view);
}

export const gate: Mutation = {
  name: 'gate',
  apply({ raw, pod, unseen }, view) {
    // The API server refuses a gate beside a node name. An anti-affinity may be there for an autoscaler, which skips gated pods.
    const exempt = pod.nodeName !== undefined || pod.needs.antiAffinity.length > 0;
    if (!view.config.admission.gate || !pod.takesSlot || exempt || isQueueGated(pod) || !isDeep(view, unseen))
      return undefined;
    const schedulingGates = [...(raw.spec.schedulingGates ?? []), { name: QUEUE_GATE }];
    return { ...raw, spec: { ...raw.spec, schedulingGates } };
  },
};
