import type { NodeInfo } from '../cache/node-info.js';
import type { NodeRef, Snapshot } from '../cache/snapshot.js';

/** Claimed and observed holders, united by UID. A claim that cannot be read closes its node. */
export function slotsTaken(info: NodeInfo, snapshot: Snapshot, except?: string): number {
  const claim = snapshot.cluster.claims.get(info.node.claimName);
  let taken = info.slotHolders.size - Number(except !== undefined && info.slotHolders.has(except));
  if (!claim) return taken;
  if (!claim.holders) return Infinity;
  for (const { uid } of claim.holders) {
    if (uid === except || info.slotHolders.has(uid) || snapshot.cluster.hasLeft(uid, info.name)) continue;
    // A holder that this snapshot has taken off the node gives up its claim with it.
    if (!snapshot.isMoved(uid) || snapshot.cluster.nodeOf(uid) !== info.name) taken++;
  }
  return taken;
}

export function hasFreeSlot(info: NodeInfo, snapshot: Snapshot, forUid?: string): boolean {
  return info.node.slots > 0 && slotsTaken(info, snapshot, forUid) < info.node.slots;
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
