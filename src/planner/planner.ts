// The one planner. Placement, preemption, repair and `explain` all ask it, so they cannot disagree.
import { addAmounts, type Amounts } from '../api/quantity.js';
import type { Assignment } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import type { NodeInfo } from '../cache/node-info.js';
import { takesOwnSlot, type Pod } from '../cache/pod.js';
import type { NodeRef } from '../cache/snapshot.js';
import { fewSelectedBy } from '../fit/selected.js';
import type { Arrangement, Topology, View } from '../framework/plugin.js';
import { finish, type Work } from '../framework/work.js';
import { Packer, type PackOptions, type Run } from './packing.js';
import type { Blocker } from './pod-group.js';
import { ask, type Member, type Question } from './question.js';
import { Unfit } from './unfit.js';

/** Efforts are in steps, of which each is one look at one node for an ordinary pod. This one takes a few milliseconds. */
export const QUICK = 25_000;
/** For a search that runs in slices. It takes up to about a second, or else `QUICK` looks for pods with large selectors. */
export const THOROUGH = 2_000_000;
/** Nodes to rank for a pod that states no preference. It is the least that kube-scheduler itself samples. */
export const SHORTLIST = 100;
/** Each is a level of recursion. */
const MOST_TOPOLOGIES = 100;
/** A search beyond QUICK then rests for about twenty times as long as it ran. */
const REST_MS_PER_STEP = 0.005;

export interface PlanOptions extends PackOptions {
  /** The name of a plugin to leave out. */
  readonly except?: string;
  /** The only nodes to try for a pod. */
  readonly among?: (pod: Pod) => readonly NodeRef[] | undefined;
  /** In place of the pods' own. */
  readonly topology?: Topology;
  readonly effort?: number;
  /** The pods that the view has taken off their nodes, as it would any other such pod. A failed search then lapses when there is another. */
  readonly mayGo?: (other: Pod) => boolean;
  /** Shared by several searches. Each takes off its steps, and the pods that it read for affinity and spread. */
  readonly budget?: { left: number };
}

export interface Placement {
  readonly kind: 'placement';
  /** In the order in which the pods were given. */
  readonly assignments: readonly Assignment[];
}

export type Outcome = Placement | Unfit | Extract<Blocker, { kind: 'member' }>;

/** A node for every pod, or why there is none. No pod may have a node in the view, which is left as it is. */
export function* plan(pods: readonly Pod[], view: View, options: PlanOptions = {}): Work<Outcome> {
  const question = yield* ask(pods, view, { except: options.except, offered: options.offered?.pod });
  return question.kind === 'member' ? question : yield* answer(question, options);
}

/** For a caller that cannot pause. Its effort grows only with the number of pods. */
export function planQuickly(pods: readonly Pod[], view: View, options: PlanOptions = {}): Outcome {
  return finish(plan(pods, view, { effort: QUICK + 20 * pods.length, ...options }));
}

export function blockerOf(outcome: Outcome | undefined): Blocker | undefined {
  if (outcome?.kind === 'unfit') return outcome.gaveUp ? { kind: 'gave-up' } : undefined;
  return outcome?.kind === 'member' ? outcome : undefined;
}

export function* answer(question: Question, options: PlanOptions): Work<Placement | Unfit> {
  const outcome = yield* search(question, options);
  const { members, view } = question;
  const { offered, shortlist, among } = options;
  const lead = members[0]?.pod;
  // Without a shortlist, the caller asks only whether the pods fit.
  if (outcome.kind === 'unfit' || shortlist === undefined || among || !lead) return outcome;
  const arrange = view.plugins.map((plugin) => plugin.podGroup?.(lead, view)?.arrange).find(Boolean);
  if (!arrange) return outcome;
  const replan: Arrangement['replan'] = function* (only) {
    const own = offered && only(offered.pod);
    const names = new Set(own?.map(({ name }) => name));
    const both = offered && own ? { ...offered, nodes: offered.nodes.filter(({ name }) => names.has(name)) } : offered;
    const again = yield* search(question, { ...options, offered: both, among: only });
    return again.kind === 'placement' ? again.assignments : undefined;
  };
  return { ...outcome, assignments: yield* arrange({ assignments: outcome.assignments, view, offered, replan }) };
}

function* search({ members, view }: Question, options: PlanOptions): Work<Placement | Unfit> {
  const { effort = THOROUGH, budget } = options;
  const packer = new Packer(view, options, effort, effort < THOROUGH ? 0 : QUICK);
  const runs = runsOf(members, view, options);
  const samples = runs.map((run) => run.members[0].pod);
  const unfit = new Unfit(samples, view.cluster, view.now, options.mayGo && { mayGo: options.mayGo });
  const parts = new Map<string, Part>();
  const free: Run[] = [];
  for (const run of runs) {
    const topology = members.length > 1 ? (options.topology ?? run.members[0].filters.topology) : options.topology;
    if (!topology) free.push(run);
    else if (parts.has(topology.id)) parts.get(topology.id)?.runs.push(run);
    else parts.set(topology.id, { topology, runs: [run] });
  }
  const tooMany = parts.size > MOST_TOPOLOGIES;
  const result = !tooMany && (yield* new DomainSearch(packer, runs, options).choose([...parts.values()], free));
  if (budget) budget.left -= packer.steps + packer.draft.tallied;
  if (result === 'placed') {
    return {
      kind: 'placement',
      assignments: members.map(({ pod }) => ({ pod, node: packer.draft.nodeOf(pod) ?? '' })),
    };
  }
  unfit.gaveUp = tooMany || packer.gaveUp || packer.spent;
  unfit.dependsOnPods = packer.dependsOnPods;
  unfit.premises = runs.flatMap(({ members }) =>
    members[0].filters.filters.flatMap(({ isStillValid }) => isStillValid ?? []),
  );
  if (packer.steps > QUICK) unfit.restUntil = view.now + packer.steps * REST_MS_PER_STEP;
  return unfit;
}

