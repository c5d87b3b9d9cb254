// Whom to evict for a waiter: jobs past their `max-runtime`, then those on lent GPUs, then those of the lowest priority.
// Of equals, those that lose the least work.
import { budgets } from '../../cache/budgets.js';
import { capacityOf } from '../../cache/gpus.js';
import { groupBy } from '../../cache/indexes.js';
import { NodeInfo } from '../../cache/node-info.js';
import type { Pod } from '../../cache/pod.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { attracts, bearsOn } from '../../fit/affinity.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { suitableNodes } from '../../planner/filter.js';
import { makeRoom, type Clearance, type VictimSet } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import { gpusInSet, setOf, within } from '../../planner/victim-sets.js';
import { gpusIn, hasCap, takersWith } from '../../queue/caps.js';
import { surplusOf } from '../../queue/guarantees.js';
import { limitsFor, pushedBelow } from '../../queue/reclaims.js';
import { GROUNDS, Rights, type Grounds } from './grounds.js';

/** Choices to offer the evictor, which takes the first that its limits allow. */
const MOST_CHOICES = 4;

/** Lower is cheaper, and an earlier number outweighs all later ones. */
type Cost = readonly number[];

/** Each set with the grounds for its eviction, cheapest first. */
export type Candidates = ReadonlyMap<VictimSet, Grounds>;

/** The highest priority among the pods, the time that they have run together, and how young the first is. */
function costOf(pods: readonly Pod[], now: number): Cost {
  return [
    pods.reduce((highest, { priority }) => Math.max(highest, priority), -Infinity),
    pods.reduce((sum, { boundAt = now }) => sum + Math.max(1000, now - boundAt), 0),
    -(pods[0]?.created ?? 0),
  ];
}

function cheapestFirst<T>(items: readonly T[], cost: (item: T) => Cost): T[] {
  const compare = (a: Cost, b: Cost): number => a.reduce((order, own, index) => order || own - (b[index] ?? 0), 0);
  return items
    .map((item) => ({ item, cost: cost(item) }))
    .sort((a, b) => compare(a.cost, b.cost))
    .map(({ item }) => item);
}

const ORDERS: Record<Grounds, (sets: readonly VictimSet[], view: View, waiter: Pod) => VictimSet[]> = {
  'max-runtime': (sets, { now }) => cheapestFirst(sets, ([pod]) => [pod?.boundAt ?? now]),
  // Each is taken from the namespace that is furthest above its guarantee by then, and first where the fewest GPUs must go.
  reclaim(sets, view, waiter) {
    const taken = new Map<string, number>();
    const surpluses = new Map<VictimSet, number>();
    const lackOn = (info: NodeInfo | undefined): number => waiter.gpus - (info ? capacityOf(info.node) - info.gpus : 0);
    const leastTaken = (set: VictimSet): number => Math.max(gpusInSet(set), lackOn(set[0] && view.nodeInfoOf(set[0])));
    const smallestFirst = cheapestFirst(sets, (set) => [leastTaken(set), gpusInSet(set), ...costOf(set, view.now)]);
    for (const set of smallestFirst) {
      const namespace = set[0]?.namespace ?? '';
      surpluses.set(set, surplusOf(namespace, view) - (taken.get(namespace) ?? 0));
      taken.set(namespace, (taken.get(namespace) ?? 0) + gpusInSet(set));
    }
    return cheapestFirst(smallestFirst, (set) => [-(surpluses.get(set) ?? 0)]);
  },
  preemption: (sets, { now }) => cheapestFirst(sets, (set) => costOf(set, now)),
};

/**
 * In the order of `GROUNDS`. But among overdue jobs and borrowers together, gangs that hold more than the waiter wants
 * come late, and jobs that would come straight back come last.
 */
function inOrder(found: Record<Grounds, VictimSet[]>, { waiter, view, isOwed }: Rights): Candidates {
  const wanted = gpusIn(takersWith(waiter, view));
  const isTooMuch = (set: VictimSet): boolean => set.length > 1 && gpusInSet(set) > wanted;
  // Such a job would be within the guarantee too, and have a borrower evicted in turn.
  const comesBack = ([pod]: VictimSet): boolean => isOwed && pod?.namespace === waiter.namespace;
  const all = GROUNDS.flatMap((grounds) =>
    ORDERS[grounds](found[grounds], view, waiter).map((set) => [set, grounds] as const),
  );
  return new Map(
    cheapestFirst(all, ([set, grounds]) =>
      grounds === 'preemption' ? [2] : [Number(comesBack(set)), Number(isTooMuch(set))],
    ),
  );
}

