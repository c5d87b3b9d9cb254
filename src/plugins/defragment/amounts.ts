// The arithmetic that rules out most nodes, and most sets of pods, before the planner is asked.
import type { NodeInfo } from '../../cache/node-info.js';
import type { Pod } from '../../cache/pod.js';
import { slotsTaken } from '../../fit/slots.js';
import type { View } from '../../framework/plugin.js';

/** Something of which a node has a limited amount. */
export interface Resource {
  takenBy(pod: Pod): number;
  freeOn(info: NodeInfo): number;
}

/** Those that the pod takes: its requests, a place among the node's pods, and perhaps a slot. */
export function resourcesOf({ needs, takesSlot }: Pod, view: View): Resource[] {
  const requested = Object.keys(needs.requests).map((name): Resource => ({
    takenBy: (pod) => pod.needs.requests[name] ?? 0,
    freeOn: (info) => info.free(name),
  }));
  const place: Resource = { takenBy: () => 1, freeOn: ({ node, pods }) => (node.allocatable.pods ?? 0) - pods.size };
  const slot: Resource = {
    takenBy: (pod) => Number(pod.takesSlot),
    freeOn: (info) => info.node.slots - slotsTaken(info, view),
  };
  return [...requested, place, ...(takesSlot ? [slot] : [])];
}

/** How much more of a resource must be freed. */
export interface Lack {
  readonly resource: Resource;
  readonly amount: number;
}

export function lacksOf(waiter: Pod, info: NodeInfo, resources: readonly Resource[]): Lack[] {
  return resources
    .map((resource) => ({ resource, amount: resource.takenBy(waiter) - resource.freeOn(info) }))
    .filter(({ amount }) => amount > 0);
}

export function without(pod: Pod, lacks: readonly Lack[]): Lack[] {
  return lacks
    .map(({ resource, amount }) => ({ resource, amount: amount - resource.takenBy(pod) }))
    .filter(({ amount }) => amount > 0);
}

/** No fewer of these pods than this could free what is lacking. Infinity if not even all could. */
export function fewestFor(lacks: readonly Lack[], pods: readonly Pod[]): number {
  return lacks.reduce((most, { resource, amount }) => {
    let freed = 0;
    const largestFirst = pods.map((pod) => resource.takenBy(pod)).sort((a, b) => b - a);
    const last = largestFirst.findIndex((taken) => (freed += taken) >= amount);
    return Math.max(most, last < 0 ? Infinity : last + 1);
  }, 0);
}
