import { describe, expect, test } from '@jest/globals';
import { cooldownKeyOf, ledgers } from '../../src/cache/ledger.js';
import { slimNamespace } from '../../src/cache/objects.js';
import type { Mark } from '../../src/framework/actions.js';
import { finish } from '../../src/framework/work.js';
import { defragmentPlugin } from '../../src/plugins/defragment/plugin.js';
import { obstaclesOf } from '../../src/report/obstacles.js';
import { statusJson, statusOf } from '../../src/report/status.js';
import { describeAction, terminating } from '../support/findings.js';
import { begin, ENABLED, evictionsFor, mark, replica, scattered, waiter } from '../support/fragments.js';
import { berth, nodes, requiredTerm } from '../support/manifests.js';
import { record } from '../support/records.js';
import { World, type PodState } from '../support/world.js';

const victimsOf = (world: World, name?: string) =>
  evictionsFor(world, name).map(({ victims }) =>
    victims
      .map((pod) => pod.name)
      .sort()
      .join('+'),
  );
const adviceOf = (world: World) =>
  obstaclesOf(world.cluster.pods.get('big')!, world.view).find(({ code }) => code === 'defragment');
const endingOf = ({ view }: World, since = 0) => finish(defragmentPlugin.reconcilers[0].reconcileAll(view, since));
const remove = (world: World, ...names: string[]) =>
  names.forEach((name) => world.cluster.pods.remove(world.cluster.pods.get(name)!));
const ownedBy = (kind: string) => ({
  metadata: { ownerReferences: [{ apiVersion: 'v1', kind, name: 'web', uid: 'web', controller: true }] },
});
const withVolume = (volume: object) => ({ spec: { volumes: [{ name: 'data', ...volume }] } });

describe('which pods move', () => {
  test('two of six, for the fourth CPU', () => {
    expect(evictionsFor(scattered())).toMatchObject([
      { victims: [{ nodeName: 'n-1' }, { nodeName: 'n-1' }], why: 'it moves off node n-1 to make room for test/big' },
    ]);
  });

  test.each<[PodState, string]>([
    [{ spec: { schedulerName: 'default-scheduler' } }, 'another scheduler has it'],
    [{ metadata: { ownerReferences: [] } }, 'no ReplicaSet or StatefulSet would replace it'],
    [ownedBy('Workflow'), 'no ReplicaSet or StatefulSet would replace it'],
    [ownedBy('Job'), 'it belongs to a Job'],
    [{ ...ownedBy('StatefulSet'), status: {} }, 'its StatefulSet is not wholly Ready'],
    [withVolume({ emptyDir: {} }), 'it has local storage'],
    [withVolume({ hostPath: { path: '/data' } }), 'it has local storage'],
    [withVolume({ ephemeral: {} }), 'it has local storage'],
    [withVolume({ persistentVolumeClaim: { claimName: 'data' } }), 'it shares a volume with another pod on its node'],
    [{ spec: { resourceClaims: [{ name: 'nic', resourceClaimName: 'nic' }] } }, 'it has a ResourceClaim'],
    [{ spec: { priority: 1 } }, 'it has a higher priority'],
    [{ labels: berth({ pair: 'p', role: 'server' }) }, 'it is a member of a pair'],
    [{ annotations: berth({ 'gang-size': '6' }) }, 'it is a member of a gang'],
    [{ labels: berth({ colocate: 'g' }) }, 'it is a member of a co-located group'],
    [{ annotations: berth({ 'no-evict': 'true' }) }, 'it is marked berth.scheduler/no-evict'],
    [{ annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }, 'it is marked karpenter.sh/do-not-disrupt'],
  ])('none with %j', (state, reason) => {
    const world = scattered(ENABLED, state);
    expect(victimsOf(world)).toEqual([]);
    expect(adviceOf(world)?.message).toBe(
      `Berth cannot make room by moving up to 20 pods. Why pods stay: ${reason} (6 pods)`,
    );
  });

  test('and nothing is said of moves to a pod that fits no empty node', () => {
    const world = scattered();
    world.addPod('big', waiter({ cpu: 999 }));
    expect(adviceOf(world)).toBeUndefined();
  });

  test('none that another pod is required to stay near', () => {
    const world = scattered();
    const spec = { affinity: { podAffinity: requiredTerm({ app: 'web' }) } };
    world.addPod('follower', { node: 'n-1', spec, annotations: berth({ 'required-during-execution': 'true' }) });
    expect(adviceOf(world)?.message).toContain('other pods are required to stay near it (6 pods)');
  });

  test('not the last Ready replicas, even if each alone could go', () => {
    const world = scattered();
    for (const n of [3, 4, 5, 6]) world.addPod(`web-${n}`, replica('web', `n-${Math.ceil(n / 2)}`, { status: {} }));
    expect(victimsOf(world)).toEqual(['web-3+web-4']);
  });

  test('none whose replacement fits nowhere else', () => {
    const world = scattered(ENABLED, { container: { ports: [{ containerPort: 80, hostPort: 80 }] } });
    expect(victimsOf(world)).toEqual([]);
  });

  test('none of a workload that is cooling down', () => {
    const world = scattered();
    const cooldowns = { [cooldownKeyOf(world.cluster.pods.get('web-1')!)]: world.now + 1000 };
    const annotations = record('ledger', { recent: [], rounds: {}, cooldowns });
    ledgers(world.cluster).set(ledgers.slim({ metadata: { name: 'berth-evictions', annotations } } as never)!);
    expect(victimsOf(world)).toEqual([]);
    world.now += 1000;
    expect(victimsOf(world)).toEqual(['web-1+web-2']);
  });

  test('later choices get round a budget: one pod of each workload, or other workloads', () => {
    const world = new World(ENABLED).addNodes(nodes('n', 3, { cpu: 4 }));
    for (const [index, app] of ['a', 'a', 'a', 'b', 'b', 'c'].entries())
      world.addPod(`${app}${index}`, replica(app, `n-${(index >> 1) + 1}`));
    world.addPod('c6', replica('c', 'n-1', { cpu: 0 }));
    world.addPod('big', waiter());
    expect(victimsOf(world)).toEqual(['a0+a1', 'a2+b3', 'b4+c5']);
  });
});

