import { describe, expect, jest, test } from '@jest/globals';
import { condition } from '../../src/api/conditions.js';
import { HELD } from '../../src/api/keys.js';
import type { RawNode, Template } from '../../src/api/manifest.js';
import { Executor } from '../../src/controller/executor.js';
import type { Action, Plan } from '../../src/framework/actions.js';
import { PEER_IP } from '../../src/lifecycle/workloads.js';
import { fate } from '../../src/plugins/pair/fate.js';
import { PARTNER_FAILED, SERVER_REFUSED, type Role } from '../../src/plugins/pair/keys.js';
import { matching } from '../../src/plugins/pair/matching.js';
import { servers } from '../../src/plugins/pair/server.js';
import { pairStateOf } from '../../src/plugins/pair/state.js';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { Scheduler } from '../../src/scheduling/scheduler.js';
import { berth, podTemplate, requiredTerm, type PodOptions } from '../support/manifests.js';
import { readRecord, record } from '../support/records.js';
import { runtimeOf } from '../support/runtime.js';
import { World, type PodState } from '../support/world.js';

const NOW = new World().now;
const met = (type: string, secondsAgo = 0, reason = '') => condition(type, true, reason, '', NOW - secondsAgo * 1000);
const ended = (phase: string, ...conditions: object[]): PodState => ({ status: { phase, conditions } });
const RESTARTED: PodState = { status: { containerStatuses: [{ name: 'main', restartCount: 1 }] } };
const TERMINATING: PodState = { metadata: { deletionTimestamp: new Date(NOW).toISOString() } };
const UNBOUND: PodState = { node: undefined };
const READY: PodState = { status: { podIP: '10.0.0.2', conditions: [met('Ready'), met('PodScheduled')] } };
const HELD_ON_LINUX: PodState = {
  ...UNBOUND,
  annotations: record('held', { node: 'linux' }),
  status: { conditions: [met(HELD)] },
};

function matched(role: Role, partner: string, more: object = {}): PodState {
  return { annotations: record('match', { uid: partner, name: partner, role, ...more }) };
}

function labelled(role: Role, state: PodState = {}, pair = 'p'): PodState {
  return { os: role === 'client' ? 'linux' : 'windows', labels: berth({ pair, role }), ...state };
}

function twoNodes() {
  return new World().addNodes({ name: 'linux', cpu: 2 }, { name: 'windows', os: 'windows' });
}

/** A running pair, apart from what is given. Null leaves a member out. */
function pair(client: PodState | null, server: PodState | null, world = twoNodes()) {
  const add = (role: Role, node: string, state: PodState, match: PodState) =>
    world.addPod(role, labelled(role, { node, ...state, annotations: { ...match.annotations, ...state.annotations } }));
  if (client) add('client', 'linux', client, matched('client', 'server', { node: 'windows' }));
  if (server) add('server', 'windows', server, matched('server', 'client'));
  return world;
}

function changeNode(world: World, name: 'linux' | 'windows', changes: object) {
  const manifest = nodeManifest({ name, os: name }) as RawNode;
  world.cluster.nodes.set(world.slimmer.node({ ...manifest, ...changes }));
  return world;
}

const CORDONED = { spec: { unschedulable: true } };
const silentFor = (seconds: number) => ({ status: { conditions: [{ ...met('Ready', seconds), status: 'Unknown' }] } });

/** A plan in a few words. */
function gist({ actions }: Plan): string {
  const word = (action: Action): string => {
    if (action.kind !== 'mark') return action.kind;
    return [...(action.conditions?.map(({ reason }) => reason) ?? ['note']), action.phase ?? []].flat().join(' ');
  };
  return actions.map(word).join(' ');
}

const fateOf = (name: string, world: World) => fate.reconcile(name, world.view);
const failed = (reason: string) => `${reason} event expire`;

