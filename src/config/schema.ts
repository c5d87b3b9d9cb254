import { z } from 'zod';
import { parseDuration } from '../api/duration.js';

const DAY = 86_400_000;
const DURATION = 'expected a duration such as 10s or 1m30s';

function duration(fallback: string, least = 0): z.ZodType<number> {
  return z
    .string({ error: DURATION })
    .transform((text, context) => {
      const ms = parseDuration(text.trim());
      if (ms !== undefined && ms >= least && ms <= 7 * DAY) return ms;
      context.addIssue(ms === undefined ? DURATION : `expected a duration from ${least / 1000}s to 168h`);
      return z.NEVER;
    })
    .prefault(fallback);
}

function count(fallback: number): z.ZodType<number> {
  return z.int({ error: 'expected a whole number of 1 or more' }).min(1).default(fallback);
}

function flag(fallback: boolean): z.ZodType<boolean> {
  return z.boolean({ error: 'expected true or false' }).default(fallback);
}

/** YAML reads a heading with nothing under it as null. */
function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = `expected one of: ${Object.keys(shape).join(', ')}`;
  const error = (issue: { code?: string }): string =>
    issue.code === 'unrecognized_keys' ? `unknown key; ${known}` : 'expected a map of keys and values';
  return z.preprocess((value) => value ?? {}, z.strictObject(shape, { error }));
}

const NAME = 'expected a name of lower-case letters, digits and dashes';
const name = z.string({ error: NAME }).regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/);
const nameOrEmpty = z.string({ error: NAME }).regex(/^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/);
const path = z.string({ error: 'expected a file path' }).default('');
const resource = z
  .string({ error: 'expected a resource name with a domain, such as nvidia.com/gpu or nvidia.com/mig-*' })
  .regex(/^[\w.*-]+\/[\w.*-]+$|^\*$/);

const GPU_RESOURCES = [
  'nvidia.com/gpu',
  'nvidia.com/gpu.shared',
  'nvidia.com/mig-*',
  'amd.com/gpu',
  'gpu.intel.com/i915',
  'gpu.intel.com/xe',
  'directx.microsoft.com/display',
  'directx.microsoft.com/compute',
];

/** Durations come out as milliseconds. config/berth.yaml explains each key. */
export const configSchema = section({
  schedulerName: name.default('berth'),
  namespace: name.default('kube-system'),
  ownerServiceAccount: nameOrEmpty.default(''),
  scoring: z.enum(['spread', 'pack'], { error: 'expected spread or pack' }).default('spread'),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error'], { error: 'expected debug, info, warn or error' })
    .default('info'),
  gpu: section({
    resources: z.array(resource, { error: 'expected a list of resource names' }).default(GPU_RESOURCES),
    defaultSlots: z
      .custom<number | 'auto'>((value) => value === 'auto' || (Number.isInteger(value) && Number(value) >= 0), {
        error: 'expected a whole number or auto',
      })
      .default(1),
    preemption: flag(true),
    queueLookahead: count(4),
  }),
  pair: section({ startTimeout: duration('20m', 1000), nodeLossTimeout: duration('60s') }),
  evictor: section({
    grace: duration('10s'),
    dryRun: flag(false),
    maxPerMinute: count(30),
    maxPerNodePerMinute: count(10),
    maxPerWorkloadPerMinute: count(10),
    settleTime: duration('2m'),
    giveUpAfter: count(5),
    giveUpFor: duration('1h', 1000),
  }),
  placement: section({ offerTimeout: duration('5s', 1000) }),
  cache: section({ staleAfter: duration('30s', 3000) }),
  election: section({ leaseDuration: duration('15s', 3000) }),
  kubeScheduler: section({ qps: count(200) }),
  tls: section({
    certFile: path,
    keyFile: path,
    clientCaFile: path,
    scheduler: section({ caFile: path, certFile: path, keyFile: path }),
  }),
});

export type Config = z.output<typeof configSchema>;
