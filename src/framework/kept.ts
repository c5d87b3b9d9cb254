// Room that is kept for pods which have no node yet. It is not assumed, so those whom a plugin exempts can still take it.
import type { Assignment } from '../cache/cluster.js';
import { slotsOf } from '../cache/extensions.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { shortage } from '../fit/node-fit.js';
import type { View } from './plugin.js';
import { podGroupOf } from './pod-group.js';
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
  return !shortage(pod.needs, later) && (!pod.takesSlot || slotsTaken(later, view, pod) < info.node.slots);
}

/** Whether the pod's namespace could still take, within its cap, the slots that are kept for its other pods. */
export function fitsCapBeside(pod: Pod, kept: Kept, view: View): boolean {
  const cap = pod.takesSlot ? (slotsOf(view.plugins)?.capOf(pod.namespace, view.cluster) ?? Infinity) : Infinity;
  if (cap === Infinity) return true;
  const takers = (pods: readonly Pod[]): string[] =>
    pods.flatMap((each) => (each.takesSlot && each.namespace === pod.namespace ? each.uid : []));
  const others = takers([...kept.values()].flat().filter((other) => view.nodeOf(other) === undefined));
  if (others.length === 0) return true;
  return view.slotsHeldBy(pod.namespace) + new Set([...others, ...takers(podGroupOf(pod, view).unplaced)]).size <= cap;
}
