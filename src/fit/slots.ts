import type { Cluster } from '../cache/cluster.js';
import type { NodeInfo } from '../cache/node-info.js';
import { slotKeyOf, type Pod } from '../cache/pod.js';
import type { NodeRef, Snapshot } from '../cache/snapshot.js';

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

/** The pods that hold a slot in this snapshot: those of one namespace, or of all. */
export function slotHoldersIn(snapshot: Snapshot, only?: string): Pod[] {
  const { slotHolders } = snapshot.cluster;
  const known =
    only === undefined ? [...slotHolders.entries()].flatMap(([, own]) => [...own]) : [...slotHolders.get(only)];
  const placed = [...new Set(snapshot.touched())].flatMap((name) => snapshot.nodeInfo(name)?.slotHolders() ?? []);
  const byUid = new Map([...known.map(({ pod }) => pod), ...placed].map((pod) => [pod.uid, pod]));
  return [...byUid.values()].filter((pod) => pod.namespace === (only ?? pod.namespace) && snapshot.nodeInfoOf(pod));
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
