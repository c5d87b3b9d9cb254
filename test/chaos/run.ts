// One seed: work and faults together, then the wait for everything to come to rest.
import { setTimeout as sleep } from 'node:timers/promises';
import { pause } from '../../src/kube/reflector.js';
import { messageOf } from '../../src/api/errors.js';
import { daysOn, type Usage } from '../../src/queue/usage.js';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import type { Component } from '../../src/sandbox/component.js';
import { waitFor } from '../../src/sandbox/wait.js';
import type { Cluster } from '../support/cluster.js';
import { definitionOf, podsOfPyTorchJob } from '../support/operators.js';
import type { ClusterOptions } from '../support/rig.js';
import { leftovers, podLeftovers, reasonOf } from './end-state.js';
import { injectFaults } from './faults.js';
import { isEvicted, type History } from './history.js';
import { labWaiters, miscounted } from './lab-promises.js';
import { EXPEDITE, LAB_TEAMS, labHolders, type Teams } from './lab-work.js';
import { Observer, type Violation } from './observer.js';
import { persist } from './persist.js';

import { Random } from './random.js';
import { Replica } from './replica.js';
import { TEAM_LABELS, TORCH } from './shared-work.js';
import { BLOCKED_CLIENT, MISSING_TEMPLATE, NODES, planWork } from './work.js';

/** A run brings its own Berths and schedulers, and its own watch. */
export const CLUSTER: ClusterOptions = { berth: false, watchPods: false, nodes: NODES };

/** Far below kube-scheduler's five-minute sweep, which would rescue a pod that Berth forgot to wake. */
const SETTLE_MS = 60_000;

/** While any job waits, a claim outlasts its pods by some seconds. One seed in so many sits that out. */
const WAITERS_STAY_EVERY = 5;

export interface Run {
  readonly seed: number;
  /** How long work arrives and faults are injected. */
  readonly seconds: number;
}

export interface Outcome {
  readonly violations: readonly Violation[];
  readonly faults: readonly string[];
  readonly counts: { readonly pods: number; readonly boundUnderFaults: number; readonly evictions: number };
  /** Each fault and each change of a pod's state, with its time. */
  readonly timeline: readonly string[];
  readonly processes: readonly Component[];
}

/** The cluster must be freshly prepared from `CLUSTER`. */
export async function runChaos(cluster: Cluster, { seed, seconds }: Run): Promise<Outcome> {
  // An earlier seed's elections and eviction counts must not reach into this one.
  await cluster.plane.admin.delete({ kind: 'Lease', namespace: BERTH_NAMESPACE });
  const site = await furnish(cluster);
  const sharing = { order: seed % 2 ? 'fair' : 'fifo', usageHalfLife: seed % 4 === 1 ? '1h' : 'off' };
  const replicas = [
    await Replica.create(cluster, 'replica-1', sharing),
    await Replica.create(cluster, 'replica-2', sharing),
  ] as const;
  const { observer, timeline, note } = await observe(cluster);
  const { history, violations } = observer;
  const [faulty, running] = [new AbortController(), new AbortController()];
  const supervise = async (): Promise<void> => {
    for (; !running.signal.aborted; await pause(500, running.signal)) {
      for (const replica of replicas) await replica.supervise();
    }
  };
  let supervising = Promise.resolve();
  try {
    await Promise.all(replicas.map((replica) => replica.start()));
    // A pause of this replica is a webhook that hangs.
    await cluster.sandbox.registerWebhook(replicas[0].berth);
    supervising = supervise().catch((error: unknown) => {
      violations.push({ promise: 'Berth keeps running', detail: messageOf(error) });
    });
    await waitFor('the lab is full', () => history.holders().length >= 4);
    await waitFor('usage is on record', async () => (await usageIn(cluster)).length > 0);
    const usage = await usageIn(cluster);
    note('work and faults begin');
    const [faults] = await Promise.all([
      injectFaults(seed, { cluster, replicas, history, signal: faulty.signal, note }),
      submit(cluster, { seed, seconds }, site),
      pause(seconds * 1000, faulty.signal).then(() => faulty.abort()),
    ]);
    note('faults are over');
    const boundUnderFaults = countBound(history);
    await settle(cluster, observer, replicas, site, usage, seed % WAITERS_STAY_EVERY === 0);
    note('the run is over');
    const processes = replicas.flatMap(({ berth, scheduler, usurper }) => [berth, scheduler, usurper]);
    return { violations, faults, counts: { ...countsOf(history), boundUnderFaults }, timeline, processes };
  } finally {
    faulty.abort();
    running.abort();
    observer.stop();
    await supervising;
    await Promise.all(replicas.map((replica) => replica.stop()));
    for (const kind of [
      'MutatingWebhookConfiguration',
      'ValidatingAdmissionPolicyBinding',
      'ValidatingAdmissionPolicy',
    ])
      await cluster.plane.admin.delete({ kind, name: kind.startsWith('Validating') ? 'berth-adoption' : undefined });
  }
}

