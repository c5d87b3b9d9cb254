// The fewest pods to move off one node so that a waiter fits there. Sets of one pod are tried on every node, then sets
// of two, and so on, so the first plan that is found is a shortest one.
import type { Assignment } from '../../cache/cluster.js';
import { groupBy, idOf } from '../../cache/indexes.js';
import { weightOf } from '../../cache/needs.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { byAge, isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { matchesNode, nodeMisfit, toleratesNode } from '../../fit/node-fit.js';
import { hasFreeSlot } from '../../fit/slots.js';
import { volumeCheck } from '../../fit/volumes.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isLeaving } from '../../lifecycle/eviction.js';
import { plan, QUICK, SHORTLIST, type PlanOptions } from '../../planner/planner.js';
import { footprintOf } from '../../planner/signature.js';
import { fewestFor, lacksOf, resourcesOf, without, type Lack } from './amounts.js';
import { NAME } from './config.js';
import { nodesInUse, withoutPlans } from './kept.js';
import { Mobility, ownerOf, replacementFor } from './movable.js';
import { plansOf } from './record.js';

export const MOST_MOVES = 20;
/** In the planner's steps, for all the plans that are asked of one search. */
export const EFFORT = 1_000_000;
/** What it costs to set up a question to the planner, for each pod in it. */
const STEPS_PER_POD = 50;

export interface Clearing {
  readonly node: string;
  /** The running pods, each with the node for its replacement. */
  readonly moves: readonly Assignment[];
}

/** A node on which the sums allow a plan. */
interface Candidate {
  readonly name: string;
  readonly lacks: readonly Lack[];
  /** Interchangeable pods are next to each other, and those that matter least come first. */
  readonly pods: readonly Pod[];
  readonly fewest: number;
  /** Whether the waiter would fit if all of them left. Unset until that is asked. */
  isWorthwhile?: boolean;
}

/** Whether a pod may join those that are chosen already. */
export type Restriction = (pod: Pod, chosen: readonly Pod[]) => boolean;

/** The same for running pods of which either could be moved in place of the other. */
function twinsOf(pod: Pod): string {
  return `${footprintOf(pod)} ${idOf(pod.labels)} ${ownerOf(pod)} ${pod.ready}`;
}

export class Search {
  /** For each reason, the number of pods that it keeps on nodes which the waiter could use. */
  readonly obstacles = new Map<string, number>();
  private readonly budget = { left: EFFORT };
  private readonly view: View;
  private readonly mobility: Mobility;
  /** Those that no other waiter's plan uses. */
  private readonly nodes: NodeInfo[] = [];
  private readonly destinations = new Map<string, NodeInfo[]>();
  private candidates: Candidate[] | undefined;
  private plannerGaveUp = false;

  constructor(
    private readonly waiter: Pod,
    view: View,
  ) {
    this.view = withoutPlans(view);
    this.mobility = new Mobility(waiter, view);
    const inUse = nodesInUse(plansOf(view.cluster).filter((other) => other.waiter.uid !== waiter.uid));
    for (const info of view.nodeInfos())
      if (!inUse.has(info.name) && info.node.notReadySince === undefined) this.nodes.push(info);
  }

  /** Whether it has reached a limit, so that there may be a plan which it did not find. */
  get gaveUp(): boolean {
    return this.budget.left <= 0 || this.plannerGaveUp;
  }

  *shortest(allows: Restriction = () => true): Work<Clearing | undefined> {
    this.candidates ??= yield* this.findCandidates();
    for (let size = 1; size <= MOST_MOVES; size++) {
      for (const candidate of this.candidates) {
        if (this.budget.left <= 0) return undefined;
        if (size < candidate.fewest || size > candidate.pods.length) continue;
        candidate.isWorthwhile ??= yield* this.fitsWithout(candidate.pods, candidate.name);
        const found = candidate.isWorthwhile && (yield* this.choose(candidate, size, [], candidate, allows));
        if (found) return found;
      }
    }
    return undefined;
  }

