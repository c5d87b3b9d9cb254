import { setTimeout as sleep } from 'node:timers/promises';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { conditionOf, hasEnded, isServing } from '../../src/sandbox/pod-watch.js';
import { berth, nodes, pod, podTemplate } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  createAll,
  generated,
  LIMIT_MS,
  median,
  numbered,
  ONE_SLOT,
  percentile,
  removePods,
  repeat,
  settle,
  STOCK,
  stockSide,
  watchBinds,
  type Case,
} from './stage.js';

const HAND_OVERS = 7;
const JOB = { gpus: 1 };
const GATED = { gpus: 1, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } };
const STOCK_JOB = { container: { resources: { limits: ONE_SLOT } }, spec: STOCK };

/** Four nodes that advertise eight GPUs, so that only Berth's rule limits its jobs, and one slot for the stock side. */
async function addGpuNodes(c) {
  c.kubelet.stop();
  if (!(await c.get('Node', 'gpu-1')))
    await createAll(c, nodes('gpu', 4, { gpus: 8, resources: ONE_SLOT }).map(nodeManifest));
}

async function fillQueue(c, side, count, options) {
  await createAll(
    c,
    numbered(count + 4, () => generated(pod('job', options))),
  );
  await side.start();
  const running = () => c.pods().filter(({ spec }) => spec.nodeName);
  await until(
    'four run and the rest wait',
    () => running().length === 4 && c.pods().every((each) => conditionOf(each, 'PodScheduled')),
    LIMIT_MS,
  );
  await settle(side);
}

/** From the request that ends a job to the watch showing the next one bound. */
async function timeHandOver(c) {
  const { times, stop } = watchBinds(c);
  const holder = c.pods().find((each) => each.spec.nodeName && !hasEnded(each));
  const ended = performance.now();
  await c.patch('Pod', holder.metadata.name, { status: { phase: 'Succeeded' } }, 'status');
  await sleep(100);
  await until('the next is bound', () => times.size > 0);
  stop();
  return [...times.values()][0] - ended;
}

/** One figure for each run. Each job that starts is replaced, so the queue keeps its length. */
async function handOverTimes(c, side, count, options, runs) {
  await fillQueue(c, side, count, options);
  const once = async () => {
    const time = await timeHandOver(c);
    await createAll(c, [generated(pod('job', options))]);
    await settle(side);
    return time;
  };
  const figures = await repeat(runs, async () => median(await repeat(HAND_OVERS, once)));
  await side.stop();
  await removePods(c);
  return figures;
}

export const handOver: Case = async (c, { runs, nodeArgs }) => {
  await addGpuNodes(c);
  const [ours, stock] = [await berthSide(c, nodeArgs), await stockSide(c)];
  const stockWith = {
    20: await handOverTimes(c, stock, 20, STOCK_JOB, runs),
    500: await handOverTimes(c, stock, 500, STOCK_JOB, runs),
  };
  const results = [];
  // A gated job is no load on kube-scheduler, so the deep queue is held against stock's short one.
  for (const [label, count, options, baseline, limit] of [
    ['20 waiting', 20, JOB, 20, 3],
    ['10,000 gated', 10_000, GATED, 20, 3],
    ['500 waiting', 500, JOB, 500, 25],
  ]) {
    const figures = (await handOverTimes(c, ours, count, options, runs)).map((time, run) => [
      time,
      stockWith[baseline][run],
    ]);
    results.push(compare(`hand-over with ${label}, against an extended resource`, figures, 'ms', 'at most', limit));
  }
  return results;
};

/** Twenty-five pods a second come and go. The 99th percentile of the time from creation to binding. */
async function timeToBind(c, round) {
  const created = new Map();
  const { times, stop } = watchBinds(c);
  const unwatch = c.onPod(({ metadata: { name }, spec }, _change, before) => {
    if (created.has(name) && spec.nodeName && !before?.spec.nodeName)
      void c.delete('Pod', name, { gracePeriodSeconds: 0 });
  });
  for (const name of numbered(200, (n) => `other-${round}-${n}`)) {
    created.set(name, performance.now());
    await Promise.all([createAll(c, [pod(name)]), sleep(40)]);
  }
  await until('all are bound', () => [...created.keys()].every((name) => times.has(name)));
  stop();
  unwatch();
  return percentile(
    [...created].map(([name, at]) => times.get(name) - at),
    0.99,
  );
}

export const busyCluster: Case = async (c, { runs, nodeArgs }) => {
  await addGpuNodes(c);
  const side = await berthSide(c, nodeArgs);
  let round = 0;
  await side.start();
  await timeToBind(c, round++);
  const without = await repeat(runs, () => timeToBind(c, round++));
  await fillQueue(c, side, 2000, GATED);
  const beside = await repeat(runs, () => timeToBind(c, round++));
  await side.stop();
  await removePods(c);
  const figures = beside.map((time, run) => [time, without[run]]);
  return [compare('another pod’s 99th percentile beside 2,000 gated, against none', figures, 'ms', 'at most', 2)];
};

export const quietCluster: Case = async (c, { nodeArgs }) => {
  await addGpuNodes(c);
  const side = await berthSide(c, nodeArgs);
  await fillQueue(c, side, 500, JOB);
  await sleep(2000);
  // Of the Leases, which are all that Berth replaces, only the election's may change.
  const claims = async () =>
    (await c.list('Lease', berth({ claim: 'gpu' }), 'berth-system'))
      .map(({ metadata }) => metadata.resourceVersion)
      .join();
  const count = async () => {
    const writes = await Promise.all(
      ['POST', 'PATCH', 'DELETE'].map((method) => side.extender.metric('berth_api_requests_total', { method })),
    );
    return [writes.reduce((a, b) => a + b), await side.extender.metric('berth_hook_requests_total'), await claims()];
  };
  const before = await count();
  await sleep(15_000);
  const after = await count();
  await side.stop();
  await removePods(c);
  const [writes, calls] = [after[0] - before[0] + Number(after[2] !== before[2]), after[1] - before[1]];
  const figures = `${writes} writes besides Lease renewals and ${calls} calls in 15 s`;
  return [{ label: '500 waiting in a quiet cluster', figures, target: 'none', met: writes + calls === 0 }];
};

export const pairs: Case = async (c, { runs, nodeArgs }) => {
  const fleet = [...nodes('linux', 10), ...nodes('windows', 10, { os: 'windows' })];
  await c.addNodes(fleet);
  await c.create(podTemplate('server', { os: 'windows' }));
  const side = await berthSide(c, nodeArgs);
  const secondsUntilReady = async (pods) => {
    await side.start();
    const started = performance.now();
    await createAll(c, pods);
    await until('400 pods are Ready', () => c.pods().filter(isServing).length === 400, LIMIT_MS);
    const seconds = (performance.now() - started) / 1000;
    await side.stop();
    await removePods(c);
    return seconds;
  };
  const clients = numbered(200, (n) => pod(`client-${n}`, { annotations: berth({ 'server-template': 'server' }) }));
  const plain = numbered(400, (n, index) => pod(`plain-${n}`, { os: index % 2 ? 'windows' : 'linux' }));
  const figures = await repeat(runs, async () => [await secondsUntilReady(clients), await secondsUntilReady(plain)]);
  for (const { name } of fleet) await c.delete('Node', name);
  return [compare('200 pairs, against 400 pods with no rule', figures, 's', 'at most', 3)];
};
