// What a tenant's selectors can make Berth do, counted and not timed.
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { LabelIndex } from '../../src/cache/indexes.js';
import { Tally } from '../../src/cache/snapshot.js';
import { anchorCheck } from '../../src/fit/affinity.js';
import { podsNear } from '../../src/fit/matches.js';
import { spreadCheck } from '../../src/fit/spread.js';
import { plan, planQuickly, QUICK } from '../../src/planner/planner.js';
import { finish } from '../../src/framework/work.js';
import { findViolations } from '../../src/plugins/affinity/violations.js';
import { isKeptAhead } from '../../src/plugins/preemption/record.js';
import { roomPlugin } from '../../src/plugins/room/plugin.js';
import { startOf } from '../../src/report/no-estimate.js';
import { Lab } from '../support/lab.js';
import { berth, nodes } from '../support/manifests.js';
import { probed } from '../support/probe.js';
import { World } from '../support/world.js';

afterEach(() => void jest.restoreAllMocks());

const HOST = 'kubernetes.io/hostname';
const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const range = (count) => Array.from({ length: count }, (_, n) => n);

/** Nodes in two zones, each with the same number of pods. */
function start(count, podsEach = 0) {
  const { plugins, take } = probed();
  const fleet = range(count).map((n) => ({ name: `n-${n}`, labels: { zone: `z${n % 2}` } }));
  const world = new World({}, plugins).addNodes(fleet);
  for (const n of range(count * podsEach)) world.addPod(`bg-${n}`, { node: `n-${n % count}`, labels: { app: 'bg' } });
  return { world, take };
}

describe('an opted-in pod whose affinity selects every pod', () => {
  const labelSelector = { matchExpressions: [{ key: 'none', operator: 'DoesNotExist' }] };
  const greedy = (topologyKey) => ({
    annotations: berth({ 'required-during-execution': 'true' }),
    spec: { affinity: { podAffinity: { [REQUIRED]: [{ topologyKey, namespaceSelector: {}, labelSelector }] } } },
  });

  // Each pod that such a term is checked against costs one look at its namespace.
  test.each([
    ['Pending', undefined, 0],
    ['running', 'n-1', 10],
  ])('is cheap for other pods and for the evictor when it is %s', (_name, node, reads) => {
    const { world } = start(50, 4);
    world.addPod('greedy', { ...greedy('zone'), node });
    world.addPod('other');
    const read = jest.spyOn(world.cluster.namespaces, 'get');
    expect(world.filter('other')).toHaveLength(50);
    expect(finish(findViolations(world.view))).toEqual([]);
    expect(read.mock.calls.length).toBeLessThanOrEqual(reads);
  });

  test('has a domain without an anchor read once, and no other', () => {
    const { world } = start(50, 4);
    const [a, b] = ['a', 'b'].map((name) => world.addPod(name, { ...greedy(HOST), node: 'n-1' }));
    const counts = jest.fn(() => false);
    const anchored = anchorCheck(a, world.view, counts);
    const node = world.cluster.nodes.get('n-1')!;
    expect([anchored(node, a), anchored(node, b), counts.mock.calls.length]).toEqual([false, false, 6]);
  });

  test('is planned without a count of all the pods', () => {
    const { world } = start(50, 4);
    const pod = world.addPod('greedy', greedy('zone'));
    const read = jest.spyOn(world.cluster.namespaces, 'get');
    expect(planQuickly([pod], world.view).kind).toBe('placement');
    expect(read.mock.calls.length).toBeLessThan(10);
  });

  test('follows the moves of pods that it has read, and of those that it has not', () => {
    const { world } = start(60, 2);
    const { view, cluster } = world;
    const pod = world.addPod('greedy', greedy(HOST));
    const anchored = anchorCheck(pod, view);
    const at = (...names) => names.map((name) => anchored(cluster.nodes.get(name)!, pod));
    expect(at('n-0')).toEqual([true]);
    for (const name of ['bg-0', 'bg-60', 'bg-1', 'bg-61']) view.forget(cluster.pods.get(name)!);
    expect(at('n-0', 'n-1')).toEqual([false, false]);
    view.assume(cluster.pods.get('bg-60')!, 'n-1');
    expect(at('n-0', 'n-1')).toEqual([false, true]);
  });

  test('is not its own anchor, but is that of its twin', () => {
    const { world } = start(1);
    const [a, b] = [world.addPod('a', { ...greedy(HOST), node: 'n-0' }), world.addPod('b', greedy(HOST))];
    const anchored = anchorCheck(a, world.view);
    expect([a, b, a].map((pod) => anchored(world.cluster.nodes.get('n-0')!, pod))).toEqual([false, true, false]);
  });
});

