// Gangs that follow their workloads.
import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { timestamp } from '../../src/api/text.js';
import { checkManifests, manifestsOf } from '../../src/check/check.js';
import { parseFile } from '../../src/check/documents.js';
import { finish } from '../../src/framework/work.js';
import { feedsOf } from '../../src/kube/sources.js';
import { plan } from '../../src/planner/planner.js';
import { gangPlugin } from '../../src/plugins/gang/plugin.js';
import { findingsOf, ofDeployment, reconciled, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { gangJob, member, resourceQuota } from '../support/gangs.js';
import { berth, deployment, job, nodes, pod, statefulSet } from '../support/manifests.js';
import * as made from '../support/operators.js';
import { World } from '../support/world.js';

const { AUTO } = made;
const GPU = { gpus: 1 };
const ONE_NODE = [expect.any(String)];
const SHORT = expect.stringContaining('to have the');

/** It takes objects of any kind, as the API server would give them. */
class Api extends World {
  private readonly feeds = feedsOf(this.cluster, this.slimmer, this.plugins);
  private readonly objects = new Map();

  constructor(gpuNodes = 8, config = {}) {
    super(config);
    this.addNodes(nodes('gpu', gpuNodes, GPU));
  }

  put(...objects) {
    for (const object of objects.flat()) {
      const { name } = object.metadata;
      const metadata = { namespace: 'test', uid: name, creationTimestamp: timestamp(this.now), ...object.metadata };
      const raw = JSON.parse(JSON.stringify({ ...object, metadata }));
      this.objects.set(name, raw);
      for (const { sink } of this.feeds.filter(({ kind }) => kind === object.kind)) {
        const slim = sink.slim(raw);
        if (slim) sink.set(slim);
      }
    }
    return this;
  }

  change(name, { metadata, spec, status }) {
    const old = this.objects.get(name);
    const parts = { metadata: { ...old.metadata, ...metadata }, spec: { ...old.spec, ...spec } };
    return this.put({ ...old, ...parts, status: { ...old.status, ...status } });
  }

  /** Binds the pods to gpu-1, gpu-2 and so on. */
  run(...names) {
    names.forEach((name, n) => this.change(name, { spec: { nodeName: `gpu-${n + 1}` }, status: { phase: 'Running' } }));
    return this;
  }

  remove(...names) {
    for (const name of names) this.cluster.pods.remove(this.cluster.pods.get(name));
    return this;
  }

  forbid(kind) {
    this.feeds.find((feed) => feed.kind === kind).sink.unavailable();
    return this;
  }

  /** The names of the pods that start with this one. */
  starters(name) {
    return gangPlugin.podGroup(this.cluster.pods.get(name), this.view)?.pods.map((each) => each.name);
  }

  /** Writes what the leader would about the pod's gang. */
  mark(name) {
    const [reconciler] = gangPlugin.reconcilers;
    const [key] = reconciler.keys({ kind: 'pod', pod: this.cluster.pods.get(name) }, this.cluster);
    for (const { target, conditions } of reconciler.reconcile(key, this.view).actions)
      this.change(target.name, { status: { conditions } });
    return this;
  }

  explain(name) {
    return gangPlugin.report.explain(this.cluster.pods.get(name), this.view, new Map());
  }

  /** The node of each pod of the gang, in the order of their names. */
  placed(name, offered?) {
    const lead = this.cluster.pods.get(name);
    const { pods } = gangPlugin.podGroup(lead, this.view);
    const options = { shortlist: 100, offered: offered && { pod: lead, nodes: offered.map((name) => ({ name })) } };
    return finish(plan(pods, this.view, options))
      .assignments.toSorted((a, b) => a.pod.name.localeCompare(b.pod.name, 'en', { numeric: true }))
      .map(({ node }) => node);
  }
}

function withJob(world, manifest) {
  return world.put(manifest, made.podsOfJob(manifest));
}

async function check(world, ...objects) {
  const manifests = manifestsOf([parseFile('a.yaml', objects.map((each) => stringify(each)).join('---\n'))], 'test');
  const live = {
    gaps: new Map(),
    waiting: [],
    claimTemplates: [],
    admit: async (pod) => ({ pod }),
    refusalOf: async () => undefined,
  };
  const { findings, outcomes } = await checkManifests(manifests, world, world.now, live);
  return [
    ...findings.map(({ severity, message, fix }) => `${severity}: ${message} => ${fix}`),
    ...outcomes.map(({ pods, outcome }) => `${pods} ${outcome}`),
  ];
}

describe("a Job's gang", () => {
  test.each([
    ['have succeeded', { succeeded: 2 }],
    ['have succeeded, and are not counted yet', { uncountedTerminatedPods: { succeeded: ['a', 'b'] } }],
    ['have failed for good', { failedIndexes: '0-1' }],
  ])('runs a retry when the other indexes %s, and their pods are gone', (_, status) => {
    const world = withJob(new Api(), gangJob('train', 3)).remove('train-0', 'train-1');
    expect(world.filter('train-2')).toEqual(SHORT);
    expect(world.change('train', { status }).filter('train-2')).toEqual(ONE_NODE);
  });

  test('starts each wave whole, also a smaller last one', () => {
    const world = withJob(new Api(), job('train', AUTO, { parallelism: 3, completions: 8 })).remove('train-2');
    expect(world.change('train', { status: { succeeded: 3 } }).filter('train-0')).toEqual(SHORT);
    expect(world.change('train', { status: { succeeded: 6 } }).filter('train-0')).toEqual(ONE_NODE);
  });

  test('keeps its turn while its Job is making pods, and not once the Job has made all that it can', () => {
    const world = withJob(new Api(3), gangJob('large', 3)).remove('large-1', 'large-2').put(pod('small', GPU));
    world.now += 60_000;
    expect(world.filter('small')).toBe('waiting for a free GPU slot');
    expect(world.change('large', { status: { active: 1 } }).filter('small')).toEqual(ONE_NODE);
  });

  test("waits at its Job's place when its pods are made again", () => {
    const [world, train] = [new Api(2), gangJob('train', 2)];
    world.put(train).now += 10_000;
    world.put(pod('later', GPU)).now += 10_000;
    world.put(made.podsOfJob(train));
    expect([world.filter('train-0'), world.filter('later')]).toEqual([ONE_NODE, 'waiting for a free GPU slot']);
  });

  test("does not pass another team's job by its age, under fair shares", () => {
    const [world, train] = [new Api(3, { gpu: { order: 'fair' } }), gangJob('train', 2)];
    world.put(pod('holder', GPU), train).run('holder').now += 1000;
    world.put(made.podsOfJob(train)).now += 10_000;
    world.addPod('theirs', { ...GPU, metadata: { namespace: 'idle', creationTimestamp: timestamp(world.now) } });
    expect([world.filter('theirs'), world.filter('train-0')]).toEqual([ONE_NODE, expect.stringContaining('waiting')]);
  });

  test('starts no replacement while its last members are being evicted', () => {
    const world = withJob(new Api(), gangJob('train', 2)).run('train-0');
    const annotations = { ...berth({ 'gang-size': '2' }), 'record.berth.scheduler/untracked': '{"v":1,"at":1}' };
    expect(world.filter('train-1')).toEqual(ONE_NODE);
    expect(world.change('train-0', { metadata: { annotations } }).filter('train-1')).toContain('to be evicted');
  });

  test('names the pod in its way that never ends', () => {
    const world = withJob(new Api(3), gangJob('train', 3));
    world.addPod('notebook', { ...GPU, node: 'gpu-2', spec: { restartPolicy: 'Always' } });
    // A command that starts after a job's deletion cannot tell that this claim is about to be released.
    world.claim('gpu-3', 'deleted');
    expect(world.filter('train-0')).toContain('held by pods that never end');
    expect(world.explain('train-0')).toMatchObject([{ message: expect.stringContaining('test/notebook on gpu-2') }]);
  });
});

test.each([
  ['Deployment', (state) => ofDeployment('model', state, 'v1')],
  [
    'StatefulSet',
    (state) => ({
      ...state,
      metadata: { ownerReferences: [{ kind: 'StatefulSet', name: 'model', uid: 'model', controller: true }] },
    }),
  ],
])('the gang of a %s waits at its place when its pods are made again', (kind, owned) => {
  const world = new Api(2);
  world.addPod('later', { ...GPU, age: 10 });
  for (const name of ['a', 'b']) world.addPod(name, owned({ ...GPU, annotations: berth({ 'gang-size': '2' }) }));
  expect(world.filter('later')).toEqual(ONE_NODE);
  world.put({ kind, spec: {}, metadata: { name: 'model', creationTimestamp: timestamp(world.now - 20_000) } });
  expect([world.filter('a'), world.filter('later')]).toEqual([ONE_NODE, 'waiting for a free GPU slot']);
});

describe('a gang that has lost a member', () => {
  const broken = () =>
    withJob(new Api(3), gangJob('train', 3))
      .run('train-0', 'train-1', 'train-2')
      .put(pod('other', GPU))
      .change('train-2', { status: { phase: 'Failed' } })
      .mark('train-0');

  test('keeps the slot, but not from a higher priority, and then gives all its room back', () => {
    const world = broken().put(pod('urgent', { ...GPU, spec: { priority: 1 } }));
    expect(world.filter('urgent')).toEqual(['gpu-3']);
    world.remove('urgent').now += 299_000;
    expect([world.filter('other'), findingsOf(world)[0].evict]).toEqual([
      expect.stringContaining('rest of a gang'),
      [],
    ]);
    world.now += 1000;
    expect([world.filter('other'), findingsOf(world)[0].evict]).toEqual([['gpu-3'], ['train-0+train-1']]);
  });

  test.each([
    ['its index has failed for good', { failedIndexes: '2' }],
    ['its Job has failed', { conditions: [{ type: 'FailureTarget', status: 'True' }] }],
  ])('keeps nothing and loses nothing when %s', (_, status) => {
    const world = broken().change('train', { status });
    world.now += 600_000;
    expect([world.filter('other'), findingsOf(world)]).toEqual([['gpu-3'], []]);
  });

  test('is not one whose other Job was deleted when it was done', () => {
    const world = withJob(new Api(), job('launcher', member('mpi', 3)))
      .run('launcher-0')
      .mark('launcher-0');
    world.now += 600_000;
    expect(findingsOf(world)).toEqual([]);
  });

  test('is not one that was scaled up', () => {
    const world = withJob(new Api(2), job('train', AUTO, { parallelism: 2 }));
    const annotations = { ...AUTO.annotations, ...gangPlugin.preBind(world.cluster.pods.get('train-0'), world.view) };
    for (const name of ['train-0', 'train-1']) world.change(name, { metadata: { annotations } });
    world.run('train-0', 'train-1').change('train', { spec: { parallelism: 3 } });
    expect(findingsOf(world.mark('train-0'))).toEqual([]);
    expect(findingsOf(world.remove('train-1').mark('train-0'))).toHaveLength(1);
  });

  test('keeps its bare pods, which nothing would make again', () => {
    const world = new Api().put(['a', 'b'].map((name) => pod(name, member('bare', 2)))).run('a', 'b');
    world.change('b', { status: { phase: 'Failed' } }).mark('a').now += 300_000;
    expect(findingsOf(world)).toMatchObject([{ evict: [], actions: expect.stringContaining('no controller') }]);
  });
});

describe('the slots of a gang that is ending', () => {
  function ending(nextSize) {
    const world = withJob(new Api(3), gangJob('old', 2)).put(pod('long', GPU)).run('old-0', 'old-1', 'long');
    withJob(world, gangJob('next', nextSize)).put(pod('small', GPU));
    const containerStatuses = [{ name: 'main', state: { terminated: { finishedAt: timestamp(world.now) } } }];
    return world.change('old-0', {
      status: { phase: 'Succeeded', startTime: timestamp(world.now), containerStatuses },
    });
  }

  test('are kept for the next gang for as long as its other pods may take to stop', () => {
    const world = ending(2);
    expect(world.filter('small')).toBe('waiting for a free GPU slot');
    world.now += 30_000;
    expect(world.filter('small')).toEqual(['gpu-1']);
    expect(world.change('old-1', { metadata: terminating(world) }).filter('small')).toBe('waiting for a free GPU slot');
  });

  test('are kept when another gang of its shape has run as long, until that is overdue', () => {
    const world = withJob(new Api(4), gangJob('done', 2));
    withJob(world, gangJob('peer', 2)).run('done-0', 'done-1', 'peer-0', 'peer-1');
    withJob(world, gangJob('next', 4)).put(pod('small', GPU));
    const startTime = timestamp(world.now - 100_000);
    const containerStatuses = [{ name: 'main', state: { terminated: { finishedAt: timestamp(world.now) } } }];
    for (const n of [0, 1]) {
      world.change(`done-${n}`, { status: { phase: 'Succeeded', startTime, containerStatuses } });
      world.change(`peer-${n}`, { status: { startTime } });
    }
    expect(world.filter('small')).toBe('waiting for a free GPU slot');
    world.now += 12_000;
    expect(world.filter('small')).toEqual(ONE_NODE);
  });

  test('are not kept for a gang that they would not start', () => {
    expect(ending(3).filter('small')).toEqual(['gpu-1']);
  });
});

describe('a ResourceQuota', () => {
  const quota = (gpus, used, spec = {}) => {
    const manifest = resourceQuota('gpus', gpus, spec);
    return {
      ...manifest,
      status: { hard: manifest.spec.hard, used: { 'requests.nvidia.com/gpu': `${used}` } },
    };
  };

  function stuck(gpus, used = gpus) {
    const world = new Api();
    for (const name of ['a', 'b'])
      withJob(world, gangJob(name, 3))
        .remove(`${name}-2`)
        .change(name, { status: { active: 2 } });
    return world.put(quota(gpus, used));
  }

  test('that two gangs have used up has the later one suspended, until the first has its pods', () => {
    const world = stuck(4);
    expect(world.filter('a-0')).toContain('the ResourceQuota gpus allows 4 requests.nvidia.com/gpu');
    expect(reconciled(world, 'quota-turns', 'a-0')).toMatch(/^b suspend,b WaitingForQuota: [^;]*gang a has/);
    const annotations = { 'record.berth.scheduler/yield': JSON.stringify({ v: 1, to: 'test/owner/a', at: world.now }) };
    world.change('b', { metadata: { annotations }, spec: { suspend: true } }).remove('b-0', 'b-1');
    expect(reconciled(world, 'quota-turns', 'a-0')).toBe('');
    expect(reconciled(world.put(made.podsOfJob(gangJob('a', 3))), 'quota-turns', 'a-0')).toBe('b suspend');
  });

  test("has no Job suspended where that would not help, nor one that is Kueue's", () => {
    expect(reconciled(stuck(2, 4), 'quota-turns', 'a-0')).toBe('');
    const world = stuck(4).change('b', { metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'q' } } });
    expect(reconciled(world, 'quota-turns', 'a-0')).toMatch(/^a suspend/);
  });

  test.each([
    [quota(3, 0), [expect.stringMatching(/^error: .*ResourceQuota gpus allows 3/)]],
    [quota(6, 3), [expect.stringMatching(/^warning: .*ResourceQuota gpus allows 6/), '4 runs']],
    [quota(3, 0, { scopes: ['Terminating'] }), ['4 runs']],
  ])('is named by check, if it holds a gang back (%#)', async (limit, report) => {
    expect(await check(new Api().put(limit), gangJob('train', 4))).toEqual(report);
  });
});

