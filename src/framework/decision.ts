// The answers to kube-scheduler's filter and preempt calls.
import { hasUnboundVolume } from '../fit/fit.js';
import type { Preemption } from '../api/hooks.js';
import { shortage } from '../fit/node-fit.js';
import type { Pod } from '../cache/pod.js';
import type { Site } from '../cache/node-info.js';
import { admit, first, type Admitted } from './admission.js';
import { serveQueueAhead } from '../plugins/gpu/queue.js';
import { preferenceFor, ranked, rankerOf } from './ranking.js';
import type { View, Wait } from './plugin.js';
import { plansFrom, planUnit, unitOf, type Seats, type Unit } from './unit.js';

/** Nodes to rank for a pod that states no preference. It is the least that kube-scheduler itself samples. */
const SHORTLIST = 100;

export type Decision =
  | { readonly kind: 'reject'; readonly reason: string }
  /** kube-scheduler chooses among these. */
  | { readonly kind: 'choice'; readonly nodes: readonly string[]; readonly contested: boolean }
  /** The pod's seat first, then those of the companions that had none. */
  | { readonly kind: 'seats'; readonly seats: Seats; readonly company: readonly Pod[] };

/** One text for all nodes, which does not depend on which of them were offered. */
export function reasonOf(admitted: Wait | Admitted, unit: Unit): string {
  if (admitted.kind === 'wait') return admitted.reason;
  const special = admitted.constraints.filter(({ routine }) => !routine);
  const reasons = [
    ...unit.reasons,
    ...(special.length > 0 ? special : admitted.constraints).map(({ reason }) => reason),
  ];
  return `waiting for ${reasons.join(', and ')}`;
}

/** The pod's standing with the rules, leaving out its own seat. */
export function standingOf(pod: Pod, base: View): { view: View; admitted: Wait | Admitted; unit: Unit } {
  const view = base.fork();
  view.unseat(pod);
  return { view, admitted: admit(pod, view), unit: unitOf(pod, view) };
}

/** Which of the offered nodes the pod may take. They have passed kube-scheduler's own filters. */
export function decide(pod: Pod, offered: readonly string[], base: View): Decision {
  const { view, admitted, unit } = standingOf(pod, base);
  const reject = (): Decision => ({ kind: 'reject', reason: reasonOf(admitted, unit) });
  if (admitted.kind === 'wait') return reject();
  const allowed = (names: readonly string[]): Iterable<Site> => allowedAmong(names, admitted, view);
  if (!admitted.contested) {
    const nodes = offered.filter((name) => {
      const site = view.site(name);
      return site !== undefined && admitted.allows(site);
    });
    return nodes.length > 0 ? { kind: 'choice', nodes, contested: false } : reject();
  }
  if (!first(allowed(offered))) return reject();

  // A volume is pinned before the bind call, so a refusal there would come too late.
  const leaveChoice = pod.needs.hasPreferences && offered.length > 1 && !hasUnboundVolume(pod, view.cluster);
  const only = (name: string | undefined): Iterable<Site> =>
    allowed(name !== undefined && offered.includes(name) ? [name] : []);
  const kept = base.seatOf(pod);
  if (kept !== undefined && unit.members.length === 1 && !leaveChoice && first(only(kept))) {
    return { kind: 'seats', seats: [{ pod, node: kept }], company: unit.company };
  }
  if (unit.members.some(({ gpuJob }) => gpuJob)) {
    if (kept !== undefined) view.seat(pod, kept);
    serveQueueAhead(unit, view);
    view.unseat(pod);
  }
  const planFrom = (starts: Iterable<Site>): Seats | undefined =>
    first(plansFrom(pod, starts, unit, view, { best: true }));
  const followers = unit.domainOf ? unit.company : [];
  const shortlist = [pod, ...followers].some(({ needs }) => needs.hasPreferences) ? Infinity : SHORTLIST;
  const seats =
    planFrom(only(admitted.prefer)) ??
    (leaveChoice ? undefined : planFrom(ranked(allowed(offered), rankerOf(pod, followers, view), shortlist)));
  if (seats) return { kind: 'seats', seats, company: unit.company };
  const workable = leaveChoice ? workableNodes(unit, allowed(offered), view) : [];
  return workable.length > 0 ? { kind: 'choice', nodes: workable, contested: true } : reject();
}

function* allowedAmong(names: readonly string[], admitted: Admitted, view: View): Iterable<Site> {
  for (const name of names) {
    const site = view.site(name);
    if (site && admitted.allows(site)) yield site;
  }
}

/** kube-scheduler scores for the lead alone, so the preferences of those who must follow it narrow the choice first. */
function workableNodes(unit: Unit, sites: Iterable<Site>, view: View): string[] {
  const starts = [...plansFrom(unit.lead, sites, unit, view, {})].flatMap(([seat]) => view.site(seat.node) ?? []);
  const followers = unit.domainOf ? unit.members.slice(1) : [];
  const pods = followers.some(({ needs }) => needs.preferredNodes.length > 0) ? unit.members : [];
  const most = starts.reduce((best, site) => Math.max(best, preferenceFor(pods, site)), 0);
  return starts.filter((site) => preferenceFor(pods, site) === most).map(({ name }) => name);
}

/** Whether the rules would let the pod onto the node once the victims are gone. */
export function allowsPreemption(pod: Pod, { node, victims, budgetViolations }: Preemption, base: View): boolean {
  const view = base.fork();
  const pods = victims.flatMap((uid) => view.cluster.pods.get(uid) ?? []);
  if (pods.length < victims.length || view.rules.some((rule) => rule.protects?.(pod, pods, budgetViolations > 0, view)))
    return false;
  for (const victim of pods) view.unseat(victim);
  return decide(pod, [node], view).kind !== 'reject';
}

/** Whether the pod could be placed as things are, on any node. */
export function fitsSomewhere(pod: Pod, base: View): boolean {
  const { view, unit } = standingOf(pod, base);
  return (
    (unit.members.some(({ gpuJob }) => gpuJob) ? serveQueueAhead(unit, view).serve(unit) : planUnit(unit, view)) !==
    undefined
  );
}

/** Every node, by whether preemption could help there. The answer does not depend on which known nodes were offered. */
export function sortRejected(
  pod: Pod,
  offered: readonly string[],
  view: View,
): { resolvable: string[]; unresolvable: string[] } {
  const admitted = admit(pod, view);
  const sorted = { resolvable: [] as string[], unresolvable: offered.filter((name) => !view.site(name)) };
  for (const site of view.cluster.sites.values()) {
    const lacksRoom = admitted.kind === 'nodes' && admitted.allows(site) && shortage(pod.needs, site) !== undefined;
    sorted[lacksRoom ? 'resolvable' : 'unresolvable'].push(site.name);
  }
  return sorted;
}
