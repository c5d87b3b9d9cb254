import { describe, expect, test } from '@jest/globals';
import { record } from '../support/records.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';
import { findingsOf, ofDeployment, reconciled, terminating } from '../support/findings.js';
import { berth } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const CORDONED = { taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' as const }] };
const NO_EVICT = { annotations: berth({ 'no-evict': 'true' }) };
const movingTo = (domain: string) => ({ annotations: record('move', { domain, sequence: 1 }) });

function member(app: string, state: PodState = {}, revision?: string): PodState {
  return ofDeployment(app, { cpu: 1, ...state, labels: berth({ colocate: 'shop' }) }, revision);
}

/** Each member is of the Deployment of its own name. */
function cluster(nodes: Record<string, Omit<NodeOptions, 'name'>>, members: Record<string, PodState>): World {
  const world = new World().addNodes(Object.entries(nodes).map(([name, options]) => ({ ...options, name })));
  for (const [name, state] of Object.entries(members)) world.addPod(name, member(name, state));
  return world;
}

describe('web, among nodes with 1, 2 and 1 CPUs', () => {
  const nodes = { a: { cpu: 1, labels: { zone: 'x' } }, b: { cpu: 2 }, c: { cpu: 1, labels: { zone: 'x' } } };
  const sized = (size: string) => ({ annotations: berth({ 'colocate-size': size }) });
  const zoned = { annotations: berth({ 'colocate-topology-key': 'zone' }) };
  const gated = { spec: { schedulingGates: [{ name: 'example.com/gate' }] } };
  const idle = { cpu: 0, node: 'a' };
  test.each<[string, Record<string, PodState>, string[] | RegExp]>([
    ['takes the node with room for every member', { db: {} }, ['b']],
    ['takes none if there is no such node', { db: {}, cache: {} }, /room for all of group shop/],
    ['waits for colocate-size', { db: sized('3') }, /the 3 pods/],
    ['does not count a gated member', { db: { ...sized('2'), ...gated } }, /the 2 pods/],
    ['is not held up by a member with a bad key', { web: { cpu: 2 }, db: sized('many') }, ['b']],
    ['ignores colocate-size once the group is placed', { db: { ...idle, ...sized('3') } }, ['a']],
    ['joins the most members', { db: idle, x: { ...idle, node: 'c' }, y: { ...idle, node: 'c' } }, ['c']],
    ['joins the older of two', { db: idle, old: { ...idle, node: 'c', age: 9 } }, ['c']],
    ['follows a recorded move', { db: idle, cache: movingTo('b') }, ['b']],
    ['takes a zone with room for every member', { db: zoned }, ['a']],
    ['ignores a finished member', { web: { cpu: 2 }, db: { ...idle, status: { phase: 'Failed' } } }, ['b']],
    [
      'ignores a namesake in another namespace',
      { web: { cpu: 2 }, db: { ...idle, metadata: { namespace: 'x' } } },
      ['b'],
    ],
    [
      'keeps room for the others when a member is on a node that is gone',
      { db: {}, lost: { node: 'gone' }, cache: {} },
      /room for all/,
    ],
  ])('%s', (_title, members, expected) => {
    const world = cluster(nodes, { web: {}, ...members });
    // kube-scheduler offers only the nodes that the pod itself fits.
    const offered = members.web ? ['b'] : undefined;
    expect(world.filter('web', offered)).toEqual(
      expected instanceof RegExp ? expect.stringMatching(expected) : expected,
    );
  });
});

describe('repair', () => {
  const [onA, onB] = [{ node: 'a' }, { node: 'b' }];
  const refusal = (cause: string) => ({ evict: [], actions: expect.stringContaining(cause) });
  const target = (node: string) => expect.stringContaining(`"domain":"${node}"`);
  const preference = { matchExpressions: [{ key: 'fast', operator: 'Exists' }] };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] } };
  test.each<[string, Parameters<typeof cluster>[0], Record<string, PodState>, object | undefined]>([
    ['a cordon alone is no fault', { a: CORDONED, b: {} }, { web: onA, db: onA }, undefined],
    ['nor is a member that can return', { a: {}, b: {} }, { web: {}, db: onA }, undefined],
    [
      'nor one that waits for a terminating pod',
      { a: { cpu: 2 }, b: {} },
      { web: {}, db: onA, old: { ...onA, metadata: { deletionTimestamp: '2030-01-01T00:00:30Z' } } },
      undefined,
    ],
    [
      'one that cannot return moves the rest to a node for all',
      { a: CORDONED, b: { cpu: 2 }, c: { cpu: 3 } },
      { web: {}, db: onA, cache: onA },
      { reason: 'group-move', evict: ['cache+db'], record: target('c') },
    ],
    [
      'no move counts on the room of a pod that is stuck terminating',
      { a: CORDONED, b: { cpu: 2 } },
      { web: {}, db: onA, old: { ...onB, metadata: { deletionTimestamp: '2029-12-31T00:00:00Z' } } },
      refusal('no node fits the whole group'),
    ],
    ['a move spares GPU nodes', { a: CORDONED, b: { gpus: 1 }, c: {} }, { web: {}, db: onA }, { record: target('c') }],
    [
      "a move follows a member's preferred node affinity",
      { a: CORDONED, b: {}, c: { labels: { fast: '' } } },
      { web: {}, db: { ...onA, spec: { affinity } } },
      { record: target('c') },
    ],
    [
      'a recorded target is kept',
      { a: CORDONED, b: {}, c: {} },
      { web: movingTo('c'), db: onA },
      { evict: ['db'], record: '' },
    ],
    [
      'unless it has become unusable',
      { a: CORDONED, b: {}, c: CORDONED },
      { web: movingTo('c'), db: onA },
      { record: expect.stringContaining('"domain":"b","sequence":2') },
    ],
    ['no node fits all', { a: CORDONED, b: { cpu: 1 } }, { web: {}, db: onA }, refusal('no node fits the whole group')],
    [
      'a member is pinned',
      { a: CORDONED, b: {} },
      { web: {}, db: { ...onA, ...NO_EVICT } },
      refusal('db cannot be evicted'),
    ],
    [
      'a split costs the fewest evictions',
      { a: {}, b: {} },
      { web: onA, db: onB, cache: onB },
      { reason: 'group-split', evict: ['web'] },
    ],
    [
      'the many go to a pinned one',
      { a: {}, b: {} },
      { web: { ...onA, ...NO_EVICT }, db: onB, cache: onB },
      { evict: ['cache+db'] },
    ],
    ['or to the one with room', { a: {}, b: { cpu: 2 } }, { web: onA, db: onB, cache: onB }, { evict: ['cache+db'] }],
    [
      'but not to one with a bad key',
      { a: {}, b: {} },
      { web: { ...onA, annotations: berth({ 'colocate-size': 'two' }) }, db: onB },
      refusal('web cannot be evicted: it has a bad Berth key'),
    ],
    [
      'a member that fits nowhere does not keep the others apart',
      { a: {}, b: {} },
      { web: onA, db: onB, cache: onB, huge: { cpu: 64 } },
      { evict: ['web'] },
    ],
    [
      'on the way to a third node, those that go later are dry-run too',
      { a: { cpu: 1 }, b: { cpu: 2 }, c: {} },
      { web: onA, db: onB, cache: onB },
      { evict: ['web'], later: ['cache', 'db'] },
    ],
  ])('%s', (_title, nodes, members, expected) => {
    expect(findingsOf(cluster(nodes, members))).toMatchObject(expected ? [expected] : []);
  });

  test.each<[string, Record<string, PodState>, string]>([
    ['stays while its carrier waits', { web: movingTo('b') }, ''],
    ['stays while a member is outside', { web: { ...onB, ...movingTo('b') }, db: onA }, ''],
    ['is erased when all have arrived', { web: { ...onB, ...movingTo('b') }, db: onB }, 'web null'],
  ])("a move's record %s", (_title, members, expected) => {
    expect(reconciled(cluster({ a: {}, b: {} }, members), 'group-moves', 'web')).toBe(expected);
  });
});