describe('topology spread', () => {
  const spreading = (app, topologyKey = HOST) => ({
    topologySpreadConstraints: [
      { maxSkew: 2, topologyKey, whenUnsatisfiable: 'DoNotSchedule', labelSelector: { matchLabels: { app } } },
    ],
  });
  const addGroup = (world, app) => {
    for (const name of ['a', 'b']) world.addPod(name, { labels: berth({ colocate: 'g' }), spec: spreading(app) });
  };

  test('leaves a cheap group its whole choice, and has the domains counted once', () => {
    const { world, take } = start(300);
    addGroup(world, 'none');
    expect(world.filter('a')).toHaveLength(200);
    expect(take().asks).toBeLessThan(10);
    const scans = jest.spyOn(world.cluster.nodes, 'values');
    expect(world.filter('a')).toHaveLength(200);
    expect(scans).not.toHaveBeenCalled();
  });

  test('leaves a costly group the choice that one budget pays for', () => {
    const { world } = start(300, 5);
    addGroup(world, 'bg');
    const tallied = jest.spyOn(Tally.prototype, 'add');
    expect(world.filter('a')).toContain('n-0');
    expect(tallied.mock.calls.length).toBeLessThan(QUICK + 3 * 1500);
  });

  test('counts the domains again when a node comes or goes', () => {
    const { world } = start(2, 2);
    const pod = world.addPod('p', { labels: { app: 'bg' }, spec: spreading('bg', 'zone') });
    const fits = () => spreadCheck(pod, world.view)(world.view.nodeInfo('n-0')!) === undefined;
    expect(fits()).toBe(true);
    world.addNodes({ name: 'empty', labels: { zone: 'new' } });
    expect(fits()).toBe(false);
    world.cluster.nodes.remove(world.cluster.nodes.get('empty')!);
    expect(fits()).toBe(true);
  });
});

describe('a pod with large selectors', () => {
  const terms = range(2000).map((n) => ({ matchExpressions: [{ key: HOST, operator: 'In', values: [`x-${n}`] }] }));
  const required = { [REQUIRED]: { nodeSelectorTerms: terms } };
  const preferred = {
    preferredDuringSchedulingIgnoredDuringExecution: terms.map((preference) => ({ weight: 1, preference })),
  };

  test.each([
    ['required', required],
    ['preferred', preferred],
  ])('of 2,000 %s terms ends a quick search, and is placed by one that pauses often', (_name, nodeAffinity) => {
    const world = start(300).world.addNodes(nodes('x', 1));
    const pod = world.addPod('heavy', { spec: { affinity: { nodeAffinity } } });
    expect(planQuickly([pod], world.view, { shortlist: 100 })).toMatchObject({ kind: 'unfit', gaveUp: true });
    const search = plan([pod], world.view, { shortlist: 100 });
    let [pauses, step] = [0, search.next()];
    for (; !step.done; step = search.next()) pauses++;
    expect(step.value).toMatchObject({ assignments: [{ node: 'x-1' }] });
    expect(pauses).toBeGreaterThan(100);
  });

  test('gets few looks in a quick search, and a look at every node in the background', () => {
    const { world, take } = start(300);
    // So large that 300 looks are more steps than a background search has.
    const nodeSelector = { [HOST]: 'n-299' };
    const tolerations = [{ key: 'k'.repeat(4_000_000), operator: 'Exists' }];
    const pod = world.addPod('heavy', { spec: { nodeSelector, tolerations } });
    expect(planQuickly([pod], world.view).kind).toBe('unfit');
    expect(take().looks).toBeLessThan(10);
    expect(finish(plan([pod], world.view))).toMatchObject({ assignments: [{ node: 'n-299' }] });
  });
});

