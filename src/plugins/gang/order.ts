// A gang waits at the place of its workload, however late its pods were made. So a preemption or a retry costs no place.
import { groupBy } from '../../cache/indexes.js';
import { byQueueOrder, type Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { isFair } from '../../queue/terms.js';
import { gangsOf } from './gangs.js';

/** Moves each gang's starters up to its founder's place. Under fair shares, age counts only within a namespace. */
export function* inheritQueuePosition(pods: Iterable<Pod>, view: View): Iterable<Pod> {
  const { cluster } = view;
  const moving = gangsOf(cluster)
    .list('movedUp')
    .flatMap(({ founder, starters }) => (founder ? { founder, starters } : []))
    // Pods that are younger than their workload by its `max-runtime` may follow a whole turn, so they queue at the back.
    .filter(
      ({ founder, starters: [first = founder] }) =>
        first.created - founder.created < (maxRuntimeOf(first, cluster) ?? Infinity),
    )
    .sort((a, b) => byQueueOrder(b.founder, a.founder));
  if (moving.length === 0) {
    yield* pods;
    return;
  }
  const fair = isFair(view);
  const scopeOf = ({ namespace }: Pod): string => (fair ? namespace : '');
  const byScope = groupBy(moving, ({ founder }) => scopeOf(founder));
  const moved = new Set<string>();
  for (const pod of pods) {
    const rivals = byScope.get(scopeOf(pod)) ?? [];
    for (let next = rivals.at(-1); next && byQueueOrder(next.founder, pod) < 0; next = rivals.at(-1)) {
      rivals.pop();
      for (const starter of next.starters) if (moved.size < moved.add(starter.uid).size) yield starter;
    }
    if (moved.size < moved.add(pod.uid).size) yield pod;
  }
}