describe('a rollout', () => {
  test('does not move the group for a surge pod, which names the remedy', () => {
    const world = cluster({ a: { cpu: 2 }, b: {} }, { web: { node: 'a' }, db: { node: 'a' } });
    world.addPod('surge', member('web', {}, 'v2'));
    expect(findingsOf(world)).toEqual([]);
    expect(world.filter('surge', ['b'])).toContain('maxSurge: 0');
  });

  test.each<[string, PodState, string, boolean]>([
    ['that replaces every member at once waits for their room, and records where', {}, 'v2', true],
    ['does not wait for room that will not be enough', { cpu: 2 }, 'v2', false],
    ['is not what replaces a deleted pod of the same revision', {}, 'v1', false],
  ])('%s', (_title, state, revision, stays) => {
    const world = cluster({ a: { cpu: 2 }, b: {} }, {});
    for (const app of ['web', 'db']) {
      world.addPod(`old-${app}`, member(app, { node: 'a', metadata: terminating(world) }));
      world.addPod(app, member(app, state, revision));
    }
    expect(world.filter('web', ['b'])).toEqual(stays ? expect.stringContaining('on node a') : ['b']);
    expect(reconciled(world, 'group-moves', 'web')).toMatch(stays ? /"domain":"a"/ : /^$/);
  });
});
