// When the evictor looks and acts, on a fake clock. The API server here is a stub.
import { afterEach, expect, jest, test } from '@jest/globals';
import { Evictor } from '../../src/controller/evictor.js';
import type { Executor } from '../../src/controller/executor.js';
import { ofDeployment, terminating } from '../support/findings.js';
import { berth, requiredTerm } from '../support/manifests.js';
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
  jest.useFakeTimers({ now: world.now });

  const [evicted, state] = [[] as string[], { fresh: true }];
  const create = (path: string, { metadata }) => {
    if (path.endsWith('/eviction')) evicted.push(metadata.name);
    return Promise.resolve();
  };
  const leases = { read: () => Promise.resolve(undefined), swap: () => Promise.resolve() };
  const runtime = runtimeOf(world, { api: { create }, leases, isFresh: () => state.fresh });
  const evictor = new Evictor(runtime, { perform: () => Promise.resolve() } as unknown as Executor);
  setInterval(() => evictor.tick(), TICK_MS);
  const evictedAfter = async (ms: number) => (await jest.advanceTimersByTimeAsync(ms), [...evicted]);
  return { world, state, evictedAfter };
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
