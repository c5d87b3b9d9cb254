// Which slots the reservations keep at this moment, and who may use them all the same.
import type { Assignment } from '../../../cache/cluster.js';
import { groupBy, idOf } from '../../../cache/indexes.js';
import type { NodeInfo } from '../../../cache/node-info.js';
import { byQueueOrder, type Pod } from '../../../cache/pod.js';
import { matchesNode, toleratesNode } from '../../../fit/node-fit.js';
import { preFilter } from '../../../framework/filter.js';
import { fitsBeside } from '../../../framework/kept.js';
import type { Filter, View } from '../../../framework/plugin.js';
import { podGroupOf } from '../../../framework/pod-group.js';
import { openNodes } from '../../../framework/slots.js';
import { gpuConfig } from '../config.js';
import { owedSlotOf } from '../owed.js';
import { isCapped, roomUnderCap, takersWith } from '../shares/caps.js';
import { isFair } from '../shares/order.js';
import { takersOf } from '../takers.js';
import { carriersIn, endsBy, reservationIn, type Reservation } from './record.js';

export const NAME = 'gpu-reservations';
/** For a job to be bound and reach its kubelet, where its deadline begins, and for times being cut to the second. */
const BACKFILL_MARGIN_MS = 5000;

/** A reservation that is in force. */
export class Keeper {
  readonly members: ReadonlySet<string>;
  /** While its namespace's cap keeps it from starting, it keeps room under the cap and no node. */
  readonly capped: boolean;
  /** The nodes on record. */
  readonly recorded = new Map<string, Pod[]>();
  /** Free slots elsewhere that it would take now, in place of recorded ones that are still busy. */
  readonly extra = new Map<string, Pod[]>();
  readonly idleSlots: number = 0;

  constructor(
    readonly carrier: Pod,
    readonly record: Reservation,
    readonly takers: readonly Pod[],
    view: View,
  ) {
    this.members = new Set(takers.map(({ uid }) => uid));
    this.capped = isCapped(carrier, view);
    if (this.capped) return;
    const homeless: Assignment[] = [];
    for (const [index, pod] of takers.entries()) {
      const node = record.nodes[index] ?? '';
      const info = view.nodeInfo(node);
      if (!info || !fitsBeside(pod, info, this.recorded.get(node) ?? [], view)) homeless.push({ pod, node });
      this.recorded.set(node, [...(this.recorded.get(node) ?? []), pod]);
    }
    this.idleSlots = takers.length - homeless.length + this.float(homeless, view);
  }

  /** Whether the reservation bears on the pod. Those that were ahead of it in the queue stay ahead. */
  binds(pod: Pod, view: View): boolean {
    const isAhead = isFair(view) ? pod.priority > this.carrier.priority : byQueueOrder(pod, this.carrier) < 0;
    return !isAhead && !this.members.has(pod.uid);
  }

  /** Backfill: whether the pod is sure to be gone before the reservation is due. */
  isOverBy(pod: Pod, now: number): boolean {
    return (endsBy(pod, now) ?? Infinity) + BACKFILL_MARGIN_MS <= (this.record.due ?? -Infinity);
  }

  /** Nobody knows which job ends first, and the record is written too late for the next pod that asks. */
  private float(homeless: readonly Assignment[], view: View): number {
    let found = 0;
    for (const alike of groupBy(homeless, ({ pod }) => pod.needs).values()) {
      const [{ pod: first, node: planned }] = alike;
      const verdict = preFilter(first, view, NAME);
      const home = view.nodeInfo(planned)?.node;
      if (verdict.kind === 'wait' || !home) continue;
      const suits = (info: NodeInfo): boolean =>
        !this.recorded.has(info.name) &&
        verdict.topology?.domainOf(info.node) === verdict.topology?.domainOf(home) &&
        toleratesNode(first.needs, info.node) &&
        matchesNode(first.needs, info.node) &&
        verdict.allows(info);
      for (const info of view.nodeInfos(openNodes(view))) {
        const kept = this.extra.get(info.name) ?? [];
        for (
          let next = alike.at(-1);
          next && suits(info) && fitsBeside(next.pod, info, kept, view);
          next = alike.at(-1)
        ) {
          this.extra.set(info.name, kept);
          kept.push(next.pod);
          alike.pop();
          found++;
        }
        if (alike.length === 0) break;
      }
    }
    return found;
  }
}

