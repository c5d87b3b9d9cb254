// Plays a trace on the real control plane, for the simulator's test and for `npm run bench -- --only trace`.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { QUEUE_GATE } from '../../src/api/keys.js';
import { hasEnded } from '../../src/sandbox/pod-watch.js';
import { podsOf, type Job, type Site } from '../../src/simulate/jobs.js';
import type { History } from '../../src/simulate/replay.js';
import { Random } from '../chaos/random.js';
import type { Cluster } from './cluster.js';
import { until } from './until.js';

export const HARDWARE = { resource: 'nvidia.com/gpu', mostGpus: 8 };
/** Without the gate, kube-scheduler retries every waiting pod whenever one ends, and a hand-over can take seconds. */
export const GATED = { schedulerName: 'berth', schedulingGates: [{ name: QUEUE_GATE }] };
/** Mostly small jobs, as in the public traces. One of 16 GPUs is a gang. */
const SIZES = [1, 1, 1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 16];

/** Jobs that come at random during `periodMs`. `durationMs` turns a number from 0 to 1 into a run time. */
export function seededJobs(
  count: number,
  periodMs: number,
  teams: string[],
  durationMs: (draw: number) => number,
): Job[] {
  const random = new Random(1, 'trace');
  return Array.from({ length: count }, () => ({
    submitted: Math.round(random.between(0, periodMs)),
    durationMs: Math.round(durationMs(random.between(0, 1))),
    gpus: random.pick(SIZES),
    team: random.pick(teams),
  })).sort((a, b) => a.submitted - b.submitted);
}

export async function addSite(c: Cluster, { nodes, namespaces }: Site) {
  for (const { metadata } of namespaces) await c.plane.createNamespace(metadata.name, metadata.labels);
  await c.addNodes(
    nodes.map(({ metadata: { name, labels }, status }) => ({ name, labels, resources: status.allocatable })),
  );
}

/** The pods that the simulator makes for the job, as the API server takes them. `placement` adds to their spec. */
export function manifestsOf(job: Job, name: string, placement: object) {
  const command = job.durationMs < Infinity ? ['sh', '-c', `sleep ${(job.durationMs / 1000).toFixed(3)}`] : undefined;
  // With an owner that does not exist, the garbage collector would delete them.
  return podsOf(job, name, 0, HARDWARE).map(({ metadata, spec }) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...metadata, uid: undefined, ownerReferences: undefined },
    spec: { ...spec, ...placement, containers: spec.containers.map((container) => ({ ...container, command })) },
  }));
}

export const nameOf = (index: number) => `job-${String(index).padStart(6, '0')}`;

export interface Played {
  /** Each job has the time at which it was seen to come, and the time for which it was seen to hold its GPUs. */
  readonly histories: History[];
  /** For each pod that followed another on its node: the time from that one's end to this one's Binding. */
  readonly handOversMs: number[];
}

/** Submits each job `submitted` ms from now, and waits until all have ended. */
export async function play(c: Cluster, jobs: readonly Job[], placement: object, timeoutMs: number): Promise<Played> {
  const manifests = jobs.map((job, index) => manifestsOf(job, nameOf(index), placement));
  const [made, bound, ended, lastEndOn] = Array.from({ length: 4 }, () => new Map<string, number>());
  const handOversMs: number[] = [];
  const stop = c.onPod((pod) => {
    const [{ name }, { nodeName }, now] = [pod.metadata, pod.spec, Date.now()];
    if (!made.has(name)) made.set(name, now);
    if (nodeName && !bound.has(name)) {
      bound.set(name, now);
      if (lastEndOn.get(nodeName) > made.get(name)) handOversMs.push(now - lastEndOn.get(nodeName));
    }
    if (hasEnded(pod) && !ended.has(name)) {
      ended.set(name, now);
      lastEndOn.set(nodeName, now);
    }
  });
  const [limit, begun] = [pLimit(8), Date.now()];
  await Promise.all(
    jobs.map(async ({ submitted, team }, index) => {
      await sleep(Math.max(0, begun + submitted - Date.now()));
      for (const manifest of manifests[index]) await limit(() => c.plane.admin.create(manifest, team));
    }),
  );
  const count = manifests.flat().length;
  await until('all jobs have ended', () => ended.size === count, timeoutMs);
  stop();
  const histories = jobs.map((job, index) => {
    const [queued, start, end] = [made, bound, ended].map((times) =>
      Math.max(...manifests[index].map(({ metadata }) => times.get(metadata.name))),
    );
    return { job: { ...job, submitted: queued, durationMs: end - start }, runs: [{ queued, start, end }] };
  });
  return { histories, handOversMs };
}
