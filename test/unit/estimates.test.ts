import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimNamespace } from '../../src/cache/objects.js';
import { finish } from '../../src/framework/work.js';
import { estimateStarts } from '../../src/queue/estimates.js';
import { statusJson, statusOf } from '../../src/report/status.js';
import { ofDeployment } from '../support/findings.js';
import { berth, nodes } from '../support/manifests.js';
import { QueueSimulation } from '../support/queue-simulation.js';
import { World } from '../support/world.js';

const gpuWorld = (count: number) => new World().addNodes(nodes('gpu', count, { gpus: 1 }));
const ago = ({ now }: World, seconds: number) => new Date(now - seconds * 1000).toISOString();
const deadline = (seconds: number) => ({ spec: { activeDeadlineSeconds: seconds } });
const ofJob = (name: string) => ({
  metadata: { ownerReferences: [{ kind: 'Job', name, uid: name, controller: true }] },
});

function running(world: World, name: string, node: string, seconds: number, more = {}) {
  return world.addPod(name, { gpus: 1, node, status: { startTime: ago(world, seconds) }, ...more });
}

function ended(world: World, name: string, job: string, seconds: number, phase = 'Succeeded') {
  const containerStatuses = [{ name: 'main', state: { terminated: { exitCode: 0, finishedAt: ago(world, 0) } } }];
  const status = { phase, startTime: ago(world, seconds), containerStatuses };
  world.addPod(name, { gpus: 1, node: 'gpu-1', status, ...ofJob(job) });
}

/** Seconds until each pod starts. */
function waits(world: World) {
  const starts = finish(estimateStarts(world.view));
  return Object.fromEntries([...starts].map(([uid, at]) => [uid, (at - world.now) / 1000]));
}

test('deadlines add up along the queue, until a job has none', () => {
  const world = gpuWorld(1);
  running(world, 'holder', 'gpu-1', 100, deadline(700));
  world.addPod('a', { gpus: 1, ...deadline(60) });
  world.addPod('b', { gpus: 1 });
  world.addPod('c', { gpus: 1, ...deadline(60) });
  expect(waits(world)).toEqual({ a: 600, b: 660 });
  const { queue } = statusJson(statusOf(world.view, { gaps: new Map(), namespace: undefined }));
  expect(queue.map((row) => row.estimatedStart)).toEqual(['2030-01-01T00:10:00Z', '2030-01-01T00:11:00Z', undefined]);
});

test("the median of a CronJob's successful runs counts, where it is shorter than the deadline", () => {
  const world = gpuWorld(1);
  for (const [n, seconds] of [100, 200, 900].entries()) ended(world, `old-${n}`, `nightly-3155760${n}`, seconds);
  ended(world, 'crashed', 'nightly-31557604', 1, 'Failed');
  ended(world, 'unrelated', 'nightly-2', 1);
  world.addPod('waiter', { gpus: 1 });
  const after = (seconds: number, more = {}) => {
    running(world, 'holder', 'gpu-1', seconds, { ...ofJob('nightly-31557605'), ...more });
    return waits(world).waiter;
  };
  expect([after(50), after(50, deadline(3600)), after(50, deadline(80))]).toEqual([150, 150, 30]);
  // It has outlasted two runs, then is just late, then has outlasted all.
  expect([after(400), after(902), after(2000), after(2000, deadline(3600))]).toEqual([500, 0, undefined, 1600]);
});

test('a holder of unknown length makes the start unknown, but only for those who could use its node', () => {
  const world = gpuWorld(2);
  running(world, 'known', 'gpu-1', 0, deadline(600));
  running(world, 'open-ended', 'gpu-2', 0);
  world.addPod('a-picky', { gpus: 1, on: 'gpu-1', ...deadline(60) });
  world.addPod('b-any', { gpus: 1 });
  expect(waits(world)).toEqual({ 'a-picky': 600 });
  // A Deployment's pod is not expected to end.
  running(world, 'open-ended', 'gpu-2', 0, ofDeployment('model'));
  expect(waits(world)).toEqual({ 'a-picky': 600, 'b-any': 660 });
});

test('a job that fits no node has no estimate and delays nobody, and a group starts together', () => {
  const world = new World().addNodes({ name: 'gpu-1', gpus: 2, labels: berth({ 'gpu-slots': '2' }) });
  running(world, 'short', 'gpu-1', 0, deadline(100));
  running(world, 'long', 'gpu-1', 0, deadline(300));
  world.addPod('a-huge', { gpus: 9 });
  for (const name of ['b', 'c']) world.addPod(name, { gpus: 1, labels: berth({ colocate: 'run' }) });
  expect(waits(world)).toEqual({ b: 300, c: 300 });
});

