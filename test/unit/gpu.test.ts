import { describe, expect, test } from '@jest/globals';
import { record } from '../support/records.js';
import { CLAIM_NODE, claimName, slimClaim } from '../../src/cache/objects.js';
import { plan } from '../../src/planner/planner.js';
import { damaged, describeDamage } from '../../src/plugins/gpu/damage.js';
import { allowsPreemption } from '../../src/queue/decision.js';
import { queueEntries } from '../../src/queue/order.js';
import { finish } from '../../src/framework/work.js';
import { berth, nodes } from '../support/manifests.js';
import { World } from '../support/world.js';

const GPU = { gpus: 1 };
const NO_SLOT = 'waiting for a free GPU slot';
const limits = (name, count) => ({ container: { resources: { limits: { [name]: count } } } });

describe('what is a GPU job', () => {
  test.each([
    ['a request for a device', GPU, true],
    ['a MIG slice', limits('nvidia.com/mig-1g.5gb', 1), true],
    ['a partition of an AMD GPU', limits('amd.com/cpx_nps4', 1), true],
    ['a count with a suffix', limits('amd.com/gpu', '1k'), true],
    ['a count of zero', limits('nvidia.com/gpu', '0'), false],
    ['GPU memory alone', limits('nvidia.com/gpumem', 4000), false],
    ['the label', { labels: berth({ 'gpu-job': 'True' }) }, true],
    ['a request with the label false', { ...GPU, labels: berth({ 'gpu-job': 'false' }) }, false],
    [
      'a DaemonSet’s pod',
      { ...GPU, metadata: { ownerReferences: [{ kind: 'DaemonSet', name: 'd', uid: 'd', controller: true }] } },
      false,
    ],
  ])('%s', (_name, options, expected) => {
    expect(new World().addPod('p', options).takesSlot).toBe(expected);
  });

  test('a wildcard never makes CPU a device', () => {
    const world = new World({ gpu: { resources: ['*'] } });
    expect([
      world.addPod('a', { cpu: 1 }).takesSlot,
      world.addPod('b', limits('example.com/fpga', 1)).takesSlot,
    ]).toEqual([false, true]);
  });
});

test.each([
  ['eight devices', { gpus: 8 }, 1, 1],
  ['eight devices and auto by default', { gpus: 8 }, 'auto', 8],
  ['a label over the default', { gpus: 8, labels: berth({ 'gpu-slots': '3' }) }, 'auto', 3],
  ['auto on a node that advertises none', { labels: berth({ 'gpu-node': 'true', 'gpu-slots': 'auto' }) }, 1, 1],
  ['a bad label', { gpus: 8, labels: berth({ 'gpu-slots': 'two' }) }, 1, 1],
  ['gpu-node false', { gpus: 8, labels: berth({ 'gpu-node': 'false' }) }, 1, 0],
  ['slots but no GPU', { labels: berth({ 'gpu-slots': '2' }) }, 1, 0],
])('slots of a node with %s', (_name, node, defaultSlots, slots) => {
  expect(new World({ gpu: { defaultSlots } }).addNodes({ name: 'n', ...node }).cluster.nodes.get('n').slots).toBe(
    slots,
  );
});

describe('a slot', () => {
  const claimed = (holders) => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8 });
    world.cluster.claims.set({
      uid: 'lease',
      name: claimName('gpu'),
      node: 'gpu',
      holders: holders?.map((uid) => ({ uid })),
    });
    world.addPod('job', GPU);
    return world;
  };

  test('is taken by a claim whose pod the cache has not shown', () => {
    expect(claimed(['unseen']).filter('job')).toBe(NO_SLOT);
  });

  test('is closed by a claim that cannot be read', () => {
    expect(claimed(undefined).filter('job')).toBe(NO_SLOT);
  });

  describe.each([
    ['all its annotations', undefined],
    ['its node', record('claim', { nonce: '', holders: [] })],
  ])('whose claim has lost %s', (_name, annotations) => {
    const lease = (kept) => slimClaim({ metadata: { name: claimName('gpu'), uid: 'lease', annotations: kept } });
    const whole = {
      [CLAIM_NODE]: 'gpu',
      ...record('claim', { nonce: '', holders: [{ uid: 'u', name: 'u', namespace: 'test' }] }),
    };
    test.each([
      ['before Berth started', [annotations]],
      ['in an update', [whole, annotations]],
    ])('%s is closed and reported, until the claim is deleted', (_when, versions) => {
      const world = new World();
      const { cluster } = world;
      for (const version of versions) cluster.claims.set(lease(version));
      const job = world.addNodes({ name: 'gpu', gpus: 8 }).addPod('job', GPU);
      const reported = () => damaged(cluster).map((claim) => describeDamage(claim, cluster).node);
      expect([world.filter('job'), reported()]).toEqual([NO_SLOT, ['gpu']]);
      const unfit = finish(plan([job], world.view));
      cluster.claims.remove(lease(annotations));
      expect([world.filter('job'), reported(), unfit.holds(world.view, world.now)]).toEqual([['gpu'], [], false]);
    });
  });

  test('is not taken by the job’s own claim', () => {
    expect(claimed(['job']).filter('job')).toEqual(['gpu']);
  });

  test('is free once the claim’s pod has finished', () => {
    const world = claimed(['done']);
    world.addPod('done', { ...GPU, node: 'gpu', status: { phase: 'Failed' } });
    expect(world.filter('job')).toEqual(['gpu']);
  });

  test('is taken by a pod that was seen before its node', () => {
    const world = new World();
    world.addPod('holder', { ...GPU, node: 'gpu' });
    world.addPod('job', GPU);
    expect(world.addNodes({ name: 'gpu', gpus: 8 }).filter('job')).toBe(NO_SLOT);
  });
});