  /** Where the replacements would go, if the waiter takes the node and all of them fit elsewhere. */
  *check(node: string, replacements: readonly Pod[], leaving = replacements): Work<readonly Assignment[] | undefined> {
    if (!(yield* this.fitsWithout(leaving, node))) return undefined;
    const later = this.view.fork();
    for (const pod of [...leaving, ...replacements]) later.forget(pod);
    const elsewhere = new Map<Pod, NodeInfo[]>();
    for (const alike of groupBy(replacements, twinsOf).values()) {
      const all = yield* this.destinationsOf(alike[0]);
      const others = all.filter(({ name }) => name !== node);
      this.budget.left -= all.length;
      for (const pod of alike) elsewhere.set(pod, others);
    }
    later.assume(this.waiter, node);
    const assignments = yield* this.ask(replacements, later, {
      among: (pod) => elsewhere.get(pod),
      shortlist: SHORTLIST,
    });
    if (!assignments) return undefined;
    // The replacements mostly come first, and where they go can bear on the waiter's topology spread.
    later.forget(this.waiter);
    for (const { pod, node: to } of assignments) later.assume(pod, to);
    return (yield* this.ask([this.waiter], later, { among: () => [{ name: node }] })) && assignments;
  }

  private *findCandidates(): Work<Candidate[]> {
    const { waiter, view } = this;
    const resources = resourcesOf(waiter, view);
    // Moves free nothing in sum, so this ends the search at once in a cluster that is simply full.
    for (const resource of resources) {
      const free = this.nodes.reduce((sum, info) => sum + Math.max(0, resource.freeOn(info)), 0);
      if (free < resource.takenBy(waiter)) return [];
      yield;
    }
    const candidates: Candidate[] = [];
    for (const info of this.nodes) {
      if ((this.budget.left -= weightOf(waiter.needs)) <= 0) break;
      yield;
      if (!toleratesNode(waiter.needs, info.node) || !matchesNode(waiter.needs, info.node)) continue;
      const [all, lacks] = [[...info.pods.values()], lacksOf(waiter, info, resources)];
      this.budget.left -= all.length;
      // The room of a pod that is leaving may be meant for another waiter.
      if (fewestFor(lacks, all) > MOST_MOVES || all.some((pod) => isLeaving(pod, view.now))) continue;
      const movable = all
        .filter((pod) => this.mayMove(pod))
        .sort((a, b) => a.priority - b.priority || Number(a.ready) - Number(b.ready) || byAge(b, a));
      const pods = [...groupBy(movable, twinsOf).values()].flat();
      const fewest = fewestFor(lacks, pods);
      if (fewest <= MOST_MOVES) candidates.push({ name: info.name, lacks, pods, fewest });
    }
    return candidates;
  }

  private mayMove(pod: Pod): boolean {
    const { mobility, obstacles } = this;
    const reason = mobility.whyFixed(pod) ?? (mobility.isCoolingDown(pod) && 'its workload was moved not long ago');
    if (reason && isAlive(pod)) obstacles.set(reason, (obstacles.get(reason) ?? 0) + 1);
    return !reason;
  }

