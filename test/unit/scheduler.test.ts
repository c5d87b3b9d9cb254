// What waiting pods cost the others, counted and not timed. The API server here is a stub.
import { afterEach, expect, jest, test } from '@jest/globals';
import { Evictor } from '../../src/controller/evictor.js';
import {
  CATCH_UP_MS,
  GIVE_WAY_MS,
  HEAD_START_MS,
  NOMINATION_LAG_MS,
  PARKED_SWEEP_MS,
  STAND_IN_MS,
} from '../../src/api/timing.js';
import { ofDeployment, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { member as inGang } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { startScheduler as start } from '../support/scheduler.js';
import { record } from '../support/records.js';

afterEach(() => void jest.useRealTimers());

const GPU = { gpus: 1 };
const NO_ROOM = { conditions: [{ ...UNSCHEDULABLE.conditions[0], message: 'Insufficient nvidia.com/gpu' }] };
const SPREAD = {
  preferredDuringSchedulingIgnoredDuringExecution: [
    { weight: 1, podAffinityTerm: { topologyKey: 'zone', labelSelector: {} } },
  ],
};
const range = (count) => Array.from({ length: count }, (_, n) => n);

test.each([
  ['of one kind', () => ({ gpus: 16 }), 50],
  ['that all differ', (n) => ({ ...GPU, on: `nowhere-${n}` }), 50 * 300],
])(
  'GPU waiters %s that fit no node are searched once, and then cost a job nothing',
  async (_name, state, firstLooks) => {
    const { add, filter, take } = start(nodes('gpu', 50, { gpus: 8 }));
    for (const n of range(300)) add(`waiter-${n}`, { age: 9, ...state(n) });
    add('first', GPU);
    expect(await filter('first')).toHaveLength(1);
    expect(take('waiter').looks).toBe(firstLooks);
    add('first', { ...GPU, node: 'gpu-1', status: { phase: 'Succeeded' } });
    add('second', GPU);
    expect(await filter('second')).toHaveLength(1);
    expect(take('waiter')).toEqual({ asks: 0, looks: 0 });
  },
);

test.each([
  ['planned', {}],
  ['nominated', { annotations: record('wake', { nonce: 'n', node: 'gpu' }), status: { nominatedNodeName: 'gpu' } }],
])('a job of higher priority gets the slot that was only %s for another', async (_name, state) => {
  const { add, filter } = start([{ name: 'gpu', gpus: 8 }]);
  add('old', { ...GPU, age: 9, ...state });
  add('young', GPU);
  expect(await filter('young')).toBe('waiting for a free GPU slot');
  add('urgent', { ...GPU, spec: { priority: 9 } });
  expect(await filter('urgent')).toEqual(['gpu']);
});

test('a slot that was claimed for a job which then went elsewhere goes to the head of the queue', async () => {
  const { world, add, filter } = start(nodes('gpu', 2, { gpus: 8 }));
  // A process was killed between this claim and its Binding.
  world.claim('gpu-1', 'first');
  for (const [n, name] of ['first', 'second', 'third'].entries()) add(name, { ...GPU, age: 9 - n });
  expect(await filter('first', ['gpu-2'])).toEqual(['gpu-2']);
  for (const name of ['second', 'third']) expect(await filter(name)).toBe('waiting for a free GPU slot');
  add('first', { ...GPU, age: 9, node: 'gpu-2' });
  const answer = filter('third');
  await jest.advanceTimersByTimeAsync(GIVE_WAY_MS);
  expect(await answer).toBe('waiting for a free GPU slot');
  expect(await filter('second')).toEqual(['gpu-1']);
});

test.each([
  ['are nominated ahead in a large cluster', {}, 2],
  ['are left to its scoring if one has a preference', { spec: { affinity: { podAntiAffinity: SPREAD } } }, 0],
])('the members of a gang that kube-scheduler has yet to try %s', async (_name, last, nominations) => {
  const { add, filter, patch } = start(nodes('gpu', 120, { gpus: 8 }));
  for (const n of range(3)) add(`member-${n}`, { ...inGang('g', 3), ...(n === 2 && last) });
  const answer = filter('member-0');
  await jest.advanceTimersByTimeAsync(CATCH_UP_MS + NOMINATION_LAG_MS);
  expect(await answer).toHaveLength(1);
  expect(patch.mock.calls.filter(([, { status }]) => status?.nominatedNodeName)).toHaveLength(nominations);
});

test('small jobs find the small nodes behind a long list of large ones', async () => {
  const { add, filter } = start([...nodes('large', 150, { gpus: 8 }), ...nodes('small', 150, { gpus: 1 })]);
  for (const n of range(150)) {
    add(`job-${n}`, GPU);
    expect(await filter(`job-${n}`)).toEqual([expect.stringContaining('small')]);
  }
});

test('the members of a group follow its plan, and nobody plans it again', async () => {
  const { add, filter, take } = start(nodes('node', 50));
  for (const n of range(60)) add(`member-${n}`, { labels: berth({ colocate: 'g' }) });
  const home = await filter('member-0');
  take();
  for (const n of range(60).slice(1)) expect(await filter(`member-${n}`)).toEqual(home);
  expect(take().looks).toBe(59);
});

test.each([
  ['is new', [], false],
  ['sits out a backoff after an error', [{ type: 'PodScheduled', status: 'False', reason: 'SchedulerError' }], true],
])('the room of a member that %s is kept for as long as it may take to come', async (_name, conditions, isKept) => {
  const { world, scheduler, add, filter } = start(nodes('node', 2));
  const { placement, kubeScheduler } = world.config;
  const labels = berth({ colocate: 'g' });
  add('first', { labels, age: 9 });
  add('second', { labels, age: 9, status: { conditions } });
  const [node] = await filter('first');
  expect(world.cluster.nodeOf('second')).toBe(node);
  scheduler
    .bind({ namespace: 'test', name: 'first', uid: 'first', node }, new AbortController().signal)
    .catch(() => undefined);
  const backoff = kubeScheduler.maxBackoffSeconds * 1000;
  await jest.advanceTimersByTimeAsync(backoff + placement.offerTimeout / 2);
  expect(world.cluster.nodeOf('second') === node).toBe(isKept);
  await jest.advanceTimersByTimeAsync(placement.offerTimeout);
  expect(world.cluster.nodeOf('second')).toBeUndefined();
});

test('a group is checked whole before its first Binding, although it was checked in parts as it came', async () => {
  const { world, scheduler, create, add, filter } = start(nodes('gpu', 3, { gpus: 8 }));
  for (const n of range(3)) add(`m-${n}`, { ...inGang('g', 3), age: 9 });
  const outcomes = [];
  const come = async (name) => {
    const [node] = await filter(name);
    const request = { namespace: world.cluster.pods.get(name).namespace, name, uid: name, node };
    scheduler.bind(request, new AbortController().signal).catch(({ message }) => outcomes.push(message));
    await jest.advanceTimersByTimeAsync(30);
    return node;
  };
  const node = await come('m-0');
  await come('m-1');
  expect(create).toHaveBeenCalledTimes(2);
  // A claim of another replica is no change to a pod or a node, so only the check of the whole finds it.
  world.claim(node, 'rival');
  await come('m-2');
  expect(outcomes).toEqual(Array(3).fill(expect.stringContaining(`node ${node} is no longer usable for m-0`)));
  expect(create.mock.calls.filter(([path]) => !path.includes('dryRun'))).toEqual([]);
});

test('a group that only a search rules out is not searched again at each attempt', async () => {
  const { add, filter, take } = start(nodes('node', 2, { cpu: 8, labels: { zone: 'a' } }));
  const member = {
    cpu: 3,
    age: 9,
    labels: berth({ colocate: 'g' }),
    annotations: berth({ 'colocate-topology-key': 'zone' }),
  };
  for (const n of range(5)) add(`member-${n}`, member);
  await filter('member-0');
  expect(take().looks).toBeGreaterThan(0);
  for (const n of range(5)) {
    add(`member-${n}`, { ...member, status: UNSCHEDULABLE });
    expect(await filter(`member-${n}`)).toContain('room for all');
  }
  expect(take().looks).toBe(0);
});

test('an answer outlasts the writes that tell it, and not a change to the pod', async () => {
  const { add, filter, take } = start(nodes('gpu', 3, { gpus: 8 }));
  const waiter = { gpus: 16, age: 9 };
  const looksFor = async (name) => {
    add(name, GPU);
    await filter(name);
    return take('waiter');
  };
  add('waiter', waiter);
  await looksFor('first');
  add('waiter', { ...waiter, status: UNSCHEDULABLE });
  expect((await looksFor('second')).asks).toBe(0);
  add('waiter', { ...waiter, status: UNSCHEDULABLE, labels: { changed: 'yes' } });
  expect((await looksFor('third')).asks).toBeGreaterThan(0);
});

test('the next job is nominated once for its node, also if only the built-in filters have refused it', async () => {
  const { add, patch } = start([{ name: 'gpu', gpus: 1 }]);
  for (const n of range(30)) add(`waiter-${n}`, { ...GPU, age: 99 - n, status: NO_ROOM });
  await jest.advanceTimersByTimeAsync(STAND_IN_MS + 10 * HEAD_START_MS);
  expect(patch.mock.calls).toEqual([
    [expect.stringContaining('/waiter-0/status'), expect.objectContaining({ status: { nominatedNodeName: 'gpu' } })],
  ]);
});

test("a failed attempt at one gang's pod has no other gang looked at again", async () => {
  const { add, take } = start([{ name: 'gpu', gpus: 1 }]);
  const short = (gang) => ({ ...inGang(gang, 2), age: 9, status: UNSCHEDULABLE });
  add('tried', short('one'));
  add('other', short('two'));
  await jest.advanceTimersByTimeAsync(PARKED_SWEEP_MS / 10);
  expect(take('other').asks).toBeGreaterThan(0);
  add('tried', { ...short('one'), status: NO_ROOM });
  await jest.advanceTimersByTimeAsync(PARKED_SWEEP_MS / 10);
  expect(take('other').asks).toBe(0);
});

test('a rejection that keeps coming back is held, but not while another pod could start', async () => {
  const { add, filter } = start(nodes('node', 2));
  const short = { labels: berth({ colocate: 'g' }), annotations: berth({ 'colocate-size': '2' }) };
  add('waiter', { ...short, age: 9, status: UNSCHEDULABLE });
  const isHeld = async (meanwhile = () => undefined) => {
    let held = true;
    void filter('waiter').then(() => (held = false));
    await jest.advanceTimersByTimeAsync(1);
    meanwhile();
    await jest.advanceTimersByTimeAsync(1);
    const result = held;
    await jest.advanceTimersByTimeAsync(GIVE_WAY_MS);
    expect(held).toBe(false);
    return result;
  };
  const attempts = [];
  while (attempts.length < 6) attempts.push(await isHeld());
  expect(attempts).toEqual([false, false, false, false, true, true]);
  // After its backoff it is in the same queue as new pods, which a pause would hold up.
  await jest.advanceTimersByTimeAsync(10_000);
  expect([await isHeld(), await isHeld()]).toEqual([false, true]);
  expect([await isHeld(() => add('new', {})), await isHeld()]).toEqual([false, false]);
  add('new', { node: 'node-1' });
  add('large', {
    cpu: 1000,
    status: { conditions: [{ ...UNSCHEDULABLE.conditions[0], message: 'Insufficient cpu' }] },
  });
  expect(await isHeld()).toBe(true);
  expect(await isHeld(() => add('new', { node: 'node-1', status: { phase: 'Succeeded' } }))).toBe(false);
});

test('a reason is the same whichever nodes were sampled', async () => {
  const { add, filter } = start([{ name: 'linux' }, { name: 'windows', os: 'windows' }]);
  const labels = berth({ colocate: 'g' });
  add('a', { labels });
  add('b', { labels, spec: { volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'none' } }] } });
  const reason = await filter('a', ['linux']);
  expect([reason, await filter('a', ['windows']), await filter('a', ['unknown'])]).toEqual([
    expect.stringContaining('none'),
    reason,
    reason,
  ]);
});