describe('a rollout', () => {
  const server = (revision, state = {}) =>
    ofDeployment('model', { ...GPU, annotations: berth({ 'gang-size': '2' }), ...state }, revision);

  test('of a gang that fills its nodes is told which strategy would work', () => {
    const world = new Api(2);
    for (const n of [1, 2]) world.addPod(`old-${n}`, server('v1', { node: `gpu-${n}`, age: 60 }));
    world.addPod('new', server('v2', { status: UNSCHEDULABLE }));
    expect(reconciled(world, 'blocked-rollouts', 'new')).toContain('maxSurge: 0');
    expect(world.remove('old-1').filter('new')).toEqual(['gpu-1']);
  });

  test('of a gang that never started tries the new pods, or says that they are too few', () => {
    const world = new Api(2);
    for (const n of [1, 2]) world.addPod(`old-${n}`, server('v1', { gpus: 9, age: 60 }));
    world.addPod('new-1', server('v2', { status: UNSCHEDULABLE }));
    expect(reconciled(world, 'gang-advice', 'new-1')).toContain('Recreate');
    world.addPod('new-2', server('v2'));
    expect(world.filter('new-1')).toEqual(ONE_NODE);
  });

  test('is not waited for in a StatefulSet that makes one pod at a time', async () => {
    const set = statefulSet('model', { annotations: berth({ 'gang-size': '2' }) }, { replicas: 2 });
    expect(await check(new Api(), set)).toEqual([expect.stringContaining('podManagementPolicy: Parallel')]);
  });
});

