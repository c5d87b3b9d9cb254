// The webhook's registration. `berth webhook-config`, the chart, the demo and the tests all take it from here.
import { UserError } from '../api/errors.js';
import { PREFIX } from '../api/keys.js';
import type { Labels, Requirement } from '../api/manifest.js';
import { ADOPT, ADOPTIONS, pathFor, PROBE, type Adoption } from '../api/review.js';
import { WEBHOOK } from '../api/timing.js';
import type { Policy } from './policies.js';
import type { Config } from './schema.js';

export interface Registrant {
  readonly schedulerName: string;
  readonly namespace: string;
  /** A CEL expression: whether any policy selects the pod or template `o`. */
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
/** Of the pod or template `o`. */
export const IS_UNCLAIMED = 'o.spec.schedulerName == "default-scheduler" && !has(o.spec.nodeName)';

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

/** Leaves out kube-system and Berth's own namespace. */
export function outsideSystem(namespace: string): Requirement {
  return { key: NAMESPACE_NAME, operator: 'NotIn', values: ['kube-system', namespace] };
}

/** Each namespace matches one of the first three, so an object waits for one call at most. */
export function webhooks({ schedulerName, namespace, selected, ...registrant }: Registrant): object[] {
  const entry = (name: string, path: string, ...requirements: Requirement[]): object => ({
    name: `${name}.${PREFIX.slice(0, -1)}`,
    clientConfig: registrant.clientConfig(path),
    admissionReviewVersions: ['v1'],
    failurePolicy: 'Ignore',
    timeoutSeconds: WEBHOOK.timeoutSeconds,
    // A real call counts towards the depth of the queue for a moment.
    sideEffects: 'NoneOnDryRun',
    namespaceSelector: {
      matchExpressions: [outsideSystem(namespace), ...requirements],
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
    // A later webhook may add a GPU or change the scheduler.
    reinvocationPolicy: 'IfNeeded',
    matchConditions: [
      // Only pods are changed, and nobody reads the warnings that a controller gets.
      {
        name: 'changed-or-written-by-a-user',
        expression: `${IS_POD} || !${IS_CONTROLLED}`,
      },
      {
        name: 'concerns-berth',
        expression:
          `${TEMPLATE}.?spec.?schedulerName.orValue("") == "${schedulerName}" || ${HAS_KEY} || ` +
          // Under `gpu` a pod without a GPU counts too: only a webhook that was called once is called again.
          `${IS_POD} && [object].exists(o, ${selected}${adoption ? ` || ${IS_UNCLAIMED}` : ''})`,
      },
    ],
  });
  const badLabels = {
    ...entry('namespaces', pathFor(undefined), { key: ADOPT, operator: 'Exists' }, notAdopting),
    rules: [rule('', WRITES, 'namespaces')],
  };
  // Only Berth's own test matches this entry. It fails closed, so that the API server tells Berth the cause.
  const probe = {
    ...entry('probe', pathFor(undefined)),
    failurePolicy: 'Fail',
    namespaceSelector: { matchExpressions: [{ key: NAMESPACE_NAME, operator: 'In', values: [namespace] }] },
    objectSelector: { matchLabels: { [PROBE]: schedulerName } },
    rules: [rule('coordination.k8s.io', ['CREATE'], 'leases')],
  };
  return [forWorkloads(), ...ADOPTIONS.map(forWorkloads), badLabels, probe];
}

function holdsInCel({ key, operator, values }: Requirement): string {
  const label = `o.?metadata.?labels[?"${key}"]`;
  // No label has the value "?".
  const test = operator.endsWith('In') ? `${label}.orValue("?") in ${JSON.stringify(values)}` : `${label}.hasValue()`;
  return `${operator.includes('Not') ? '!' : ''}(${test})`;
}

/** The chart's "berth.selected" does the same, and a test keeps the two equal. */
export function selectedInCel(policies: readonly Policy[]): string {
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
  /** PEM. Without it, a Berth that runs with --admission-registration fills it in. */
  readonly ca?: string | undefined;
}

/** The MutatingWebhookConfiguration that registers Berth. */
export function webhookConfig(
  { schedulerName, namespace, admission }: Config,
  { url, ca }: WebhookOptions,
): { apiVersion: string; kind: string; metadata: { name: string; annotations: Labels }; webhooks: object[] } {
  const trust = ca === undefined ? {} : { caBundle: Buffer.from(ca).toString('base64') };
  const target = targetOf(url);
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    // Without the annotation AKS rewrites the namespace selectors, and the next server-side apply fails with a conflict.
    metadata: { name: schedulerName, annotations: { 'admissions.enforcer/disabled': 'true' } },
    webhooks: webhooks({
      schedulerName,
      namespace,
      selected: selectedInCel(admission.policies),
      clientConfig: (path) => ({ ...target(path), ...trust }),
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
