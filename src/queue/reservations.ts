// The one way to keep room for a pod that has no node yet. Plugins say what is reserved, and this adds it up.
import { digestOf } from '../api/names.js';
import type { Assignment } from '../cache/cluster.js';
import { groupBy } from '../cache/indexes.js';
import { NodeInfo } from '../cache/node-info.js';
import { byAge, compareText, slotKeyOf, type Pod } from '../cache/pod.js';
import { NOWHERE, type NodeRef } from '../cache/snapshot.js';
import { shortage } from '../fit/node-fit.js';
import { hasFreeSlot } from '../fit/slots.js';
import type { Reservation, View } from '../framework/plugin.js';
import { isSuitable } from '../planner/filter.js';
import type { PodGroup } from '../planner/pod-group.js';
import { footprintOf } from '../planner/signature.js';
import { capInTheWay, hasCap, takersWith } from './caps.js';

/** What all the plugins reserve in this view. */
export function reservationsIn(view: View): readonly Reservation[] {
  return (
    view.givenReservations ??
    view.memo('reservations', () => {
      const all: Reservation[] = [];
      // A plugin may plan in order to answer. Its plans see only the reservations so far, or this would recurse.
      const soFar = view.fork(all);
      for (const plugin of view.plugins) all.push(...(plugin.reservations?.(soFar) ?? []));
      return all;
    })
  );
}

const nodesByOwner = new WeakMap<Reservation, ReadonlyMap<string, string>>();

/** The node that the reservation keeps for this pod, if the pod is one of those that it is for. */
export function nodeKeptFor(pod: Pod, reservation: Reservation): string | undefined {
  const nodes =
    nodesByOwner.get(reservation) ?? new Map(reservation.assignments.map((each) => [each.pod.uid, each.node]));
  nodesByOwner.set(reservation, nodes);
  return nodes.get(pod.uid);
}

/** The reservations that the pod must respect. None, if Berth has already chosen its node and not yet bound it. */
export function reservedAgainst(pod: Pod, view: View): Reservation[] {
  const all = reservationsIn(view);
  if (all.length === 0 || (pod.nodeName === undefined && view.cluster.nodeOf(pod.uid) !== undefined)) return [];
  return all.filter((each) => nodeKeptFor(pod, each) === undefined && !each.yieldsTo(pod));
}

export function keyOfReservations(reservations: readonly Reservation[]): string {
  return reservations.map(({ key }) => key).join(';');
}

/** A short text that differs when the assignments do, for a reservation's key. */
export function keyOfAssignments(assignments: readonly Assignment[]): string {
  return digestOf(assignments.map(({ pod, node }) => `${pod.uid} ${node}`).join());
}

/** The room of several reservations together. A pod that two of them put on the same node counts once. */
export class KeptRoom {
  private readonly byNode = new Map<string, Pod[]>();
  private readonly takersByNamespace = new Map<string, Map<string, number>>();

  constructor(
    private readonly view: View,
    reservations: readonly Pick<Reservation, 'assignments'>[] = [],
  ) {
    for (const { assignments } of reservations) for (const assignment of assignments) this.add(assignment);
  }

  static of(reservations: readonly Reservation[], view: View): KeptRoom {
    return view.memo(`kept ${keyOfReservations(reservations)}`, () => new KeptRoom(view, reservations));
  }

  /** Whether the pod fits beside the pods that the node is kept for. True, unchecked, if nothing is kept there. */
  leavesRoom(pod: Pod, info: NodeInfo): boolean {
    return !this.byNode.has(info.name) || this.hasRoom(pod, info);
  }

  /** Whether the pod fits on the node beside both its present pods and those that it is kept for. */
  hasRoom(pod: Pod, info: NodeInfo): boolean {
    const kept = this.byNode.get(info.name) ?? [];
    const later = kept.length > 0 ? new NodeInfo(info.node, info) : info;
    for (const other of kept) later.add(other);
    return (!pod.takesSlot || hasFreeSlot(later, this.view, pod)) && !shortage(pod.needs, later);
  }

  /** Whether the namespace's GPU limit has room for the pod's group beside the slots that are kept for its other pods. */
  leavesCap(pod: Pod): boolean {
    const { view } = this;
    const kept = pod.takesSlot ? this.takersByNamespace.get(pod.namespace) : undefined;
    if (!kept || !hasCap(pod.namespace, view.cluster)) return true;
    return !capInTheWay(pod.namespace, new Map([...kept, ...takersWith(pod, view)]), view);
  }

  /** Adds as many of the pods as fit in the free room of these nodes, first node first. Returns their assignments. */
  fill(pods: readonly Pod[], nodes: () => Iterable<NodeRef>, suits?: (info: NodeInfo) => boolean): Assignment[] {
    const found: Assignment[] = [];
    for (const alike of groupBy(pods, ({ needs }) => needs).values()) {
      const left = alike.toReversed();
      for (const info of this.view.nodeInfos(nodes())) {
        if (shortage(alike[0].needs, info) || !isSuitable(alike[0], info.node, this.view) || suits?.(info) === false)
          continue;
        for (let pod = left.at(-1); pod && this.hasRoom(pod, info); pod = left.at(-1)) {
          found.push(this.add({ pod, node: info.name }));
          left.pop();
        }
        if (left.length === 0) break;
      }
    }
    return found;
  }

  add(assignment: Assignment): Assignment {
    const { pod, node } = assignment;
    if (pod.nodeName === undefined && this.view.nodeOf(pod) !== undefined) return assignment;
    if (!this.byNode.get(node)?.push(pod)) this.byNode.set(node, [pod]);
    if (pod.takesSlot) {
      const takers = this.takersByNamespace.get(pod.namespace) ?? new Map<string, number>();
      this.takersByNamespace.set(pod.namespace, takers.set(slotKeyOf(pod), pod.gpus));
    }
    return assignment;
  }
}

/** The order in which a stored reservation lists the nodes of a group: the pods that take a slot first, each part by age. */
export function inStoredOrder({ unplaced }: PodGroup): Pod[] {
  return unplaced.toSorted((a, b) => Number(b.takesSlot) - Number(a.takesSlot) || byAge(a, b));
}

/** The node of each pod, in `inStoredOrder`. Like pods get theirs in name order, so equal plans give equal lists. */
export function nodesToStore(group: PodGroup, assignments: readonly Assignment[]): string[] {
  const byKind = groupBy(
    assignments.toSorted((a, b) => compareText(b.node, a.node)),
    ({ pod }) => footprintOf(pod),
  );
  return inStoredOrder(group).map((pod) => byKind.get(footprintOf(pod))?.pop()?.node ?? NOWHERE);
}

/** Pairs a stored list with the group's pods, as far as both reach. */
export function storedAssignments(group: PodGroup, nodes: readonly string[]): Assignment[] {
  return inStoredOrder(group)
    .slice(0, nodes.length)
    .map((pod, index) => ({ pod, node: nodes[index] ?? NOWHERE }));
}
