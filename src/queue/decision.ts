// The answers to kube-scheduler's filter and preempt calls.
import type { Preemption } from '../api/hooks.js';
import type { Assignment } from '../cache/cluster.js';
import { weightOf } from '../cache/needs.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { shortage } from '../fit/node-fit.js';
import { hasUnboundVolume } from '../fit/volumes.js';
import type { View } from '../framework/plugin.js';
import { finish, type Work } from '../framework/work.js';
import { isLeaving } from '../lifecycle/eviction.js';
import { answer, plan, planQuickly, QUICK, SHORTLIST } from '../planner/planner.js';
import { reasonOf, standingOf, type Standing } from '../planner/pod-group.js';
import { ask } from '../planner/question.js';
import { preferenceFor } from '../planner/ranking.js';
import { LARGE_GROUP } from './searches.js';

/** The planner's steps that a filter call may spend to learn whether the rest of a group fits, if the pod takes one node. */
const STEPS_PER_CHOICE = 200;
/** The same limit for all the nodes of one call together. */
const STEPS_FOR_CHOICES = 10_000;

export type FilterAnswer =
  /** `gaveUp` is for a search that reached its limit. */
  | { readonly kind: 'reject'; readonly gaveUp?: boolean }
  /** kube-scheduler chooses among these nodes. `contested` means that its choice bears on where other pods may go. */
  | { readonly kind: 'choice'; readonly nodes: readonly string[]; readonly contested: boolean }
  /** The pod's own assignment comes first, then those of the other members that had no node. */
  | { readonly kind: 'assign'; readonly assignments: readonly [Assignment, ...Assignment[]] };

const REJECT: FilterAnswer = { kind: 'reject' };

/**
 * Which of the offered nodes the pod may take. They have passed kube-scheduler's own filters. `own` is the node that
 * was planned for the pod, if any, and the entries ahead of it in the queue must have theirs in the view.
 */
export function decide(
  { view, verdict, group }: Standing,
  offered: readonly string[],
  own: string | undefined,
): FilterAnswer {
  if (verdict.kind === 'wait' || group.unplaced.length > LARGE_GROUP) return REJECT;
  const { lead: pod, members, unplaced } = group;
  const contested = verdict.contested || members.length > 1 || pod.takesSlot;
  const isAllowed = (name: string): boolean => {
    const info = view.nodeInfo(name);
    return info !== undefined && verdict.allows(info);
  };
  // kube-scheduler ties an unbound volume to the node it chose before it calls bind, too early for Berth to refuse that node.
  const mayChoose = pod.needs.hasPreferences && offered.length > 1 && !hasUnboundVolume(pod, view.cluster);
  const leaveChoice =
    !contested || (mayChoose && !(offered.includes(verdict.prefer ?? '') && isAllowed(verdict.prefer ?? '')));
  if (unplaced.length === 1 && leaveChoice) {
    const nodes = offered.filter(isAllowed);
    return nodes.length > 0 ? { kind: 'choice', nodes, contested } : REJECT;
  }
  if (unplaced.length === 1 && own !== undefined && offered.includes(own) && isAllowed(own)) {
    return { kind: 'assign', assignments: [{ pod, node: own }] };
  }
  const nodes = offered.map((name) => ({ name }));
  const outcome = planQuickly(unplaced, view, { offered: { pod, nodes }, shortlist: SHORTLIST });
  const [chosen, ...others] = outcome.kind === 'placement' ? outcome.assignments : [];
  if (!chosen) return { kind: 'reject', gaveUp: outcome.kind === 'unfit' && outcome.gaveUp };
  const workable = leaveChoice ? workableNodes(group, [...view.nodeInfos(nodes)], view) : [];
  return workable.length > 1
    ? { kind: 'choice', nodes: workable, contested }
    : { kind: 'assign', assignments: [chosen, ...others] };
}

/**
 * The nodes for the group's lead (the pod in the call) with which the other members fit too. kube-scheduler scores only
 * the lead, so the members' preferences narrow the choice here. The nodes are tried best first and share one budget, so
 * a costly group gets fewer nodes, or none.
 */
function workableNodes({ lead: pod, unplaced }: Standing['group'], nodes: readonly NodeInfo[], view: View): string[] {
  const pods = unplaced.some((other) => other !== pod && other.needs.preferredNodes.length > 0) ? unplaced : [];
  const rankSteps = [pod, ...pods].reduce(
    (sum, { needs }) => sum + (needs.preferredNodes.length > 0 ? weightOf(needs) : 0),
    0,
  );
  if (nodes.length * rankSteps > 4 * QUICK) return [];
  const budget = { left: STEPS_FOR_CHOICES };
  const question = finish(ask(unplaced, view, { offered: pod }));
  if (question.kind === 'member') return [];
  const best = nodes
    .map((info) => ({ info, points: preferenceFor(pods, info), own: preferenceFor([pod], info) }))
    .sort((a, b) => b.points - a.points || b.own - a.own)
    .slice(0, Math.ceil((4 * SHORTLIST) / unplaced.length))
    .filter(({ info }) => {
      const options = { offered: { pod, nodes: [info] }, effort: STEPS_PER_CHOICE, budget };
      return budget.left > 0 && finish(answer(question, options)).kind === 'placement';
    });
  return best.filter(({ points }) => points === best[0]?.points).map(({ info }) => info.name);
}

/** The reason that the pod is given while it has no node, short of what only a search would find. */
export function whyWaiting(pod: Pod, view: View): string {
  const standing = standingOf(pod, view);
  const asked = finish(ask(standing.group.unplaced, standing.view));
  return reasonOf(standing, asked.kind === 'member' ? asked : undefined);
}

/** Whether the plugins would let the pod onto the node once the victims are gone. */
export function* allowsPreemption(pod: Pod, { node, victims }: Preemption, base: View): Work<boolean> {
  const later = base.fork();
  const pods = victims.flatMap((uid) => later.cluster.pods.get(uid) ?? []);
  if (pods.length < victims.length) return false;
  // kube-scheduler would wait for a victim that is stuck terminating, and preempt nowhere else.
  if (pods.some((victim) => victim.deletesAt !== undefined && !isLeaving(victim, base.now))) return false;
  if (later.plugins.some((plugin) => plugin.eviction?.veto?.(pod, pods, later))) return false;
  for (const victim of pods) later.forget(victim);
  later.forget(pod);
  const outcome = yield* plan([pod], later, { offered: { pod, nodes: [{ name: node }] } });
  return outcome.kind === 'placement';
}

/** Splits rejected nodes by whether kube-scheduler's preemption could help there. */
export function sortRejected(
  { view, verdict, group }: Standing,
  nodes: Iterable<string>,
): { resolvable: string[]; unresolvable: string[] } {
  const sorted = { resolvable: [] as string[], unresolvable: [] as string[] };
  for (const name of nodes) {
    const info = view.nodeInfo(name);
    const lacksRoom = info && verdict.kind === 'nodes' && shortage(group.lead.needs, info) && verdict.allows(info);
    sorted[lacksRoom ? 'resolvable' : 'unresolvable'].push(name);
  }
  return sorted;
}
