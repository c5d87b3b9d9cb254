import { describe, expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { ApiError } from '../../src/kube/api.js';
import { Leases } from '../../src/kube/leases.js';
import { Refusal } from '../../src/api/hooks.js';
import { CLAIM_NODE, claimName, slimClaim, slimNamespace, subjectFor } from '../../src/cache/objects.js';
import { pathOf } from '../../src/api/refs.js';
import { bindGuarded } from '../../src/scheduling/binding.js';
import { Claims, MOST_LISTED } from '../../src/scheduling/claims.js';
import { Tally } from '../../src/scheduling/tally.js';
import { CLAIM_WAIT_MS } from '../../src/api/timing.js';
import { berth } from '../support/manifests.js';
import { MemoryApi } from '../support/memory-api.js';
import { readRecord, record } from '../support/records.js';
import { World } from '../support/world.js';

const JOBS = ['a', 'b', 'c'];
/** The GPUs that each job asks for. */
const SIZES = { a: 2, b: 1, c: 0, last: 1 };
const pathOfJob = (name) => pathOf({ kind: 'Pod', namespace: 'test', name });
const NAMESPACE = subjectFor('test');
const leaseOf = (subject) => pathOf({ kind: 'Lease', namespace: 'kube-system', name: claimName(subject) });
const settle = () => new Promise(setImmediate);
jest.useFakeTimers({ doNotFake: ['setImmediate', 'nextTick'] });

/** Two Berth processes with caches that lag, and a network that delivers their requests in any order. */
class Race {
  readonly server = new MemoryApi();
  readonly inFlight = [];
  readonly faults = [];
  readonly processes;

  constructor(
    { slots = 9999, caps = {}, mostListed = MOST_LISTED, jobs = SIZES },
    tamper = (_method, _path, body) => body,
  ) {
    const maker = new World();
    for (const [name, gpus] of Object.entries(jobs))
      this.server.put(pathOfJob(name), maker.rawPod(name, { gpus, labels: berth({ 'gpu-job': 'true' }) }));
    const request = (method, path, body) =>
      new Promise((resolve, reject) =>
        this.inFlight.push({ method, path, body: tamper(method, path, body), resolve, reject }),
      );
    const api = {
      request,
      find: (path) => request('GET', path, undefined),
      create: (path, body) => request('POST', path, body),
      patch: (path, body) => request('PATCH', path, body),
    };
    this.processes = [0, 1].map(() => {
      const world = new World().addNodes({ name: 'gpu', gpus: 8, labels: berth({ 'gpu-slots': String(slots) }) });
      const { cluster, config } = world;
      cluster.namespaces.set(slimNamespace({ metadata: { name: 'test', uid: 'test', labels: berth(caps) } }));
      const claims = new Claims({ api, cluster, config, leases: new Leases(api, config) }, mostListed);
      const process = {
        world,
        seen: 0,
        store: { api, claims, isFresh: () => true },
      };
      this.watch(process, Infinity);
      return process;
    });
  }

  get running() {
    return [...this.server.objects.values()].filter(
      ({ spec, status }) => spec.nodeName && status.phase !== 'Succeeded',
    );
  }

  get gpusHeld() {
    const asked = this.running.map(({ spec }) => Number(spec.containers[0].resources?.limits?.['nvidia.com/gpu'] ?? 0));
    return asked.reduce((sum, gpus) => sum + Math.max(gpus, 1), 0);
  }

  watch(process, count) {
    const { cluster, slimmer } = process.world;
    for (const { path, object, deleted } of this.server.log.slice(process.seen, process.seen + count)) {
      const isPod = path.includes('/pods/');
      const [table, slim] = isPod ? [cluster.pods, slimmer.pod(object)] : [cluster.claims, slimClaim(object)];
      table[deleted ? 'remove' : 'set'](slim);
      if (isPod && !deleted) cluster.podsVersion = slim.version;
      process.seen++;
    }
  }

  start(operation) {
    operation.catch((error) => {
      if (!(error instanceof ApiError || error instanceof Refusal)) this.faults.push(error);
    });
  }

  bind(process, name) {
    const pod = process.world.cluster.pods.get(name);
    if (pod) this.start(bindGuarded(pod, 'gpu', {}, process.store));
  }

  /** `late`: the caller gives up, and the request still arrives afterwards. */
  deliver(index, fate) {
    const [call] = this.inFlight.splice(index % this.inFlight.length, 1);
    if (!call) return;
    if (fate !== 'answered') call.reject(new ApiError(0, 'no reply'));
    if (fate === 'late') this.inFlight.push(call);
    if (fate === 'late' || fate === 'dropped') return;
    try {
      call.resolve(this.server.handle(call.method, call.path, call.body));
    } catch (error) {
      call.reject(error);
    }
  }

  step({ kind, side, job, index, fate }) {
    const process = this.processes[side];
    const pod = this.server.objects.get(pathOfJob(job));
    if (kind === 'bind') this.bind(process, job);
    else if (kind === 'release')
      for (const subject of ['gpu', NAMESPACE]) this.start(process.store.claims.release(subject, new Set(JOBS)));
    else if (kind === 'deliver') this.deliver(index, fate);
    else if (kind === 'watch') this.watch(process, index);
    else if (kind === 'delete') this.server.remove(pathOfJob(job));
    else if (pod?.spec.nodeName) this.server.put(pathOfJob(job), { ...pod, status: { phase: 'Succeeded' } });
  }

  /** Answers every request. A wait for the cache runs out, unless the watches are live. */
  async drain({ watching = false } = {}) {
    for (await settle(); this.inFlight.length > 0 || jest.getTimerCount() > 0; await settle()) {
      if (this.inFlight.length === 0) jest.advanceTimersByTime(CLAIM_WAIT_MS);
      while (this.inFlight.length > 0) this.deliver(0, 'answered');
      if (watching) for (const process of this.processes) this.watch(process, Infinity);
    }
  }
}

const weighted = (weights) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([value, weight]) => Array(weight).fill(value)));

