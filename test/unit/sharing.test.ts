import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimNamespace } from '../../src/cache/objects.js';
import { keepersOf } from '../../src/plugins/backfill/kept.js';
import { termsOf } from '../../src/queue/terms.js';
import { findingsOf, UNSCHEDULABLE } from '../support/findings.js';
import { member } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { QueueSimulation } from '../support/queue-simulation.js';
import { World } from '../support/world.js';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const between = (min, max) => fc.integer({ min, max });
const holds = (arbitrary, check) => fc.assert(fc.property(arbitrary, check), { seed: 12, numRuns: 25 });
const simulate = (count, gpu) => new QueueSimulation({ gpu }).addNodes(nodes('gpu', count, { gpus: 8 }));
const label = (world, name, labels) =>
  world.cluster.namespaces.set(slimNamespace({ metadata: { name, uid: name, labels: berth(labels) } }));

describe('for any workload', () => {
  const order = fc.constantFrom('fifo', 'fair');
  const jobs = fc.array(
    fc.record({ size: between(1, 6), seconds: between(1, 40), namespace: fc.constantFrom('a', 'b') }),
    {
      minLength: 6,
      maxLength: 14,
    },
  );

  test('every gang starts, and starts whole, and no cap is passed', () =>
    holds(fc.tuple(order, jobs), ([order, jobs]) => {
      const world = simulate(6, { order, reserveAfter: '20s' });
      label(world, 'b', { 'gpu-max-slots': '4' });
      jobs.forEach((job, n) => world.submit({ ...job, name: `job${n}` }));
      const possible = jobs.filter(({ size, namespace }) => namespace === 'a' || size <= 4);
      while (world.elapsed < 900 && world.starts.size < possible.length) {
        world.tick(10);
        expect(world.view.slotsHeldBy('b')).toBeLessThanOrEqual(4);
      }
      for (const [n, { size, namespace }] of jobs.entries()) {
        const starts = world.starts.get(`job${n}`) ?? [];
        expect(starts).toEqual(namespace === 'b' && size > 4 ? [] : Array(size).fill(starts[0] ?? 'a time'));
      }
    }));

  test('shares converge to the weights', () =>
    holds(
      fc.tuple(fc.array(between(1, 4), { minLength: 2, maxLength: 3 }), fc.constantFrom(1, 2)),
      ([weights, scale]) => {
        const world = simulate(scale * weights.reduce((sum, weight) => sum + weight), { order: 'fair' });
        for (const [team, weight] of weights.entries()) {
          label(world, `team${team}`, { 'gpu-weight': `${weight}` });
          for (const n of range(team === 0 ? 50 : 30))
            world.submit({ name: `t${team}-${n}`, namespace: `team${team}`, size: 1, seconds: 30 + 10 * (n % 3) });
          // The first team has every slot before the others come.
          world.tick(1);
        }
        while (world.elapsed < 70) world.tick(10);
        expect(weights.map((_, team) => world.view.slotsHeldBy(`team${team}`))).toEqual(
          weights.map((weight) => scale * weight),
        );
      },
    ));

  /** One small job comes at each tick, which is more than the nodes can run. Returns when the gang started. */
  function inStream(world, size, lengths, deadlineOf, onTick = () => undefined) {
    const small = (name, seconds) => world.submit({ name, size: 1, seconds, deadline: deadlineOf(seconds) });
    for (const n of range(4)) small(`first${n}`, 45 + 30 * n);
    world.tick(1);
    world.submit({ name: 'gang', namespace: 'big', size, seconds: 10 });
    for (let n = 0; n < 60 && !world.starts.has('gang'); n++) {
      small(`small${n}`, lengths[n % lengths.length]);
      world.tick(10);
      onTick();
    }
    return world.starts.get('gang')?.[0];
  }

  const lengths = fc.array(between(41, 120), { minLength: 3, maxLength: 8 });

  test('nobody starves', () => {
    expect(inStream(simulate(4, { reserveAfter: 'off' }), 4, [120], () => undefined)).toBeUndefined();
    holds(fc.tuple(order, between(2, 4), lengths), ([order, size, lengths]) => {
      expect(inStream(simulate(4, { order, reserveAfter: '1m' }), size, lengths, () => undefined)).toBeLessThan(220);
    });
  });

  test('nobody starves on nodes of several slots, where jobs run far longer than gpu.reserveAfter', () => {
    const small = fc.record({
      gpus: fc.constantFrom(1, 2, 4),
      seconds: between(100, 300),
      namespace: fc.constantFrom('a', 'b'),
    });
    holds(fc.tuple(order, between(1, 2), fc.array(small, { minLength: 3, maxLength: 8 })), ([order, size, kinds]) => {
      const world = simulate(2, { order, defaultSlots: 'auto', reserveAfter: '10s' });
      let made = 0;
      const keepBusy = () => {
        for (; made - world.starts.size < 4; made++)
          world.submit({ ...kinds[made % kinds.length], name: `small${made}`, size: 1 });
        world.tick(20);
      };
      while (world.elapsed < 100) keepBusy();
      world.submit({ name: 'large', namespace: 'big', size, gpus: 8, seconds: 10 });
      while (world.elapsed < 2000 && !world.starts.has('large')) keepBusy();
      expect(world.starts.get('large')).toHaveLength(size);
    });
  });

  test('backfill never delays a reservation', () => {
    let filled = 0;
    holds(fc.tuple(order, between(3, 4), fc.array(between(5, 90), { minLength: 3 })), ([order, size, lengths]) => {
      const world = simulate(4, { order, reserveAfter: '5s' });
      let due = Infinity;
      const note = () => {
        const [keeper] = keepersOf(world.view);
        due = Math.min(due, world.elapsed + ((keeper?.record.due ?? Infinity) - world.now) / 1000);
      };
      const started = inStream(world, size, lengths, (seconds) => seconds, note);
      expect(due).toBeLessThan(Infinity);
      // Jobs end at the first tick after their time.
      expect(started).toBeLessThan(due + 10);
      filled += [...world.starts].filter(([name, [at]]) => name.startsWith('small') && at < started).length;
    });
    expect(filled).toBeGreaterThan(10);
  });
});

