import { setTimeout as sleep } from 'node:timers/promises';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { probe } from '../../src/sandbox/probe.js';
import { inParallel } from '../../src/sandbox/wait.js';
import { berth, nodes, pod, requiredTerm } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  createAll,
  FLEET,
  LIMIT_MS,
  median,
  numbered,
  removePods,
  repeat,
  type Case,
} from './stage.js';

const MB = 1e6;

/** One of 1,000 Deployments' replicas, a tenth of which repel each other. */
function replica(n, index) {
  const app = `app-${index % 1000}`;
  const httpGet = { path: '/healthz', port: 8080 };
  const container = {
    env: numbered(8, (key) => ({ name: `SETTING_${key}`, value: `${app}.internal.example.com:8080/${key}` })),
    ports: [{ name: 'http', containerPort: 8080 }],
    livenessProbe: { httpGet },
    readinessProbe: { httpGet },
  };
  const affinity = index % 10 === 0 ? { podAntiAffinity: requiredTerm({ app }) } : undefined;
  const manifest = pod(`${app}-5d8f7c9b64-${n}`, {
    cpu: `${100 + (index % 50)}m`,
    memory: '256Mi',
    labels: {
      app,
      'app.kubernetes.io/part-of': 'shop',
      'app.kubernetes.io/version': '1.4.2',
      'pod-template-hash': '5d8f7c9b64',
      replica: n,
    },
    annotations: { 'prometheus.io/scrape': 'true', 'checksum/config': app.repeat(8) },
    container,
    spec: { nodeName: FLEET[(index + Math.floor(index / FLEET.length)) % FLEET.length].name, affinity },
  });
  manifest.metadata.ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${app}-5d8f7c9b64`, uid: app, controller: true },
  ];
  return manifest;
}

export const scale: Case = async (c, { runs, nodeArgs }) => {
  c.kubelet.stop();
  // Its garbage collector would delete the replicas, whose owners do not exist.
  await c.plane.controllerManager.kill();
  const { extender } = await berthSide(c, nodeArgs);
  const NodeNames = FLEET.slice(0, 500).map(({ name }) => name);
  const asked = [pod('job', { gpus: 1 }), pod('plain', { cpu: 1 })];
  const bodies = await Promise.all(asked.map(async (each) => JSON.stringify({ Pod: await c.create(each), NodeNames })));
  const timeCalls = async (mustPass) => {
    const started = performance.now();
    for (const body of bodies) {
      for (const verb of ['filter', 'prioritize']) {
        const reply = await (
          await fetch(`${extender.url}/${verb}`, {
            method: 'POST',
            headers: { 'content-type': 'application/json' },
            body,
          })
        ).json();
        if (mustPass && verb === 'filter' && !reply.NodeNames?.length)
          throw new Error(`no node passed: ${reply.Error}`);
      }
    }
    return performance.now() - started;
  };
  const measure = async (from, to) => {
    await extender.stop();
    await inParallel(numbered(to, (n, index) => [n, index]).slice(from), (args) => createAll(c, [replica(...args)]));
    await extender.launch();
    await until('Berth is ready', () => extender.isReady(), LIMIT_MS);
    await repeat(500, () => timeCalls(true));
    return repeat(runs, async () => median(await repeat(300, () => timeCalls(true))));
  };
  const few = await measure(0, 5000);
  const many = await measure(5000, 150_000);

  // A restarted API server has forgotten the versions that Berth watches from, so Berth lists everything again.
  const expired = () =>
    extender.logs.split('\n').filter((line) => line.includes('/api/v1/pods') && line.includes('too old')).length;
  const earlier = expired();
  await c.plane.apiServer.restart();
  const during = [];
  let peak = 0;
  const resident = async () => (peak = Math.max(peak, await extender.metric('berth_process_resident_memory_bytes')));
  const relisted = async () => {
    during.push(await timeCalls(false));
    await resident();
    return expired() > earlier && (await probe(`${extender.metricsUrl}/readyz`)).status === 200;
  };
  await until('Berth has listed the pods again', relisted, LIMIT_MS);
  await resident();
  await extender.stop();
  const slowest = Math.max(...during);
  return [
    compare(
      'filter and prioritize at 150,000 pods, against 5,000',
      many.map((time, run) => [time, few[run]]),
      'ms',
      'at most',
      1.2,
    ),
    {
      label: '5,000 nodes and 150,000 pods',
      figures: `${Math.round(peak / MB)} MB resident at the peak of a relist`,
      target: 'at most 600 MB',
      met: peak <= 600 * MB,
    },
    {
      label: 'hooks during that relist',
      figures: `${during.length} rounds of four calls, median ${Math.round(median(during))} ms, slowest ${Math.round(slowest)} ms`,
      target: 'within kube-scheduler’s timeout of 10 s',
      met: slowest < 10_000,
    },
  ];
};

const COLLECT_ON_SIGNAL = ['--expose-gc', '--import', 'data:text/javascript,process.on("SIGUSR2", () => gc())'];

/** Of every 250 pods, 50 are GPU jobs, 40 are in groups, 10 are half a pair and the rest use no rule. */
function batch(round) {
  const kindOf = (n, index) => {
    if (index < 50) return { gpus: 1 };
    if (index < 90) return { labels: berth({ colocate: `g-${round}-${index >> 1}` }) };
    return index < 100 ? { labels: berth({ pair: `p-${round}-${n}`, role: 'client' }) } : {};
  };
  return numbered(250, (n, index) => pod(`soak-${round}-${n}`, kindOf(n, index)));
}

export const soak: Case = async (c, { nodeArgs }) => {
  c.kubelet.stop();
  await createAll(c, nodes('soak', 60, { gpus: 8 }).map(nodeManifest));
  const side = await berthSide(c, [...nodeArgs, ...COLLECT_ON_SIGNAL]);
  await side.start();
  const heaps = [];
  for (let round = 1; round <= 80; round++) {
    await createAll(c, batch(round));
    await until('the batch is bound', () => c.pods().filter(({ spec }) => spec.nodeName).length === 240);
    await removePods(c);
    if (round % 20 !== 0) continue;
    process.kill(side.extender.pid, 'SIGUSR2');
    await sleep(500);
    heaps.push((await side.extender.metric('berth_nodejs_heap_size_used_bytes')) / MB);
  }
  await side.stop();
  // The bounded caches have filled by the second reading.
  const figures = `${heaps.map((heap) => heap.toFixed(1)).join(', ')} MB of live heap after each 5,000`;
  return [
    {
      label: '20,000 pod lifetimes',
      figures,
      target: 'at most 5% more at the end than half-way',
      met: heaps[3] <= heaps[1] * 1.05,
    },
  ];
};