describe('which waiters are helped', () => {
  const findings = ({ view }: World) => finish(defragmentPlugin.eviction.finder.find(view));

  test('the first of each kind, once it has waited', () => {
    const world = scattered();
    world.addPod('twin', waiter({ age: 50 }));
    world.addPod('smaller', waiter({ cpu: 3, age: 10 }));
    const due = findings(world).map(({ pod, notBefore }) => [pod.name, (notBefore! - world.now) / 1000]);
    expect(due).toEqual([
      ['big', -39],
      ['smaller', 51],
    ]);
  });

  test('none while it is off, when explain names the moves', () => {
    const world = scattered({});
    expect(findings(world)).toEqual([]);
    expect(adviceOf(world)).toMatchObject({
      message: expect.stringMatching(
        /^Moving 2 pods would make room on node n-1: test\/web-2 to n-\d, test\/web-1 to n-\d$/,
      ),
      fix: expect.stringContaining('set defragment.enabled'),
    });
  });

  test('none that will fit when a terminating pod has gone', () => {
    const world = scattered().addNodes({ name: 'other', cpu: 4 });
    world.addPod('old', { cpu: 4, node: 'other', metadata: terminating(world) });
    expect(victimsOf(world)).toEqual([]);
  });

  test('none that must start with others', () => {
    const world = scattered();
    const gang = { labels: berth({ gang: 'g' }), annotations: berth({ 'gang-size': '2' }) };
    for (const name of ['big', 'partner']) world.addPod(name, waiter(gang));
    expect(victimsOf(world)).toEqual([]);
  });

  test('a gated one is first shown to kube-scheduler', () => {
    const world = scattered();
    world.addPod('big', waiter({ status: {}, spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } }));
    const { actions, evictions } = finish(findings(world)[0]!.remedy(world.view));
    expect([actions?.map(describeAction), evictions]).toEqual([['big ungate'], undefined]);
  });
});

