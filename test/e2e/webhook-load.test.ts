// The webhook in a burst, in a flood, and when it is down.
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { dirname } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { inParallel } from '../../src/sandbox/wait.js';
import { dryRun, hasQueueGate, review, STOCK, webhookMetric } from '../support/admission.js';
import { Cluster } from '../support/cluster.js';
import { readRepo } from '../support/deploy.js';
import { berth, job, nodes, pod, requiredTerm, until } from '../support/harness.js';
import { output } from '../support/tools.js';
import { MINOR } from '../support/minor.js';

const policies = [{ name: 'web', selector: { matchLabels: { tier: 'web' } }, labels: { team: 'a' } }];
const c = new Cluster({ webhook: true, nodes: nodes('gpu', 2, { gpus: 8 }), config: { admission: { policies } } });

// Unlike `useCluster`, this cleans up before each test, which saves deleting the 2,000 pods of the last one.
beforeAll(() => c.start());
beforeEach(() => c.reset().then(() => c.prepare()));
afterAll(() => c.stop());

const GPU = { gpus: 1 };
const FLOOD = 50_000;
const range = (count: number) => Array.from({ length: count }, (_, n) => String(n).padStart(3, '0'));
const running = () => c.pods().filter(({ status }) => status.phase === 'Running');

/** The names of the pods that had the gate when they were created. */
function observeGates(): Set<string> {
  const gated = new Set<string>();
  c.onPod((seen, _change, before) => {
    if (!before && hasQueueGate(seen)) gated.add(seen.metadata.name);
  });
  return gated;
}

test('a short queue has no gate, and the jobs that make it deep get one and keep their order', async () => {
  const gated = observeGates();
  const names = range(30).map((n) => `job-${n}`);
  for (const name of names) {
    await c.create(pod(name, GPU));
    await until(`${name} is placed or waits`, () => c.nodeOf(name) ?? c.whyPending(name));
  }
  // Two hold the slots, and twenty wait.
  expect([...gated]).toEqual(names.slice(22));

  const apart = { affinity: { podAntiAffinity: requiredTerm({ a: 'b' }) } };
  const exempt = [{ ...GPU, spec: apart }, { ...GPU, spec: { nodeName: 'gpu-1' } }, {}];
  for (const options of exempt) expect(hasQueueGate(await dryRun(c, pod('new', options)))).toBe(false);

  for (const [index, name] of names.slice(0, -2).entries()) {
    await until(`${name} runs`, () => c.pod(name).status.phase === 'Running');
    await c.kubelet.finish(name);
    await until(`${names[index + 2]} is next`, () => c.nodeOf(names[index + 2]));
  }
});

test('a gang that needs more nodes loses its gates, so that an autoscaler sees it whole', async () => {
  const gated = observeGates();
  const size = { ...GPU, annotations: berth({ 'gang-size': '30' }) };
  await c.create(job('gang', size, { completions: 30, parallelism: 30 }));
  await until('all wait', () => c.pods().length === 30);
  expect([gated.size, running().length]).toEqual([30, 0]);
  await until('no gate is left', () => !c.pods().some(hasQueueGate));
  await c.addNodes(nodes('added', 28, { gpus: 8 }));
  await until('all run', () => running().length === 30);
});

test('with gpu.autoscale, 100 waiters stay ungated and unnominated as the queue moves', async () => {
  await c.configure({ gpu: { autoscale: true } });
  await c.createAll(range(130).map((n) => pod(`job-${n}`, GPU)));
  // An autoscaler runs the filters itself. An older kube-scheduler does not try a pod again just because a node was taken.
  const reason = MINOR >= 34 ? /anti-affinity/ : /anti-affinity|a free GPU slot/;
  const visible = () =>
    c
      .pods()
      .filter(({ spec, status }) => spec.affinity?.podAntiAffinity && !status.nominatedNodeName)
      .filter(({ metadata }) => reason.test(c.whyPending(metadata.name)));
  const gated = () => c.pods().filter(hasQueueGate).length;
  await until('two run, and 100 can be seen', () => running().length === 2 && visible().length >= 100);
  expect(gated()).toBeGreaterThan(0);

  await c.addNodes(nodes('added', 20, { gpus: 8 }));
  await until('the new nodes are used, and 100 can be seen', () => running().length === 22 && visible().length >= 100);
});

test('while Berth hangs or is gone, pods are created as they are, within the timeout of 2 s', async () => {
  const admit = async () => {
    const started = performance.now();
    const { metadata } = await dryRun(c, pod('web', { labels: { tier: 'web' }, spec: STOCK }));
    return { team: metadata.labels.team, seconds: Math.round((performance.now() - started) / 1000) };
  };
  expect((await admit()).team).toBe('a');
  c.berth.pause();
  expect(await admit()).toEqual({ team: undefined, seconds: 2 });
  await c.berth.kill();
  expect(await admit()).toEqual({ team: undefined, seconds: 0 });
});

test("the manual's command lifts the gates that Berth has left, and no other", async () => {
  await c.berth.kill();
  const gates = (...names: string[]) => ({ spec: { schedulingGates: names.map((name) => ({ name })) } });
  await c.createAll([
    pod('a', gates('berth.scheduler/queue')),
    pod('b', gates('own', 'berth.scheduler/queue')),
    pod('c'),
  ]);
  const [script] = /^kubectl get pods -A .*?done$/ms.exec(readRepo('docs/webhook.md')) ?? [];
  const PATH = `${dirname(c.plane.binaries.kubectl)}:${process.env.PATH}`;
  const env = { PATH, KUBECONFIG: c.kubeconfig(), KUBECACHEDIR: `${c.plane.workspace.root}/kubectl-cache` };
  await output('sh', ['-ec', script], { env });
  expect((await c.list('Pod')).map(({ spec }) => spec.schedulingGates)).toEqual([
    undefined,
    [{ name: 'own' }],
    undefined,
  ]);
});

test('jobs are placed all through a flood of calls', async () => {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(c.plane.certFile) });
  const env = range(200).map((n) => ({ name: `V${n}`, value: 'x'.repeat(100) }));
  const large = pod('large', { ...GPU, container: { env } });
  let [answered, placed] = [0, false];
  const call = async () => {
    if (!placed && (await review(c.berth.admissionUrl, large, { agent })) === 200) answered++;
  };
  const flood = inParallel(range(FLOOD), call, 200);
  try {
    await until('the flood has begun', () => answered > 200);
    for (const n of range(10)) {
      await c.create(pod(`job-${n}`, { ...GPU, seconds: 0 }));
      await until(`job-${n} is placed`, () => c.nodeOf(`job-${n}`), 5000);
    }
    expect(answered).toBeLessThan(FLOOD);
  } finally {
    placed = true;
    await flood;
    agent.destroy();
  }
});

test('in a burst of 2,000, all but the first few get the gate', async () => {
  const gated = observeGates();
  const timeouts = () => webhookMetric(c, 'fail_open_count');
  const before = await timeouts();
  await c.create(job('sweep', GPU, { completions: 2000, parallelism: 2000 }));
  await until('all are created, and two run', () => c.pods().length === 2000 && running().length === 2, 100_000);
  // On an overloaded machine, some of a batch of 500 calls take the API server over 2 s.
  expect(gated.size + (await timeouts()) - before).toBeGreaterThanOrEqual(1950);
  expect(gated.size).toBeGreaterThan(1500);
}, 240_000);
