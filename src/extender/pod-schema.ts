// The types of the pod fields that Berth reads. Other fields are dropped.
import { z } from 'zod';
import type { RawPod } from '../api/manifest.js';

const text = z.string().optional();
const number = z.number().optional();
const labels = z.record(z.string(), z.string()).optional();
const quantities = z.record(z.string(), z.union([z.string(), z.number()])).optional();
const resources = z.object({ requests: quantities, limits: quantities }).optional();

/** Go writes an empty list as null. */
function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => value ?? [], z.array(item));
}

const strings = z.array(z.string()).optional();
const requirements = z.array(z.object({ key: z.string(), operator: z.string(), values: strings })).optional();
const selector = z.object({ matchLabels: labels, matchExpressions: requirements }).optional();
const nodeTerm = z.object({ matchExpressions: requirements, matchFields: requirements });

const podAffinity = z
  .object({
    requiredDuringSchedulingIgnoredDuringExecution: list(
      z.object({ labelSelector: selector, namespaces: strings, namespaceSelector: selector, topologyKey: z.string() }),
    ),
    preferredDuringSchedulingIgnoredDuringExecution: list(z.unknown()),
  })
  .optional();

const nodeAffinity = z
  .object({
    requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: list(nodeTerm) }).optional(),
    preferredDuringSchedulingIgnoredDuringExecution: list(z.object({ weight: z.number(), preference: nodeTerm })),
  })
  .optional();

const containers = list(
  z.object({
    name: z.string().default(''),
    resources,
    restartPolicy: text,
    ports: list(z.object({ hostPort: number, hostIP: text, protocol: text })),
  }),
);

const spread = z.object({
  maxSkew: z.number(),
  topologyKey: z.string(),
  whenUnsatisfiable: z.string(),
  labelSelector: selector,
  matchLabelKeys: strings,
  minDomains: number,
  nodeAffinityPolicy: text,
  nodeTaintsPolicy: text,
});

export const podSchema: z.ZodType<RawPod> = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: text,
    uid: text,
    resourceVersion: text,
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: text,
    labels,
    annotations: labels,
    ownerReferences: list(
      z.object({ kind: z.string(), name: z.string(), uid: z.string(), controller: z.boolean().optional() }),
    ),
  }),
  spec: z.object({
    containers,
    initContainers: containers,
    schedulerName: text,
    nodeName: text,
    os: z.object({ name: z.string() }).optional(),
    nodeSelector: labels,
    affinity: z.object({ nodeAffinity, podAffinity, podAntiAffinity: podAffinity }).optional(),
    tolerations: list(z.object({ key: text, operator: text, value: text, effect: text })),
    topologySpreadConstraints: list(spread),
    overhead: quantities,
    resources,
    volumes: list(
      z.object({
        name: z.string(),
        persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
        ephemeral: z.unknown().optional(),
      }),
    ),
    priority: number,
    preemptionPolicy: text,
    schedulingGates: list(z.object({ name: z.string() })),
    readinessGates: list(z.object({ conditionType: z.string() })),
  }),
  status: z
    .object({
      phase: text,
      nominatedNodeName: text,
      conditions: list(
        z.object({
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
