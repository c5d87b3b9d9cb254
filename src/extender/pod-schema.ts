// The types of the pod fields that Berth reads. Other fields are kept, unchecked.
import { z } from 'zod';
import type { PreferredPodTerm, RawPod } from '../api/manifest.js';

const text = z.string().optional();
const number = z.number().optional();
const labels = z.record(z.string(), z.string()).optional();
const quantities = z.record(z.string(), z.union([z.string(), z.number()])).optional();
const resources = z.looseObject({ requests: quantities, limits: quantities }).optional();

/** Go writes an empty list as null. */
function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => value ?? [], z.array(item));
}

const strings = z.array(z.string()).optional();
const requirements = z.array(z.looseObject({ key: z.string(), operator: z.string(), values: strings })).optional();
export const selector = z.looseObject({ matchLabels: labels, matchExpressions: requirements }).optional();
const nodeTerm = z.looseObject({ matchExpressions: requirements, matchFields: requirements });

const podAffinity = z
  .looseObject({
    requiredDuringSchedulingIgnoredDuringExecution: list(
      z.looseObject({
        labelSelector: selector,
        namespaces: strings,
        namespaceSelector: selector,
        topologyKey: z.string(),
      }),
    ),
    preferredDuringSchedulingIgnoredDuringExecution: list(z.custom<PreferredPodTerm>()),
  })
  .optional();

const nodeAffinity = z
  .looseObject({
    requiredDuringSchedulingIgnoredDuringExecution: z.looseObject({ nodeSelectorTerms: list(nodeTerm) }).optional(),
    preferredDuringSchedulingIgnoredDuringExecution: list(z.looseObject({ weight: z.number(), preference: nodeTerm })),
  })
  .optional();

const containers = list(
  z.looseObject({
    name: z.string().default(''),
    resources,
    restartPolicy: text,
    restartPolicyRules: list(
      z.looseObject({ exitCodes: z.looseObject({ operator: z.string(), values: list(z.number()) }).optional() }),
    ),
    ports: list(z.looseObject({ hostPort: number, hostIP: text, protocol: text })),
  }),
);

const allocation = { resources, allocatedResources: quantities };
const containerState = z
  .looseObject({ terminated: z.looseObject({ exitCode: z.number(), finishedAt: z.string().nullish() }).optional() })
  .optional();
const containerStatuses = list(
  z.looseObject({
    name: z.string(),
    restartCount: number,
    state: containerState,
    lastState: containerState,
    ...allocation,
  }),
);

const spread = z.looseObject({
  maxSkew: z.number(),
  topologyKey: z.string(),
  whenUnsatisfiable: z.string(),
  labelSelector: selector,
  matchLabelKeys: strings,
  minDomains: number,
  nodeAffinityPolicy: text,
  nodeTaintsPolicy: text,
});

export const podSchema: z.ZodType<RawPod> = z.looseObject({
  metadata: z.looseObject({
    name: z.string(),
    namespace: text,
    uid: text,
    resourceVersion: text,
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: text,
    labels,
    annotations: labels,
    finalizers: strings,
    ownerReferences: list(
      z.looseObject({ kind: z.string(), name: z.string(), uid: z.string(), controller: z.boolean().optional() }),
    ),
  }),
  spec: z.looseObject({
    containers,
    initContainers: containers,
    schedulerName: text,
    nodeName: text,
    os: z.looseObject({ name: z.string() }).optional(),
    nodeSelector: labels,
    affinity: z.looseObject({ nodeAffinity, podAffinity, podAntiAffinity: podAffinity }).optional(),
    tolerations: list(z.looseObject({ key: text, operator: text, value: text, effect: text })),
    topologySpreadConstraints: list(spread),
    overhead: quantities,
    resources,
    volumes: list(
      z.looseObject({
        name: z.string(),
        persistentVolumeClaim: z.looseObject({ claimName: z.string() }).optional(),
        ephemeral: z.custom<object>().optional(),
        emptyDir: z.looseObject({ medium: text }).optional(),
      }),
    ),
    priority: number,
    preemptionPolicy: text,
    schedulingGates: list(z.looseObject({ name: z.string() })),
    readinessGates: list(z.looseObject({ conditionType: z.string() })),
    resourceClaims: list(z.looseObject({ name: z.string(), resourceClaimName: text, resourceClaimTemplateName: text })),
  }),
  status: z
    .looseObject({
      ...allocation,
      phase: text,
      resize: text,
      nominatedNodeName: text,
      containerStatuses,
      initContainerStatuses: containerStatuses,
      resourceClaimStatuses: list(z.looseObject({ name: z.string(), resourceClaimName: text })),
      conditions: list(
        z.looseObject({
          type: z.string(),
          status: z.string(),
          reason: text,
          message: text,
          lastTransitionTime: z.string().nullish(),
        }),
      ),
    })
    .optional(),
});