test('a rejection names as many nodes for each sample, and all of them once its message keeps changing', async () => {
  const [fit, small] = [nodes('node', 400), nodes('small', 30, { cpu: 1 })];
  const { add, rejected } = start([...fit, ...small]);
  const waiter = { cpu: 2, age: 9, labels: berth({ colocate: 'g' }), annotations: berth({ 'colocate-size': '2' }) };
  const [names, misfits] = [fit, small].map((some) => some.map(({ name }) => name));
  add('waiter', waiter);
  for (const sample of [names.slice(0, 100), names.slice(250, 350)]) {
    const named = await rejected('waiter', sample);
    expect(named).toEqual(expect.arrayContaining([...sample, ...misfits]));
    expect(named).toHaveLength(200);
  }
  const counts = [];
  for (const message of ['a', 'b', 'c', 'd', 'e', 'e']) {
    add('waiter', { ...waiter, status: { conditions: [{ ...UNSCHEDULABLE.conditions[0], message }] } });
    counts.push((await rejected('waiter', names.slice(0, 100))).length);
  }
  expect(counts).toEqual([200, 200, 200, 200, 430, 430]);
});

test('a large group goes on naming the member that blocks it when its pods are written to', async () => {
  const { add, filter } = start(nodes('node', 2));
  const member = { age: 9, labels: berth({ colocate: 'g' }) };
  for (const n of range(120)) add(`member-${n}`, member);
  add('odd', { ...member, spec: { volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'none' } }] } });
  await filter('member-0');
  await jest.advanceTimersByTimeAsync(100);
  add('member-0', { ...member, status: UNSCHEDULABLE });
  expect(await filter('member-0')).toContain('odd, which goes with this pod, cannot be placed');
  add('odd', member);
  await jest.advanceTimersByTimeAsync(100);
  expect(await filter('member-0')).not.toContain('odd');
});

