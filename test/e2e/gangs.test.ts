// Gangs behind the real Job, Deployment and quota controllers. The operators are played by test/support/operators.ts.
import { expect, test } from '@jest/globals';
import { gangJob, resourceQuota } from '../support/gangs.js';
import {
  berth,
  conditionOf,
  deployment,
  hasEnded,
  job,
  nodes,
  pod,
  priorityClass,
  until,
  useCluster,
} from '../support/harness.js';
import * as made from '../support/operators.js';

const c = useCluster({ config: { evictor: { grace: '0s' } } });

const GPU = { gpus: 1 };
const RACK = 'topology.kubernetes.io/rack';
const pool = (name, count) => nodes(name, count, { gpus: 8, labels: { pool: name } });
const inPool = (name) => ({ ...GPU, spec: { nodeSelector: { pool: name } } });
const running = (app) =>
  c.pods({ app }).filter((each) => each.status.phase === 'Running' && !each.metadata.deletionTimestamp);
const runs = (app, count) =>
  until(
    `${count} of ${app} run`,
    () =>
      running(app).length === count &&
      running(app)
        .map(({ metadata }) => metadata.name)
        .sort(),
    60_000,
  );
// The garbage collector would delete pods whose owners do not exist.
const orphan = (each) => ({ ...each, metadata: { ...each.metadata, ownerReferences: undefined } });
const says = (name, text) => until(`${name} says "${text}"`, () => c.whyPending(name).includes(text));
const completes = (name) =>
  until(`${name} is complete`, async () => (await c.get('Job', name)).status.completionTime, 90_000);

test('two gangs take turns at a quota that holds one, and check names the quota for a larger gang', async () => {
  await c.addNodes(nodes('gpu', 6, GPU));
  await c.create(resourceQuota('gpus', 3));
  await until('the quota is in force', async () => (await c.get('ResourceQuota', 'gpus')).status.hard);
  // Each Job gets some of its pods made, as when their controller works on both at once.
  await c.create(gangJob('a', 3, { seconds: 0.1 }, { parallelism: 2 }));
  await until('the first has two pods', () => c.pods().length === 2);
  await c.create(gangJob('b', 3, { seconds: 0.1 }));
  await until('the second has one', () => c.pods().length === 3);
  await c.patch('Job', 'a', { spec: { parallelism: 3 } });
  const checked = c.cli('check', '-f', c.plane.workspace.write('large.json', gangJob('large', 4)));
  await Promise.all([completes('a'), completes('b')]);
  expect((await c.events('b')).map(({ reason }) => reason)).toContain('WaitingForQuota');
  const { metadata, status } = await c.get('Job', 'b');
  expect([status.failed, metadata.annotations]).toEqual([undefined, undefined]);
  expect((await checked).stdout).toContain('the ResourceQuota gpus allows 3 requests.nvidia.com/gpu');
});

// A Job waits ten seconds before it retries a pod, so these share that wait.
test('a gang outlives what happens to its members', async () => {
  await c.addNodes(...['kept', 'last', 'waves', 'model'].map((name) => pool(name, 3)));

  async function slotIsKeptForReplacement() {
    await c.create(gangJob('kept', 3, inPool('kept')));
    const [first] = await runs('kept', 3);
    await c.create(pod('other', inPool('kept')));
    await says('other', 'GPU slot');
    await c.kubelet.finish(first, 1);
    await says('other', 'not kept for the rest of a gang');
    await runs('kept', 3);
    expect(c.nodeOf('other')).toBeUndefined();
  }

  async function lastMemberIsRetried() {
    const podFailurePolicy = { rules: [{ action: 'FailIndex', onExitCodes: { operator: 'In', values: [42] } }] };
    await c.create(gangJob('last', 3, inPool('last'), { backoffLimitPerIndex: 1, podFailurePolicy }));
    const names = await runs('last', 3);
    await Promise.all([0, 42, 1].map((exitCode, index) => c.kubelet.finish(names[index], exitCode)));
    await until('the Job has counted them', async () => (await c.get('Job', 'last')).status.failedIndexes === '1');
    for (const name of names.slice(0, 2)) await c.delete('Pod', name);
    await until('the retry runs', () => running('last').some(({ metadata }) => !names.includes(metadata.name)), 60_000);
  }

  async function smallerLastWaveRuns() {
    await c.create(
      job('waves', { ...made.AUTO, ...inPool('waves'), seconds: 0.1 }, { parallelism: 3, completions: 5 }),
    );
    await completes('waves');
  }

  async function rolloutEnds() {
    await c.create(
      deployment('model', { ...inPool('model'), annotations: berth({ 'gang-size': '2' }) }, { replicas: 2 }),
    );
    await runs('model', 2);
    await c.kubectl('set', 'image', 'deployment/model', 'main=example.com/serve:2');
    await c.kubectl('rollout', 'status', 'deployment/model', '--timeout=60s');
  }

  await Promise.all([slotIsKeptForReplacement(), lastMemberIsRetried(), smallerLastWaveRuns(), rolloutEnds()]);
});

