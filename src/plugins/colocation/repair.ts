// Bringing a group together again: after a split, or when a member cannot return to the others.
import { isOtherRevision, type Pod } from '../../cache/pod.js';
import { warn, type Action } from '../../framework/actions.js';
import type { Finding, Remedy, View } from '../../framework/plugin.js';
import { finish, type Work } from '../../framework/work.js';
import { afterTerminations, isLeaving, whyImmovable } from '../../lifecycle/eviction.js';
import { preFilter } from '../../planner/filter.js';
import { FailedSearches, stampOf, unfitFor, type Fits } from '../../planner/hints.js';
import { plan, QUICK, type Outcome, type PlanOptions } from '../../planner/planner.js';
import { groupOf, type Group } from './group.js';
import { byGroup, groupKeyOf, membershipOf, moveRecord } from './keys.js';

export const NAME = 'colocation';
export const REASONS = ['group-split', 'group-move'];

const failedJoins = new FailedSearches();

function outside(group: Group, domain: string | undefined, view: View): Pod[] {
  // A pod whose node is gone is on its way out already.
  return group.bound.filter((pod) => view.nodeInfoOf(pod) && group.domainOfMember(pod) !== domain);
}

/** Where these members would go, once they and any terminating pods have made room. */
function replan(pods: readonly Pod[], base: View, options: PlanOptions): Work<Outcome> {
  const view = afterTerminations(base);
  for (const pod of pods) view.forget(pod);
  // This plugin's own filter would send the pods to where the group is now.
  return plan(pods, view, { ...options, except: NAME });
}

function* fitIn(domain: string, pods: readonly Pod[], group: Group, view: View, forEviction: boolean): Work<Fits> {
  const nodes = [...group.nodesIn(domain)];
  const outcome = yield* replan(pods, view, {
    among: () => nodes,
    effort: QUICK + 20 * pods.length,
    forEviction,
  });
  return outcome.kind === 'unfit' && outcome.gaveUp ? undefined : outcome.kind === 'placement';
}

/** Where the group was, if a rollout has replaced all its members at once and the new ones will fit there. */
export function rolloutHome(group: Group, view: View): string | undefined {
  if (group.leaving.length === 0) return undefined;
  return view.memo(`rollout ${group.id}`, () => {
    const revisions = [...new Map(group.placeable.map((pod) => [pod.controller?.uid, pod])).values()];
    const predecessor = group.leaving.find(
      (old) => isLeaving(old, view.now) && revisions.some((pod) => isOtherRevision(pod, old)),
    );
    const domain = predecessor && group.domainOfMember(predecessor);
    return domain !== undefined && finish(fitIn(domain, group.placeable, group, view, false)) !== false
      ? domain
      : undefined;
  });
}

/** An offer to pause costs more than a look at a settled group. */
const GROUPS_PER_PAUSE = 50;

export function* findFaults(view: View): Work<Finding[]> {
  const findings: Finding[] = [];
  let passed = 0;
  for (const [key, pods] of [...byGroup(view.cluster).entries()]) {
    if (isSettled(pods, view)) {
      if (++passed % GROUPS_PER_PAUSE === 0) yield;
      continue;
    }
    const finding = yield* findingFor(groupOf(key, view), view, failedJoins);
    if (finding) findings.push(finding);
    yield;
  }
  return findings;
}

/** Nearly every group is wholly on one node or on none, which is quick to see. */
function isSettled(pods: Iterable<Pod>, view: View): boolean {
  const nodes = new Set<string | undefined>();
  for (const pod of pods) if (membershipOf(pod)?.move || nodes.add(view.nodeOf(pod)).size > 1) return false;
  return true;
}

