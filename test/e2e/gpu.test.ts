import { expect, test } from '@jest/globals';
import {
  berth,
  conditionOf,
  cronJob,
  daemonSet,
  deployment,
  hasEnded,
  job,
  nodes,
  pod,
  priorityClass,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';
import { deny } from '../support/policy.js';
import { observeSlots } from '../support/slots.js';

const c = useCluster({ config: { gpu: { preemption: false }, placement: { offerTimeout: '2s' } } });

const GPU = { labels: berth({ 'gpu-job': 'true' }) };
const LABELLED = { labels: berth({ 'gpu-node': 'true' }) };
const QUEUED = { ...GPU, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } };
const range = (count) => Array.from({ length: count }, (_, index) => String(index).padStart(2, '0'));

const bound = (name) => until(`${name} is bound`, () => c.nodeOf(name), 10_000);
const says = (name, text) => until(`${name} says "${text}"`, () => c.whyPending(name).includes(text), 10_000);
const claims = () => c.list('Lease', berth({ claim: 'gpu' }), 'berth-system');

async function start(name, options = GPU) {
  await c.create(pod(name, options));
  return bound(name);
}

async function finish(name) {
  await until(`${name} runs`, () => c.pod(name).status.phase === 'Running');
  await c.kubelet.finish(name);
}

async function burst(whileRunning) {
  await c.addNodes(
    nodes('gpu', 2, { gpus: 8 }),
    { name: 'bare', labels: { 'nvidia.com/gpu.present': 'true' } },
    { name: 'cpu' },
  );
  const order = observeSlots(c);
  const blockers = ['x', 'y', 'z'];
  for (const name of blockers) await start(name);
  await c.createAll(range(50).map((n) => job(`job-${n}`, { ...GPU, seconds: 0.1, image: `example.com/model:${n}` })));
  // A start time in the past makes the CronJob controller run it now.
  await c.create(cronJob('nightly', { ...GPU, seconds: 0.1 }));
  await c.patch(
    'CronJob',
    'nightly',
    { status: { lastScheduleTime: new Date(Date.now() - 90_000).toISOString() } },
    'status',
  );
  await until(
    'all wait',
    () => c.pods().filter((waiter) => conditionOf(waiter, 'PodScheduled')?.status === 'False').length >= 51,
  );
  const key = ({ metadata }) => `${metadata.creationTimestamp} ${metadata.name}`;
  const queue = c
    .pods()
    .filter(({ spec }) => !spec.nodeName)
    .map(key)
    .sort();
  for (const name of blockers) await finish(name);
  await whileRunning(order);
  // The CronJob may have run again by now, so a count of complete Jobs would not do.
  const isDone = (each) => hasEnded(each) || !queue.includes(key(each));
  await until('all have run', () => c.pods().every(isDone), 60_000);
  await until('all Jobs complete', async () => (await c.list('Job')).every(({ status }) => status.succeeded === 1));

  const started = order.map(key).filter((name) => queue.includes(name));
  expect([...started].sort()).toEqual(queue);
  // Jobs that get a slot at the same moment are bound concurrently, so one may be passed by as many as can run meanwhile.
  for (const [position, name] of started.entries()) expect(queue.indexOf(name)).toBeLessThanOrEqual(position + 2);
  expect(new Set(order.map(({ spec }) => spec.nodeName))).toEqual(new Set(['gpu-1', 'gpu-2', 'bare']));
  await until('no claim is left', async () => (await claims()).length === 0);
}

test('a burst of 50 Jobs and a CronJob runs one per node, in order', () => burst(() => undefined));

test('the burst comes out the same through a kill -9 of Berth', () =>
  burst(async (order) => {
    for (const count of [12, 30]) {
      await until(`${count} have started`, () => order.length >= count);
      await c.berth.restart();
    }
  }));

test('a backlog that is bound in waves fills each slot once, through a kill -9 of Berth', async () => {
  await c.scheduler.kill();
  await c.addNodes(nodes('gpu', 150, { gpus: 8 }));
  const order = observeSlots(c);
  await c.createAll(range(160).map((n) => pod(`job-${n}`, { gpus: 1 })));
  await c.scheduler.start();
  await until('the first wave is bound', () => order.length > 1);
  await c.berth.restart();
  await until('every node has a job', () => order.length >= 150, 60_000);
  expect(new Set(order.map(({ spec }) => spec.nodeName)).size).toBe(150);
  expect(c.pods().filter(({ spec }) => !spec.nodeName)).toHaveLength(10);
});

