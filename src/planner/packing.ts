// Fitting several pods onto a given set of nodes. The planner chooses the set.
import { weightOf } from '../cache/needs.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { NodeRef } from '../cache/snapshot.js';
import type { Counts } from '../fit/affinity.js';
import { misfitOf, sureMisfitOf, type FitCheck } from '../fit/fit.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { isSureOf } from './filter.js';
import type { Member } from './question.js';
import { byRank, NodePool, rankOf } from './ranking.js';

/** The looks at nodes that backtracking may take on one set of nodes. */
const BACKTRACK_LOOKS = 30_000;
/** A search offers to pause after this many steps. */
const STEPS_PER_PAUSE = 500;
/** What it costs to place a pod and take it back. A search in the background can afford to leave that out. */
const STEPS_PER_UNDO = 40;

/** What `Filter.isSure` is taken to cost. */
const STEPS_PER_STRICT_CHECK = 200;

export interface PackOptions {
  /** kube-scheduler has passed these nodes for this pod, which may use no others. */
  readonly offered?: { readonly pod: Pod; readonly nodes: readonly NodeRef[] } | undefined;
  /** How many nodes to compare for a pod that states no preference. By default the first that fits is taken. */
  readonly shortlist?: number;
  readonly counts?: Counts;
  /** A pod is to be evicted for this plan, so a node counts only if Berth is sure of its storage and devices too. */
  readonly forEviction?: boolean;
}

/** Members of one shape, with the nodes to try for them. */
export interface Run {
  readonly members: readonly [Member, ...Member[]];
  readonly nodes: () => Iterable<NodeRef>;
}

/** The nodes that fit one member, best first. */
export interface Candidates {
  take(): Work<NodeInfo | undefined>;
  /** Returns a node that was taken and has changed since. */
  put(info: NodeInfo): void;
}

/** Places pods in a draft of the view, and counts what that costs. */
export class Packer {
  readonly draft: View;
  looks = 0;
  /** A look at a node is one step for an ordinary pod, and more for one with large selectors. */
  steps = 0;
  private pauseAt = STEPS_PER_PAUSE;
  /** Whether affinity or topology spread has refused a node. */
  dependsOnPods = false;
  /** Whether backtracking has stopped at its limit. */
  gaveUp = false;
  private readonly checks = new Map<Member, { misfit: FitCheck; rejected: ((node: string) => boolean) | undefined }>();

  constructor(
    private readonly view: View,
    private readonly options: PackOptions,
    private readonly effort: number,
    /** The search may take this many looks, however many steps they are. */
    private readonly leastLooks: number,
  ) {
    this.draft = view.fork();
  }

  get spent(): boolean {
    return this.steps > this.effort && this.looks > this.leastLooks;
  }

  count(looks: number, weight = 1): void {
    this.looks += looks;
    this.steps += looks * weight;
  }

  /** The nodes that fit the member, best first. `followers` will have to go near it, so their preferences count too. */
  pool(member: Member, nodes: Iterable<NodeRef>, followers: readonly Pod[] = [], atLeast = 1): Candidates {
    const { shortlist } = this.options;
    const { pod, filters } = member;
    const compareAllNodes =
      filters.prefer !== undefined ||
      filters.filters.some((filter) => filter.compareAllNodes) ||
      [pod, ...followers].some(({ needs }) => needs.hasPreferences);
    const rank = shortlist === undefined ? () => 0 : rankOf(pod, followers, this.view);
    const batchSize = compareAllNodes && shortlist !== undefined ? Infinity : Math.max(shortlist ?? 0, atLeast);
    const preferring = (info: NodeInfo): number => (info.name === filters.prefer ? Infinity : rank(info));
    const order = filters.prefer === undefined ? rank : preferring;
    const choosers = [pod, ...followers].filter(
      ({ needs }) => shortlist !== undefined && needs.preferredNodes.length > 0,
    );
    const rankSteps = choosers.reduce((sum, { needs }) => sum + weightOf(needs) - 1, 0);
    // Where all nodes are ranked anyway, and that is cheap, only the best need be filtered.
    const ranksFirst =
      batchSize === Infinity &&
      choosers.length === 0 &&
      (pod === this.options.offered?.pod || (pod.takesSlot && atLeast === 1));
    const models = filters.prefer === undefined ? filters.filters.find((filter) => filter.models)?.models : undefined;
    const look = (info: NodeInfo): number => {
      this.count(1);
      return order(info);
    };
    const source = ranksFirst ? byRank(this.draft.nodeInfos(nodes), look, models) : nodes[Symbol.iterator]();
    const ranked = new NodePool(order);
    const refill = (): Work<NodeInfo | undefined> =>
      this.refill(ranked, this.fitting(member, source, ranksFirst ? 1 : batchSize), rankSteps);
    return {
      put: ranked.put.bind(ranked),
      *take() {
        return ranked.take() ?? (yield* refill());
      },
    };
  }

  /** Places every member, or none. `hopeless` is a run that does not fit its nodes even alone. */
  *pack(runs: readonly Run[]): Work<'placed' | 'failed' | { readonly hopeless: Run }> {
    const stuck = yield* this.greedily(runs);
    if (!stuck) return 'placed';
    this.undo(runs);
    if (this.spent) return 'failed';
    // A pod with affinity may need another to be placed first.
    const independent = stuck.members[0].pod.needs.affinity.length === 0;
    const hopeless =
      runs.length === 1 ? independent || stuck.members.length === 1 : independent && !(yield* this.placeRun(stuck));
    this.undo([stuck]);
    if (hopeless) return { hopeless: stuck };
    return (yield* this.backtrack(runs)) ? 'placed' : 'failed';
  }

