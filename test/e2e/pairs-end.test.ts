// How pairs end, with Berth up and with Berth down. Each scenario has its own nodes, so all run side by side.
import { beforeEach, expect, test } from '@jest/globals';
import {
  berth,
  conditionOf,
  deployment,
  hasEnded,
  isServing,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  throughout,
  until,
  useCluster,
  type LivePod,
} from '../support/harness.js';
import type { PodOptions } from '../support/manifests.js';
import { MINOR } from '../support/minor.js';
import { deny } from '../support/policy.js';
import { member, pairsIn, PARTNER_FAILED, peerOf, sharing, SLOW, using } from '../support/pairs.js';

const c = useCluster({ config: { pair: { startTimeout: '2m', nodeLossTimeout: '2s' }, evictor: { grace: '1s' } } });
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

const containers = (...names: string[]) => ({ containers: names.map((name) => ({ name, image: 'example.com/app' })) });
const disruptionOf = (name: string) => conditionOf(c.pod(name), 'DisruptionTarget');

/** The client exits and its server crashes for it, while the client's phase is still Running. */
function serverFollows(exitCode: number, phase: string): Ending {
  return {
    server: { stopAfter: 30 },
    async happen(client, server) {
      await c.kubelet.holdBack(client);
      await c.kubelet.finish(client, exitCode);
      await c.kubelet.finish(server, 1);
    },
    async check(client) {
      await runsOn(client);
      await c.kubelet.release(client);
      await until(`${client} has ${phase}`, () => p.phaseOf(client) === phase);
      expect(conditionOf(c.pod(client), PARTNER_FAILED)).toBeUndefined();
    },
  };
}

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
  'server-container-fails': {
    server: { spec: containers('solver', 'logs') },
    happen: (_, server) => c.kubelet.exitContainer(server, 'solver', 1),
    check: (client, server) =>
      Promise.all([
        p.expectFailed(client, 'ServerFailed', `${server} failed: its container solver exited with code 1`),
        p.expectFailed(server, 'ContainerFailed', client),
      ]),
  },
  'default-container-fails': {
    client: { annotations: { 'kubectl.kubernetes.io/default-container': 'work' }, spec: containers('proxy', 'work') },
    happen: (client) => c.kubelet.exitContainer(client, 'work', 2),
    check: (client, server) =>
      Promise.all([p.expectFailed(client, 'ContainerFailed', server), p.expectFailed(server, 'ClientFailed', client)]),
  },
  'main-container-succeeds': {
    client: { annotations: berth({ 'main-container': 'work' }), spec: containers('proxy', 'work') },
    happen: (client) => c.kubelet.exitContainer(client, 'work'),
    check: (client, server) => p.gone(server).then(() => runsOn(client)),
  },
  'helpers-fail': {
    client: { spec: containers('work', 'logs') },
    server: { annotations: berth({ 'main-container': 'solver' }), spec: containers('logs', 'solver') },
    happen: (client, server) =>
      Promise.all([c.kubelet.exitContainer(client, 'logs', 1), c.kubelet.restartContainer(server, 'logs')]),
    check: (...both) => Promise.all(both.map(runsOn)),
  },
  'server-kept': {
    client: { annotations: berth({ 'keep-server': 'true' }) },
    happen: (client) => c.kubelet.finish(client),
    async check(client, server) {
      await until(`${server} has stopped`, () => p.phaseOf(server) === 'Failed');
      expect((await p.event(server, 'ServerStopped')).message).toBe(`Its client ${client} succeeded`);
      expect([p.phaseOf(client), conditionOf(c.pod(server), PARTNER_FAILED)]).toEqual(['Succeeded', undefined]);
    },
  },
  'server-follows-success': serverFollows(0, 'Succeeded'),
  'server-follows-failure': serverFollows(1, 'Failed'),
  'server-reports-first': {
    async happen(client, server) {
      c.kubelet.freeze(linuxOf(client));
      await c.kubelet.finish(client);
      await c.kubelet.finish(server, 1);
      c.kubelet.thaw(linuxOf(client));
    },
    async check(client) {
      await until(`${client} has succeeded`, () => p.phaseOf(client) === 'Succeeded');
      expect(conditionOf(c.pod(client), PARTNER_FAILED)).toBeUndefined();
    },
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
  expect(await Promise.all(outcomes)).toEqual([5, 2, 14]);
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

/** A Job whose clients share a server. `clients` waits until so many run, and returns their names. */
async function startShared(name: string, spec: object, client: PodOptions = {}, server: PodOptions = {}) {
  const made = new Map<string, string>();
  c.onPod(({ metadata }) => metadata.labels?.serves === name && made.set(metadata.uid, metadata.name));
  await c.create(podTemplate(name, { os: 'windows', labels: { serves: name }, ...server }));
  await c.create(job(name, sharing(name, client), { ...spec }));
  const namesOf = (check: (each: LivePod) => unknown) =>
    c
      .pods({ app: name })
      .filter((each) => !each.metadata.deletionTimestamp && check(each))
      .map(({ metadata }) => metadata.name);
  const some = (count: number, state: string, check: (each: LivePod) => unknown) =>
    until(`${count} clients of ${name} ${state}`, () => namesOf(check).length === count && namesOf(check));
  return {
    made,
    clients: (count: number) => some(count, 'run', isServing),
    waiting: (count: number) =>
      some(count, 'wait', (each) => each.status.phase === 'Pending' && !each.spec.nodeName && peerOf(each).name),
  };
}

const SHARED_SERVERS = {
  async 'it starts first, and outlasts retries and clients that take turns'() {
    await c.addNodes({ name: 'turns', cpu: 2 });
    const spec = { parallelism: 3, completions: 4 };
    const { made, clients, waiting } = await startShared('turns', spec, { cpu: 1, on: 'turns' }, SLOW);
    const all = await waiting(3);
    await until('two clients have room', () => all.filter(p.heldOn).length === 2);
    const server = p.serverOf(all[0]);
    await c.kubelet.setReady(server, true);
    const first = await clients(2);
    const { pairs } = JSON.parse((await c.cli('status', '-o', 'json')).stdout);
    const rows = pairs.filter((row: { server: string }) => row.server === server);
    expect(rows.map((row: { state: string }) => row.state).sort()).toEqual(['running', 'running', 'starting']);

    for (const name of first) await c.kubelet.finish(name);
    await until('the first two have ended', () => first.every((name) => hasEnded(c.pod(name))));
    const [third, fourth] = await clients(2);
    await c.kubelet.finish(third);
    // A success that the Job sees along with a failure would cancel the back-off, in which the server has no client.
    await until('the Job has counted three', async () =>
      JSON.stringify(await c.get('Job', 'turns')).includes('"succeeded":3'),
    );
    await c.kubelet.finish(fourth, 1);
    await until('the fourth has ended', () => hasEnded(c.pod(fourth)));
    expect((await c.cli('explain', server)).stdout).toContain('shared server of Job turns, and waits for its next');
    await c.kubelet.finish((await clients(1))[0]);
    expect(await p.jobIs('turns', 'Complete')).toMatchObject({ succeeded: 4, failed: 1 });
    expect((await p.event(server, 'ServerStopped')).message).toBe('Its Job turns has succeeded');
    await p.gone(server);
    expect([...made.values()]).toEqual([server]);
  },
  async 'its failure fails the clients that run, and the others get the next'() {
    await c.addNodes({ name: 'crash', cpu: 2 });
    const spec = { parallelism: 3, completions: 3, backoffLimit: 2 };
    const { made, clients, waiting } = await startShared('crash', spec, { cpu: 1, on: 'crash' });
    const [first, [third]] = [await clients(2), await waiting(1)];
    const server = p.serverOf(first[0]);
    await c.kubelet.finish(server, 1);
    await Promise.all(first.map((name) => p.expectFailed(name, 'ServerFailed', server)));
    expect(await clients(1)).toEqual([third]);
    const next = p.serverOf(third);
    await c.kubelet.finish(third, 1);
    await p.jobIs('crash', 'Failed');
    await until('the second server is stopped, and kept for its logs', () => p.phaseOf(next) === 'Failed');
    expect([...made.values()]).toEqual([server, next]);
  },
  async 'it outlasts a preempted client, and goes with a suspended or deleted Job'() {
    await c.addNodes({ name: 'paused', cpu: 1 });
    await c.create(priorityClass('urgent', 10));
    const { made, clients } = await startShared('paused', { backoffLimit: 1 }, { cpu: 1, on: 'paused' });
    const [victim] = await clients(1);
    const server = p.serverOf(victim);
    await c.create(pod('urgent', { cpu: 1, on: 'paused', spec: { priorityClassName: 'urgent' } }));
    await p.gone(victim);
    await until('the preemptor runs', () => isServing(c.pod('urgent')));
    await c.delete('Pod', 'urgent');
    expect(p.serverOf((await clients(1))[0])).toBe(server);

    await c.patch('Job', 'paused', { spec: { suspend: true } });
    await p.gone(server);
    await c.patch('Job', 'paused', { spec: { suspend: false } });
    const next = p.serverOf((await clients(1))[0]);
    await c.delete('Job', 'paused', { propagationPolicy: 'Background' });
    await p.gone(next);
    expect(made.size).toBe(2);
  },
  async 'it fails with the clients if it never becomes Ready'() {
    const annotations = berth({ 'start-timeout': '1s' });
    const { made } = await startShared('deaf', { backoffLimit: 0 }, { annotations }, SLOW);
    await p.jobIs('deaf', 'Failed');
    const [client, server] = [c.pods({ app: 'deaf' })[0].metadata.name, [...made.values()][0]];
    await p.expectFailed(client, 'StartTimeout', server);
    await p.expectFailed(server, 'ClientFailed', client);
  },
  async 'it starts with a gang of clients'() {
    const annotations = berth({ 'gang-size': '3' });
    const { made } = await startShared('crew', { parallelism: 3, completions: 3 }, { annotations, seconds: 0 });
    await p.jobIs('crew', 'Complete');
    expect(made.size).toBe(1);
    await p.gone([...made.values()][0]);
  },
};

// Most of this is waiting for the Job controller's back-off, so the shared servers run beside it, and meet its kill -9.
test('a Job retries a failed pair, for free after an eviction, and its clients can share a server', async () => {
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
    const slowToStop = using('server', { stopAfter: 600, spec: { terminationGracePeriodSeconds: 600 } });
    await c.create(job('evicted', slowToStop, { backoffLimit: 0, podFailurePolicy }));
    const first = await clientOf('evicted');
    const server = await p.running(first);
    await p.evict(server);
    await until('the client has its deadline', () => c.pod(first)?.spec.activeDeadlineSeconds);
    // Three minutes of its grace period pass while Berth is down, so Kubernetes takes the condition for stale.
    await c.berth.kill();
    const aged = { type: 'DisruptionTarget', lastTransitionTime: new Date(Date.now() - 180_000).toISOString() };
    await c.patch('Pod', first, { status: { conditions: [aged] } }, 'status');
    await until('Kubernetes has reset the condition', () => disruptionOf(first)?.status === 'False');
    await c.berth.start();
    await until('Berth has restored it', () => disruptionOf(first)?.status === 'True');
    await c.kubelet.finish(first, 1);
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
  const deadlineRefused = async () => {
    await deny(c, { 'UPDATE pods': 'guarded' });
    await c.createAll([pod('guarded', member('guarded', 'server')), pod('crashes', member('guarded', 'client'))]);
    await p.running('crashes');
    await c.kubelet.finish('crashes', 1);
    await p.gone('guarded');
    expect((await p.event('guarded', 'DeadlineRefused')).message).toContain('ValidatingAdmissionPolicy');
    expect((await p.event('guarded', 'PartnerFailed')).message).toContain('Its client crashes failed');
  };
  const ownsServer = async () => {
    await c.create(job('owner', member('owned', 'server'), { backoffLimit: 0 }));
    await c.create(pod('guest', member('owned', 'client')));
    await p.running('guest');
    await c.kubelet.finish('guest');
    await p.jobIs('owner', 'Failed');
    expect((await p.event('owner', 'ServerOwnedByJob')).message).toContain('berth.scheduler/server-template');
  };
  const scenarios = [timesOut, isEvicted, neverFits, deadlineRefused, ownsServer, ...Object.values(SHARED_SERVERS)];
  await Promise.all(scenarios.map((scenario) => scenario()));
  await until('no server is running or pending', () => p.servers().every(({ status }) => status?.phase === 'Failed'));
});

test('a member that is removed mid-run, and exits 0 when it is stopped, is no success to its Job', async () => {
  await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  const polite = { container: { command: ['sh', '-c', "trap 'exit 0' TERM; app & wait"] }, stopAfter: 1 };
  await c.create(podTemplate('server', { os: 'windows', ...polite }));
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  const waitsForExit = { backoffLimit: 0, podFailurePolicy };
  const podOf = (name: string, other?: string) =>
    until(`the Job ${name} has a pod besides ${other}`, () =>
      c
        .pods({ 'job-name': name })
        .map(({ metadata }) => metadata.name)
        .find((each) => each !== other),
    );
  const clientGoes = async (name: string, remove: (client: string) => Promise<unknown>) => {
    await c.create(job(name, using('server', polite), waitsForExit));
    const first = await podOf(name);
    await p.running(first);
    await remove(first);
    await p.event(first, 'PairInterrupted');
    const second = await podOf(name, first);
    await p.running(second);
    await c.kubelet.finish(second);
    expect(await p.jobIs(name, 'Complete')).toMatchObject({ succeeded: 1 });
  };
  const serverGoes = async () => {
    await c.create(job('bereft', using('server', polite), waitsForExit));
    await c.delete('Pod', await p.running(await podOf('bereft')));
    expect((await p.jobIs('bereft', 'Failed')).succeeded).toBeUndefined();
  };
  const ownedServerGoes = async () => {
    await c.createAll([
      job('host', member('owned', 'server', polite), waitsForExit),
      pod('one', member('owned', 'client')),
    ]);
    const first = await p.running('one');
    await c.delete('Pod', first);
    await p.expectFailed('one', 'ServerDeleted', first);
    await c.create(pod('two', member('owned', 'client')));
    await p.running('two');
    await c.kubelet.finish('two');
    await p.jobIs('host', 'Complete');
  };
  const refuseDeadlines = async (client: string) => {
    // Only from 1.33 does a quota judge a pod that an update moves into its scope.
    if (MINOR < 33) return deny(c, { 'UPDATE pods': client }, 'has(object.spec.activeDeadlineSeconds)');
    const spec = { scopes: ['Terminating'], hard: { pods: '0' } };
    await c.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'no-deadlines' }, spec });
    await until('the quota counts', async () =>
      JSON.stringify(await c.get('ResourceQuota', 'no-deadlines')).includes('"used"'),
    );
  };
  const berthDeletes = async (others: Promise<unknown>) => {
    await c.create(job('guarded', using('server', polite), waitsForExit));
    const client = await podOf('guarded');
    const server = await p.running(client);
    await others;
    await refuseDeadlines(client);
    await c.kubelet.finish(server, 1);
    expect((await p.jobIs('guarded', 'Failed')).succeeded).toBeUndefined();
    await p.event(client, 'DeadlineRefused');
  };
  const others = Promise.all([
    clientGoes('deleted', (client) => c.delete('Pod', client)),
    clientGoes('drained', p.evict),
    serverGoes(),
    ownedServerGoes(),
  ]);
  await Promise.all([others, berthDeletes(others)]);
});