describe('gang-size: auto', () => {
  const podsOfJobSet = (set) => made.jobsOfJobSet(set).flatMap(made.podsOfJob);
  const jobs = (more = {}) => [
    { name: 'node', replicas: 2, parallelism: 2 },
    { name: 'launcher', replicas: 1, parallelism: 1, ...more },
  ];
  const inOrder = { startupPolicy: { startupPolicyOrder: 'InOrder' } };
  const dependsOn = [{ name: 'node', status: 'Ready' }];
  const scaling = { enableInTreeAutoscaling: true };

  test.each([
    ['a JobSet', made.jobSet('w', jobs()), podsOfJobSet, [5]],
    ['a JobSet with dependsOn', made.jobSet('w', jobs({ dependsOn })), podsOfJobSet, [4, 1]],
    ['a JobSet in order', made.jobSet('w', jobs(), inOrder), podsOfJobSet, [4, 1]],
    ['a PyTorchJob', made.pyTorchJob('w', 3), made.podsOfPyTorchJob, [4]],
    [
      'an elastic PyTorchJob',
      made.pyTorchJob('w', 5, { elasticPolicy: { minReplicas: 2 } }),
      made.podsOfPyTorchJob,
      [2],
    ],
    ['an MPIJob', made.mpiJob('w', 2), made.podsOfMpiJob, [3]],
    ['an MPIJob whose launcher has no key', made.mpiJob('w', 2, {}, {}), made.podsOfMpiJob, [2]],
    [
      'an MPIJob with a late launcher',
      made.mpiJob('w', 2, { launcherCreationPolicy: 'WaitForWorkersReady' }),
      made.podsOfMpiJob,
      [2, 1],
    ],
    ['a RayCluster', made.rayCluster('w', { replicas: 2, numOfHosts: 2 }), made.podsOfRayCluster, [5]],
    [
      'a RayCluster that scales',
      made.rayCluster('w', { replicas: 4, minReplicas: 1 }, scaling),
      made.podsOfRayCluster,
      [2],
    ],
    ['a LeaderWorkerSet', made.leaderWorkerSet('w', 2, 3), made.podsOfLeaderWorkerSet, [3, 3]],
    [
      'a LeaderWorkerSet with a number',
      made.leaderWorkerSet('w', 2, 2, {}, member('w', 2)),
      made.podsOfLeaderWorkerSet,
      [2, 2],
    ],
    [
      'a LeaderWorkerSet whose leader goes first',
      made.leaderWorkerSet('w', 1, 3, { startupPolicy: 'LeaderReady' }),
      made.podsOfLeaderWorkerSet,
      [1, 2],
    ],
  ])('finds the gangs of %s', async (_, workload, podsOf, sizes) => {
    const pods = podsOf(workload);
    const world = new Api().put(pods);
    const [first] = pods.map(({ metadata }) => metadata.name);
    expect(world.filter(first)).toContain(`does not see the ${workload.kind} w`);
    world.put(workload);
    const gangs = new Set(pods.flatMap(({ metadata }) => world.starters(metadata.name)?.join() ?? []));
    expect([...gangs].map((names: string) => names.split(',').length)).toEqual(sizes);
    expect(world.filter(first)).toEqual(ONE_NODE);
    const rows = await check(new Api(), workload);
    expect(rows.reduce((sum, row) => sum + Number(/^(\d+) runs$/.exec(row)?.[1]), 0)).toBe(pods.length);
  });

  test('waits for the head of a RayCluster, however many workers there are', () => {
    const ray = made.rayCluster('w', { replicas: 4, minReplicas: 1 }, scaling);
    expect(new Api().put(ray, made.podsOfRayCluster(ray)).remove('w-head').filter('w-gpu-worker-0')).toEqual(SHORT);
  });

  test("counts a JobSet's finished Jobs, whose pods are gone", () => {
    const set = made.jobSet('w', jobs());
    const world = new Api().put(set, made.jobsOfJobSet(set), podsOfJobSet(set).slice(-1));
    expect(world.filter('w-launcher-0-0')).toEqual(SHORT);
    for (const name of ['w-node-0', 'w-node-1']) world.change(name, { status: { succeeded: 2 } });
    expect(world.filter('w-launcher-0-0')).toEqual(ONE_NODE);
  });

  test('says what Berth may not read', () => {
    const pods = made.podsOfPyTorchJob(made.pyTorchJob('w', 1));
    expect(new Api().forbid('PyTorchJob').put(pods).filter('w-master-0')).toContain(
      'cannot list pytorchjobs of kubeflow.org/v1',
    );
  });

  const exclusive = { name: 'w', annotations: { 'alpha.jobset.sigs.k8s.io/exclusive-topology': 'rack' } };

  test.each([
    [deployment('w', AUTO), 'cannot tell the size of a Deployment => give a number'],
    [job('w', { ...AUTO, labels: berth({ gang: 'w' }) }), 'remove the label'],
    [{ ...made.jobSet('w', jobs()), metadata: exclusive }, 'made only after its first has a node'],
    [made.pyTorchJob('w', 'many'), 'not that of a PyTorchJob'],
    [made.pyTorchJob('w', 2, {}, GPU), 'add the annotation "berth.scheduler/gang-size: auto"'],
  ])('has check say what is wrong (%#)', async (workload, words) => {
    expect((await check(new Api(), workload))[0]).toContain(words);
  });
});