function* findingFor(group: Group, view: View, failed = new FailedSearches()): Work<Finding | undefined> {
  const { home, id } = group;
  if (home === undefined) return undefined;
  const stamp = yield* stampOf(group.members, view, NAME);
  const common = {
    stamp,
    key: `group/${id}`,
    concerns: (pod: Pod) => groupKeyOf(pod) === id,
    remedy: (now: View) => remedyFor(groupOf(id, now), now),
  };
  const [stray] = outside(group, home, view);
  if (stray) {
    const message = `Group ${group.name} is split: ${stray.name} is not on ${group.describe(home)}`;
    return { ...common, reason: group.move ? 'group-move' : 'group-split', pod: stray, message };
  }
  const waiting = movers(group, view);
  if (!waiting[0]) return undefined;
  if ((yield* failed.run(waiting, stamp, view, fitIn(home, waiting, group, view, false))) !== false) return undefined;
  const message = `${waiting[0].name} cannot join group ${group.name} on ${group.describe(home)}`;
  return { ...common, reason: 'group-move', pod: waiting[0], message };
}

/** The waiting members that a group may move for. A rollout never moves a group, and nor does a pod that waits for a task. */
function movers(group: Group, view: View): Pod[] {
  return group.placeable.filter(
    (pod) => view.nodeOf(pod) === undefined && !group.isSurge(pod) && preFilter(pod, view, NAME).kind !== 'wait',
  );
}

function* remedyFor(group: Group, view: View): Work<Remedy> {
  const unfit = unfitFor(group.members, view);
  const finding = yield* findingFor(group, view);
  if (!finding) return {};
  const waiting = movers(group, view);
  const pinned = new Map<string, string>();
  // Such a member cannot be moved, and a bad key must not cause the others to be moved to it.
  const flawed = group.members.filter(({ problems }) => problems.length > 0);
  const mayGo = (leaving: readonly Pod[]): boolean => {
    const reasons = (leaving.length > 0 ? [...leaving, ...flawed] : []).map(
      (pod) => [pod.name, whyImmovable(pod)] as const,
    );
    for (const [name, reason] of reasons) if (reason !== undefined) pinned.set(name, reason);
    return reasons.every(([, reason]) => reason === undefined);
  };
  function* nearby(guests: readonly Pod[]): Work<string | undefined> {
    for (const domain of new Set([group.move?.domain ?? [], group.occupied].flat())) {
      const leaving = outside(group, domain, view);
      if (mayGo(leaving) && (yield* fitIn(domain, [...guests, ...leaving], group, view, true))) return domain;
    }
    return undefined;
  }
  let target = yield* nearby(waiting);
  const everyone = group.bound.filter((pod) => view.nodeInfoOf(pod));
  if (target === undefined && mayGo(everyone)) {
    const outcome = yield* replan([...waiting, ...everyone], view, {
      topology: group,
      shortlist: Infinity,
      forEviction: true,
    });
    if (outcome.kind === 'unfit') unfit.restUntil = outcome.restUntil;
    const node = outcome.kind === 'placement' ? view.nodeInfo(outcome.assignments[0]?.node ?? '')?.node : undefined;
    target = node && group.domainOf(node);
  }
  // A member that fits nowhere is no reason to leave the others apart.
  if (finding.reason === 'group-split') target ??= yield* nearby([]);
  if (target === undefined) return { actions: giveUp(group, finding, pinned), unfit };

  const why = `group ${group.name} comes together on ${group.describe(target)}`;
  const victims = outside(group, target, view);
  const carrier = waiting[0] ?? group.members.find((pod) => group.domainOfMember(pod) === target);
  // No member would be left to carry the record. So the strays go first, and their replacements move the rest.
  if (!carrier) {
    const strays = new Set(outside(group, group.home, view));
    return { evictions: [{ victims: [...strays], later: victims.filter((pod) => !strays.has(pod)), why }] };
  }
  const marks = group.move?.domain === target ? [] : [recordMove(group, carrier, target)];
  return victims.length > 0 ? { evictions: [{ victims, why, record: marks }] } : { actions: marks };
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
    annotations: moveRecord.write({ domain, sequence: (move?.sequence ?? 0) + 1 }),
  };
}

export function forgetMove({ members }: Group): Action[] {
  return members
    .filter((pod) => membershipOf(pod)?.move)
    .map((target) => ({ kind: 'mark', target, annotations: moveRecord.erase() }));
}

export function isMoveComplete(group: Group, view: View): boolean {
  const arrived = group.members.every((pod) => !membershipOf(pod)?.move || pod.nodeName !== undefined);
  return arrived && outside(group, group.move?.domain, view).length === 0;
}
