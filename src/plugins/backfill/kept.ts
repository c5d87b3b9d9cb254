// Which room the stored reservations keep at this moment, and who may use it all the same.
import { BACKFILL_MARGIN_MS } from '../../api/timing.js';
import type { Assignment } from '../../cache/cluster.js';
import { groupBy, idOf } from '../../cache/indexes.js';
import { NodeInfo } from '../../cache/node-info.js';
import { byQueueOrder, compareText, hasData, type Pod } from '../../cache/pod.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { gpuConfig } from '../../config/gpu.js';
import { joinsSlot, openNodes } from '../../fit/slots.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { preFilter } from '../../planner/filter.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { gpusIn, isCapped, takersWith } from '../../queue/caps.js';
import {
  KeptRoom,
  keyOfAssignments,
  nodeKeptFor,
  reservationsIn,
  storedAssignments,
} from '../../queue/reservations.js';
import { yieldsBy } from '../../queue/run-times.js';
import { isFair, shareOf } from '../../queue/terms.js';
import { carriersIn, reservationIn, type StoredReservation } from './record.js';
import { byTier, wouldPassOwn } from './tiers.js';

/** A stored reservation that is in force. */
export class Keeper implements Reservation {
  readonly key: string;
  readonly reason: string;
  /** The nodes on record. While its namespace's cap keeps it from starting, it keeps room under the cap and no node. */
  readonly assignments: readonly Assignment[];
  /** Free room elsewhere that it would take now, in place of recorded nodes that are still busy. */
  readonly extra: Reservation;
  /** How many of its pods have their room already. */
  readonly idleSlots: number;

  constructor(
    readonly carrier: Pod,
    readonly record: StoredReservation,
    recorded: readonly Assignment[],
    private readonly view: View,
    private readonly others: readonly Keeper[],
  ) {
    const capped = isCapped(carrier, view);
    const kept = new KeptRoom(view);
    const busy = (capped ? [] : recorded).filter((assignment) => {
      const info = view.nodeInfo(assignment.node);
      const isFree = !!info && kept.hasRoom(assignment.pod, info);
      kept.add(assignment);
      return !isFree;
    });
    const extra = this.reassign(busy, new Set(recorded.map(({ node }) => node)), kept);
    this.assignments = capped ? recorded.map(({ pod }) => ({ pod, node: NOWHERE })) : recorded;
    this.idleSlots = capped ? 0 : recorded.length - busy.length + extra.length;
    this.key = `${idOf(record)} ${capped}`;
    this.reason = `${carrier.takesSlot ? 'a slot' : 'room'} that is not reserved for a job that has waited longer`;
    // Backfill cannot use the extra room, since the entry may start there before it is due.
    this.extra = {
      key: keyOfAssignments(extra),
      assignments: extra,
      reason: this.reason,
      yieldsTo: this.isExempt.bind(this),
    };
  }

  yieldsTo(pod: Pod): boolean {
    return this.isExempt(pod) || this.mayBackfill(pod);
  }

  /** A pod may use the room if it is sure to be gone before the reservation is due. */
  mayBackfill(pod: Pod): boolean {
    return (yieldsBy(pod, this.view) ?? Infinity) + BACKFILL_MARGIN_MS <= (this.record.due ?? -Infinity);
  }

  private isExempt(pod: Pod): boolean {
    const { carrier, view } = this;
    const isFor = (reservation: Reservation): boolean => nodeKeptFor(pod, reservation) !== undefined;
    // The carriers speak for their groups, or each of two groups could keep out a member of the other.
    const own = this.others.find(isFor)?.carrier;
    if (this.isAhead(own ?? pod) || pod.nodeName !== undefined || isFor(this)) return true;
    if (reservationsIn(view).some((other) => other.isPromised && isFor(other))) return true;
    // Of two reservations under one cap, the older goes first. Each would otherwise wait for the other.
    if (own?.namespace === carrier.namespace && byQueueOrder(own, carrier) < 0) return true;
    return joinsRunningPods(pod, view);
  }

