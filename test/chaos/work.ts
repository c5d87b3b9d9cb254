// The nodes of a run, and what its users submit.
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { HAS_DRA } from '../support/gangs.js';
import {
  berth,
  deployment,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  requiredTerm,
  type PodOptions,
} from '../support/manifests.js';
import { LAB_NODES, labClaimants, labLine, type Teams } from './lab-work.js';
import type { Random } from './random.js';
import {
  draJob,
  gang,
  LARGE_JOB,
  MODEL,
  NO_RETRY,
  rationedGangs,
  SHARED_NODES,
  sharedBacklog,
  teamJob,
  TORCH,
  WAVES,
} from './shared-work.js';

/** Each advertises more GPUs than it has slots, so that only Berth can keep jobs apart. */
export const NODES: readonly NodeOptions[] = [
  ...nodes('gpu', 2, { gpus: 8 }),
  { name: 'gpu-3', gpus: 8, labels: berth({ 'gpu-slots': '2' }) },
  ...nodes('cpu', 3),
  ...nodes('win', 2, { os: 'windows', gpus: 8 }),
  ...SHARED_NODES,
  ...LAB_NODES,
];

/** Its template is created only after the faults, so that one pod waits through all of them. */
export const BLOCKED_CLIENT = 'blocked';
export const MISSING_TEMPLATE = podTemplate('late', { os: 'windows' });

export type Step =
  | { readonly atMs: number; readonly create: KubeObject }
  | { readonly atMs: number; readonly torchPod: number }
  | { readonly atMs: number; readonly rollOut: string; readonly image: string };

/** In order of time. The amount grows with the length of the run. `team` is a namespace with a cap. */
export function planWork(random: Random, seconds: number, team: string, lab: Teams): Step[] {
  const some = (perSecond: number, make: (index: number) => KubeObject[]): KubeObject[] =>
    Array.from({ length: Math.ceil(perSecond * seconds) }, (_, index) => make(index)).flat();
  const spread = (until: number, manifests: KubeObject[]): Step[] =>
    manifests.map((create) => ({ atMs: random.between(0, until * seconds * 1000), create }));
  const services = some(0.1, (index) => [service(`service-${index}`)]);
  const [lineAt, torchAt] = [0.6, 0.7].map((until) => random.between(0, until * seconds * 1000));
  const steps: Step[] = [
    ...spread(0, [
      priorityClass('urgent', 1000),
      ...serverTemplates(seconds),
      pod(BLOCKED_CLIENT, { seconds: 0.2, annotations: berth({ 'server-template': 'late' }) }),
      job('held', { cpu: 1, seconds: 0.2, annotations: berth({ 'server-template': 'slow' }) }, NO_RETRY),
      ...sharedBacklog(),
      ...rationedGangs(),
      MODEL,
      WAVES,
      TORCH,
    ]),
    ...labClaimants(lab).map((create) => ({ atMs: random.between(0.2, 0.7) * seconds * 1000, create })),
    ...labLine(lab).map((create) => ({ atMs: lineAt, create })),
    ...[0, 1].map((torchPod) => ({ atMs: torchAt + 1 + 1500 * torchPod, torchPod })),
    ...spread(0.85, [
      ...some(0.6, (index) => [gpuJob(`gpu-${index}`, random)]),
      ...some(0.15, (index) => [gang(`gang-${index}`, random)]),
      ...some(0.3, (index) => [teamJob(`team-${index}`, team, random)]),
      ...some(HAS_DRA ? 0.25 : 0, (index) => [draJob(`dra-${index}`)]),
      ...some(0.5, (index) => [templatePair(`pair-${index}`, random)]),
      ...some(0.15, (index) => labelPair(index)),
    ]),
    ...spread(0.2, [...some(0.15, (index) => group(`group-${index}`, random)), ...services]),
    ...spread(0, affinityCouple()),
    { atMs: random.between(0.3, 0.6) * seconds * 1000, create: LARGE_JOB },
    ...[...services, MODEL].map(({ metadata: { name = '' } }) => ({
      atMs: random.between(0.4, 0.7) * seconds * 1000,
      rollOut: name,
      image: `example.com/${name}:2`,
    })),
  ];
  return steps.sort((a, b) => a.atMs - b.atMs);
}

function shortly(random: Random): number {
  return Number(random.between(0.2, 1.2).toFixed(1));
}

function gpuJob(name: string, random: Random): KubeObject {
  const form = random.pick<PodOptions>([
    { gpus: 1 },
    // Long enough to be preempted.
    { gpus: 1, seconds: 2.5 },
    { labels: berth({ 'gpu-job': 'true' }) },
    { gpus: 1, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } },
    { gpus: 1, annotations: berth({ 'no-evict': 'true' }) },
    { gpus: 1, spec: { priorityClassName: 'urgent' } },
  ]);
  return job(name, { seconds: shortly(random), stopAfter: 1, ...form }, NO_RETRY);
}

function serverTemplates(seconds: number): KubeObject[] {
  return [
    podTemplate('plain', { os: 'windows', cpu: '500m', readyAfter: 1 }),
    podTemplate('gpu', { os: 'windows', gpus: 1 }),
    podTemplate('crashing', { os: 'windows', seconds: 1, exitCode: 1 }),
    // Its client's bind is held through most of the faults.
    podTemplate('slow', { os: 'windows', readyAfter: Math.ceil(seconds / 2) }),
  ];
}

function templatePair(name: string, random: Random): KubeObject {
  const seconds = shortly(random);
  const [template, client] = random.pick<[string, PodOptions]>([
    ['plain', { seconds }],
    ['plain', { seconds, gpus: 1 }],
    ['gpu', { seconds, gpus: 1 }],
    ['plain', { seconds, exitCode: 1 }],
    // This client never exits, so its Job finishes only if Berth fails it.
    ['crashing', {}],
  ]);
  return job(name, { ...client, cpu: '500m', annotations: berth({ 'server-template': template }) }, NO_RETRY);
}

/** All share one name and arrive at any time, so that matches are contested. */
function labelPair(index: number): KubeObject[] {
  return [
    pod(`client-${index}`, { seconds: 0.5, labels: berth({ pair: 'pool', role: 'client' }) }),
    pod(`server-${index}`, { os: 'windows', labels: berth({ pair: 'pool', role: 'server' }) }),
  ];
}

/** The label `together` is for the observer, which treats both ways to ask for it alike. */
function group(name: string, random: Random): KubeObject[] {
  const annotations = random.chance(0.5) ? berth({ 'colocate-size': '2' }) : undefined;
  const labels = { together: name, ...berth({ colocate: name }) };
  return ['a', 'b'].map((member) => deployment(`${name}-${member}`, { cpu: '500m', labels, annotations }));
}

function affinityCouple(): KubeObject[] {
  const labels = { together: 'couple' };
  const annotations = berth({ 'required-during-execution': 'true' });
  const affinity = { podAffinity: requiredTerm({ app: 'first' }) };
  return [deployment('first', { labels }), deployment('second', { labels, annotations, spec: { affinity } })];
}

/** Each revision has an image of its own, by which the observer ties a run-once task to its replicas. */
function service(name: string): KubeObject {
  const annotations = berth({
    'run-once': "command: [sh, -c, 'sleep 0.5']",
    'run-after-ready': "command: [sh, -c, 'sleep 0.2']",
  });
  const spec = { readinessGates: [{ conditionType: 'berth.scheduler/configured' }] };
  const strategy = { rollingUpdate: { maxUnavailable: 0, maxSurge: 2 } };
  return deployment(name, { image: `example.com/${name}:1`, annotations, spec }, { replicas: 2, strategy });
}
