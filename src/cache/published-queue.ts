// The queue as Berth publishes it for those who may not list all pods. Everyone may read it, so it holds no name:
// an object is known by a hash of its UID, which only those who can read the object can work out.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { RawLease } from '../api/manifest.js';
import { RecordFormat, type RecordOf } from '../api/records.js';
import type { Kind } from '../api/refs.js';
import type { Cluster } from './cluster.js';
import type { Table } from './table.js';

/** The chart grants the right to read each page by its name. A full one has about 45 kB. */
export const PAGES = 4;
export const PAGE_LENGTH = 2500;
/** Their figures add at most 20 kB to the first page. */
export const MOST_NAMESPACES = 500;

export type Figures = Readonly<Record<string, number>>;

export const queueRecord = new RecordFormat(
  'queue',
  z.object({
    /** When the page was written, in seconds since 1970. */
    at: z.number(),
    /** Of the whole queue. */
    length: z.number(),
    ids: z.array(z.string()),
    /** For each entry, the seconds from `at` to its estimated start. */
    starts: z.array(z.number().nullable()),
    /** On the first page: what the plugins tell each namespace that has waiters, by the hash of its UID. */
    namespaces: z.record(z.string(), z.record(z.string(), z.number())).optional(),
  }),
);

export type Page = RecordOf<typeof queueRecord>;

/** `index` counts from 0. */
export function pageName(schedulerName: string, index: number): string {
  return `${schedulerName}-queue-${index + 1}`;
}

export function anonymous(uid: string): string {
  return createHash('sha256').update(uid).digest('base64url').slice(0, 8);
}

export interface Place {
  readonly position: number;
  readonly start: number | undefined;
}

/** How late the first expected start may be before the estimates are void. Berth writes nothing when nothing happens. */
const OVERDUE = { ms: 10_000, share: 0.1 };

export class PublishedQueue {
  /** The key in its table. */
  readonly uid = '';
  readonly length: number;
  private readonly places = new Map<string, Place>();
  private readonly voidAt: number;

  constructor(readonly pages: readonly Page[]) {
    this.length = pages[0]?.length ?? 0;
    let voidAt = Infinity;
    // Pages are written one by one. An entry that is on two has moved to the earlier.
    for (const [number, { at, ids, starts }] of [...pages.entries()].reverse()) {
      for (const [index, id] of ids.entries()) {
        const wait = starts[index] ?? undefined;
        const start = wait === undefined ? undefined : (at + wait) * 1000;
        this.places.set(id, { position: number * PAGE_LENGTH + index + 1, start });
        if (wait) voidAt = Math.min(voidAt, (at + wait * (1 + OVERDUE.share)) * 1000 + OVERDUE.ms);
      }
    }
    this.voidAt = voidAt;
  }

  placeOf(uid: string, now: number): Place | undefined {
    const place = this.places.get(anonymous(uid));
    const isVoid = now > this.voidAt || now > (place?.start ?? 0) + OVERDUE.ms;
    return place && isVoid ? { ...place, start: undefined } : place;
  }
}

export function pageOf(lease: RawLease | undefined): Page | undefined {
  return queueRecord.read(lease?.metadata.annotations);
}

/** Who is in the queue, and in what order, depends on these. */
const QUEUE_KINDS: readonly Kind[] = ['Pod', 'Node', 'Namespace', 'ResourceClaim', 'ResourceSlice', 'DeviceClass'];

/** Whether a caller who could not read these kinds can work the queue out, and needs no published one. */
export function seesQueue(gaps: ReadonlyMap<Kind, unknown>): boolean {
  return !QUEUE_KINDS.some((kind) => gaps.has(kind));
}

const SOURCE = { keyOf: ({ uid }: PublishedQueue): string => uid };

/** It has the queue under the empty key, if the caller needs it and could read it. */
export function publishedQueues(cluster: Cluster): Table<PublishedQueue> {
  return cluster.watched(SOURCE);
}

/** What Berth has published for a namespace, if the caller can read that namespace. */
export function publishedFigures(namespace: string, cluster: Cluster): Figures | undefined {
  const uid = cluster.namespaces.get(namespace)?.uid;
  return uid === undefined ? undefined : publishedQueues(cluster).get('')?.pages[0]?.namespaces?.[anonymous(uid)];
}
