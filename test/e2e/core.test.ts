// No waiting workload stalls another, and a feature needs nothing but its plugin.
import { expect, test } from '@jest/globals';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { repoPath } from '../support/deploy.js';
import {
  berth,
  conditionOf,
  deployment,
  job,
  nodes,
  pod,
  podTemplate,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';
import { member, using } from '../support/pairs.js';
import { deny } from '../support/policy.js';
import { nodeOf, play } from '../support/scenes.js';
import { output } from '../support/tools.js';

const c = useCluster();

const GPU = { gpus: 1 };
const range = (count: number) => Array.from({ length: count }, (_, n) => n);
const inGroup = (keys: Record<string, string>, options = {}) => ({
  ...options,
  labels: berth({ colocate: 'g' }),
  annotations: berth(keys),
});
const says = (name: string, words: string) =>
  until(`${name} says "${words}"`, () => c.whyPending(name).includes(words));

test('a group of 300 that fits no node and clients whose claim is missing say why, and others are placed', async () => {
  await c.addNodes(nodes('node', 50));
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }];
  await c.create(podTemplate('server', { spec: { volumes } }));
  await c.createAll([
    deployment('large', inGroup({ 'colocate-size': '300' }, { cpu: '100m' }), { replicas: 300 }),
    ...range(10).map((n) => pod(`client-${n}`, using('server'))),
  ]);
  const told = () =>
    c
      .pods({ app: 'large' })
      .filter((each) => conditionOf(each, 'PodScheduled')?.message?.includes('room for all of group g'));
  await until('the group says why', () => told().length === 300, 60_000);
  await c.createAll(range(24).map((n) => pod(`other-${n}`)));
  await until('the others are bound', () => range(24).every((n) => c.nodeOf(`other-${n}`)));
  for (const n of range(10))
    await says(`client-${n}`, 'cannot be placed: the PersistentVolumeClaim absent does not exist');

  await c.addNodes({ name: 'roomy', cpu: 64, resources: { pods: 400 } });
  await until(
    'the group is bound',
    () => c.pods({ app: 'large' }).every(({ spec }) => spec.nodeName === 'roomy'),
    60_000,
  );
});

test('56 jobs at once for one node with 56 slots are all placed at the first attempt', async () => {
  await c.addNodes({ name: 'gpu', gpus: 56, labels: berth({ 'gpu-slots': 'auto' }) });
  await c.scheduler.kill();
  await c.createAll(range(56).map((n) => pod(`job-${n}`, GPU)));
  const count = (labels) => c.berth.metric('berth_api_requests_total', labels);
  const attempts = () =>
    Promise.all([c.berth.metric('berth_hook_requests_total', { hook: 'bind' }), count({ code: '409' })]);
  const [[binds, conflicts], writes] = [await attempts(), await count({ method: 'PUT' })];
  await c.scheduler.start();
  await until(
    'all are bound',
    async () => c.pods().every(({ spec }) => spec.nodeName) && (await attempts())[0] >= binds + 56,
  );
  expect(await attempts()).toEqual([binds + 56, conflicts]);
  expect(c.pods().filter((each) => conditionOf(each, 'PodScheduled')?.status !== 'True')).toEqual([]);
  expect((await count({ method: 'PUT' })) - writes).toBeLessThan(50);
});

test('each of these workloads starts, or says why not and holds up nobody', async () => {
  await deny(c, { 'CREATE pods/binding': 'refused', 'UPDATE pods/status': 'unwritable' });
  await play(c, {
    'a zone group of 3, 3, 2, 2 and 2 CPUs starts on two nodes of 6': async (s) => {
      await s.addNodes(...Array(2).fill({ cpu: 6, labels: { zone: s.namespace } }));
      const keys = { 'colocate-size': '5', 'colocate-topology-key': 'zone' };
      await s.create(...[3, 3, 2, 2, 2].map((cpu, n) => pod(`member-${n}`, inGroup(keys, { cpu }))));
      for (const n of range(5)) await s.serving(`member-${n}`);
    },

    'waiters whose ResourceClaim does not exist keep no slot': async (s) => {
      await s.addNodes({ gpus: 8 });
      await s.create(pod('holder', GPU));
      const holder = await s.serving('holder');
      const claims = [{ resourceClaimName: 'missing' }, { resourceClaimTemplateName: 'missing' }];
      const waiters = range(4).map((n) =>
        pod(`a-${n}`, {
          ...GPU,
          seconds: 0,
          spec: { nodeSelector: { scene: s.namespace }, resourceClaims: [{ name: 'gpu', ...claims[n % 2] }] },
        }),
      );
      // Releases without DRA drop the field, and then these end at once.
      for (const waiter of waiters) await c.api.create(`/api/v1/namespaces/${s.namespace}/pods`, waiter);
      await s.create(pod('good', GPU));
      await s.pending('good', 'a free GPU slot');
      await c.kubelet.finish(holder);
      await s.serving('good');
    },

    'a policy that refuses one Binding of a group leaves none of it running': async (s) => {
      await s.addNodes({});
      const names = ['a', 'refused', 'z'];
      await s.create(...names.map((name) => pod(name, inGroup({ 'colocate-size': '3' }))));
      for (const name of names) await s.pending(name, 'the Binding of refused was refused');
      await throughout('none is bound', () => names.every((name) => !nodeOf(s.live(name)[0])), 4000);
    },

    'a value of 250,000 digits is a bad key': async (s) => {
      await s.addNodes({});
      await s.create(pod('long', using('server', { annotations: berth({ 'start-timeout': '1'.repeat(250_000) }) })));
      await s.event('BadKey', 'start-timeout is longer than 512 characters');
    },

    "a Job's retry does not wait for the Job's pods that have succeeded": async (s) => {
      await s.addNodes({});
      const podFailurePolicy = { rules: [{ action: 'Ignore', onExitCodes: { operator: 'In', values: [1] } }] };
      await s.create(
        job('work', inGroup({ 'colocate-size': '3' }), { parallelism: 3, completions: 3, podFailurePolicy }),
      );
      const [failing, ...others] = await s.allServing('work', 3);
      for (const other of others) await c.kubelet.finish(other);
      await c.kubelet.finish(failing, 1);
      await s.serving('work', failing);
    },

    "a pod that Berth may not write to does not hold up those that use its pair's name": async (s) => {
      await s.addNodes({}, { os: 'windows' });
      await s.create(
        pod('unwritable', member('db', 'client')),
        pod('z-client', member('db', 'client')),
        pod('server', member('db', 'server')),
      );
      await s.serving('z-client');
      await s.event('CannotMatch', 'ValidatingAdmissionPolicy');
    },

    "a GPU Deployment's rollout names maxSurge when its old pod has the only slot": async (s) => {
      await s.addNodes({ gpus: 8 });
      await s.create(deployment('model', GPU));
      await s.serving('model');
      await s.kubectl('set', 'image', 'deployment/model', 'main=example.com/app:2');
      await s.event('RolloutBlocked', 'maxSurge: 0');
    },
  });
});

