// The queue as Berth publishes it for those who may not list all pods. Each namespace has a Lease with its own entries,
// which names nothing of any other namespace.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { RawLease } from '../api/manifest.js';
import { RecordFormat, type RecordOf } from '../api/records.js';
import type { Kind } from '../api/refs.js';
import { LATE_START } from '../api/timing.js';
import type { Cluster } from './cluster.js';
import type { Table } from './table.js';

/** Of one namespace. So many take at most 230 kB, and an object's annotations may take 256 kB. */
export const MOST_PLACES = 10_000;

export type Figures = Readonly<Record<string, number>>;

/**
 * On a namespace's Lease `<schedulerName>-queue`: its places in the queue, and their estimates in seconds since 1970.
 */
export const placesRecord = new RecordFormat(
  'places',
  z.object({
    /** When it was written. */
    at: z.number(),
    /** Absent if the namespace has no entry, so that other namespaces' jobs cause no write there. */
    queue: z
      .object({
        /** Of the whole queue. */
        length: z.number(),
        /** The next start that is expected in the whole queue. If that one is late, all are. */
        next: z.number().optional(),
        /** The short IDs of the entries' first pods. */
        ids: z.array(z.string()),
        /** For each entry, how many places it is behind the one before. */
        steps: z.array(z.number()),
        /** For each entry, the seconds from `at` to its estimated start. */
        starts: z.array(z.number().nullable()),
      })
      .optional(),
    /** What the plugins tell the namespace. */
    figures: z.record(z.string(), z.number()).optional(),
  }),
);

export type Places = RecordOf<typeof placesRecord>;

/** The chart grants the rights on these Leases by their name. */
export function queueLeaseName(schedulerName: string): string {
  return `${schedulerName}-queue`;
}

/** Selects the queue's Leases. A right that is limited to one name allows only a list with this selector. */
export function queueLeaseQuery(schedulerName: string): { readonly fieldSelector: string } {
  return { fieldSelector: `metadata.name=${queueLeaseName(schedulerName)}` };
}

export function shortId(uid: string): string {
  return createHash('sha256').update(uid).digest('base64url').slice(0, 8);
}

export interface Place {
  readonly position: number;
  readonly start: number | undefined;
}

/** One namespace's part of the queue. */
export class PublishedQueue {
  /** Of the whole queue. Undefined if the namespace has no entry. */
  readonly length: number | undefined;
  readonly figures: Figures | undefined;
  private readonly places = new Map<string, Place>();
  private readonly voidAt: number;

  /** `uid` is the key in its table: the name of the namespace. */
  constructor(
    readonly uid: string,
    { at, queue, figures }: Places,
  ) {
    const { length, next = Infinity, ids = [], steps = [], starts = [] } = queue ?? {};
    this.length = length;
    this.figures = figures;
    this.voidAt = (next + (next - at) * LATE_START.share) * 1000 + LATE_START.ms;
    let position = 0;
    for (const [index, id] of ids.entries()) {
      const wait = starts[index] ?? undefined;
      position += steps[index] ?? 0;
      this.places.set(id, { position, start: wait === undefined ? undefined : (at + wait) * 1000 });
    }
  }

  /** Whether later entries of the namespace may have been left out. */
  get isFull(): boolean {
    return this.places.size >= MOST_PLACES;
  }

  placeOf(uid: string, now: number): Place | undefined {
    const place = this.places.get(shortId(uid));
    const isVoid = now > this.voidAt || now > (place?.start ?? 0) + LATE_START.ms;
    return place && isVoid ? { ...place, start: undefined } : place;
  }
}

/** Undefined for a Lease that is not one of the queue's. */
export function slimQueueLease({ metadata }: RawLease): PublishedQueue | undefined {
  const places = placesRecord.read(metadata.annotations);
  return places && new PublishedQueue(metadata.namespace ?? '', places);
}

/** Who is in the queue, and in what order, depends on these. */
const QUEUE_KINDS: readonly Kind[] = ['Pod', 'Node', 'Namespace', 'ResourceClaim', 'ResourceSlice', 'DeviceClass'];

/** Whether a caller who could not read these kinds can work the queue out, and needs no published one. */
export function seesQueue(gaps: ReadonlyMap<Kind, unknown>): boolean {
  return !QUEUE_KINDS.some((kind) => gaps.has(kind));
}

const SOURCE = { keyOf: ({ uid }: PublishedQueue): string => uid };

/** By namespace. It is empty unless the caller needs them and may read them. */
export function publishedQueues(cluster: Cluster): Table<PublishedQueue> {
  return cluster.watched(SOURCE);
}

export function publishedFigures(namespace: string, cluster: Cluster): Figures | undefined {
  return publishedQueues(cluster).get(namespace)?.figures;
}
