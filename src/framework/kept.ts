// Room that is kept for pods which have no node yet. It is not assumed, so those whom a plugin exempts can still take it.
import type { Assignment } from '../cache/cluster.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { shortage } from '../fit/node-fit.js';
import type { View } from './plugin.js';
import { slotsTaken } from './slots.js';

/** The pods by the names of the nodes that are kept for them. */
export type Kept = ReadonlyMap<string, readonly Pod[]>;

export function keptFor(assignments: Iterable<Assignment>): Kept {
  const kept = new Map<string, Pod[]>();
  for (const { pod, node } of assignments) kept.set(node, [...(kept.get(node) ?? []), pod]);
  return kept;
}

/** Whether the node would have room for the pod with those on it for whom it is kept. */
export function fitsBeside(pod: Pod, info: NodeInfo, kept: readonly Pod[] | undefined, view: View): boolean {
  if (!kept) return true;
  const later = new NodeInfo(info.node, info);
  for (const other of kept) later.add(other);
  return !shortage(pod.needs, later) && (!pod.takesSlot || slotsTaken(later, view, pod.uid) < info.node.slots);
}
