import { z } from 'zod';
import { CORE_KEYS, type Keys } from '../api/keys.js';
import { count, duration, flag, section } from './fields.js';
import { policiesSchema, type Policy } from './policies.js';

const NAME = 'expected a name of lower-case letters, digits and dashes';
const name = z.string({ error: NAME }).regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/);
const nameOrEmpty = z.string({ error: NAME }).regex(/^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/);
const path = z.string({ error: 'expected a file path' }).default('');

// config/berth.yaml explains each key. The plugins' sections go between these two.
const FIRST = {
  schedulerName: name.default('berth'),
  namespace: name.default('kube-system'),
  ownerServiceAccount: nameOrEmpty.default(''),
  scoring: z.enum(['spread', 'pack'], { error: 'expected spread or pack' }).default('spread'),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error'], { error: 'expected debug, info, warn or error' })
    .default('info'),
};

const LAST = {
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
  metrics: section({ namespaces: flag(false) }),
  kubeScheduler: section({ qps: count(200), maxBackoffSeconds: count(10) }),
  tls: section({
    certFile: path,
    keyFile: path,
    clientCaFile: path,
    scheduler: section({ caFile: path, certFile: path, keyFile: path }),
  }),
};

interface Admission {
  readonly certFile: string;
  readonly keyFile: string;
  readonly gate: boolean;
  readonly policies: readonly Policy[];
}

export type Config = z.output<z.ZodObject<typeof FIRST & typeof LAST>> & { readonly admission: Admission };

/** A plugin's section of the config. Calling it gives the section's values. */
export interface ConfigSection<T = unknown> {
  (config: Config): T;
  readonly key: string;
  readonly schema: z.ZodType;
  /** The section as a file would have it. */
  written(config: Config): unknown;
}

export interface ConfigInputs {
  readonly config?: ConfigSection;
  readonly keys?: Keys;
}

/** A plugin, as far as the config knows it. */
export interface Configurable {
  readonly inputs?: ConfigInputs;
}

/** `write` undoes what parsing did, where that changed a value, as it does a duration. */
export function configSection<Shape extends z.ZodRawShape>(
  key: string,
  shape: Shape,
  write: (values: z.output<z.ZodObject<Shape>>) => unknown = (values) => values,
): ConfigSection<z.output<z.ZodObject<Shape>>> {
  const values = (config: Config): z.output<z.ZodObject<Shape>> =>
    Reflect.get(config, key) as z.output<z.ZodObject<Shape>>;
  return Object.assign(values, { key, schema: section(shape), written: (config: Config) => write(values(config)) });
}

export function sectionsOf(plugins: readonly Configurable[]): ConfigSection[] {
  return plugins.flatMap(({ inputs }) => inputs?.config ?? []).sort((a, b) => a.key.localeCompare(b.key));
}

export function configSchema(plugins: readonly Configurable[]): z.ZodType<Config> {
  const sections = Object.fromEntries(sectionsOf(plugins).map(({ key, schema }) => [key, schema]));
  const policies = policiesSchema(plugins.reduce((all, { inputs }) => ({ ...all, ...inputs?.keys }), CORE_KEYS));
  const admission = section({ certFile: path, keyFile: path, gate: flag(true), policies });
  return section({ ...FIRST, ...sections, ...LAST, admission });
}
