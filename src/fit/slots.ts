import type { Cluster } from '../cache/cluster.js';
import type { Needs } from '../cache/needs.js';
import { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import { slotKeyOf, type Pod } from '../cache/pod.js';
import type { NodeRef, Snapshot } from '../cache/snapshot.js';
import { nodeMisfit } from './node-fit.js';

/** The slots of claimed and observed holders, but for the one that `except` would be in. A claim that cannot be read closes its node. */
export function slotsTaken(info: NodeInfo, snapshot: Snapshot, except?: Pod): number {
  const claim = snapshot.cluster.claims.get(info.node.claimName);
  const own = except && slotKeyOf(except);
  const observed = info.slots.size - Number(own !== undefined && info.slots.has(own));
  if (!claim) return observed;
  if (!claim.holders) return Infinity;
  let unseen: Set<string> | undefined;
  for (const holder of claim.holders) {
    const [{ uid }, key] = [holder, slotKeyOf(holder)];
    if (key === own || info.slots.has(key) || info.pods.get(uid)?.takesSlot || snapshot.cluster.hasLeft(uid, info.name))
      continue;
    // A holder that this snapshot has taken off the node gives up its claim with it.
    if (!snapshot.isMoved(uid) || snapshot.cluster.nodeOf(uid) !== info.name) (unseen ??= new Set()).add(key);
  }
  return observed + (unseen?.size ?? 0);
}

export function hasFreeSlot(info: NodeInfo, snapshot: Snapshot, pod?: Pod): boolean {
  const { slots, node } = info;
  // Most nodes that have none can be told without their claim.
  if (slots.size >= node.slots && !(pod && slots.has(slotKeyOf(pod)))) return false;
  return slotsTaken(info, snapshot, pod) < node.slots;
}

/** Whether another pod holds the slot that this one can share. */
export function joinsSlot({ sharedSlot, uid }: Pod, snapshot: Snapshot): boolean {
  if (sharedSlot === undefined) return false;
  return [...snapshot.cluster.bySharedSlot.get(sharedSlot)].some(
    (other) => other.uid !== uid && snapshot.nodeInfoOf(other),
  );
}

/** Whether the waiters could use up the nodes that have a free slot. */
export function isScarce({ openNodes: open, queued }: Cluster): boolean {
  return open.size <= queued.items.length;
}

/** Every node that may have a free slot in this snapshot. */
export function* openNodes(snapshot: Snapshot): Iterable<NodeRef> {
  const { openNodes: open, nodeInfos } = snapshot.cluster;
  const seen = new Set<string>();
  for (const name of snapshot.touched()) {
    const info = nodeInfos.get(name);
    if (info && info.node.slots > 0 && !open.has(info) && seen.size < seen.add(name).size) yield info;
  }
  yield* open;
}

/** For the needs that not even an empty node with slots would meet, how far the log of freed nodes has been read. */
const tooLarge = new WeakMap<Needs, number>();

/** Whether a pod that takes a slot could not start even if every other pod left. It spares what-ifs their search. */
export function fitsNoEmptyNode({ needs }: Pod, { cluster }: Snapshot): boolean {
  const fits = (node: Node | undefined): boolean =>
    node !== undefined && node.slots > 0 && nodeMisfit(needs, new NodeInfo(node)) === undefined;
  const read = tooLarge.get(needs);
  if (read === undefined || cluster.freed.some(read, (name) => fits(cluster.nodes.get(name)))) {
    tooLarge.delete(needs);
    for (const node of cluster.nodes.values()) if (fits(node)) return false;
  }
  tooLarge.set(needs, cluster.freed.position);
  return true;
}