/** Set while a view's keepers are worked out, which asks the other plugins, and some of those plan. */
const busy = new WeakSet<object>();

export function keepersOf(view: View): readonly Keeper[] {
  const { cluster, config } = view;
  const pods = carriersIn(view);
  if (pods.size === 0 || gpuConfig(config).reserveAfter === Infinity || busy.has(cluster)) return [];
  return view.memo('keepers', () => {
    busy.add(cluster);
    try {
      return [...pods].flatMap((carrier) => {
        const record = reservationIn(carrier, view);
        if (!record?.nodes.length || view.nodeOf(carrier) !== undefined) return [];
        const takers = takersOf(podGroupOf(carrier, view));
        return takers.length === record.nodes.length ? new Keeper(carrier, record, takers, view) : [];
      });
    } finally {
      busy.delete(cluster);
    }
  });
}

/** What the answers of `besideReservations` depend on, besides the nodes. */
function stampOf(view: View): string {
  return view.memo('reservations stamp', () =>
    keepersOf(view)
      .map(({ record, capped, extra, carrier }) =>
        [idOf(record), capped, roomUnderCap(carrier.namespace, view), ...extra.keys()].join(),
      )
      .join(';'),
  );
}

/** The reservations that the pod must respect. */
function keepersBinding(pod: Pod, view: View): readonly Keeper[] {
  const all = pod.takesSlot && pod.nodeName === undefined ? keepersOf(view) : [];
  if (all.length === 0) return all;
  // A job for which others were evicted gets their slots. A gang that is half-way in would never end without its rest.
  if (owedSlotOf(pod) || view.plugins.some((plugin) => plugin.podGroup?.(pod, view)?.started)) return [];
  // Of two reservations under one cap, the older goes first. Each would otherwise wait for the other.
  const own = all.find(({ members }) => members.has(pod.uid))?.carrier;
  const isBehind = ({ carrier }: Keeper): boolean =>
    own?.namespace === carrier.namespace && byQueueOrder(own, carrier) < 0;
  return all.filter((keeper) => keeper.binds(pod, view) && !isBehind(keeper));
}

/** Whether the room under its namespace's cap is reserved for others. */
export function isCapReserved(pod: Pod, view: View, keepers = keepersBinding(pod, view)): boolean {
  const reserved = keepers
    .filter((keeper) => keeper.carrier.namespace === pod.namespace && !keeper.isOverBy(pod, view.now))
    .reduce((sum, { takers }) => sum + takers.length, 0);
  return reserved > 0 && reserved + takersWith(pod, view).size > roomUnderCap(pod.namespace, view);
}

export function besideReservations(pod: Pod, view: View): Filter | undefined {
  const keepers = keepersBinding(pod, view);
  if (keepers.length === 0) return undefined;
  const given = view.cluster.nodeOf(pod.uid);
  const strict = keepers.filter((keeper) => !keeper.isOverBy(pod, view.now));
  const isOpen = !isCapReserved(pod, view, keepers);
  const stamp = stampOf(view);
  return {
    kind: 'nodes',
    reason: 'a slot that is not reserved for a job that has waited longer',
    key: `${stamp} ${given ?? ''} ${isOpen} ${keepers.map((keeper) => `${idOf(keeper.record)}${strict.includes(keeper)}`).join()}`,
    allows: (info) =>
      info.name === given ||
      (isOpen &&
        keepers.every(({ extra }) => fitsBeside(pod, info, extra.get(info.name), view)) &&
        strict.every(({ recorded }) => fitsBeside(pod, info, recorded.get(info.name), view))),
    stands: (now) => stampOf(now) === stamp,
  };
}
