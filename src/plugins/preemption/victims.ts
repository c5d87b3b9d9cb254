// Whom to evict for a waiter: jobs past their `max-runtime`, then those on lent GPUs, then those of the lowest priority.
// Of equals, those that lose the least work.
import { budgets, budgetsByNamespace, budgetsOf, findOverdraft, type Budget } from '../../cache/budgets.js';
import { groupBy } from '../../cache/indexes.js';
import { NodeInfo } from '../../cache/node-info.js';
import { byAge, hasData, type Pod } from '../../cache/pod.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { attracts, bearsOn } from '../../fit/affinity.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { suitableNodes } from '../../planner/filter.js';
import { makeRoom, type Clearance, type VictimSet } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import { hasCap } from '../../queue/caps.js';
import { gpusInSet, GROUNDS, pushedBelow, Rights, surplusOf, type Grounds } from './grounds.js';

/** Choices to offer the evictor, which takes the first that its limits allow. */
const MOST_CHOICES = 4;
/** The searches that may be spent on getting round disruption budgets and guarantees, for each choice. */
const MOST_DETOURS = 16;

/** The pod, with all that must go if it does. */
export function setOf(victim: Pod, view: View): VictimSet {
  if (!hasData(victim)) return [victim];
  const pods = new Set([victim]);
  const seen = new Set<VictimSet>();
  for (const pod of pods) {
    for (const plugin of view.plugins) {
      const others = plugin.eviction?.preemptedWith?.(pod, view);
      if (others && seen.size < seen.add(others).size) for (const other of others) pods.add(other);
    }
  }
  return [...pods].sort(byAge);
}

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

const ORDERS: Record<Grounds, (sets: readonly VictimSet[], view: View) => VictimSet[]> = {
  'max-runtime': (sets, { now }) => cheapestFirst(sets, ([pod]) => [pod?.boundAt ?? now]),
  // Each is taken from the namespace that is furthest above its guarantee by then, and the smallest of its jobs first.
  reclaim(sets, view) {
    const taken = new Map<string, number>();
    const surpluses = new Map<VictimSet, number>();
    const smallestFirst = cheapestFirst(sets, (set) => [gpusInSet(set), ...costOf(set, view.now)]);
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
  return new Map(
    GROUNDS.flatMap((grounds) => ORDERS[grounds](found[grounds], rights.view).map((set) => [set, grounds])),
  );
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
  const budgetsIn = (namespace: string): Iterable<Budget> => budgetsByNamespace(view.cluster).get(namespace);
  const guarantees: Limit = (victims) => {
    const namespace = pushedBelow(victims, rights.waiter, rights.view);
    return namespace === undefined ? undefined : (pod) => pod.takesSlot && pod.namespace === namespace;
  };
  const budgetsToo: Limit = (victims) => {
    const budget = findOverdraft(victims, budgetsIn)?.budget;
    return budget ? (pod) => budgetsOf(pod, budgetsIn(pod.namespace)).includes(budget) : guarantees(victims);
  };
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

/** If the victims together pass a limit, a test for the pods that count towards it. */
type Limit = (victims: readonly Pod[]) => ((pod: Pod) => boolean) | undefined;

/** The cheapest way that is found and that stays within the limit. */
function* within(
  limit: Limit,
  all: readonly VictimSet[],
  find: (sets: readonly VictimSet[]) => Work<Clearance | undefined>,
): Work<Clearance | undefined> {
  const open = [all];
  for (let tries = 0, sets = open.pop(); sets && tries <= MOST_DETOURS; tries++, sets = open.pop()) {
    const found = yield* find(sets);
    if (!found) continue;
    const counts = limit(found.leaving.flat());
    if (!counts) return found;
    if (tries === 0) sets = sets.filter((set) => !limit(set));
    const covered = found.leaving.filter((set) => set.some(counts));
    const affordable = covered.filter((_, index) => !limit(covered.slice(0, index + 1).flat()));
    // First spend the allowance on the cheapest of these victims. If that fails, spare only the dearest of them.
    open.push(
      sets.filter((set) => set !== covered.at(-1)),
      sets.filter((set) => affordable.includes(set) || !set.some(counts)),
    );
  }
  return undefined;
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
