// The evictor's memory, which is on a Lease. The evictor reads it afresh before each eviction. A plugin may follow it.
import { z } from 'zod';
import { PREFIX } from '../api/keys.js';
import type { RawLease } from '../api/manifest.js';
import { digestOf } from '../api/names.js';
import { RecordFormat, type RecordOf } from '../api/records.js';
import type { Identity } from '../api/refs.js';
import type { Config } from '../config/schema.js';
import { watch } from './extensions.js';
import { identify } from './objects.js';
import { workloadOf, type Pod } from './pod.js';

export const LEDGER_LABEL = `${PREFIX}ledger`;

/**
 * On the Lease `<schedulerName>-evictions`: recent evictions, for the evictor's limits and cooldowns. Delete that Lease
 * to have Berth try a workload again at once.
 */
export const ledgerRecord = new RecordFormat(
  'ledger',
  z.object({
    recent: z.array(z.object({ at: z.number(), node: z.string(), workload: z.string() })),
    rounds: z.record(z.string(), z.object({ at: z.number(), count: z.number() })),
    /** When each workload's cooldown ends, by `cooldownKeyOf`. */
    cooldowns: z.record(z.string(), z.number()).optional(),
  }),
);

export type Ledger = RecordOf<typeof ledgerRecord>;

export function ledgerName({ schedulerName }: Config): string {
  return `${schedulerName}-evictions`;
}

/** A digest, so that thousands fit in the annotation. */
export function cooldownKeyOf(pod: Pod): string {
  return digestOf(workloadOf(pod));
}

export function isCoolingDown(pod: Pod, ledger: Pick<Ledger, 'cooldowns'> | undefined, now: number): boolean {
  return !!ledger?.cooldowns && now < (ledger.cooldowns[cooldownKeyOf(pod)] ?? 0);
}

/** By `ledgerName`. List it in a plugin's `watches` to plan around cooldowns. */
export const ledgers = watch<Identity & Pick<Ledger, 'cooldowns'>>({
  kind: 'Lease',
  scope: 'own-namespace',
  labelSelector: LEDGER_LABEL,
  keyOf: ({ name }) => name,
  slim: (raw: RawLease) => ({
    ...identify('Lease', raw),
    cooldowns: ledgerRecord.read(raw.metadata.annotations)?.cooldowns,
  }),
});
