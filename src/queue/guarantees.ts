// `gpu-guarantee`: the GPUs that a namespace gets back when it needs them. The preemption plugin takes them back.
import { Cluster } from '../cache/cluster.js';
import { untilNodesChange } from '../cache/extensions.js';
import { capacityOf, gpuNodes } from '../cache/gpus.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { gpusIn, takersWith } from './caps.js';
import { namespacesWith, termsOf } from './terms.js';

export const guaranteedNamespaces = namespacesWith(({ guarantee }) => guarantee > 0);

/** Of the nodes that take new jobs. */
export const usableCapacity = untilNodesChange((cluster: Cluster) => {
  const nodes = [...gpuNodes(cluster)].filter(
    ({ cordoned, notReadySince }) => !cordoned && notReadySince === undefined,
  );
  return {
    gpus: nodes.reduce((sum, node) => sum + capacityOf(node), 0),
    slots: nodes.reduce((sum, { slots }) => sum + slots, 0),
  };
});

function promisedTo(namespace: string, cluster: Cluster): number {
  const { guarantee, maxGpus = Infinity } = termsOf(namespace, cluster);
  return Math.min(guarantee, maxGpus);
}

/** All the guarantees together, as written. */
export function promisedInAll({ cluster }: View): number {
  let sum = 0;
  for (const { name } of guaranteedNamespaces(cluster)) sum += promisedTo(name, cluster);
  return sum;
}

/** Guarantees that add up to more than the cluster has shrink in proportion. */
export function guaranteeOf(namespace: string, view: View): number {
  const { cluster } = view;
  const own = promisedTo(namespace, cluster);
  if (own === 0) return 0;
  const all = view.memo('guarantees', () => promisedInAll(view));
  return Math.min(own, Math.floor((own * usableCapacity(cluster, cluster).gpus) / all));
}

/** Whether the pod's group would be within its namespace's guarantee, if the namespace held so many more GPUs. */
export function isOwed(pod: Pod, view: View, more = 0): boolean {
  const guarantee = guaranteeOf(pod.namespace, view);
  const left = guarantee > 0 ? guarantee - view.gpusHeldBy(pod.namespace) - more : 0;
  const wanted = left > 0 ? gpusIn(takersWith(pod, view)) : 0;
  return wanted > 0 && wanted <= left;
}