describe('a plan under way', () => {
  /** web-1 and web-2 leave n-1, for n-2 and n-3. Each of those has room for one more pod besides. */
  function moving(evicted?: number): World {
    const world = scattered();
    begin(world, evicted);
    return world;
  }
  const filter = (world: World, state: PodState, offered?: string[]) =>
    world.filter(world.addPod('new', state).uid, offered);

  test("keeps the waiter's room and the replacements' from a newcomer, unless its priority is higher", () => {
    const world = moving();
    remove(world, 'web-1', 'web-2');
    expect(filter(world, { cpu: 1 })).toEqual(['n-2', 'n-3']);
    expect(filter(world, { cpu: 2 })).toContain('a node that is not kept while pods are moved');
    expect(filter(world, { cpu: 2, spec: { priority: 1 } })).toEqual(['n-1', 'n-2', 'n-3']);
    expect(world.filter('big', ['n-1'])).toEqual(['n-1']);
  });

  test('keeps off a pod that takes no room but repels the waiter', () => {
    const world = scattered();
    const state = waiter({ labels: { app: 'big' } });
    mark(world, begin(world).record![0] as Mark, state);
    remove(world, 'web-1', 'web-2');
    expect(filter(world, {})).toContain('n-1');
    expect(filter(world, { spec: { affinity: { podAntiAffinity: requiredTerm({ app: 'big' }) } } })).not.toContain(
      'n-1',
    );
  });

  test('sends each replacement to its node, and never back', () => {
    const world = moving();
    const [one] = world.filter(world.addPod('web-7', replica('web')).uid);
    world.addPod('web-7', replica('web', one));
    const [other] = world.filter(world.addPod('web-8', replica('web')).uid);
    expect([one, other].sort()).toEqual(['n-2', 'n-3']);
    expect(world.filter('web-8', ['n-1'])).toContain('waiting for');
  });

  test('counts for nothing without its condition, which only Berth can write', () => {
    const world = scattered();
    mark(world, { ...(evictionsFor(world)[0]!.record![0] as Mark), conditions: [] });
    expect(filter(world, { cpu: 1 })).toEqual(['n-1', 'n-2', 'n-3']);
  });

  test('is finished after a restart, and no second one is made', () => {
    expect(evictionsFor(moving(1))).toMatchObject([{ victims: [{ name: 'web-1' }], cooldown: { resumed: true } }]);
    expect(victimsOf(moving(0))).toEqual(['web-1+web-2']);
    expect(victimsOf(moving())).toEqual([]);
  });

  test('is not finished if the waiter fits elsewhere by now', () => {
    expect(victimsOf(moving(0).addNodes({ name: 'new', cpu: 4 }))).toEqual([]);
  });

  test("keeps a moved replica's place under its namespace's cap", () => {
    const world = new World(ENABLED).addNodes({ name: 'large', gpus: 8 }, nodes('small', 3, { gpus: 1 }));
    const labels = berth({ 'gpu-max-slots': '2' });
    world.cluster.namespaces.set(slimNamespace({ metadata: { name: 'test', uid: 'test', labels } }));
    for (const node of ['large', 'small-1']) world.addPod(`on-${node}`, replica('model', node, { gpus: 1 }));
    world.addPod('batch', { gpus: 1, age: 500 });
    const state = waiter({ cpu: 1, gpus: 4, metadata: { namespace: 'other' } });
    world.addPod('big', state);
    mark(world, evictionsFor(world)[0]!.record![0] as Mark, state);
    remove(world, 'on-large');
    world.addPod('again', replica('model', undefined, { gpus: 1 }));
    expect(world.filter('batch')).toContain('waiting for');
    expect(world.filter('again')).toEqual([expect.stringMatching(/^small-/)]);
  });

  test('is not finished if the replacement has lost its room meanwhile', () => {
    const world = moving(1);
    world.addPod('x', { cpu: 2, node: 'n-2' });
    world.addPod('y', { cpu: 1, node: 'n-3' });
    expect(victimsOf(world)).toEqual([]);
  });

  test("leaves a second waiter other nodes, and cools the first waiter's workload down", () => {
    const world = scattered();
    expect(begin(world).cooldown).toMatchObject({ ms: 3_600_000, also: [{ name: 'big' }] });
    world.addPod('second', waiter({ cpu: 3 }));
    expect(victimsOf(world, 'second')).toEqual([]);
    world.addNodes(nodes('m', 2, { cpu: 4 }));
    for (const node of ['m-1', 'm-2']) world.addPod(`api-${node}`, replica('api', node, { cpu: 2 }));
    expect(victimsOf(world, 'second')).toEqual(['api-m-1']);
  });

  test('shows in status, and ends when the waiter and the replacements have nodes', () => {
    const world = scattered();
    const written = begin(world).record![0] as Mark;
    const rows = () => statusJson(statusOf(world.view, { gaps: new Map(), namespace: 'test' }))['moves'];
    remove(world, 'web-1', 'web-2');
    mark(world, written, waiter({ node: 'n-1' }));
    world.addPod('web-7', replica('web', 'n-2'));
    expect(rows()).toMatchObject([{ name: 'big', node: 'n-1', moves: 2, done: 1 }]);
    expect(endingOf(world).actions).toEqual([]);
    world.addPod('web-8', replica('web', 'n-2'));
    expect(endingOf(world).actions).toMatchObject([{ conditions: [{ status: 'False', reason: 'Placed' }] }]);
  });

  test("is given up when another scheduler's pod takes the room, and the waiter then sits out a cooldown", () => {
    const world = moving();
    world.addPod('foreign', { cpu: 1, node: 'n-1', spec: { schedulerName: 'default-scheduler' } });
    const [erase] = endingOf(world).actions as Mark[];
    expect(erase!.done!().map(describeAction)[0]).toMatch(/RoomGivenUp.*would not fit there any more/);
    mark(world, erase!);
    expect(finish(defragmentPlugin.eviction.finder.find(world.view))[0]!.notBefore).toBe(world.now + 3_600_000);
    world.addPod('twin', waiter({ age: 90 }));
    expect(finish(defragmentPlugin.eviction.finder.find(world.view))[1]!.notBefore).toBeLessThan(world.now);
  });

  test('is given up when it takes too long, not counting the time that Berth was down', () => {
    const world = moving();
    remove(world, 'web-1', 'web-2');
    world.now += 3_600_000;
    const back = world.now;
    expect(endingOf(world, back)).toEqual({ actions: [], recheckAt: back + 120_000 });
    world.now += 120_000;
    expect(endingOf(world, back).actions).toMatchObject([{ conditions: [{ reason: 'GivenUp' }] }]);
  });
});
