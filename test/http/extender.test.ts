import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import request from 'supertest';
import { Executor } from '../../src/controller/executor.js';
import { BODY_LIMIT_MIB, extenderApp } from '../../src/extender/app.js';
import { healthApp } from '../../src/extender/health.js';
import { close, listen } from '../../src/extender/listen.js';
import { Leases } from '../../src/kube/leases.js';
import { Scheduler } from '../../src/scheduling/scheduler.js';
import { nodeManifest } from '../../src/sandbox/nodes.js';
import { createLog } from '../../src/telemetry/log.js';
import { nodes } from '../support/manifests.js';
import { MemoryApi } from '../support/memory-api.js';
import { runtimeOf } from '../support/runtime.js';
import { World } from '../support/world.js';

const LOOPBACK = { flag: '--listen', host: '127.0.0.1', port: 0 };
const PODS = '/api/v1/namespaces/test/pods';
let world, store, fresh, stop, runtime, extender, health;

beforeEach(async () => {
  world = new World().addNodes({ name: 'gpu', gpus: 8 }, { name: 'cpu' });
  store = new MemoryApi();
  fresh = true;
  stop = new AbortController();
  const call = async (method, path, body) => store.handle(method, path, body);
  const api = {
    request: call,
    find: (path) => call('GET', path, undefined),
    create: (path, body) => call('POST', path, body),
  };
  const { config, slimmer } = world;
  const log = createLog('silent');
  runtime = runtimeOf(
    world,
    { api, leases: new Leases(api, config), log, isFresh: () => fresh, isLeader: () => false },
    stop.signal,
  );
  const { metrics } = runtime;
  const scheduler = new Scheduler(runtime, slimmer, new Executor(runtime));
  extender = await listen(extenderApp(scheduler, metrics, log), LOOPBACK);
  health = await listen(
    healthApp(metrics, () => (fresh ? undefined : 'the view is stale')),
    LOOPBACK,
  );
});

afterEach(async () => {
  stop.abort();
  await Promise.all([close(extender, 0), close(health, 0)]);
});

const post = (verb, body) => request(extender).post(`/${verb}`).send(body);
const bind = (name, node) => post('bind', { PodName: name, PodNamespace: 'test', PodUID: name, Node: node });
const byName = (Pod) => ({ Pod, Nodes: null, NodeNames: ['gpu', 'cpu'] });
const byObject = (Pod) => ({
  Pod,
  Nodes: { items: ['gpu', 'cpu'].map((name) => nodeManifest({ name })) },
  NodeNames: null,
});
/** A pod that the API server has and Berth's watch has not shown. */
const unseen = (name, options = {}) => store.put(`${PODS}/${name}`, world.rawPod(name, options));

describe('filter', () => {
  test('answers in the form that was asked', async () => {
    const job = unseen('job', { gpus: 1 });
    expect((await post('filter', byName(job))).body).toEqual({ NodeNames: ['gpu'] });
    const call = byObject(job);
    expect((await post('filter', call)).body).toEqual({ Nodes: { items: [call.Nodes.items[0]] } });
  });

  test('does not offer a node twice before the first bind comes, and gives every node one text', async () => {
    await post('filter', byName(unseen('first', { gpus: 1 })));
    const reason = 'Berth: waiting for a free GPU slot';
    expect((await post('filter', byName(unseen('second', { gpus: 1 })))).body).toEqual({
      NodeNames: [],
      FailedNodes: {},
      FailedAndUnresolvableNodes: { gpu: reason, cpu: reason },
    });
  });

  test('takes 1,000 full Node objects', async () => {
    const fleet = nodes('node', 1000);
    world.addNodes(fleet);
    const images = Array.from({ length: 50 }, (_, n) => ({
      names: [`example.com/${'x'.repeat(200)}:${n}`, `example.com/app@sha256:${'0'.repeat(64)}`],
    }));
    const items = fleet.map((node) => ({ ...nodeManifest(node), status: { images } }));
    expect((await post('filter', { Pod: unseen('plain'), Nodes: { items } })).body.Nodes.items).toHaveLength(1000);
  });
});

test.each([byName, byObject])(
  'prioritize scores a node without a GPU higher for a pod that needs none',
  async (form) => {
    const { body } = await post('prioritize', form(unseen('plain')));
    expect(body).toEqual([{ Host: 'cpu', Score: 10 }]);
  },
);

test('bind reads a pod that it has never seen, and does not assume that it uses no rule', async () => {
  unseen('first', { gpus: 1 });
  unseen('second', { gpus: 1 });
  expect((await bind('first', 'gpu')).body).toEqual({});
  expect((await bind('second', 'gpu')).body.Error).toContain('free GPU slot');
  expect((await bind('nobody', 'gpu')).body.Error).toContain('there is no pod test/nobody');
  expect(['first', 'second'].map((name) => store.objects.get(`${PODS}/${name}`).spec.nodeName)).toEqual([
    'gpu',
    undefined,
  ]);
});