describe('label indexes', () => {
  test('are built for only a few keys of a selector', () => {
    const { world } = start(1);
    const matchLabels = Object.fromEntries(range(70).map((n) => [`k${n}`, 'v']));
    for (const n of range(150)) world.addPod(`p-${n}`, { labels: matchLabels });
    const asked = jest.spyOn(world.cluster.byLabel, 'get');
    expect([...podsNear({ matchLabels }, undefined, world.cluster).values()]).toHaveLength(150);
    expect(asked).toHaveBeenCalledTimes(3);
  });

  test('that are in use outlast any number of others', () => {
    const all = jest.fn(() => ['object']);
    const index = new LabelIndex(all, () => 'v');
    for (const n of range(200)) for (const key of ['used', `k${n}`]) index.get(key, 'v');
    expect(all).toHaveBeenCalledTimes(201);
  });
});

test.each([
  ['a node', 'n-400', 'placement'],
  ['a node that does not exist', 'absent', 'unfit'],
])('a pod that selects %s costs no look at the others', (_name, on, kind) => {
  const { world, take } = start(500);
  expect(finish(plan([world.addPod('choosy', { on })], world.view)).kind).toBe(kind);
  expect(take().looks).toBeLessThan(3);
});

test('a job for a small pool costs no look at its nodes that have no free slot', () => {
  const { world, take } = start(200);
  world.addNodes(nodes('gpu', 50, { gpus: 8, labels: { pool: 'small' } }));
  for (const n of range(49)) world.addPod(`holder-${n}`, { gpus: 1, node: `gpu-${n + 1}` });
  const nodeSelector = { 'kubernetes.io/os': 'linux', pool: 'small' };
  const outcome = finish(plan([world.addPod('job', { gpus: 1, spec: { nodeSelector } })], world.view));
  expect(outcome.assignments.map(({ node }) => node)).toEqual(['gpu-50']);
  expect(take().looks).toBeLessThan(3);
});

test('the queue is played forward once, however many waiters ask why they have no estimate', () => {
  const { plugins, take } = probed();
  const world = new World({}, plugins).addNodes({ name: 'gpu', gpus: 1 });
  world.addPod('holder', { gpus: 1, node: 'gpu', spec: { activeDeadlineSeconds: 60 } });
  const waiters = range(20).map((n) => world.addPod(`waiter-${n}`, { gpus: 1, age: 99 - n }));
  const { view } = world;
  const why = (pod) => startOf(pod, view, new Map()).noEstimate?.message;
  expect(why(waiters[1])).toBe('No deadline or earlier run tells the end of test/waiter-0');
  expect(take().asks).toBeGreaterThan(0);
  for (const pod of waiters.slice(2)) expect(why(pod)).toContain('test/waiter-1');
  expect(take().asks).toBe(0);
});

test('keeping lent room for one more job costs no new search for those that have theirs', () => {
  const lab = new Lab(4, { owner: { 'gpu-guarantee': '32' } });
  for (let count = 0; count < 32; count++) lab.submit('guest', 1);
  lab.pass(1);
  for (let count = 0; count < 14; count++) lab.submit('owner', 2);
  const asks = jest.spyOn(roomPlugin, 'preFilter');
  lab.pass(1);

  expect(lab.cluster.waiting.items.filter(isKeptAhead)).toHaveLength(14);
  expect(asks.mock.calls.length).toBeLessThan(750);
});
