// What the queue's parts must agree on, and the room that several of them keep together.
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimNamespace } from '../../src/cache/objects.js';
import { finish } from '../../src/framework/work.js';
import { makeRoom } from '../../src/planner/make-room.js';
import { plan } from '../../src/planner/planner.js';
import { backfillPlugin } from '../../src/plugins/backfill/plugin.js';
import { reserve } from '../../src/plugins/backfill/reserve.js';
import { turnLeases } from '../../src/queue/turns.js';
import { gangJobs } from '../../src/plugins/gang/jobs.js';
import { estimateStarts } from '../../src/queue/estimates.js';
import { statusJson, statusOf } from '../../src/report/status.js';
import { findingsOf, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { gangJob, member } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { QueueSimulation } from '../support/queue-simulation.js';
import { record } from '../support/records.js';
import { World } from '../support/world.js';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const between = (min, max) => fc.integer({ min, max });
const cap = (world, name, slots) =>
  world.cluster.namespaces.set(
    slimNamespace({ metadata: { name, uid: name, labels: berth({ 'gpu-max-slots': `${slots}` }) } }),
  );
const statusIn = (world) => statusJson(statusOf(world.view, { gaps: new Map() }));
const inside = (namespace, state) => ({ ...state, metadata: { namespace, ...state.metadata } });

test('makeRoom finds victims whenever some would do, in any resource, and none that could stay', () => {
  const size = { cpu: between(1, 5), gpus: fc.constantFrom(undefined, 1) };
  const running = fc.array(fc.record({ ...size, node: fc.constantFrom('n-1', 'n-2', 'n-3'), offered: fc.boolean() }), {
    maxLength: 9,
  });
  let evictions = 0;
  const property = fc.property(running, fc.array(fc.record(size), { minLength: 1, maxLength: 3 }), (pods, waiters) => {
    const world = new World().addNodes(nodes('n', 3, { gpus: 2 }));
    const sets = pods.flatMap(({ offered, ...state }, n) => [[world.addPod(`old-${n}`, state)]].filter(() => offered));
    const group = waiters.map((state, n) => world.addPod(`new-${n}`, state));
    const fitsWithout = (leaving) => {
      const { view } = world;
      for (const [pod] of leaving) view.forget(pod);
      return finish(plan(group, view)).kind === 'placement';
    };
    const leaving = finish(makeRoom(group, sets, world.view))?.leaving;
    expect(leaving !== undefined).toBe(fitsWithout(sets));
    if (!leaving) return;
    expect(fitsWithout(leaving)).toBe(true);
    for (const set of leaving) expect(fitsWithout(leaving.filter((other) => other !== set))).toBe(false);
    evictions += leaving.length;
  });
  fc.assert(property, { seed: 22, numRuns: 300 });
  expect(evictions).toBeGreaterThan(30);
});

test('a forecast changes nothing, and a new process decides the same from the same objects', () => {
  const job = fc.record({ size: between(1, 3), seconds: between(5, 60), namespace: fc.constantFrom('a', 'b', 'c') });
  const property = fc.property(
    fc.constantFrom('fifo', 'fair'),
    fc.array(job, { minLength: 8, maxLength: 14 }),
    (order, jobs) => {
      const config = { gpu: { order, reserveAfter: '15s' } };
      const [world, asked] = range(2).map(() => new QueueSimulation(config).addNodes(nodes('gpu', 4, { gpus: 8 })));
      for (const each of [world, asked]) {
        cap(each, 'b', 3);
        jobs.forEach((one, n) => each.submit({ ...one, name: `job${n}`, deadline: one.seconds }));
      }
      for (let round = 0; round < 8; round++) {
        finish(estimateStarts(asked.view));
        for (const each of [world, asked]) each.tick(10);
        const fresh = Object.assign(new World(config), { now: world.now });
        for (const table of ['nodes', 'namespaces']) fresh.cluster[table].replace([...world.cluster[table].values()]);
        fresh.cluster.pods.replace([...world.cluster.pods.values()].reverse());
        turnLeases(fresh.cluster).replace([...turnLeases(world.cluster).values()]);
        const places = (each) => statusIn(each).queue.map(({ name, position, message }) => [name, position, message]);
        expect(places(fresh)).toEqual(places(asked));
      }
      expect(asked.starts).toEqual(world.starts);
    },
  );
  fc.assert(property, { seed: 22, numRuns: 12 });
});

describe('reservations', () => {
  const preemptor = (world) => ({
    gpus: 1,
    annotations: record('preempted', {
      node: 'gpu',
      victim: 'gone',
      kept: { nodes: ['gpu'], until: world.now + 1000 },
    }),
    status: { conditions: [{ type: 'berth.scheduler/preemptor', status: 'True' }] },
  });

  test('of different plugins add up on one node', () => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8, labels: berth({ 'gpu-slots': '3' }) });
    world.addPod('first', { gpus: 1, age: 60 });
    world.addPod('m-0', { ...member('cut', 2), node: 'gpu', age: 9 });
    world.addPod('m-1', { ...member('cut', 2), age: 9 });
    expect(world.filter('first')).toEqual(['gpu']);
    world.addPod('preemptor', preemptor(world));
    expect([world.filter('first'), world.filter('m-1'), world.filter('preemptor')]).toEqual([
      expect.any(String),
      ['gpu'],
      ['gpu'],
    ]);
  });

  test('for a gang that is forming count slots, and not nodes', () => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8, labels: berth({ 'gpu-slots': 'auto' }) });
    const metadata = { ownerReferences: [{ kind: 'Job', name: 'gang', uid: 'gang', controller: true }] };
    const forming = (size) => world.addPod('a', { gpus: 1, annotations: berth({ 'gang-size': `${size}` }), metadata });
    const { template } = gangJob('gang', 8).spec;
    const job = { metadata: { name: 'gang', namespace: 'test', uid: 'gang' }, spec: { template, parallelism: 8 } };
    gangJobs(world.cluster).set(gangJobs.slim(job));
    world.addPod('b', { gpus: 1 });
    expect([7, 8].map((size) => forming(size) && world.filter('b'))).toEqual([['gpu'], 'waiting for a free GPU slot']);
  });

  const reservedFor = (world) => finish(reserve(world.view)).actions.map(({ target }) => target.name);

  test('are made for a job whose CPU small pods take, although the GPUs are idle', () => {
    const world = new QueueSimulation().addNodes({ name: 'gpu', gpus: 8, cpu: 8 });
    world.addPod('running', { cpu: 1, node: 'gpu' });
    world.addPod('large', { gpus: 8, cpu: 8, age: 700 });
    world.addPod('small', { cpu: 1 });
    expect(world.filter('small')).toEqual(['gpu']);
    const [{ annotations, conditions }] = finish(reserve(world.view)).actions;
    world.addPod('large', { gpus: 8, cpu: 8, age: 700, annotations, status: { conditions } });
    expect(world.filter('small')).toContain('not reserved');
  });

  test('under a cap are made for one job at a time', () => {
    const world = new QueueSimulation({ gpu: { reserveAfter: '10s' } });
    world.addNodes({ name: 'big', gpus: 8, labels: berth({ 'gpu-slots': 'auto' }) });
    cap(world, 'test', 2);
    for (const n of range(8)) world.submit({ name: `job${n}`, size: 1, seconds: 600 });
    for (let ticks = 0; ticks < 6; ticks++) world.tick(5);
    expect(statusIn(world).reservations).toHaveLength(1);
  });

  describe('on nodes of several slots', () => {
    const shared = () =>
      new QueueSimulation({ gpu: { defaultSlots: 'auto', reserveAfter: '10s' } }).addNodes(
        nodes('gpu', 2, { gpus: 8 }),
      );
    const submit = (world, name, gpus, seconds) => world.submit({ name, size: 1, gpus, seconds });

    test('wait for one job that fills a node, and leave the idle GPUs of another in use', () => {
      const world = shared();
      submit(world, 'a-whole', 8, 100);
      submit(world, 'b-small', 1, 1000);
      submit(world, 'large', 8, 10);
      for (let ticks = 0; ticks < 4; ticks++) world.tick(5);
      expect(statusIn(world).reservations).toMatchObject([{ nodes: [world.cluster.nodeOf('a-whole-0')] }]);
      submit(world, 'passing', 1, 1000);
      while (world.elapsed < 110) world.tick(5);
      expect([world.starts.get('passing'), world.starts.get('large')]).toEqual([[25], [105]]);
    });

    test('pause while they keep GPUs idle in vain, and then last twice as long, whoever has reserved meanwhile', () => {
      const world = shared();
      for (const n of range(2)) submit(world, `first${n}`, 5, Infinity);
      submit(world, 'large', 8, 10);
      for (const n of range(3)) submit(world, `next${n}`, 4, 10);
      const holders = range(40).map(() => (world.tick(5), statusIn(world).reservations[0]?.name));
      const spells = holders
        .map((name) => (name === 'large-0' ? 'x' : ' '))
        .join('')
        .match(/x+/g);
      expect(spells.slice(0, 2).map(({ length }) => 5 * length)).toEqual([30, 60]);
    });

    test('move on from a job that does not end, to a node with short jobs', () => {
      const world = shared();
      submit(world, 'a-whole', 8, Infinity);
      for (const n of range(2)) submit(world, `b-first${n}`, 4, 20 + 10 * n);
      submit(world, 'large', 8, 10);
      for (let n = 0; n < 300 && !world.starts.has('large'); n++) {
        submit(world, `small${n}`, 4, 20);
        world.tick(10);
      }
      expect(world.starts.get('large')?.[0]).toBeLessThan(1500);
    });

    test('do not follow the youngest jobs for ever', () => {
      const world = shared();
      for (const n of range(4)) submit(world, `first${n}`, 4, [200, 210, 100, 110][n]);
      submit(world, 'large', 8, 10);
      for (const n of range(40)) submit(world, `small${n}`, 4, 200);
      while (world.elapsed < 1500 && !world.starts.has('large')) world.tick(10);
      expect(world.starts.has('large')).toBe(true);
    });
  });

  test('name a deadline that would let a job pass only if their own start is known', () => {
    const labels = berth({ 'gpu-slots': 'auto' });
    const world = new World().addNodes(['known', 'unknown'].map((name) => ({ name, gpus: 8, labels })));
    const status = { startTime: new Date(world.now).toISOString() };
    world.addPod('ends', { gpus: 1, node: 'known', spec: { activeDeadlineSeconds: 570 }, status });
    world.addPod('goes-on', { gpus: 1, node: 'unknown', status });
    const large = (on) => ({ gpus: 8, on, age: 700 });
    for (const on of ['known', 'unknown']) world.addPod(on, large(on));
    for (const { target, annotations, conditions } of finish(reserve(world.view)).actions)
      world.addPod(target.name, { ...large(target.name), annotations, status: { conditions } });
    const fixFor = (on) =>
      backfillPlugin.report.obstacles(world.addPod('small', { gpus: 1, on }), world.view, [])[0].fix;
    expect([fixFor('known'), fixFor('unknown')]).toEqual([expect.stringContaining('within 10m'), null]);
  });

  test.each(['fifo', 'fair'])(
    'are made for a GPU job and a gang without GPUs on one node, and under %s the older goes first',
    (order) => {
      const world = new World({ gpu: { order } }).addNodes({ name: 'gpu', gpus: 8, cpu: 8 });
      const small = world.addPod('small', { cpu: 4, node: 'gpu' });
      const states = {
        job: { gpus: 8, cpu: 6, age: 900 },
        ...Object.fromEntries(
          ['m-0', 'm-1'].map((name) => [
            name,
            { ...member('cpu', 2), gpus: undefined, cpu: 3, age: 800, status: UNSCHEDULABLE },
          ]),
        ),
      };
      for (const [name, state] of Object.entries(states)) world.addPod(name, state);
      expect(reservedFor(world).sort()).toEqual(['job', 'm-0']);
      for (const {
        target: { name },
        annotations,
        conditions,
      } of finish(reserve(world.view)).actions)
        world.addPod(name, {
          ...states[name],
          annotations: { ...states[name].annotations, ...annotations },
          status: { conditions },
        });
      world.cluster.pods.remove(small);
      expect([world.filter('job'), world.filter('m-0')]).toEqual([['gpu'], expect.any(String)]);
    },
  );

  test('come to rest where one job could use nodes of one slot and of several', () => {
    const shared = { name: 'shared', gpus: 8, labels: berth({ 'gpu-slots': 'auto' }) };
    const world = new World().addNodes({ name: 'single', gpus: 8 }, shared);
    world.addPod('ends', { gpus: 8, node: 'single', spec: { activeDeadlineSeconds: 600 } });
    world.addPod('goes-on', { gpus: 1, node: 'shared' });
    world.addPod('pinned', { gpus: 8, on: 'single', age: 900 });
    const free = { gpus: 8, age: 800 };
    world.addPod('free', free);
    const writes = range(4).map(() => {
      const { actions } = finish(reserve(world.view));
      for (const { annotations, conditions } of actions)
        world.addPod('free', {
          ...free,
          annotations: Object.values(annotations)[0] ? annotations : {},
          status: { conditions },
        });
      return actions.length;
    });
    expect([writes[0], writes[3]]).toEqual([1, 0]);
  });

  test('are made in each pool, however many namespaces wait for another', () => {
    const labels = berth({ 'gpu-slots': 'auto' });
    const world = new World().addNodes(['busy', 'other'].map((name) => ({ name, gpus: 8, labels })));
    for (const node of ['busy', 'other']) world.addPod(`on-${node}`, { gpus: 1, node });
    for (const n of range(70)) world.addPod(`early-${n}`, inside(`team-${n}`, { gpus: 8, on: 'busy', age: 2000 - n }));
    world.addPod('late', { gpus: 8, on: 'other', age: 700 });
    expect(reservedFor(world)).toEqual(['early-0', 'late']);
  });
});

