// A kubelet rejects a pod of another system than its own, so both pods of these pairs are Linux pods.
import { expect } from '@jest/globals';
import {
  berth,
  conditionOf,
  containerOf,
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

scenario("a Job's clients reach one server, which ends after the last of them", async (s) => {
  const annotations = { ...CLIENT.annotations, ...berth({ 'share-server': 'true' }) };
  const spec = { parallelism: 2, completions: 3, backoffLimit: 0 };
  await s.create(podTemplate('server', SERVER), job('shared', { ...CLIENT, annotations }, spec));
  const done: string[] = [];
  while (done.length < spec.completions) {
    const { metadata } = await until('another client has reached the server', () =>
      s.pods({ app: 'shared' }).find((each) => isServing(each) && !done.includes(each.metadata.name)),
    );
    done.push(metadata.name);
    await s.exit(metadata.name, 0);
  }
  const server = serverOf(s, done[0]!)!;
  await gone(s, server);
  expect(await Promise.all(done.map((name) => s.kubectl('logs', name)))).toEqual(done.map(() => `${server}\n`));
  expect(done.map((name) => phaseOf(s, name))).toEqual(['Succeeded', 'Succeeded', 'Succeeded']);
  expect(await s.events(server)).toContainEqual(expect.objectContaining({ message: 'Its Job shared has succeeded' }));
});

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

const HELPER = {
  name: 'helper',
  image: 'example.com/app:1',
  command: ['sh', '-c', "trap 'exit 0' TERM; sleep 3600 & wait"],
};
const withHelper = ({ container }: PodOptions, order: 'first' | 'last'): PodOptions['spec'] => {
  const main = { name: 'main', image: HELPER.image, ...container };
  return { containers: order === 'first' ? [HELPER, main] : [main, HELPER] };
};

scenario("an error of the server's default container ends both pods, although a helper runs on", async (s) => {
  const server = await startPair(s, { server: { spec: withHelper(SERVER, 'last') } });
  await s.exit(server, 1, 'main');
  await Promise.all([expectFailed(s, 'client', 'ServerFailed'), expectFailed(s, server, 'ContainerFailed')]);
  expect(containerOf(s.pod(server))?.state.terminated?.exitCode).toBe(1);
});

scenario("the success of a client's main-container stops its server, and the client is not failed", async (s) => {
  const client = { annotations: berth({ 'main-container': 'main' }), spec: withHelper(CLIENT, 'first') };
  const server = await startPair(s, { client });
  await s.exit('client', 0, 'main');
  await gone(s, server);
  await runsOn(s, 'client');
});

for (const [code, phase] of [
  [0, 'Succeeded'],
  [1, 'Failed'],
] as const) {
  scenario(`a client that exits ${code} and is slow to show its phase is not blamed on its server`, async (s) => {
    // The phase waits for this sidecar, which uses up the grace period.
    const deaf = { ...HELPER, restartPolicy: 'Always', command: ['sh', '-c', "trap '' TERM; sleep 3600"] };
    const server = await startPair(s, {
      client: { spec: { initContainers: [deaf], terminationGracePeriodSeconds: 20 } },
    });
    await s.exit('client', code);
    await until(
      'the server is being stopped',
      () => s.pod(server)?.metadata.deletionTimestamp ?? (!s.pod(server) || conditionOf(s.pod(server), PARTNER_FAILED)),
    );
    expect(phaseOf(s, 'client')).toBe('Running');
    await (code === 0 ? gone(s, server) : expectFailed(s, server, 'ClientFailed'));
    await until(`the client has ${phase}`, () => phaseOf(s, 'client') === phase);
    expect(conditionOf(s.pod('client'), PARTNER_FAILED)).toBeUndefined();
  });
}

scenario('keep-server stops the server after a success, and keeps its logs', async (s) => {
  const container = { ...SERVER.container, command: ['sh', '-c', 'echo solved; exec app'] };
  const server = await startPair(s, {
    client: { annotations: berth({ 'keep-server': 'true' }) },
    server: { container },
  });
  await s.exit('client', 0);
  await until('the server has stopped', () => phaseOf(s, server) === 'Failed');
  await until('the client has succeeded', () => phaseOf(s, 'client') === 'Succeeded');
  expect(await s.kubectl('logs', server)).toBe('solved\n');
  expect([server, 'client'].map((name) => conditionOf(s.pod(name), PARTNER_FAILED))).toEqual([undefined, undefined]);
});

scenario('a server is deleted if a quota refuses its deadline', async (s) => {
  const spec = { scopes: ['Terminating'], hard: { pods: '0' } };
  await s.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'none' }, spec });
  await until(
    'the quota counts',
    async () => (await s.get<{ status?: { used?: object } }>('ResourceQuota', 'none'))?.status?.used,
  );
  const server = await startPair(s);
  await s.exit('client', 1);
  await gone(s, server);
  const message = expect.stringContaining('exceeded quota');
  expect(await s.events(server)).toContainEqual(expect.objectContaining({ reason: 'DeadlineRefused', message }));
  expect(conditionOf(s.pod('client'), PARTNER_FAILED)).toBeUndefined();
});