/** In the order to place them: the pod that kube-scheduler asked about, then the largest, and last those with affinity. */
function runsOf(members: readonly Member[], view: View, { offered, among }: PlanOptions): Run[] {
  const runs = new Map<unknown, Run & { members: [Member, ...Member[]] }>();
  for (const member of members) {
    const only = member.pod === offered?.pod ? offered.nodes : among?.(member.pod);
    const key = member.pod === offered?.pod ? member : `${member.shape} ${only ? idOf(only) : ''}`;
    const run = runs.get(key);
    if (run) run.members.push(member);
    else
      runs.set(key, {
        members: [member],
        nodes: () => only ?? candidatesOf(member, view),
      });
  }
  const stage = (pod: Pod): number => (pod === offered?.pod ? 0 : pod.needs.affinity.length === 0 ? 1 : 2);
  const size = ({ needs }: Pod, resource: string): number => needs.requests[resource] ?? 0;
  return [...runs.values()].sort(
    ({ members: [{ pod: a }] }, { members: [{ pod: b }] }) =>
      stage(a) - stage(b) || size(b, 'cpu') - size(a, 'cpu') || size(b, 'memory') - size(a, 'memory'),
  );
}

/** The nodes that the plugins name for the member, or those that it selects if they are fewer. */
function candidatesOf({ pod, filters }: Member, view: View): Iterable<NodeRef> {
  const selected = fewSelectedBy(pod, view.cluster);
  if (!selected) return filters.within();
  const named: NodeRef[] = [];
  for (const node of filters.within()) if (named.push(node) > selected.length) return selected;
  return named;
}

/** The runs that must share one domain of a topology. */
interface Part {
  readonly topology: Topology;
  readonly runs: Run[];
}

/** Chooses a domain for each part, best first, and has the packer try each choice. */
class DomainSearch {
  private failures = 0;

  constructor(
    private readonly packer: Packer,
    /** All the runs, in the order to place them. */
    private readonly runs: readonly Run[],
    private readonly options: PlanOptions,
  ) {}

  /** `settled` has the runs whose nodes are decided. `hopeless` means that no other choice of domain would help. */
  *choose([part, ...others]: readonly Part[], settled: readonly Run[]): Work<'placed' | 'failed' | 'hopeless'> {
    const { packer } = this;
    if (!part) {
      const place = new Map(this.runs.map((run, index) => [run.members, index]));
      const result = yield* packer.pack(
        settled.toSorted((a, b) => (place.get(a.members) ?? 0) - (place.get(b.members) ?? 0)),
      );
      if (typeof result === 'string') return result;
      return this.runs.includes(result.hopeless) ? 'hopeless' : 'failed';
    }
    const pods = part.runs.flatMap(({ members }) => members.map(({ pod }) => pod));
    const total = pods.reduce<Record<string, number>>((sum, { needs }) => addAmounts(sum, needs.requests), {
      pods: pods.length,
    });
    const slots = pods.filter(takesOwnSlot).length;
    const [lead, ...rest] = part.runs;
    if (!lead) return 'failed';
    // The domains to try are those with a node for the part's first pod.
    const pool = packer.pool(
      lead.members[0],
      lead.nodes(),
      rest.map(({ members }) => members[0].pod),
    );
    const seen = new Set<string>();
    for (let info = yield* pool.take(); info && !packer.spent; info = yield* pool.take()) {
      const domain = part.topology.domainOf(info.node);
      if (domain === undefined || seen.has(domain)) continue;
      seen.add(domain);
      yield;
      const nodes = [...part.topology.nodesIn(domain)];
      if (!this.hasRoom(nodes, total, slots)) continue;
      const confined = part.runs.map((run) => this.confine(run, nodes));
      if (others.length > 0) {
        if ((yield* packer.pack(confined)) !== 'placed') continue;
        packer.undo(confined);
      }
      const result = yield* this.choose(others, [...settled, ...confined]);
      if (result !== 'failed') return result;
      // Without this, a member that fits nowhere would be tried in every domain.
      if (this.failures++ > 0) continue;
      for (const run of this.runs) if (yield* packer.fitsNowhere(run)) return 'hopeless';
    }
    return 'failed';
  }

  /** Arithmetic rules out most domains without a search. */
  private hasRoom(nodes: readonly NodeRef[], total: Amounts, slots: number): boolean {
    const infos = [...this.packer.draft.nodeInfos(nodes)];
    this.packer.count(infos.length);
    const enough = (needed: number, free: (info: NodeInfo) => number): boolean =>
      needed <= infos.reduce((sum, info) => sum + Math.max(0, free(info)), 0);
    return (
      enough(slots, (info) => info.node.slots - info.slots.size) &&
      Object.entries(total).every(([name, needed]) =>
        enough(needed, (info) => info.free(name) - (name === 'pods' ? info.pods.size : 0)),
      )
    );
  }

  private confine({ members, nodes }: Run, domain: readonly NodeRef[]): Run {
    const { pod } = members[0];
    const { offered, among } = this.options;
    if (pod !== offered?.pod && !among?.(pod)) return { members, nodes: () => domain };
    const inside = new Set(domain.map(({ name }) => name));
    const both = [...nodes()].filter(({ name }) => inside.has(name));
    return { members, nodes: () => both };
  }
}
