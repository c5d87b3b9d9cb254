import { afterEach, expect, jest, test } from '@jest/globals';
import { WAVE } from '../../src/api/timing.js';
import { nodes } from '../support/manifests.js';
import { startScheduler } from '../support/scheduler.js';

afterEach(() => void jest.useRealTimers());

/** So many GPU jobs wait, and kube-scheduler takes the youngest first. One has just been bound. */
async function start(jobs: number, state = {}, tls = {}) {
  const started = startScheduler(nodes('gpu', jobs + 100, { gpus: 8 }));
  const { world, runtime, scheduler, create, add, filter } = started;
  const swap = (name, _read, content) => Promise.resolve({ metadata: { name, resourceVersion: '1', ...content } });
  Object.assign(runtime, { leases: { swap }, config: { ...world.config, tls } });
  for (let n = 0; n < jobs; n++) add(`job-${n}`, { gpus: 1, age: n, ...state });
  const [refusals, closed] = [[], new AbortController()];
  let next = 0;
  const bind = async (count: number) => {
    for (const end = next + count; next < end; next++) {
      const pod = world.cluster.pods.get(`job-${next}`);
      const [passed] = await filter(pod.name);
      const node = world.cluster.nodeOf(pod.uid) ?? passed;
      scheduler.bind({ ...pod, node }, closed.signal).catch(({ message }) => refusals.push(message));
      await jest.advanceTimersByTimeAsync(0);
    }
  };
  await bind(1);
  expect(create).toHaveBeenCalledTimes(1);
  return { ...started, closed, bind, refusals, bound: () => create.mock.calls.length - 1 };
}

test.each([
  [200, 200],
  [1000, 500],
])('in a backlog of %i, bind calls are gathered for %i ms', async (jobs, ms) => {
  const { bind, bound } = await start(jobs);
  await bind(3);
  await jest.advanceTimersByTimeAsync(ms - 1);
  expect(bound()).toBe(0);
  await jest.advanceTimersByTimeAsync(1);
  expect(bound()).toBe(3);
});

test('a full wave goes at once, and the next has its own time', async () => {
  const { bind, bound } = await start(200);
  await bind(WAVE.mostCalls - 1);
  await jest.advanceTimersByTimeAsync(150);
  await bind(2);
  await jest.advanceTimersByTimeAsync(199);
  expect(bound()).toBe(WAVE.mostCalls);
  await jest.advanceTimersByTimeAsync(1);
  expect(bound()).toBe(WAVE.mostCalls + 1);
});

test('a call that comes long after the last does not wait', async () => {
  const { bind, bound } = await start(200);
  await jest.advanceTimersByTimeAsync(201);
  await bind(1);
  expect(bound()).toBe(1);
});

const SPREAD = [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' }];

test.each([
  ['in a short backlog', WAVE.leastBacklog - 1, {}, {}],
  ['where the next pod waits to learn which node was chosen', 200, { spec: { topologySpreadConstraints: SPREAD } }, {}],
  ['over TLS', 200, {}, { certFile: 'berth.crt' }],
])('no call waits %s', async (_name, jobs, state, tls) => {
  const { bind, bound } = await start(jobs, state, tls);
  await bind(3);
  expect(bound()).toBe(3);
});

test('a job whose slot is taken during the wait is refused, and the rest of its wave is bound', async () => {
  const { world, bind, bound, refusals } = await start(200);
  await bind(3);
  world.addPod('foreign', { gpus: 1, node: world.cluster.nodeOf('job-2') });
  await jest.advanceTimersByTimeAsync(200);
  expect([bound(), refusals]).toEqual([2, [expect.stringContaining('a free GPU slot')]]);
});

test.each([
  ['kube-scheduler stopped waiting', 'closed'],
  ['Berth is stopping', 'stopping'],
])('a wave binds nothing and keeps no node once %s', async (reason, event) => {
  const started = await start(200);
  const { world, bind, bound, refusals } = started;
  await bind(2);
  started[event].abort();
  await jest.advanceTimersByTimeAsync(200);
  expect([bound(), refusals, world.cluster.nodeOf('job-1')]).toEqual([0, [reason, reason], undefined]);
});

test('a repeated rejection is not held for a pod that waits for its wave', async () => {
  const { add, filter, bind } = await start(200);
  add('parked', { gpus: 1, age: 500 });
  expect(await filter('parked', ['gpu-1'])).toContain('a free GPU slot');
  await bind(1);
  const answered = jest.fn();
  void filter('parked', ['gpu-1']).then(answered);
  await jest.advanceTimersByTimeAsync(0);
  expect(answered).toHaveBeenCalledWith(expect.stringContaining('a free GPU slot'));
});
