import { z } from 'zod';
import type { Labels } from './manifest.js';

/** What Berth stores in annotations has its own prefix, apart from the keys that users write. */
const RECORD_PREFIX = 'record.berth.scheduler/';

/**
 * Berth stores each record as JSON, in an annotation with the prefix `record.berth.scheduler/`. Each kind of record has
 * its own version, `v`. Do not edit one: Berth leaves alone an object whose record it cannot read, and says so.
 */
export class RecordFormat<T extends object> {
  readonly annotation: string;
  private readonly versions: readonly z.ZodType<T>[];

  /**
   * `earlier` has a schema for each earlier version, from version 1 on, which transforms it into today's shape.
   * A new optional field needs no new version if an older release may safely drop it.
   */
  constructor(name: string, schema: z.ZodType<T>, earlier: readonly z.ZodType<NoInfer<T>>[] = []) {
    this.annotation = RECORD_PREFIX + name;
    this.versions = [...earlier, schema];
  }

  encode(value: T): string {
    return JSON.stringify({ v: this.versions.length, ...value });
  }

  /** Undefined if the text is damaged or from a later release. */
  decode(text: string | undefined): T | undefined {
    try {
      const value = JSON.parse(text ?? '') as { v?: unknown };
      return this.versions.find((_schema, index) => value.v === index + 1)?.parse(value);
    } catch {
      return undefined;
    }
  }

  read(annotations: Labels | undefined): T | undefined {
    return this.decode(annotations?.[this.annotation]);
  }

  /** Annotations that store the record. */
  write(value: T): Labels {
    return { [this.annotation]: this.encode(value) };
  }

  /** A patch of annotations that removes the record. */
  erase(): Readonly<Record<string, null>> {
    return { [this.annotation]: null };
  }
}

export type RecordOf<Format> = Format extends RecordFormat<infer T> ? Readonly<T> : never;

/** The node whose room is kept for a pod that is waiting on permit. */
export const heldRecord = new RecordFormat('held', z.object({ node: z.string() }));

/** Changes to wake a pod, or to make a Binding that is still under way fail. `node` is Berth's own nomination. */
export const wakeRecord = new RecordFormat('wake', z.object({ nonce: z.string(), node: z.string().optional() }));

/** On the Lease that guards a node's slots or a namespace's caps: the pods that hold them. */
export const claimRecord = new RecordFormat(
  'claim',
  z.object({
    nonce: z.string(),
    holders: z.array(
      z.object({
        uid: z.string(),
        name: z.string(),
        namespace: z.string(),
        sharedSlot: z.string().optional(),
        gpus: z.number().optional(),
      }),
    ),
    /**
     * Set once bound pods have been dropped from `holders`: a cache that has reached this resourceVersion shows them all.
     * `lease` is the Lease's UID. A copy that was restored into another cluster has a new UID, and the version is void.
     */
    unlisted: z.object({ version: z.string(), lease: z.string() }).optional(),
  }),
);