test('a job keeps its turn while kube-scheduler is away for longer than offerTimeout', async () => {
  await c.addNodes({ name: 'gpu', gpus: 1 });
  await start('holder', { gpus: 1 });
  for (const name of ['first', 'second']) {
    await c.create(pod(name, { gpus: 1 }));
    await says(name, 'Insufficient');
  }
  await c.scheduler.kill();
  await finish('holder');
  await until('the node has passed to the second job', () => c.pod('second').status.nominatedNodeName);
  await c.scheduler.start();
  await bound('first');
  expect(c.nodeOf('second')).toBeUndefined();
});

test('two Berth processes that race for one slot bind exactly one job', async () => {
  await c.scheduler.kill();
  const rival = await c.addBerth();
  const order = observeSlots(c);
  await c.addNodes(nodes('gpu', 10, { gpus: 8 }));
  const bind = async (url, { metadata }, node) => {
    const body = JSON.stringify({
      PodName: metadata.name,
      PodNamespace: c.namespace,
      PodUID: metadata.uid,
      Node: node,
    });
    return (
      await fetch(`${url}/bind`, { method: 'POST', headers: { 'content-type': 'application/json' }, body })
    ).json();
  };
  for (const { name } of nodes('gpu', 10)) {
    const [a, b] = await c.createAll(['a', 'b'].map((side) => pod(`${name}-${side}`, { gpus: 1 })));
    const replies = await Promise.all([bind(c.berth.url, a, name), bind(rival.url, b, name)]);
    expect(replies.filter((reply) => !reply.Error)).toHaveLength(1);
    await c.delete('Pod', (replies[0].Error ? a : b).metadata.name);
  }
  await until('the observer has seen every bind', () => order.length === 10);
  expect(
    (await c.berth.metric('berth_api_requests_total', { code: '409' })) +
      (await rival.metric('berth_api_requests_total', { code: '409' })),
  ).toBeGreaterThan(0);
});

test('a slot is held by any scheduler’s job and by a terminating one, but not by a DaemonSet’s pod', async () => {
  await c.addNodes({ name: 'gpu', gpus: 8 });
  await c.create(daemonSet('monitor', { gpus: 1 }));
  await until('the monitor is bound', () => c.pods({ app: 'monitor' })[0]?.spec.nodeName);
  await c.create(pod('foreign', { gpus: 1, stopAfter: 2, spec: { schedulerName: 'other', nodeName: 'gpu' } }));
  const init = { name: 'fetch', image: 'example.com/fetch', resources: { limits: { 'nvidia.com/gpu': 1 } } };
  await c.create(pod('waiter', { spec: { initContainers: [init] } }));
  await says('waiter', 'Berth: waiting for a free GPU slot');
  expect(await start('opted-out', { gpus: 1, labels: berth({ 'gpu-job': 'false' }) })).toBe('gpu');

  c.onPod((seen) => {
    if (seen.metadata.name === 'waiter' && seen.spec.nodeName)
      expect(c.pod('foreign')?.status.phase).not.toBe('Running');
  });
  await c.delete('Pod', 'foreign');
  expect(await bound('waiter')).toBe('gpu');
});

test('priority goes first, and a waiter that cannot use the free node holds up nobody', async () => {
  await c.addNodes(
    { name: 'gpu', cpu: 4, ...LABELLED },
    { name: 'tainted', ...LABELLED, taints: [{ key: 'team', effect: 'NoSchedule' }] },
  );
  await c.create(priorityClass('urgent', 100));
  await c.apply(`
    {apiVersion: v1, kind: PersistentVolume, metadata: {name: far}, spec: {
      capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /data},
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [elsewhere]}]}]}}}}`);
  await c.apply(`
    {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: far}, spec: {
      volumeName: far, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`);
  await start('holder');
  const stuck = {
    'a-selector': { on: 'elsewhere' },
    'a-size': { cpu: 6, on: 'gpu' },
    'a-taint': { on: 'tainted' },
    'a-volume': { spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'far' } }] } },
  };
  for (const [name, options] of Object.entries(stuck)) await c.create(pod(name, { ...GPU, ...options }));
  await c.create(pod('b-normal', GPU));
  await c.create(pod('c-urgent', { ...GPU, spec: { priorityClassName: 'urgent' } }));
  await says('c-urgent', 'free GPU slot');

  await finish('holder');
  await bound('c-urgent');
  expect(c.nodeOf('b-normal')).toBeUndefined();
  await finish('c-urgent');
  await bound('b-normal');
  expect(Object.keys(stuck).filter((name) => c.nodeOf(name))).toEqual([]);
});

