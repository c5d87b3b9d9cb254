// A kubelet rejects a pod of another system than its own, so both pods of these pairs are Linux pods.
import { expect } from '@jest/globals';
import {
  berth,
  conditionOf,
  isServing,
  job,
  ON_ADDED_NODE,
  pod,
  podTemplate,
  scenario,
  throughout,
  until,
  type Scenario,
} from './support/harness.js';
import type { PodOptions } from '../support/manifests.js';
import {
  CLIENT,
  expectFailed,
  PARTNER_FAILED,
  phaseOf,
  running,
  SERVER,
  serverOf,
  startPair,
} from './support/pairs.js';

const NEVER_READY: PodOptions = { readyAfter: 3600 };
const gone = (s: Scenario, name: string) => until(`${name} is gone`, () => !s.pod(name));
const runsOn = (s: Scenario, name: string) =>
  throughout(
    `${name} runs on`,
    () => phaseOf(s, name) === 'Running' && !conditionOf(s.pod(name), PARTNER_FAILED),
    5000,
  );

/** Returns the name of a server that runs, and whose client waits for it to be Ready. */
async function holdClient(s: Scenario, annotations = {}): Promise<string> {
  await s.create(
    podTemplate('server', NEVER_READY),
    pod('client', { annotations: berth({ 'server-template': 'server', ...annotations }) }),
  );
  return until('the client has a server', () => serverOf(s, 'client'));
}

scenario("a Job's client reaches its server over TCP, and its success stops the server", async (s) => {
  const container = { ...CLIENT.container, command: ['sh', '-c', 'wget -qO- "http://$SERVER_IP:8080/"'] };
  await s.create(podTemplate('server', SERVER), job('call', { ...CLIENT, container }, { backoffLimit: 0 }));
  const client = await until('the client succeeds', () =>
    s.pods({ app: 'call' }).find(({ status }) => status.phase === 'Succeeded'),
  );
  const server = serverOf(s, client.metadata.name)!;
  expect(await s.kubectl('logs', client.metadata.name)).toBe(`${server}\n`);
  await gone(s, server);
  expect(await s.events(server)).toContainEqual(expect.objectContaining({ reason: 'ServerStopped' }));
});

scenario(
  "a server reads its client's address from a downward API volume, and reaches it on another node",
  async (s) => {
    const fieldRef = { fieldPath: "metadata.annotations['berth.scheduler/peer-ip']" };
    const server = await startPair(s, {
      server: {
        container: { ...SERVER.container, volumeMounts: [{ name: 'peer', mountPath: '/peer' }] },
        spec: { volumes: [{ name: 'peer', downwardAPI: { items: [{ path: 'ip', fieldRef }] } }] },
      },
    });
    expect(s.pod(server)?.spec.nodeName).not.toBe(s.pod('client')?.spec.nodeName);
    const call = 'until [ -s /peer/ip ]; do sleep 1; done; wget -qO- "http://$(cat /peer/ip):8080/"';
    expect(await until('the server has called', () => s.kubectl('exec', server, '--', 'sh', '-c', call))).toBe(
      'client\n',
    );
  },
);

scenario('a client that is deleted stops its server', async (s) => {
  const server = await startPair(s);
  await s.delete('Pod', 'client');
  await gone(s, server);
});

scenario('a client that fails fails its server', async (s) => {
  const server = await startPair(s);
  await s.exit('client', 1);
  await expectFailed(s, server, 'ClientFailed');
});

scenario('a server that fails fails its client, which keeps its logs', async (s) => {
  const server = await startPair(s);
  await s.exit(server, 1);
  await expectFailed(s, 'client', 'ServerFailed');
  expect(await s.kubectl('logs', 'client')).toBe(`${server}\n`);
});

scenario('a server that is deleted fails its client', async (s) => {
  await s.delete('Pod', await startPair(s));
  await expectFailed(s, 'client', 'ServerDeleted');
});

scenario('a server that is evicted fails its client, and the Job retries for free', async (s) => {
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  await s.create(podTemplate('server', SERVER), job('call', CLIENT, { backoffLimit: 0, podFailurePolicy }));
  const client = (index: number) => until('the Job has a pod', () => s.pods({ app: 'call' })[index]?.metadata.name);
  const first = await client(0);
  const name = await running(s, first);
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  await s.api.create(`/api/v1/namespaces/${s.namespace}/pods/${name}/eviction`, eviction);
  await expectFailed(s, first, 'ServerEvicted', { disrupted: true });
  expect(await running(s, await client(1))).not.toBe(name);
});

for (const [role, partner, reason] of [
  ['client', 'server', 'ClientRestarted'],
  ['server', 'client', 'ServerRestarted'],
] as const) {
  scenario(`a restart of the ${role} fails both`, async (s) => {
    const member = (as: string, { container }: PodOptions) =>
      pod(as, { container, labels: berth({ pair: 'p', role: as }), spec: { restartPolicy: 'OnFailure' } });
    await s.create(member('client', CLIENT), member('server', SERVER));
    await running(s, 'client');
    await s.exit(role, 1);
    await Promise.all([expectFailed(s, role, 'ContainerRestarted'), expectFailed(s, partner, reason)]);
  });
}

scenario('a server whose node is gone fails its client, and the other way round', async (s) => {
  await s.addNode('removed');
  await loseNode(s, 'removed', () => s.delete('Node', 'removed'));
});

scenario('a server whose node is silent fails its client, and the other way round', async (s) => {
  const node = await s.addNode('silent');
  await loseNode(s, 'silent', () => node.disconnect());
});

async function loseNode(s: Scenario, on: string, lose: () => Promise<void>): Promise<void> {
  const there = { on, spec: ON_ADDED_NODE };
  const [, server] = await Promise.all([
    startPair(s, { name: 'stays', server: there }),
    startPair(s, { name: 'goes', client: there }),
  ]);
  await lose();
  await Promise.all([
    expectFailed(s, 'stays', 'ServerNodeLost', { disrupted: true }),
    expectFailed(s, server, 'ClientNodeLost', { disrupted: true }),
  ]);
}

scenario('a server that is not Ready in time fails both', async (s) => {
  const server = await holdClient(s, { 'start-timeout': '5s' });
  await Promise.all([expectFailed(s, 'client', 'StartTimeout'), expectFailed(s, server, 'ClientFailed')]);
  expect(s.pod('client')?.spec.nodeName).toBeUndefined();
});

scenario('a server that exits 0 before its client is bound fails the client', async (s) => {
  await s.exit(await holdClient(s), 0);
  await expectFailed(s, 'client', 'ServerExited');
});

scenario('a server that exits 0 after that leaves its client running', async (s) => {
  const server = await startPair(s);
  await s.exit(server, 0);
  await until('the server has succeeded', () => phaseOf(s, server) === 'Succeeded');
  await runsOn(s, 'client');
  expect(isServing(s.pod('client'))).toBe(true);
});
