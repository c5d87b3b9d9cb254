// How pairs end, with Berth up and with Berth down. Each scenario has its own nodes, so all run side by side.
import { beforeEach, expect, test } from '@jest/globals';
import { berth, conditionOf, job, pod, podTemplate, throughout, until, useCluster } from '../support/harness.js';
import type { PodOptions } from '../support/manifests.js';
import { member, pairsIn, PARTNER_FAILED, SLOW, using } from '../support/pairs.js';

const c = useCluster({ config: { pair: { startTimeout: '2m', nodeLossTimeout: '2s' } } });
const p = pairsIn(c);

beforeEach(() => {
  p.watchStarts();
});

interface Ending {
  /** The client is still waiting for its server to be Ready. */
  readonly early?: boolean;
  readonly client?: PodOptions;
  readonly server?: PodOptions;
  happen(client: string, server: string): Promise<unknown>;
  check(client: string, server: string): Promise<unknown>;
}

const linuxOf = (client: string) => `${client}-linux`;
const windowsOf = (client: string) => `${client}-windows`;
const SIDECAR = { initContainers: [{ name: 'proxy', image: 'example.com/proxy', restartPolicy: 'Always' }] };

async function drain(client: string, server: string) {
  await c.patch('Node', windowsOf(client), { spec: { unschedulable: true } });
  await p.evict(server);
  await p.gone(server);
}

const ENDINGS: Record<string, Ending> = {
  'client-succeeds': {
    server: { stopAfter: 1 },
    happen: (client) => c.kubelet.finish(client),
    async check(client, server) {
      expect((await p.event(server, 'ServerStopped')).message).toBe(`Its client ${client} succeeded`);
      await p.gone(server);
      expect(p.phaseOf(client)).toBe('Succeeded');
    },
  },
  'client-deleted': { happen: (client) => c.delete('Pod', client), check: (_, server) => p.gone(server) },
  'client-deleted-early': {
    early: true,
    happen: (client) => c.delete('Pod', client),
    check: (_, server) => p.gone(server),
  },
  'client-fails': {
    happen: (client) => c.kubelet.finish(client, 1),
    check: (client, server) => p.expectFailed(server, 'ClientFailed', client),
  },
  'client-restarts': {
    client: { spec: { restartPolicy: 'OnFailure' } },
    happen: (client) => c.kubelet.restartContainer(client),
    check: (client, server) =>
      Promise.all([
        p.expectFailed(client, 'ContainerRestarted', server),
        p.expectFailed(server, 'ClientRestarted', client),
      ]),
  },
  'server-fails': {
    happen: (_, server) => c.kubelet.finish(server, 1),
    check: (client, server) => p.expectFailed(client, 'ServerFailed', server),
  },
  'server-fails-early': {
    early: true,
    happen: (_, server) => c.kubelet.finish(server, 1),
    async check(client, server) {
      await p.expectFailed(client, 'ServerFailed', server);
      expect(c.nodeOf(client)).toBeUndefined();
    },
  },
  'server-deleted': {
    happen: (_, server) => c.delete('Pod', server).then(() => p.gone(server)),
    check: (client, server) => p.expectFailed(client, 'ServerDeleted', server),
  },
  'server-drained': { happen: drain, check: (client, server) => p.expectFailed(client, 'ServerEvicted', server, true) },
  'server-drained-early': {
    early: true,
    happen: drain,
    check: (client, server) => p.expectFailed(client, 'ServerEvicted', server, true),
  },
  'server-restarts': {
    happen: (_, server) => c.kubelet.restartContainer(server),
    check: (client, server) =>
      Promise.all([
        p.expectFailed(client, 'ServerRestarted', server),
        p.expectFailed(server, 'ContainerRestarted', client),
      ]),
  },
  'server-node-gone': {
    happen: (client) => c.delete('Node', windowsOf(client)),
    check: (client, server) => p.expectFailed(client, 'ServerNodeLost', server, true),
  },
  'server-node-silent': {
    happen: (client) => c.kubelet.setNodeReady(windowsOf(client), false),
    check: (client, server) => p.expectFailed(client, 'ServerNodeLost', server, true),
  },
  'client-node-gone': {
    happen: (client) => c.delete('Node', linuxOf(client)),
    check: (client, server) => p.expectFailed(server, 'ClientNodeLost', client, true),
  },
  'client-node-silent': {
    happen: (client) => c.kubelet.setNodeReady(linuxOf(client), false),
    check: (client, server) => p.expectFailed(server, 'ClientNodeLost', client, true),
  },
  'server-exits': {
    happen: (_, server) => c.kubelet.finish(server),
    async check(client, server) {
      const match = () => c.pod(client)?.metadata.annotations?.['record.berth.scheduler/match'];
      await until('Berth has noted the exit', () => match()?.includes('"done":true'));
      await c.delete('Pod', server);
      await runsOn(client);
      expect(c.pod(server)).toBeUndefined();
    },
  },
  'server-exits-early': {
    early: true,
    happen: (_, server) => c.kubelet.finish(server),
    check: (client, server) => p.expectFailed(client, 'ServerExited', server),
  },
  'sidecars-restart': {
    client: { spec: SIDECAR },
    server: { spec: SIDECAR },
    happen: (...both) => Promise.all(both.map((name) => c.kubelet.restartContainer(name, 'proxy'))),
    check: (...both) => Promise.all(both.map(runsOn)),
  },
};