test('a damaged claim closes its node with an Event, a metric and a remedy in status, which opens it again', async () => {
  await c.addNodes({ name: 'gpu', gpus: 8, labels: berth({ 'gpu-slots': '2' }) }, { name: 'cordoned', gpus: 8 });
  await c.patch('Node', 'cordoned', { spec: { unschedulable: true } });
  await c.create(pod('holder', GPU));
  const claim = await until('there is a claim', async () =>
    (await c.list('Lease', berth({ claim: 'gpu' }), BERTH_NAMESPACE)).find(({ metadata }) =>
      JSON.stringify(metadata).includes(c.namespace),
    ),
  );
  await until('the holder is bound', () => c.nodeOf('holder'));
  const annotations = { 'record.berth.scheduler/claim': '{"v":1,' };
  await c.plane.admin.patch(
    { kind: 'Lease', namespace: BERTH_NAMESPACE, name: claim.metadata.name },
    { metadata: { annotations } },
  );
  const { message } = await until('the node is warned', async () =>
    (await c.events('gpu', 'default')).find(({ reason }) => reason === 'DamagedClaim'),
  );
  await c.create(pod('waiter', GPU));
  await says('waiter', 'a free GPU slot');
  expect(await c.berth.metric('berth_gpu_damaged_claims')).toBe(1);
  expect(JSON.parse((await c.cli('status', '-o', 'json')).stdout)).toMatchObject({
    gpuNodes: [
      { name: 'cordoned', freeSlots: 0 },
      { name: 'gpu', freeSlots: 0 },
    ],
    notes: [message],
  });
  await c.kubectl(...message.split('kubectl ')[1].split(' '));
  await until('the waiter is bound', () => c.nodeOf('waiter'));
});

test('a plugin from outside the source has its own key, filter, wait on permit and line in explain', async () => {
  const [nodeArgs, main] = [
    ['--import', repoPath('node_modules/tsx/dist/loader.mjs')],
    repoPath('test/plugin/main.ts'),
  ];
  await Promise.all([c.berth.stop(), c.scheduler.kill()]);
  await c.addScheduler(await c.addBerth({ main, nodeArgs }));
  await c.addNodes({ name: 'plain', cpu: 64 });
  await c.createAll([
    pod('change', { annotations: berth({ approval: 'wanted' }) }),
    pod('typo', { annotations: berth({ approval: 'yes' }) }),
    pod('paused', { labels: { paused: 'true' } }),
  ]);
  await says('typo', 'berth.scheduler/approval is "yes"; set it to wanted or granted');
  await says('change', 'Berth: waiting for an audited node');

  await c.addNodes({ name: 'audited', labels: { audited: 'true' } });
  const held = (name, words) =>
    until(`${name} is ${words}`, () => conditionOf(c.pod(name), 'berth.scheduler/held')?.message?.includes(words));
  await held('change', 'has room on node audited, and is waiting for approval');
  await held('paused', 'paused');
  const explanation = await output(process.execPath, [
    ...nodeArgs,
    main,
    'explain',
    'change',
    `--kubeconfig=${c.kubeconfig()}`,
  ]);
  expect(explanation).toContain('- Nobody has approved it\n  Fix: set berth.scheduler/approval to granted');
  expect([c.nodeOf('change'), c.nodeOf('paused')]).toEqual([undefined, undefined]);

  await c.patch('Pod', 'change', { metadata: { annotations: berth({ approval: 'granted' }) } });
  await c.patch('Pod', 'paused', { metadata: { labels: null } });
  await until('both are bound', () => c.nodeOf('change') === 'audited' && c.nodeOf('paused'));
});