describe('the fate of a pair', () => {
  test.each<[string, PodState | null, PodState | null, string, string]>([
    ['both run', {}, {}, '', ''],
    ['the client succeeds', ended('Succeeded'), {}, '', 'event delete'],
    ['the client is terminating', TERMINATING, {}, '', 'event delete'],
    ['the client is gone', null, {}, '', 'event delete'],
    ['the client fails', ended('Failed'), {}, '', failed('ClientFailed')],
    [
      'the client fails before either is bound',
      { ...UNBOUND, ...ended('Failed') },
      UNBOUND,
      '',
      'ClientFailed Failed event',
    ],
    ['the client restarts', RESTARTED, {}, failed('ContainerRestarted'), failed('ClientRestarted')],
    ['the server fails', {}, ended('Failed'), failed('ServerFailed'), ''],
    ['the server fails early', UNBOUND, ended('Failed'), 'ServerFailed Failed event', ''],
    [
      'its kubelet evicts the server',
      {},
      ended('Failed', met('DisruptionTarget')),
      failed('ServerFailed PartnerDisrupted'),
      '',
    ],
    ['the server is terminating', {}, TERMINATING, failed('ServerDeleted'), ''],
    ['the server exits 0 as it is deleted', {}, { ...TERMINATING, ...ended('Succeeded') }, failed('ServerDeleted'), ''],
    [
      'the server is evicted',
      {},
      { ...TERMINATING, ...ended('Running', met('DisruptionTarget')) },
      failed('ServerEvicted PartnerDisrupted'),
      '',
    ],
    ['the server is gone', {}, null, failed('ServerDeleted'), ''],
    ['the server is gone and the client has crashed for it', RESTARTED, null, failed('ServerDeleted'), ''],
    ['the server restarts', {}, RESTARTED, failed('ServerRestarted'), failed('ContainerRestarted')],
    ['the server exits 0', {}, ended('Succeeded'), 'note', ''],
    ['the server exits 0 early', UNBOUND, ended('Succeeded'), 'ServerExited Failed event', ''],
    [
      'the server that exited 0 turns out to have been evicted by its kubelet',
      matched('client', 'server', { done: true }),
      ended('Failed', met('DisruptionTarget')),
      failed('ServerFailed PartnerDisrupted'),
      '',
    ],
    ['the finished server is cleaned away', matched('client', 'server', { done: true }), null, '', ''],
    [
      'Berth died half-way through failing the client',
      ended('Running', met(PARTNER_FAILED)),
      ended('Failed'),
      'event expire',
      '',
    ],
    [
      'the client has its deadline',
      { ...ended('Running', met(PARTNER_FAILED)), spec: { activeDeadlineSeconds: 1 } },
      ended('Failed'),
      '',
      '',
    ],
    [
      "the server's record is from a later release",
      {},
      { annotations: { 'record.berth.scheduler/match': '{"v":9}' } },
      '',
      '',
    ],
  ])('%s', (_, client, server, ofClient, ofServer) => {
    const world = pair(client, server);
    expect([gist(fateOf('client', world)), gist(fateOf('server', world))]).toEqual([ofClient, ofServer]);
  });

  test('a pod that follows one that Berth failed is told the first cause', () => {
    const world = pair(ended('Failed', met(PARTNER_FAILED, 0, 'StartTimeout')), {});
    expect(fateOf('server', world).actions[1]).toMatchObject({
      message: 'Its client client was failed by Berth (StartTimeout)',
    });
  });

  test.each([
    [59, '', NOW + 1000],
    [60, failed('ServerNodeLost PartnerDisrupted'), undefined],
  ])("the server's node has not been Ready for %d s", (seconds, actions, recheckAt) => {
    const plan = fateOf('client', changeNode(pair({}, {}), 'windows', silentFor(seconds)));
    expect([gist(plan), plan.recheckAt]).toEqual([actions, recheckAt]);
  });

  test('a node that the cache lacks is lost only if the API server lacks it too', () => {
    const [read] = fateOf('client', pair({}, { node: 'unseen' })).actions;
    if (read.kind !== 'read') throw new Error(`expected a read, not ${read.kind}`);
    expect(read.next({ metadata: {} })).toEqual([]);
    expect(gist({ actions: read.next(undefined) })).toBe(failed('ServerNodeLost PartnerDisrupted'));
  });

  test.each([CORDONED, silentFor(1)])('a server that vanished unseen from a node with %j was disrupted', (changes) => {
    const world = changeNode(pair({}, null), 'windows', changes);
    expect(gist(fateOf('client', world))).toBe(failed('ServerEvicted PartnerDisrupted'));
  });

  test("a client that waits for its server notes the server's node", () => {
    const [mark] = fateOf('client', pair({ ...UNBOUND, ...matched('client', 'server') }, {})).actions;
    expect(mark).toMatchObject({ annotations: matched('client', 'server', { node: 'windows' }).annotations! });
  });

  test.each<[string, PodState, PodState, string]>([
    ['within the default', {}, ended('Running', met('PodScheduled', 1200)), ''],
    ['past the default', {}, ended('Running', met('PodScheduled', 1201)), 'StartTimeout Failed event'],
    [
      'past its own',
      { annotations: berth({ 'start-timeout': '5s' }) },
      ended('Running', met('PodScheduled', 6)),
      'StartTimeout Failed event',
    ],
    ['with no limit while the server has no node', { age: 1e6 }, { ...UNBOUND, age: 1e6 }, ''],
  ])('a client waits %s', (_, client, server, actions) => {
    expect(gist(fateOf('client', pair({ ...UNBOUND, ...client }, server)))).toBe(actions);
  });

  test("the server is given the client's address", () => {
    const { actions } = fateOf('server', pair({ status: { podIP: '10.0.0.1' } }, {}));
    expect(actions).toMatchObject([{ annotations: { [PEER_IP]: '10.0.0.1' } }]);
  });

  test.each<[PodState, PodState | null, string]>([
    [UNBOUND, UNBOUND, 'waiting'],
    [UNBOUND, {}, 'starting'],
    [{}, {}, 'running'],
    [matched('client', 'server', { done: true }), null, 'running'],
    [{}, ended('Failed'), 'ending'],
    [ended('Succeeded'), {}, 'ending'],
    [ended('Succeeded'), null, 'ended'],
  ])('state %#', (client, server, state) => {
    const { cluster } = pair(client, server);
    expect(pairStateOf(cluster.pods.get('client')!, cluster)).toBe(state);
  });
});

