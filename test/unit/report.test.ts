import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { publishedConfig } from '../../src/config/published.js';
import { record } from '../support/records.js';
import { explanationText } from '../../src/report/explain-text.js';
import { explainGone, explainPod } from '../../src/report/explain.js';
import type { Owner } from '../../src/report/mistakes.js';
import { runningSettings } from '../../src/report/settings.js';
import type { Gaps } from '../../src/framework/report.js';
import { statusJson, statusOf, statusText } from '../../src/report/status.js';
import { age, printable, table, toJson } from '../../src/api/text.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { member } from '../support/gangs.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const ALL: Gaps = new Map();
const ONE_NAMESPACE: Gaps = new Map([
  ['Pod', 'elsewhere'],
  ['Node', 'everywhere'],
]);

function explain(world: World, state: PodState, { owners = [] as Owner[], gaps = ALL } = {}) {
  const raw = world.rawPod('asked', state);
  const pod = world.addPod('asked', state);
  const explanation = explainPod(pod, { raw, owners, events: [] }, world.view, gaps);
  return {
    ...explanation,
    codes: explanation.causes.map(({ code }) => code),
    text: explanationText(explanation, world.now),
  };
}

function busyGpu(gpus = 8) {
  const world = new World().addNodes({ name: 'gpu', gpus }, { name: 'plain' });
  world.addPod('holder', { gpus: 1, node: 'gpu' });
  return world;
}

describe('text', () => {
  test('never holds a control character, and JSON still parses to the same value', () => {
    fc.assert(
      fc.property(
        fc.string({ unit: 'binary' }),
        fc.constantFrom('\x1b', '\x7f', '\x9b', '\u202e', '\r', '\u{e0041}'),
        (a, b) => {
          const json = toJson([a + b]);
          expect(printable(a + b) + json).not.toMatch(/[\p{Cc}\p{Cf}]/u);
          expect(JSON.parse(json)).toEqual([a + b]);
        },
      ),
    );
  });

  test('aligns columns after escaping', () => {
    expect(
      table(
        ['A', 'B'],
        [
          ['\x07', 0],
          [null, 'x\ny'],
        ],
      ),
    ).toEqual(['A        B', '\\u0007   0', '-        x y']);
  });

  test('gives an age in its two largest units', () => {
    expect([-5, 59, 61, 3600, 90_061].map((seconds) => age(seconds * 1000))).toEqual([
      '0s',
      '59s',
      '1m1s',
      '1h',
      '1d1h',
    ]);
  });
});

describe('status', () => {
  test('has positions across namespaces, one entry for a group, and gated waiters', () => {
    const world = busyGpu();
    world.addPod('other', { gpus: 1, age: 300, metadata: { namespace: 'elsewhere' } });
    world.addPod('urgent', { gpus: 1, age: 1, spec: { priority: 5 } });
    world.addPod('gated', { gpus: 1, age: 90, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } });
    world.addPod('foreign', { gpus: 1, age: 500, spec: { schedulingGates: [{ name: 'example.com/quota' }] } });
    world.addPod('trainer', { gpus: 1, age: 10, labels: berth({ colocate: 'run' }) });
    world.addPod('feeder', { age: 5, labels: berth({ colocate: 'run' }) });
    expect(statusText(statusOf(world.view, { gaps: ALL, namespace: 'test' }))).toBe(
      [
        'GPU nodes:',
        'NODE   SLOTS   FREE   GPUS   IDLE   HOLDERS',
        'gpu    1       0      8      7      test/holder',
        '',
        'GPU jobs:',
        'WORKLOAD     PODS   GPUS   AGE   ENDS      NODES',
        'pod/holder   1      1      0s    unknown   gpu',
        '',
        'GPU queue:',
        'POSITION   WORKLOAD      PODS   GPUS   PRIORITY   WAITED   STARTS    GATED   MESSAGE',
        '1          pod/urgent    1      1      5          1s       unknown   no      waiting for a free GPU slot',
        '3          pod/gated     1      1      0          1m30s    unknown   yes     waiting for a free GPU slot',
        '4          pod/trainer   2      1      0          10s      unknown   no      waiting for room for all of group run at once, and a node for group run, and a free GPU slot',
        '-          pod/foreign   1      1      0          8m20s    unknown   yes     has the scheduling gate example.com/quota',
        '',
        'Shares:',
        'WEIGHT   SHARE   GUARANTEE   MAX   MAX-RUNTIME   HELD   WAITING',
        '1        -       -           -     -             1      4',
        '',
        'Groups:',
        'GROUP   PLACED   STATE     NODES',
        'run     0/2      waiting   -',
        '',

        'Note: The queue also has 1 job of other namespaces; -A shows them.',
      ].join('\n'),
    );
  });

  test('counts a hold on a pod as a holder, and lists a server that has no client', () => {
    const world = new World().addNodes({ name: 'gpu', gpus: 1 });
    const status = { conditions: [{ type: 'berth.scheduler/held', status: 'True' }] };
    world.addPod('held', { gpus: 1, annotations: record('held', { node: 'gpu' }), status });
    world.addPod('lonely', { labels: berth({ pair: 'p', role: 'server' }) });
    expect(statusJson(statusOf(world.view, { gaps: ALL, namespace: undefined }))).toMatchObject({
      gpuNodes: [{ freeSlots: 0, holders: [{ name: 'held' }] }],
      queue: [],
      pairs: [{ client: null, server: 'lonely', state: 'waiting' }],
    });
  });

  test('does not guess at what the caller cannot see', () => {
    const world = new World();
    const zonal = { labels: berth({ colocate: 'g' }), annotations: berth({ 'colocate-topology-key': 'zone' }) };
    world.addPod('a', { ...zonal, node: 'one' });
    world.addPod('b', { ...zonal, node: 'two' });
    world.addPod('waiter', { gpus: 1 });
    expect(statusJson(statusOf(world.view, { gaps: ONE_NAMESPACE, namespace: 'test' }))).toMatchObject({
      queue: [{ position: null, message: null }],
      groups: [{ state: 'unknown' }],
      violations: [],
    });
  });
});