  /** Whether the run's members have no node even for one of them, as far as the effort reaches. */
  *fitsNowhere({ members: [member], nodes }: Run): Work<boolean> {
    if (member.pod.needs.affinity.length > 0) return false;
    return (yield* this.fitting(member, nodes()[Symbol.iterator](), 1)).length === 0;
  }

  undo(runs: readonly Run[]): void {
    for (const { members } of runs) for (const { pod } of members) this.takeBack(pod);
  }

  private takeBack(pod: Pod): void {
    if (this.leastLooks === 0 && this.draft.nodeOf(pod) !== undefined) this.steps += STEPS_PER_UNDO;
    this.draft.forget(pod);
  }

  /** Gives each member the best node that is left. Returns the run that it got stuck in. */
  private *greedily(runs: readonly Run[]): Work<Run | undefined> {
    const deferred: Run[] = [];
    for (const run of runs) {
      if (yield* this.placeRun(run)) continue;
      if (run.members[0].pod.needs.affinity.length === 0) return run;
      deferred.push(run);
    }
    for (const run of deferred) if (!(yield* this.placeRun(run))) return run;
    return undefined;
  }

  /** One pool serves the whole run, so a node that is full is looked at once, and not once for each member. */
  private *placeRun({ members, nodes }: Run): Work<boolean> {
    let pool: Candidates | undefined;
    for (const [index, member] of members.entries()) {
      if (this.draft.nodeOf(member.pod) !== undefined) continue;
      let info = pool && (yield* this.next(member, pool));
      // A node that was dropped for another pod's labels, or for spreading, may do for this one.
      info ??= yield* this.next(member, (pool = this.pool(member, nodes(), [], members.length - index)));
      if (!info || this.spent) return false;
      this.draft.assume(member.pod, info.name);
      if (index + 1 < members.length) pool?.put(this.draft.nodeInfo(info.name) ?? info);
      yield;
    }
    return true;
  }

  private *next(member: Member, pool: Candidates): Work<NodeInfo | undefined> {
    for (let taken = yield* pool.take(); taken && !this.spent; taken = yield* pool.take()) {
      if (this.fits(member, taken)) return taken;
      if (this.isPauseDue()) yield;
    }
    return undefined;
  }

  /** Tries every way, depth first. Members of one shape are interchangeable, so they take their nodes in order. */
  private *backtrack(runs: readonly Run[]): Work<boolean> {
    const limit = this.looks + BACKTRACK_LOOKS;
    const frames = runs.flatMap(({ members, nodes }) => {
      const list = this.spent ? [] : [...nodes()];
      this.count(list.length);
      return members.map((member, index) => ({
        member,
        list,
        follows: index > 0 && member.pod.needs.spread.length === 0,
        at: -1,
      }));
    });
    let depth = 0;
    for (let frame = frames[0]; frame; frame = frames[depth]) {
      this.takeBack(frame.member.pod);
      let node = frame.list[++frame.at];
      while (node && !this.spent && !this.fits(frame.member, node)) {
        node = frame.list[++frame.at];
        if (this.isPauseDue()) yield;
      }
      if (this.spent || this.looks > limit) {
        this.gaveUp = true;
        break;
      }
      if (node) this.draft.assume(frame.member.pod, node.name);
      depth += node ? 1 : -1;
      const next = frames[depth];
      if (node && next) next.at = next.follows ? frame.at - 1 : -1;
      this.count(1);
      yield;
    }
    if (depth < frames.length) this.undo(runs);
    return depth === frames.length;
  }

  /** Ranks a batch of nodes, and takes the best. Of equals, the one that was read first is taken first. */
  private *refill(ranked: NodePool, batch: Work<NodeInfo[]>, rankSteps: number): Work<NodeInfo | undefined> {
    for (const info of (yield* batch).reverse()) {
      if (this.spent) return undefined;
      ranked.put(info);
      this.steps += rankSteps;
      if (this.isPauseDue()) yield;
    }
    return ranked.take();
  }

  /** Reads on until so many nodes fit the member, or the effort is spent. */
  private *fitting(member: Member, nodes: Iterator<NodeRef>, most: number): Work<NodeInfo[]> {
    const found: NodeInfo[] = [];
    while (found.length < most && !this.spent) {
      const next = nodes.next();
      if (next.done) break;
      const info = this.fits(member, next.value);
      if (info) found.push(info);
      if (this.isPauseDue()) yield;
    }
    return found;
  }

  private isPauseDue(): boolean {
    if (this.steps < this.pauseAt) return false;
    this.pauseAt = this.steps + STEPS_PER_PAUSE;
    return true;
  }

  /** The node as it is in the draft, if the member fits it. */
  private fits(member: Member, { name }: NodeRef): NodeInfo | undefined {
    const { pod, filters } = member;
    const isOffered = pod === this.options.offered?.pod;
    this.count(1, isOffered ? 1 : weightOf(pod.needs));
    const info = this.draft.nodeInfo(name);
    if (!info || !filters.allows(info)) return undefined;
    if (isOffered) return info;
    let check = this.checks.get(member);
    if (!check) {
      const misfit = (this.options.forEviction ? sureMisfitOf : misfitOf)(pod, this.draft, this.options.counts);
      check = { misfit, rejected: this.draft.rejectedByScheduler(pod) };
      this.checks.set(member, check);
    }
    const misfit = check.misfit(info);
    this.dependsOnPods ||= misfit?.kind === 'pods';
    if (misfit || check.rejected?.(name)) return undefined;
    if (!this.options.forEviction) return info;
    if (filters.filters.some(({ isSure }) => isSure)) this.steps += STEPS_PER_STRICT_CHECK;
    return isSureOf(pod, filters, info, this.draft) ? info : undefined;
  }
}
