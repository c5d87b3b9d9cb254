import { expect } from '@jest/globals';
import { berth, conditionOf, containerOf, deployment, isServing, pod, scenario, until } from './support/harness.js';

const CONFIGURED = 'berth.scheduler/configured';
const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };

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
