// Bringing a group together again: after a split, or when a member cannot return to the others.
import { matchesNode, toleratesNode } from '../../fit/node-fit.js';
import { hasOtherGate, isOtherRevision, isWaiting, problemsOf, type Pod } from '../../cache/pod.js';
import { erase, record } from '../../api/records.js';
import { warn, type Action } from '../../framework/actions.js';
import { afterTerminations } from '../../framework/admission.js';
import { anchorOf, isLeaving } from '../../framework/eviction.js';
import { ranked, rankerOf } from '../../framework/ranking.js';
import type { Finding, Remedy, Rule, View } from '../../framework/plugin.js';
import { planUnit } from '../../framework/unit.js';
import { Group } from './group.js';

export const SURGE_REMEDY = "set maxSurge: 0 and maxUnavailable: 1 in the Deployment's strategy";

/** Whether the pod was added by a rollout while a pod that it replaces still runs. */
export function isSurge(pod: Pod, { members }: Group): boolean {
  return members.some(
    (other) => other.nodeName !== undefined && other.created <= pod.created && isOtherRevision(pod, other),
  );
}

function unplaced({ members }: Group, view: View): Pod[] {
  return members.filter((pod) => isWaiting(pod) && view.seatOf(pod) === undefined && !hasOtherGate(pod));
}

function outside(group: Group, domain: string | undefined, view: View): Pod[] {
  // A pod whose node is gone is on its way out already.
  return group.members.filter(
    (pod) => pod.nodeName !== undefined && view.siteOf(pod) && group.domainOfMember(pod) !== domain,
  );
}

/** Whether these members could all be placed in the domain, once they and any terminating pods have made room. */
function fitIn(domain: string, pods: readonly Pod[], group: Group, base: View, rule: Rule): boolean {
  const sites = group.sitesIn(domain);
  const view = afterTerminations(base, sites);
  for (const pod of pods) view.unseat(pod);
  // Among the domain's nodes this rule has nothing to add, and it would send the pods to where the group is now.
  return planUnit({ members: pods }, view, { among: () => sites, except: rule }) !== undefined;
}

/** Where the group was, if a rollout has replaced all its members at once and the new ones will fit there. */
export function rolloutHome(group: Group, view: View, rule: Rule): string | undefined {
  const waiting = group.members.filter((pod) => isWaiting(pod) && !hasOtherGate(pod));
  const predecessor = [...view.cluster.byGroup.get(group.key)].find(
    (old) => old.nodeName !== undefined && isLeaving(old, view.now) && waiting.some((pod) => isOtherRevision(pod, old)),
  );
  const domain = predecessor && group.domainOfMember(predecessor);
  return domain !== undefined && fitIn(domain, waiting, group, view, rule) ? domain : undefined;
}

export function groupFindings(view: View, rule: Rule): Finding[] {
  const findings: Finding[] = [];
  for (const [key, pods] of view.cluster.byGroup.entries()) {
    const finding = isSettled(pods, view) ? undefined : findingFor(new Group(key, view), view, rule);
    if (finding) findings.push(finding);
  }
  return findings;
}

/** Nearly every group is wholly on one node or on none, which is quick to see. */
function isSettled(pods: Iterable<Pod>, view: View): boolean {
  const seats = new Set<string | undefined>();
  for (const pod of pods) if (pod.records.move || seats.add(view.seatOf(pod)).size > 1) return false;
  return true;
}

function findingFor(group: Group, view: View, rule: Rule): Finding | undefined {
  const { home } = group;
  if (home === undefined) return undefined;
  const remedy = (now: View): Remedy => remedyFor(new Group(group.key, now), now, rule);
  const common = { key: `group/${group.key}`, remedy };
  const [stray] = outside(group, home, view);
  if (stray) {
    const message = `Group ${group.name} is split: ${stray.name} is not on ${group.describe(home)}`;
    return { ...common, reason: group.move ? 'group-move' : 'group-split', pod: stray, message };
  }
  const waiting = movers(group, view, rule);
  if (!waiting[0] || fitIn(home, waiting, group, view, rule)) return undefined;
  const message = `${waiting[0].name} cannot join group ${group.name} on ${group.describe(home)}`;
  return { ...common, reason: 'group-move', pod: waiting[0], message };
}

