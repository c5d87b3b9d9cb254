// Berth remembers the searches that failed. After a change that ends such a failure, it must act as a new process would.
import { afterEach, expect, jest, test } from '@jest/globals';
import { QUEUE_GATE } from '../../src/api/keys.js';
import { PARKED_SWEEP_MS } from '../../src/api/timing.js';
import { slimNamespace } from '../../src/cache/objects.js';
import { Evictor } from '../../src/controller/evictor.js';
import { Executor } from '../../src/controller/executor.js';
import { deadlines } from '../../src/plugins/jobs/deadlines.js';
import { Scheduler } from '../../src/scheduling/scheduler.js';
import { terminating, UNSCHEDULABLE } from '../support/findings.js';
import { member } from '../support/gangs.js';
import { berth } from '../support/manifests.js';
import { runtimeOf } from '../support/runtime.js';
import { World, type PodState } from '../support/world.js';

afterEach(() => void jest.useRealTimers());

const NO_EVICT = { annotations: berth({ 'no-evict': 'true' }) };
const URGENT = { spec: { priority: 100 } };
const AN_HOUR = { activeDeadlineSeconds: 3600 };
const FOREIGN = { metadata: { namespace: 'other' } };

class Scene extends World {
  constructor() {
    super({ gpu: { defaultSlots: 'auto' } });
  }

  team(name: string, labels = {}) {
    this.cluster.namespaces.set(slimNamespace({ metadata: { name, uid: name, labels: berth(labels) } }));
  }

  close(name: string, minutes: number) {
    const time = new Date(this.now + minutes * 60_000).toISOString();
    this.addNodes({ name, gpus: 1, annotations: berth({ 'closes-at': time }) });
  }

  park(name: string, state: PodState = {}) {
    this.addPod(name, { gpus: 1, status: UNSCHEDULABLE, ...state });
  }

  remove(name: string) {
    this.cluster.pods.remove(this.cluster.pods.get(name));
  }

  /** What `outcome` gives before the change and after it, each once a sweep has passed. */
  async around(change: () => unknown, part: { tick(): void }, outcome: () => unknown) {
    const look = async () => {
      part.tick();
      await jest.advanceTimersByTimeAsync(2 * PARKED_SWEEP_MS);
      return outcome();
    };
    const before = await look();
    change();
    return [before, await look()];
  }
}

/** Each sets a scene, and returns the change after which the pod `waiter` can start. */
const STARTS: Record<string, (scene: Scene) => () => unknown> = {
  'a closing is put off far enough for it, but not for an older job of its size'(scene) {
    scene.close('a', 10);
    scene.park('endless', { age: 60 });
    scene.park('waiter', { spec: AN_HOUR });
    return () => scene.close('a', 600);
  },
  'it comes when as many nodes are closed to it as were to an older job, but not the same'(scene) {
    scene.close('idle', 600);
    scene.addNodes({ name: 'busy', gpus: 1 }).addPod('holder', { gpus: 1, node: 'busy' });
    scene.park('endless', { age: 60 });
    return () => {
      scene.close('busy', 10);
      scene.addPod('waiter', { gpus: 1, spec: { ...AN_HOUR, schedulingGates: [{ name: QUEUE_GATE }] } });
    };
  },
  'its Job gets a deadline that ends before a closing'(scene) {
    scene.close('a', 10);
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'job', uid: 'job', controller: true }];
    scene.park('waiter', { metadata: { ownerReferences } });
    const endsAt = scene.now + 120_000;
    return () => deadlines(scene.cluster).set({ kind: 'Job', uid: 'job', name: 'job', namespace: 'test', endsAt });
  },
  'it may borrow GPUs, but an older job of its size may not'(scene) {
    scene.addNodes({ name: 'a', gpus: 8 }, { name: 'b', gpus: 1 });
    scene.team('test', { 'gpu-guarantee': '1' });
    scene.team('other', { 'gpu-guarantee': '8' });
    scene.park('firm', { gpus: 2, age: 60, ...NO_EVICT });
    scene.park('waiter', { gpus: 2 });
    return () => scene.addPod('small', { gpus: 1, node: 'b' });
  },
};

test.each(Object.entries(STARTS))('a job gets a node when %s', async (_title, set) => {
  const scene = new Scene();
  const change = set(scene);
  jest.useFakeTimers({ now: scene.now });
  const runtime = runtimeOf(scene, { api: { patch: () => Promise.resolve({ metadata: {} }) } });
  const scheduler = new Scheduler(runtime, scene.slimmer, new Executor(runtime));
  expect(await scene.around(change, scheduler, () => scene.cluster.nodeOf('waiter'))).toEqual([
    undefined,
    expect.any(String),
  ]);
});

/** The waiter needs the whole cap, and could use only the node `free`. */
function underCap(scene: Scene, peer: PodState) {
  scene.addNodes(['free', 'x', 'y'].map((name) => ({ name, gpus: 4 })));
  scene.team('test', { 'gpu-max': '4' });
  for (const node of ['x', 'y']) scene.addPod(`foreign-${node}`, { gpus: 2, node, ...FOREIGN, ...URGENT });
  scene.addPod('victim', { gpus: 2, node: 'x' });
  scene.addPod('peer', { gpus: 2, node: 'y', ...peer });
  scene.park('waiter', { gpus: 4, ...URGENT });
}

function besideLauncher(scene: Scene) {
  const launch = (options) => scene.addPod('launcher', { ...member('g', 2, options), gpus: undefined, node: 'cpu' });
  scene.addNodes({ name: 'gpu', gpus: 1 }, { name: 'cpu' });
  scene.addPod('victim', { ...member('g', 2), node: 'gpu' });
  launch(NO_EVICT);
  scene.park('waiter', URGENT);
  return launch;
}

/** Each returns the change after which the eviction of `victim` helps. */
const EVICTIONS: typeof STARTS = {
  'a job under the same cap ends on a node that the waiter cannot use'(scene) {
    underCap(scene, URGENT);
    return () => scene.remove('peer');
  },
  'such a job loses its protection'(scene) {
    underCap(scene, NO_EVICT);
    return () => scene.addPod('peer', { gpus: 2, node: 'y' });
  },
  "its gang's launcher loses its protection, on a node without GPUs"(scene) {
    const launch = besideLauncher(scene);
    return () => launch({});
  },
  'such a launcher is deleted'(scene) {
    besideLauncher(scene);
    return () => scene.remove('launcher');
  },
  'the entry that would have had the rest of the node is deleted'(scene) {
    scene.addNodes({ name: 'a', gpus: 8 });
    scene.addPod('leaving', { gpus: 4, node: 'a', metadata: terminating(scene, 600) });
    scene.addPod('victim', { gpus: 4, node: 'a' });
    scene.park('ahead', { gpus: 4, age: 60, ...URGENT });
    scene.park('waiter', { gpus: 8, ...URGENT });
    return () => scene.remove('ahead');
  },
};

test.each(Object.entries(EVICTIONS))('a job is preempted when %s', async (_title, set) => {
  const scene = new Scene();
  const change = set(scene);
  jest.useFakeTimers({ now: scene.now });
  const create = jest.fn(() => Promise.resolve({}));
  const api = { create, list: () => Promise.resolve([]) };
  const leases = { read: () => Promise.resolve(), swap: () => Promise.resolve() };
  const evictor = new Evictor(runtimeOf(scene, { api, leases }), { perform: () => Promise.resolve() });
  const isEvicted = () => create.mock.calls.some(([path]) => path.endsWith('/victim/eviction'));
  expect(await scene.around(change, evictor, isEvicted)).toEqual([false, true]);
});
