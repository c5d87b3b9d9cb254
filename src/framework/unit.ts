// Pods that are placed together, and the search for their nodes.
import { nodeMisfit } from '../fit/node-fit.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Site } from '../cache/node-info.js';
import { admit, first, searchSpace, usableSites } from './admission.js';
import { ranked, rankerOf } from './ranking.js';
import type { Rule, View } from './plugin.js';

export interface Unit {
  readonly lead: Pod;
  /** The lead's unbound companions, and theirs. */
  readonly company: readonly Pod[];
  /** The lead and those of its company that have no seat yet. */
  readonly members: readonly Pod[];
  readonly reasons: readonly string[];
  readonly domainOf?: ((node: Node) => string | undefined) | undefined;
}

export interface Seat {
  readonly pod: Pod;
  readonly node: string;
}

/** The member that is placed first comes first. */
export type Seats = [Seat, ...Seat[]];

export interface PlanOptions {
  /** Narrows the search for a pod. */
  readonly among?: (pod: Pod) => Iterable<Site> | undefined;
  /** Take the best node for each pod and not the first. It costs a look at every node. */
  readonly best?: boolean;
  readonly except?: Rule;
}

/** Tries that start in one domain before the domain is passed over. */
const TRIES_PER_DOMAIN = 3;

export function unitOf(lead: Pod, view: View): Unit {
  const pods = new Map([[lead.uid, lead]]);
  const reasons: string[] = [];
  let domainOf: Unit['domainOf'];
  for (const pod of pods.values()) {
    for (const rule of view.rules) {
      const company = rule.company?.(pod, view);
      if (!company?.pods.length) continue;
      if (pod === lead) reasons.push(company.reason);
      domainOf ??= company.domainOf;
      for (const other of company.pods) if (!pods.has(other.uid)) pods.set(other.uid, other);
    }
  }
  const company = [...pods.values()].slice(1);
  const members = [lead, ...company.filter((pod) => view.seatOf(pod) === undefined)];
  return { lead, company, members, reasons, domainOf };
}

/** A seat for every member, or undefined if there is no way. */
export function planUnit(
  unit: Pick<Unit, 'members' | 'domainOf'>,
  view: View,
  options: PlanOptions = {},
): Seats | undefined {
  // A member with pod affinity may be waiting for another, so one without goes first.
  const lead = unit.members.find(({ needs }) => needs.affinity.length === 0) ?? unit.members[0];
  if (!lead) return undefined;
  return first(plansFrom(lead, choices(lead, unit.members, view, options), unit, view, options));
}

/** One plan for each of the starts at which the lead leaves a seat for every other member. */
export function* plansFrom(
  lead: Pod,
  starts: Iterable<Site>,
  { members, domainOf }: Pick<Unit, 'members' | 'domainOf'>,
  view: View,
  options: PlanOptions,
): Iterable<Seats> {
  const rest = members.filter((pod) => pod !== lead).sort(largestFirst);
  const failures = new Map<string | undefined, number>();
  for (const start of starts) {
    const domain = domainOf?.(start.node) ?? start.name;
    if ((failures.get(domain) ?? 0) >= TRIES_PER_DOMAIN) continue;
    const seats = seatAll({ pod: lead, node: start.name }, rest, view, options);
    if (seats) yield seats;
    // Without this, a member that fits nowhere would cost a search of the cluster for every start.
    else if (failures.size === 0 && !rest.every((pod) => fitsAlone(pod, view, options))) return;
    else failures.set(domain, (failures.get(domain) ?? 0) + 1);
  }
}

function seatAll(start: Seat, rest: readonly Pod[], view: View, options: PlanOptions): Seats | undefined {
  const seats: Seats = [start];
  if (rest.length === 0) return seats;
  const draft = view.fork();
  draft.seat(start.pod, start.node);
  const place = (pod: Pod): boolean => {
    const site = first(choices(pod, [], draft, options));
    if (!site) return false;
    draft.seat(pod, site.name);
    seats.push({ pod, node: site.name });
    return true;
  };
  // Only affinity to a member that is placed later can turn a failure into a success.
  const deferred: Pod[] = [];
  for (const pod of rest) {
    if (place(pod)) continue;
    if (pod.needs.affinity.length === 0) return undefined;
    deferred.push(pod);
  }
  return deferred.every(place) ? seats : undefined;
}

function* choices(pod: Pod, company: readonly Pod[], view: View, { among, best, except }: PlanOptions): Iterable<Site> {
  const admitted = admit(pod, view, except);
  const preferred = admitted.kind === 'nodes' ? view.site(admitted.prefer ?? '') : undefined;
  if (preferred && [...(among?.(pod) ?? [preferred])].some(({ name }) => name === preferred.name)) {
    yield* usableSites(pod, view, { among: [preferred], except });
  }
  const sites = usableSites(pod, view, { among: among?.(pod), except });
  yield* best ? ranked(sites, rankerOf(pod, company, view)) : sites;
}

function fitsAlone(pod: Pod, view: View, { among, except }: PlanOptions): boolean {
  const admitted = admit(pod, view, except);
  if (admitted.kind === 'wait') return false;
  for (const site of view.resolve(among?.(pod) ?? searchSpace(admitted, view))) {
    if (admitted.allows(site) && nodeMisfit(pod.needs, site) === undefined && !view.doubts(pod, site.name)) return true;
  }
  return false;
}

function largestFirst({ needs: { requests: a } }: Pod, { needs: { requests: b } }: Pod): number {
  return (b.cpu ?? 0) - (a.cpu ?? 0) || (b.memory ?? 0) - (a.memory ?? 0);
}

export function takeSeats(seats: readonly Seat[], view: View): void {
  for (const { pod, node } of seats) view.seat(pod, node);
}
