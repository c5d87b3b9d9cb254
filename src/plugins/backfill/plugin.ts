import { gauge, sample } from '../../api/metrics.js';
import { age, count, some, timestamp } from '../../api/text.js';
import type { NodeInfo } from '../../cache/node-info.js';
import type { Plugin, PluginReport, Reservation } from '../../framework/plugin.js';
import { cause, section, type Named } from '../../framework/report.js';
import { suitableNodes } from '../../planner/filter.js';
import { KeptRoom, nodeKeptFor, reservedAgainst } from '../../queue/reservations.js';
import { foreseeReservations } from './foresee.js';
import { awayFromKeptRoom, Keeper, keepersOf, storedReservations } from './kept.js';
import { reservationOf } from './record.js';
import { reserve } from './reserve.js';

interface ReservationStatus extends Named {
  readonly slots: number;
  /** Those of them that are free and kept. */
  readonly keptSlots: number;
  readonly nodes: readonly string[];
  readonly due: string | null;
}

function nodesOf({ assignments, extra }: Keeper): string[] {
  return [...new Set([...assignments, ...extra.assignments].flatMap(({ node }) => node || []))];
}

const report: PluginReport = {
  status: (view, scope) =>
    section<ReservationStatus>(
      {
        field: 'reservations',
        order: 21,
        title: 'Reservations',
        columns: {
          NAMESPACE: (row) => row.namespace,
          POD: (row) => row.name,
          KEPT: (row) => `${row.keptSlots}/${row.slots}`,
          DUE: (row) => (row.due === null ? 'unknown' : `in ${age(Math.max(0, Date.parse(row.due) - view.now))}`),
          NODES: (row) => some(row.nodes),
        },
      },
      keepersOf(view).map((keeper) => ({
        namespace: keeper.carrier.namespace,
        name: keeper.carrier.name,
        slots: keeper.assignments.length,
        keptSlots: keeper.idleSlots,
        nodes: nodesOf(keeper),
        due: keeper.record.due === undefined ? null : timestamp(keeper.record.due),
      })),
      scope,
    ),

  obstacles(pod, view, causes) {
    const reserved = keepersOf(view).flatMap((keeper) => [keeper, keeper.extra]);
    const against = pod.ours ? reservedAgainst(pod, view).filter((each) => reserved.includes(each)) : [];
    const free = new KeptRoom(view);
    const suitable = against.length > 0 ? suitableNodes(pod, view).filter((info) => free.hasRoom(pod, info)) : [];
    const keptBy = (reservations: readonly Reservation[]): NodeInfo[] => {
      const room = new KeptRoom(view, reservations);
      return suitable.filter((info) => !room.leavesCap(pod) || !room.leavesRoom(pod, info));
    };
    const kept = keptBy(against);
    if (kept.length === 0) return [...causes];
    // The latest end with which the pod would pass all the reservations on one of those nodes.
    const dueOf = (each: Reservation): number => (each instanceof Keeper ? (each.record.due ?? 0) : 0);
    const due = against
      .map(dueOf)
      .sort((a, b) => b - a)
      .find((time) => time > view.now && keptBy(against.filter((each) => dueOf(each) < time)).length < kept.length);
    const message = `Free ${pod.takesSlot ? 'GPU slots' : 'resources'} on ${count(kept.length, 'node')} are reserved for a job that has waited longer`;
    const fix =
      due && `a pod whose activeDeadlineSeconds and grace period end within ${age(due - view.now)} may use them`;
    return [cause('reserved', message, fix || undefined), ...causes];
  },

  explain(pod, view) {
    const keeper = keepersOf(view).find((each) => nodeKeptFor(pod, each) !== undefined);
    if (!keeper) return [];
    const { idleSlots, assignments, record } = keeper;
    const start = record.due === undefined ? '' : `, and it is due to start by ${timestamp(record.due)}`;
    return [
      cause(
        'reservation',
        `Freed ${pod.takesSlot ? 'slots are' : 'room is'} kept for it: ${idleSlots} of ${assignments.length} so far${start}`,
      ),
    ];
  },
};

const RESERVATIONS = gauge('gpu_reservations', 'Entries for which slots are kept.');
const RESERVED = gauge('gpu_reserved_slots', 'Free GPU slots that a reservation keeps.');

/** Freed slots are kept for an entry that has been passed over for too long, and short jobs fill in until it starts. */
export const backfillPlugin: Plugin = {
  name: 'backfill',
  inputs: {
    keys: {
      /** Freed room is kept for this pod, until it is bound. */
      reserved: { place: 'condition' },
    },
    podData: [reservationOf],
  },
  reservations: storedReservations,
  score: awayFromKeptRoom,
  reconcilers: [{ reconcileAll: reserve, foresee: foreseeReservations }],
  metrics: {
    specs: [RESERVATIONS, RESERVED],
    scrape(view) {
      const keepers = keepersOf(view);
      return [
        sample(RESERVATIONS, keepers.length),
        sample(
          RESERVED,
          keepers.reduce((sum, { carrier, idleSlots }) => sum + (carrier.takesSlot ? idleSlots : 0), 0),
        ),
      ];
    },
  },
  report,
};
