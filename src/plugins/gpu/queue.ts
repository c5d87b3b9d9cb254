import type { Needs } from '../../cache/needs.js';
import { matchesNode, nodeMisfit, toleratesNode } from '../../fit/node-fit.js';
import { byQueueOrder, hasOtherGate, type Pod } from '../../cache/pod.js';
import type { Site } from '../../cache/node-info.js';
import type { View } from '../../framework/plugin.js';
import { planUnit, takeSeats, unitOf, type Seat, type Unit } from '../../framework/unit.js';
import { hasFreeSlot, openSites } from './slots.js';

/** The GPU queue. A pair or group is one entry, at the place of its first member. */
export function* queueEntries(view: View): Iterable<Unit> {
  const { waiting, waitingGpuJobs, preemptors } = view.cluster;
  if (waitingGpuJobs.items.length === 0) return;
  const seen = new Set<string>();
  // A waiter that had a holder evicted gets that slot, whoever else is ahead.
  const owed = preemptors.items.filter(({ records, uid }) => {
    const site = records.preempted && view.site(records.preempted.node);
    return site !== undefined && hasFreeSlot(site, view, uid);
  });
  for (const pods of [owed, waiting.items]) {
    for (const pod of pods) {
      if (!pod.gpuJob && !pod.intent.pair && !pod.intent.group) continue;
      if (seen.has(pod.uid) || view.seatOf(pod) !== undefined || hasOtherGate(pod)) continue;
      const unit = unitOf(pod, view);
      for (const { uid } of unit.members) seen.add(uid);
      if (unit.members.some(({ gpuJob }) => gpuJob)) yield unit;
    }
  }
}

/** Whether the queue has passed the pod when it comes to this entry. */
export function isBehind({ lead }: Unit, pod: Pod): boolean {
  return !lead.records.preempted && byQueueOrder(lead, pod) > 0;
}

/** Whether pods that may be the victims of kube-scheduler's preemption for this one are still terminating. */
export function isClearingFor(pod: Pod, site: Site | undefined): boolean {
  return (
    pod.mayPreempt &&
    [...(site?.pods.values() ?? [])].some((other) => other.deletesAt !== undefined && other.priority < pod.priority)
  );
}

/** Hands out the free slots of a view to queue entries, by seating them in it. */
export class SlotDealer {
  private open: readonly Site[] | undefined;
  /** Per kind of pod, how many of the open nodes are known to be no use. Seating more pods never reopens one. */
  private readonly passed = new Map<Needs | undefined, number>();

  constructor(private readonly view: View) {}

  get exhausted(): boolean {
    return this.firstUseful(undefined) === this.sites.length;
  }

  serve(unit: Unit): Seat[] | undefined {
    const hopeless = unit.members.some((pod) => pod.gpuJob && this.firstUseful(pod.needs) === this.sites.length);
    const seats = hopeless ? undefined : planUnit(unit, this.view, { among: (pod) => this.candidates(pod) });
    if (seats) takeSeats(seats, this.view);
    else this.keepNominated(unit.lead);
    return seats;
  }

  /** Whether a node has a free slot for the pod, and pods of lower priority that may be what is in its way. */
  mayPreemptFor(pod: Pod): boolean {
    if (!pod.mayPreempt) return false;
    for (const site of this.view.resolve(from(this.sites, this.firstUseful(undefined)))) {
      if (!hasFreeSlot(site, this.view) || !matchesNode(pod.needs, site.node) || !toleratesNode(pod.needs, site.node))
        continue;
      for (const other of site.pods.values()) if (other.priority < pod.priority) return true;
    }
    return false;
  }

  /** kube-scheduler is preempting for this job. Its slot must still be free when the victims have gone. */
  private keepNominated(pod: Pod): void {
    const site = pod.gpuJob ? this.view.site(pod.nominatedNode ?? '') : undefined;
    if (site && hasFreeSlot(site, this.view) && isClearingFor(pod, site)) this.view.seat(pod, site.name);
  }

  private get sites(): readonly Site[] {
    return (this.open ??= openSites(this.view));
  }

  private candidates(pod: Pod): Iterable<Site> | undefined {
    return pod.gpuJob && !pod.intent.group ? from(this.sites, this.firstUseful(pod.needs)) : undefined;
  }

  private firstUseful(needs: Needs | undefined): number {
    let index = this.passed.get(needs) ?? 0;
    for (; index < this.sites.length; index++) {
      const site = this.view.site(this.sites[index]?.name ?? '');
      if (!site || !hasFreeSlot(site, this.view)) continue;
      if (!needs || (needs.systems.includes(site.node.os) && nodeMisfit(needs, site) === undefined)) break;
    }
    this.passed.set(needs, index);
    return index;
  }
}

function* from<T>(items: readonly T[], start: number): Iterable<T> {
  for (let index = start; index < items.length; index++) yield items[index] as T;
}

/** Seats in the view every entry ahead of the unit that can be placed. What is left is the unit's to take. */
export function serveQueueAhead(unit: Unit, view: View): SlotDealer {
  const dealer = new SlotDealer(view);
  const own = [unit.lead, ...unit.company];
  for (const entry of queueEntries(view)) {
    const mine = own.some(({ uid }) => uid === entry.lead.uid);
    if (mine || own.some((pod) => isBehind(entry, pod)) || dealer.exhausted) break;
    dealer.serve(entry);
  }
  return dealer;
}
