// A record lists one node for each of a group's pods that takes a slot.
import type { Assignment } from '../../cache/cluster.js';
import { groupBy } from '../../cache/indexes.js';
import { byAge, type Pod } from '../../cache/pod.js';
import type { PodGroup } from '../../framework/pod-group.js';

/** In the order of such a list. */
export function takersOf({ unplaced }: PodGroup): Pod[] {
  return unplaced.filter(({ takesSlot }) => takesSlot).sort(byAge);
}

/** Pods that are alike take their nodes by name, so that two plans for the same nodes give the same list. */
export function nodesFor(takers: readonly Pod[], assignments: readonly Assignment[]): string[] {
  const ofTakers = assignments.filter(({ pod }) => pod.takesSlot).sort((a, b) => (a.node < b.node ? 1 : -1));
  const byNeeds = groupBy(ofTakers, ({ pod }) => pod.needs);
  return takers.map(({ needs }) => byNeeds.get(needs)?.pop()?.node ?? '');
}
