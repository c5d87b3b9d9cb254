// When the evictor looks and acts, on a fake clock. The API server here is a stub.
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { slimNamespace } from '../../src/cache/objects.js';
import { Evictor } from '../../src/controller/evictor.js';
import type { Executor } from '../../src/controller/executor.js';
import { ApiError } from '../../src/kube/api.js';
import { describeAction, ofDeployment, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { ENABLED, scattered, waiter } from '../support/fragments.js';
import { berth, requiredTerm } from '../support/manifests.js';
import { probed } from '../support/probe.js';
import { runtimeOf } from '../support/runtime.js';
import { World, type PodState } from '../support/world.js';

const TICK_MS = 100;

afterEach(() => void jest.useRealTimers());

const follower = (state: PodState) =>
  ofDeployment('second', {
    annotations: berth({ 'required-during-execution': 'true' }),
    spec: {
      affinity: { podAffinity: requiredTerm({ app: 'first' }), podAntiAffinity: requiredTerm({ app: 'second' }) },
    },
    ...state,
  });

/** `second` is on node a, and belongs with `first` on node b. */
function splitPods() {
  const world = new World({ evictor: { grace: '2s' } }).addNodes({ name: 'a' }, { name: 'b' }, { name: 'c' });
  world.addPod('first', ofDeployment('first', { node: 'b' }));
  world.addPod('second', follower({ node: 'a', age: 60 }));
  return watch(world);
}

function watch(world: World, refusal?: Error) {
  jest.useFakeTimers({ now: world.now });

  const [evicted, state] = [[] as string[], { fresh: true }];
  const create = (path: string, { metadata }) => {
    if (refusal) return Promise.reject(refusal);
    if (path.endsWith('/eviction')) evicted.push(metadata.name);
    return Promise.resolve();
  };
  const leases = { read: () => Promise.resolve(undefined), swap: () => Promise.resolve() };
  const runtime = runtimeOf(world, {
    api: { create, list: () => Promise.resolve([]) },
    leases,
    isFresh: () => state.fresh,
  });
  const told: string[] = [];
  const perform = (actions) => Promise.resolve(told.push(...actions.map(describeAction)));
  const evictor = new Evictor(runtime, { perform } as unknown as Executor);
  setInterval(() => evictor.tick(), TICK_MS);
  const evictedAfter = async (ms: number) => (await jest.advanceTimersByTimeAsync(ms), [...evicted]);
  return { world, runtime, state, told, evictedAfter };
}

test('the sweep finds a cure that no event announces', async () => {
  const { world, evictedAfter } = splitPods();
  // Until its grace period is over, this pod's replacement is owed the only place.
  world.addPod('leaving', follower({ node: 'c', metadata: terminating(world, 5) }));
  expect(await evictedAfter(5000)).toEqual([]);
  expect(await evictedAfter(6000)).toEqual(['second']);
});

test('a pod that the cache still shows alive is not evicted again', async () => {
  const { evictedAfter } = splitPods();
  expect(await evictedAfter(2500)).toEqual(['second']);
  expect(await evictedAfter(60_000)).toEqual(['second']);
});

test('a stale view evicts nothing, and the grace starts again after it', async () => {
  const { state, evictedAfter } = splitPods();
  expect(await evictedAfter(1500)).toEqual([]);
  state.fresh = false;
  expect(await evictedAfter(30_000)).toEqual([]);
  state.fresh = true;
  expect(await evictedAfter(1500)).toEqual([]);
  expect(await evictedAfter(1000)).toEqual(['second']);
});

test('nothing is evicted while all nodes are lost, and the grace starts again afterwards', async () => {
  const { world, evictedAfter } = splitPods();
  const setAll = (ready: boolean) => ['a', 'b', 'c'].forEach((name) => world.setNodeReady(name, ready));
  expect(await evictedAfter(1500)).toEqual([]);
  setAll(false);
  expect(await evictedAfter(30_000)).toEqual([]);
  setAll(true);
  expect(await evictedAfter(1500)).toEqual([]);
  expect(await evictedAfter(1000)).toEqual(['second']);
});

test.each([
  new ApiError(429, 'The disruption budget secret-budget needs 1 healthy pod'),
  new ApiError(403, 'pods "secret-pod" is forbidden: change freeze'),
])("a waiter's Event leaves out the other namespace's names in: %s", async (refusal) => {
  const world = new World().addNodes({ name: 'gpu', gpus: 2 });
  world.addPod('secret-pod', { gpus: 1, node: 'gpu', metadata: { namespace: 'secret' } });
  world.addPod('waiter', { gpus: 1, spec: { priority: 9 }, status: UNSCHEDULABLE });
  const { told, evictedAfter } = watch(world, refusal);
  await evictedAfter(500);
  const own = told.filter((line) => line.startsWith('waiter')).join();
  expect(own).toMatch(/EvictionBlocked.*another namespace/);
  expect(own).not.toContain('secret');
});

test('a refused reclaim is counted as a reclaim', async () => {
  const world = new World().addNodes({ name: 'gpu', gpus: 1 });
  const labels = berth({ 'gpu-guarantee': '1' });
  world.cluster.namespaces.set(slimNamespace({ metadata: { name: 'test', uid: 'test', labels } }));
  const status = { phase: 'Running', startTime: new Date(world.now - 3_600_000).toISOString() };
  world.addPod('guest', { gpus: 1, node: 'gpu', metadata: { namespace: 'guests' }, status });
  world.addPod('owner', { gpus: 1, status: UNSCHEDULABLE });
  const { runtime, evictedAfter } = watch(world, new ApiError(429, 'The disruption budget needs 1 healthy pod'));
  const count = jest.spyOn(runtime.metrics.evictions, 'inc');
  await evictedAfter(500);
  expect(count.mock.calls).toEqual([[{ reason: 'reclaim', result: 'budget' }]]);
});

test('findings that can wait are judged when they are due, in turns, and in a small share of the time', async () => {
  const judged: string[] = [];
  const finding = (key: string, notBefore: number) => ({
    key,
    reason: 'test',
    pod,
    notBefore,
    *remedy() {
      judged.push(key);
      jest.setSystemTime(Date.now() + 100);
      yield;
      return {};
    },
  });
  function* balance() {
    yield;
    return [finding('a', 0), finding('b', 0), finding('late', world.now + 1500)];
  }
  const world = new World({}, [{ name: 'test', eviction: { finder: { kind: 'balance', find: balance } } }]);
  const pod = world.addPod('pod');
  const { evictedAfter } = watch(world);
  setInterval(() => world.addPod('pod'), TICK_MS);
  await evictedAfter(3800);
  expect(judged).toEqual(['a', 'b', 'late', 'a']);
});

describe('pods are moved to make room', () => {
  test('once the waiter has waited for defragment.after', async () => {
    const world = scattered();
    world.addPod('big', waiter({ age: 0 }));
    const { evictedAfter } = watch(world);
    expect(await evictedAfter(60_500)).toEqual([]);
    expect(await evictedAfter(600)).toEqual(['web-2', 'web-1']);
  });

  test('but not in a dry run', async () => {
    const { told, evictedAfter } = watch(scattered({ ...ENABLED, evictor: { dryRun: true } }));
    expect(await evictedAfter(500)).toEqual([]);
    expect(told).toEqual([2, 1].map((n) => expect.stringMatching(`^web-${n} WouldEvict: .* room for test/big`)));
  });

  test('and a search that found nothing is repeated only after a pause', async () => {
    const world = scattered(ENABLED, { spec: { priority: 1 } });
    const { evictedAfter } = watch(world);
    expect(await evictedAfter(500)).toEqual([]);
    scattered(ENABLED, {}, world);
    expect(await evictedAfter(29_000)).toEqual([]);
    expect(await evictedAfter(1000)).toHaveLength(2);
  });
});

describe('a fault with no cure is judged once, until a change that could help', () => {
  const NO_EVICT = { annotations: berth({ 'no-evict': 'true' }) };
  const labels = berth({ colocate: 'shop' });
  const member = (name: string, state: PodState) => ofDeployment(name, { cpu: 3, labels, ...state });
  const urgent = { gpus: 1, cpu: 3, spec: { priority: 9 }, status: UNSCHEDULABLE };
  const ballast = { node: 'b', cpu: 6, spec: { priority: 9 } };
  const done = { status: { phase: 'Succeeded' } };

  async function expectCure(pods: Record<string, PodState>, change: (world: World) => unknown, victim: string) {
    const { plugins, take } = probed();
    const world = new World({ evictor: { grace: '0s' } }, plugins);
    world.addNodes({ name: 'a', cpu: 4, gpus: 1 }, { name: 'b', cpu: 8, gpus: 1 }, { name: 'c', cpu: 1, gpus: 1 });
    for (const [name, state] of Object.entries(pods)) world.addPod(name, state);
    world.addPod('other', { node: 'c' });
    const { evictedAfter } = watch(world);
    expect([await evictedAfter(1000), take().looks > 0]).toEqual([[], true]);
    for (const note of ['x', 'y', 'z']) {
      world.addPod('other', { node: 'c', annotations: { note } });
      world.cluster.nodes.set({ ...world.cluster.nodes.get('b')! });
      world.addPod(note, { node: 'c', ...(note === 'y' && done) });
      expect([await evictedAfter(5000), take().looks]).toEqual([[], 0]);
    }
    change(world);
    expect(await evictedAfter(500)).toEqual([victim]);
  }

  const group = { db: member('db', { node: 'a' }), web: member('web', { status: UNSCHEDULABLE }), ballast };
  test.each([
    ['room is freed', {}, (world) => world.addPod('ballast', { ...ballast, ...done })],
    ['a pod begins to leave', {}, (world) => world.addPod('ballast', { ...ballast, metadata: terminating(world) })],
    ['a node is added', {}, (world) => world.addNodes({ name: 'd' })],
    [
      'a member becomes evictable',
      { db: member('db', { node: 'a', ...NO_EVICT }), ballast: done },
      (world) => world.addPod('db', group.db),
    ],
  ])('a group: %s', (_name, pods, change) => expectCure({ ...group, ...pods }, change, 'db'));

  const [onA, onB] = [
    { gpus: 1, node: 'a' },
    { gpus: 1, node: 'b' },
  ];
  const gang = { ...urgent, labels };
  const preemption = {
    'gang-1': gang,
    'gang-2': { ...gang, gpus: undefined },
    small: onA,
    low: onB,
  };
  test.each([
    ['room is freed beside a holder', { ballast }, (world) => world.addPod('ballast', { ...ballast, ...done })],
    ['a holder becomes evictable', { low: { ...onB, ...NO_EVICT } }, (world) => world.addPod('low', onB)],
    [
      'a member that fits nowhere is gone',
      { 'gang-3': { ...gang, gpus: undefined } },
      (world) => world.addPod('gang-3', { labels, ...done }),
    ],
  ])('a preemption: %s', (_name, pods, change) => expectCure({ ...preemption, ...pods }, change, 'low'));
});
