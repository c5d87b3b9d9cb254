// What a burst of pods costs, counted and not timed.
import { afterEach, expect, jest, test } from '@jest/globals';
import { QUICK } from '../../src/planner/planner.js';
import { Plenty } from '../../src/scheduling/plenty.js';
import { CATCH_UP_MS, GROUPS_WAITING, WALK_MS } from '../../src/api/timing.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { startScheduler as start } from '../support/scheduler.js';

afterEach(() => void jest.useRealTimers());

const GPU = { gpus: 1 };
const range = (count) => Array.from({ length: count }, (_, n) => n);

test('a backlog is planned once, and each job gets a node of its sample whatever the order in which they come', async () => {
  const fleet = nodes('gpu', 200, { gpus: 8 });
  const { add, filter, take } = start(fleet);
  for (const n of range(200)) add(`job-${n}`, { ...GPU, age: 200 - n });
  const free = new Set(fleet.map(({ name }) => name));
  for (const n of range(200).reverse()) {
    const sample = [...free].slice(0, 3);
    const [node] = await filter(`job-${n}`, sample);
    expect([sample.includes(node), free.delete(node)]).toEqual([true, true]);
  }
  expect(take().asks).toBeLessThan(200 * 10);
});

test('while slots are plentiful, no node is kept for the jobs ahead', async () => {
  const { world, add, filter } = start(nodes('gpu', 200, { gpus: 8 }));
  for (const n of range(50)) add(`job-${n}`, { ...GPU, age: 50 - n });
  add('choosy', { ...GPU, age: 60, on: 'gpu-1' });
  expect(await filter('job-49', ['gpu-1', 'gpu-2'])).toEqual(['gpu-2']);
  const planned = [...world.cluster.pods.values()].filter(({ uid }) => world.cluster.nodeOf(uid) !== undefined);
  expect(planned.map(({ name }) => name).sort()).toEqual(['choosy', 'job-49']);
});

test('the order counts again as soon as the spare nodes are gone', async () => {
  const { add, filter } = start(nodes('gpu', 5, { gpus: 8 }));
  for (const n of range(3)) add(`job-${n}`, { ...GPU, age: 9 - n });
  expect(await filter('job-2', ['gpu-1'])).toEqual(['gpu-1']);
  for (const n of [2, 3, 4]) add(`foreign-${n}`, { ...GPU, node: `gpu-${n}` });
  expect(await filter('job-1')).toContain('a free GPU slot');
  expect(await filter('job-0')).toEqual(['gpu-5']);
});

test('while slots are plentiful, a call walks the queue only after a job has come that needs a plan', async () => {
  const queueSort = jest.fn((pods) => pods);
  const { add, filter } = start(nodes('gpu', 200, { gpus: 8 }), [{ name: 'walks', queueSort }]);
  for (const n of range(50)) add(`job-${n}`, { ...GPU, age: 50 - n });
  for (const n of range(40)) expect(await filter(`job-${49 - n}`, [`gpu-${n + 10}`])).toEqual([`gpu-${n + 10}`]);
  expect(queueSort).not.toHaveBeenCalled();
  add('choosy', { ...GPU, age: 60, on: 'gpu-1' });
  expect(await filter('job-9', ['gpu-1', 'gpu-2'])).toEqual(['gpu-2']);
});

test('a job that was sure of a node gets its plan once the nodes that fit it are few, however many others are free', async () => {
  const { world, add, filter } = start([...nodes('large', 5, { gpus: 8 }), ...nodes('small', 50, { gpus: 1 })]);
  add('wide', { gpus: 8, age: 9 });
  for (const n of range(2)) add(`job-${n}`, GPU);
  expect(await filter('job-0', ['large-1'])).toEqual(['large-1']);
  for (const n of [2, 3, 4]) add(`foreign-${n}`, { ...GPU, node: `large-${n}` });
  expect(await filter('job-1', ['large-5', 'small-1'])).toEqual(['small-1']);
  const wide = [...world.cluster.pods.values()].find(({ name }) => name === 'wide');
  expect(world.cluster.nodeOf(wide.uid)).toBe('large-5');
});

test('a job takes the smallest free node of its offer, and only the best are filtered', async () => {
  const { add, filter, take } = start([...nodes('large', 200, { gpus: 8 }), ...nodes('small', 3, { gpus: 4 })]);
  for (const n of [1, 2]) add(`foreign-${n}`, { ...GPU, node: `small-${n}` });
  add('first', GPU);
  expect(await filter('first')).toEqual(['small-3']);
  add('second', GPU);
  expect(await filter('second')).toEqual(['large-1']);
  expect(take().looks).toBeLessThan(10);
});