test('gated jobs of high priority keep their gates unless they could evict someone', () => {
  const world = new World().addNodes(nodes('gpu', 1, { gpus: 8 }));
  const spec = { priority: 5, schedulingGates: [{ name: 'berth.scheduler/queue' }] };
  for (const n of range(3)) world.addPod(`gated-${n}`, { gpus: 1, spec });
  const actionsBeside = (priority) => {
    world.addPod('holder', { gpus: 1, node: 'gpu-1', spec: { priority } });
    return findingsOf(world).flatMap(({ actions }) => actions || []);
  };
  expect([actionsBeside(5), actionsBeside(4)]).toEqual([[], ['gated-0 ungate']]);
});

describe('a capped namespace', () => {
  test("has its jobs' places behind those that can start, and its reasons are the true ones", () => {
    const world = new World().addNodes(nodes('gpu', 2, { gpus: 8 }));
    cap(world, 'full', 1);
    cap(world, 'roomy', 9);
    world.addPod('holder', inside('full', { gpus: 1, node: 'gpu-1' }));
    world.addPod('other', { gpus: 1, node: 'gpu-2' });
    world.addPod('capped', inside('full', { gpus: 1, age: 30 }));
    world.addPod('short', { ...member('short', 2), age: 20, status: UNSCHEDULABLE });
    world.addPod('next', inside('roomy', { gpus: 1, age: 10 }));
    expect(statusIn(world).queue.map(({ name, position, message }) => [name, position, message])).toEqual([
      ['next', 1, 'waiting for a free GPU slot'],
      ['capped', 2, "waiting for room under its namespace's gpu-max-slots of 1"],
      ['short', null, expect.stringContaining('to have the 2 pods')],
    ]);
  });

  test('gets back the place of a pod that is stuck on a lost node, which keeps its slot', () => {
    const world = new World().addNodes(nodes('gpu', 2, { gpus: 8 }));
    cap(world, 'test', 1);
    world.addPod('stuck', { gpus: 1, node: 'gpu-1', metadata: terminating(world, -60) });
    world.addPod('next', { gpus: 1 });
    expect(world.filter('next')).toContain('gpu-max-slots');
    expect(world.setNodeReady('gpu-1', false).filter('next')).toEqual(['gpu-2']);
  });
});
