import { z } from 'zod';
import type { Labels } from './manifest.js';

/** What Berth stores in annotations has its own prefix, apart from the keys that users write. */
const RECORD_PREFIX = 'record.berth.scheduler/';
const VERSION = 1;

/** The format of something that Berth stores in the cluster: JSON with a version. */
export class RecordFormat<T extends object> {
  readonly annotation: string;

  constructor(
    name: string,
    private readonly schema: z.ZodType<T>,
  ) {
    this.annotation = RECORD_PREFIX + name;
  }

  encode(value: T): string {
    return JSON.stringify({ v: VERSION, ...value });
  }

  /** Undefined if the text is damaged or from a later release. */
  decode(text: string | undefined): T | undefined {
    try {
      const value = JSON.parse(text ?? '') as { v?: unknown };
      return value.v === VERSION ? this.schema.parse(value) : undefined;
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

/** On the Lease that guards a node's slots. */
export const claimRecord = new RecordFormat(
  'claim',
  z.object({
    nonce: z.string(),
    holders: z.array(
      z.object({ uid: z.string(), name: z.string(), namespace: z.string(), sharedSlot: z.string().optional() }),
    ),
  }),
);