describe('the fate of a pair, by its containers', () => {
  // Exits are 3 s old at least, so that the partner has had time to show its own.
  const exit = (exitCode: number, secondsAgo = 0) => ({
    terminated: { exitCode, finishedAt: new Date(NOW - (3 + secondsAgo) * 1000).toISOString() },
  });
  const exited = (exitCode: number, secondsAgo = 0) => ({ state: exit(exitCode, secondsAgo) });
  /** A Running pod with these containers and their statuses. */
  const having = (statuses: Record<string, object>, more: PodState = {}): PodState => ({
    ...more,
    spec: { containers: Object.keys(statuses).map((name) => ({ name })), ...more.spec },
    status: { containerStatuses: Object.entries(statuses).map(([name, each]) => ({ name, ...each })), ...more.status },
  });
  const only = (status: object, more?: PodState) => having({ a: status }, more);
  const MAIN_B = { annotations: berth({ 'main-container': 'b' }) };
  const KEEP = { annotations: berth({ 'keep-server': 'true' }) };
  const policy = (restartPolicy: string) => ({ spec: { restartPolicy } });
  const ON_42 = {
    spec: {
      containers: [
        { name: 'a', restartPolicy: 'Never', restartPolicyRules: [{ exitCodes: { operator: 'In', values: [42] } }] },
      ],
    },
  };
  const init = (fields: object): PodState => ({
    spec: { initContainers: [{ name: 'i', ...fields }] },
    status: { initContainerStatuses: [{ name: 'i', ...exited(1) }] },
  });
  const marked = (reason: string, phase = 'Running') => ({
    ...ended(phase, met(PARTNER_FAILED, 0, reason)),
    spec: { activeDeadlineSeconds: 1 },
  });
  const RESTART = [failed('ContainerRestarted'), failed('ClientRestarted')] as const;

  test.each<[string, PodState, PodState, string, string]>([
    ['the client exits 0', only(exited(0)), {}, '', 'event delete'],
    ['the client exits 1', only(exited(1)), {}, '', failed('ClientFailed')],
    ['the first of two fails', {}, having({ a: exited(1), b: {} }), failed('ServerFailed'), failed('ContainerFailed')],
    ['the second of two fails', having({ a: {}, b: exited(1) }), {}, '', ''],
    [
      'the second has failed and the first exits 0',
      having({ a: exited(0), b: exited(1) }),
      {},
      '',
      failed('ClientFailed'),
    ],
    ['the first of two exits 0', having({ a: exited(0), b: {} }), {}, '', ''],
    [
      'the default container fails',
      having({ a: {}, b: exited(1) }, { annotations: { 'kubectl.kubernetes.io/default-container': 'b' } }),
      {},
      failed('ContainerFailed'),
      failed('ClientFailed'),
    ],
    ['an init container fails', init({}), {}, '', failed('ClientFailed')],
    ['a native sidecar fails', init({ restartPolicy: 'Always' }), {}, '', ''],
    ['main-container exits 0', having({ a: {}, b: exited(0) }, MAIN_B), {}, '', 'event delete'],
    ['main-container exits 0 and the server is stopped', having({ a: {}, b: exited(0) }, MAIN_B), TERMINATING, '', ''],
    [
      'main-container exits 0 and a helper fails the pod',
      having({ a: exited(1), b: exited(0) }, { ...MAIN_B, ...ended('Failed') }),
      {},
      '',
      'event delete',
    ],
    [
      'main-container exits 0 at its deadline',
      having({ b: exited(0) }, { ...MAIN_B, status: { phase: 'Failed', reason: 'DeadlineExceeded' } }),
      {},
      '',
      failed('ClientFailed'),
    ],
    ['a helper of main-container fails', having({ a: exited(1), b: {} }, MAIN_B), {}, '', ''],
    ['a helper of main-container restarts', having({ a: { restartCount: 1 }, b: {} }, MAIN_B), {}, '', ''],
    ["the server's main-container exits 0", {}, having({ a: {}, b: exited(0) }, MAIN_B), 'note', ''],
    ['an error will be restarted', only(exited(1), policy('OnFailure')), {}, ...RESTART],
    ['a success will be restarted', only(exited(0), policy('Always')), {}, ...RESTART],
    ['a restart backs off', only({ state: { waiting: {} }, lastState: exit(1) }, policy('OnFailure')), {}, ...RESTART],
    ['a rule restarts the container', only(exited(42), ON_42), {}, ...RESTART],
    ['no rule restarts the container', only(exited(1), ON_42), {}, '', failed('ClientFailed')],
    ['a success will not be restarted', only(exited(0), policy('OnFailure')), {}, '', 'event delete'],
    ['the server crashes after a success', only(exited(0, 1)), only(exited(1), ended('Failed')), '', ''],
    ['the server crashes after the client', only(exited(1, 1)), only(exited(1)), '', 'ClientFailed event'],
    ['the client crashes after the server', only(exited(1)), only(exited(1, 1)), 'ServerFailed event', ''],
    ['both crash in one second', only(exited(1)), only(exited(1)), '', ''],
    ['the client crashes as its server is deleted', only(exited(1, -3)), TERMINATING, 'ServerDeleted event', ''],
    ['the client crashed before its server was deleted', only(exited(1, 1)), TERMINATING, '', ''],
    [
      'Berth has failed the client first',
      marked('ServerFailed'),
      having({ a: exited(1), b: {} }),
      '',
      failed('ContainerFailed'),
    ],
    ['a client that Berth failed exits 0', only(exited(0), marked('StartTimeout')), {}, '', failed('ClientFailed')],
    ['the deadline came before the restart', marked('ContainerRestarted', 'Failed'), {}, '', failed('ClientRestarted')],
    ['Berth had to delete the client', { ...marked('StartTimeout'), ...TERMINATING }, {}, '', failed('ClientFailed')],
    ['the server is to be kept', only(exited(0), KEEP), {}, '', 'event expire'],
    ['the kept server is stopping', only(exited(0), KEEP), { spec: { activeDeadlineSeconds: 1 } }, '', ''],
    ['the client of a kept server is deleted', { ...KEEP, ...TERMINATING }, {}, '', 'event delete'],
  ])('%s', (_, client, server, ofClient, ofServer) => {
    const world = pair(client, server);
    expect([gist(fateOf('client', world)), gist(fateOf('server', world))]).toEqual([ofClient, ofServer]);
  });

  test.each([
    [1, '', NOW + 1500],
    [3, failed('ServerFailed'), undefined],
    [-60, failed('ServerFailed'), undefined],
  ])("a running client whose server crashed %d s ago by its node's clock", (secondsAgo, actions, recheckAt) => {
    const plan = fateOf('client', pair({}, only(exited(1, secondsAgo - 3))));
    expect([gist(plan), plan.recheckAt]).toEqual([actions, recheckAt]);
  });

  test('a pair whose main-container has succeeded is over, although its client runs', () => {
    const { cluster } = pair(having({ a: {}, b: exited(0) }, MAIN_B), null);
    expect(pairStateOf(cluster.pods.get('client')!, cluster)).toBe('ended');
  });

  test.each<[PodState, string]>([
    [labelled('client', MAIN_B), "set it to one of the pod's containers: main"],
    [{ annotations: berth({ 'main-container': 'main' }) }, "belongs on a pair's client or server"],
    [labelled('server', KEEP), "belongs on a pair's client"],
    [labelled('client', { annotations: berth({ 'keep-server': 'always' }) }), 'set it to "true" or "false"'],
  ])('%j is a bad key', (state, words) => {
    expect(twoNodes().addPod('pod', state).problems).toEqual([expect.stringContaining(words)]);
  });

  test.each([
    ['new', met('DisruptionTarget', 10), '', NOW + 50_000],
    ['a minute old', met('DisruptionTarget', 60), 'PartnerDisrupted', undefined],
    ['reset', { ...met('DisruptionTarget'), status: 'False' }, 'PartnerDisrupted', undefined],
  ])('a client is slow to stop, and its DisruptionTarget is %s', (_, disruption, actions, recheckAt) => {
    const client = {
      ...matched('client', 'server', { disrupted: true }),
      ...marked('ServerEvicted'),
      ...ended('Running', met(PARTNER_FAILED), disruption),
    };
    const plan = fateOf('client', pair(client, null));
    expect([gist(plan), plan.recheckAt]).toEqual([actions, recheckAt]);
  });

  test("a client gets DisruptionTarget when its server's kubelet owns up to an eviction late", () => {
    const world = pair(marked('ServerFailed'), ended('Failed', met('DisruptionTarget', 0, 'TerminationByKubelet')));
    expect(gist(fateOf('client', world))).toBe('PartnerDisrupted');
  });
});

