// `gpu-max` and `gpu-max-slots`. This keeps plans within a cap, and the namespace's claim keeps Bindings within it.
import { Cluster } from '../cache/cluster.js';
import { groupBy } from '../cache/indexes.js';
import { claimName, subjectFor } from '../cache/objects.js';
import { slotKeyOf, type Pod } from '../cache/pod.js';
import { joinsSlot } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import { onceForGroup } from '../planner/pod-group.js';
import { heldGpus, heldSlots } from './held.js';
import { termsOf } from './terms.js';

/** The slots that some pods would add to what their namespace holds: for each, the UID of one pod in it and its GPUs. */
export type Takers = ReadonlyMap<string, number>;

export interface Cap {
  /** The label that sets it. */
  readonly key: 'gpu-max' | 'gpu-max-slots';
  readonly unit: 'GPU' | 'GPU slot';
  readonly most: number;
}

export function capsOf(namespace: string, cluster: Cluster): Cap[] {
  const { maxGpus, maxSlots } = termsOf(namespace, cluster);
  const caps: Cap[] = [];
  if (maxSlots !== undefined) caps.push({ key: 'gpu-max-slots', unit: 'GPU slot', most: maxSlots });
  if (maxGpus !== undefined) caps.push({ key: 'gpu-max', unit: 'GPU', most: maxGpus });
  return caps;
}

export function hasCap(namespace: string, cluster: Cluster): boolean {
  return capsOf(namespace, cluster).length > 0;
}

export function gpusIn(takers: Takers): number {
  let sum = 0;
  for (const gpus of takers.values()) sum += gpus;
  return sum;
}

/** What the takers count as under that cap. */
export function amountOf(takers: Takers, { unit }: Cap): number {
  return unit === 'GPU' ? gpusIn(takers) : takers.size;
}

/** The cap that these takers exceed by themselves, if there is one. */
export function capTooLow(namespace: string, takers: Takers, cluster: Cluster): Cap | undefined {
  return capsOf(namespace, cluster).find((cap) => amountOf(takers, cap) > cap.most);
}

/** Shared GPUs are in the requests of one pod only, but whichever of the pods starts first takes them all. */
export function gpusOfSharedSlot(slot: string, { bySharedSlot }: Cluster): number {
  return [...bySharedSlot.get(slot)].reduce((most, { gpus }) => Math.max(most, gpus), 0);
}

export function takersOf(pods: readonly Pod[], view: View): Takers {
  const takers = pods.filter((pod) => pod.takesSlot && !joinsSlot(pod, view));
  return new Map(
    [...groupBy(takers, slotKeyOf)].map(([slot, sharers]) => [
      sharers[0].uid,
      sharers.reduce((most, { gpus }) => Math.max(most, gpus), gpusOfSharedSlot(slot, view.cluster) || 1),
    ]),
  );
}

/** The takers of the pod's whole group. */
export function takersWith(pod: Pod, view: View): Takers {
  return onceForGroup('slot takers', pod, view, (pods) => takersOf(pods, view));
}

/** The first cap of the namespace that has no room for these takers, if there is one. */
export function capInTheWay(namespace: string, takers: Takers, view: View): Cap | undefined {
  const caps = capsOf(namespace, view.cluster);
  if (caps.length === 0) return undefined;
  const claimed = view.memo(`claimed ${namespace}`, () => claimedIn(namespace, view.cluster));
  // A claim that cannot be read may hold anything.
  if (!claimed) return caps[0];
  const added = claimed.size > 0 ? new Map([...claimed, ...takers]) : takers;
  return caps.find(
    (cap) => (cap.unit === 'GPU' ? heldGpus : heldSlots)(namespace, view) + amountOf(added, cap) > cap.most,
  );
}

/** Another replica's pods show only in the namespace's claim at first. */
function claimedIn(namespace: string, cluster: Cluster): Takers | undefined {
  const subject = subjectFor(namespace);
  const { holders } = cluster.claims.get(claimName(subject)) ?? { holders: [] };
  const unseen = holders?.filter(({ uid }) => cluster.nodeOf(uid) === undefined && !cluster.hasLeft(uid, subject));
  return unseen && new Map(unseen.map(({ uid, gpus }) => [uid, gpus ?? 1]));
}

/** The cap that keeps the pod's group waiting, if one does. */
export function cappedBy(pod: Pod, view: View): Cap | undefined {
  return hasCap(pod.namespace, view.cluster) ? capInTheWay(pod.namespace, takersWith(pod, view), view) : undefined;
}

export function isCapped(pod: Pod, view: View): boolean {
  return cappedBy(pod, view) !== undefined;
}