test('on a single slot, starts follow the weights', () => {
  const world = simulate(1, { order: 'fair' });
  label(world, 'a', { 'gpu-weight': '3' });
  for (const namespace of 'ab')
    for (const n of range(12)) world.submit({ name: `${namespace}${n}`, namespace, size: 1, seconds: 1 });
  while (world.starts.size < 12) world.tick(1);
  expect([...world.starts.keys()].filter((name) => name.startsWith('a'))).toHaveLength(9);
});

test.each([
  ['gpu-weight', '0'],
  ['gpu-weight', '1e3'],
  ['gpu-max-slots', '1.5'],
  ['gpu-max-slots', ''],
])('%s="%s" is ignored, with the namespace and the value', (key, value) => {
  const world = new World();
  label(world, 'ml', { [key]: value });
  const problems = [expect.stringContaining(`${key} of namespace ml is "${value}"`)];
  expect(termsOf('ml', world.cluster)).toEqual({ weight: 1, guarantee: 0, expedited: new Set(), problems });
});

test.each([
  [{ annotations: berth({ 'gang-size': '2' }) }, 'has berth.scheduler/gang-size and no controller'],
  [{ labels: berth({ gang: 'g' }) }, 'gang-size'],
  [member('g', 0), 'a whole number from 1 to 9999'],
])('a pod with %j is told the fix', (state, fix) => {
  const world = new World().addNodes(nodes('gpu', 2, { gpus: 1 }));
  world.addPod('pod', state);
  expect(world.filter('pod')).toContain(fix);
});

describe('a gang that preempts', () => {
  function victimsFor(size, holders) {
    const world = new World().addNodes(nodes('gpu', holders.length, { gpus: 8 }));
    holders.forEach(([name, state], n) => world.addPod(name, { gpus: 1, node: `gpu-${n + 1}`, ...state }));
    for (const n of range(size))
      world.addPod(`urgent-${n}`, { ...member('urgent', size), spec: { priority: 9 }, status: UNSCHEDULABLE });
    return findingsOf(world)[0].evict[0]?.split('+').sort();
  }

  const lone = (name, age, state = {}) => [name, { age, ...state }];
  const gang = (age) => ['g-0', 'g-1'].map((name) => lone(name, age, member('g', 2)));

  test('takes those that lose the least work', () => {
    expect(victimsFor(2, [lone('old', 900), lone('new', 10), lone('newer', 5), ...gang(100)])).toEqual([
      'new',
      'newer',
    ]);
    expect(victimsFor(2, [lone('old', 900), lone('new', 10), ...gang(100)])).toEqual(['g-0', 'g-1']);
  });

  test('takes nobody if one of those that it needs is protected', () => {
    expect(
      victimsFor(3, [lone('kept', 9, { annotations: berth({ 'no-evict': 'true' }) }), ...gang(9)]),
    ).toBeUndefined();
  });
});
