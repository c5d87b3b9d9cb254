// Which lent GPUs can be taken back for a guarantee, and when. Preemption, `explain` and the estimates all ask this.
import { WHOLE_SECOND_MS } from '../api/timing.js';
import { budgetsByNamespace, budgetsOf, findOverdraft, type Budget } from '../cache/budgets.js';
import { groupBy } from '../cache/indexes.js';
import { isAlive, type Pod } from '../cache/pod.js';
import { gpuConfig } from '../config/gpu.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { afterTerminations, whyProtected } from '../lifecycle/eviction.js';
import { makeRoom, type Clearance, type VictimSet } from '../planner/make-room.js';
import { plan } from '../planner/planner.js';
import type { PodGroup } from '../planner/pod-group.js';
import { signature } from '../planner/signature.js';
import { gpusInSet, setOf, within, type Limit } from '../planner/victim-sets.js';
import { guaranteedNamespaces, guaranteeOf, isOwed, surplusOf } from './guarantees.js';
import { queueEntries, tierOf } from './order.js';

/** Each estimate takes a search for victims. */
const MOST_ESTIMATES = 64;

/** When the job will have run for so long. */
export function hasRunAt(job: VictimSet, ms: number, { now }: View): number {
  return job.reduce((first, pod) => Math.min(first, pod.startedAt ?? pod.boundAt ?? first), now) + ms + WHOLE_SECOND_MS;
}

/** A namespace that these evictions would leave below its guarantee. A waiter may take from its own at will. */
export function pushedBelow(victims: readonly Pod[], waiter: Pod, view: View): string | undefined {
  for (const [namespace, own] of groupBy(victims, (victim) => victim.namespace)) {
    const taken = namespace !== waiter.namespace && guaranteeOf(namespace, view) > 0 ? gpusInSet(own) : 0;
    if (taken > 0 && taken > surplusOf(namespace, view)) return namespace;
  }
  return undefined;
}

/** What bounds the victims of one waiter. The view must be without the pods that are leaving. */
export function limitsFor(waiter: Pod, view: View): { guarantees: Limit; budgetsToo: Limit } {
  const budgetsIn = (namespace: string): Iterable<Budget> => budgetsByNamespace(view.cluster).get(namespace);
  const guarantees: Limit = (victims) => {
    const namespace = pushedBelow(victims, waiter, view);
    return namespace === undefined ? undefined : (pod) => pod.takesSlot && pod.namespace === namespace;
  };
  const budgetsToo: Limit = (victims) => {
    const budget = findOverdraft(victims, budgetsIn)?.budget;
    return budget ? (pod) => budgetsOf(pod, budgetsIn(pod.namespace)).includes(budget) : guarantees(victims);
  };
  return { guarantees, budgetsToo };
}

export interface Reclaim extends Clearance {
  /** When the last of the jobs in the way will have run for `gpu.reclaimAfter`. */
  readonly at: number;
}

/** The soonest way to make room for a group that is within its guarantee. `held` tells what each namespace holds. */
export function* soonestReclaim({ lead, unplaced }: PodGroup, view: View, held = view): Work<Reclaim | undefined> {
  const { reclaimAfter } = gpuConfig(view.config);
  const { budgetsToo } = limitsFor(lead, held);
  const times = new Map<VictimSet, number>();
  const seen = new Set<Pod>();
  for (const [namespace, holders] of [...view.cluster.slotHolders.entries()]) {
    for (const { pod } of namespace !== lead.namespace && surplusOf(namespace, held) > 0 ? [...holders] : []) {
      if (seen.has(pod) || pod.nodeName === undefined || !isAlive(pod) || view.nodeOf(pod) === undefined) continue;
      const set = setOf(pod, view);
      for (const each of set) seen.add(each);
      const mayGo = set.every((each) => whyProtected(each) === undefined && (each.ours || !each.takesSlot));
      if (mayGo && !budgetsToo(set)) times.set(set, hasRunAt(set, reclaimAfter, view));
    }
    yield;
  }
  const timeOf = (set: VictimSet): number => times.get(set) ?? 0;
  const sets = [...times.keys()].sort((a, b) => timeOf(a) - timeOf(b));
  const found = yield* within(budgetsToo, sets, (some) => makeRoom(unplaced, some, view, { forEviction: true }));
  return found && { ...found, at: found.leaving.reduce((latest, set) => Math.max(latest, timeOf(set)), view.now) };
}

/** By UID, when the pods that lack room within their guarantees get it back at the latest. */
export function* reclaimStarts(present: View): Work<Map<string, number>> {
  const starts = new Map<string, number>();
  if (guaranteedNamespaces(present.cluster).size === 0 || present.config.evictor.dryRun) return starts;
  const view = afterTerminations(present);
  const dropped = new Set<string>();
  /** When the jobs that were taken from each node will have left it. */
  const freedAt = new Map<string | undefined, number>();
  let searches = 0;
  for (const group of queueEntries(view, { dropped })) {
    if (tierOf(group.lead, view) === 0 || ++searches > MOST_ESTIMATES) break;
    const outcome = yield* plan(group.unplaced, view);
    const asItIs = outcome.kind === 'placement' ? { ...outcome, leaving: [], at: view.now } : undefined;
    const found = asItIs ?? (isOwed(group.lead, view) ? yield* soonestReclaim(group, view) : undefined);
    if (!found) dropped.add(signature(group.lead));
    const { assignments = [], leaving = [] } = found ?? {};
    const at = assignments.reduce((latest, { node }) => Math.max(latest, freedAt.get(node) ?? 0), found?.at ?? 0);
    for (const victim of leaving.flat()) {
      freedAt.set(victim.nodeName, at);
      view.forget(victim);
    }
    const isReclaimed = assignments.some(({ node }) => freedAt.has(node));
    for (const { pod, node } of assignments) {
      if (isReclaimed) starts.set(pod.uid, at);
      view.assume(pod, node);
    }
  }
  return starts;
}