test('a gang takes one zone in the order of its indexes, and after a preemption runs again before later jobs', async () => {
  const zone = (name, count) => nodes(name, count, { ...GPU, labels: { 'topology.kubernetes.io/zone': name } });
  await c.addNodes(zone('a', 1), zone('b', 3), zone('c', 1));
  await c.create(priorityClass('urgent', 1000));
  await c.create(gangJob('train', 3));
  const before = await runs('train', 3);
  expect(before.map((name) => c.nodeOf(name))).toEqual(['b-1', 'b-2', 'b-3']);
  await c.createAll(['a-1', 'c-1'].map((on) => pod(on, { ...GPU, on })));
  await c.create(gangJob('train-later', 3));
  await until('the later gang waits', () => c.pods({ app: 'train-later' }).length === 3);
  await c.create(
    pod('urgent', { ...GPU, on: 'b-2', labels: { app: 'urgent' }, spec: { priorityClassName: 'urgent' } }),
  );
  await runs('urgent', 1);
  await until(
    'its pods are made again',
    () => c.pods({ app: 'train' }).filter(({ spec }) => !spec.nodeName).length === 3,
  );
  await c.kubelet.finish('urgent');
  await runs('train', 3);
  expect(running('train-later')).toEqual([]);
});

test("a Deployment's gang runs again after a preemption, before a later job", async () => {
  await c.addNodes(nodes('gpu', 2, GPU));
  await c.create(priorityClass('pressing', 1000));
  await c.create(deployment('model', { ...GPU, annotations: berth({ 'gang-size': '2' }) }, { replicas: 2 }));
  await runs('model', 2);
  await c.create(gangJob('next', 2));
  await until('the later gang waits', () => c.pods({ app: 'next' }).length === 2);
  // Ages are cut to the second.
  const newest = Math.max(...c.pods().map(({ metadata }) => Date.parse(metadata.creationTimestamp)));
  await until('new pods would be younger', () => Date.now() >= newest + 1000);
  await c.create(pod('urgent', { ...GPU, labels: { app: 'urgent' }, spec: { priorityClassName: 'pressing' } }));
  await runs('urgent', 1);
  await until(
    'its pods are made again',
    () => c.pods({ app: 'model' }).filter(({ spec }) => !spec.nodeName).length === 2,
  );
  await c.kubelet.finish('urgent');
  await runs('model', 2);
  expect(running('next')).toEqual([]);
});