const steps = fc.array(
  fc.record({
    kind: weighted({ deliver: 24, bind: 7, release: 4, watch: 3, finish: 1, delete: 1 }),
    side: fc.integer({ min: 0, max: 1 }),
    job: fc.constantFrom(...JOBS),
    index: fc.integer({ min: 0, max: 5 }),
    fate: weighted({ answered: 12, late: 2, unanswered: 1, dropped: 1 }),
  }),
  { minLength: 40, maxLength: 90 },
);

const NODES = fc.constantFrom({ slots: 1 }, { slots: 1 }, { slots: 2 });
/** Claims that list one pod. With a head start, a job runs that the claim has left out and only one process has seen. */
const FULL = fc.record({
  slots: fc.constantFrom(2, 9),
  caps: fc.constantFrom({ 'gpu-max-slots': '2' }, { 'gpu-max': '3' }, { 'gpu-max': '2' }),
  mostListed: fc.constant(1),
  headStart: fc.boolean(),
});

function safeAndLive(setups, tamper?) {
  return fc.asyncProperty(setups, steps, async (setup, sequence) => {
    const race = new Race(setup, tamper);
    const { slots, caps = {} } = setup;
    const check = () => {
      if (race.running.length > slots) throw new Error('the node is double-booked');
      if (race.running.length > caps['gpu-max-slots'] || race.gpusHeld > caps['gpu-max'])
        throw new Error('the namespace is double-booked');
    };
    for (const step of setup.headStart ? ['bind b', 'bind c', 'finish c', 'release c'] : []) {
      const [kind, job] = step.split(' ');
      race.step({ kind, side: 0, job });
      await race.drain();
      race.watch(race.processes[0], Infinity);
    }
    for (const step of sequence) {
      race.step(step);
      await settle();
      check();
    }
    await race.drain();
    check();

    // No slot has leaked: with every job over or fenced, one release empties the claim and the next job is bound.
    const [process] = race.processes;
    for (const job of JOBS) race.step({ kind: 'finish', side: 0, job });
    if (setup.mostListed) race.watch(process, Infinity);
    for (const subject of ['gpu', NAMESPACE]) {
      race.start(process.store.claims.release(subject, new Set(JOBS)));
      await race.drain();
    }
    expect([...race.server.objects.keys()].filter((path) => path.includes('/leases/'))).toEqual([]);
    race.watch(process, Infinity);
    race.bind(process, 'last');
    await race.drain();
    expect(race.running.map(({ metadata }) => metadata.name)).toEqual(['last']);
    expect(race.faults).toEqual([]);
  });
}

