// kube-scheduler retries every job that Berth has turned away at nearly every event. A gated job costs it nothing.
import { capacityOf, lookaheadOf } from '../../cache/gpus.js';
import { hasOtherGate, type Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { DEEP, gateIf } from '../../queue/gated.js';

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
  const depth = Math.max(DEEP, lookaheadOf(view.config));
  if (atLeast(depth, stalled.items, view)) return true;
  // In a burst kube-scheduler has tried few of them yet. Those that the free slots will take do not count.
  let free = 0;
  for (const { node, slots, gpus } of openNodes) {
    free += Math.max(0, Math.min(node.slots - slots.size, capacityOf(node) - gpus));
    if (depth + free > waitingForSlot.items.length + unseen) return false;
  }
  return atLeast(depth + free - unseen, waitingForSlot.items, view);
}

export const gate = gateIf(({ unseen }, view) => isDeep(view, unseen));
