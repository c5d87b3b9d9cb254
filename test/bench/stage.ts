// What the cases have in common: the sides that are compared, and the arithmetic.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Component } from '../../src/sandbox/component.js';
import { freePort } from '../../src/sandbox/ports.js';
import { inParallel } from '../../src/sandbox/wait.js';
import type { Cluster } from '../support/cluster.js';
import { nodes } from '../support/manifests.js';
import { until } from '../support/until.js';

const QPS = 5000;
/** The users' config but for the client limit, which would hide everything else. */
export const BENCH_CONFIG = { kubeScheduler: { qps: QPS }, election: { leaseDuration: '15s' } };
export const LIMIT_MS = 600_000;
export const MB = 1e6;

export interface Settings {
  readonly runs: number;
  readonly nodeArgs: readonly string[];
}

export interface Result {
  readonly label: string;
  readonly figures: string;
  readonly target: string;
  readonly met: boolean;
}

export type Case = (c: Cluster, settings: Settings) => Promise<Result[]>;

/** A scheduler with its extender, if it has one. Only one side runs at a time, since they share the cores. */
export class Side {
  constructor(
    readonly scheduler,
    readonly extender?,
  ) {}

  /** An extender that was set aside has to find that its watches have ended, and list again. */
  async start() {
    if (this.extender?.running) {
      this.extender.resume();
      await sleep(3000);
    }
    await this.extender?.start();
    await this.scheduler.start();
  }

  /** The extender is paused and not stopped, so that later runs do not measure the JIT compiler. */
  async setAside() {
    await this.scheduler.kill();
    this.extender?.pause();
  }

  async stop() {
    await this.scheduler.kill();
    await this.extender?.stop();
  }
}

/** An extended resource of which each GPU node has one. With it, stock kube-scheduler runs one job on each node. */
export const ONE_SLOT = { 'example.com/slot': 1 };

const ZONE = 'topology.kubernetes.io/zone';
const WINDOWS = { os: 'windows', taints: [{ key: 'os', value: 'windows', effect: 'NoSchedule' }] };
const KINDS = [
  ...Array(7).fill({ gpus: 8, cpu: 96, memory: '1024Gi', resources: ONE_SLOT }),
  ...Array(7).fill({ gpus: 4, cpu: 48, memory: '384Gi', resources: ONE_SLOT }),
  ...Array(5).fill({ cpu: 32, memory: '128Gi' }),
  WINDOWS,
];
/** 5,000 nodes in three zones: 1,750 with eight GPUs, 1,750 with four, 1,250 with none, and 250 with Windows. */
export const FLEET = nodes('node', 5000).map((node, n) => ({
  ...node,
  ...KINDS[(n * 7) % KINDS.length],
  labels: { [ZONE]: `zone-${n % 3}` },
}));

export const STOCK = { schedulerName: 'default-scheduler' };

export async function stockSide(c: Cluster) {
  const edit = ({ clientConnection }) => Object.assign(clientConnection, { qps: QPS, burst: QPS * 2 });
  return new Side(await c.sandbox.stockScheduler({ leaderElect: false, edit }));
}

export async function berthSide(c: Cluster, nodeArgs: readonly string[], options = {}) {
  const berth = await c.addBerth({ nodeArgs, ...options });
  await berth.stop();
  return new Side(await c.sandbox.scheduler(berth, { leaderElect: false }), berth);
}

/** Berth's scheduler config, pointed at an extender that passes every node, or makes only the writes that a rule needs. */
export async function idleSide(c: Cluster, mode: 'pass' | 'slots' | 'groups' = 'pass', jobs = 0) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const script = fileURLToPath(new URL('idle-extender.ts', import.meta.url));
  const extender = new Component(c.plane.workspace, {
    name: 'idle-extender',
    command: () => [
      process.execPath,
      '--import',
      import.meta.resolve('tsx'),
      script,
      String(port),
      c.plane.kubeconfig('idle', c.sandbox.berthToken),
      mode,
      String(jobs),
    ],
    ready: async () => (await fetch(url)).ok,
  });
  const edit = ({ extenders }) => extenders.forEach((entry) => (entry.urlPrefix = url));
  return new Side(await c.sandbox.scheduler(c.berth, { leaderElect: false, edit }), extender);
}

