import { describe, expect, test } from '@jest/globals';
import { slimNamespace } from '../../src/cache/objects.js';
import { findingsOf, ofDeployment, reconciled, terminating, UNSCHEDULABLE } from '../support/findings.js';
import { berth, requiredTerm } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const HOST = 'kubernetes.io/hostname';
const ALL = ['a', 'b', 'c'];
const CORDONED = [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' as const }];

/** a and b are in one zone, and c is in none. */
function cluster(): World {
  const world = new World().addNodes(
    { name: 'a', labels: { zone: '1' } },
    { name: 'b', labels: { zone: '1' } },
    { name: 'c' },
  );
  world.cluster.namespaces.set(slimNamespace({ metadata: { name: 'other', uid: 'other', labels: { team: 'x' } } }));
  return world;
}

const required = (value: object) => ({ requiredDuringSchedulingIgnoredDuringExecution: value });
const apart = (app: string) => ({ podAntiAffinity: requiredTerm({ app }) });

function enforced(affinity: object, state: PodState = {}, mode = 'true'): PodState {
  const annotations = { ...berth({ 'required-during-execution': mode }), ...state.annotations };
  return { node: 'a', ...state, annotations, spec: { affinity, ...state.spec } };
}

const first = (state: PodState = {}, revision?: string) =>
  ofDeployment('first', { spec: { affinity: apart('first') }, ...state }, revision);
const second = (state: PodState = {}, mode?: string, revision?: string) =>
  ofDeployment(
    'second',
    enforced({ ...apart('second'), podAffinity: requiredTerm({ app: 'first' }) }, state, mode),
    revision,
  );

describe('a pod on node a with an affinity term', () => {
  const where = (operator: string, values?: string[]) => ({
    labelSelector: { matchExpressions: [{ key: 'app', operator, values }] },
  });
  const elsewhere = { metadata: { namespace: 'other' } };
  test.each<[string, object, PodState, boolean]>([
    ['is met on its node', {}, {}, true],
    ['is not met from another node', {}, { node: 'b' }, false],
    ['is met from its zone', { topologyKey: 'zone' }, { node: 'b' }, true],
    ['is not met from a node with no zone', { topologyKey: 'zone' }, { node: 'c' }, false],
    ['is not met by a finished pod', {}, { status: { phase: 'Succeeded' } }, false],
    ['is met by a terminating pod', {}, { metadata: { deletionTimestamp: '2030-01-01T00:00:30Z' } }, true],
    ['is not met by a pod with no node', {}, { node: undefined }, false],
    ['is met with In', where('In', ['web', 'db']), {}, true],
    ['is not met with NotIn', where('NotIn', ['db', 'self']), {}, false],
    ['is met with Exists', where('Exists'), {}, true],
    ['is not met with DoesNotExist', where('DoesNotExist'), {}, false],
    ['is never met without a selector', { labelSelector: undefined }, {}, false],
    ['is not met from another namespace', {}, elsewhere, false],
    ['is met from a listed namespace', { namespaces: ['other'] }, elsewhere, true],
    ['is not met from its own namespace, if that is not listed', { namespaces: ['other'] }, {}, false],
    ['is met from a selected namespace', { namespaceSelector: { matchLabels: { team: 'x' } } }, elsewhere, true],
    [
      'is not met from one that is not selected',
      { namespaceSelector: { matchLabels: { team: 'y' } } },
      elsewhere,
      false,
    ],
    ['is met from any namespace with an empty selector', { namespaceSelector: {} }, elsewhere, true],
    ['meets it itself while no other pod matches', where('In', ['self']), {}, true],
    ['does not once another pod matches elsewhere', where('In', ['self', 'db']), { node: 'b' }, false],
  ])('%s', (_title, term, anchor, met) => {
    const world = cluster();
    const podAffinity = required([{ topologyKey: HOST, labelSelector: { matchLabels: { app: 'db' } }, ...term }]);
    world.addPod('db', { node: 'a', labels: { app: 'db' }, ...anchor });
    world.addPod('self', ofDeployment('self', enforced({ podAffinity })));
    expect(findingsOf(world).map(({ reason }) => reason)).toEqual(met ? [] : ['pod-affinity']);
  });
});

describe('second, left behind by first', () => {
  test.each<[string, PodState, string, string | undefined]>([
    ['is evicted', {}, 'true', undefined],
    [
      "is evicted though it is another scheduler's",
      { spec: { schedulerName: 'default-scheduler' } },
      'true',
      undefined,
    ],
    ['stays if its replacement would not fit', { cpu: 5 }, 'true', 'no node could take its replacement'],
    ['is evicted all the same if strict', { cpu: 5 }, 'strict', undefined],
    ['stays with no controller', { metadata: { ownerReferences: [] } }, 'strict', 'no controller'],
    ['stays if marked', { annotations: berth({ 'no-evict': 'yes' }) }, 'strict', 'no-evict'],
    ['stays with a bad key', { annotations: berth({ 'no-evcit': 'true' }) }, 'strict', 'a bad Berth key'],
    ['stays if system-critical', { spec: { priority: 2e9 } }, 'strict', 'system-critical'],
  ])('%s', (_title, state, mode, obstacle) => {
    const world = cluster();
    world.addPod('first', first({ node: 'b', cpu: 4 }));
    world.addPod('second', second(state, mode));
    expect(findingsOf(world)).toMatchObject([
      obstacle ? { evict: [], actions: expect.stringContaining(obstacle) } : { evict: ['second'] },
    ]);
  });

  test('is ignored if it did not opt in', () => {
    const world = cluster();
    world.addPod('first', first({ node: 'b' }));
    world.addPod('second', second({}, 'false'));
    expect(findingsOf(world)).toEqual([]);
  });

  test('does not count on a place that an evicted pod needs', () => {
    const world = cluster();
    world.addPod('first', first({ node: 'b' }));
    world.addPod('evicted', second({ node: 'c', metadata: terminating(world) }));
    world.addPod('second', second({ age: 60 }));
    expect(findingsOf(world)).toMatchObject([{ pod: 'second', evict: [] }]);
  });

  test.each([undefined, 'b'])('does not wait for an evicted pod whose replacement exists, with the node %s', (node) => {
    const world = cluster();
    for (const name of ['b', 'c']) world.addPod(`first-${name}`, first({ node: name }));
    world.addNodes({ name: 'd' });
    world.addPod('evicted', second({ node: 'd', age: 60, metadata: terminating(world) }));
    world.addPod('replacement', second({ node }));
    world.addPod('second', second({ age: 60 }));
    expect(findingsOf(world)).toMatchObject([{ pod: 'second', evict: ['second'] }]);
  });
});

test('node affinity is checked against the labels that the node has now', () => {
  const world = cluster();
  const nodeSelectorTerms = [{ matchExpressions: [{ key: 'zone', operator: 'Lt', values: ['2'] }] }];
  world.addPod('app', ofDeployment('app', enforced({ nodeAffinity: required({ nodeSelectorTerms }) })));
  expect(findingsOf(world)).toEqual([]);
  world.addNodes({ name: 'a', labels: { zone: '2' } });
  expect(findingsOf(world)).toMatchObject([{ reason: 'node-affinity', evict: ['app'] }]);
});

test('of two pods in conflict the less important is first, and the other is at peace once that one terminates', () => {
  const world = cluster();
  const add = (name: string, state: PodState) => world.addPod(name, ofDeployment('app', enforced(apart('app'), state)));
  add('young', { spec: { priority: 1 } });
  add('old', { age: 60 });
  expect(findingsOf(world).map(({ pod }) => pod)).toEqual(['old', 'young']);
  add('old', { age: 60, metadata: terminating(world) });
  expect(findingsOf(world)).toEqual([]);
});

describe('a new pod of first', () => {
  test.each<[string, (world: World) => unknown, string[]]>([
    ['goes back to second', () => undefined, ['a']],
    ['waits for its predecessor', (w) => w.addPod('old', first({ node: 'a', metadata: terminating(w) })), ['a']],
    [
      'stops waiting for one that is overdue',
      (w) => w.addPod('old', first({ node: 'a', metadata: terminating(w, -11) })),
      ALL,
    ],
    ['is free if second has another anchor', (w) => w.addPod('peer', first({ node: 'a' })), ALL],
    ['is free if the node is cordoned', (w) => w.addNodes({ name: 'a', taints: CORDONED }), ALL],
    ['is free if the node is full', (w) => w.addPod('ballast', { node: 'a', cpu: 8 }), ALL],
    ['is free if second is terminating', (w) => w.addPod('second', second({ metadata: terminating(w) })), ALL],
    ['is free if second has a bad key', (w) => w.addPod('second', second({ annotations: berth({ typo: 'x' }) })), ALL],
  ])('%s', (_title, change, allowed) => {
    const world = cluster();
    world.addPod('second', second());
    world.addPod('new', first({ cpu: 1 }));
    change(world);
    expect(world.filter('new')).toEqual(allowed);
  });

  test('goes to a pod that meets its own term only until this one is placed', () => {
    const world = cluster();
    world.addPod('lone', enforced({ podAffinity: requiredTerm({ app: 'first' }) }, { labels: { app: 'first' } }));
    world.addPod('new', first({ spec: {} }));
    expect(world.filter('new')).toEqual(['a']);
  });

  test('that a rollout adds goes to second although the old one is still there', () => {
    const world = cluster();
    world.addPod('second', second());
    world.addPod('old', first({ node: 'a', spec: {} }));
    world.addPod('new', first({ spec: {} }, 'v2'));
    expect(world.filter('new')).toEqual(['a']);
  });
});

describe('a stuck pod of a new revision of second', () => {
  test.each<[string, (world: World) => unknown, boolean]>([
    ['is told of maxSurge when its old self is in the way', () => undefined, true],
    ['is not when something else is', (w) => w.addNodes({ name: 'a', taints: CORDONED }), false],
    [
      'is not when it waits only for a terminating replica',
      (w) => [
        w.addPod('first-2', first({ node: 'b' })),
        w.addPod('old-2', second({ node: 'b', metadata: terminating(w) })),
      ],
      false,
    ],
  ])('%s', (_title, change, told) => {
    const world = cluster();
    world.addPod('first', first({ node: 'a' }));
    world.addPod('old', second());
    world.addPod('new', second({ node: undefined, status: UNSCHEDULABLE }, 'true', 'v2'));
    change(world);
    expect(reconciled(world, 'blocked-rollouts', 'new')).toMatch(told ? /RolloutBlocked.*maxSurge: 0/ : /^$/);
  });
});

test.each([
  ['test', 'test/rival breaks'],
  ['other', 'A pod of another namespace breaks'],
])('a pod of namespace %s that breaks an anti-affinity is called "%s"', (namespace, words) => {
  const world = cluster();
  const term = { topologyKey: HOST, namespaceSelector: {}, labelSelector: { matchLabels: { app: 'rival' } } };
  world.addPod('own', enforced({ podAntiAffinity: required([term]) }));
  world.addPod('rival', { node: 'a', labels: { app: 'rival' }, metadata: { namespace } });
  expect(findingsOf(world)[0].actions).toContain(`${words} the anti-affinity of own on node a`);
});
