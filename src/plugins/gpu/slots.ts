import type { Seating } from '../../cache/snapshot.js';
import type { Site } from '../../cache/node-info.js';

/** Claimed and observed holders, united by UID. */
export function slotsTaken(site: Site, seating: Seating, except?: string): number {
  const claim = seating.cluster.claims.get(site.name);
  let taken = site.gpuJobs.size - Number(except !== undefined && site.gpuJobs.has(except));
  if (!claim) return taken;
  if (!claim.holders) return Infinity;
  for (const { uid } of claim.holders) {
    if (uid === except || site.gpuJobs.has(uid) || seating.cluster.hasLeft(uid, site.name)) continue;
    // A holder that this view has taken off the node gives up its claim with it.
    if (!seating.isMoved(uid) || seating.cluster.seatOf(uid) !== site.name) taken++;
  }
  return taken;
}

export function hasFreeSlot(site: Site, seating: Seating, forUid?: string): boolean {
  return site.node.slots > 0 && slotsTaken(site, seating, forUid) < site.node.slots;
}

/** Every node that may have a free slot in this view. */
export function openSites(seating: Seating): Site[] {
  const { openGpuSites, sites } = seating.cluster;
  const opened = [...new Set(seating.touched())].flatMap((name) => sites.get(name) ?? []);
  return [...opened.filter((site) => site.node.hasGpu && !openGpuSites.has(site)), ...openGpuSites];
}