describe("a Job's pod that is deleted", () => {
  const at = (secondsAgo: number) => new Date(NOW - secondsAgo * 1000).toISOString();
  const deleted = (status: object = {}, more: PodState = {}): PodState => ({
    metadata: {
      deletionTimestamp: at(-25),
      deletionGracePeriodSeconds: 30,
      finalizers: ['batch.kubernetes.io/job-tracking'],
      ownerReferences: [{ kind: 'Job', name: 'job', uid: 'job', controller: true }],
    },
    status,
    ...more,
  });
  const exited = (phase: string, secondsAgo: number, exitCode = 0) => ({
    phase,
    containerStatuses: [{ name: 'main', state: { terminated: { exitCode, finishedAt: at(secondsAgo) } } }],
  });
  const WAITS = { podReplacementPolicy: 'Failed' };
  const onDisruption = (action: string) => ({
    ...WAITS,
    podFailurePolicy: { rules: [{ action, onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] }] },
  });
  const EVICTED = { conditions: [met('DisruptionTarget')] };
  const FAILED = { conditions: [met(PARTNER_FAILED)] };
  const resultOf = (name: string, world: World, spec: object) => {
    const [read] = fateOf(name, world).actions;
    const [mark] = read?.kind === 'read' ? read.next({ metadata: {}, spec } as never) : [];
    return mark?.kind === 'mark' ? (mark.phase ?? (mark.jobTracking === false && 'uncounted')) : 'left';
  };

  // The deletion began 5 s ago.
  test.each<[string, PodState, object, string]>([
    ['still runs', deleted(), WAITS, 'uncounted'],
    ['has exited 0 since', deleted(exited('Running', 5)), WAITS, 'uncounted'],
    ['has got the phase Succeeded since', deleted(exited('Succeeded', 4)), WAITS, 'uncounted'],
    ['had exited 0 before', deleted(exited('Running', 6)), WAITS, 'left'],
    ['was cleaned away at its success', deleted(exited('Succeeded', 5)), WAITS, 'left'],
    ['never started', deleted({}, UNBOUND), WAITS, 'left'],
    ['has failed', deleted(exited('Failed', 4, 1)), WAITS, 'left'],
    ['counts as failed already', deleted(), { podReplacementPolicy: 'TerminatingOrFailed' }, 'left'],
    ['was evicted, which its Job ignores', deleted(EVICTED), onDisruption('Ignore'), 'uncounted'],
    ['was evicted, which fails its Job', deleted(EVICTED), onDisruption('FailJob'), 'Failed'],
    ['was evicted from a slot, which fails its Job', deleted(EVICTED, { gpus: 1 }), onDisruption('FailJob'), 'left'],
    [
      'has exited 0 since that',
      deleted({ ...EVICTED, ...exited('Running', 4) }, { gpus: 1 }),
      onDisruption('FailJob'),
      'Failed',
    ],
    ['was failed by Berth', deleted(FAILED), WAITS, 'Failed'],
    ['was failed by Berth, and has a slot', deleted(FAILED, { gpus: 1 }), WAITS, 'uncounted'],
  ])('a client that %s', (_, client, spec, result) => {
    expect(resultOf('client', pair(client, {}), spec)).toBe(result);
  });

  test('a server may succeed only after its client has', () => {
    const results = [ended('Succeeded'), {}, deleted(exited('Succeeded', 4))].map((client) =>
      resultOf('server', pair(client, deleted()), WAITS),
    );
    expect(results).toEqual(['left', 'uncounted', 'uncounted']);
  });
});

