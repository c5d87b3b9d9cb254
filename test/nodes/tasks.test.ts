import { writeFile } from 'node:fs/promises';
import { expect } from '@jest/globals';
import {
  berth,
  conditionOf,
  containerOf,
  deployment,
  isServing,
  pidIn,
  pod,
  scenario,
  until,
  type LivePod,
  type Scenario,
} from './support/harness.js';

const CONFIGURED = 'berth.scheduler/configured';
const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
const image = 'example.com/app:1';
const migrations = (s: Scenario) => s.pods(berth({ task: 'run-once' }));

scenario('a migration runs once for each revision, before its replicas are placed', async (s) => {
  await s.create(pod('database', { container: { readinessProbe } }));
  const address = await until(
    'the database is up',
    () => isServing(s.pod('database')) && s.pod('database')?.status.podIP,
  );
  const migrate = { command: ['sh', '-c', 'wget -qO- "http://$DATABASE:8080/" && echo "$REVISION"'] };
  const container = (revision: string) => ({
    name: 'main',
    env: [
      { name: 'DATABASE', value: address },
      { name: 'REVISION', value: revision },
    ],
  });
  const tasks = () => s.pods().filter(({ metadata }) => metadata.labels?.['berth.scheduler/task']);
  const replicas = (revision: string) => s.pods({ app: 'orders', revision });
  s.onPod(({ metadata: { labels }, spec }) => {
    if (labels?.app !== 'orders' || !spec.nodeName) return;
    expect(tasks()[Number(labels.revision) - 1]?.status.phase).toBe('Succeeded');
  });

  const first = {
    labels: { revision: '1' },
    annotations: berth({ 'run-once': JSON.stringify(migrate) }),
    container: container('1'),
  };
  await s.create(deployment('orders', first, { replicas: 2, strategy: { rollingUpdate: { maxUnavailable: 0 } } }));
  await until('revision 1 serves', () => replicas('1').filter(isServing).length === 2);

  const template = { metadata: { labels: { revision: '2' } }, spec: { containers: [container('2')] } };
  await s.patch('Deployment', 'orders', { spec: { template } });
  await until(
    'revision 2 has replaced it',
    () => replicas('2').filter(isServing).length === 2 && replicas('1').length === 0,
  );
  const logs = await Promise.all(tasks().map(({ metadata }) => s.kubectl('logs', metadata.name)));
  expect(logs).toEqual(['database\n1\n', 'database\n2\n']);
});

scenario('a configure call reaches its replica before it gets traffic, and again after a restart', async (s) => {
  // The task stays until the test ends it.
  const configure = { command: ['sh', '-c', 'wget -qO- "http://$BERTH_PEER_IP:8080/" && exec app'] };
  await s.create(
    deployment('catalog', {
      annotations: berth({ 'run-after-ready': JSON.stringify(configure) }),
      container: { readinessProbe },
      spec: { readinessGates: [{ conditionType: CONFIGURED }] },
    }),
  );
  const name = await until('there is a replica', () => s.pods({ app: 'catalog' })[0]?.metadata.name);
  const configured = async (restarts: number) => {
    const task = await until('a task runs', () =>
      s.pods().find(({ metadata, status }) => metadata.labels?.['berth.scheduler/task'] && status.phase === 'Running'),
    );
    expect(task.spec.nodeName).toBe(s.pod(name)?.spec.nodeName);
    expect(await until('it has called', () => s.kubectl('logs', task.metadata.name))).toBe(`${name}\n`);
    expect(containerOf(s.pod(name))?.restartCount).toBe(restarts);
    expect(conditionOf(s.pod(name), CONFIGURED)?.status).not.toBe('True');
    await until(
      'the replica is held back',
      () => conditionOf(s.pod(name), 'Ready')?.reason === 'ReadinessGatesNotReady',
    );
    await s.exit(task.metadata.name, 0);
    await until('the replica gets traffic', () => isServing(s.pod(name)));
  };
  await configured(0);
  await s.exit(name, 1);
  await configured(1);
});

/** Has a configured replica restart, and gives the statuses in which its new container was Ready on the old success. */
async function readyTooSoon(
  s: Scenario,
  container: Record<string, unknown>,
  restart: (name: string) => Promise<unknown>,
) {
  await s.create(
    deployment('cache', {
      annotations: berth({ 'run-after-ready': 'command: ["true"]' }),
      container,
      spec: { readinessGates: [{ conditionType: CONFIGURED }] },
    }),
  );
  const { name } = (await until('the replica serves', () => s.pods({ app: 'cache' }).find(isServing))).metadata;
  // The message names the Job, and each restart has its own.
  const first = conditionOf(s.pod(name), CONFIGURED)?.message;
  const isConfiguredAgain = (each: LivePod | undefined) => {
    const { status, message } = conditionOf(each, CONFIGURED) ?? {};
    return status === 'True' && message !== first;
  };
  const early: LivePod['status'][] = [];
  s.onPod((each) => {
    const restarted = each.metadata.name === name && containerOf(each)?.restartCount;
    if (restarted && isServing(each) && !isConfiguredAgain(each)) early.push(each.status);
  });
  await restart(name);
  await until('it serves again', () => isConfiguredAgain(s.pod(name)) && isServing(s.pod(name)));
  return early;
}

scenario('a replica that exits is not Ready before its task has run again', async (s) => {
  // With no readiness probe, the new container is ready as soon as it runs.
  expect(await readyTooSoon(s, {}, (name) => s.exit(name, 1))).toEqual([]);
});