test("operators' workloads are gangs, and one that cannot be made whole gives its GPUs back", async () => {
  await c.addNodes(pool('set', 4), pool('serve', 2), pool('torch', 2));
  const auto = (name) => ({ ...made.AUTO, ...inPool(name), labels: { app: name } });
  const torch = made.pyTorchJob('torch', 1, {}, auto('torch'));
  await c.create(orphan(made.podsOfPyTorchJob(torch)[0]));
  await says('torch-master-0', 'cannot list pytorchjobs of kubeflow.org/v1');
  await c.delete('Pod', 'torch-master-0');
  await c.createAll(['JobSet', 'LeaderWorkerSet', 'PyTorchJob'].map(made.definitionOf));
  await c.configure({ gang: { recoveryTimeout: '2s' } });

  const [first, second] = made.jobsOfJobSet(
    await c.create(made.jobSet('set', [{ name: 'node', replicas: 2, parallelism: 2 }], {}, auto('set'))),
  );
  await c.create(first);
  await until('it waits for the other Job', () =>
    c.pods({ app: 'set' }).some(({ metadata }) => c.whyPending(metadata.name).includes('gang set to have the 4 pods')),
  );
  await c.create(second);

  const groups = await c.create(made.leaderWorkerSet('serve', 2, 2, {}, auto('serve')));
  for (const each of made.podsOfLeaderWorkerSet(groups)) await c.create(orphan(each));
  await c.create(made.pyTorchJob('loose', 1, {}, {})).then((loose) => c.createAll(made.podsOfPyTorchJob(loose)));
  await c.createAll(made.podsOfPyTorchJob(await c.create(torch)));
  expect(await runs('serve', 2)).toEqual(['serve-0', 'serve-0-1']);
  await Promise.all([runs('set', 4), runs('torch', 2)]);
  await until('the job without a gang is warned', async () =>
    (await c.events('loose')).some(({ message }) => message.includes('berth.scheduler/gang-size: auto')),
  );

  await c.delete('Pod', 'torch-worker-0');
  await until('it says so', () => conditionOf(c.pod('torch-master-0'), 'berth.scheduler/gang-incomplete'));
  await until('the master is evicted', () => c.pods({ app: 'torch' }).every(hasEnded));
  await until('it is told why', async () =>
    (await c.events('torch-master-0')).some(({ message }) => message.includes('gives its room back')),
  );
});

test("an MPIJob, a RayCluster and Kueue's pod group wait for their last pod", async () => {
  await c.addNodes(nodes('gpu', 6, GPU));
  await c.createAll(['MPIJob', 'RayCluster'].map(made.definitionOf));
  await c.berth.restart();
  const labels = { 'kueue.x-k8s.io/pod-group-name': 'group' };
  const annotations = { 'kueue.x-k8s.io/pod-group-total-count': '2' };

  async function startsWithItsLast(pods) {
    const names = pods.map(({ metadata }) => metadata.name);
    await c.createAll(pods.slice(0, -1).map(orphan));
    await says(names[0], `to have the ${pods.length} pods`);
    await c.create(orphan(pods.at(-1)));
    await until(`${names} are bound`, () => names.every((name) => c.nodeOf(name)));
  }

  await startsWithItsLast(made.podsOfMpiJob(await c.create(made.mpiJob('mpi', 2))));
  await startsWithItsLast(made.podsOfRayCluster(await c.create(made.rayCluster('ray', { replicas: 1 }))));
  await startsWithItsLast(['a', 'b'].map((name) => pod(name, { ...GPU, labels, annotations })));
});

test('a gang that needs every node is told of the notebook on one of them', async () => {
  await c.addNodes(nodes('gpu', 3, { gpus: 8 }));
  await c.create(pod('notebook', { ...GPU, spec: { restartPolicy: 'Always' } }));
  await until('the notebook runs', () => c.nodeOf('notebook'));
  await c.create(gangJob('train', 3, { gpus: 8 }));
  const [{ metadata }] = await until(
    'its pods are made',
    () => c.pods({ app: 'train' }).length === 3 && c.pods({ app: 'train' }),
  );
  await says(metadata.name, 'held by pods that never end');
  expect((await c.cli('explain', 'job/train')).stdout).toContain(`notebook on ${c.nodeOf('notebook')}`);
});

test('gangs keep to their racks and their order where kube-scheduler offers only a sample of the nodes', async () => {
  await c.addNodes(
    nodes('gpu', 300, GPU).map((node, n) => ({ ...node, labels: { [RACK]: `rack-${Math.floor(n / 10)}` } })),
  );
  const gated = { spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } };
  for (const [name, options] of Object.entries({ plain: {}, gated })) {
    await c.create(gangJob(name, 10, options));
    const places = (await runs(name, 10)).map((member) => Number(c.nodeOf(member).slice('gpu-'.length)) - 1);
    expect([...new Set(places.map((place) => Math.floor(place / 10)))]).toHaveLength(1);
    expect(places).toEqual(places.map((_, index) => places[0] - (places[0] % 10) + ((places[0] + index) % 10)));
  }
});
