import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { PAGE_LENGTH, pageOf, PublishedQueue } from '../../src/cache/published-queue.js';
import { Publisher } from '../../src/controller/publisher.js';
import { nodes } from '../support/manifests.js';
import { runtimeOf } from '../support/runtime.js';
import { World } from '../support/world.js';

const GATE = { schedulingGates: [{ name: 'berth.scheduler/queue' }] };
const realTimeout = setTimeout;

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** One slot, whose holder has ten minutes left. */
function setUp(isLeader = () => true) {
  const world = new World().addNodes({ name: 'gpu', gpus: 1 });
  jest.setSystemTime(world.now);
  world.addPod('holder', {
    gpus: 1,
    node: 'gpu',
    spec: { activeDeadlineSeconds: 600 },
    status: { startTime: new Date(world.now).toISOString() },
  });
  const [pages, events, writes] = [new Map(), [], []];
  const leases = {
    read: (name) => Promise.resolve(pages.get(name)),
    swap: (name, _read, metadata) => Promise.resolve(writes.push(name) && pages.set(name, { metadata })),
  };
  const api = { create: (_path, event) => Promise.resolve(writes.push('Event') && events.push(event)) };
  const publisher = new Publisher(runtimeOf(world, { leases, api, isLeader }));
  const pass = async (seconds: number) => {
    for (let second = 0; second < seconds; second += 5) {
      publisher.tick();
      await jest.advanceTimersByTimeAsync(5000);
      await new Promise((resolve) => realTimeout(resolve));
    }
  };
  return { world, events, writes, pass, queue: () => new PublishedQueue([...pages.values()].map(pageOf)) };
}

test('a quiet cluster causes no writes, and a change causes one', async () => {
  const { world, writes, pass, queue } = setUp();
  world.addPod('a', { gpus: 1, spec: GATE });
  await pass(10);
  expect(writes.splice(0)).toEqual(['berth-queue-1', 'Event']);
  expect(queue().placeOf('a', Date.now())).toEqual({ position: 1, start: world.now + 600_000 });
  await pass(300);
  world.addNodes({ name: 'no-gpu' });
  await pass(10);
  expect(writes).toEqual([]);
  world.addPod('b', { gpus: 1 });
  await pass(10);
  expect(writes.splice(0)).toEqual(['berth-queue-1']);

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
  expect(writes).toEqual(['berth-queue-1']);
});

test('a deep queue takes several pages', async () => {
  const { world, pass, queue } = setUp();
  for (let n = 1; n <= PAGE_LENGTH + 1; n++) world.addPod(`pod-${n}`, { gpus: 1, age: 10_000 - n });
  await pass(30);
  expect(queue().pages.map(({ ids }) => ids.length)).toEqual([PAGE_LENGTH, 1]);
  expect(queue().placeOf(`pod-${PAGE_LENGTH + 1}`, Date.now())?.position).toBe(PAGE_LENGTH + 1);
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
  expect(writes.includes('berth-queue-1')).toBe(expected);
  await pass(10);
  expect(queue().length).toBe(488);
});