test.each(['PreemptLowerPriority', 'Never'])(
  'a head that kube-scheduler refuses for a cause Berth cannot see is passed over (%s)',
  async (preemptionPolicy) => {
    await c.addNodes({ name: 'gpu', cpu: 4, ...LABELLED });
    await c.create(priorityClass('head', 100, { preemptionPolicy }));
    // Berth does not model access modes, so it takes the second user of this volume to fit.
    const accessModes = ['ReadWriteOncePod'];
    const storage = { storage: '1Gi' };
    const name = `only-${c.namespace}`;
    await c.create({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name },
      spec: { capacity: storage, accessModes, csi: { driver: 'example.com', volumeHandle: name } },
    });
    await until(
      'the volume is available',
      async () => (await c.get('PersistentVolume', name)).status.phase === 'Available',
    );
    await c.create({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name },
      spec: { volumeName: name, accessModes, resources: { requests: storage } },
    });
    const spec = { priorityClassName: 'head', volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }] };
    // The head is parked by Berth first, so it is steered, and only then refused by a built-in filter.
    await start('holder');
    await until(
      'the claim is bound',
      async () => (await c.get('PersistentVolumeClaim', name)).status.phase === 'Bound',
    );
    await c.create(pod('head', { ...GPU, cpu: 3, spec }));
    await says('head', 'free GPU slot');
    await start('owner', { spec });
    await finish('holder');
    expect(await start('next', { ...GPU, cpu: 3 })).toBe('gpu');
    expect(c.pod('head').status.nominatedNodeName).toBeUndefined();

    await c.delete('Pod', 'owner');
    await finish('next');
    await bound('head');
  },
);

test('a head that never gets as far as a Binding does not keep the slot', async () => {
  await c.configure({ placement: { offerTimeout: '1s' } });
  await c.addNodes(['denied', 'volume', 'gate'].map((name) => ({ name, ...LABELLED })));
  // One head's Binding is refused, and another's gate cannot be lifted, so kube-scheduler never sees it.
  await deny(c, { 'CREATE pods/binding': 'a-denied', 'UPDATE pods': 'a-gate' });
  await c.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'broken' },
    provisioner: 'example.com/broken',
    volumeBindingMode: 'WaitForFirstConsumer',
  });
  const request = {
    storageClassName: 'broken',
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Gi' } },
  };
  await c.create({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec: request });

  await c.create(pod('a-denied', { ...GPU, on: 'denied' }));
  await c.create(pod('a-gate', { ...QUEUED, on: 'gate' }));
  await c.create(
    pod('a-volume', {
      ...GPU,
      on: 'volume',
      spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] },
    }),
  );
  const selected = 'volume.kubernetes.io/selected-node';
  await until(
    'the volume is pinned',
    async () => (await c.get('PersistentVolumeClaim', 'data')).metadata.annotations[selected],
  );
  for (const on of ['denied', 'volume', 'gate']) await c.create(pod(`b-${on}`, { ...GPU, on }));
  await says('b-volume', 'free GPU slot');
  // This is how a provisioner reports that it has failed.
  await c.patch('PersistentVolumeClaim', 'data', { metadata: { annotations: { [selected]: null } } });
  await until(
    'the next three are bound',
    () => ['denied', 'volume', 'gate'].every((on) => c.nodeOf(`b-${on}`)),
    20_000,
  );
  const told = async (name, text) => (await c.events(name)).some(({ message }) => message.includes(text));
  await until(
    'the heads say why',
    async () =>
      (await told('a-denied', 'ValidatingAdmissionPolicy')) && told('a-volume', 'its volumes could not be bound'),
  );
});

test('a gated job is let through to preempt, although jobs that can never run fill the head', async () => {
  await c.addNodes({ name: 'gpu', cpu: 4, ...LABELLED });
  await c.create(priorityClass('high', 100));
  await start('ballast', { cpu: 4 });
  const spec = { ...QUEUED.spec, priorityClassName: 'high' };
  for (const n of range(5)) await c.create(pod(`a-${n}`, { ...GPU, on: 'nowhere', spec }));
  expect(await start('b', { ...GPU, cpu: 1, spec })).toBe('gpu');
});