test('while most nodes are lost no pair ends and nothing is evicted, and afterwards the last nodes get their time', async () => {
  const silent = ['lost-1', 'lost-2', 'lost-3', 'lost-4'];
  await c.addNodes(nodes('lost', 4), { name: 'up', labels: { disk: 'ssd' } });
  await c.createAll(silent.map((on) => podTemplate(on, { on })));
  const annotations = berth({ 'required-during-execution': 'strict' });
  await c.create(deployment('picky', { annotations, spec: { nodeSelector: { disk: 'ssd' } } }));
  const servers = await Promise.all(silent.map((name) => p.run(name, name, { on: 'up' })));
  const picky = await until('it runs', () => c.pods({ app: 'picky' }).find(({ spec }) => spec.nodeName)?.metadata.name);
  const untouched = () => silent.every((name) => !conditionOf(c.pod(name), PARTNER_FAILED));
  const isPaused = async () => (await c.berth.metric('berth_mass_node_loss')) === 1;

  await Promise.all(silent.map((name) => c.kubelet.setNodeReady(name, false)));
  await until('Berth has seen all four go', async () => (await c.berth.metric('berth_lost_nodes')) === 4);
  await c.patch('Node', 'up', { metadata: { labels: { disk: 'hdd' } } });
  await c.kubelet.setNodeReady('lost-1', true);
  const nothingEnds = async () => untouched() && p.phaseOf(picky) === 'Running' && (await isPaused());
  await throughout('nothing is ended', nothingEnds, 3000);

  // The pause ends with this one. The next is back a moment later, and the last stays away.
  await c.kubelet.setNodeReady('lost-2', true);
  await until('the pause is over', async () => !(await isPaused()));
  await throughout('the others have time to return', untouched, 500);
  await c.kubelet.setNodeReady('lost-3', true);
  await Promise.all([p.expectFailed('lost-4', 'ServerNodeLost', servers[3], true), p.gone(picky)]);
  expect(silent.filter((name) => conditionOf(c.pod(name), PARTNER_FAILED))).toEqual(['lost-4']);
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