describe('explain', () => {
  test('names the holder, the place in the queue and the GPUs that the slot limit leaves idle', () => {
    const world = busyGpu();
    world.addPod('earlier', { gpus: 1, age: 60 });
    const { text } = explain(world, { gpus: 1, age: 30 });
    expect(text).toContain('number 2 of 2 in the GPU queue, after 30s, behind test/earlier');
    expect(text).toContain('held by test/holder on gpu');
    expect(text).toMatch(/gpu \(7 of 8 idle, 1 slot\)\n.*kubectl label node gpu berth.scheduler\/gpu-slots=auto/);
  });

  test('does not blame the slot limit when more slots would not help', () => {
    expect(explain(busyGpu(1), { gpus: 1 }).codes).not.toContain('idle-gpus');
    expect(explain(busyGpu(), { gpus: 8 }).codes).not.toContain('idle-gpus');
  });

  test('tells scraps on every node from nodes that are too small, and both from a full cluster', () => {
    const world = new World().addNodes(nodes('node', 3, { cpu: 4 }));
    for (const n of [1, 2, 3]) world.addPod(`small-${n}`, { cpu: n, node: `node-${n}` });
    expect(explain(world, { cpu: 4 }).text).toMatch(
      /4 cpu.*node-1, has 3 cpu free, of 6 cpu free in total\n.*scoring: pack/,
    );
    expect(explain(world, { cpu: 5 }).text).toContain('none is large enough even when empty');
    world.addPod('more', { cpu: 3, node: 'node-1' });
    expect(explain(world, { cpu: 4 }).causes).toMatchObject([
      { message: '3 nodes (node-1, node-2, node-3): not enough cpu' },
    ]);
  });

  test('names the member that keeps a group waiting', () => {
    const world = new World().addNodes({ name: 'node' });
    const labels = berth({ colocate: 'g' });
    world.addPod('picky', { labels, on: 'nowhere' });
    expect(explain(world, { labels }).text).toMatch(/For picky, which goes with it: 1 node \(node\): node selector/);
  });

  test('finds a key on the topmost owner, unless the pod has it too', () => {
    const annotations = berth({ 'run-once': 'x', 'no-evict': 'true' });
    const owners = ['ReplicaSet', 'Deployment'].map((kind) => ({ kind, metadata: { name: 'web', annotations } }));
    const state = { node: 'node', annotations: berth({ 'no-evict': 'true' }) };
    expect(explain(new World(), state, { owners }).causes).toEqual([
      {
        code: 'misplaced-key',
        message: expect.stringContaining('run-once is on the Deployment web'),
        fix: 'move it to spec.template.metadata.annotations. To change its pods, edit the template of Deployment web',
      },
    ]);
  });

  test("points out a prefix that is nearly Berth's, and no other", () => {
    const labels = { 'berth.schedular/colocate': 'g', 'example.com/colocate': 'g', 'berth.schedular/team': 'x' };
    expect(explain(new World(), { node: 'node', labels }).causes).toEqual([
      {
        code: 'bad-key',
        message: expect.stringContaining('berth.schedular/colocate'),
        fix: 'write berth.scheduler/colocate',
      },
    ]);
  });

  test('shows both names when the scheduler differs only in case', () => {
    const { text } = explain(busyGpu(), { node: 'gpu', spec: { schedulerName: 'Berth' } });
    expect(text).toContain('Its scheduler is "Berth", not "berth"');
  });

  test('says that a server which no node suits does not follow its template', () => {
    const advice = (windows: object) => {
      const world = new World().addNodes({ name: 'linux' }, { name: 'windows', os: 'windows', cpu: 2, ...windows });
      const match = (role: string, partner: string) => record('match', { uid: partner, name: partner, role });
      world.addPod('other', { os: 'windows', node: 'windows', cpu: 2 });
      const labels = berth({ 'server-of': 'asked' });
      world.addPod('server', { os: 'windows', cpu: 1, labels, annotations: match('server', 'asked') });
      return explain(world, { annotations: { ...berth({ 'server-template': 't' }), ...match('client', 'server') } })
        .text;
    };
    expect(advice({ taints: [{ key: 'os', effect: 'NoSchedule' }] })).toMatch(
      /untolerated taint.*the client's Job again/s,
    );
    expect(advice({})).toContain('not enough cpu');
    expect(advice({})).not.toContain('Job again');
  });

  test('asks for schedulerName, except of a pod whose only key works without it', () => {
    const other = { node: 'gpu', spec: { schedulerName: 'default-scheduler' } };
    expect(explain(busyGpu(), { ...other, gpus: 1 }).codes).toEqual(['other-scheduler']);
    expect(explain(busyGpu(), { ...other, annotations: berth({ 'required-during-execution': 'true' }) }).codes).toEqual(
      [],
    );
  });

  test("says that Berth's gate on another scheduler's pod is never lifted", () => {
    const spec = { schedulerName: 'default-scheduler', schedulingGates: [{ name: 'berth.scheduler/queue' }] };
    expect(explain(busyGpu(), { spec }).codes).toEqual(['other-scheduler', 'gated']);
  });

  test('says of a violation whether it will be evicted, and why not', () => {
    const broken = { node: 'plain', on: 'gpu', annotations: berth({ 'required-during-execution': 'true' }) };
    const metadata = { ownerReferences: [{ kind: 'ReplicaSet', name: 'web', uid: 'web', controller: true }] };
    expect(explain(busyGpu(), broken).text).toContain('It is not evicted: no controller would replace it');
    expect(explain(busyGpu(), { ...broken, metadata }).text).toContain('Berth evicts asked once this has lasted 10s');
  });

  test("repeats kube-scheduler's words when it cannot see the nodes", () => {
    const status = { conditions: [{ type: 'PodScheduled', status: 'False', message: 'no slot' }] };
    expect(explain(new World(), { gpus: 1, status }, { gaps: ONE_NAMESPACE }).causes).toEqual([
      { code: 'kube-scheduler', message: 'kube-scheduler last said: no slot', fix: null },
    ]);
  });

  test.each([
    ['1 Berth: waiting for a, and 2 b. preemption: 0/3 nodes are available: 3 No victims.', 'waiting for a, and 2 b'],
    ['1 Berth: a slot, 2 node(s) were unschedulable.', 'a slot. Other nodes: 2 node(s) were unschedulable'],
    [
      '1 Insufficient cpu, 2 Berth: a slot. no new claims to deallocate, preemption: x.',
      'a slot. Other nodes: 1 Insufficient cpu',
    ],
    ['3 Insufficient nvidia.com/gpu. preemption: not eligible.', 'no node fits: 3 Insufficient nvidia.com/gpu'],
  ])("puts Berth's cause first in %s", (reasons, expected) => {
    const message = `0/3 nodes are available: ${reasons}`;
    const status = { conditions: [{ type: 'PodScheduled', status: 'False', message }] };
    const [cause] = explain(new World(), { gpus: 1, status }, { gaps: ONE_NAMESPACE }).causes;
    expect(cause.message).toBe(`kube-scheduler last said: ${expected}`);
  });

  test.each([
    [[], 'delete it and create it again'],
    [['Job'], 'delete Job a and create it again'],
    [['Job', 'CronJob'], 'later runs, edit the template of CronJob a'],
    [['StatefulSet'], 'edit the template of StatefulSet a, and delete those that wait'],
  ])('says how to change the priority or the requests of a pod that is owned by %j', (kinds, how) => {
    const world = busyGpu();
    world.addPod('earlier', { gpus: 1, age: 60 });
    const owners = kinds.map((kind) => ({ kind, metadata: { name: 'a' } }));
    const fixes = explain(world, { gpus: 1, cpu: 64 }, { owners }).causes.concat(
      explain(world, { gpus: 1 }, { owners }).causes,
    );
    for (const change of ['priorityClassName', 'request less'])
      expect(fixes.find(({ fix }) => fix?.includes(change)).fix).toContain(how);
  });

  test("tells a gang's causes once, and those of a member that differs besides", () => {
    const world = new World().addNodes(nodes('gpu', 4, { gpus: 1, cpu: 4 }));
    for (const n of [1, 2, 3, 4]) world.addPod(`busy-${n}`, { gpus: 1, cpu: 1, node: `gpu-${n}` });
    for (const n of [1, 2]) world.addPod(`worker-${n}`, member('run', 4));
    world.addPod('launcher', member('run', 4, { cpu: 4 }));
    const { text } = explain(world, member('run', 4));
    expect(text.match(/slots are held by/g)).toHaveLength(1);
    expect(text).toMatch(/For launcher, which goes with it: Its containers together request 4 cpu/);
    expect(text).not.toContain('For worker');
  });

  test('gives maxSurge: 0 to a rollout that its affinities block, without a view of the nodes', () => {
    const world = new World();
    const affinity = { podAffinity: requiredTerm({ app: 'web' }), podAntiAffinity: requiredTerm({ app: 'cache' }) };
    const revision = (hash) => ({
      labels: { app: 'cache', 'pod-template-hash': hash },
      metadata: { ownerReferences: [{ kind: 'ReplicaSet', name: `cache-${hash}`, uid: hash, controller: true }] },
      spec: { affinity },
    });
    world.addPod('web-1', { labels: { app: 'web' }, node: 'one' });
    world.addPod('old', { ...revision('a'), node: 'one' });
    expect(explain(world, revision('b'), { gaps: ONE_NAMESPACE }).text).toMatch(/beside Pod web-1.*\n.*maxSurge: 0/);
    world.addPod('web-2', { labels: { app: 'web' }, node: 'two' });
    expect(explain(world, revision('b'), { gaps: ONE_NAMESPACE }).codes).not.toContain('rollout');
  });

  test('does not take the blame for a failure of the pod itself', () => {
    const status = { phase: 'Failed', containerStatuses: [{ name: 'main', state: { terminated: { exitCode: 2 } } }] };
    expect(explain(new World(), { node: 'n', status }).text).toContain(
      'Berth did not end it: container main exited with code 2',
    );
  });

  test('judges a pod that is gone by the Events of the last pod of that name', () => {
    const event = (uid: string, reason: string) => ({ metadata: {}, involvedObject: { uid }, reason, message: reason });
    const why = (...events: ReturnType<typeof event>[]) =>
      explainGone({ namespace: 'test', name: 'db-0' }, events, new World().view, ALL).causes[0]?.message;
    expect(why(event('1', 'Evicted'), event('1', 'Killing'))).toBe('Evicted');
    expect(why(event('1', 'Evicted'), event('2', 'Scheduled'))).toContain('no Event says that Berth did it');
  });
});