test('slots follow the node’s label while jobs run', async () => {
  await c.addNodes({ name: 'gpu', gpus: 3 });
  const setSlots = (slots) => c.patch('Node', 'gpu', { metadata: { labels: berth({ 'gpu-slots': slots }) } });
  await start('a');
  for (const name of ['b', 'c', 'd']) await c.create(pod(name, GPU));
  await says('d', 'free GPU slot');
  await setSlots('2');
  await bound('b');
  await setSlots('auto');
  await bound('c');
  await setSlots('1');
  await until(
    'Berth has seen the label',
    async () => (await c.berth.metric('berth_gpu_slots', { state: 'used' })) === 3,
  );
  await finish('a');
  await finish('b');
  await throughout('d waits while c runs', () => !c.nodeOf('d'), 700);
  await finish('c');
  await bound('d');
});

test('a parked job starts when a node gains a GPU, although Berth has restarted meanwhile', async () => {
  await c.addNodes({ name: 'plain' });
  await c.create(pod('waiter', GPU));
  await says('waiter', 'no node has a GPU');
  await c.patch('Node', 'plain', { metadata: { labels: berth({ 'gpu-node': 'yes', 'gpu-slots': '0' }) } });
  await says('waiter', 'waiting for a free GPU slot');
  await c.berth.restart();
  await c.patch('Node', 'plain', { metadata: { labels: berth({ 'gpu-slots': null }) } });
  expect(await bound('waiter')).toBe('plain');
});

test('gated jobs keep their place in the queue, and only those near the head are let through', async () => {
  await c.addNodes(
    { name: 'gpu', ...LABELLED },
    { name: 'special', labels: berth({ 'gpu-node': 'true' }), taints: [{ key: 'special', effect: 'NoSchedule' }] },
  );
  const order = observeSlots(c);
  await start('holder');
  const names = range(12).map((n) => `job-${n}`);
  for (const name of names) await c.create(pod(name, { ...(name === 'job-09' ? GPU : QUEUED), seconds: 0 }));
  const gated = () => names.filter((name) => c.pod(name).spec.schedulingGates?.length);
  await until('the first four gates are lifted', () => gated().length === 7);
  expect(gated()[0]).toBe('job-04');
  // One deep in the queue is let through when a node that only it can use is free.
  expect(
    await start('last', { ...GPU, spec: { ...QUEUED.spec, tolerations: [{ key: 'special', operator: 'Exists' }] } }),
  ).toBe('special');

  await finish('holder');
  for (const name of names) await bound(name);
  expect(order.map(({ metadata }) => metadata.name)).toEqual(['holder', 'last', ...names]);
  await until('the last job has ended', () => hasEnded(c.pod('job-11')));
  await start('no-gpu', { spec: QUEUED.spec });
});

test('pods that need no GPU keep off GPU nodes, and preferences still count for all', async () => {
  await c.addNodes(nodes('gpu', 4, { gpus: 1, cpu: 64 }), { name: 'cpu', cpu: 4 });
  await c.create(deployment('web', { cpu: '500m' }, { replicas: 6 }));
  await until('web is bound', () => c.pods({ app: 'web' }).filter(({ spec }) => spec.nodeName).length === 6);
  expect(new Set(c.pods({ app: 'web' }).map(({ spec }) => spec.nodeName))).toEqual(new Set(['cpu']));

  const likes = (node) => {
    const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }] };
    return {
      affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] } },
    };
  };
  expect(await start('plain', { spec: likes('gpu-2') })).toBe('gpu-2');
  await c.createAll(['a', 'b', 'c'].map((name) => pod(name, { ...GPU, spec: likes('gpu-2') })));
  const taken = await Promise.all(['a', 'b', 'c'].map(bound));
  expect(taken).toContain('gpu-2');
  expect(new Set(taken).size).toBe(3);
});

test('a soft topology spread counts for GPU jobs', async () => {
  await c.addNodes(
    nodes('east', 6, { gpus: 1, labels: { zone: 'east' } }),
    nodes('west', 2, { gpus: 1, cpu: 2, labels: { zone: 'west' } }),
  );
  const labels = { app: 'spread' };
  const spread = {
    maxSkew: 1,
    topologyKey: 'zone',
    whenUnsatisfiable: 'ScheduleAnyway',
    labelSelector: { matchLabels: labels },
  };
  const zones = [];
  for (const name of 'abcd')
    zones.push((await start(name, { ...GPU, labels, spec: { topologySpreadConstraints: [spread] } })).slice(0, 4));
  // The smaller nodes are in the west, so without the constraint the first two would both go there.
  expect([zones.slice(0, 2).sort(), zones.slice(2).sort()]).toEqual([
    ['east', 'west'],
    ['east', 'west'],
  ]);
});

