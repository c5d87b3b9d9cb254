import { describe, expect, test } from '@jest/globals';
import { slimNamespace } from '../../src/cache/objects.js';
import { plan } from '../../src/planner/planner.js';
import { viewOf } from '../../src/planner/view.js';
import { allowsPreemption } from '../../src/queue/decision.js';
import { finish } from '../../src/framework/work.js';
import { record } from '../support/records.js';
import { findingsOf, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { member } from '../support/gangs.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const GATED = { status: {}, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } };

const gpuJob = (priority: number, state: PodState): PodState => ({
  gpus: 1,
  ...state,
  spec: { priority, ...state.spec },
});
const holder = (node: number, priority: number, state: PodState = {}) =>
  gpuJob(priority, { node: `gpu-${node}`, ...state });
const waiter = (priority: number, state: PodState = {}) => gpuJob(priority, { status: UNSCHEDULABLE, ...state });
const owed = (node: number, victim: string) => ({
  annotations: record('preempted', { node: `gpu-${node}`, victim }),
  status: {
    conditions: [
      ...UNSCHEDULABLE.conditions,
      { type: 'berth.scheduler/preemptor', status: 'True', lastTransitionTime: '2030-01-01T00:00:00Z' },
    ],
  },
});

function cluster(pods: Record<string, PodState>, config: object = {}): World {
  const world = new World(config).addNodes(nodes('gpu', 2, { gpus: 2 }));
  for (const [name, state] of Object.entries(pods)) world.addPod(name, state);
  return world;
}

/** In the order that the evictor would try them. */
const victims = (world: World) => findingsOf(world).flatMap(({ evict }) => evict);

describe('a waiter of priority 5, with holders of priority 1 and 2', () => {
  const standard = { low: holder(1, 1), middle: holder(2, 2), waiter: waiter(5) };
  const marked = (annotations: Record<string, string>) => ({ low: holder(1, 1, { annotations }) });
  test.each<[string, Record<string, PodState>, string[]]>([
    ['tries the lowest first', {}, ['low', 'middle']],
    ['tries the younger of equals first', { low: holder(1, 2, { age: 60 }) }, ['middle', 'low']],
    ['leaves an equal alone', { low: holder(1, 5) }, ['middle']],
    ['looks only at nodes that it may use', { waiter: waiter(5, { on: 'gpu-2' }) }, ['middle']],
    [
      'and that it would fit',
      { waiter: waiter(5, { cpu: 4 }), ballast: { node: 'gpu-1', cpu: 6, spec: { priority: 5 } } },
      ['middle'],
    ],
    [
      'takes the slot of one pod and the CPU of another, and no more',
      { waiter: waiter(5, { cpu: 4 }), ballast: { node: 'gpu-1', cpu: 6 }, small: { node: 'gpu-1', cpu: 1 } },
      ['ballast+low', 'middle'],
    ],
    ["leaves another scheduler's holder", { low: holder(1, 1, { spec: { schedulerName: 'other' } }) }, ['middle']],
    ['respects no-evict', marked(berth({ 'no-evict': 'true' })), ['middle']],
    [
      "respects the descheduler's opt-out",
      marked({ 'descheduler.alpha.kubernetes.io/prefer-no-eviction': '' }),
      ['middle'],
    ],
    ["respects Karpenter's", marked({ 'karpenter.sh/do-not-disrupt': 'true' }), ['middle']],
    [
      "respects cluster-autoscaler's",
      marked({ 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' }),
      ['middle'],
    ],
    [
      'and its on-completion',
      marked({ 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'on-completion' }),
      ['middle'],
    ],
    ['evicts nobody with preemptionPolicy: Never', { waiter: waiter(5, { spec: { preemptionPolicy: 'Never' } }) }, []],
    ['nor with a bad key', { waiter: waiter(5, { annotations: berth({ typo: 'x' }) }) }, []],
    ['nor when a slot is free', { low: holder(1, 1, { status: { phase: 'Succeeded' } }) }, []],
    ['nor a second time, when the first eviction has not helped', { waiter: waiter(5, owed(1, 'gone')) }, []],
    [
      "nor when kube-scheduler's own filters refuse nodes that Berth takes to fit",
      {
        waiter: waiter(5, {
          status: { conditions: [{ ...UNSCHEDULABLE.conditions[0], message: 'ReadWriteOncePod' }] },
        }),
      },
      [],
    ],
    ['nor before kube-scheduler has tried', { waiter: waiter(5, { status: {} }) }, []],
    [
      'nor while kube-scheduler preempts',
      {
        waiter: waiter(5, { status: { ...UNSCHEDULABLE, nominatedNodeName: 'gpu-1' } }),
        victim: { node: 'gpu-1', metadata: terminating(new World()) },
      },
      [],
    ],
  ])('%s', (_title, changes, expected) => {
    expect(victims(cluster({ ...standard, ...changes }))).toEqual(expected);
  });

  test('evicts nobody with gpu.preemption: false', () => {
    expect(victims(cluster(standard, { gpu: { preemption: false } }))).toEqual([]);
  });

  test('evicts nobody while a slot is being vacated, but the next waiter does', () => {
    const world = cluster(standard);
    world.addPod('low', holder(1, 1, { metadata: terminating(world) }));
    expect(victims(world)).toEqual([]);
    world.addPod('next', waiter(4));
    expect(findingsOf(world)).toMatchObject([{ pod: 'next', evict: ['middle'] }]);
  });

  test('does not count on the slot of a holder that is stuck terminating, and nor may kube-scheduler', () => {
    const world = cluster(standard);
    world.addPod('low', holder(1, 1, { metadata: terminating(world) }));
    const candidate = { node: 'gpu-1', victims: ['low'], budgetViolations: 0 };
    const plain = world.addPod('plain', { spec: { priority: 5 } });
    const allowed = () => finish(allowsPreemption(plain, candidate, world.view));
    expect([victims(world), allowed()]).toEqual([[], true]);
    world.now += 41_000;
    expect([victims(world), allowed()]).toEqual([['middle'], false]);
  });

  test('keeps a free slot while its victim leaves, and tries another node if that one is stuck', () => {
    const world = cluster({
      middle: standard.middle,
      waiter: waiter(5, { cpu: 4, ...owed(1, 'victim') }),
      small: waiter(0),
    });
    world.addPod('victim', { node: 'gpu-1', cpu: 6, metadata: terminating(world) });
    expect([world.filter('small'), victims(world)]).toEqual([expect.stringContaining('GPU slot'), []]);
    world.now += 41_000;
    expect([world.filter('small'), victims(world)]).toEqual([['gpu-1'], ['middle']]);
  });

  test('is not stopped by a capped waiter of its kind in another namespace', () => {
    const world = cluster({ ...standard, capped: waiter(5, { age: 9, metadata: { namespace: 'capped' } }) });
    world.cluster.namespaces.set(
      slimNamespace({ metadata: { name: 'capped', uid: 'c', labels: berth({ 'gpu-max-slots': '0' }) } }),
    );
    expect(victims(world)).toEqual(['low', 'middle']);
  });

  test('evicts nobody while another replica of Berth has claimed a slot for it', () => {
    const world = cluster({ middle: standard.middle, waiter: standard.waiter });
    world.claim('gpu-1', 'waiter');
    expect(victims(world)).toEqual([]);
  });

  test('is not held up by a lesser waiter that is owed a slot', () => {
    const world = cluster({ ...standard, lesser: waiter(2, owed(1, 'low')) });
    world.addPod('low', holder(1, 1, { metadata: terminating(world) }));
    world.addPod('waiter', waiter(5, { on: 'gpu-2' }));
    expect(findingsOf(world)).toMatchObject([{ pod: 'waiter', evict: ['middle'] }]);
  });

  test('gets the slot that it had vacated, ahead of a job of higher priority', () => {
    const patient = waiter(9, { spec: { preemptionPolicy: 'Never' } });
    const world = cluster({ middle: standard.middle, patient, waiter: waiter(5, owed(1, 'low')) });
    expect([world.filter('patient'), world.filter('waiter')]).toEqual([expect.stringContaining('GPU slot'), ['gpu-1']]);
  });

  test('has its gate lifted first, while those of its kind behind it keep theirs', () => {
    const world = cluster({
      ...standard,
      waiter: waiter(5, { ...GATED, age: 9 }),
      x: waiter(5, GATED),
      y: waiter(5, GATED),
    });
    expect(findingsOf(world)).toMatchObject([{ evict: [], actions: 'waiter ungate' }]);
  });
});

describe('a lone waiter without a GPU', () => {
  const gang = (node: string) => ({ ...member('g', 2), gpus: undefined, node, cpu: 2 });
  const urgent = { cpu: 2, spec: { priority: 5 }, status: UNSCHEDULABLE };
  const full = {
    old: { node: 'gpu-1', cpu: 4, age: 60 },
    other: { node: 'gpu-2', cpu: 8, spec: { priority: 9 } },
    a: gang('gpu-1'),
    b: gang('gpu-1'),
  };

  test('has Berth choose among all victims, if a gang may be why kube-scheduler has found none', () => {
    expect(victims(cluster({ ...full, urgent }))).toEqual(['a+b', 'old']);
  });

  test('is left to kube-scheduler once that has nominated a node, and where no gang is in the way', () => {
    expect(
      victims(cluster({ ...full, urgent: { ...urgent, status: { ...UNSCHEDULABLE, nominatedNodeName: 'gpu-1' } } })),
    ).toEqual([]);
    expect(victims(cluster({ ...full, a: { node: 'gpu-1', cpu: 2 }, b: { node: 'gpu-1', cpu: 2 }, urgent }))).toEqual(
      [],
    );
  });

  test('keeps the room that kube-scheduler has cleared for it, so no holder is evicted there in vain', () => {
    const world = cluster({ low: holder(1, 1), high: holder(2, 9), waiter: waiter(5, { cpu: 4 }) });
    world.addPod('victim', { node: 'gpu-1', cpu: 6, metadata: terminating(world) });
    expect(victims(world)).toEqual(['low']);
    world.addPod('nominee', {
      cpu: 6,
      spec: { priority: 9 },
      status: { ...UNSCHEDULABLE, nominatedNodeName: 'gpu-1' },
    });
    expect(victims(world)).toEqual([]);
  });
});

test("a preemptor's room is kept beside a pod that was stuck before, but not from a job that could preempt it", () => {
  const world = cluster({ middle: holder(2, 9), waiter: waiter(5, owed(1, 'gone')), early: waiter(5, { age: 60 }) });
  world.addPod('stuck', { node: 'gpu-1', metadata: terminating(world, -3600) });
  expect(world.filter('early')).toContain('GPU slot');
  world.addPod('urgent', waiter(8));
  expect(world.filter('urgent')).toEqual(['gpu-1']);
});

test("the pods of an Indexed Job share one search, whatever other pods' anti-affinities read", () => {
  const world = cluster({ low: holder(1, 1), middle: holder(2, 2) });
  world.addPod('redis', { node: 'gpu-1', spec: { affinity: { podAntiAffinity: requiredTerm({ app: 'redis' }) } } });
  for (const index of '012') world.addPod(`trial-${index}`, waiter(5, { labels: { app: 'sweep', index } }));
  expect(findingsOf(world)).toHaveLength(1);
});

test("a preemptor's room is kept for its whole time, also after kube-scheduler has failed to bring it", () => {
  const world = cluster({ other: holder(2, 9), waiter: waiter(5, owed(1, 'gone')), replacement: waiter(1) });
  const refusedFor = ({ name }) => (name === 'waiter' ? () => true : undefined);
  const replacementAfter = (seconds) =>
    finish(plan([world.cluster.pods.get('replacement')], viewOf(world, world.now + seconds * 1000, refusedFor))).kind;
  expect([10, 100].map(replacementAfter)).toEqual(['unfit', 'placement']);
});
