// How pairs are declared and started, and what bad input does. Scenarios that can share a cluster run side by side.
import { beforeEach, describe, expect, test } from '@jest/globals';
import {
  berth,
  conditionOf,
  cronJob,
  deployment,
  isServing,
  job,
  nodes,
  pod,
  podTemplate,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';
import { deny } from '../support/policy.js';
import { HELD, member, pairsIn, peerOf, sharing, SLOW, using } from '../support/pairs.js';

// Pairs need no DRA, so this cluster also shows Berth at work without that API.
const flags = ['--feature-gates=DynamicResourceAllocation=false'];
const c = useCluster({ apiServerFlags: flags, scheduler: { flags } });
const p = pairsIn(c);
const OS = 'kubernetes.io/os';
const OLD_LABEL = { 'beta.kubernetes.io/os': 'windows' };
const BUILD = { 'node.kubernetes.io/windows-build': '10.0.20348' };

beforeEach(() => {
  p.watchStarts();
});

test('every pod goes to a node of its own OS, and a contradiction is reported', async () => {
  await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows', cpu: 64, labels: { ...OLD_LABEL, ...BUILD } });
  const affinity = (operator: string, value: string) => ({
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: OS, operator, values: [value] }] }],
      },
    },
  });
  const wanted = {
    plain: 'linux',
    named: 'windows',
    selected: 'windows',
    attracted: 'windows',
    old: 'windows',
    built: 'windows',
  };
  await c.createAll([
    pod('plain', { cpu: 4 }),
    pod('named', { os: 'windows' }),
    pod('selected', { spec: { nodeSelector: { [OS]: 'windows' } } }),
    pod('attracted', { spec: { affinity: affinity('NotIn', 'linux') } }),
    pod('old', { spec: { nodeSelector: OLD_LABEL } }),
    pod('built', { spec: { nodeSelector: BUILD } }),
    pod('torn', { os: 'windows', spec: { nodeSelector: { [OS]: 'linux' } } }),
    // kube-scheduler's own filters leave no node for this one, so Berth is never asked.
    pod('unasked', { spec: { nodeSelector: { [OS]: 'windows' }, affinity: affinity('In', 'linux') } }),
  ]);
  await until('six are bound', () => Object.keys(wanted).every((name) => c.nodeOf(name)));
  expect(Object.fromEntries(Object.keys(wanted).map((name) => [name, c.nodeOf(name)]))).toEqual(wanted);
  await p.says('torn', `spec.os.name is windows but the node selector ${OS} is linux`);
  expect((await p.event('unasked', 'BadKey')).message).toContain('make them agree');
});

test('a server and a task get their OS from a RuntimeClass or from the old label', async () => {
  const taint = { key: 'windows', effect: 'NoSchedule' };
  await c.addNodes(
    { name: 'linux' },
    { name: 'tainted', os: 'windows', taints: [taint] },
    { name: 'old', labels: OLD_LABEL },
  );
  await c.patch('Node', 'old', { metadata: { labels: { [OS]: null } } });
  const scheduling = { nodeSelector: { [OS]: 'windows' }, tolerations: [taint] };
  await c.create({
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name: 'windows' },
    handler: 'runhcs',
    scheduling,
  });
  const taskNodes = new Set<string>();
  c.onPod(
    ({ metadata, spec }) => metadata.labels?.['berth.scheduler/task'] && spec.nodeName && taskNodes.add(spec.nodeName),
  );

  const specs = { tainted: { runtimeClassName: 'windows' }, old: { nodeSelector: OLD_LABEL } };
  const annotations = berth({ 'run-once': 'command: [sh, -c, sleep 0]' });
  await Promise.all(
    Object.entries(specs).map(async ([node, spec]) => {
      await c.createAll([podTemplate(node, { spec }), deployment(node, { annotations, spec })]);
      expect(c.nodeOf(await p.run(node, node))).toBe(node);
      await until('the replica follows its task', () => c.pods({ app: node })[0]?.spec.nodeName === node);
    }),
  );
  expect(taskNodes).toEqual(new Set(Object.keys(specs)));
});