/** The same work and observer, with no faults, under a stock kube-scheduler that answers to Berth's name. */
export async function runWithoutBerth(cluster: Cluster, { seed, seconds }: Run): Promise<Outcome> {
  const scheduler = await cluster.sandbox.stockScheduler({
    leaderElect: false,
    edit: (settings) => (settings.profiles = [{ schedulerName: 'berth' }]),
  });
  const { observer, timeline } = await observe(cluster);
  const { history, violations } = observer;
  try {
    await scheduler.start();
    await Promise.all([submit(cluster, { seed, seconds }, await furnish(cluster)), sleep(seconds * 1000)]);
    violations.push(...(await leftovers(cluster, history, [])).map(unsettled));
    const counts = { ...countsOf(history), boundUnderFaults: 0 };
    return { violations, faults: [], counts, timeline, processes: [scheduler] };
  } finally {
    observer.stop();
    await scheduler.kill();
  }
}

async function observe({ plane }: Cluster) {
  const timeline: string[] = [];
  const note = (line: string): void => void timeline.push(`${new Date().toISOString().slice(11, 23)} ${line}`);
  const observer = new Observer(plane.connect(plane.tokens.admin), note);
  await observer.start();
  return { observer, timeline, note };
}

interface Site {
  /** The namespace with a cap on its slots. */
  readonly team: string;
  readonly lab: Teams;
}

/** Makes what is there before the work comes. */
async function furnish(cluster: Cluster): Promise<Site> {
  const lab: Record<string, string> = {};
  for (const [team, labels] of Object.entries(LAB_TEAMS)) lab[team] = await cluster.addNamespace(labels);
  await cluster.patch('Namespace', lab.visitors, { metadata: { annotations: EXPEDITE } });
  // It outlasts the seed, since a definition takes seconds to delete.
  await persist('the definition is accepted', () => cluster.plane.admin.create(definitionOf(TORCH.kind)), 409);
  await persist('its kind is served', () => cluster.list(TORCH.kind));
  await cluster.createAll(labHolders(lab as Teams));
  return { team: await cluster.addNamespace(TEAM_LABELS), lab: lab as Teams };
}

async function submit(cluster: Cluster, { seed, seconds }: Run, { team, lab }: Site): Promise<void> {
  const steps = planWork(new Random(seed, 'work'), seconds, team, lab);
  const began = performance.now();
  for (const step of steps) {
    await sleep(Math.max(0, began + step.atMs - performance.now()));
    if ('create' in step) await persist('the work is accepted', () => cluster.create(step.create), 409);
    else if ('torchPod' in step) {
      const make = async () => cluster.create(podsOfPyTorchJob(await cluster.get(TORCH.kind, 'torch'))[step.torchPod]);
      await persist("the operator's pod is accepted", make, 409);
    } else {
      const patch = { spec: { template: { spec: { containers: [{ name: 'main', image: step.image }] } } } };
      await persist('the rollout is accepted', () => cluster.patch('Deployment', step.rollOut, patch));
    }
  }
}

async function settle(
  cluster: Cluster,
  { history, violations }: Observer,
  replicas: readonly Replica[],
  { lab }: Site,
  usageBefore: readonly Usage[],
  waitersStay: boolean,
): Promise<void> {
  const deadline = performance.now() + SETTLE_MS;
  const eventually = async (find: () => string[] | Promise<string[]>): Promise<string[]> => {
    for (; violations.length === 0; await sleep(200)) {
      const found = await find();
      if (found.length === 0 || performance.now() > deadline) return found;
    }
    return [];
  };
  const unexplained = await eventually(() => {
    const blocked = history.lives.get(BLOCKED_CLIENT)?.pod;
    const reason = blocked ? reasonOf(blocked) : '';
    return reason.includes('PodTemplate') ? [] : [`${BLOCKED_CLIENT} lacks its template, and says "${reason}"`];
  });
  violations.push(...unexplained.map((detail) => ({ promise: 'a pod that is held back says why', detail })));
  await cluster.create(MISSING_TEMPLATE);
  for (const app of await eventually(() => labWaiters(history)))
    violations.push({ promise: 'a guarantee is met, and max-runtime ends a turn', detail: `${app} has had no node` });
  history.isEnding = true;
  await cluster.plane.admin.delete({ kind: 'Job', namespace: lab.guest });
  await cluster.plane.admin.delete({ kind: 'Deployment', namespace: lab.students });
  await eventually(() => [...podLeftovers(history)]);
  for (const detail of await eventually(async () => miscounted(lab.patient, usageBefore, await usageIn(cluster))))
    violations.push({ promise: 'usage counts each moment once', detail });
  for (const kind of waitersStay ? [] : ['Job', 'Pod'])
    for (const {
      metadata: { name, namespace },
    } of await cluster.plane.admin.list({ kind }, { hopeless: 'true' }))
      await persist(`${name} is withdrawn`, () => cluster.plane.admin.delete({ kind, name, namespace }), 404);
  violations.push(...(await eventually(() => leftovers(cluster, history, replicas))).map(unsettled));
}

async function usageIn(cluster: Cluster): Promise<Usage[]> {
  return daysOn(await cluster.list('Lease', {}, BERTH_NAMESPACE));
}

function unsettled(detail: string): Violation {
  return { promise: 'all work finishes and nothing is left', detail };
}

function countBound(history: History): number {
  return history.all().filter(({ spec }) => spec.nodeName).length;
}

function countsOf(history: History): { pods: number; evictions: number } {
  return { pods: history.lives.size, evictions: history.all().filter(isEvicted).length };
}