test('kube-scheduler may not take a second victim for a pod whose first is still going', async () => {
  const { world, add, preempt } = start(nodes('node', 2));
  add('first', { cpu: 8, node: 'node-1', metadata: terminating(world) });
  add('second', { cpu: 8, node: 'node-2' });
  const urgent = { cpu: 8, spec: { priority: 9 } };
  add('urgent', urgent);
  expect(await preempt('urgent', 'node-2', 'second')).toBe(true);
  const status = { conditions: [{ type: 'berth.scheduler/preemptor', status: 'True' }] };
  const kept = { nodes: ['node-1'], until: world.now + 1000 };
  add('urgent', { ...urgent, status, annotations: record('preempted', { node: 'node-1', victim: 'first', kept }) });
  expect(await preempt('urgent', 'node-2', 'second')).toBe(false);
});

test('nor when Berth has yet to hear of the first', async () => {
  const { add, filter, preempt } = start(nodes('gpu', 2, { gpus: 1 }));
  add('first', { ...GPU, node: 'gpu-1' });
  add('second', { ...GPU, node: 'gpu-2' });
  add('urgent', { ...GPU, spec: { priority: 9 }, status: { nominatedNodeName: 'gpu-1' } });
  expect([await filter('urgent', ['gpu-1']), await preempt('urgent', 'gpu-2', 'second')]).toEqual([
    expect.stringContaining('GPU slot'),
    false,
  ]);
});