describe('declaring a pair', () => {
  async function byTemplate() {
    const made = new Map<string | undefined, string | undefined>();
    c.onPod(({ metadata }) => {
      if (metadata.labels?.tier) made.set(metadata.uid, metadata.ownerReferences?.[0]?.name);
    });
    await c.create(podTemplate('server', { os: 'windows', labels: { tier: 'solver' }, annotations: { note: 'kept' } }));
    const longNames = ['a', 'b'].map((end) => `${'x'.repeat(44)}.${'y'.repeat(207)}${end}`);
    await c.createAll([
      job('ten', using('server', { seconds: 0.2 }), { parallelism: 10, completions: 10 }),
      cronJob('nightly', using('server', { seconds: 0.2 }), { suspend: true }),
    ]);
    await c.kubectl('create', 'job', 'tonight', '--from=cronjob/nightly');
    const [server, other] = await Promise.all(longNames.map((name) => p.run(name)));

    expect(server).not.toBe(other);
    const client = c.pod(longNames[0])!;
    expect(c.pod(server)).toMatchObject({
      metadata: {
        labels: { tier: 'solver' },
        annotations: { note: 'kept' },
        ownerReferences: [{ kind: 'Pod', uid: client.metadata.uid }],
      },
      spec: { schedulerName: 'berth', restartPolicy: 'Never', nodeSelector: { [OS]: 'windows' } },
    });
    expect(peerOf(c.pod(server))).toEqual({ name: client.metadata.name, ip: client.status?.podIP });
    expect(await p.jobIs('ten', 'Complete')).toMatchObject({ succeeded: 10 });
    await p.jobIs('tonight', 'Complete');
    await until("the Jobs' servers are gone", () => p.servers().length === 2);
    expect([made.size, new Set(made.values()).size]).toEqual([13, 13]);
  }

  /** A pod that is re-created waits for a new partner. */
  async function byLabels() {
    const elsewhere = await c.addNamespace();
    const stranger = pod('stranger', member('db', 'server'));
    await c.create({ ...stranger, metadata: { ...stranger.metadata, namespace: elsewhere } });
    const older = await c.create(pod('z-older', member('db', 'client')));
    await p.says(
      'z-older',
      'waiting for a partner: a pod labelled berth.scheduler/pair=db and berth.scheduler/role=server',
    );
    const created = Date.parse(older.metadata.creationTimestamp ?? '');
    await until('ages, which are in whole seconds, will differ', () => Date.now() > created + 1000);
    await c.create(pod('a-newer', member('db', 'client')));
    await c.create(deployment('db', member('db', 'server')));
    const first = await p.running('z-older');
    expect(peerOf(c.pod('a-newer')).name).toBeUndefined();

    await c.delete('Pod', first);
    await p.expectFailed('z-older', 'ServerDeleted', first);
    const second = await p.running('a-newer');
    await c.kubelet.finish('a-newer');
    await p.gone(second);
    const third = await until('the Deployment has made another', () => c.pods({ app: 'db' })[0]);
    await p.says(third.metadata.name ?? '', 'waiting for a partner');
    expect(await c.get('Deployment', 'db')).toMatchObject({ metadata: { generation: 1 } });
    expect(c.pods({}, elsewhere)[0].spec.nodeName).toBeUndefined();
  }

  test('each client gets one server from its template, or by labels the oldest, for life', async () => {
    await c.addNodes(nodes('linux', 2), nodes('windows', 2, { os: 'windows' }));
    await Promise.all([byTemplate(), byLabels()]);
  });
});

