import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { condition } from '../../src/api/conditions.js';
import { checkManifests, manifestsOf } from '../../src/check/check.js';
import { parseFile } from '../../src/check/documents.js';
import type { Plan } from '../../src/framework/actions.js';
import { fate } from '../../src/plugins/pair/fate.js';
import { pairPlugin } from '../../src/plugins/pair/plugin.js';
import { sharedServers } from '../../src/plugins/pair/server.js';
import { sharedFate, sharingJobs } from '../../src/plugins/pair/shared.js';
import { berth, cronJob, deployment, job, podTemplate } from '../support/manifests.js';
import { record } from '../support/records.js';
import { World, type PodState } from '../support/world.js';

const NOW = new World().now;
const annotations = berth({ 'server-template': 'solver', 'share-server': 'true' });
const met = (type: string, secondsAgo = 0) => condition(type, true, '', '', NOW - secondsAgo * 1000);
const READY: PodState = { status: { conditions: [met('Ready', 7200), met('PodScheduled', 7200)] } };
const FAILED: PodState = { status: { phase: 'Failed' } };
const deletedIn = (seconds: number) => ({ deletionTimestamp: new Date(NOW + seconds * 1000).toISOString() });

/** A Job with its server, and with these clients. They have that server, unless they bring their own annotations. */
function shared(server: PodState, clients: Record<string, PodState>, spec: object = {}) {
  const world = new World().addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  const metadata = { namespace: 'test', name: 'run', uid: 'run' };
  const raw = { ...job('run', { annotations }, { ...spec }), metadata };
  sharingJobs(world.cluster).set(sharingJobs.slim(raw as never)!);
  const { template } = podTemplate('solver', { os: 'windows' });
  world.cluster.templates.set({ kind: 'PodTemplate', ...metadata, name: 'solver', template } as never);
  const marks = { labels: berth({ 'server-of': 'run' }), annotations: berth({ 'share-server': 'true' }) };
  world.addPod('server', { node: 'windows', os: 'windows', ...marks, ...server });
  const match = record('match', { uid: 'server', name: 'server', role: 'client', node: 'windows' });
  const ownerReferences = [{ kind: 'Job', name: 'run', uid: 'run', controller: true }];
  for (const [name, state] of Object.entries(clients)) {
    const own = { ownerReferences, ...state.metadata };
    world.addPod(name, { annotations: { ...annotations, ...match }, ...state, metadata: own });
  }
  return world;
}

const kinds = ({ actions }: Plan) => actions.map(({ kind }) => kind);

test('a client may wait for room for longer than its start timeout', () => {
  expect(fate.reconcile('late', shared(READY, { late: { age: 7200 } }).view).actions).toEqual([]);
});

test.each<[string, PodState, Record<string, PodState>, string | undefined]>([
  ['crashed before it served anyone', FAILED, {}, 'Failed'],
  ['crashed under another client', FAILED, { other: { node: 'linux' } }, undefined],
  ['was deleted', { metadata: deletedIn(30) }, {}, undefined],
  ['lost its node', { ...READY, node: 'gone' }, {}, undefined],
])('a waiting client whose server %s fails, or takes the next', (_, server, others, phase) => {
  const [mark] = fate.reconcile('waiter', shared(server, { waiter: {}, ...others }).view).actions;
  expect(mark).toMatchObject(phase ? { phase } : { annotations: { 'record.berth.scheduler/match': null } });
});

test('the server of a suspended Job stays for the grace period of its last client', () => {
  const world = shared(READY, { last: { node: 'linux', metadata: deletedIn(30) } }, { suspend: true });
  expect(sharedFate.reconcile('server', world.view)).toEqual({ actions: [], recheckAt: NOW + 30_000 });
  world.now += 30_000;
  expect(kinds(sharedFate.reconcile('server', world.view))).toEqual(['event', 'delete']);
});

test('no second server is made while the cache lacks one that the API server has', () => {
  const [list] = sharedServers.reconcile('test/run', shared(FAILED, { retry: { annotations } }).view).actions;
  const given = (...uids: string[]) =>
    list.kind === 'list' && kinds({ actions: list.next(uids.map((uid) => ({ metadata: { uid } }))) });
  expect([given('server'), given('server', 'unseen')]).toEqual([['create'], []]);
});

test('a preempted server takes its running clients along, and a preempted client takes nobody', () => {
  const { cluster, view } = shared(READY, { one: { node: 'linux' }, two: { node: 'linux' }, waiter: {} });
  const along = (name: string) =>
    pairPlugin.eviction.preemptedWith(cluster.pods.get(name)!, view)?.map(({ uid }) => uid);
  expect([along('server'), along('one')]).toEqual([['one', 'two'], undefined]);
});

test('berth check counts one server for each Job, and refuses the key anywhere else', async () => {
  const world = new World().addNodes({ name: 'linux' }, { name: 'windows', os: 'windows' });
  const objects = [
    podTemplate('solver', { os: 'windows' }),
    job('three', { annotations }, { parallelism: 3, suspend: true }),
    cronJob('nightly', { annotations }),
    deployment('web', { annotations }),
    job('alone', { annotations: berth({ 'share-server': 'true' }) }),
  ];
  const manifests = manifestsOf([parseFile('a.yaml', objects.map((each) => stringify(each)).join('---\n'))], 'test');
  const live = {
    gaps: new Map(),
    waiting: [],
    claimTemplates: [],
    refusalOf: () => undefined,
    admit: (pod) => Promise.resolve({ pod }),
  };
  const { findings, outcomes } = await checkManifests(manifests, world, world.now, live);
  expect(outcomes.map(({ name, pods, role, outcome }) => `${name} ${pods} ${role} ${outcome}`)).toEqual([
    'three 3 pod runs',
    'three 1 server runs',
    'nightly 1 pod runs',
    'nightly 1 server runs',
  ]);
  expect(findings.map(({ message }) => message)).toEqual([
    expect.stringContaining('works only in the pod template of a Job'),
    expect.stringContaining('needs the annotation berth.scheduler/server-template'),
  ]);
});
