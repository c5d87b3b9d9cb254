// `gpu-guarantee`: the GPUs that a namespace gets back when it needs them. The preemption plugin takes them back.
import { Cluster } from '../cache/cluster.js';
import { untilNodesChange } from '../cache/extensions.js';
import { capacityOf, gpuNodes } from '../cache/gpus.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { gpusIn, takersWith } from './caps.js';
import { closingNodes, isClosed } from './closing.js';
import { heldGpus } from './held.js';
import { namespacesWith, termsOf } from './terms.js';

interface Capacity {
  readonly gpus: number;
  readonly slots: number;
}

export const guaranteedNamespaces = namespacesWith(({ guarantee }) => guarantee > 0);

function isUp({ cordoned, notReadySince }: Node): boolean {
  return !cordoned && notReadySince === undefined;
}

function capacityOfAll(nodes: readonly Node[]): Capacity {
  return {
    gpus: nodes.reduce((sum, node) => sum + capacityOf(node), 0),
    slots: nodes.reduce((sum, { slots }) => sum + slots, 0),
  };
}

const capacityUp = untilNodesChange((cluster: Cluster) => capacityOfAll([...gpuNodes(cluster)].filter(isUp)));

/** Of the nodes that take new jobs. */
export function usableCapacity({ cluster, now }: View): Capacity {
  const up = capacityUp(cluster, cluster);
  const closed = capacityOfAll([...closingNodes(cluster).get('')].filter((node) => isUp(node) && isClosed(node, now)));
  return { gpus: up.gpus - closed.gpus, slots: up.slots - closed.slots };
}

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
  const [all, usable] = view.memo('guarantees', () => [promisedInAll(view), usableCapacity(view).gpus] as const);
  return Math.min(own, Math.floor((own * usable) / all));
}

/** The GPUs that the namespace holds beyond its guarantee. */
export function surplusOf(namespace: string, view: View): number {
  return heldGpus(namespace, view) - guaranteeOf(namespace, view);
}

/** Whether its namespace would have its guarantee without this job, so that other namespaces may have the job evicted. */
export function isBeyondGuarantee(job: Pod, view: View): boolean {
  return surplusOf(job.namespace, view) >= (view.nodeOf(job) === undefined ? 0 : job.gpus);
}

/** Whether the pod's group would be within its namespace's guarantee, if the namespace held so many more GPUs. */
export function isOwed(pod: Pod, view: View, more = 0): boolean {
  const guarantee = guaranteeOf(pod.namespace, view);
  const left = guarantee > 0 ? guarantee - heldGpus(pod.namespace, view) - more : 0;
  const wanted = left > 0 ? gpusIn(takersWith(pod, view)) : 0;
  return wanted > 0 && wanted <= left;
}
