// Work is counted in looks at nodes. Times are in the benchmarks.
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimVolumeClaim } from '../../src/cache/storage.js';
import { whyWaiting } from '../../src/queue/decision.js';
import { blockerOf, plan, THOROUGH } from '../../src/planner/planner.js';
import { reasonOf, standingOf } from '../../src/planner/pod-group.js';
import { finish } from '../../src/framework/work.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { probed } from '../support/probe.js';
import { World, type PodState } from '../support/world.js';

const ZONED = { annotations: berth({ 'colocate-topology-key': 'zone' }) };
const inZone = (cpus: number[], zone = 'z') => cpus.map((cpu, n) => ({ name: `${zone}-${n}`, cpu, labels: { zone } }));
const claiming = (claimName) => ({ spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] } });

function addGroup(world: World, states: PodState[]) {
  return states.map((state, n) =>
    world.addPod(`member-${n}`, { ...state, labels: { ...berth({ colocate: 'g' }), ...state.labels } }),
  );
}

const planned = (world: World, pods) => finish(plan(pods, world.view, { shortlist: Infinity }));

describe('a zone group', () => {
  test('of 3, 3, 2, 2 and 2 CPUs fits two nodes of 6', () => {
    const world = new World().addNodes(inZone([6, 6]));
    const { assignments } = planned(
      world,
      addGroup(
        world,
        [3, 3, 2, 2, 2].map((cpu) => ({ cpu, ...ZONED })),
      ),
    );
    const [a, b, ...small] = assignments.map(({ node }) => node);
    expect([a === b, new Set(small).size, small[0] === a]).toEqual([true, 1, false]);
  });

  test('is placed exactly when some way exists, and then validly', () => {
    const sizes = (most, length) => fc.array(fc.integer({ min: 1, max: most }), { minLength: 1, maxLength: length });
    const exists = ([cpu, ...rest], free) =>
      cpu === undefined || free.some((room, n) => room >= cpu && exists(rest, free.with(n, room - cpu)));
    const property = fc.property(sizes(5, 7), sizes(9, 3), sizes(9, 3), (cpus, x, y) => {
      const world = new World().addNodes(inZone(x, 'x'), inZone(y, 'y'));
      const outcome = planned(
        world,
        addGroup(
          world,
          cpus.map((cpu) => ({ cpu, ...ZONED })),
        ),
      );
      expect(outcome.kind).toBe(exists(cpus, x) || exists(cpus, y) ? 'placement' : 'unfit');
      const { view } = world;
      for (const { pod, node } of outcome.assignments ?? []) view.assume(pod, node);
      expect([...view.nodeInfos()].filter((info) => info.free('cpu') < 0)).toEqual([]);
      expect(new Set(outcome.assignments?.map(({ node }) => node[0])).size).toBeLessThanOrEqual(1);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test.each([
    ['spread', 4],
    ['pack', 1],
  ])('follows scoring: %s', (scoring, used) => {
    const world = new World({ scoring }).addNodes(inZone([8, 8, 8, 8]));
    const { assignments } = planned(world, addGroup(world, Array(4).fill({ cpu: 1, ...ZONED })));
    expect(new Set(assignments.map(({ node }) => node)).size).toBe(used);
  });

  test('keeps to its own topology spread', () => {
    const world = new World({ scoring: 'pack' }).addNodes(inZone([8, 8, 8]));
    const labelSelector = { matchLabels: berth({ colocate: 'g' }) };
    const topologySpreadConstraints = [
      { maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'DoNotSchedule', labelSelector },
    ];
    const { assignments } = planned(
      world,
      addGroup(world, Array(6).fill({ ...ZONED, spec: { topologySpreadConstraints } })),
    );
    expect(assignments.map(({ node }) => node).sort()).toEqual(['z-0', 'z-0', 'z-1', 'z-1', 'z-2', 'z-2']);
  });
});

describe('the work for a group', () => {
  const apart = { affinity: { podAntiAffinity: requiredTerm(berth({ colocate: 'g' })) } };
  const looksFor = (count: number, fleet, state: (n: number) => PodState) => {
    const { plugins, take } = probed();
    const world = new World({}, plugins).addNodes(fleet);
    const pods = addGroup(
      world,
      Array.from({ length: count }, (_, n) => state(n)),
    );
    const outcome = planned(world, pods);
    return { world, pods, outcome, ...take() };
  };

  test('that no node has room for is arithmetic', () => {
    const { outcome, looks } = looksFor(300, nodes('node', 50), () => ({ cpu: '100m' }));
    expect([outcome.kind, outcome.gaveUp, looks]).toEqual(['unfit', false, 50]);
  });

  test('with a member that fits nowhere does not try the others in every domain', () => {
    const { outcome, looks } = looksFor(50, nodes('node', 200), (n) => (n === 49 ? { on: 'nowhere' } : { cpu: '10m' }));
    expect([outcome.kind, outcome.gaveUp]).toEqual(['unfit', false]);
    expect(looks).toBeLessThan(600);
  });

  test('grows with its size, although its members repel each other and each has its own labels', () => {
    const [small, large] = [50, 500].map((count) =>
      looksFor(count, inZone(Array(count).fill(8)), (n) => ({ ...ZONED, labels: { index: String(n) }, spec: apart })),
    );
    expect(new Set(large.outcome.assignments.map(({ node }) => node)).size).toBe(500);
    expect(large.looks).toBeLessThanOrEqual(small.looks * 11);
  });

  test('is bounded, and a search that reaches the bound says so', () => {
    // Any two members fit a node and no three do, which no sum shows.
    const { world, pods, outcome, looks } = looksFor(41, inZone(Array(20).fill(10)), (n) => ({
      ...ZONED,
      cpu: `${3400 + n}m`,
    }));
    expect(looks).toBeLessThan(THOROUGH / 10);
    expect(reasonOf(standingOf(pods[0], world.view), blockerOf(outcome))).toContain('the search reached its limit');
  });
});

describe('a failed search', () => {
  const near = { spec: { affinity: { podAffinity: requiredTerm({ app: 'db' }) } } };
  const finished = { status: { phase: 'Succeeded' } };
  const volumeClaim = (volumeName) =>
    slimVolumeClaim({ metadata: { namespace: 'test', name: 'data', uid: 'data' }, spec: { volumeName } });
  test.each<[string, PodState, (world: World) => unknown, boolean]>([
    ['holds when a pod is placed', { cpu: 4 }, (w) => w.addPod('other', { node: 'a' }), true],
    [
      'holds when too little room comes free',
      { cpu: 4 },
      (w) => w.addPod('small', { node: 'a', cpu: 1, ...finished }),
      true,
    ],
    ['holds when a node joins that is too small', { cpu: 4 }, (w) => w.addNodes({ name: 'b', cpu: 2 }), true],
    ['ends when enough comes free', { cpu: 4 }, (w) => w.addPod('large', { node: 'a', cpu: 6, ...finished }), false],
    ['ends when a node joins that fits', { cpu: 4 }, (w) => w.addNodes({ name: 'b' }), false],
    ['holds when a pod is placed that its affinity does not select', near, (w) => w.addPod('web', { node: 'a' }), true],
    ['ends when one is placed that it does', near, (w) => w.addPod('db', { node: 'a', labels: { app: 'db' } }), false],
    [
      'ends when its volume claim changes',
      claiming('data'),
      (w) => w.cluster.volumeClaims.set(volumeClaim('v')),
      false,
    ],
    ['ends after five minutes in any case', { cpu: 4 }, (w) => (w.now += 301_000), false],
  ])('%s', (_title, state, change, holds) => {
    const world = new World().addNodes({ name: 'a', cpu: 8 });
    world.cluster.volumeClaims.set(volumeClaim(undefined));
    world.addPod('small', { node: 'a', cpu: 1 });
    world.addPod('large', { node: 'a', cpu: 6 });
    const unfit = planned(world, [world.addPod('waiter', state)]);
    change(world);
    expect(unfit.holds(world.view, world.now)).toBe(holds);
  });

  test('never holds once a new search would find a place', () => {
    const [node, job] = [fc.constantFrom('a', 'b'), fc.constantFrom('x', 'y', 'z')];
    const event = fc.record({
      kind: fc.constantFrom('create', 'assume', 'claim', 'claim', 'bind', 'finish', 'delete', 'release', 'slots'),
      node,
      job,
    });
    const happen = (world: World, { kind, node, job }) => {
      const { cluster } = world;
      const pod = cluster.pods.get(job);
      const waits = pod?.phase === 'Pending';
      if (kind === 'create' && !pod && !cluster.pods.lastSeen(job)) world.addPod(job, { gpus: 1 });
      if (kind === 'assume' && waits) cluster.assume(pod, cluster.nodeOf(job) ? undefined : node);
      if (kind === 'bind' && waits) world.addPod(job, { gpus: 1, node });
      if (kind === 'finish' && pod) world.addPod(job, { gpus: 1, node: pod.nodeName, ...finished });
      if (kind === 'delete' && pod) cluster.pods.remove(pod);
      if (kind === 'claim') world.claim(node, job);
      if (kind === 'release') world.claim(node);
      if (kind === 'slots') world.addNodes({ name: node, gpus: 2, labels: berth({ 'gpu-slots': waits ? '2' : '1' }) });
    };
    let held = 0;
    const property = fc.property(fc.array(event, { minLength: 20, maxLength: 30 }), (events) => {
      const world = new World().addNodes({ name: 'a', gpus: 2 }, { name: 'b', gpus: 2 });
      const waiter = world.addPod('waiter', { gpus: 1 });
      let last;
      for (const each of events) {
        happen(world, each);
        const fresh = planned(world, [waiter]);
        if (last?.kind !== 'unfit' || !last.holds(world.view, world.now)) last = fresh;
        else held++;
        expect(last.kind).toBe(fresh.kind);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
    expect(held).toBeGreaterThan(300);
  });
});

describe('a reason', () => {
  test.each<[PodState, string]>([
    [claiming('none'), 'the PersistentVolumeClaim none does not exist in namespace test'],
    [
      { spec: { resourceClaims: [{ name: 'gpu', resourceClaimName: 'none' }] } },
      'the ResourceClaim none does not exist',
    ],
    [
      { spec: { resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'none' }] } },
      'its ResourceClaim has not been made',
    ],
  ])('names the claim of a member with %j', (state, words) => {
    const world = new World().addNodes({ name: 'a' });
    const [first] = addGroup(world, [{}, state]);
    expect(whyWaiting(first, world.view)).toContain(`member-1, which goes with this pod, cannot be placed: ${words}`);
  });

  test('does not call a ResourceClaim missing where they cannot be read', () => {
    const world = new World().addNodes({ name: 'a' });
    world.cluster.resourceClaims.available = false;
    addGroup(world, [{}, { spec: { resourceClaims: [{ name: 'gpu', resourceClaimName: 'unseen' }] } }]);
    expect(world.filter('member-0')).toEqual(['a']);
  });

  test('is short, however many bad keys a pod has and however long they are', () => {
    const annotations = berth(
      Object.fromEntries(Array.from({ length: 3000 }, (_, n) => [`${'k'.repeat(200)}${n}`, ''])),
    );
    const world = new World();
    expect(world.addPod('pod', { annotations }).problems).toHaveLength(5);
    expect(world.filter('pod')).toHaveLength(800);
  });
});