describe('starting', () => {
  test('neither is bound until each has a node of its own, and meanwhile they keep no room', async () => {
    await c.addNodes({ name: 'one', cpu: 2 });
    await c.createAll([podTemplate('same', { cpu: 1 }), podTemplate('server', { os: 'windows' })]);
    await c.createAll([pod('client', using('same', { cpu: 1 })), pod('stuck', using('server', { cpu: 1 }))]);
    await p.says('client', 'room for both this pod and its server');
    await p.says('stuck', 'cannot be placed: it needs a windows node, and the cluster has none');
    await c.create(pod('whole-node', { cpu: 2, seconds: 0 }));
    await until('another pod has used the whole node', () => p.phaseOf('whole-node') === 'Succeeded', 10_000);
    expect(c.pods().filter(({ spec }) => spec.nodeName)).toHaveLength(1);

    await c.addNodes({ name: 'two', cpu: 2 });
    const server = await p.running('client');
    expect([c.nodeOf('client'), c.nodeOf(server)].sort()).toEqual(['one', 'two']);
  });

  test('a client gives its room up when kube-scheduler never tries its server', async () => {
    await c.addNodes({ name: 'linux', cpu: 1 }, { name: 'windows', os: 'windows' });
    // Its gate cannot be lifted, so kube-scheduler never sees it.
    await deny(c, { 'UPDATE pods': 'server' });
    await c.create(
      pod('server', member('stuck', 'server', { spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } })),
    );
    await c.create(pod('client', member('stuck', 'client', { cpu: 1, seconds: 0 })));
    await until('the client has had the node', () => conditionOf(c.pod('client'), HELD) ?? c.nodeOf('client'));
    const isOut = () => p.phaseOf('client') === 'Succeeded' || c.whyPending('client').includes('room for both');
    // If its first attempt came before the match, it had to be woken, and such a plan is kept for 35 s and not for 5.
    const wasParked = conditionOf(c.pod('client'), 'PodScheduled')?.reason === 'Unschedulable';
    await until('the client is out of the way', isOut, wasParked ? 45_000 : 12_000);
    await c.create(pod('other', { cpu: 1 }));
    await until('another pod has the room', () => c.nodeOf('other'), 5000);
  });

  test('pairs that compete for room or for GPU slots all finish, whatever order their pods come in', async () => {
    await c.addNodes({ name: 'linux', cpu: 1, gpus: 8 }, { name: 'windows', os: 'windows', cpu: 1, gpus: 8 });
    c.onPod(() => {
      for (const node of ['linux', 'windows']) {
        const holders = c
          .pods()
          .filter(({ spec, status }) => spec.nodeName === node && !/Succeeded|Failed/.test(status?.phase ?? ''))
          .filter(({ spec }) => spec.containers[0].resources?.limits?.['nvidia.com/gpu']);
        expect(holders.length).toBeLessThanOrEqual(1);
      }
    });
    await c.createAll([podTemplate('gpu', { os: 'windows', gpus: 1 }), podTemplate('plain', { os: 'windows' })]);
    await c.createAll([
      job('both', using('gpu', { gpus: 1, seconds: 0 }), { parallelism: 10, completions: 10, backoffLimit: 0 }),
      job('client-only', using('plain', { gpus: 1, seconds: 0 }), { backoffLimit: 0 }),
      job('server-only', using('gpu', { seconds: 0 }), { backoffLimit: 0 }),
    ]);
    // Taken as they come, the first client and the first server would each wait for a partner that has no room.
    const names = ['a', 'b', 'c', 'd'];
    for (const name of names) await c.create(pod(`${name}-client`, member(name, 'client', { cpu: 1, seconds: 0 })));
    for (const name of names.toReversed()) await c.create(pod(`${name}-server`, member(name, 'server', { cpu: 1 })));

    await until('the labelled pairs finish', () => names.every((name) => p.phaseOf(`${name}-client`) === 'Succeeded'));
    expect(await p.jobIs('both', 'Complete', 60_000)).toMatchObject({ succeeded: 10 });
    await Promise.all([p.jobIs('client-only', 'Complete'), p.jobIs('server-only', 'Complete')]);
    await until('no server is left', () => p.servers().length === 0);
  });

  test("the client's room outlasts restarts of kube-scheduler and Berth, and moves if its node goes bad", async () => {
    await c.addNodes({ name: 'first', cpu: 1 }, { name: 'windows', os: 'windows' });
    await c.create(podTemplate('slow', SLOW));
    const server = await p.hold('client', 'slow', { cpu: 1 });
    expect(conditionOf(c.pod('client'), HELD)?.message).toContain(`waiting for its server ${server} to be Ready`);
    expect(await c.berth.metric('berth_pairs', { state: 'starting' })).toBe(1);
    // Its priority has a restarted kube-scheduler try it before the client.
    await c.create({
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: 'first' },
      value: 9,
      preemptionPolicy: 'Never',
    });
    await c.create(pod('rival', { cpu: 1, on: 'first', spec: { priorityClassName: 'first' } }));
    await p.says('rival', 'Insufficient cpu');

    const heldAgain = () =>
      until('the bind is held again', async () => (await c.berth.metric('berth_held_binds')) === 1);
    await c.scheduler.restart();
    await heldAgain();
    await c.berth.restart();
    await heldAgain();
    expect([c.nodeOf('rival'), c.nodeOf('client'), p.heldOn('client')]).toEqual([undefined, undefined, 'first']);

    await c.addNodes({ name: 'second', cpu: 1 });
    await c.kubelet.setNodeReady('first', false);
    await until('the client has other room', () => p.heldOn('client') === 'second');
    await c.kubelet.setReady(server, true);
    expect(await p.running('client')).toBe(server);
    expect(c.nodeOf('client')).toBe('second');
    await until('the hold is over', () => conditionOf(c.pod('client'), HELD)?.status === 'False');
  });
});