function runsOn(name: string) {
  return throughout(
    `${name} runs on`,
    () => p.phaseOf(name) === 'Running' && !conditionOf(c.pod(name), PARTNER_FAILED),
  );
}

/** Starts a pair for each ending, and returns a way to take all of them through one step. */
async function startAll() {
  const pairs = await Promise.all(
    Object.entries(ENDINGS).map(async ([client, ending]) => {
      await c.addNodes({ name: linuxOf(client) }, { name: windowsOf(client), os: 'windows' });
      const kind: PodOptions = ending.early ? SLOW : { os: 'windows' };
      await c.create(podTemplate(client, { ...kind, on: windowsOf(client), ...ending.server }));
      const server = await p[ending.early ? 'hold' : 'run'](client, client, { on: linuxOf(client), ...ending.client });
      const match = () => c.pod(client)?.metadata.annotations?.['record.berth.scheduler/match'];
      await until("Berth has noted the server's node", () => match()?.includes(windowsOf(client)));
      return { client, server, ending };
    }),
  );
  return (step: 'happen' | 'check') =>
    Promise.all(pairs.map(({ client, server, ending }) => ending[step](client, server)));
}

test('each ending has its result, and is counted', async () => {
  const stopped = new Map<string | undefined, unknown>();
  c.onPod(({ metadata }, change) => {
    if (change === 'modified' && metadata.deletionTimestamp && !stopped.has(metadata.name))
      stopped.set(metadata.name, (metadata as { deletionGracePeriodSeconds?: number }).deletionGracePeriodSeconds);
  });
  const all = await startAll();
  const early = Object.values(ENDINGS).filter((ending) => ending.early).length;
  const started = Object.keys(ENDINGS).length - early;
  expect(await c.berth.metric('berth_pairs', { state: 'starting' })).toBe(early);
  expect(await c.berth.metric('berth_pairs', { state: 'running' })).toBe(started);
  expect(await c.berth.metric('berth_pair_start_seconds_count')).toBe(started);

  await all('happen');
  await all('check');
  expect(stopped.get(p.serverOf('client-succeeds'))).toBe(30);
  const outcomes = ['succeeded', 'deleted', 'failed'].map((outcome) =>
    c.berth.metric('berth_pair_outcomes_total', { outcome }),
  );
  // The two clients on lost nodes have no kubelet to end them.
  expect(await Promise.all(outcomes)).toEqual([1, 2, 11]);
});

