// Whom to preempt: those of the lowest priority, and of them those that lose the least work.
import { budgetsByNamespace, budgetsOf, findOverdraft, type Budget, type Overdraft } from '../../cache/budgets.js';
import { groupBy } from '../../cache/indexes.js';
import { NodeInfo } from '../../cache/node-info.js';
import { byAge, hasData, type Pod } from '../../cache/pod.js';
import { possibleVictims } from '../../cache/priorities.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { attracts, bearsOn } from '../../fit/affinity.js';
import type { View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import { suitableNodes } from '../../planner/filter.js';
import { makeRoom, type Clearance, type VictimSet } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import { gpuConfig } from '../../queue/config.js';
import { termsOf } from '../../queue/terms.js';

/** Choices to offer the evictor, which takes the first that its limits allow. */
const MOST_CHOICES = 4;
/** The searches that may be spent on getting round disruption budgets, for each choice. */
const MOST_DETOURS = 16;

export function isPreemptible(pod: Pod, view: View): boolean {
  return whyProtected(pod) === undefined && (!pod.takesSlot || (pod.ours && gpuConfig(view.config).preemption));
}

/** The pod, with all that must go if it does. */
export function setOf(victim: Pod, view: View): VictimSet {
  if (!hasData(victim)) return [victim];
  const pods = new Set([victim]);
  const seen = new Set<VictimSet>();
  for (const pod of pods) {
    for (const plugin of view.plugins) {
      const others = plugin.preemptedWith?.(pod, view);
      if (others && seen.size < seen.add(others).size) for (const other of others) pods.add(other);
    }
  }
  return [...pods].sort(byAge);
}

/** The highest priority among some pods, the time that they have run together, and when the first was made. */
type Cost = readonly [priority: number, work: number, created?: number];

function costOf(pods: readonly Pod[], now: number): Cost {
  return [
    pods.reduce((highest, { priority }) => Math.max(highest, priority), -Infinity),
    pods.reduce((sum, { boundAt = now }) => sum + Math.max(1000, now - boundAt), 0),
    pods[0]?.created,
  ];
}

function cheapestFirst<T>(items: readonly T[], cost: (item: T) => Cost): T[] {
  return items
    .map((item) => ({ item, cost: cost(item) }))
    .sort(({ cost: a }, { cost: b }) => a[0] - b[0] || a[1] - b[1] || (b[2] ?? 0) - (a[2] ?? 0))
    .map(({ item }) => item);
}

/**
 * The sets whose leaving could help the group, cheapest first. A set with one pod that may not be preempted is left
 * alone, and so is one that a member's affinity needs.
 */
export function* candidatesFor(waiter: Pod, { unplaced }: PodGroup, view: View): Work<VictimSet[]> {
  const { cluster } = view;
  const samples = [...groupBy(unplaced, ({ needs }) => needs).values()].map(([sample]) => sample);
  const offersSlot = (info: NodeInfo): boolean =>
    info.slots.size < info.node.slots || info.slotHolders().some(({ priority }) => priority < waiter.priority);
  const usable = new Set(
    samples.flatMap((sample) =>
      suitableNodes(sample, view).flatMap((info) => (!sample.takesSlot || offersSlot(info) ? info.name : [])),
    ),
  );
  const isCapped = termsOf(waiter.namespace, cluster).cap !== undefined;
  const couldHelp = (pod: Pod): boolean =>
    usable.has(view.nodeOf(pod) ?? NOWHERE) ||
    (isCapped && pod.takesSlot && pod.namespace === waiter.namespace) ||
    (pod.namespace === waiter.namespace && pod.volumeClaims.some((claim) => waiter.volumeClaims.includes(claim))) ||
    samples.some((sample) => bearsOn(pod, sample, cluster));
  const mayGo = (pod: Pod): boolean =>
    pod.priority < waiter.priority &&
    isPreemptible(pod, view) &&
    !samples.some((sample) => attracts(sample, pod, cluster));
  const sets: VictimSet[] = [];
  const seen = new Set<Pod>();
  for (const pod of [...possibleVictims(waiter, cluster)]) {
    const set = !seen.has(pod) && couldHelp(pod) ? setOf(pod, view) : [];
    for (const each of set) seen.add(each);
    if (set.length > 0 && set.every(mayGo)) sets.push(set);
    yield;
  }
  return cheapestFirst(sets, (set) => costOf(set, view.now));
}

/**
 * Ways to make room, the best first. Each spares the victims of those before it, in case one of the evictor's limits is
 * reached. If the budgets allow none, there is one that they refuse, so that the evictor can name the budget.
 */
export function* choicesFor({ unplaced }: PodGroup, all: readonly VictimSet[], view: View): Work<Clearance[]> {
  const ideal = yield* cheapest(unplaced, all, view);
  const choices: Clearance[] = [];
  for (let [sets, next] = [all, ideal]; next; next = yield* cheapest(unplaced, sets, view)) {
    const choice = yield* withinBudgets(unplaced, sets, next, view);
    if (!choice || choices.push(choice) === MOST_CHOICES) break;
    sets = sets.filter((set) => !choice.leaving.includes(set));
  }
  return choices.length === 0 && ideal
    ? [ideal]
    : cheapestFirst(choices, ({ leaving }) => costOf(leaving.flat(), view.now));
}

/** The first choice if the budgets allow it, and otherwise the cheapest that is found and that they do allow. */
function* withinBudgets(
  pods: readonly Pod[],
  all: readonly VictimSet[],
  first: Clearance,
  view: View,
): Work<Clearance | undefined> {
  const budgetsIn = (namespace: string): Iterable<Budget> => budgetsByNamespace(view.cluster).get(namespace);
  const overdraftOf = (sets: readonly VictimSet[]): Overdraft | undefined => findOverdraft(sets.flat(), budgetsIn);
  if (!overdraftOf(first.leaving)) return first;
  const open = [all.filter((set) => !overdraftOf([set]))];
  for (let tries = 0, sets = open.pop(); sets && tries < MOST_DETOURS; tries++, sets = open.pop()) {
    const found = yield* cheapest(pods, sets, view);
    const overdraft = found && overdraftOf(found.leaving);
    if (!found) continue;
    if (!overdraft) return found;
    const isCovered = (set: VictimSet): boolean =>
      set.some((pod) => budgetsOf(pod, budgetsIn(pod.namespace)).includes(overdraft.budget));
    const covered = found.leaving.filter(isCovered);
    const affordable = covered.filter((_, index) => !overdraftOf(covered.slice(0, index + 1)));
    // First spend the budget on the cheapest of these victims. If that fails, spare only the dearest of them.
    open.push(
      sets.filter((set) => set !== covered.at(-1)),
      sets.filter((set) => affordable.includes(set) || !isCovered(set)),
    );
  }
  return undefined;
}

/** One large gang may cost less than many lone jobs, or more. So both orders are tried: by cost, and by cost per pod. */
function* cheapest(pods: readonly Pod[], sets: readonly VictimSet[], view: View): Work<Clearance | undefined> {
  const perPod = (set: VictimSet): Cost => {
    const [priority, work] = costOf(set, view.now);
    return [priority, work / set.length];
  };
  const isMixed = pods.length > 1 && sets.some(({ length }) => length > 1);
  const found: Clearance[] = [];
  for (const order of isMixed ? [sets, cheapestFirst(sets, perPod)] : [sets]) {
    const clearance = yield* makeRoom(pods, order, view, { forEviction: true });
    if (clearance?.leaving.length) found.push(clearance);
  }
  return cheapestFirst(found, ({ leaving }) => costOf(leaving.flat(), view.now))[0];
}
