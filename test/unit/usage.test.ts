import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DAY_MS } from '../../src/api/duration.js';
import { FORMATS, periodOf, totalsOf } from '../../src/cli/usage.js';
import { configSchema } from '../../src/config/schema.js';
import { observeCluster } from '../../src/controller/observer.js';
import { finish } from '../../src/framework/work.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { recordUsage } from '../../src/plugins/usage/record.js';
import { advance } from '../../src/plugins/usage/totals.js';
import { estimateStarts } from '../../src/queue/estimates.js';
import { queueOrder } from '../../src/queue/order.js';
import { dayOf, daysOn, pastUseOf, usageLeases, usageRecord } from '../../src/queue/usage.js';
import { statusOf, statusText } from '../../src/report/status.js';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { replay } from '../../src/simulate/replay.js';
import { Metrics } from '../../src/telemetry/metrics.js';
import { nodes } from '../support/manifests.js';
import { World } from '../support/world.js';

const MIDNIGHT = Date.parse('2030-01-01T00:00:00Z');
const HOUR = 3_600_000;
const iso = (ms) => new Date(ms).toISOString();
const fair = (usageHalfLife) => ({ gpu: { order: 'fair', usageHalfLife } });

/** Leases with compare-and-swap, as the API server keeps them. */
class Store {
  readonly leases = new Map();
  writes = 0;

  /** Does the actions until one fails, or `budget` writes have been made. */
  perform(actions, budget = { left: Infinity }) {
    return actions.every((action) => {
      if (action.kind === 'read') return this.perform(action.next(this.leases.get(action.ref.name)), budget);
      if (action.kind === 'list') return this.perform(action.next([...this.leases.values()]), budget);
      const { name, read, labels, annotations } = action;
      if (budget.left-- <= 0 || read?.version !== this.leases.get(name)?.metadata.resourceVersion) return false;
      this.leases.set(name, {
        metadata: { name, uid: name, resourceVersion: `${++this.writes}`, labels, annotations },
      });
      return true;
    });
  }

  show(world) {
    const latest = this.leases.get('berth-usage');
    if (latest) usageLeases(world.cluster).set(usageLeases.slim(latest));
    return world;
  }

  /** Lets a leader work until the time, with nothing going wrong. */
  lead(world, until = world.now) {
    for (;;) {
      const { actions, recheckAt = Infinity } = recordUsage(this.show(world).view);
      this.perform(actions);
      if (actions.length > 0) continue;
      if (world.now === until) return;
      world.now = Math.min(until, recheckAt);
    }
  }

  get days() {
    return daysOn([...this.leases.values()]);
  }

  total(namespace, column) {
    const rows = this.days.flatMap(({ namespaces }) => namespaces);
    return rows.reduce((sum, row) => sum + (row[0] === namespace ? row[column] : 0), 0);
  }
}

function put(world, name, { namespace = name, gpus = 1, created = world.now, bound = undefined, ...more } = {}) {
  const conditions =
    bound === undefined ? [] : [{ type: 'PodScheduled', status: 'True', lastTransitionTime: iso(bound) }];
  return world.addPod(name, {
    gpus,
    node: bound === undefined ? undefined : 'gpu-1',
    metadata: { namespace, creationTimestamp: iso(created) },
    spec: more.spec,
    status: { conditions, startTime: bound && iso(bound), ...more.status },
  });
}

