import { z } from 'zod';
import type { Labels } from './manifest.js';

/** What Berth stores in annotations has its own prefix, apart from the keys that users write. */
export const RECORD_PREFIX = 'record.berth.scheduler/';
const VERSION = 1;

const identity = { uid: z.string(), name: z.string() };

const SCHEMAS = {
  /** On both pods of a pair. The client also notes its server's node, and that the server exited 0. */
  match: z.object({
    ...identity,
    role: z.enum(['client', 'server']),
    node: z.string().optional(),
    done: z.boolean().optional(),
  }),
  /** The node whose room is kept for a held pod. */
  held: z.object({ node: z.string() }),
  /** Changes to wake a pod, or to make a Binding that is still under way fail. `node` is Berth's own nomination. */
  wake: z.object({ nonce: z.string(), node: z.string().optional() }),
  /** On a waiter that has had a holder evicted. */
  preempted: z.object({ node: z.string(), victim: z.string() }),
  /** On the member that a group moves for. The highest sequence in the group counts. */
  move: z.object({ domain: z.string(), sequence: z.number() }),
  /** How often the replica had restarted when its task succeeded. */
  configured: z.object({ restarts: z.number() }),
  /** On a GPU node's Lease. */
  claim: z.object({ nonce: z.string(), holders: z.array(z.object({ ...identity, namespace: z.string() })) }),
  /** In the message of a ReplicaSet's run-once condition. */
  run: z.object({ state: z.enum(['starting', 'started', 'failed', 'succeeded', 'lost']), note: z.string().optional() }),
  /** On the evictor's Lease. */
  ledger: z.object({
    recent: z.array(z.object({ at: z.number(), node: z.string(), workload: z.string() })),
    rounds: z.record(z.string(), z.object({ at: z.number(), count: z.number() })),
  }),
  /** On the election's Lease: the config that `status` and `explain` should reason with. */
  config: z.object({ settings: z.unknown() }),
};

export type RecordName = keyof typeof SCHEMAS;
export const RECORD_NAMES = Object.keys(SCHEMAS);
export type RecordOf<Name extends RecordName> = Readonly<z.output<(typeof SCHEMAS)[Name]>>;

const POD_RECORDS = ['match', 'held', 'wake', 'preempted', 'move', 'configured'] as const;

export type PodRecords = { readonly [Name in (typeof POD_RECORDS)[number]]?: RecordOf<Name> } & {
  /** The annotation of a record that is damaged or from a later release. Berth leaves such a pod alone. */
  readonly unreadable?: string;
};

const NO_RECORDS: PodRecords = {};

export function encode<Name extends RecordName>(_name: Name, value: RecordOf<Name>): string {
  return JSON.stringify({ v: VERSION, ...value });
}

export function decode<Name extends RecordName>(name: Name, text: string | undefined): RecordOf<Name> | undefined {
  try {
    const value = JSON.parse(text ?? '') as { v?: unknown };
    return value.v === VERSION ? (SCHEMAS[name].parse(value) as unknown as RecordOf<Name>) : undefined;
  } catch {
    return undefined;
  }
}

export function readRecord<Name extends RecordName>(name: Name, annotations?: Labels): RecordOf<Name> | undefined {
  return decode(name, annotations?.[RECORD_PREFIX + name]);
}

/** Annotations that store the record. */
export function record<Name extends RecordName>(name: Name, value: RecordOf<Name>): Labels {
  return { [RECORD_PREFIX + name]: encode(name, value) };
}

/** A patch of annotations that removes the record. */
export function erase(name: RecordName): Readonly<Record<string, null>> {
  return { [RECORD_PREFIX + name]: null };
}

export function readPodRecords(annotations: Labels | undefined): PodRecords {
  let records = NO_RECORDS;
  for (const name of POD_RECORDS) {
    if (annotations?.[RECORD_PREFIX + name] === undefined) continue;
    const value = readRecord(name, annotations);
    records = value ? { ...records, [name]: value } : { ...records, unreadable: RECORD_PREFIX + name };
  }
  return records;
}