test('bad input holds back only its own pod, which says why and goes on once it is fixed', async () => {
  await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  const [quota, guarded] = await Promise.all([
    c.addNamespace(),
    c.addNamespace({ 'pod-security.kubernetes.io/enforce': 'baseline' }),
  ]);
  const createIn = (namespace: string, manifest: ReturnType<typeof pod>) =>
    c.create({ ...manifest, metadata: { ...manifest.metadata, namespace } });
  const podIn = (namespace: string, name: string) =>
    c.pods({}, namespace).find(({ metadata }) => metadata.name === name);
  const saysIn = (namespace: string, name: string, words: RegExp) =>
    until(`${name} says ${words}`, () =>
      words.test(conditionOf(podIn(namespace, name), 'PodScheduled')?.message ?? ''),
    );
  const runsIn = (namespace: string, name: string) =>
    until(`${name} runs`, () => podIn(namespace, name)?.status?.phase === 'Running');
  const patchIn = (namespace: string, kind: string, name: string, patch: object) =>
    c.plane.admin.patch({ kind, namespace, name }, patch);
  const server = podTemplate('server', { os: 'windows' });

  const scenarios = {
    async 'a template in another namespace'() {
      await createIn(quota, podTemplate('missing', { os: 'windows' }));
      await c.create(pod('early', using('missing')));
      await p.says('early', `the PodTemplate missing does not exist in namespace ${c.namespace}`);
      await c.create(podTemplate('missing', { os: 'windows' }));
      await p.running('early');
    },
    async 'a template that asks for a server'() {
      await c.createAll([podTemplate('nested', using('nested', { os: 'windows' })), pod('outer', using('nested'))]);
      await p.says('outer', 'the PodTemplate nested cannot be a server');
      await c.patch('PodTemplate', 'nested', { template: { metadata: { annotations: null } } });
      await p.running('outer');
    },
    async 'a spec that is valid only in a template'() {
      await c.create(podTemplate('invalid', { os: 'windows', image: ' example.com/app ' }));
      await c.create(pod('hopeful', using('invalid')));
      await p.says('hopeful', 'must not have leading or trailing whitespace');
      const containers = [{ name: 'main', image: 'example.com/app' }];
      await c.patch('PodTemplate', 'invalid', { template: { spec: { containers } } });
      await p.running('hopeful');
    },
    async 'no role, then no partner'() {
      await c.create(pod('roleless', { labels: berth({ pair: 'late' }) }));
      await p.says('roleless', 'needs the label berth.scheduler/role');
      await c.patch('Pod', 'roleless', { metadata: { labels: berth({ role: 'client' }) } });
      await p.says('roleless', 'waiting for a partner');
      await c.create(pod('late', member('late', 'server')));
      expect(await p.running('roleless')).toBe('late');
    },
    async 'a main-container that the pod lacks'() {
      await c.create(podTemplate('plain', { os: 'windows' }));
      await c.create(pod('misnamed', using('plain', { annotations: berth({ 'main-container': 'mian' }) })));
      await p.says('misnamed', "set it to one of the pod's containers: main");
      await c.patch('Pod', 'misnamed', { metadata: { annotations: berth({ 'main-container': 'main' }) } });
      await p.running('misnamed');
    },
    async 'share-server outside a Job, and a shared server that fits no node'() {
      await c.create(podTemplate('vast', { os: 'windows', cpu: 100 }));
      await c.createAll([pod('loner', sharing('vast')), job('crowd', sharing('vast'), { parallelism: 2 })]);
      await p.says('loner', 'share-server works only in the pod template of a Job');
      const reasons = () => c.pods({ app: 'crowd' }).map(({ metadata }) => c.whyPending(metadata.name));
      await until('one client waits with the server, and the other for both', () =>
        ['room for both', "to get a node, together with the Job's first client"].every((words) =>
          reasons().some((reason) => reason.includes(words)),
        ),
      );
      await c.addNodes({ name: 'vast', os: 'windows', cpu: 100 });
      await until('both clients run', () => c.pods({ app: 'crowd' }).filter(isServing).length === 2);
    },
    async 'Pod Security'() {
      await createIn(guarded, podTemplate('server', { os: 'windows', spec: { hostNetwork: true } }));
      await createIn(guarded, pod('client', using('server')));
      await saysIn(guarded, 'client', /its server was refused: .*violates PodSecurity/);
      await patchIn(guarded, 'PodTemplate', 'server', { template: { spec: { hostNetwork: false } } });
      await runsIn(guarded, 'client');
    },
    async 'clients that use up the quota'() {
      const limit = {
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata: { name: 'pods' },
        spec: { hard: { pods: '2' } },
      };
      await createIn(quota, limit);
      await until(
        'the quota counts',
        async () => (await c.get<{ status?: { used?: object } }>('ResourceQuota', 'pods', quota))?.status?.used,
      );
      await createIn(quota, pod('patient', using('server')));
      await createIn(quota, pod('hasty', using('server', { annotations: berth({ 'start-timeout': '3s' }) })));
      await createIn(quota, server);
      await saysIn(quota, 'patient', /exceeded quota.*Waiting clients count against the quota/);
      await until('the hasty client has failed', () => podIn(quota, 'hasty')?.status?.phase === 'Failed');
      expect(conditionOf(podIn(quota, 'hasty'), 'berth.scheduler/PartnerFailed')?.reason).toBe('ServerRefused');
      await runsIn(quota, 'patient');
    },
    async 'no limit on the wait for room'() {
      await c.create(podTemplate('huge', { os: 'windows', cpu: 200 }));
      await c.create(pod('roomless', using('huge', { annotations: berth({ 'start-timeout': '1s' }) })));
      await p.says('roomless', 'room for both');
      await throughout('it waits', () => p.phaseOf('roomless') === 'Pending' && !p.heldOn('roomless'), 3000);
    },
  };
  await Promise.all(Object.values(scenarios).map((scenario) => scenario()));
});