/**
 * The sets whose leaving could help the group. A set with one pod that may not be evicted is left alone, and so is one
 * that a member's affinity needs.
 */
export function* candidatesFor(rights: Rights, { unplaced }: PodGroup, view: View): Work<Candidates> {
  const { waiter } = rights;
  const possible = new Set(rights.possibleVictims());
  const { cluster } = view;
  const samples = [...groupBy(unplaced, ({ needs }) => needs).values()].map(([sample]) => sample);
  const offersSlot = (info: NodeInfo): boolean =>
    info.slots.size < info.node.slots || info.slotHolders().some((holder) => possible.has(holder));
  const usable = new Set(
    samples.flatMap((sample) =>
      suitableNodes(sample, view).flatMap((info) => (!sample.takesSlot || offersSlot(info) ? info.name : [])),
    ),
  );
  const isCapped = hasCap(waiter.namespace, cluster);
  const couldHelp = (pod: Pod): boolean =>
    usable.has(view.nodeOf(pod) ?? NOWHERE) ||
    (isCapped && pod.takesSlot && pod.namespace === waiter.namespace) ||
    (pod.namespace === waiter.namespace && pod.volumeClaims.some((claim) => waiter.volumeClaims.includes(claim))) ||
    samples.some((sample) => bearsOn(pod, sample, cluster));
  const isNeeded = (pod: Pod): boolean => samples.some((sample) => attracts(sample, pod, cluster));
  const found: Record<Grounds, VictimSet[]> = { 'max-runtime': [], reclaim: [], preemption: [] };
  const seen = new Set<Pod>();
  for (const pod of possible) {
    const set = !seen.has(pod) && couldHelp(pod) ? setOf(pod, view) : [];
    for (const each of set) seen.add(each);
    const mayGo = set.length > 0 && !set.some(isNeeded) && pushedBelow(set, waiter, rights.view) === undefined;
    const grounds = mayGo ? rights.groundsFor(set) : undefined;
    if (grounds) found[grounds].push(set);
    yield;
  }
  return inOrder(found, rights);
}

/**
 * Ways to make room, the best first. Each spares the victims of those before it, in case one of the evictor's limits is
 * reached. If the budgets allow none, there is one that they refuse, so that the evictor can name the budget.
 */
export function* choicesFor(
  rights: Rights,
  { unplaced }: PodGroup,
  candidates: Candidates,
  view: View,
): Work<Clearance[]> {
  const all = [...candidates.keys()];
  const isByPriority = [...candidates.values()].every((grounds) => grounds === 'preemption');
  const find = (sets: readonly VictimSet[]): Work<Clearance | undefined> =>
    cheapest(unplaced, sets, view, isByPriority);
  const { guarantees, budgetsToo } = limitsFor(rights.waiter, rights.view);
  const choices: Clearance[] = [];
  for (let sets = all; choices.length < MOST_CHOICES;) {
    const choice = yield* within(budgetsToo, sets, find);
    if (!choice) break;
    choices.push(choice);
    sets = sets.filter((set) => !choice.leaving.includes(set));
  }
  const refused = choices.length === 0 && budgets(view.cluster).size > 0 && (yield* within(guarantees, all, find));
  if (refused) return [refused];
  return isByPriority ? cheapestFirst(choices, ({ leaving }) => costOf(leaving.flat(), view.now)) : choices;
}

/** One large gang may cost less than many lone jobs, or more. So both orders are tried: by cost, and by cost per pod. */
function* cheapest(
  pods: readonly Pod[],
  sets: readonly VictimSet[],
  view: View,
  isByPriority: boolean,
): Work<Clearance | undefined> {
  const perPod = (set: VictimSet): Cost => {
    const [priority = 0, work = 0] = costOf(set, view.now);
    return [priority, work / set.length];
  };
  const isMixed = isByPriority && pods.length > 1 && sets.some(({ length }) => length > 1);
  const found: Clearance[] = [];
  for (const order of isMixed ? [sets, cheapestFirst(sets, perPod)] : [sets]) {
    const clearance = yield* makeRoom(pods, order, view, { forEviction: true });
    if (clearance?.leaving.length) found.push(clearance);
  }
  return cheapestFirst(found, ({ leaving }) => costOf(leaving.flat(), view.now))[0];
}