test.each([
  ['no other pods', 1, 0, {}],
  ['a backlog', 10, 300, {}],
  ['gated pods', 1, 300, { spec: { schedulingGates: [{ name: 'example.com/quota' }] } }],
])('behind %s, a member that is late is worth a write after %i s', async (_name, seconds, others, state) => {
  const { world, scheduler, add, filter, patch } = start(nodes('node', 2));
  for (const n of range(others)) add(`other-${n}`, state);
  for (const name of ['early', 'late', 'third']) add(name, { labels: berth({ colocate: 'g' }) });
  const [node] = await filter('early');
  const pod = [...world.cluster.pods.values()].find(({ name }) => name === 'early');
  scheduler.bind({ ...pod, node }, new AbortController().signal).catch(() => undefined);
  await jest.advanceTimersByTimeAsync(seconds * 1000 - 100);
  expect(patch).not.toHaveBeenCalled();
  await jest.advanceTimersByTimeAsync(1500);
  expect(JSON.stringify(patch.mock.calls)).toContain('is waiting for late to get one too');
});

test('a call waits for the nomination of its partner, until several groups wait for theirs', async () => {
  const { add, filter, patch } = start(nodes('node', 100));
  const groups = range(GROUPS_WAITING + 1);
  for (const n of groups)
    for (const role of ['web', 'cache']) add(`${role}-${n}`, { labels: berth({ colocate: `g${n}` }) });
  const waited = [];
  for (const n of groups) {
    const answered = jest.fn();
    const answer = filter(`web-${n}`).finally(answered);
    await jest.advanceTimersByTimeAsync(CATCH_UP_MS / 2);
    waited.push(answered.mock.calls.length === 0);
    await jest.advanceTimersByTimeAsync(CATCH_UP_MS);
    expect(await answer).toEqual([expect.stringMatching(/^node-/)]);
    expect(patch.mock.lastCall[0]).toContain(`/pods/cache-${n}/status`);
  }
  expect(waited).toEqual([...Array(GROUPS_WAITING).fill(true), false]);
});

test('a queue that is slow to walk is still planned in a few walks', async () => {
  const queueSort = jest.fn(function* (pods) {
    jest.advanceTimersByTime(2 * WALK_MS);
    yield* pods;
  });
  const { add, filter } = start(nodes('gpu', 2, { gpus: 8 }), [{ name: 'slow', queueSort }]);
  for (const n of range(200)) add(`large-${n}`, { gpus: 16, age: 9 });
  add('small', GPU);
  expect(await filter('small', ['gpu-1'])).toEqual(['gpu-1']);
  expect(queueSort.mock.calls.length).toBeLessThan(3);
});

test('many kinds of jobs that fit no node cut the counting of free nodes short', () => {
  const { world, add, take } = start(nodes('gpu', 1000, { gpus: 8 }));
  for (const n of range(100)) add(`large-${n}`, { gpus: 16 + n });
  const isSure = new Plenty(world.cluster).sureIn(world.view);
  expect(world.cluster.queued.items.filter(isSure)).toEqual([]);
  expect(take().looks).toBeLessThan(QUICK / 2);
});

test.each([
  [0, true],
  [3, false],
])('with %i of 4 nodes in its pool taken, whether a job is sure of one is %s', (taken, expected) => {
  const pool = nodes('pool', 4, { gpus: 8, labels: { pool: 'small' } });
  const { world, add, take } = start([...nodes('gpu', 200, { gpus: 8 }), ...pool]);
  for (const n of range(taken)) add(`holder-${n}`, { ...GPU, node: `pool-${n + 1}` });
  add('job', { ...GPU, spec: { nodeSelector: { pool: 'small' } } });
  expect(world.cluster.queued.items.map(new Plenty(world.cluster).sureIn(world.view))).toEqual([expected]);
  expect(take().looks).toBe(4);
});

test('alike jobs of many namespaces share one count of the free nodes', () => {
  const { world, add, take } = start(nodes('gpu', 100, { gpus: 8 }));
  for (const n of range(20)) add(`job-${n}`, { ...GPU, metadata: { namespace: `team-${n}` } });
  expect(world.cluster.queued.items.filter(new Plenty(world.cluster).sureIn(world.view))).toHaveLength(20);
  expect(take().looks).toBe(100);
});

test('an anti-affinity against the jobs of one namespace leaves those of another sure of a node', () => {
  const { world, add } = start(nodes('gpu', 10, { gpus: 8, labels: { zone: 'a' } }));
  const labels = { app: 'train' };
  const podAntiAffinity = requiredTerm(labels, 'zone');
  add('repels', { metadata: { namespace: 'near' }, node: 'gpu-1', spec: { affinity: { podAntiAffinity } } });
  for (const namespace of ['far', 'near']) add(namespace, { ...GPU, metadata: { namespace }, labels });
  const sure = world.cluster.queued.items.filter(new Plenty(world.cluster).sureIn(world.view));
  expect(sure.map(({ name }) => name)).toEqual(['far']);
});
