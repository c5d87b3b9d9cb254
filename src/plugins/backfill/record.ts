import { z } from 'zod';
import { condition } from '../../api/conditions.js';
import { PREFIX } from '../../api/keys.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { isWaiting, type Pod } from '../../cache/pod.js';
import type { Mark } from '../../framework/actions.js';
import type { Future, View } from '../../framework/plugin.js';

const RESERVED = `${PREFIX}reserved`;

/**
 * On one pod of an entry that was passed over: the nodes that are kept for it, and when it is due. Times are in
 * milliseconds since 1970.
 */
export const reservationRecord = new RecordFormat(
  'reservation',
  z.object({
    /** One for each of the entry's pods, or only for those that take a slot. See `inStoredOrder`. Empty while it is given up. */
    nodes: z.array(z.string()),
    /** When the deadlines of the jobs in its way will all have passed, if they all have one. */
    due: z.number().optional(),
    /** The fewest jobs that have been in its way, and since when. */
    awaited: z.number(),
    since: z.number(),
    /** How often it has waited in vain for one of them to end. */
    round: z.number(),
  }),
);

export type StoredReservation = RecordOf<typeof reservationRecord>;

/** It keeps others from slots, so it counts only beside a condition, which users cannot write. */
export const reservationOf = podData('reservation', ({ keys, raw }) => {
  const record = raw.spec.nodeName ? undefined : keys.record(reservationRecord);
  const isVouchedFor = raw.status?.conditions?.some(({ type, reason }) => type === RESERVED && reason !== 'Released');
  return isVouchedFor ? record : undefined;
});

const carriers = podIndex((pod) => (reservationOf(pod) && isWaiting(pod) ? '' : undefined));

/** What a forecast has in place of the records on pods, and of the leader's memory. */
interface Imagined {
  /** By the UIDs of their carriers. */
  readonly records: Map<string, StoredReservation>;
  readonly hopelessUntil: WeakMap<Pod, number>;
  arePossible?: boolean;
}

const futures = new WeakMap<Future, Imagined>();

export function imaginedIn({ future, cluster }: View): Imagined | undefined {
  if (future && !futures.has(future)) {
    const records = new Map<string, StoredReservation>();
    for (const pod of carriers(cluster).get('')) {
      const record = reservationOf(pod);
      if (record) records.set(pod.uid, record);
    }
    futures.set(future, { records, hopelessUntil: new WeakMap() });
  }
  return future && futures.get(future);
}

export function carriersIn(view: View): ReadonlySet<Pod> {
  const uids = imaginedIn(view)?.records.keys();
  if (!uids) return carriers(view.cluster).get('');
  const pods = [...uids].flatMap((uid) => view.cluster.pods.get(uid) ?? []);
  return new Set(pods.filter((pod) => view.nodeOf(pod) === undefined));
}

export function reservationIn(pod: Pod, view: View): StoredReservation | undefined {
  return view.future ? imaginedIn(view)?.records.get(pod.uid) : reservationOf(pod);
}

export function writeReservation(pod: Pod, record: StoredReservation, now: number): Mark {
  const [reason, message] =
    record.nodes.length > 0
      ? ['SlotsKept', 'Room that comes free is kept for this pod until it starts']
      : ['GivenUp', 'No room is kept for this pod for a while'];
  const conditions = [condition(RESERVED, record.nodes.length > 0, reason, message, now)];
  return { kind: 'mark', target: pod, annotations: reservationRecord.write(record), conditions };
}

export function eraseReservation(pod: Pod, now: number): Mark {
  const conditions = [condition(RESERVED, false, 'Released', '', now)];
  return { kind: 'mark', target: pod, annotations: reservationRecord.erase(), conditions };
}