const livenessProbe = {
  exec: { command: ['test', '!', '-e', '/tmp/sick'] },
  periodSeconds: 1,
  failureThreshold: 1,
  timeoutSeconds: 30,
};
const delayedProbe = { ...readinessProbe, initialDelaySeconds: 5 };
const sicken = (s: Scenario) => (name: string) => writeFile(`/proc/${pidIn(s.pod(name))}/root/tmp/sick`, '');

scenario('nor is one that fails its liveness probe, if a startup probe delays it', async (s) => {
  expect(await readyTooSoon(s, { livenessProbe, startupProbe: delayedProbe }, sicken(s))).toEqual([]);
});

// When a readiness probe passes, a kubelet judges the gate by a copy of the conditions that lacks the reset.
scenario(
  'with a readiness probe in its place, the kubelet holds the replica back once it sees the reset',
  async (s) => {
    const heldBack: (string | undefined)[] = [];
    s.onPod((each) => {
      if (containerOf(each)?.restartCount && conditionOf(each, 'Ready')?.reason === 'ReadinessGatesNotReady')
        heldBack.push(conditionOf(each, CONFIGURED)?.status);
    });
    const early = await readyTooSoon(s, { livenessProbe, readinessProbe: delayedProbe }, sicken(s));
    const stale = { type: CONFIGURED, status: 'True' };
    expect(early.flatMap(({ conditions }) => conditions)).not.toContainEqual(expect.objectContaining(stale));
    expect(heldBack).toContain('False');
  },
);

scenario('a task names the init container in which it is stuck, and a new rollout can leave that out', async (s) => {
  const task = (more: object) => berth({ 'run-once': JSON.stringify({ command: ['true'], ...more }) });
  const initContainers = [
    { name: 'keys', image, command: ['true'] },
    { name: 'await-schema', image },
  ];
  await s.create(deployment('tracker', { annotations: task({}), spec: { initContainers } }));
  const replicas = () => s.pods({ app: 'tracker' });
  await until('the replica names it', () =>
    replicas().some(({ metadata }) => s.whyPending(metadata.name).includes('still in the init container await-schema')),
  );
  const template = { metadata: { annotations: task({ initContainers: ['keys'] }) } };
  await s.patch('Deployment', 'tracker', { spec: { template } });
  await until('a replica is placed', () => replicas().some(({ spec }) => spec.nodeName));
  expect(migrations(s)).toMatchObject([
    { spec: { initContainers: [{ name: 'keys' }] }, status: { phase: 'Succeeded' } },
  ]);
});

scenario('a task whose image cannot be pulled says so', async (s) => {
  const annotations = berth({ 'run-once': 'command: ["true"]' });
  await s.create(
    deployment('typo', { annotations, image: 'example.com/absent:1', container: { imagePullPolicy: 'Never' } }),
  );
  await until('the replica names the container', () =>
    s
      .pods({ app: 'typo' })
      .some(({ metadata }) => s.whyPending(metadata.name).includes('container main, which cannot pull its image')),
  );
});

scenario('a task starts although the downward API names a container and a label that its copy drops', async (s) => {
  const limitOf = (containerName: string) => ({
    path: containerName,
    resourceFieldRef: { containerName, resource: 'limits.cpu' },
  });
  const fieldRef = { fieldPath: "metadata.labels['app']" };
  const main = {
    name: 'main',
    image,
    env: [
      { name: 'APP', valueFrom: { fieldRef } },
      { name: 'CPUS', valueFrom: { resourceFieldRef: limitOf('logs').resourceFieldRef } },
    ],
    volumeMounts: [{ name: 'info', mountPath: '/tmp/info' }],
  };
  const spec = {
    containers: [main, { name: 'logs', image }],
    volumes: [{ name: 'info', downwardAPI: { items: [limitOf('main'), limitOf('logs'), { path: 'app', fieldRef }] } }],
  };
  const command = ['sh', '-c', 'cd /tmp/info && echo * "$APP" && cat app'];
  await s.create(deployment('duo', { annotations: berth({ 'run-once': JSON.stringify({ command }) }), spec }));
  const task = await until('the task succeeds', () => migrations(s).find(({ status }) => status.phase === 'Succeeded'));
  expect(await s.kubectl('logs', task.metadata.name)).toBe('app main duo\nduo');
});

scenario('a migration changes the file on the volume that the replicas then read', async (s) => {
  const [accessModes, size] = [['ReadWriteOnce'], { storage: '1Mi' }];
  const hostPath = { path: `/var/tmp/${s.namespace}`, type: 'DirectoryOrCreate' };
  const claimRef = { namespace: s.namespace, name: 'notes' };
  await s.create(
    {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: s.namespace },
      spec: { accessModes, capacity: size, hostPath, claimRef },
    },
    {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'notes' },
      spec: { accessModes, volumeName: s.namespace, resources: { requests: size } },
    },
  );
  const migrate = { command: ['sh', '-c', 'echo migrated >/tmp/data/schema'] };
  await s.create(
    deployment('notes', {
      annotations: berth({ 'run-once': JSON.stringify(migrate) }),
      on: 'node-1',
      container: {
        command: ['sh', '-c', 'cat /tmp/data/schema && exec app'],
        volumeMounts: [{ name: 'data', mountPath: '/tmp/data' }],
      },
      spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'notes' } }] },
    }),
  );
  const replica = await until('the replica serves', () => s.pods({ app: 'notes' }).find(isServing));
  expect(await until('it has read the file', () => s.kubectl('logs', replica.metadata.name))).toBe('migrated\n');
});
