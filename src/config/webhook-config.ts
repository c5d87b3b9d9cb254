// The webhook's registration. `berth webhook-config`, the chart, the demo and the tests all take it from here.
import { UserError } from '../api/errors.js';
import { PREFIX } from '../api/keys.js';
import type { Requirement } from '../api/manifest.js';
import { ADOPT, ADOPTIONS, pathFor, TIMEOUT_SECONDS, type Adoption } from '../api/review.js';
import type { Policy } from './policies.js';
import type { Config } from './schema.js';

export interface Registrant {
  readonly schedulerName: string;
  readonly namespace: string;
  /** A CEL expression: whether any policy selects `object`. */
  readonly selected: string;
  clientConfig(path: string): object;
}

const rule = (group: string, operations: string[], ...resources: string[]): object => ({
  apiGroups: [group],
  apiVersions: ['v1'],
  operations,
  resources,
});
const WRITES = ['CREATE', 'UPDATE'];
const RULES = [
  rule('', ['CREATE'], 'pods'),
  rule('', WRITES, 'podtemplates'),
  rule('apps', WRITES, 'daemonsets', 'deployments', 'replicasets', 'statefulsets'),
  rule('batch', WRITES, 'cronjobs', 'jobs'),
];

// The expressions below are CEL. They keep the API server from calling Berth for objects that do not concern it.
const IS_POD = 'request.kind.kind == "Pod"';
const IS_CONTROLLED = 'object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))';
const JOB_TEMPLATE = 'object.?spec.?jobTemplate.orValue(object)';
const TEMPLATE = `object.?template.orValue(${JOB_TEMPLATE}.?spec.?template.orValue(object))`;
/** Two typos in the prefix leave one of its three parts whole. */
export const NEAR_PREFIX = '^[^/]{0,12}(berth|[.]sche|duler)[^/]{0,12}/';
const HAS_KEY =
  `[object, ${JOB_TEMPLATE}, ${TEMPLATE}].exists(o, [o.?metadata.?labels, o.?metadata.?annotations].exists(m, ` +
  `m.orValue({}).exists(k, k.matches("${NEAR_PREFIX}"))) || ` +
  `o.?spec.?schedulingGates.orValue([]).exists(g, g.name.startsWith("${PREFIX}")))`;
const IS_UNCLAIMED = 'object.spec.schedulerName == "default-scheduler" && !has(object.spec.nodeName)';
const WANTS_DEVICE =
  '(has(object.spec.resourceClaims) || (object.spec.containers + object.spec.?initContainers.orValue([]))' +
  '.exists(c, c.?resources.?limits.orValue({}).exists(r, r.contains("/"))))';
const ADOPTABLE: Record<Adoption, string> = { gpu: `${IS_UNCLAIMED} && ${WANTS_DEVICE}`, all: IS_UNCLAIMED };

/** Each namespace matches one of the first three, so an object waits for one call at most. */
export function webhooks({ schedulerName, namespace, selected, ...registrant }: Registrant): object[] {
  const entry = (name: string, path: string, ...requirements: Requirement[]): object => ({
    name: `${name}.${PREFIX.slice(0, -1)}`,
    clientConfig: registrant.clientConfig(path),
    admissionReviewVersions: ['v1'],
    failurePolicy: 'Ignore',
    timeoutSeconds: TIMEOUT_SECONDS,
    // A real call counts towards the depth of the queue for a moment.
    sideEffects: 'NoneOnDryRun',
    namespaceSelector: {
      matchExpressions: [
        { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: ['kube-system', namespace] },
        ...requirements,
      ],
    },
  });
  const notAdopting = { key: ADOPT, operator: 'NotIn', values: ADOPTIONS };
  const forWorkloads = (adoption?: Adoption): object => ({
    ...entry(
      adoption ? `adopt-${adoption}` : 'workloads',
      pathFor(adoption),
      adoption ? { key: ADOPT, operator: 'In', values: [adoption] } : notAdopting,
    ),
    rules: RULES,
    matchConditions: [
      // Workloads only get warnings, and nobody reads those that a controller gets.
      { name: 'pod-or-written-by-a-user', expression: `${IS_POD} || !${IS_CONTROLLED}` },
      {
        name: 'concerns-berth',
        expression:
          `${TEMPLATE}.?spec.?schedulerName.orValue("") == "${schedulerName}" || ${HAS_KEY} || ` +
          `${IS_POD} && (${selected}${adoption ? ` || ${ADOPTABLE[adoption]}` : ''})`,
      },
    ],
  });
  const badLabels = {
    ...entry('namespaces', pathFor(undefined), { key: ADOPT, operator: 'Exists' }, notAdopting),
    rules: [rule('', WRITES, 'namespaces')],
  };
  return [forWorkloads(), ...ADOPTIONS.map(forWorkloads), badLabels];
}

function holdsInCel({ key, operator, values }: Requirement): string {
  const label = `object.metadata.?labels[?"${key}"]`;
  // No label has the value "?".
  const test = operator.endsWith('In') ? `${label}.orValue("?") in ${JSON.stringify(values)}` : `${label}.hasValue()`;
  return `${operator.includes('Not') ? '!' : ''}(${test})`;
}

/** The chart's "berth.selected" does the same, and a test keeps the two equal. */
function selectedInCel(policies: readonly Policy[]): string {
  const each = policies.map(({ namespaces, selector: { matchLabels, matchExpressions } }) => {
    const labels = Object.keys(matchLabels)
      .sort()
      .map((key) => ({ key, operator: 'In', values: [matchLabels[key] ?? ''] }));
    const scope = namespaces ? `request.namespace in ${JSON.stringify(namespaces)}` : 'true';
    return [scope, ...[...labels, ...matchExpressions].map(holdsInCel)].join(' && ');
  });
  return each.join(' || ') || 'false';
}

export interface WebhookOptions {
  readonly url: string;
  /** PEM. */
  readonly ca: string;
}

/** The MutatingWebhookConfiguration that registers Berth. */
export function webhookConfig(
  { schedulerName, namespace, admission }: Config,
  { url, ca }: WebhookOptions,
): { apiVersion: string; kind: string; metadata: { name: string }; webhooks: object[] } {
  const caBundle = Buffer.from(ca).toString('base64');
  const target = targetOf(url);
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: schedulerName },
    webhooks: webhooks({
      schedulerName,
      namespace,
      selected: selectedInCel(admission.policies),
      clientConfig: (path) => ({ ...target(path), caBundle }),
    }),
  };
}

/** The API server usually has no cluster DNS, so a Service's host name becomes a reference to it. */
function targetOf(text: string): (path: string) => object {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'https:' || url.href !== `${url.origin}/`) {
    const expected = 'an https address with no path, such as https://berth-webhook.berth-system.svc';
    throw new UserError(`--url: expected ${expected}, found "${text}"`);
  }
  const [, name, namespace] = /^([^.]+)\.([^.]+)\.svc$/.exec(url.hostname) ?? [];
  return (path) =>
    name ? { service: { namespace, name, path, port: Number(url.port || 443) } } : { url: url.origin + path };
}
