import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { slimNamespace } from '../../src/cache/objects.js';
import { MOST_PLACES, slimQueueLease } from '../../src/cache/published-queue.js';
import { Publisher } from '../../src/controller/publisher.js';
import { ApiError } from '../../src/kube/api.js';
import { nodes } from '../support/manifests.js';
import { runtimeOf } from '../support/runtime.js';
import { World } from '../support/world.js';

const GATE = { schedulingGates: [{ name: 'berth.scheduler/queue' }] };
const realTimeout = setTimeout;

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function addNamespace(world, name, metadata = {}) {
  world.cluster.namespaces.set(slimNamespace({ metadata: { name, uid: name, ...metadata } }));
  return { metadata: { namespace: name } };
}

/** One slot, whose holder has ten minutes left. */
function setUp(isLeader = () => true, config = {}) {
  const world = new World(config).addNodes({ name: 'gpu', gpus: 1 });
  addNamespace(world, 'test');
  jest.setSystemTime(world.now);
  world.addPod('holder', {
    gpus: 1,
    node: 'gpu',
    spec: { activeDeadlineSeconds: 600 },
    status: { startTime: new Date(world.now).toISOString() },
  });
  const [leases, events, writes] = [new Map(), [], []];
  const api = {
    create: async (_path, event) => writes.push('Event') && events.push(event),
    list: async () => [...leases.values()],
    find: async () => undefined,
    async request(_method, path, { metadata }) {
      const [, namespace] = /namespaces\/([^/]+)/.exec(path);
      if (namespace === 'refusing') throw new ApiError(403, 'exceeded quota');
      writes.push(namespace);
      leases.set(namespace, { metadata: { ...metadata, namespace } });
    },
  };
  const publisher = new Publisher(runtimeOf(world, { api, isLeader }));
  const pass = async (seconds: number) => {
    for (let second = 0; second < seconds; second += 5) {
      publisher.tick();
      await jest.advanceTimersByTimeAsync(5000);
      await new Promise((resolve) => realTimeout(resolve));
    }
  };
  return { world, events, writes, pass, leases, queue: (namespace = 'test') => slimQueueLease(leases.get(namespace)) };
}

test('a quiet cluster causes no writes, and a change causes one', async () => {
  const { world, writes, pass, queue } = setUp();
  world.addPod('a', { gpus: 1, spec: GATE });
  await pass(10);
  expect(writes.splice(0)).toEqual(['test', 'Event']);
  expect(queue().placeOf('a', Date.now())).toEqual({ position: 1, start: world.now + 600_000 });
  await pass(300);
  world.addNodes({ name: 'no-gpu' });
  await pass(10);
  expect(writes).toEqual([]);
  world.addPod('b', { gpus: 1 });
  await pass(10);
  expect(writes.splice(0)).toEqual(['test']);

  // The holder outlasts its deadline. Readers see for themselves that the estimate is void.
  await pass(600);
  expect(writes).toEqual([]);
  expect(queue().placeOf('a', Date.now())).toEqual({ position: 1, start: undefined });
});

test('a gated pod is told its cause once, and that it fits no node', async () => {
  const { world, events, pass } = setUp();
  world.addPod('fits', { gpus: 1, spec: GATE });
  world.addPod('huge', { gpus: 9, spec: GATE });
  await pass(10);
  world.addPod('another', { gpus: 1 });
  await pass(10);
  expect(events.map(({ involvedObject, message }) => `${involvedObject.name}: ${message}`)).toEqual([
    expect.stringMatching(/^fits: .*waiting for a free GPU slot$/),
    expect.stringMatching(/^huge: .*No node could take it even when empty/),
  ]);
});

test('only the leader writes', async () => {
  let leads = false;
  const { world, writes, pass } = setUp(() => leads);
  world.addPod('a', { gpus: 1 });
  await pass(10);
  expect(writes).toEqual([]);
  leads = true;
  await pass(10);
  expect(writes).toEqual(['test']);
});

test('a namespace is told only its own places, and is written to only while it has waiters', async () => {
  const { world, writes, pass, queue } = setUp();
  const [other, idle] = ['other', 'idle'].map((name) => addNamespace(world, name));
  world.addPod('lost', { gpus: 1, age: 9, ...addNamespace(world, 'refusing') });
  world.addPod('late', { gpus: 1, age: 8, ...addNamespace(world, 'leaving', { deletionTimestamp: 'now' }) });
  const theirs = world.addPod('theirs', { gpus: 1, age: 7, ...other });
  world.addPod('mine', { gpus: 1 });
  await pass(10);
  world.addPod('plain', idle);
  await pass(10);
  expect(writes.splice(0)).toEqual(['test', 'other', 'idle']);
  expect(['theirs', 'mine'].map((uid) => queue().placeOf(uid, Date.now())?.position)).toEqual([undefined, 4]);
  world.cluster.pods.remove(theirs);
  await pass(10);
  expect(writes.splice(0)).toEqual(['test', 'other']);
  world.addPod('more', { gpus: 1 });
  await pass(10);
  expect(writes).toEqual(['test']);
  expect([queue().length, queue('other').length]).toEqual([4, undefined]);
});

test('a queue of many namespaces costs at most ten writes a second', async () => {
  const { world, writes, pass } = setUp();
  for (let n = 0; n < 200; n++) world.addPod(`pod-${n}`, { gpus: 1, ...addNamespace(world, `team-${n}`) });
  await pass(5);
  writes.length = 0;
  for (let n = 0; n < 12; n++) {
    world.addPod(`more-${n}`, { gpus: 1 });
    await pass(5);
  }
  expect(writes.length).toBeGreaterThan(200);
  expect(writes.length / 60).toBeLessThanOrEqual(10.1);
});

test('nothing is published without the role that would own it', async () => {
  const { world, writes, pass } = setUp(() => true, { ownerServiceAccount: 'berth' });
  world.addPod('a', { gpus: 1, spec: GATE });
  await pass(10);
  expect(writes).toEqual(['Event']);
});

test("a namespace's deep queue fits in one Lease", async () => {
  const { world, pass, queue, leases } = setUp();
  const spec = { activeDeadlineSeconds: 3600 };
  for (let n = 0; n <= MOST_PLACES; n++) world.addPod(`pod-${n}`, { gpus: 1, age: 20_000 - n, spec });
  while (leases.size === 0) await pass(5);
  expect(queue()).toMatchObject({ length: MOST_PLACES + 1, isFull: true });
  expect(queue().placeOf(`pod-${MOST_PLACES - 1}`, world.now).position).toBe(MOST_PLACES);
  expect(queue().placeOf('pod-1', world.now).start).toBe(world.now + 4_200_000);
  expect(Object.entries(leases.get('test').metadata.annotations).join().length).toBeLessThan(256 * 1024);
});

test.each([
  ['is put off for a backlog with plenty of slots', 1000, {}, false],
  ['goes on if slots are scarce', 100, {}, true],
  ['goes on for a queue that does not move', 1000, GATE, true],
])('while jobs are being bound, publishing %s', async (_name, slots, spec, expected) => {
  const { world, writes, pass, queue } = setUp();
  world.addNodes(nodes('more', slots, { gpus: 1 }));
  for (let n = 1; n <= 500; n++) world.addPod(`pod-${n}`, { gpus: 1, spec });
  await pass(5);
  writes.length = 0;
  for (let n = 1; n <= 12; n++) {
    world.addPod(`pod-${n}`, { gpus: 1, node: `more-${n}` });
    await jest.advanceTimersByTimeAsync(500);
  }
  expect(writes.includes('test')).toBe(expected);
  await pass(10);
  expect(queue().length).toBe(488);
});