describe("others' pod groups", () => {
  const kueue = (annotations = {}) => ({
    ...GPU,
    labels: { 'kueue.x-k8s.io/pod-group-name': 'g' },
    annotations: { 'kueue.x-k8s.io/pod-group-total-count': '2', ...annotations },
  });

  test("Kueue's are gangs, unless their pods come one by one", () => {
    const world = new Api().put(pod('a', kueue()));
    expect(world.filter('a')).toEqual(SHORT);
    expect(world.put(pod('b', kueue())).starters('a')).toEqual(['a', 'b']);
    expect(new Api().put(pod('a', kueue({ 'kueue.x-k8s.io/pod-group-fast-admission': 'true' }))).filter('a')).toEqual(
      ONE_NODE,
    );
  });

  test("Kubernetes' own are planned whole, and each member is given one node", () => {
    const spread = [{ maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'ScheduleAnyway' }];
    const spec = { schedulingGroup: { podGroupName: 'g' }, topologySpreadConstraints: spread };
    const world = new Api().put(['a', 'b'].map((name) => pod(name, { ...GPU, spec })));
    expect([world.starters('a'), world.filter('a')]).toEqual([undefined, ONE_NODE]);
    world.put({ kind: 'PodGroup', metadata: { name: 'g' }, spec: { schedulingPolicy: { gang: { minCount: 2 } } } });
    expect([world.starters('a'), world.filter('a')]).toEqual([['a', 'b'], ONE_NODE]);
  });
});

