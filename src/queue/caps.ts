// `gpu-max-slots`. This keeps plans within a cap, and the namespace's claim keeps Bindings within it.
import { podIndex } from '../cache/extensions.js';
import { claimName, subjectFor } from '../cache/objects.js';
import { hasData, isFinished, slotKeyOf, takesOwnSlot, type Pod } from '../cache/pod.js';
import { joinsSlot } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import { isStranded } from '../lifecycle/eviction.js';
import { podGroupOf } from '../planner/pod-group.js';
import { termsOf } from './terms.js';

/** The UID of one pod for each slot that these pods would add to what their namespace holds. */
function newSlotsOf(pods: readonly Pod[], view: View): Set<string> {
  const takers = pods.filter((pod) => pod.takesSlot && !joinsSlot(pod, view));
  return new Set(new Map(takers.map((pod) => [slotKeyOf(pod), pod.uid])).values());
}

/** The pods that would take a slot together with this one, by their UIDs. It is worked out once for all of a group. */
export function takersWith(pod: Pod, view: View): ReadonlySet<string> {
  if (!hasData(pod)) return newSlotsOf([pod], view);
  const known = view.memo('slot takers', () => new Map<string, ReadonlySet<string>>());
  let takers = known.get(pod.uid);
  if (!takers) {
    const { unplaced } = podGroupOf(pod, view);
    takers = newSlotsOf(unplaced, view);
    for (const { uid } of unplaced) known.set(uid, takers);
  }
  return takers;
}

const terminatingHolders = podIndex((pod) =>
  takesOwnSlot(pod) && pod.deletesAt !== undefined && !isFinished(pod) ? pod.namespace : undefined,
);

/** How many more slots the namespace may take. Another replica's pods show only in its claim at first. */
export function roomUnderCap(namespace: string, view: View, own?: ReadonlySet<string>): number {
  const { cluster } = view;
  const { cap } = termsOf(namespace, cluster);
  if (cap === undefined) return Infinity;
  const unseen = view.memo(`claimed ${namespace}`, () => {
    const subject = subjectFor(namespace);
    const claim = cluster.claims.get(claimName(subject, 'gpu'));
    if (claim && !claim.holders) return undefined;
    return (claim?.holders ?? []).filter(
      ({ uid }) => cluster.nodeOf(uid) === undefined && !cluster.hasLeft(uid, subject),
    );
  });
  const stranded = view.memo(`stranded ${namespace}`, () =>
    [...terminatingHolders(cluster).get(namespace)].filter(
      (pod) => view.nodeOf(pod) === pod.nodeName && isStranded(pod, cluster, view.now),
    ),
  );
  return unseen
    ? cap - view.slotsHeldBy(namespace) + stranded.length - unseen.filter(({ uid }) => !own?.has(uid)).length
    : 0;
}

export function isCapped(pod: Pod, view: View): boolean {
  if (termsOf(pod.namespace, view.cluster).cap === undefined) return false;
  const takers = takersWith(pod, view);
  return takers.size > roomUnderCap(pod.namespace, view, takers);
}