const RUNS = { seed: 7, numRuns: 600, endOnFailure: true };

test('no interleaving of claims, binds, releases and lost replies double-books a node or leaks a slot', () =>
  fc.assert(safeAndLive(NODES), RUNS));

test('nor does any pass a limit in slots or GPUs when the claims are full', () =>
  fc.assert(safeAndLive(FULL), { ...RUNS, numRuns: 200 }));

test.each([
  [
    'a Binding without the version',
    (_method, path, body) => (path.endsWith('/binding') ? { ...body, metadata: { uid: body.metadata.uid } } : body),
  ],
  ['a release without the fence', (method, _path, body) => (method === 'PATCH' ? { metadata: {} } : body)],
  [
    'a claim deleted without preconditions',
    (method, _path, body) => (method === 'DELETE' ? { preconditions: {} } : body),
  ],
])('the same search finds the double booking of %s', async (_name, tamper) => {
  const result = await fc.check(safeAndLive(NODES, tamper), RUNS);
  expect(String(result.errorInstance)).toContain('double-booked');
});

test('the search finds the double booking of a full claim that does not say what it leaves out', async () => {
  const tamper = (method, _path, body) =>
    method === 'PUT' ? JSON.parse(JSON.stringify(body).replace('unlisted', 'ignored')) : body;
  expect(String((await fc.check(safeAndLive(FULL, tamper), RUNS)).errorInstance)).toContain('double-booked');
});

test.each([
  ['gpu-max-slots', '1100'],
  ['gpu-max', '2200'],
])('a %s of %s is reached and not passed by a burst of pods with the longest names', async (key, cap) => {
  const names = Array.from({ length: 1150 }, (_, index) => `${index}`.padEnd(253, 'x'));
  const race = new Race({ caps: { [key]: cap }, jobs: Object.fromEntries(names.map((name) => [name, 2])) });
  // A pod that has lost too many races comes again, as it would through kube-scheduler.
  for (let round = 0; round < 5; round++) {
    const waiting = names.filter((name) => !race.server.objects.get(pathOfJob(name)).spec.nodeName);
    waiting.forEach((name, index) => race.bind(race.processes[index % 2], name));
    await race.drain({ watching: true });
  }
  expect([race.running.length, race.faults]).toEqual([1100, []]);
  const claims = race.server.log.flatMap(({ object }) => readRecord('claim', object.metadata.annotations) ?? []);
  expect(Math.max(...claims.map(({ holders }) => holders.length))).toBe(MOST_LISTED);
});

describe("a namespace's claim", () => {
  async function boundBeside(claim) {
    const race = new Race({ caps: { 'gpu-max': '3' } });
    const annotations = { [CLAIM_NODE]: NAMESPACE, ...record('claim', { nonce: '', ...claim }) };
    race.server.put(leaseOf(NAMESPACE), {
      metadata: { name: claimName(NAMESPACE), uid: 'own', annotations },
      spec: {},
    });
    for (const job of ['b', 'c']) {
      race.bind(race.processes[0], job);
      await race.drain({ watching: true });
    }
    return race.running.map(({ metadata }) => metadata.name);
  }

  test('of an earlier release counts the GPUs of its holders', async () => {
    expect(await boundBeside({ holders: [{ uid: 'a', name: 'a', namespace: 'test' }] })).toEqual(['b']);
  });

  test('is closed to a cache that is behind it, unless it was restored from another cluster', async () => {
    expect(await boundBeside({ holders: [], unlisted: { version: '9999', lease: 'own' } })).toEqual([]);
    expect(await boundBeside({ holders: [], unlisted: { version: '9999', lease: 'other' } })).toEqual(['b', 'c']);
  });
});

test('pods that share a slot count as one job, with the GPUs that they ask for together', () => {
  const [first, second] = [0, 4].map((gpus) => ({ uid: `${gpus}`, sharedSlot: 'shared', gpus }));
  expect(new Tally([first]).with(first)).toEqual({ slots: 1, gpus: 1 });
  expect(new Tally([first]).with(second)).toEqual({ slots: 1, gpus: 4 });
  expect(new Tally([second, first]).with({ uid: 'alone', gpus: 0 })).toEqual({ slots: 2, gpus: 5 });
  expect([first, second].map((each) => new Tally([first], () => 4).with(each).gpus)).toEqual([4, 4]);
});