export const numbered = (count: number, make) =>
  Array.from({ length: count }, (_, index) => make(String(index).padStart(5, '0'), index));

/** As a controller makes it: the API server adds a random ending to the name. */
export function generated({ metadata: { name, ...metadata }, ...manifest }, namespace?: string) {
  return { ...manifest, metadata: { ...metadata, generateName: `${name}-`, namespace } };
}

export function createAll(c: Cluster, manifests) {
  return inParallel(manifests, (manifest) => c.plane.admin.create(manifest, c.namespace).then(() => undefined));
}

export async function removePods(c: Cluster) {
  const remove = (kind, name, namespace) =>
    c.plane.admin.delete({ kind, name, namespace }, { gracePeriodSeconds: 0 }).catch(() => undefined);
  await until(
    'the pods are gone',
    async () =>
      (await inParallel(c.allPods(), ({ metadata }) => remove('Pod', metadata.name, metadata.namespace))).length === 0,
    LIMIT_MS,
  );
  await inParallel(await c.list('Lease', {}, 'berth-system'), ({ metadata }) =>
    remove('Lease', metadata.name, 'berth-system'),
  );
}

/** Until kube-scheduler has made no attempt for a while. */
export async function settle({ scheduler }) {
  const attempts = async () => (await scheduler.metrics()).match(/^scheduler_schedule_attempts_total.*/gm)?.join();
  await until('kube-scheduler rests', async () => (await attempts()) === (await sleep(150).then(attempts)), LIMIT_MS);
}

/** The times at which pods are seen bound, by name. A generated name can come twice, so in another namespace that is part of it. */
export function watchBinds(c: Cluster) {
  const times = new Map<string, number>();
  const stop = c.onPod((pod, _change, before) => {
    const { name, namespace } = pod.metadata;
    const key = namespace === c.namespace ? name : `${namespace}/${name}`;
    if (pod.spec.nodeName && !before?.spec.nodeName) times.set(key, performance.now());
  });
  return { times, stop };
}

/** The CPU time that a process has used so far. Linux only. */
export function usedMs({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11).map(Number);
  return (user + system) * 10;
}

/** Returns a function that prints each process's CPU time from now until then, per unit of work. */
export function meterCpu({ plane }: Cluster, { scheduler, extender }: Side) {
  const processes = [
    plane.etcd,
    plane.apiServer,
    plane.controllerManager,
    scheduler,
    extender ?? [],
    { name: 'observer', pid: process.pid },
  ].flat();

  const [before, started] = [processes.map(usedMs), performance.now()];
  return (count: number, unit: string) => {
    const shares = processes.map(
      (each, index) => `${each.name} ${((usedMs(each) - before[index]) / count).toFixed(1)}`,
    );
    console.log(
      `       ${((performance.now() - started) / count).toFixed(1)} ms per ${unit}; CPU: ${shares.join(', ')}`,
    );
  };
}

export const percentile = (values: number[], share: number) =>
  [...values].sort((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const median = (values: number[]) => percentile(values, 0.5);

export async function repeat<T>(count: number, measure: () => Promise<T>) {
  const results: T[] = [];
  while (results.length < count) results.push(await measure());
  return results;
}

/** Each run is Berth's figure and the one that it is held against. The run with the median ratio is reported. */
export function compare(
  label: string,
  runs: number[][],
  unit: string,
  bound: 'at least' | 'at most',
  limit: number,
): Result {
  const ratios = runs.map(([ours, theirs]) => ours / theirs);
  const ratio = median(ratios);
  const [ours, theirs] = runs[ratios.indexOf(ratio)].map((figure) => Number(figure.toPrecision(3)));
  const figures = `${ours} against ${theirs} ${unit}, ${ratio.toFixed(2)}x (runs: ${ratios.map((each) => each.toFixed(2)).join(', ')})`;
  return { label, figures, target: `${bound} ${limit}x`, met: bound === 'at least' ? ratio >= limit : ratio <= limit };
}