describe('a pair in a cluster that has lost all its nodes', () => {
  const lost = (client: PodState, server: PodState) =>
    pair(client, server).setNodeReady('linux', false, 600).setNodeReady('windows', false, 600);

  test.each<[string, PodState, PodState, string]>([
    ['runs', {}, {}, failed('ServerNodeLost PartnerDisrupted')],
    [
      'is past its start timeout',
      UNBOUND,
      ended('Running', met('PodScheduled', 9999)),
      'ServerNodeLost PartnerDisrupted Failed event',
    ],
  ])('and %s is judged again one timeout after a node is back', (_, client, server, actions) => {
    const world = lost(client, server);
    expect(fateOf('client', world)).toEqual({ actions: [], recheckAt: NOW + 2000 });
    expect(fateOf('client', world.setNodeReady('linux', true, 60))).toEqual({ actions: [], recheckAt: NOW + 1000 });
    expect(gist(fateOf('client', world.setNodeReady('linux', true, 61)))).toBe(actions);
  });

  test('still ends for a failure', () => {
    expect(gist(fateOf('client', lost({}, ended('Failed'))))).toBe(failed('ServerFailed'));
  });
});

describe('matching by labels', () => {
  const marksOf = (pods: Record<string, PodState>) => {
    const world = twoNodes();
    for (const [name, state] of Object.entries(pods)) world.addPod(name, state);
    // The API server refuses every write to a pod whose name starts with "bad".
    const follow = (actions: readonly Action[]): string[] =>
      actions.flatMap((mark) => {
        if (mark.kind !== 'mark') return [];
        if (mark.target.name.startsWith('bad')) return follow(mark.refused!('denied'));
        const written = `${mark.target.name}>${readRecord('match', mark.annotations)?.uid}`;
        return [...(mark.dryRun ? [] : [written]), ...follow(mark.done?.() ?? [])];
      });
    return follow(matching.reconcile('test/p', world.view).actions);
  };
  const [client, server] = [labelled('client'), labelled('server')];
  const promised = labelled('server', matched('server', 'c'));

  test.each<[string, Record<string, PodState>, string[]]>([
    [
      'oldest first',
      { c1: client, c2: { ...client, age: 9 }, s1: server, s2: { ...server, age: 5 } },
      ['s2>c2', 'c2>s2', 's1>c1', 'c1>s1'],
    ],
    ['past a client that cannot be written to', { bad: { ...client, age: 9 }, c: client, s: server }, ['s>c', 'c>s']],
    ['past such a server', { bad: { ...server, age: 9 }, c: client, s: server }, ['s>c', 'c>s']],
    [
      'and frees the server that was promised to one',
      { bad: client, s: labelled('server', matched('server', 'bad')) },
      ['s>undefined'],
    ],
    [
      'a gated pod last',
      { gated: { ...client, age: 9, spec: { schedulingGates: [{ name: 'a.com/b' }] } }, c: client, s: server },
      ['s>c', 'c>s'],
    ],
    ['one to one', { c1: client, c2: client, s: server }, ['s>c1', 'c1>s']],
    ['not across names', { c: client, s: labelled('server', {}, 'other') }, []],
    ['not across namespaces', { c: client, s: { ...server, metadata: { namespace: 'other' } } }, []],
    ['never twice', { c: client, s: labelled('server', matched('server', 'gone')) }, []],
    ['from where a crash left it', { c: client, s: promised, older: { ...server, age: 9 } }, ['c>s']],
    [
      'not to a promised server that is going',
      { c: client, s: { ...promised, ...TERMINATING }, next: server },
      ['next>c', 'c>next'],
    ],
  ])('%s', (_, pods, marks) => {
    expect(marksOf(pods)).toEqual(marks);
  });

  test.each<[string, PodState, string]>([
    ['may still answer', client, ''],
    ['took another server', labelled('client', matched('client', 'another')), 'note'],
    ['was moved to another pair', labelled('client', {}, 'other'), 'note'],
  ])('a server whose client %s', (_, state, actions) => {
    const world = twoNodes();
    world.addPod('c', state);
    world.addPod('s', promised);
    expect(gist(fateOf('s', world))).toBe(actions);
  });
});

