import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ApiError } from '../../src/kube/api.js';
import { Leases } from '../../src/kube/leases.js';
import { Refusal } from '../../src/api/hooks.js';
import { claimName, slimClaim } from '../../src/cache/objects.js';
import { pathOf } from '../../src/api/refs.js';
import { bindGuarded } from '../../src/scheduling/binding.js';
import { Claims } from '../../src/scheduling/claims.js';
import { berth } from '../support/manifests.js';
import { MemoryApi } from '../support/memory-api.js';
import { World } from '../support/world.js';

const JOBS = ['a', 'b', 'c'];
const pathOfJob = (name) => pathOf({ kind: 'Pod', namespace: 'test', name });
const LEASE = pathOf({ kind: 'Lease', namespace: 'kube-system', name: claimName('gpu', 'gpu') });
const settle = () => new Promise(setImmediate);

/** Two Berth processes with caches that lag, and a network that delivers their requests in any order. */
class Race {
  readonly server = new MemoryApi();
  readonly inFlight = [];
  readonly faults = [];
  readonly processes;

  constructor(
    readonly slots,
    tamper = (_method, _path, body) => body,
  ) {
    for (const name of [...JOBS, 'last']) this.server.put(pathOfJob(name), new World().rawPod(name, { gpus: 1 }));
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
      const claims = new Claims(
        { api, cluster: world.cluster, leases: new Leases(api, world.config) },
        { id: 'gpu', noun: 'GPU' },
      );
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

  watch(process, count) {
    const { cluster, slimmer } = process.world;
    for (const { path, object, deleted } of this.server.log.slice(process.seen, process.seen + count)) {
      const [table, slim] = path === LEASE ? [cluster.claims, slimClaim(object)] : [cluster.pods, slimmer.pod(object)];
      table[deleted ? 'remove' : 'set'](slim);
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
    else if (kind === 'release') this.start(process.store.claims.release('gpu', new Set(JOBS)));
    else if (kind === 'deliver') this.deliver(index, fate);
    else if (kind === 'watch') this.watch(process, index);
    else if (kind === 'delete') this.server.remove(pathOfJob(job));
    else if (pod?.spec.nodeName) this.server.put(pathOfJob(job), { ...pod, status: { phase: 'Succeeded' } });
  }

  async drain() {
    for (await settle(); this.inFlight.length > 0; await settle()) this.deliver(0, 'answered');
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

function safeAndLive(tamper?) {
  return fc.asyncProperty(fc.constantFrom(1, 1, 2), steps, async (slots, sequence) => {
    const race = new Race(slots, tamper);
    for (const step of sequence) {
      race.step(step);
      await settle();
      if (race.running.length > slots) throw new Error('the node is double-booked');
    }
    await race.drain();
    if (race.running.length > slots) throw new Error('the node is double-booked');

    // No slot has leaked: with every job over or fenced, one release empties the claim and the next job is bound.
    const [process] = race.processes;
    for (const job of JOBS) race.step({ kind: 'finish', side: 0, job });
    race.step({ kind: 'release', side: 0, job: 'a' });
    await race.drain();
    expect(race.server.objects.has(LEASE)).toBe(false);
    race.watch(process, Infinity);
    race.bind(process, 'last');
    await race.drain();
    expect(race.running.map(({ metadata }) => metadata.name)).toEqual(['last']);
    expect(race.faults).toEqual([]);
  });
}

const RUNS = { seed: 7, numRuns: 600, endOnFailure: true };

test('no interleaving of claims, binds, releases and lost replies double-books a node or leaks a slot', () =>
  fc.assert(safeAndLive(), RUNS));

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
  const result = await fc.check(safeAndLive(tamper), RUNS);
  expect(String(result.errorInstance)).toContain('double-booked');
});
