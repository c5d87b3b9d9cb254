// The work of a shared GPU cluster: a sweep, gangs, a capped team, DRA, a fragmented pool, and what can never start.
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import {
  claiming,
  claimTemplate,
  deviceClass,
  gangJob,
  HAS_DRA,
  resourceQuota,
  resourceSlice,
} from '../support/gangs.js';
import { berth, deployment, job, nodes, pod, priorityClass, type PodOptions } from '../support/manifests.js';
import { pyTorchJob } from '../support/operators.js';
import type { Random } from './random.js';

/** A retry would wait ten seconds, and would hide the first outcome. */
export const NO_RETRY = { backoffLimit: 0 };
export const TEAM_CAP = 2;
export const TEAM_LABELS = berth({ 'gpu-max-slots': `${TEAM_CAP}`, 'gpu-weight': '2' });
export const DRA_NODE = 'dra-1';

const POOL = { nodeSelector: { pool: 'small' }, tolerations: [{ key: 'pool', operator: 'Exists' }] };
export const SHARED_NODES: readonly NodeOptions[] = [
  { name: DRA_NODE },
  ...nodes('small', 2, { cpu: 4, labels: POOL.nodeSelector, taints: [{ key: 'pool', effect: 'NoSchedule' }] }),
];

/** What is there from the start. The labels without Berth's prefix are for the observer. */
export function sharedBacklog(): KubeObject[] {
  const hopeless = { hopeless: 'true' };
  const spread = { maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'ScheduleAnyway' };
  const topologySpreadConstraints = [{ ...spread, labelSelector: { matchLabels: { app: 'scattered' } } }];
  const group = {
    labels: { ...hopeless, ...berth({ colocate: 'huge' }) },
    annotations: berth({ 'colocate-size': '2' }),
  };
  return [
    ...(HAS_DRA ? [deviceClass(), resourceSlice(DRA_NODE, 4), claimTemplate('one-gpu')] : []),
    deployment('scattered', { cpu: 1, spec: { ...POOL, topologySpreadConstraints } }, { replicas: 4 }),
    pod('too-many-gpus', { gpus: 16, labels: hopeless }),
    gangJob('too-many-nodes', 7, { labels: hopeless }),
    ...['a', 'b'].map((member) => pod(`too-many-cores-${member}`, { cpu: 5, ...group })),
    ...Array.from({ length: 14 }, (_, place) =>
      job(`sweep-${place + 10}`, { gpus: 1, seconds: 0.2, labels: { place: `${place}` } }, NO_RETRY),
    ),
  ];
}

/** It fits only once two pods of the pool have moved. */
export const LARGE_JOB = job('large', { cpu: 4, seconds: 0.5, spec: POOL }, NO_RETRY);

export function gang(name: string, random: Random, size = random.pick([2, 3])): KubeObject {
  const options = { seconds: 0.5, stopAfter: 1 };
  return gangJob(name, size, random.chance(0.5) ? options : { ...options, ...auto(size) }, NO_RETRY);
}

/** The label tells the observer the size. */
function auto(size: number): PodOptions {
  return { annotations: berth({ 'gang-size': 'auto' }), labels: { size: `${size}` } };
}

/** The run stands in for its operator, which makes the pods one by one. */
export const TORCH = pyTorchJob(
  'torch',
  1,
  {},
  { gpus: 1, seconds: 0.5, ...auto(2), labels: { app: 'torch', size: '2' } },
);

/** Its last wave has one pod. */
export const WAVES = gangJob('waves', 2, { seconds: 0.3, ...auto(2) }, { ...NO_RETRY, completions: 3 });

/** Two gangs under a quota that holds one. They need no GPU, so that a turn is over before the Job controller's pauses grow long. */
export function rationedGangs(): KubeObject[] {
  const scopeSelector = { matchExpressions: [{ scopeName: 'PriorityClass', operator: 'In', values: ['rationed'] }] };
  const options = { gpus: undefined, seconds: 0.3, spec: { priorityClassName: 'rationed' } };
  return [
    priorityClass('rationed', 0),
    resourceQuota('rationed', 0, { hard: { pods: '4' }, scopeSelector }),
    ...['a', 'b'].map((name) => gangJob(`rationed-${name}`, 4, options, NO_RETRY)),
  ];
}

/** A gang of servers, which is rolled out during the faults. */
export const MODEL = deployment(
  'model',
  { image: 'example.com/model:1', annotations: berth({ 'gang-size': '2' }) },
  { replicas: 2 },
);

export function draJob(name: string): KubeObject {
  return job(name, { seconds: 0.5, ...claiming({ resourceClaimTemplateName: 'one-gpu' }) }, NO_RETRY);
}

export function teamJob(name: string, namespace: string, random: Random): KubeObject {
  const options = { gpus: 1, seconds: 0.8, labels: { team: 'capped' } };
  const manifest = random.chance(0.25) ? gangJob(name, TEAM_CAP, options, NO_RETRY) : job(name, options, NO_RETRY);
  return { ...manifest, metadata: { name, namespace } };
}
