// The webhook fails open, and an adopted GPU job that it has missed would go to the default scheduler, which knows no slots.
// This ValidatingAdmissionPolicy refuses such a pod. It runs in the API server, and sees the pod after all webhooks.
import { CORE_KEYS, PREFIX, QUEUE_GATE } from '../api/keys.js';
import { addedRecord, ADOPT, ADOPTIONS, noGpuRecord } from '../api/review.js';
import type { Config, Configurable } from './schema.js';
import { IS_UNCLAIMED, outsideSystem, selectedInCel } from './webhook-config.js';

interface Guarded extends Configurable {
  readonly admission?: { slotResources?(config: Config): readonly string[] };
}

export interface GuardTerms {
  readonly name: string;
  readonly schedulerName: string;
  readonly namespace: string;
  /** Berth's ServiceAccount, without which the policy refuses nothing. It may be empty. */
  readonly account: string;
  /** In CEL: whether a policy with `adopt` selects the pod `o`, and the list of the resources that are GPUs. */
  readonly selected: string;
  readonly resources: string;
}

const IS_DAEMON =
  'object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind == "DaemonSet")';
const annotation = (key: string): string => `object.metadata.?annotations[?"${key}"]`;

const REQUESTS_GPU =
  '(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, ' +
  'c.?resources.?limits.orValue({}).exists(r, r.contains("/") && string(c.resources.limits[r]) != "0" && ' +
  'variables.patterns.exists(p, r.matches(p))))';
/** The API server cannot look into a claim. */
const MAY_CLAIM_GPU = `has(object.spec.resourceClaims) && !${annotation(noGpuRecord.annotation)}.hasValue()`;

/** Whatever this refuses, the webhook must adopt, or the pod would be refused while Berth is up too. */
export function guardObjects(terms: GuardTerms, plugins: readonly Guarded[]): object[] {
  const { name, schedulerName, namespace, account, selected, resources } = terms;
  const keys = plugins.reduce((all, plugin) => ({ ...all, ...plugin.inputs?.keys }), CORE_KEYS);
  const forAnyScheduler = Object.keys(keys).flatMap((key) => (keys[key]?.anyScheduler ? PREFIX + key : []));
  const variables = {
    patterns: `${resources}.map(name, "^" + name.replace(".", "[.]").replace("*", ".*") + "$")`,
    stated: `object.metadata.?labels[?"${PREFIX}gpu-job"].orValue("").lowerAscii()`,
    isGpuJob: `variables.stated in ["true", "yes"] || !(variables.stated in ["false", "no"]) && (${REQUESTS_GPU} || ${MAY_CLAIM_GPU})`,
    hasRule:
      '[object.metadata.?labels, object.metadata.?annotations].exists(m, m.orValue({}).exists(k, ' +
      `k.startsWith("${PREFIX}") && !(k in ${JSON.stringify(forAnyScheduler)})))`,
    isAdopted: `namespaceObject.metadata.?labels[?"${ADOPT}"].orValue("") in ${JSON.stringify(ADOPTIONS)} || [object].exists(o, ${selected})`,
    isFree: `[object].exists(o, ${IS_UNCLAIMED}) && !${IS_DAEMON}`,
    isGated: `object.spec.?schedulingGates.orValue([]).exists(g, g.name == "${QUEUE_GATE}")`,
  };
  const advice =
    "but Berth's webhook did not answer. Try again when Berth is up; `berth status` says why it is not reached";
  const validations = [
    {
      expression: '!(variables.isFree && variables.isAdopted && (variables.isGpuJob || variables.hasRule))',
      message: `Berth adopts this pod for its GPU or its ${PREFIX} keys, ${advice}. With schedulerName: ${schedulerName} the pod waits instead`,
    },
    {
      expression: `!(variables.isGated && ${annotation(addedRecord.annotation)}.orValue("").contains('"scheduler":"${schedulerName}"'))`,
      message: `Another webhook has changed this pod's scheduler, so it must lose Berth's gate, ${advice}`,
    },
  ];
  const head = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  const policy = {
    // A fault in the policy itself must not stop every pod of the cluster.
    failurePolicy: 'Ignore',
    ...(account ? { paramKind: { apiVersion: 'v1', kind: 'ServiceAccount' } } : {}),
    matchConstraints: {
      namespaceSelector: { matchExpressions: [outsideSystem(namespace)] },
      objectSelector: {},
      matchPolicy: 'Equivalent',
      resourceRules: [
        { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'], scope: '*' },
      ],
    },
    matchConditions: [{ name: 'of-another-scheduler', expression: `object.spec.schedulerName != "${schedulerName}"` }],
    variables: Object.entries(variables).map(([key, expression]) => ({ name: key, expression })),
    validations: validations.map((validation) => ({ ...validation, reason: 'Forbidden' })),
  };
  const binding = {
    policyName: name,
    validationActions: ['Deny'],
    // Every way to remove Berth deletes its account, so a policy that is left behind blocks nothing.
    ...(account ? { paramRef: { namespace, name: account, parameterNotFoundAction: 'Allow' } } : {}),
  };
  return [
    { ...head, kind: 'ValidatingAdmissionPolicy', spec: policy },
    { ...head, kind: 'ValidatingAdmissionPolicyBinding', spec: binding },
  ];
}

/** The policy and its binding, for this config. */
export function guardConfig(config: Config, plugins: readonly Guarded[]): object[] {
  const { schedulerName, namespace, ownerServiceAccount: account, admission } = config;
  const selected = selectedInCel(admission.policies.filter(({ adopt }) => adopt));
  const resources = JSON.stringify(plugins.flatMap((plugin) => plugin.admission?.slotResources?.(config) ?? []).sort());
  const name = `${schedulerName}-adoption`;
  return guardObjects({ name, schedulerName, namespace, account, selected, resources }, plugins);
}