describe('the record of usage', () => {
  const STEP = 5000;
  const STEPS = 100;
  const steps = (max) => fc.integer({ min: 0, max }).map((count) => count * STEP);
  const jobs = fc.array(
    fc.record({ gpus: fc.integer({ min: 1, max: 8 }), at: steps(30), waits: steps(20), runs: steps(30) }),
    { minLength: 1, maxLength: 5 },
  );

  /** Each job has its own namespace, and midnight comes half-way. Returns the milliseconds that are missing of each. */
  function play(all, replicas, faultAt) {
    const store = new Store();
    const start = MIDNIGHT - 40 * STEP;
    const worlds = Array.from({ length: replicas }, () => new World());
    for (let step = 0; step < STEPS; step++) {
      for (const index of worlds.keys()) {
        const fault = step < STEPS - 10 ? faultAt(step, index) : undefined;
        if (fault === 'crash') worlds[index] = store.show(new World());
        const world = worlds[index];
        world.now = start + step * STEP;
        for (const [name, { gpus, at, waits, runs }] of all.entries()) {
          const [created, bound, known] = [start + at, start + at + waits, world.cluster.pods.get(`${name}`)];
          const isNew = !known || (known.boundAt === undefined && world.now >= bound);
          if (world.now >= created && world.now <= bound + runs && isNew)
            put(world, `${name}`, { gpus, created, bound: world.now >= bound ? bound : undefined });
          if (world.now === bound + runs) world.cluster.pods.remove(world.cluster.pods.get(`${name}`));
        }
        if (fault === 'standby') continue;
        if (fault !== 'stale') store.show(world);
        store.perform(recordUsage(world.view).actions, { left: { lost: 0, 'cut short': 1 }[fault] ?? Infinity });
      }
    }
    return all.map(({ gpus, waits, runs }, name) => [
      runs - store.total(`${name}`, 1) / gpus,
      waits - store.total(`${name}`, 2),
    ]);
  }

  const faults = (...kinds) =>
    fc.array(fc.constantFrom(undefined, ...kinds), { minLength: 2 * STEPS, maxLength: 2 * STEPS });
  const check = (property) => fc.assert(property, { seed: 1, numRuns: 25 });

  test('is exact with two leaders, stale views, and writes that are lost', () => {
    check(
      fc.property(jobs, faults('stale', 'lost', 'cut short'), (all, script) => {
        expect(play(all, 2, (step, index) => script[2 * step + index])).toEqual(all.map(() => [0, 0]));
      }),
    );
  });

  test('loses at most a minute of a pod in a crash and a failover', () => {
    check(
      fc.property(jobs, fc.nat(80), (all, crash) => {
        const faultAt = (step) => (step === crash + 3 ? 'crash' : step >= crash && step < crash + 3 && 'standby');
        for (const [ran, waited] of play(all, 1, faultAt)) {
          expect(Math.min(ran, waited)).toBeGreaterThanOrEqual(0);
          expect(ran + waited).toBeLessThanOrEqual(60_000);
        }
      }),
    );
  });

  test('counts nothing twice when two leaders crash', () => {
    const crashes = fc.array(fc.nat(160), { minLength: 1, maxLength: 5 });
    check(
      fc.property(jobs, faults('stale', 'lost', 'cut short'), crashes, (all, script, moments) => {
        const missing = play(all, 2, (step, index) =>
          moments.includes(2 * step + index) ? 'crash' : script[2 * step + index],
        );
        expect(Math.min(...missing.flat())).toBeGreaterThanOrEqual(0);
      }),
    );
  });

  test.each(['Succeeded', 'Failed'])(
    'gives each day its part after an outage, of pods that still run or have %s',
    (phase) => {
      const [store, before, after] = [new Store(), new World(), new World()];
      before.now = MIDNIGHT - HOUR;
      for (const world of [before, after]) put(world, 'long', { gpus: 2, created: before.now, bound: before.now });
      store.lead(before, before.now + 60_000);
      after.now = MIDNIGHT + DAY_MS + HOUR;
      const containerStatuses = [{ name: 'main', state: { terminated: { finishedAt: iso(MIDNIGHT + 3 * HOUR) } } }];
      put(after, 'done', {
        created: MIDNIGHT,
        bound: MIDNIGHT + HOUR,
        status: { phase, containerStatuses },
      });
      store.lead(after);
      expect(store.days.map((day) => [dayOf(day), day.namespaces])).toEqual([
        [MIDNIGHT - DAY_MS, [['long', 2 * HOUR, 0, 0]]],
        [
          MIDNIGHT,
          [
            ['long', 48 * HOUR, 0, 0],
            ['done', 2 * HOUR, HOUR, 0],
          ],
        ],
        [MIDNIGHT + DAY_MS, [['long', 2 * HOUR, 0, 0]]],
      ]);
    },
  );

  test('does not charge a pod for the hours in which nobody saw that it had gone', () => {
    const [store, world] = [new Store(), new World()];
    const pod = put(world, 'a', { bound: world.now });
    store.lead(world, world.now + 60_000);
    world.cluster.pods.remove(pod);
    world.now += 5 * HOUR;
    store.lead(world);
    expect(store.total('a', 1)).toBe(90_000);
  });

  test('does not charge a pod that is stuck terminating beyond its grace period', () => {
    const [store, world] = [new Store(), new World()];
    const pod = put(world, 'a', { bound: world.now });
    store.lead(world, world.now + 60_000);
    world.cluster.pods.set({ ...pod, deletesAt: world.now + 30_000 });
    store.lead(world, world.now + HOUR);
    expect(store.total('a', 1)).toBe(90_000);
  });

  test('is not written while there is no GPU job', () => {
    const [store, world] = [new Store(), new World()];
    world.addPod('web', { node: 'gpu-1' });
    store.lead(world, world.now + DAY_MS);
    expect(store.writes).toBe(0);
    const pod = put(world, 'a', { bound: world.now });
    store.lead(world, world.now + 2000);
    world.cluster.pods.remove(pod);
    store.lead(world, world.now + 3 * DAY_MS);
    expect([store.writes, store.total('a', 1)]).toEqual([1, 2000]);
  });

  test('keeps 400 days and today', () => {
    const [store, world] = [new Store(), new World()];
    put(world, 'a', { bound: world.now });
    store.lead(world, world.now + 30_000);
    world.now = MIDNIGHT + 450 * DAY_MS + HOUR;
    store.lead(world);
    expect([store.leases.size, dayOf(store.days[0])]).toEqual([401, MIDNIGHT + 50 * DAY_MS]);
    expect(store.total('a', 1)).toBe(400 * DAY_MS + HOUR);
  });

  test('fits a Lease with any number of namespaces, keeps the sum, and names the largest users', () => {
    const property = fc.property(
      fc.integer({ min: 1000, max: 9000 }),
      fc.integer({ min: 5, max: 63 }),
      (count, length) => {
        const stays = Array.from({ length: count }, (_, index) => ({
          namespace: `${index}`.padStart(length, 'x'),
          gpus: index + 1,
          since: MIDNIGHT,
          boundAt: MIDNIGHT + HOUR,
          end: Infinity,
        }));
        const first = advance({ at: MIDNIGHT, halfLife: DAY_MS, namespaces: [] }, stays, MIDNIGHT, MIDNIGHT + 2 * HOUR);
        const usage = advance(first, stays, first.at, MIDNIGHT + 21 * HOUR);
        const sum = (column) => usage.namespaces.reduce((total, row) => total + row[column], 0);
        expect(usageRecord.encode(usage).length).toBeLessThan(201_000);
        expect([sum(1), sum(2)]).toEqual([10 * HOUR * count * (count + 1), count * HOUR]);
        expect(usage.namespaces[0].slice(0, 2)).toEqual([stays.at(-1).namespace, count * 20 * HOUR]);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 6 });
  });
});

