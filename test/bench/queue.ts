// The webhook: a deep queue of Jobs whose manifests have no gate, and placement during a flood of calls.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Berth } from '../../src/sandbox/berth.js';
import { Component } from '../../src/sandbox/component.js';
import { hasEnded } from '../../src/sandbox/pod-watch.js';
import { webhookMetric } from '../support/admission.js';
import type { Cluster } from '../support/cluster.js';
import { job, nodes, pod } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  LIMIT_MS,
  median,
  numbered,
  removePods,
  repeat,
  STOCK,
  stockSide,
  watchBinds,
  type Case,
  type Side,
} from './stage.js';

export const QUEUE_NODES = nodes('node', 16, { gpus: 1 });
const JOBS = 480;
const SECONDS = 1.5;

/** Submits the Jobs one by one, as `kubectl apply` does. `displaced` is the most places that one started out of order. */
async function runQueue(c: Cluster, side: Side, spec: object): Promise<{ rate: number; displaced: number }> {
  await side.start();
  if (side.extender) await c.sandbox.registerWebhook(side.extender);
  const { times, stop } = watchBinds(c);
  const started = performance.now();
  for (const manifest of numbered(JOBS, (n) => job(`job-${n}`, { gpus: 1, seconds: SECONDS, spec })))
    await c.create(manifest);
  await until('all have ended', () => c.pods().filter(hasEnded).length === JOBS, LIMIT_MS);
  const rate = (JOBS * 1000) / (performance.now() - started);
  stop();
  const displaced = Math.max(...[...times.keys()].map((name, place) => Math.abs(Number(name.split('-')[1]) - place)));
  console.log(`       ${rate.toFixed(2)} jobs/s, at most ${displaced} places out of order`);
  await side.setAside();
  await unregister(c);
  await c.plane.admin.delete({ kind: 'Job', namespace: c.namespace });
  await removePods(c);
  return { rate, displaced };
}

const unregister = (c: Cluster) => c.plane.admin.delete({ kind: 'MutatingWebhookConfiguration' });

/** The shares of calls that took at most 5 ms, as Berth and as the API server count them. */
async function quickShares(c: Cluster, berth: Berth): Promise<number[]> {
  const own = (le: string) => berth.metric('berth_admission_duration_seconds_bucket', { le });
  const theirs = (le: string) => webhookMetric(c, 'admission_duration_seconds_bucket', `le="${le}"`);
  return Promise.all([own, theirs].map(async (count) => (await count('0.005')) / (await count('+Inf'))));
}

export const queue: Case = async (c, { runs, nodeArgs }) => {
  const [ours, stock] = [await berthSide(c, nodeArgs, { webhook: true }), await stockSide(c)];
  const figures = await repeat(runs, async () => [await runQueue(c, ours, {}), await runQueue(c, stock, STOCK)]);
  ours.extender.resume();
  const [own, theirs] = await quickShares(c, ours.extender);
  await ours.stop();
  const [displaced, onStock] = [0, 1].map((side) => Math.max(...figures.map((run) => run[side].displaced)));
  const rates = figures.map((run) => run.map(({ rate }) => rate));
  const percent = (share: number) => `${Math.round(share * 100)}%`;
  return [
    compare('480 short Jobs on 16 nodes, against stock', rates, 'jobs/s', 'at least', 0.95),
    {
      label: 'Most places out of order',
      figures: `${displaced}, against ${onStock}`,
      target: 'at most 30',
      met: displaced <= 30,
    },
    {
      label: 'Calls that the webhook answered within 5 ms',
      figures: `${percent(own)}; with the API server's own part, ${percent(theirs)}`,
      target: 'at least half',
      met: own >= 0.5,
    },
  ];
};

/** The median of 50 pods, in ms. */
async function timeToBind(c: Cluster): Promise<number> {
  const { times, stop } = watchBinds(c);
  const delays = await repeat(50, async () => {
    const [name, started] = [`pod-${times.size}`, performance.now()];
    await c.plane.admin.create(pod(name), c.namespace);
    await until('it is bound', () => times.has(name), LIMIT_MS);
    await sleep(50);
    return times.get(name) - started;
  });
  stop();
  await removePods(c);
  return median(delays);
}

export const flood: Case = async (c, { runs, nodeArgs }) => {
  const ours = await berthSide(c, nodeArgs, { webhook: true });
  await ours.start();
  const answered = (): Promise<number> => ours.extender.metric('berth_admission_requests_total');
  const script = fileURLToPath(new URL('flood.ts', import.meta.url));
  const node = [process.execPath, '--import', import.meta.resolve('tsx')] as const;
  let before = 0;
  const sender = new Component(c.plane.workspace, {
    name: 'flood',
    command: () => [...node, script, ours.extender.admissionUrl, c.plane.certFile],
    ready: async () => (await answered()) > before + 2000,
  });
  await timeToBind(c);
  const figures = await repeat(runs, async () => {
    const quiet = await timeToBind(c);
    before = await answered();
    await sender.start();
    const [count, started] = [await answered(), performance.now()];
    const flooded = await timeToBind(c);
    console.log(`       ${Math.round((((await answered()) - count) * 1000) / (performance.now() - started))} calls/s`);
    await sender.kill();
    return [flooded, quiet];
  });
  await ours.stop();
  return [compare('Time to bind during a flood of webhook calls, against none', figures, 'ms', 'at most', 2)];
};
