// Which entries may need a reservation, and in which order they get one.
import { podIndex } from '../../cache/extensions.js';
import { gpuNodes } from '../../cache/gpus.js';
import { byAge, hasData, isWaiting } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import type { View } from '../../framework/plugin.js';
import { podGroupOf, type PodGroup } from '../../planner/pod-group.js';
import { signature } from '../../planner/signature.js';
import { hasCap } from '../../queue/caps.js';
import { linesIn } from '../../queue/lines.js';
import { groupsOutsideQueue, queueEntries } from '../../queue/order.js';
import { keepersOf } from './kept.js';
import { byTier, passedByOwn } from './tiers.js';

const withData = podIndex((pod) => (pod.ours && isWaiting(pod) && hasData(pod) ? '' : undefined));

/** Where every job is alone, those under one cap are alike, and every node has one slot and no other pod that will end, nobody is ever passed. */
export function mayBePassed(view: View): boolean {
  const { cluster, config } = view;
  if (gpuConfig(config).reserveAfter === Infinity || cluster.queued.items.length === 0) return false;
  if (withData(cluster).size > 0) return true;
  for (const [namespace, { heads }] of linesIn(cluster))
    if (heads.items.length > 1 && hasCap(namespace, cluster)) return true;
  for (const { node, pods } of view.nodeInfos(gpuNodes(cluster)))
    if (node.slots > 1 || [...pods.values()].some(({ takesSlot, endless }) => !takesSlot && !endless)) return true;
  return false;
}

/**
 * The first entry of each line in the queue's order, until `isOver`, and the groups that take no slot. Among equals in
 * tier and priority, those that have a reservation come first, oldest first, so that a change of the fair order
 * takes none away. So do those that their own namespace has passed.
 */
export function* contenders(view: View, isOver: () => boolean): Iterable<PodGroup> {
  const compare = ({ lead: a }: PodGroup, { lead: b }: PodGroup): number =>
    byTier(a, b, view) || a.priority - b.priority;
  const held = new Set<string>();
  const holding = [...keepersOf(view).map(({ carrier }) => carrier), ...passedByOwn(view)]
    .sort(byAge)
    .flatMap((pod) => {
      const group = held.has(pod.uid) ? undefined : podGroupOf(pod, view);
      for (const { uid } of group?.unplaced ?? []) held.add(uid);
      return group ?? [];
    });
  // A forecast has no end for most pods without a slot, so it plays only the queue.
  const outside = [...(view.future ? [] : groupsOutsideQueue(view))].filter(
    ({ lead, unplaced }) => unplaced.length > 1 && !held.has(lead.uid),
  );
  /** The next is last. */
  const others = [...holding, ...outside].reverse().sort(compare);
  const dropped = new Set<string>();
  for (const entry of queueEntries(view, { projected: true, dropped })) {
    if (held.has(entry.lead.uid)) continue;
    for (
      let next = others.at(-1);
      next && compare(next, entry) >= (held.has(next.lead.uid) ? 0 : 1);
      next = others.at(-1)
    ) {
      others.pop();
      yield next;
    }
    if (isOver()) break;
    yield entry;
    dropped.add(signature(entry.lead));
  }
  yield* others.reverse();
}