test.each([
  ['NodeNameToMetaVictims', (UID) => ({ UID })],
  ['NodeNameToVictims', (uid) => ({ metadata: { uid } })],
])('preempt leaves out the nodes that it vetoes, asked with %s', async (key, victim) => {
  world.addNodes({ name: 'windows', os: 'windows' });
  world.addPod('holder', { gpus: 1, node: 'gpu' });
  world.addPod('other', { node: 'windows' });
  const candidates = {
    gpu: { Pods: [victim('holder')], NumPDBViolations: 0 },
    windows: { Pods: [victim('other')], NumPDBViolations: 0 },
  };
  const { body } = await post('preempt', { Pod: unseen('urgent', { cpu: 1 }), [key]: candidates });
  expect(body).toEqual({ NodeNameToMetaVictims: { gpu: { Pods: [{ UID: 'holder' }], NumPDBViolations: 0 } } });
});

test('with a stale view Berth’s pods wait, and those of other profiles go on', async () => {
  fresh = false;
  expect((await post('filter', byName(unseen('job', { gpus: 1 })))).body.Error).toContain('not up to date');
  expect((await bind('job', 'gpu')).body.Error).toContain('not up to date');
  expect(
    (await post('filter', byName(unseen('foreign', { spec: { schedulerName: 'other' } })))).body.NodeNames,
  ).toHaveLength(2);
  expect((await bind('foreign', 'cpu')).body).toEqual({});
  await request(health).get('/readyz').expect(503, 'the view is stale\n');
  await request(health).get('/healthz').expect(200);
});

test('preempt sits out a short gap in the view, and vetoes everything in a long one', async () => {
  const candidates = { cpu: { Pods: [], NumPDBViolations: 0 } };
  const call = () => post('preempt', { Pod: unseen('urgent', { cpu: 8 }), NodeNameToMetaVictims: candidates });
  let looks = 0;
  runtime.isFresh = () => ++looks > 2;
  expect((await call()).body).toEqual({ NodeNameToMetaVictims: candidates });
  runtime.isFresh = () => false;
  runtime.now = () => Date.now() + 60_000;
  expect((await call()).body).toEqual({ NodeNameToMetaVictims: {} });
});

test.each([
  ['broken JSON', 'filter', '{"Pod":', 400, 'not valid JSON'],
  ['a list', 'filter', '[]', 400, 'body: Invalid input: expected object'],
  ['no pod', 'prioritize', '{"NodeNames":[]}', 400, 'Pod: Invalid input'],
  ['no nodes', 'filter', '{"Pod":{"metadata":{"name":"p"},"spec":{}}}', 400, 'expected NodeNames or Nodes'],
  [
    'a number for a node',
    'filter',
    '{"Pod":{"metadata":{"name":"p"},"spec":{}},"NodeNames":[1]}',
    400,
    'NodeNames: expected a list of node names',
  ],
  [
    'a number for a label',
    'filter',
    '{"Pod":{"metadata":{"name":"p","labels":{"a":1}},"spec":{}},"NodeNames":[]}',
    400,
    'Pod.metadata.labels.a',
  ],
  ['a bind with no node', 'bind', '{"PodName":"p","PodNamespace":"n","PodUID":"u"}', 400, 'Node: Invalid input'],
  ['too much', 'filter', () => `"${'x'.repeat(BODY_LIMIT_MIB * 2 ** 20)}"`, 413, 'limit of 64 MiB'],
  ['an unknown verb', 'reserve', '{}', 404, 'expected POST /filter'],
])('%s gets a clear error, and the next request is served', async (_name, verb, body, status, text) => {
  const response = await request(extender)
    .post(`/${verb}`)
    .type('json')
    .send(typeof body === 'function' ? body() : body);
  expect([response.status, response.body.Error]).toEqual([status, expect.stringContaining(text)]);
  expect((await post('filter', byName(unseen('plain')))).body.NodeNames).toEqual(['gpu', 'cpu']);
});

test('a body that is not declared as JSON is refused, as a web page’s form would be', async () => {
  const response = await request(extender).post('/bind').type('text').send('{}');
  expect([response.status, response.body.Error]).toEqual([400, expect.stringContaining('Content-Type')]);
});

test('the metrics address serves metrics and no hook', async () => {
  await post('filter', byName(unseen('plain')));
  expect((await request(health).get('/metrics')).text).toContain(
    'berth_hook_requests_total{hook="filter",result="ok"} 1',
  );
  await request(health).post('/bind').send({}).expect(404);
  await request(extender).get('/metrics').expect(404);
});
