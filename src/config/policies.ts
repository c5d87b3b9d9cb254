// The webhook's policies. Whatever passes here is added to pods, so it is checked as strictly as the API server would.
import { z } from 'zod';
import { nearestKey, PREFIX, specOf, type Keys } from '../api/keys.js';
import { flag, section } from './fields.js';

export const PROBES = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;
const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc'] as const;

const matching = (pattern: RegExp, expected: string): z.ZodString =>
  z.string({ error: `expected ${expected}` }).regex(pattern);
const listOf = <T>(item: z.ZodType<T>, what: string): z.ZodArray<z.ZodType<T>> =>
  z.array(item, { error: `expected a list of one or more ${what}` }).min(1);
const whole = (least: number): z.ZodType<number | undefined> =>
  z
    .int32({ error: `expected a whole number of ${least} or more` })
    .min(least)
    .optional();

const text = z.string({ error: 'expected text; put a number, true or false in quotes' });
const name = matching(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'a name of lower-case letters, digits and dashes');
const KEY = 'expected a key such as team or example.com/team';
const key = z
  .string({ error: KEY })
  .regex(/^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/)
  .refine((each) => each.indexOf('/') <= 253, KEY);
const labelValue = matching(
  /^([a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?)?$/,
  'a label value of up to 63 letters, digits, dashes, dots and underscores; put a number, true or false in quotes',
);
const mapOf = (value: z.ZodType<string>): z.ZodType<Record<string, string>> =>
  z
    .record(key, value, { error: ({ code }) => (code === 'invalid_key' ? KEY : 'expected a map of keys and values') })
    .default({});

const requirement = section({
  key,
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist'], { error: 'expected In, NotIn, Exists or DoesNotExist' }),
  values: z.array(labelValue, { error: 'expected a list of label values' }).default([]),
}).refine(
  ({ operator, values }) => operator.endsWith('In') === values.length > 0,
  'expected values with In and NotIn, and none with Exists and DoesNotExist',
);

const selector = section({
  matchLabels: mapOf(labelValue),
  matchExpressions: z.array(requirement, { error: 'expected a list of requirements' }).default([]),
});

const PORT = "expected a port's number or name";
const portNumber = z.int({ error: 'expected a port number from 1 to 65535' }).min(1).max(65_535);
const portName = z
  .string({ error: PORT })
  .refine((each) => /^(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*$/.test(each), PORT);
const port = z.union([portNumber, portName], { error: PORT });

// There is no `host`: from 1.34 on, Pod Security's baseline refuses a pod whose probe has one.
const PROBE = {
  exec: section({ command: listOf(text, 'words') }).optional(),
  httpGet: section({
    path: text.optional(),
    port,
    scheme: z.enum(['HTTP', 'HTTPS'], { error: 'expected HTTP or HTTPS' }).optional(),
    httpHeaders: z.array(section({ name: matching(/^[-A-Za-z0-9]+$/, "a header's name"), value: text })).optional(),
  }).optional(),
  tcpSocket: section({ port }).optional(),
  grpc: section({ port: portNumber, service: text.optional() }).optional(),
  initialDelaySeconds: whole(0),
  timeoutSeconds: whole(1),
  periodSeconds: whole(1),
  failureThreshold: whole(1),
};

const hasOneHandler = (probe: Partial<Record<(typeof HANDLERS)[number], unknown>>): boolean =>
  HANDLERS.filter((handler) => probe[handler]).length === 1;
const ONE_HANDLER = `expected exactly one of: ${HANDLERS.join(', ')}`;

const readinessProbe = section({ ...PROBE, successThreshold: whole(1) }).refine(hasOneHandler, ONE_HANDLER);
const restartingProbe = section({
  ...PROBE,
  successThreshold: z.literal(1, { error: 'expected 1, as for every liveness and startup probe' }).optional(),
  terminationGracePeriodSeconds: whole(1),
}).refine(hasOneHandler, ONE_HANDLER);

/** Annotations that the API server or Pod Security checks against the rest of the pod, and Berth's own records. */
const RESERVED =
  /(apparmor|seccomp)\.security\.\w+\.kubernetes\.io\/|^kubernetes\.io\/config\.|^scheduler\.alpha\.kubernetes\.io\/tolerations$|\.berth\.scheduler\//;
const DELETION_COST = 'controller.kubernetes.io/pod-deletion-cost';

function faultOf(place: 'label' | 'annotation', full: string, value: string, keys: Keys): string | undefined {
  if (RESERVED.test(full)) return 'a policy may not set this key';
  if (full === DELETION_COST && !/^(0|-?[1-9]\d{0,8})$/.test(value)) return 'expected a whole number of up to 9 digits';
  if (!full.startsWith(PREFIX)) return undefined;
  const spec = specOf(full.slice(PREFIX.length), keys);
  if (spec?.made) return 'a policy may not set this key';
  if (spec) return spec.place === place ? undefined : `this key belongs in the ${spec.place}s`;
  const guess = nearestKey(full.slice(PREFIX.length), keys);
  return `unknown key${guess ? `; did you mean ${PREFIX}${guess}?` : ''}`;
}

const POLICY = section({
  /** Required. Each changed pod lists it in `record.berth.scheduler/policies`. */
  name,
  /** The namespaces that it covers. By default it covers all. */
  namespaces: listOf(name, 'namespaces').optional(),
  // Leaving it out by mistake must not select every pod.
  /** Required. A label selector for the pods; `{}` selects every pod. */
  selector: z.preprocess(
    (value, context) => value ?? (context.addIssue('expected a label selector; {} selects every pod'), z.NEVER),
    selector,
  ),
  /** The container that gets the probes. By default it is the first. */
  container: name.optional(),
  /** As in a container, but without `host`. */
  livenessProbe: restartingProbe.optional(),
  /** As in a container, but without `host`. */
  readinessProbe: readinessProbe.optional(),
  /** As in a container, but without `host`. */
  startupProbe: restartingProbe.optional(),
  /** Labels to add, which may be Berth's keys. */
  labels: mapOf(labelValue),
  /** Annotations to add, which may be Berth's keys. */
  annotations: mapOf(text),
  /** `true` sets `schedulerName`, with the same exceptions as a namespace's `adopt` label. */
  adopt: flag(false),
});

export type Policy = z.output<typeof POLICY>;

/** `keys` are those that Berth knows, since a pod with any other of its prefix would never start. */
export function policiesSchema(keys: Keys): z.ZodType<Policy[]> {
  const check = (policies: Policy[], context: z.RefinementCtx): void => {
    for (const [index, policy] of policies.entries()) {
      const refuse = (message: string | false | undefined, ...path: string[]): void => {
        if (message) context.addIssue({ code: 'custom', message, path: [index, ...path], input: undefined });
      };
      refuse(
        policies.findIndex((other) => other.name === policy.name) < index && 'another policy has this name',
        'name',
      );
      const entries = (['label', 'annotation'] as const).flatMap((place) =>
        Object.entries(policy[`${place}s`]).map(([full, value]) => ({ place, full, value })),
      );
      for (const { place, full, value } of entries) refuse(faultOf(place, full, value, keys), `${place}s`, full);
      const isIdle = entries.length === 0 && !policy.adopt && !PROBES.some((probe) => policy[probe]);
      refuse(isIdle && 'it adds nothing; give it a probe, labels, annotations or adopt: true');
    }
  };
  const policies = z.array(POLICY, { error: 'expected a list of policies' }).superRefine(check);
  return z.preprocess((value) => value ?? [], policies);
}