  /** Under a fair order, age does not count. But a small job must not take the room of a larger one whose team holds less. */
  private isAhead(pod: Pod): boolean {
    const { carrier, view } = this;
    const tiers = wouldPassOwn(pod, carrier, view) ? 0 : byTier(pod, carrier, view);
    if (!isFair(view) || !pod.takesSlot || !carrier.takesSlot) return (tiers || byQueueOrder(carrier, pod)) > 0;
    const rank = tiers || pod.priority - carrier.priority;
    if (rank !== 0) return rank > 0;
    const [gpus, carriers] = [gpusIn(takersWith(pod, view)), gpusIn(takersWith(carrier, view))];
    return gpus > carriers && shareOf(pod.namespace, view, gpus) <= shareOf(carrier.namespace, view);
  }

  /** Also keep room that came free after the record was stored. Otherwise the next pod takes it before the record is updated. */
  private reassign(busy: readonly Assignment[], recorded: ReadonlySet<string>, kept: KeptRoom): Assignment[] {
    const { view } = this;
    return [
      ...groupBy(
        busy.filter(({ pod }) => pod.takesSlot),
        ({ pod }) => pod.needs,
      ).values(),
    ].flatMap((alike) => {
      const verdict = preFilter(alike[0].pod, view);
      const home = view.nodeInfo(alike[0].node)?.node;
      if (verdict.kind === 'wait' || !home) return [];
      const suits = (info: NodeInfo): boolean =>
        !recorded.has(info.name) &&
        verdict.topology?.domainOf(info.node) === verdict.topology?.domainOf(home) &&
        verdict.allows(info);
      return kept.fill(
        alike.map(({ pod }) => pod),
        // By name, so that every process keeps the same room.
        () => [...openNodes(view)].sort((a, b) => compareText(a.name, b.name)),
        suits,
      );
    });
  }
}

/** Running pods wait for such a pod, as a gang does for a replacement. They might never end if it were kept out. */
function joinsRunningPods(pod: Pod, view: View): boolean {
  if (pod.takesSlot ? joinsSlot(pod, view) : pinsItself(pod)) return true;
  return hasData(pod) && view.plugins.some((plugin) => plugin.podGroup?.(pod, view)?.started);
}

/** A pod that names its node has no other, as with a task beside a replica or a DaemonSet's pod. */
function pinsItself({ needs }: Pod): boolean {
  return !!needs.nodeAffinity?.nodeSelectorTerms.some(({ matchFields }) => matchFields?.length);
}

export function storedReservations(view: View): Reservation[] {
  const keepers: Keeper[] = [];
  for (const carrier of gpuConfig(view.config).reserveAfter === Infinity ? [] : carriersIn(view)) {
    const record = reservationIn(carrier, view);
    if (!record?.nodes.length || view.nodeOf(carrier) !== undefined) continue;
    const group = podGroupOf(carrier, view);
    const sizes = [group.unplaced.length, group.unplaced.filter(({ takesSlot }) => takesSlot).length];
    if (sizes.includes(record.nodes.length))
      keepers.push(new Keeper(carrier, record, storedAssignments(group, record.nodes), view, keepers));
  }
  return keepers.flatMap((keeper) => (keeper.extra.assignments.length > 0 ? [keeper, keeper.extra] : keeper));
}

export function keepersOf(view: View): Keeper[] {
  return reservationsIn(view).filter((each) => each instanceof Keeper);
}

/** A job that may take reserved room does so only if it fits nowhere else. Nodes of one slot are all alike in this. */
export function awayFromKeptRoom(pod: Pod, view: View): ((info: NodeInfo) => number) | undefined {
  const delayed =
    pod.takesSlot && carriersIn(view).size > 0
      ? keepersOf(view).filter((each) => !nodeKeptFor(pod, each) && !each.mayBackfill(pod))
      : [];
  if (delayed.length === 0) return undefined;
  const kept = KeptRoom.of(delayed, view);
  return (info) => (info.node.slots > 1 && !kept.leavesRoom(pod, info) ? -10 : 0);
}