scenario(
  "a server's Job completes if it waits for the pod's end, and the server exits 0 when it is stopped",
  async (s) => {
    const labels = (role: string) => berth({ pair: 'p', role });
    const container = { ...SERVER.container, command: ['sh', '-c', "trap 'exit 0' TERM; app & wait"] };
    await s.create(
      job('server', { container, labels: labels('server') }, { backoffLimit: 0, podReplacementPolicy: 'Failed' }),
      pod('client', { container: CLIENT.container, labels: labels('client') }),
    );
    await running(s, 'client');
    await s.exit('client', 0);
    await until(
      'the Job has succeeded',
      async () => (await s.get<{ status: { succeeded?: number } }>('Job', 'server'))?.status.succeeded,
    );
  },
);

for (const [role, ends] of [
  ['client', 'is replaced by a fresh pair'],
  ['server', 'fails the Job'],
] as const) {
  scenario(`a pair whose ${role} is deleted ${ends}, although both exit 0 when they are stopped`, async (s) => {
    const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
    const polite = (options: PodOptions, first = 'true'): PodOptions => ({
      ...options,
      container: { ...options.container, command: ['sh', '-c', `trap 'exit 0' TERM; ${first} && app & wait`] },
    });
    await s.create(
      podTemplate('server', polite(SERVER)),
      job('call', polite(CLIENT, 'wget -qO- "http://$SERVER_IP:8080/"'), { backoffLimit: 0, podFailurePolicy }),
    );
    const client = (other?: string) =>
      until(
        'the Job has a pod',
        () => s.pods({ app: 'call' }).find(({ metadata }) => metadata.name !== other)?.metadata.name,
      );
    const counts = async () =>
      (await s.get<{ status: { succeeded?: number; failed?: number } }>('Job', 'call'))?.status;
    const first = await client();
    const server = await running(s, first);
    await s.delete('Pod', role === 'client' ? first : server);
    if (role === 'client') expect(await running(s, await client(first))).not.toBe(server);
    else await until('the Job has counted a failure', async () => (await counts())?.failed);
    expect((await counts())?.succeeded).toBeUndefined();
  });
}

scenario('a server that is deleted fails its client', async (s) => {
  await s.delete('Pod', await startPair(s));
  await expectFailed(s, 'client', 'ServerDeleted');
});

scenario('a server that is evicted fails its client, and the Job retries for free after a long grace', async (s) => {
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  // It ignores SIGTERM, and ends when the test says so.
  const container = { ...CLIENT.container, command: ['sh', '-c', "trap '' TERM; app"] };
  const slow = { ...CLIENT, container, spec: { terminationGracePeriodSeconds: 600 } };
  await s.create(podTemplate('server', SERVER), job('call', slow, { backoffLimit: 0, podFailurePolicy }));
  const client = (other?: string) =>
    until(
      'the Job has a pod',
      () => s.pods({ app: 'call' }).find(({ metadata }) => metadata.name !== other)?.metadata.name,
    );
  const first = await client();
  const name = await running(s, first);
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  await s.api.create(`/api/v1/namespaces/${s.namespace}/pods/${name}/eviction`, eviction);
  await until(
    'the client is being stopped',
    () => s.pod(first)?.spec.activeDeadlineSeconds && !isServing(s.pod(first)),
  );

  const disruption = () => conditionOf(s.pod(first), 'DisruptionTarget');
  const since = disruption()!.lastTransitionTime!;
  await until('a renewal will show in whole seconds', () => Date.now() > Date.parse(since) + 1000);
  const aged = { type: 'DisruptionTarget', lastTransitionTime: new Date(Date.now() - 180_000).toISOString() };
  await s.patch('Pod', first, { status: { conditions: [aged] } }, 'status');
  await until('it is renewed', () => disruption()?.status === 'True' && disruption()!.lastTransitionTime! > since);
  await s.exit(first, 1);
  await expectFailed(s, first, 'ServerEvicted', { disrupted: true });
  expect(await running(s, await client(first))).not.toBe(name);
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