describe('a server from a template', () => {
  function asking(options: PodOptions, state: PodState = {}) {
    const world = twoNodes();
    const template = JSON.parse(JSON.stringify(podTemplate('t', options).template)) as Template;
    world.cluster.templates.set({
      kind: 'PodTemplate',
      namespace: 'test',
      name: 't',
      uid: 't',
      version: '1',
      template,
    });
    world.addPod('client', { annotations: berth({ 'server-template': 't' }), ...state });
    return world;
  }
  const refusedFor = (seconds: number) => asking({}, { status: { conditions: [met(SERVER_REFUSED, seconds)] } });

  test.each<[PodOptions, string]>([
    [{ annotations: berth({ 'server-template': 't' }) }, "it is a pair's member itself"],
    [{ labels: berth({ pair: 'p', role: 'server' }) }, "it is a pair's member itself"],
    [{ labels: berth({ colocat: 'x' }) }, 'did you mean'],
    [{ annotations: berth({ 'main-container': 'other' }) }, "one of the pod's containers"],
    [{ annotations: berth({ 'keep-server': 'true' }) }, "belongs on a pair's client"],
    [{ spec: { nodeName: 'windows' } }, 'it sets nodeName'],
    [{ os: 'windows', spec: { nodeSelector: { 'kubernetes.io/os': 'linux' } } }, 'make them agree'],
  ])('is not made from %j', (options, reason) => {
    const world = asking(options);
    expect(gist(servers.reconcile('client', world.view))).toBe('');
    expect(world.filter('client')).toEqual(expect.stringContaining(reason));
  });

  test.each<[string, PodState, string]>([
    ['waits', {}, 'create'],
    ['has finished', ended('Succeeded'), ''],
    [
      'has had one',
      { annotations: { ...berth({ 'server-template': 't' }), ...matched('client', 'gone').annotations } },
      '',
    ],
    ['is gated', { spec: { schedulingGates: [{ name: 'example.com/gate' }] } }, ''],
  ])('for a client that %s', (_, state, actions) => {
    expect(gist(servers.reconcile('client', asking({}, state).view))).toBe(actions);
  });

  test.each([
    [0, 'event Refused', 3],
    [100, 'event Refused', 10],
    [600, 'event Refused', 20],
    [1200, 'event Refused', 1],
    [1201, 'ServerRefused Failed event', 20],
  ])('that has been refused for %d s: %s, and another try in %d s', (seconds, actions, retry) => {
    const plan = servers.reconcile('client', refusedFor(seconds).view);
    const [create] = plan.actions;
    if (create.kind !== 'create') throw new Error(`expected a creation, not ${create.kind}`);
    expect(gist({ actions: create.refused('exceeded quota') })).toBe(actions);
    expect(plan.recheckAt).toBe(NOW + retry * 1000);
  });
});

