// The kinds that make pods: where each has its pod template, and how many pods it runs at once.
import { z } from 'zod';
import { messageOf } from '../api/errors.js';
import type { Metadata, Template } from '../api/manifest.js';
import { parseQuantity } from '../api/quantity.js';
import { checkObject } from '../extender/limits.js';
import { podSchema } from '../extender/pod-schema.js';
import { cause } from '../framework/report.js';
import type { Entry, KubeObject } from './documents.js';
import { mistake, type Mistake, type Path } from './mistake.js';

const TEMPLATE = ['spec', 'template'];
/** By API group and kind, since other projects have a Job too. */
const TEMPLATE_PATHS = new Map<string, Path>([
  ['/Pod', []],
  ['/PodTemplate', ['template']],
  ['/ReplicationController', TEMPLATE],
  ['apps/Deployment', TEMPLATE],
  ['apps/ReplicaSet', TEMPLATE],
  ['apps/StatefulSet', TEMPLATE],
  ['apps/DaemonSet', TEMPLATE],
  ['batch/Job', TEMPLATE],
  ['batch/CronJob', ['spec', 'jobTemplate', ...TEMPLATE]],
]);

export function typeOf({ apiVersion, kind }: KubeObject): string {
  return `${apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : ''}/${kind}`;
}

export interface Workload extends Entry {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly path: Path;
  readonly template: Template;
  /** How many pods it runs at once. */
  readonly count: number;
  /** The field that sets that. */
  readonly countField: string | undefined;
  /** It makes each pod only when the one before is Ready. */
  readonly oneByOne: boolean;
  readonly claimTemplates: readonly { readonly metadata: { readonly name: string } }[];
}

const text = z.string().optional();
const labels = z.record(z.string(), z.string()).optional();
const amount = z.int().min(0).optional();
const metadataSchema = z.looseObject({ name: text, generateName: text, namespace: text, labels, annotations: labels });
const controlsSchema = z.looseObject({
  replicas: amount,
  parallelism: amount,
  completions: amount,
  podManagementPolicy: text,
  ordinals: z.looseObject({ start: amount }).optional(),
  volumeClaimTemplates: z.array(z.looseObject({ metadata: z.looseObject({ name: z.string() }) })).default([]),
});

export function fieldAt(value: unknown, path: Path): unknown {
  return path.reduce((parent, key) => (parent as Record<PropertyKey, unknown> | undefined)?.[key], value);
}

/** The mistakes for which the API server would refuse the field. */
export function shapeMistakes(
  entry: Entry,
  path: Path,
  schema: z.ZodType,
  value = fieldAt(entry.object, path),
): Mistake[] {
  return (schema.safeParse(value, { reportInput: true }).error?.issues ?? []).map((issue) => {
    const field = [...path, ...issue.path];
    const isScalar = ['number', 'boolean'].includes(typeof issue.input);
    const wantsText = issue.code === 'invalid_type' && issue.expected === 'string' && isScalar;
    const fix = wantsText
      ? 'put the value in quotes'
      : issue.input === undefined
        ? 'add it'
        : 'correct the value or its indentation';
    const message = `${field.join('.')}: ${issue.message.replace('Invalid input: ', '')}`;
    return mistake(entry, field, cause('syntax', message, fix));
  });
}

export function metadataMistakes(entry: Entry): Mistake[] {
  return shapeMistakes(entry, ['metadata'], metadataSchema);
}

const quantities = z
  .record(
    z.string(),
    z
      .union([z.string(), z.number()])
      .refine((value) => parseQuantity(value) !== undefined, 'expected a quantity such as 2, 500m or 1Gi'),
  )
  .optional();
const containersSchema = z.array(
  z.looseObject({ resources: z.looseObject({ requests: quantities, limits: quantities }).optional() }),
);

/** It would otherwise pass as a kind that Berth does not know. */
function misspeltKind(entry: Entry): Mistake[] | undefined {
  const plain = (type: string): string => type.normalize('NFKC').toLowerCase().replace(/\W+$/, '');
  const meant = [...TEMPLATE_PATHS.keys()].find((type) => plain(type) === plain(typeOf(entry.object)));
  if (meant === undefined) return undefined;
  const { apiVersion, kind } = entry.object;
  const fix = `write ${meant.slice(meant.indexOf('/') + 1)}`;
  return [mistake(entry, ['kind'], cause('syntax', `${apiVersion} has no kind "${kind}"`, fix))];
}

/** Undefined for a kind that makes no pods, or that Berth does not know. */
export function readWorkload(
  entry: Entry,
  defaultNamespace: string,
  path = TEMPLATE_PATHS.get(typeOf(entry.object)),
): Workload | Mistake[] | undefined {
  const { object } = entry;
  if (!path) return misspeltKind(entry);
  try {
    checkObject(`The ${object.kind}`, object);
  } catch (error) {
    return [mistake(entry, [], cause('syntax', messageOf(error), 'make it smaller'))];
  }
  const template = fieldAt(object, path) as Template | undefined;
  const controlsPath = path.length > 1 ? path.slice(0, -1) : undefined;
  const checks = [
    () => metadataMistakes(entry),
    () => shapeMistakes(entry, path, z.looseObject({ metadata: metadataSchema.optional() })),
    () => shapeMistakes(entry, path, podSchema, { metadata: { name: '' }, spec: template?.spec }),
    () => shapeMistakes(entry, [...path, 'spec', 'containers'], containersSchema.min(1)),
    () => shapeMistakes(entry, [...path, 'spec', 'initContainers'], containersSchema.nullish()),
    () => (controlsPath ? shapeMistakes(entry, controlsPath, controlsSchema) : []),
  ];
  // Each relies on those before it.
  const mistakes = checks.reduce<Mistake[]>((found, check) => (found.length > 0 ? found : check()), []);
  if (mistakes.length > 0 || !template) return mistakes;

  const { kind } = object;
  const metadata = object.metadata as Metadata & { generateName?: string };
  const controls = controlsSchema.parse(controlsPath ? fieldAt(object, controlsPath) : {});
  const { replicas = 1, parallelism = 1, completions = Infinity } = controls;
  const jobField = completions < parallelism ? 'completions' : 'parallelism';
  return {
    ...entry,
    kind,
    namespace: metadata.namespace || defaultNamespace,
    name: metadata.name ?? metadata.generateName?.replace(/-$/, '') ?? '',
    path,
    template,
    count: kind.endsWith('Job') ? Math.min(parallelism, completions) : replicas,
    countField: controlsPath && [...controlsPath, kind.endsWith('Job') ? jobField : 'replicas'].join('.'),
    oneByOne: kind === 'StatefulSet' && controls.podManagementPolicy !== 'Parallel',
    claimTemplates: controls.volumeClaimTemplates,
  };
}