describe('past use', () => {
  /** The namespace `greedy` has held four GPUs for a week, which ended at the time returned. */
  function afterGreedyWeek(config) {
    const [store, world] = [new Store(), new World(config)];
    const pod = put(world, 'greedy', { gpus: 4, bound: world.now });
    store.lead(world, world.now + 30_000);
    world.now = MIDNIGHT + 7 * DAY_MS;
    store.lead(world);
    world.cluster.pods.remove(pod);
    return store;
  }

  /** A process that has just started. `greedy` has the older waiter. */
  function restarted(store, config, now) {
    const world = store.show(new World(config).addNodes(nodes('gpu', 1, { gpus: 1 })));
    world.now = now;
    put(world, 'greedy', { created: now - 2000 });
    put(world, 'modest', { created: now - 1000 });
    return world;
  }

  const order = (world) => [...queueOrder(world.view)].map(({ name }) => name);

  test('puts a team that had the cluster last week behind one that had none, and fades by half', () => {
    const store = afterGreedyWeek(fair('7d'));
    const world = restarted(store, fair('7d'), MIDNIGHT + 14 * DAY_MS);
    expect(pastUseOf('greedy', world.view)).toBeCloseTo(1, 6);
    expect(order(world)).toEqual(['modest', 'greedy']);
    expect(order(restarted(store, fair('off'), world.now))).toEqual(['greedy', 'modest']);
    const text = statusText(statusOf(world.view, { gaps: new Map(), namespace: undefined }));
    expect(text).toMatch(/HELD +PAST USE +WAITING\ngreedy .* 0 +1 +1\n/);
  });

  test.each(['off', '1h'])('is worked out from the daily totals when the half-life was %s before', (before) => {
    const store = afterGreedyWeek(fair(before));
    const world = restarted(store, fair('7d'), MIDNIGHT + 14 * DAY_MS);
    store.lead(world);
    expect(pastUseOf('greedy', world.view)).toBeCloseTo(1, 6);
  });

  // On one GPU, `a` has a job of ten hours and then short ones. Turns alone would alternate from there.
  const HOURS = { a: [10, 1, 1], b: [1, 1, 1, 1] };
  const sequence = (starts) =>
    starts
      .sort((x, y) => x.at - y.at)
      .map(({ team }) => team)
      .join('');

  test.each([
    ['off', 'abababb'],
    ['1d', 'abbbbaa'],
  ])('with a half-life of %s, a replay and the estimates give the order %s', (halfLife, expected) => {
    const all = Object.entries(HOURS).flatMap(([team, hours]) =>
      hours.map((each) => ({ team, durationMs: each * HOUR })),
    );
    const jobs = all.map((job) => ({ ...job, gpus: 1, submitted: MIDNIGHT }));
    const site = { nodes: [nodeManifest({ name: 'gpu-1', gpus: 1 })], namespaces: [] };
    const config = { gpu: { ...fair(halfLife).gpu, reserveAfter: 'off' } };
    const histories = finish(replay(jobs, site, configSchema(PLUGINS).parse(config), PLUGINS));
    expect(sequence(histories.map(({ job, runs }) => ({ team: job.team, at: runs[0].start })))).toBe(expected);

    const world = new World(config).addNodes(nodes('gpu', 1, { gpus: 1 }));
    for (const [index, { team, durationMs }] of all.entries())
      put(world, `${index}`, { namespace: team, spec: { activeDeadlineSeconds: durationMs / 1000 } });
    const starts = [...finish(estimateStarts(world.view))];
    expect(sequence(starts.map(([index, at]) => ({ team: all[index].team, at })))).toBe(expected);
  });
});