describe('close together', () => {
  /** Each rack is named by its zone and a digit. */
  function racks(sizes, size) {
    const world = new Api(0, { gpu: { topologyKeys: ['zone', 'rack'] } });
    for (const [rack, count] of Object.entries<number>(sizes))
      world.addNodes(nodes(rack, count, { ...GPU, labels: { zone: rack[0], rack: rack[1] } }).reverse());
    return withJob(world, gangJob('train', size));
  }
  const SIZES = { a1: 1, b1: 2, c1: 4, a2: 1, b2: 3, c2: 2, c3: 1 };

  test.each([
    ['the smallest rack that holds it', 3, 'b2 b2 b2'],
    ['the smallest zone that holds it', 5, 'b1 b1 b2 b2 b2'],
    ['the fewest racks of a zone', 6, 'c1 c1 c1 c1 c2 c2'],
    ['the fewest zones', 10, 'b2 b2 b2 c1 c1 c1 c1 c2 c2 c3'],
  ])('a gang takes %s', (_, size, expected) => {
    const placed = racks(SIZES, size).placed('train-0');
    expect(placed.map((node) => node.slice(0, 2)).join(' ')).toBe(expected);
  });

  test('neighbouring indexes get neighbouring nodes', () => {
    expect(racks({ a1: 12 }, 12).placed('train-0')).toEqual(nodes('a1', 12).map(({ name }) => name));
  });

  test('a gang goes to a rack with a node that kube-scheduler has offered', () => {
    expect(racks({ a1: 3, a2: 3 }, 3).placed('train-0', ['a2-2'])).toEqual(['a2-2', 'a2-3', 'a2-1']);
  });

  test('a replacement joins the others', () => {
    const world = racks({ a1: 1, b1: 3, c1: 1 }, 2).change('train-0', { spec: { nodeName: 'b1-1' } });
    expect(world.change('train', { status: { active: 2 } }).placed('train-1')).toEqual([expect.stringMatching(/^b1/)]);
  });
});
