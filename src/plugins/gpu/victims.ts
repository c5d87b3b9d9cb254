// Whom to preempt: those of the lowest priority, and of them those that lose the least work.
import { podIndex } from '../../cache/extensions.js';
import { byAge, isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { whyProtected } from '../../framework/eviction.js';
import { fewestToLeave, planWithout, type Clearance } from '../../framework/fewest.js';
import { plan } from '../../framework/planner.js';
import type { View } from '../../framework/plugin.js';
import type { PodGroup } from '../../framework/pod-group.js';
import type { Unfit } from '../../framework/unfit.js';
import type { Work } from '../../framework/work.js';
import { gpuConfig } from './config.js';
import { isCapped } from './shares/caps.js';

/** Choices to offer the evictor, which takes the first that its budgets allow. */
const ALTERNATIVES = { one: 20, several: 4 };
/** Each costs a search, so only so many victims are checked one by one for whether they can be spared. */
const MOST_TO_SPARE = 32;
const FOR_EVICTION = { forEviction: true };

/** A holder, with the pods that must go if it does. */
type VictimSet = readonly Pod[];

const holdersByPriority = podIndex((pod) =>
  pod.takesSlot && pod.nodeName !== undefined && isAlive(pod) ? String(pod.priority) : undefined,
);

export function isPreemptible(holder: Pod, view: View): boolean {
  return gpuConfig(view.config).preemption && holder.ours && whyProtected(holder) === undefined;
}

/** Lowest priority first, then the youngest. */
export function victimsBelow(priority: number, view: View): Pod[] {
  return [...holdersByPriority(view.cluster).entries()]
    .flatMap(([own, holders]) => (Number(own) < priority ? [...holders] : []))
    .filter((holder) => isPreemptible(holder, view) && view.nodeInfoOf(holder))
    .sort((a, b) => a.priority - b.priority || byAge(b, a));
}

/** The highest priority among the pods, and the time that their slots have been held. */
function costOf(pods: readonly Pod[], now: number): [priority: number, work: number] {
  return [
    pods.reduce((highest, { priority }) => Math.max(highest, priority), -Infinity),
    pods.reduce((sum, { takesSlot, boundAt = now }) => sum + (takesSlot ? Math.max(1000, now - boundAt) : 0), 0),
  ];
}

function cheapestFirst<T>(items: readonly T[], cost: (item: T) => [number, number]): T[] {
  return items
    .map((item) => ({ item, cost: cost(item) }))
    .sort((a, b) => a.cost[0] - b.cost[0] || a.cost[1] - b.cost[1])
    .map(({ item }) => item);
}

/** Cheapest first. A gang with one pod that may not be preempted is left alone. */
export function victimSets(priority: number, view: View): VictimSet[] {
  const sets = new Set<VictimSet>();
  for (const holder of victimsBelow(priority, view))
    sets.add(view.plugins.flatMap((plugin) => [plugin.preemptedWith?.(holder, view)]).find(Boolean) ?? [holder]);
  const allowed = [...sets].filter((set) => set.every((pod) => pod.priority < priority && isPreemptible(pod, view)));
  return cheapestFirst(allowed, (set) => costOf(set, view.now));
}

/** For a group that needs one slot, for `pod`. */
export function* oneFor(
  pod: Pod,
  group: PodGroup,
  sets: readonly VictimSet[],
  view: View,
  unfit: Unfit,
): Work<Clearance[]> {
  const choices: Clearance[] = [];
  const capped = isCapped(pod, view);
  for (const set of sets) {
    const later = view.fork();
    const only = set.flatMap(({ takesSlot, nodeName: name = '' }) => (takesSlot ? { name } : []));
    for (const victim of set) later.forget(victim);
    // Room under a cap is good on any node.
    const anywhere = capped && set.some(({ namespace }) => namespace === pod.namespace);
    const among = (member: Pod): typeof only | undefined => (member === pod && !anywhere ? only : undefined);
    const outcome = yield* plan(group.unplaced, later, { ...FOR_EVICTION, among });
    if (outcome.kind === 'member') break;
    if (outcome.kind === 'unfit') unfit.restUntil = Math.max(unfit.restUntil, outcome.restUntil);
    else if (choices.push({ leaving: [set], assignments: outcome.assignments }) === ALTERNATIVES.one) break;
  }
  return choices;
}

/** For a group that needs several. The later choices spare workloads of the first, in case a budget protects them. */
export function* severalFor({ unplaced }: PodGroup, all: readonly VictimSet[], view: View): Work<Clearance[]> {
  const choices: Clearance[] = [];
  const spare = (workload: string, sets: readonly VictimSet[]): VictimSet[] =>
    sets.filter((set) => !set.some((pod) => workloadOf(pod) === workload));
  const best = yield* cheapest(unplaced, all, view);
  const workloads = new Set(best?.leaving.flat().map(workloadOf));
  if (best) choices.push(best);
  for (const workload of [...workloads].slice(0, ALTERNATIVES.several)) {
    const other = yield* cheapest(unplaced, spare(workload, all), view);
    if (other) choices.push(other);
  }
  const rest = workloads.size > 1 ? [...workloads].reduce((sets, workload) => spare(workload, sets), all) : [];
  const last = rest.length > 0 ? yield* cheapest(unplaced, rest, view) : undefined;
  return last ? [...choices, last] : choices;
}

/** One large gang may cost less than many lone jobs, or more. So both orders are tried: by cost, and by cost per slot. */
function* cheapest(pods: readonly Pod[], sets: readonly VictimSet[], view: View): Work<Clearance | undefined> {
  const perSlot = (set: VictimSet): [number, number] => {
    const [priority, work] = costOf(set, view.now);
    return [priority, work / set.filter(({ takesSlot }) => takesSlot).length];
  };
  const found: Clearance[] = [];
  for (const order of sets.some(({ length }) => length > 1) ? [sets, cheapestFirst(sets, perSlot)] : [sets]) {
    const clearance = yield* fewestToLeave(pods, order, view, FOR_EVICTION);
    if (clearance?.leaving.length) found.push(yield* withoutNeedless(pods, clearance, view));
  }
  return cheapestFirst(found, ({ leaving }) => costOf(leaving.flat(), view.now))[0];
}

/** Spares those whose room the plan does not use, and then each that it can do without, the dearest first. */
function* withoutNeedless(pods: readonly Pod[], clearance: Clearance, view: View): Work<Clearance> {
  let best = clearance;
  function* attempt(leaving: readonly VictimSet[]): Work<void> {
    const assignments =
      leaving.length < best.leaving.length && (yield* planWithout(pods, leaving.flat(), view, FOR_EVICTION));
    if (assignments) best = { leaving, assignments };
  }
  const used = new Set(best.assignments.map(({ node }) => node));
  yield* attempt(best.leaving.filter((set) => set.some(({ nodeName = '' }) => used.has(nodeName))));
  for (const set of best.leaving.toReversed().slice(0, MOST_TO_SPARE))
    yield* attempt(best.leaving.filter((other) => other !== set));
  return best;
}