test('each ending has the same result if Berth was down, and nothing runs again', async () => {
  const all = await startAll();
  const added: unknown[] = [];
  c.onPod(({ metadata }, change) => change === 'added' && added.push(metadata.name));
  await c.berth.kill();
  await all('happen');
  await c.berth.start();
  await all('check');
  expect(added).toEqual([]);
});

test('a Job counts the failure of a pair, and retries with a fresh one, for free after an eviction', async () => {
  await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  await c.createAll([podTemplate('server', { os: 'windows' }), podTemplate('slow', SLOW)]);
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  const clientOf = (app: string, other?: string) =>
    until(`${app} has a client`, () => c.pods({ app }).find(({ metadata }) => metadata.name !== other)?.metadata.name);
  const timesOut = async () => {
    await c.create(job('late', using('slow', { annotations: berth({ 'start-timeout': '1s' }) }), { backoffLimit: 0 }));
    expect(await p.jobIs('late', 'Failed')).toMatchObject({ failed: 1 });
    const client = await clientOf('late');
    await p.expectFailed(client, 'StartTimeout', 'the server did not become Ready');
    await p.expectFailed(p.serverOf(client), 'ClientFailed', client);
  };
  const isEvicted = async () => {
    await c.create(job('evicted', using('server'), { backoffLimit: 0, podFailurePolicy }));
    const first = await clientOf('evicted');
    const server = await p.running(first);
    await p.evict(server);
    await p.expectFailed(first, 'ServerEvicted', server, true);
    const second = await clientOf('evicted', first);
    expect(await p.running(second)).not.toBe(server);
    await c.kubelet.finish(second);
    expect((await p.jobIs('evicted', 'Complete')).failed).toBeUndefined();
  };
  const neverFits = async () => {
    await c.create(podTemplate('huge', { os: 'windows', cpu: 100 }));
    await c.create(job('unplaced', using('huge'), { activeDeadlineSeconds: 3 }));
    const client = await clientOf('unplaced');
    await until('it has a server', () => p.serverOf(client));
    await p.jobIs('unplaced', 'Failed');
  };
  await Promise.all([timesOut(), isEvicted(), neverFits()]);
  await until('no server is running or pending', () => p.servers().every(({ status }) => status?.phase === 'Failed'));
});

test('a pair goes on after kill -9 at any stage of its start, with the one server that it had', async () => {
  await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  const servers = new Set<unknown>();
  c.onPod(({ metadata }) => metadata.labels?.['berth.scheduler/server-of'] && servers.add(metadata.uid));
  await c.createAll([
    podTemplate('server', { os: 'windows' }),
    podTemplate('slow', SLOW),
    podTemplate('roomless', { os: 'windows', on: 'later' }),
  ]);
  await c.createAll([pod('matched', using('roomless')), pod('labelled', member('db', 'client'))]);
  const [, held] = await Promise.all([p.run('running'), p.hold('held'), p.says('matched', 'room for both')]);

  // These are caught wherever they are when the first of their servers appears.
  const burst = Array.from({ length: 8 }, (_, index) => `burst-${index}`);
  const killed = new Promise((resolve) => {
    const stop = c.onPod(({ metadata }) => {
      if (!/^burst-.*-server-/.test(metadata.name ?? '')) return;
      stop();
      resolve(c.berth.kill());
    });
  });
  await c.createAll(burst.map((name) => pod(name, using('server'))));
  await killed;
  await c.createAll([pod('unseen', using('server')), pod('db', member('db', 'server'))]);
  await c.addNodes({ name: 'later', os: 'windows' });
  await c.kubelet.setReady(held, true);
  await c.berth.start();

  const clients = [...burst, 'matched', 'running', 'held', 'unseen'];
  await Promise.all([...clients, 'labelled'].map(p.running));
  expect(servers.size).toBe(clients.length);
});