describe('the config to reason with', () => {
  const { now } = new World();
  const lease = (schedulerName: string, silentMs = 0) => ({
    metadata: { annotations: publishedConfig(new World({ schedulerName }).config, PLUGINS) },
    spec: { holderIdentity: 'a', renewTime: new Date(now - silentMs).toISOString() },
  });

  test.each([
    [[lease('custom')], 'custom', /^$/],
    [[lease('other'), lease('wanted')], 'wanted', /Several Berths/],
    [[lease('custom', 600_000)], 'custom', /may be down.*10m ago/],
    [[], 'berth', /No Lease.*default config is assumed/],
    [undefined, 'berth', /may not read.*default config is assumed/],
  ])('case %#', (leases, schedulerName, note) => {
    const { config, notes } = runningSettings(leases, 'wanted', PLUGINS, now);
    expect(config.schedulerName).toBe(schedulerName);
    expect(notes.join()).toMatch(note);
  });
});

test.each([
  ['one job has all eight', { gpus: 8 }, 'auto', 8, 0],
  ['one job has six of eight', { gpus: 8 }, 'auto', 6, 2],
  ['there are more GPUs than slots', { gpus: 8 }, '3', 1, 2],
  ['there are more slots than GPUs', { gpus: 2 }, '4', 2, 0],
  ['the node advertises none', {}, '3', undefined, 2],
])('the free slots when %s', (_, devices, slots, gpus, free) => {
  const labels = berth({ 'gpu-slots': slots, 'gpu-node': 'true' });
  const world = new World().addNodes({ name: 'gpu', ...devices, labels });
  world.addPod('holder', { gpus, node: 'gpu', labels: berth({ 'gpu-job': 'true' }) });
  const status = statusJson(statusOf(world.view, { gaps: ALL, namespace: undefined }));
  expect(status.gpuNodes).toMatchObject([{ freeSlots: free }]);
});
