// Clusters in memory for the page to show.
import { slimNamespace } from '../../src/cache/objects.js';
import { writeReservation } from '../../src/plugins/backfill/record.js';
import { member } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

export function emptyWorld(config = {}) {
  const world = new World(config);
  world.now = Date.now();
  return world;
}

export function addPod(world: World, path: string, state: PodState = {}) {
  const [namespace, name] = path.split('/');
  const startTime = state.node && new Date(world.now - (state.age ?? 0) * 1000).toISOString();
  const status = { startTime, ...state.status };
  return world.addPod(name, { ...state, metadata: { namespace, ...state.metadata }, status });
}

const gpuJob = (minutes: number, ageMinutes: number, node?: string, spec = {}) => ({
  gpus: 1,
  cpu: 3,
  age: ageMinutes * 60,
  node,
  spec: { activeDeadlineSeconds: minutes * 60, ...spec },
});

/** Something of everything. */
export function busyWorld(config = {}) {
  const world = emptyWorld(config).addNodes(
    nodes('gpu', 3, { gpus: 8 }),
    { name: 'gpu-4', gpus: 2, labels: berth({ 'gpu-slots': 'auto' }) },
    nodes('linux', 2),
    { name: 'windows-1', os: 'windows' },
  );
  world.setNodeReady('linux-2', false);
  const add = (path: string, state: PodState) => addPod(world, path, state);
  add('vision/train-a', gpuJob(60, 48, 'gpu-1'));
  add('speech/align', gpuJob(45, 20, 'gpu-2'));
  add('vision/train-b', gpuJob(90, 51, 'gpu-3'));
  add('render/frames-1', gpuJob(20, 14, 'gpu-4'));
  add('render/frames-2', gpuJob(20, 3, 'gpu-4'));
  add('speech/finetune', gpuJob(40, 4, undefined, { priority: 100, preemptionPolicy: 'Never' }));
  add('vision/train-c', gpuJob(60, 26));
  add('render/frames-3', gpuJob(20, 17));
  add('render/frames-4', gpuJob(20, 9, undefined, { schedulingGates: [{ name: 'berth.scheduler/queue' }] }));
  add('shop/web', { labels: berth({ colocate: 'front' }), node: 'linux-1', cpu: 2 });
  add('shop/cache', { labels: berth({ colocate: 'front' }), node: 'linux-1', cpu: 1 });
  add('shop/catalog', { annotations: berth({ 'run-after-ready': 'command: [./configure]' }), node: 'linux-1' });
  add('shop/solver', { labels: berth({ pair: 'report', role: 'server' }), os: 'windows', age: 70 });
  add('shop/huge', { cpu: 64, age: 300 });
  return world;
}

/** The same with fair shares, and a gang of two for which one freed slot is kept. */
export function sharedWorld() {
  const world = busyWorld({ gpu: { order: 'fair' } });
  for (const [name, labels] of [
    ['vision', { 'gpu-weight': '2' }],
    ['render', { 'gpu-max-slots': '2' }],
  ] as const)
    world.cluster.namespaces.set(slimNamespace({ metadata: { name, uid: name, labels: berth(labels) } }));
  for (const name of ['align', 'finetune']) world.cluster.pods.remove(world.cluster.pods.get(name));
  const worker = { ...gpuJob(30, 35), ...member('asr', 2) };
  addPod(world, 'speech/asr-1', worker);
  const record = { nodes: ['gpu-2', 'gpu-1'], due: world.now + 750_000, awaited: 1, since: world.now, round: 0 };
  const { annotations, conditions } = writeReservation(addPod(world, 'speech/asr-0', worker), record, world.now);
  addPod(world, 'speech/asr-0', {
    ...worker,
    annotations: { ...worker.annotations, ...annotations },
    status: { conditions },
  });
  addPod(world, 'shop/etl-0', member('etl', 3, { gpus: 0 }));
  return world;
}

/** Teams with terms, on nodes of eight GPUs. */
export function labWorld() {
  const world = emptyWorld({ gpu: { order: 'fair', defaultSlots: 'auto' } });
  const closing = berth({ 'closes-at': new Date(world.now + 7_210_000).toISOString() });
  world.addNodes(
    nodes('gpu', 3, { gpus: 8 }).map((node, index) => ({ ...node, annotations: index === 1 ? closing : {} })),
  );
  for (const [name, labels, annotations = {}] of [
    ['vision', { 'gpu-weight': '2', 'gpu-guarantee': '12' }],
    ['students', { 'gpu-guarantee': '4', 'gpu-max': '6', 'max-runtime': '8h' }, { expedite: 'pod/thesis' }],
    ['guests', { 'gpu-max': '0' }],
  ] as const) {
    const metadata = { name, uid: name, labels: berth(labels), annotations: berth(annotations) };
    world.cluster.namespaces.set(slimNamespace({ metadata }));
  }
  const of = (kind, name) => ({ metadata: { ownerReferences: [{ kind, name, uid: name, controller: true }] } });
  const add = (path: string, state: PodState) => addPod(world, path, state);
  add('vision/train', { gpus: 8, age: 7200, node: 'gpu-1' });
  add('vision/render', { gpus: 2, age: 600, node: 'gpu-3' });
  add('students/notebook-0', { gpus: 1, age: 10_800, node: 'gpu-2', ...of('StatefulSet', 'notebook') });
  add('students/sweep-1', { ...gpuJob(60, 20, 'gpu-2'), gpus: 2, ...of('Job', 'sweep') });
  add('students/sweep-2', { ...gpuJob(60, 5, 'gpu-2'), gpus: 2, ...of('Job', 'sweep') });
  add('vision/finetune', { gpus: 8, age: 900 });
  add('vision/sizeless', { gpus: 1, annotations: berth({ 'gang-size': 'auto' }), ...of('Job', 'absent') });
  add('students/thesis', { gpus: 4, age: 60 });
  add('guests/visit', { gpus: 1, age: 3000 });
  return world;
}

/** Every slot is taken, and twice as many jobs wait. */
export function largeWorld(size: number) {
  const world = emptyWorld().addNodes(nodes('gpu', size, { gpus: 8 }));
  for (let n = 1; n <= size; n++) addPod(world, `team-${n % 20}/run-${n}`, gpuJob(120, n % 100, `gpu-${n}`));
  for (let n = 1; n <= 2 * size; n++) addPod(world, `team-${n % 20}/wait-${n}`, gpuJob(60, (2 * size - n) / 60));
  return world;
}