test('in a replayed queue whose runs vary by a tenth, the median error is under 10% of the wait', () => {
  const job = fc.record({ kind: fc.nat(3), jitter: fc.integer({ min: 90, max: 110 }), priority: fc.nat(1) });
  const queue = fc.array(fc.noBias(job), { minLength: 40, maxLength: 40 });
  fc.assert(
    fc.property(fc.integer({ min: 2, max: 6 }), queue, (slots, jobs) => {
      const world = gpuWorld(slots);
      const usual = [120, 300, 900, 3600];
      for (const [kind, seconds] of usual.entries())
        for (const factor of [0.93, 1.02, 1.08]) ended(world, `old-${kind}-${factor}`, `job-${kind}`, seconds * factor);
      const waiting = new Map(jobs.map((each, n) => [`pod-${n}`, each]));
      for (const [name, { kind, priority }] of waiting)
        world.addPod(name, { gpus: 1, spec: { priority }, ...ofJob(`job-${kind}`) });
      const [began, estimates] = [world.now, waits(world)];

      // The replay asks the filter that kube-scheduler calls.
      const [ends, errors] = [[], []];
      while (waiting.size > 0) {
        for (const [name, { kind, jitter }] of waiting) {
          const allowed = world.filter(name);
          if (typeof allowed === 'string') continue;
          waiting.delete(name);
          ends.push({ pod: running(world, name, allowed[0], 0), at: world.now + usual[kind] * jitter * 10 });
          const wait = (world.now - began) / 1000;
          if (wait > 0) errors.push(Math.abs(estimates[name] - wait) / wait);
        }
        const next = ends.sort((a, b) => a.at - b.at).shift();
        world.now = next.at;
        world.cluster.pods.remove(next.pod);
      }
      expect(errors).not.toContain(NaN);
      expect(errors.sort((a, b) => a - b)[errors.length >> 1]).toBeLessThan(0.1);
    }),
    { seed: 1, numRuns: 10 },
  );
});

test.each([
  ['gangs that get reservations', 6, [1, 1, 1, 4], {}, {}],
  ['a cap', 6, [1, 2], {}, { 'gpu-max-slots': '2' }],
  ['fair shares', 6, [1], { order: 'fair' }, { 'gpu-weight': '3' }],
  ['fair shares of one slot', 1, [1], { order: 'fair' }, { 'gpu-weight': '3' }],
  ['fair shares and gangs', 6, [1, 1, 1, 4], { order: 'fair' }, { 'gpu-weight': '3' }],
])('the median error is under a tenth of the wait with %s', (_name, slots, sizes, gpu, terms) => {
  const job = fc.record({
    namespace: fc.constantFrom('a', 'b', 'c'),
    size: fc.constantFrom(...sizes),
    seconds: fc.constantFrom(120, 300, 420, 900),
  });
  const queues = fc.sample(fc.noBias(fc.array(job, { minLength: 30, maxLength: 30 })), { seed: 1, numRuns: 4 });
  const errors = queues.flatMap((jobs) => {
    const world = new QueueSimulation({ gpu }).addNodes(nodes('gpu', slots, { gpus: 1 }));
    world.cluster.namespaces.set(slimNamespace({ metadata: { name: 'a', uid: 'a', labels: berth(terms) } }));
    for (const [n, each] of jobs.entries()) world.submit({ ...each, name: `job-${n + 10}`, deadline: each.seconds });
    world.tick(0);
    const estimates = waits(world);
    while (world.starts.size < jobs.length && world.elapsed < 30 * 900) world.tick(60);
    expect(world.starts.size).toBe(jobs.length);
    return [...world.starts].flatMap(([name, [wait]]) =>
      wait > 0 ? Math.abs(estimates[`${name}-0`] - wait) / wait : [],
    );
  });
  expect(errors).not.toContain(NaN);
  expect(errors.sort((a, b) => a - b)[errors.length >> 1]).toBeLessThan(0.1);
});

test('under a cap, a job of unknown length in the same namespace makes the start unknown', () => {
  const world = gpuWorld(20);
  const labels = berth({ 'gpu-max-slots': '2' });
  world.cluster.namespaces.set(slimNamespace({ metadata: { name: 'test', uid: 'test', labels } }));
  running(world, 'first', 'gpu-1', 0, deadline(600));
  running(world, 'second', 'gpu-2', 0, deadline(300));
  world.addPod('waiter', { gpus: 1 });
  expect(waits(world)).toEqual({ waiter: 300 });
  running(world, 'second', 'gpu-2', 0);
  expect(waits(world)).toEqual({});
});