/** The waiting members that a group may move for. A rollout never moves a group, and nor does a pod that waits for a task. */
function movers(group: Group, view: View, rule: Rule): Pod[] {
  return unplaced(group, view).filter(
    (pod) =>
      !isSurge(pod, group) &&
      !view.rules.some((other) => other !== rule && other.constrain?.(pod, view)?.kind === 'wait'),
  );
}

function remedyFor(group: Group, view: View, rule: Rule): Remedy {
  const finding = findingFor(group, view, rule);
  if (!finding) return {};
  const waiting = movers(group, view, rule);
  const pinned = new Map<string, string>();
  // Such a member cannot be moved, and a bad key must not cause the others to be moved to it.
  const flawed = group.members.filter((pod) => problemsOf(pod).length > 0);
  const works = (domain: string, guests: readonly Pod[]): boolean => {
    const leaving = outside(group, domain, view);
    const reasons = (leaving.length > 0 ? [...leaving, ...flawed] : []).flatMap((pod) =>
      anchorOf(pod) === undefined ? [] : [[pod.name, anchorOf(pod) ?? ''] as const],
    );
    for (const [name, reason] of reasons) pinned.set(name, reason);
    return reasons.length === 0 && fitIn(domain, [...guests, ...leaving], group, view, rule);
  };
  const near = [...new Set([group.move?.domain ?? [], group.occupied()].flat())];
  const target =
    near.find((domain) => works(domain, waiting)) ??
    bestDomains(finding.pod, group, view).find((domain) => works(domain, waiting)) ??
    // A member that fits nowhere is no reason to leave the others apart.
    (finding.reason === 'group-split' ? near.find((domain) => works(domain, [])) : undefined);
  if (target === undefined) return { actions: giveUp(group, finding, pinned) };

  const why = `group ${group.name} comes together on ${group.describe(target)}`;
  const victims = outside(group, target, view);
  const carrier = waiting[0] ?? group.members.find((pod) => group.domainOfMember(pod) === target);
  // No member would be left to carry the record. So the strays go first, and their replacements move the rest.
  if (!carrier) {
    const strays = outside(group, group.home, view);
    return { evictions: [{ victims: strays, later: victims.filter((pod) => !strays.includes(pod)), why }] };
  }
  const marks = group.move?.domain === target ? [] : [recordMove(group, carrier, target)];
  return victims.length > 0 ? { evictions: [{ victims, why, record: marks }] } : { actions: marks };
}

/** The domains with a node that the pod's selectors and tolerations allow, best first. */
function bestDomains(pod: Pod, group: Group, view: View): string[] {
  const sites = [...view.allSites()].filter(
    ({ node }) => matchesNode(pod.needs, node) && toleratesNode(pod.needs, node),
  );
  const others = group.members.filter((member) => member !== pod);
  return [
    ...new Set([...ranked(sites, rankerOf(pod, others, view))].flatMap(({ node }) => group.domainOf(node) ?? [])),
  ];
}

function giveUp(group: Group, { pod, message }: Finding, pinned: ReadonlyMap<string, string>): Action[] {
  const causes = [...pinned].slice(0, 3).map(([name, reason]) => `${name} cannot be evicted: ${reason}`);
  const cause = causes.join('; ') || `no ${group.topologyKey ?? 'node'} fits the whole group`;
  return [warn(pod, 'CannotRepair', `${message}. Nothing is evicted: ${cause}`), ...forgetMove(group)];
}

export function recordMove({ move }: Group, carrier: Pod, domain: string): Action {
  return {
    kind: 'mark',
    target: carrier,
    annotations: record('move', { domain, sequence: (move?.sequence ?? 0) + 1 }),
  };
}

export function forgetMove({ members }: Group): Action[] {
  return members
    .filter(({ records }) => records.move)
    .map((target) => ({ kind: 'mark', target, annotations: erase('move') }));
}

export function isMoveComplete(group: Group, view: View): boolean {
  const arrived = group.members.every(({ records, nodeName }) => !records.move || nodeName !== undefined);
  return arrived && outside(group, group.move?.domain, view).length === 0;
}