describe('placing a pair', () => {
  test.each<[string, PodState, unknown]>([
    ['fits', UNBOUND, ['linux']],
    ['is bound', READY, ['linux']],
    ['is too big', { ...UNBOUND, cpu: 99 }, expect.stringContaining('room for both')],
    ["would need the client's node", { ...UNBOUND, os: 'linux' }, expect.stringContaining('room for both')],
    [
      'is gated',
      { ...UNBOUND, spec: { schedulingGates: [{ name: 'a.com/b' }] } },
      expect.stringContaining('a scheduling gate'),
    ],
    [
      'contradicts itself',
      { ...UNBOUND, spec: { nodeSelector: { 'kubernetes.io/os': 'linux' } } },
      expect.stringContaining('make them agree'),
    ],
    ['has failed', ended('Failed'), 'its server server has ended'],
  ])('a client whose server %s', (_, server, answer) => {
    expect(pair(UNBOUND, server).filter('client')).toEqual(answer);
  });

  const avoiding = (labels: Record<string, string>) => ({
    spec: { affinity: { podAntiAffinity: requiredTerm(labels) } },
  });
  const KEPT = expect.stringContaining('not kept for another pod');
  test.each<[string, PodState, PodState, unknown]>([
    ['fits beside it', { cpu: 1 }, { cpu: 1 }, ['linux']],
    ['needs its room', { cpu: 1 }, { cpu: 2 }, KEPT],
    ['objects to it', {}, avoiding(berth({ role: 'client' })), KEPT],
    ['is one that it objects to', avoiding({ app: 'x' }), { labels: { app: 'x' } }, KEPT],
  ])('a held client that kube-scheduler has forgotten, and a pod that %s', (_, client, other, answer) => {
    const world = pair({ ...HELD_ON_LINUX, ...client }, {});
    world.addPod('other', other);
    expect(world.filter('other')).toEqual(answer);
  });

  test.each([
    ['good', {}, ['server']],
    ['cordoned since', CORDONED, []],
  ])("a server whose client's room is on record and %s binds %j", async (_, changes, expected) => {
    const world = changeNode(pair(HELD_ON_LINUX, UNBOUND), 'linux', changes);
    const [bound, stop] = [[] as string[], new AbortController()];
    const create = async (path, { metadata }) => path.endsWith('/binding') && bound.push(metadata.name);
    jest.useFakeTimers({ now: NOW });
    const runtime = runtimeOf(world, { api: { create } }, stop.signal);
    const scheduler = new Scheduler(runtime, world.slimmer, new Executor(runtime));
    const call = scheduler.bind({ namespace: 'test', name: 'server', uid: 'server', node: 'windows' }, stop.signal);
    const answer = call.catch((error) => error.message);
    await jest.advanceTimersByTimeAsync(5000);
    stop.abort();
    jest.useRealTimers();
    expect([bound, await answer]).toEqual([expected, expected.length > 0 ? undefined : 'Berth is stopping']);
  });
});