  /** Adds pods from `rest` to those chosen, depth first, until there are `size` that make a plan. */
  private *choose(
    candidate: Candidate,
    size: number,
    chosen: readonly Pod[],
    rest: Pick<Candidate, 'pods' | 'lacks'>,
    allows: Restriction,
  ): Work<Clearing | undefined> {
    const node = candidate.name;
    if (chosen.length === size) {
      const replacements = chosen.map((pod) => replacementFor(pod, this.view.now));
      const assignments = rest.lacks.length === 0 && (yield* this.check(node, replacements));
      if (!assignments) return undefined;
      return { node, moves: chosen.map((pod, index) => ({ pod, node: assignments[index]?.node ?? '' })) };
    }
    const wanted = size - chosen.length;
    let lastKind: string | undefined;
    for (const [index, pod] of rest.pods.entries()) {
      // To leave a pod out and take its twin would give the same plan again.
      if (lastKind === (lastKind = twinsOf(pod))) continue;
      const left = rest.pods.slice(index);
      this.budget.left -= left.length + chosen.length;
      if (this.budget.left <= 0 || left.length < wanted || fewestFor(rest.lacks, left) > wanted) break;
      yield;
      if (!allows(pod, chosen) || !this.mobility.leavesReplicas([...chosen, pod])) continue;
      if (!(yield* this.destinationsOf(pod)).some(({ name }) => name !== node)) continue;
      const next = { pods: left.slice(1), lacks: without(pod, rest.lacks) };
      const found = yield* this.choose(candidate, size, [...chosen, pod], next, allows);
      if (found) return found;
    }
    return undefined;
  }

  /** The nodes that have room for such a pod as they are. The planner has the last word. */
  private *destinationsOf(pod: Pod): Work<NodeInfo[]> {
    const { needs, takesSlot } = pod;
    const key = footprintOf(pod);
    const known = this.destinations.get(key);
    if (known) return known;
    const found: NodeInfo[] = [];
    const volumes = volumeCheck(pod, this.view);
    for (const info of this.nodes) {
      if ((this.budget.left -= weightOf(needs)) <= 0) break;
      if (!(nodeMisfit(needs, info) ?? volumes(info)) && (!takesSlot || hasFreeSlot(info, this.view))) found.push(info);
      yield;
    }
    this.destinations.set(key, found);
    return found;
  }

  private *fitsWithout(pods: readonly Pod[], name: string): Work<boolean> {
    const later = this.view.fork();
    for (const pod of pods) later.forget(pod);
    this.budget.left -= pods.length;
    return (yield* this.ask([this.waiter], later, { among: () => [{ name }] })) !== undefined;
  }

  /** This plugin's own filter is left out, since `nodes` has none that it would refuse. */
  private *ask(pods: readonly Pod[], view: View, options: PlanOptions): Work<readonly Assignment[] | undefined> {
    const { budget } = this;
    budget.left -= STEPS_PER_POD * pods.length;
    const outcome = yield* plan(pods, view, { ...options, except: NAME, forEviction: true, effort: 4 * QUICK, budget });
    this.plannerGaveUp ||= outcome.kind === 'unfit' && outcome.gaveUp;
    return outcome.kind === 'placement' ? outcome.assignments : undefined;
  }
}

/** The most searches that are made for one waiter. */
const MOST_CHOICES = 8;

/**
 * The shortest plan, and then others in case a disruption budget refuses it: one that takes a single pod of each
 * workload, and some that leave out the workloads of earlier plans.
 */
export function* choicesOf(search: Search): Work<Clearing[]> {
  const choices = new Map<string, Clearing>();
  const queue: { readonly spared: readonly string[]; readonly singly: boolean }[] = [{ spared: [], singly: false }];
  for (const [index, { spared, singly }] of queue.entries()) {
    if (index === MOST_CHOICES) break;
    const found = yield* search.shortest(
      (pod, chosen) =>
        !spared.includes(workloadOf(pod)) && !(singly && chosen.some((other) => workloadOf(other) === workloadOf(pod))),
    );
    const key = found?.moves.map(({ pod }) => pod.uid).join();
    if (!found || key === undefined || choices.has(key)) continue;
    choices.set(key, found);
    const workloads = new Set(found.moves.map(({ pod }) => workloadOf(pod)));
    if (workloads.size < found.moves.length) queue.push({ spared, singly: true });
    for (const workload of workloads) queue.push({ spared: [...spared, workload], singly });
  }
  return [...choices.values()].sort((a, b) => a.moves.length - b.moves.length);
}