describe('the queue', () => {
  test('is ordered by priority, then age, then name', () => {
    const world = new World();
    world.addPod('b', { ...GPU, age: 5 });
    world.addPod('young', GPU);
    world.addPod('a', { ...GPU, age: 5 });
    world.addPod('urgent', { ...GPU, spec: { priority: 1 } });
    world.addPod('plain', { age: 9 });
    expect([...queueEntries(world.view)].map(({ lead }) => lead.name)).toEqual(['urgent', 'a', 'b', 'young']);
  });

  test('keeps the only node that an older job can use, and gives the younger one another', () => {
    const world = new World().addNodes(nodes('gpu', 2, { gpus: 8 }));
    world.addPod('old', { ...GPU, age: 5, on: 'gpu-1' });
    world.addPod('young', GPU);
    expect(world.filter('young')).toEqual(['gpu-2']);
    expect(world.filter('young', ['gpu-1'])).toBe(NO_SLOT);
  });

  test.each([
    ['a bad key', { annotations: berth({ nonsense: 'x' }) }],
    ['someone else’s gate', { spec: { schedulingGates: [{ name: 'example.com/quota' }] } }],
    ['another system', { os: 'windows' }],
    ['a missing volume', { spec: { volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'none' } }] } }],
  ])('passes over a head with %s', (_name, options) => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8 });
    world.addPod('head', { ...GPU, age: 5, ...options });
    world.addPod('next', GPU);
    expect(world.filter('next')).toEqual(['gpu']);
  });

  test('cannot be jumped with a record of preemption that a user wrote', () => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8 });
    world.addPod('head', { ...GPU, age: 5 });
    world.addPod('forger', { ...GPU, annotations: record('preempted', { node: 'gpu', victim: 'x' }) });
    expect(world.filter('forger')).toBe(NO_SLOT);
  });

  test('keeps the slot of a node that is being cleared for the head', () => {
    const world = new World().addNodes({ name: 'gpu', gpus: 8, cpu: 4 });
    world.addPod('victim', { cpu: 3, node: 'gpu', metadata: { deletionTimestamp: '2030-01-01T00:00:30Z' } });
    const annotations = record('preempted', {
      node: 'gpu',
      victim: 'victim',
      kept: { nodes: ['gpu'], until: world.now + 1 },
    });
    const status = { conditions: [{ type: 'berth.scheduler/preemptor', status: 'True' }] };
    world.addPod('head', { ...GPU, cpu: 4, spec: { priority: 9 }, annotations, status });
    world.addPod('small', GPU);
    expect(world.filter('small')).toBe(NO_SLOT);
  });
});

const GANG = { labels: berth({ gang: 'g' }), annotations: berth({ 'gang-size': '2' }) };

test.each([
  ['a plain pod takes the room of a holder', {}, ['holder'], true],
  ['a whole gang goes', {}, ['member-1', 'member-2'], true],
  ['part of a gang would stay', {}, ['member-1'], false],
  ['the pod takes a slot, so that Berth preempts for it', GPU, ['holder'], false],
  ['a rule would still refuse the node', { os: 'windows' }, ['holder'], false],
  ['a victim is unknown', {}, ['holder', 'unseen'], false],
])('the preempt verb, when %s', (_name, waiter, victims, allowed) => {
  const world = new World().addNodes({ name: 'gpu', gpus: 1 });
  world.addPod('holder', { ...GPU, node: 'gpu' });
  for (const name of ['member-1', 'member-2']) world.addPod(name, { ...GANG, node: 'gpu' });
  const urgent = world.addPod('urgent', { ...waiter, spec: { priority: 9 } });
  expect(finish(allowsPreemption(urgent, { node: 'gpu', victims, budgetViolations: 0 }, world.view))).toBe(allowed);
});
