// What a namespace holds, as its caps, its guarantee and its share count it. A pod that is stuck on a lost node does no
// work, and must not keep its replacement from starting.
import { podIndex } from '../cache/extensions.js';
import { isFinished, takesOwnSlot, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { isStranded } from '../lifecycle/eviction.js';

const terminatingHolders = podIndex((pod) =>
  takesOwnSlot(pod) && pod.deletesAt !== undefined && !isFinished(pod) ? pod.namespace : undefined,
);

function strandedIn(namespace: string, view: View): readonly Pod[] {
  const terminating = terminatingHolders(view.cluster).get(namespace);
  if (terminating.size === 0) return [];
  return view.memo(`stranded ${namespace}`, () =>
    [...terminating].filter((pod) => view.nodeOf(pod) === pod.nodeName && isStranded(pod, view.cluster, view.now)),
  );
}

export function heldGpus(namespace: string, view: View): number {
  return strandedIn(namespace, view).reduce((held, { gpus }) => held - gpus, view.gpusHeldBy(namespace));
}

export function heldSlots(namespace: string, view: View): number {
  return view.slotsHeldBy(namespace) - strandedIn(namespace, view).length;
}