test('violations that no move can repair are judged once, until something changes that could help', async () => {
  const { world, runtime, executor, add, take } = start(nodes('node', 20));
  const enforced = {
    annotations: berth({ 'required-during-execution': 'true' }),
    spec: { nodeSelector: { disk: 'fast' } },
  };
  for (const n of range(30)) add(`wrong-${n}`, ofDeployment(`wrong-${n}`, { ...enforced, node: 'node-1' }));
  for (const n of range(10)) add(`pending-${n}`, { ...enforced, status: UNSCHEDULABLE });
  const evictor = new Evictor(runtime, executor);
  setInterval(() => evictor.tick(), 100);
  const looksIn = async (ms) => (await jest.advanceTimersByTimeAsync(ms), take().looks);
  // Each violation is searched once, and the Pending pods once for all.
  expect(await looksIn(1000)).toBe((30 + 1) * 20);
  for (const n of range(5)) {
    add(`plain-${n}`, { node: 'node-2', status: { phase: n % 2 ? 'Running' : 'Succeeded' } });
    expect(await looksIn(5000)).toBe(0);
  }
  Object.assign(runtime, { leases: { read: () => new Promise(() => undefined) } });
  world.addNodes({ name: 'fast', labels: { disk: 'fast' } });
  expect(await looksIn(1000)).toBeGreaterThan(0);
});
