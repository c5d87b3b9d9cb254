// Which pods leave together, and how to make room without taking more of them than a limit allows.
import { byAge, hasData, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import type { Clearance, VictimSet } from './make-room.js';

/** The searches that may be spent on getting round a limit, for one choice of victims. */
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

export function gpusInSet(set: VictimSet): number {
  return set.reduce((sum, { gpus }) => sum + gpus, 0);
}

/** If the victims together pass a limit, a test for the pods that count towards it. */
export type Limit = (victims: readonly Pod[]) => ((pod: Pod) => boolean) | undefined;

type Find = (sets: readonly VictimSet[]) => Work<Clearance | undefined>;

/** The cheapest way that is found and that stays within the limit. */
export function* within(limit: Limit, all: readonly VictimSet[], find: Find): Work<Clearance | undefined> {
  const found = yield* withDetours(limit, all, find);
  if (found !== 'gave up') return found;
  // The detours can all be spent on nodes that no choice within the limit would clear. So each node is now tried alone.
  const byNode = new Map<string | undefined, VictimSet[]>();
  for (const set of all)
    for (const node of new Set(set.map(({ nodeName }) => nodeName)))
      if (!byNode.get(node)?.push(set)) byNode.set(node, [set]);
  for (const sets of byNode.values()) {
    const onNode = yield* withDetours(limit, sets, find);
    if (onNode && onNode !== 'gave up') return onNode;
  }
  return undefined;
}

function* withDetours(limit: Limit, all: readonly VictimSet[], find: Find): Work<Clearance | 'gave up' | undefined> {
  const open = [all];
  for (let tries = 0, sets = open.pop(); sets; tries++, sets = open.pop()) {
    if (tries > MOST_DETOURS) return 'gave up';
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
