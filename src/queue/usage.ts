// What each namespace has used, as the plugin `usage` keeps it on Leases, and the past use that the fair order counts.
import { z } from 'zod';
import { DAY_MS } from '../api/duration.js';
import { PREFIX } from '../api/keys.js';
import type { RawLease } from '../api/manifest.js';
import { RecordFormat, type RecordOf } from '../api/records.js';
import type { Cluster } from '../cache/cluster.js';
import { watch } from '../cache/extensions.js';
import { groupBy } from '../cache/indexes.js';
import { identify, type Versioned } from '../cache/objects.js';
import { gpuConfig } from '../config/gpu.js';
import type { Config } from '../config/schema.js';
import type { Future, View } from '../framework/plugin.js';
import { heldGpus } from './held.js';
import { linesIn } from './lines.js';

/** On the Lease of every day. Its value is the scheduler's name. */
export const USAGE_LABEL = `${PREFIX}usage`;
/** On the Lease of the latest day, which is the only one that Berth watches. */
export const LATEST_LABEL = `${PREFIX}usage-latest`;
export const DAYS_KEPT = 400;

/**
 * The totals of one day in UTC. The latest is on the Lease `<schedulerName>-usage`, and earlier ones are on `-usage-0`
 * to `-usage-399`.
 */
export const usageRecord = new RecordFormat(
  'usage',
  z.object({
    /** All use before this time is counted, and none after it. It is in the record's day, or the midnight that ends it. */
    at: z.number(),
    /** In milliseconds. Absent if past use is not kept. */
    halfLife: z.number().optional(),
    /** A name, its GPU-milliseconds, the milliseconds that its GPU pods waited, and its past use at `at`. */
    namespaces: z.array(z.tuple([z.string(), z.number(), z.number(), z.number()])),
  }),
);

export type Usage = RecordOf<typeof usageRecord>;

/** When the record's day began. */
export function dayOf({ at }: Pick<Usage, 'at'>): number {
  return (Math.ceil(at / DAY_MS) - 1) * DAY_MS;
}

/** The records on these Leases, oldest first. Around midnight two Leases have the same day, and the later record counts. */
export function daysOn(leases: readonly RawLease[]): Usage[] {
  const records = leases.flatMap(({ metadata }) => usageRecord.read(metadata.annotations) ?? []);
  records.sort((a, b) => a.at - b.at);
  return [...groupBy(records, dayOf).values()].flatMap((alike) => alike.slice(-1));
}

/** A namespace's past use is the mean of the GPUs that it has held, in which each moment weighs less the older it is. */
interface PastUse {
  readonly at: number;
  readonly gpus: ReadonlyMap<string, number>;
}

interface UsageLease extends Versioned {
  /** Undefined if it cannot be read. The day's count then starts afresh. */
  readonly usage: Usage | undefined;
  readonly past: PastUse | undefined;
}

export const usageLeases = watch<UsageLease>({
  kind: 'Lease',
  scope: 'own-namespace',
  labelSelector: LATEST_LABEL,
  keyOf: ({ name }) => name,
  slim(raw: RawLease) {
    const usage = usageRecord.read(raw.metadata.annotations);
    const past = usage && { at: usage.at, gpus: new Map(usage.namespaces.map(([name, , , gpus]) => [name, gpus])) };
    return { ...identify('Lease', raw), usage, past };
  },
});

export function usageLeaseName({ schedulerName }: Config): string {
  return `${schedulerName}-usage`;
}

/** Undefined unless past use counts. */
export function halfLifeOf(config: Config): number | undefined {
  const { order, usageHalfLife } = gpuConfig(config);
  return order === 'fair' && usageHalfLife < Infinity ? usageHalfLife : undefined;
}

/** The part of past use that is left after so long. */
export function leftAfter(ms: number, halfLife: number): number {
  return 2 ** (-Math.max(0, ms) / halfLife);
}

/** Where the clock is not the real one, this takes the place of the record: in a forecast, and in a simulated cluster. */
const imagined = new WeakMap<Future | Cluster, PastUse>();

function pastIn({ future, cluster, config }: View): PastUse | undefined {
  const stored = usageLeases(cluster).get(usageLeaseName(config))?.past;
  return (future && imagined.get(future)) ?? imagined.get(cluster) ?? stored;
}

/** In GPUs. Undefined unless past use counts. */
export function pastUseOf(namespace: string, view: View): number | undefined {
  const halfLife = halfLifeOf(view.config);
  if (halfLife === undefined) return undefined;
  const past = pastIn(view);
  return past ? (past.gpus.get(namespace) ?? 0) * leftAfter(view.now - past.at, halfLife) : 0;
}

/** Takes each namespace to have held what it holds in the view, from `since` or the last such call until the view's time. */
export function imaginePastUse(view: View, since: number): void {
  const { future, cluster, config, now } = view;
  const halfLife = halfLifeOf(config);
  if (halfLife === undefined) return;
  const last = imagined.get(future ?? cluster);
  const gain = 1 - leftAfter(now - (last?.at ?? since), halfLife);
  const holders = Array.from(cluster.slotHolders.entries(), ([name]) => name);
  const names = new Set([...(last?.gpus.keys() ?? []), ...holders, ...linesIn(cluster).keys()]);
  const gpus = new Map([...names].map((name) => [name, (pastUseOf(name, view) ?? 0) + heldGpus(name, view) * gain]));
  imagined.set(future ?? cluster, { at: now, gpus });
}
