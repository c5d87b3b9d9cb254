// Fitting several pods onto a given set of nodes. The planner chooses the set.
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import type { NodeRef } from '../cache/snapshot.js';
import type { Counts } from '../fit/affinity.js';
import { misfitOf, type FitCheck } from '../fit/fit.js';
import { hasStorageFor } from '../fit/storage.js';
import type { View } from './plugin.js';
import type { Member } from './question.js';
import { NodePool, rankOf } from './ranking.js';
import { first, type Work } from './work.js';

/** The steps that backtracking may spend on one set of nodes. A step is one look at one node. */
const BACKTRACK_STEPS = 30_000;

export interface PackOptions {
  /** kube-scheduler has passed these nodes for this pod, which may use no others. */
  readonly offered?: { readonly pod: Pod; readonly nodes: readonly NodeRef[] } | undefined;
  /** How many nodes to compare for a pod that states no preference. By default the first that fits is taken. */
  readonly shortlist?: number;
  readonly counts?: Counts;
  /** A pod is to be evicted for this plan, so a node counts only if Berth is sure of its storage too. */
  readonly forEviction?: boolean;
}

/** Members of one shape, with the nodes to try for them. */
export interface Run {
  readonly members: readonly [Member, ...Member[]];
  readonly nodes: () => Iterable<NodeRef>;
}

/** Places pods in a draft of the view, and counts what that costs. */
export class Packer {
  readonly draft: View;
  steps = 0;
  /** Whether affinity or topology spread has refused a node. */
  dependsOnPods = false;
  /** Whether backtracking has stopped at its limit. */
  gaveUp = false;
  private readonly checks = new Map<Member, { misfit: FitCheck; rejected: ((node: string) => boolean) | undefined }>();

  constructor(
    view: View,
    private readonly options: PackOptions,
    private readonly effort: number,
  ) {
    this.draft = view.fork();
  }

  get spent(): boolean {
    return this.steps > this.effort;
  }

  /** The nodes that fit the member, best first. `followers` will have to go near it, so their preferences count too. */
  pool(member: Member, nodes: Iterable<NodeRef>, followers: readonly Pod[] = [], atLeast = 1): NodePool {
    const { shortlist } = this.options;
    const { pod, filters } = member;
    const picky = shortlist !== undefined && [pod, ...followers].some(({ needs }) => needs.hasPreferences);
    const rank = shortlist === undefined ? () => 0 : rankOf(pod, followers, this.draft);
    const batchSize =
      picky || (shortlist !== undefined && filters.prefer !== undefined) ? Infinity : Math.max(shortlist ?? 0, atLeast);
    const preferring = (info: NodeInfo): number => (info.name === filters.prefer ? Infinity : rank(info));
    return new NodePool(this.fitting(member, nodes), filters.prefer === undefined ? rank : preferring, batchSize);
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

  /** Whether the run's members have no node even for one of them. */
  fitsNowhere({ members: [member], nodes }: Run): boolean {
    return member.pod.needs.affinity.length === 0 && !first(this.fitting(member, nodes()));
  }

  undo(runs: readonly Run[]): void {
    for (const { members } of runs) for (const { pod } of members) this.draft.forget(pod);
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
    let pool: NodePool | undefined;
    for (const [index, member] of members.entries()) {
      if (this.draft.nodeOf(member.pod) !== undefined) continue;
      let info = pool && this.next(member, pool);
      // A node that was dropped for another pod's labels, or for spreading, may do for this one.
      info ??= this.next(member, (pool = this.pool(member, nodes(), [], members.length - index)));
      if (!info || this.spent) return false;
      this.draft.assume(member.pod, info.name);
      if (index + 1 < members.length) pool?.put(this.draft.nodeInfo(info.name) ?? info);
      yield;
    }
    return true;
  }

  private next(member: Member, pool: NodePool): NodeInfo | undefined {
    for (let taken = pool.take(); taken; taken = pool.take()) if (this.fits(member, taken)) return taken;
    return undefined;
  }

  /** Tries every way, depth first. Members of one shape are interchangeable, so they take their nodes in order. */
  private *backtrack(runs: readonly Run[]): Work<boolean> {
    const limit = Math.min(this.steps + BACKTRACK_STEPS, this.effort);
    const frames = runs.flatMap(({ members, nodes }) => {
      const list = this.spent ? [] : [...nodes()];
      this.steps += list.length;
      return members.map((member, index) => ({
        member,
        list,
        follows: index > 0 && member.pod.needs.spread.length === 0,
        at: -1,
      }));
    });
    let depth = 0;
    for (let frame = frames[0]; frame; frame = frames[depth]) {
      this.draft.forget(frame.member.pod);
      let node = frame.list[++frame.at];
      while (node && !this.fits(frame.member, node)) node = frame.list[++frame.at];
      this.gaveUp ||= this.steps > limit;
      if (this.steps > limit) break;
      if (node) this.draft.assume(frame.member.pod, node.name);
      depth += node ? 1 : -1;
      const next = frames[depth];
      if (node && next) next.at = next.follows ? frame.at - 1 : -1;
      this.steps++;
      yield;
    }
    if (depth < frames.length) this.undo(runs);
    return depth === frames.length;
  }

  private *fitting(member: Member, nodes: Iterable<NodeRef>): Iterable<NodeInfo> {
    for (const node of nodes) {
      const info = this.fits(member, node);
      if (info) yield info;
    }
  }

  /** The node as it is in the draft, if the member fits it. */
  private fits(member: Member, { name }: NodeRef): NodeInfo | undefined {
    this.steps++;
    const { pod, filters } = member;
    const info = this.draft.nodeInfo(name);
    if (!info || !filters.allows(info)) return undefined;
    if (pod === this.options.offered?.pod) return info;
    let check = this.checks.get(member);
    if (!check) {
      check = { misfit: misfitOf(pod, this.draft, this.options.counts), rejected: this.draft.rejectedByScheduler(pod) };
      this.checks.set(member, check);
    }
    const misfit = check.misfit(info);
    this.dependsOnPods ||= misfit?.kind === 'pods';
    if (misfit || check.rejected?.(name)) return undefined;
    return !this.options.forEviction || hasStorageFor(pod, info, this.draft.cluster) ? info : undefined;
  }
}