describe('berth usage', () => {
  const NOW = Date.parse('2030-03-10T12:00:00Z');
  const day = (date, ...namespaces) => ({ at: Date.parse(date) + DAY_MS, namespaces });
  const days = [
    day('2030-03-01', ['a', HOUR, 0, 0]),
    day('2030-03-02', ['a', 2 * HOUR, HOUR / 2, 0], ['b', 4 * HOUR, 0, 0]),
    day('2030-03-09', ['a', 8 * HOUR, 0, 0], ['faded', 0, 0, 1]),
  ];

  test.each([
    [{ since: '30d' }, undefined, 'a,11,0.5 b,4,0'],
    [{ since: '99999d' }, 'b', 'b,4,0'],
    [{ since: '2d' }, undefined, 'a,8,0'],
    [{ since: '1d', until: '2030-03-02' }, undefined, 'b,4,0 a,2,0.5'],
    [{ since: '2030-03-01', until: '2030-03-01' }, undefined, 'a,1,0'],
  ])('%j for the namespace %s', (options, only, rows) => {
    const csv = FORMATS.csv(totalsOf(days, periodOf(options, NOW), only));
    expect(csv.split('\n')).toEqual(['name,gpuHours,waitHours', ...rows.split(' ')]);
  });

  test.each([
    [{ since: '30' }, '--since is "30"; write days as 30d'],
    [{ since: '2030-02-30' }, '--since is "2030-02-30"'],
    [{ since: '1d', until: '3/1/2030' }, '--until is "3/1/2030"; write a date as'],
    [{ since: '2030-03-11' }, '--since is after the last day'],
    [{ since: '1d', until: '2020-01-01' }, 'usage is kept for 400 days'],
  ])('refuses %j', (options, message) => {
    expect(() => periodOf(options, NOW)).toThrow(message);
  });

  test('keeps names as text for a spreadsheet', () => {
    const names = ['007', '1e5', '3-4', 'mar-1', 'true', '=a,"b"', 'marketing', 'team-1'];
    const csv = FORMATS.csv({ namespaces: names.map((name) => ({ name, gpuHours: 1, waitHours: 0 })) });
    const cells = ["'007", "'1e5", "'3-4", "'mar-1", "'true", `"'=a,""b"""`, 'marketing', 'team-1'];
    expect(csv.split('\n').slice(1)).toEqual(cells.map((cell) => `${cell},1,0`));
  });
});

test('metrics name a namespace only if the config says so, and only while it has GPU jobs', async () => {
  const world = new World(fair('1h')).addNodes(nodes('gpu', 1, { gpus: 8 }));
  const pods = [put(world, 'a', { gpus: 2, bound: world.now }), put(world, 'b', { created: world.now - 9000 })];
  const [off, on] = [false, true].map((namespaces) => {
    const metrics = new Metrics(PLUGINS, { namespaces });
    observeCluster({ ...world, metrics, now: () => world.now, isLeader: () => true });
    return metrics;
  });
  expect(await off.render()).not.toContain('namespace="');
  expect((await on.render()).split('\n')).toEqual(
    expect.arrayContaining([
      'berth_gpus{state="used"} 2',
      'berth_gpus{state="stranded"} 6',
      'berth_namespace_gpus{namespace="a",state="held"} 2',
      'berth_namespace_gpus{namespace="b",state="waiting"} 1',
      'berth_namespace_queue_oldest_seconds{namespace="b"} 9',
    ]),
  );
  for (const pod of pods) world.cluster.pods.remove(pod);
  expect(await on.render()).not.toContain('namespace="');
});