test('kube-scheduler preempts only where the slot would then be free', async () => {
  await c.addNodes(nodes('gpu', 2, { cpu: 4, ...LABELLED }));
  await c.createAll([priorityClass('high', 100), priorityClass('middle', 50)]);
  await start('holder', { ...GPU, on: 'gpu-1', spec: { priorityClassName: 'high' } });
  // kube-scheduler on its own would pick the victim of lower priority.
  await start('innocent', { cpu: 4, on: 'gpu-1' });
  await start('victim', { cpu: 4, on: 'gpu-2', spec: { priorityClassName: 'middle' } });
  expect(await start('urgent', { ...GPU, cpu: 3, spec: { priorityClassName: 'high' } })).toBe('gpu-2');
  expect(
    c
      .pods()
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ metadata }) => metadata.name)
      .sort(),
  ).toEqual(['holder', 'innocent', 'urgent']);
});

test('a bad key keeps that pod Pending with the fix, and no other', async () => {
  await c.addNodes({ name: 'gpu', labels: berth({ 'gpu-node': 'True', 'gpu-slots': 'many' }) });
  await c.create(pod('a-typo', { labels: berth({ gpujob: 'true' }) }));
  await c.create(pod('a-place', { annotations: berth({ 'gpu-job': 'true' }) }));
  await c.create(pod('a-value', { labels: berth({ 'gpu-job': 'maybe' }) }));
  await c.create(
    pod('a-scheduler', { labels: berth({ colocate: 'x' }), spec: { schedulerName: 'default-scheduler' } }),
  );
  expect(await start('good', { labels: berth({ 'gpu-job': 'yes' }) })).toBe('gpu');
  await says('a-typo', 'did you mean berth.scheduler/gpu-job?');
  await says('a-place', 'the annotation berth.scheduler/gpu-job belongs in the labels');
  await says('a-value', 'berth.scheduler/gpu-job is "maybe"; set it to "true" or "false"');
  const hasEvent = async (name, namespace, text) =>
    (await c.events(name, namespace)).some(({ message }) => message.includes(text));
  await until('the other scheduler’s pod is warned', () =>
    hasEvent('a-scheduler', c.namespace, 'schedulerName: berth'),
  );
  await until('the node is warned', () => hasEvent('gpu', 'default', 'gpu-slots is "many"'));

  await c.patch('Pod', 'a-value', { metadata: { labels: berth({ 'gpu-job': 'false' }) } });
  await bound('a-value');
});

test('one waiter on 250 quiet mixed nodes causes no repeated calls or writes', async () => {
  const taints = [{ key: 'team', effect: 'NoSchedule' }];
  await c.addNodes(nodes('cpu', 130), nodes('windows', 40, { os: 'windows' }), nodes('tainted', 79, { taints }), {
    name: 'gpu',
    ...LABELLED,
  });
  await start('holder');
  await c.create(pod('waiter', GPU));
  await says('waiter', 'free GPU slot');
  const activity = async () => {
    const written = [c.pod('waiter'), await c.get('Lease', 'berth-queue')];
    return [
      await c.berth.metric('berth_hook_requests_total'),
      ...written.map((each) => each.metadata.resourceVersion),
    ].join();
  };
  const before = await c.berth.metric('berth_hook_requests_total');
  const settled = await until(
    'it has settled',
    async () => {
      const now = await activity();
      await throughout('nothing happens', async () => (await activity()) === now, 2500);
      return c.berth.metric('berth_hook_requests_total');
    },
    8000,
  );
  expect(settled - before).toBeLessThanOrEqual(3);
});

test('one free node among 2,000 is found without going through the samples', async () => {
  await c.addNodes(nodes('cpu', 1999), { name: 'gpu', ...LABELLED });
  await start('warm-up', { on: 'cpu-1999' });
  for (const name of ['a', 'b', 'c', 'd']) {
    expect(await start(name)).toBe('gpu');
    await c.create(pod(`${name}-next`, GPU));
    await says(`${name}-next`, 'free GPU slot');
    await finish(name);
    await bound(`${name}-next`);
    await finish(`${name}-next`);
  }
  expect(await c.berth.metric('berth_steers_total', { result: 'sent' })).toBeGreaterThan(0);
});
