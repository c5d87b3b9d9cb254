import { describe, expect, test } from '@jest/globals';
import { startCluster } from '../support/cluster.js';
import {
  berth,
  deployment,
  disruptionBudget,
  nodes,
  pod,
  requiredTerm,
  statefulSet,
  throughout,
  until,
  useCluster,
  type LivePod,
  type PodOptions,
} from '../support/harness.js';
import { MINOR } from '../support/minor.js';
import { nameOf, nodeOf, play, type Scene } from '../support/scenes.js';

const GRACE_MS = 1000;
/** Long enough for an eviction, if one were coming. */
const QUIET_MS = 2 * GRACE_MS;
const ZONE = 'topology.kubernetes.io/zone';
const NO_SURGE = { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } };

function member(options: PodOptions = {}, keys: Record<string, string> = { 'colocate-size': '2' }): PodOptions {
  return {
    cpu: 1,
    ...options,
    labels: { ...berth({ colocate: 'shop' }), ...options.labels },
    annotations: { ...berth(keys), ...options.annotations },
  };
}

/** A pod that takes room on a node, without a scheduler. */
const ballast = (name: string, nodeName: string, cpu: number) => pod(name, { cpu, spec: { nodeName } });

async function startApps(s: Scene, options: PodOptions = {}, spec: Record<string, unknown> = {}) {
  const { schedulerName = 'berth' } = options.spec ?? {};
  const apart = (app: string) => ({ podAntiAffinity: requiredTerm({ app }) });
  const affinity = { ...apart('second-app'), podAffinity: requiredTerm({ app: 'first-app' }) };
  const annotations = berth({ 'required-during-execution': 'true' });
  await s.addNodes({}, {}, {}, {});
  await s.create(deployment('first-app', { ...options, spec: { schedulerName, affinity: apart('first-app') } }, spec));
  const first = await s.serving('first-app');
  await s.create(deployment('second-app', { annotations, spec: { schedulerName, affinity } }, spec));
  return { first, second: await s.serving('second-app') };
}

async function startShop(s: Scene, options: PodOptions = {}, spec: Record<string, unknown> = {}) {
  await s.create(deployment('web', member(options), spec), statefulSet('db', member(options)));
  const [web, db] = await Promise.all([s.serving('web'), s.serving('db')]);
  expect(nodeOf(web)).toBe(nodeOf(db));
  return { web, db, home: nodeOf(web) };
}

async function rollOut(s: Scene, ...old: LivePod[]): Promise<LivePod[]> {
  const apps = old.map(({ metadata }) => metadata.labels?.app ?? '');
  await s.kubectl('rollout', 'restart', ...apps.map((app) => `deployment/${app}`));
  return Promise.all(apps.map((app, index) => s.serving(app, old[index])));
}

describe('on a small cluster', () => {
  const c = useCluster({ config: { evictor: { grace: `${GRACE_MS}ms` } }, stockScheduler: true });

  test('required-during-execution keeps two Deployments on one node', () =>
    play(c, {
      'either pod returns to the other, in ten deletions out of ten': async (s) => {
        let { first, second } = await startApps(s);
        const home = nodeOf(first);
        // Makes the home the node that scoring likes least.
        await s.create(ballast('ballast', home, 6));
        for (let round = 0; round < 10; round++) {
          if (round % 5 === 4) {
            await s.delete('Pod', nameOf(second));
            second = await s.serving('second-app', second);
          } else {
            await s.delete('Pod', nameOf(first));
            first = await s.serving('first-app', first);
          }
          expect([nodeOf(first), nodeOf(second)]).toEqual([home, home]);
        }
        expect(await s.messages('Evicted')).toEqual([]);
      },

      "a replacement waits out its predecessor's grace period": async (s) => {
        const { first, second } = await startApps(s, { stopAfter: 5 });
        const deletedAt = Date.now();
        await s.delete('Pod', nameOf(first));
        await s.pending('first-app', 'beside the pods that depend on it');
        expect(nodeOf(await s.serving('first-app', first))).toBe(nodeOf(second));
        expect(Date.now() - deletedAt).toBeGreaterThanOrEqual(5000);
        expect(s.keeps(second)).toBe(true);
      },

      'second-app follows when first-app cannot return': async (s) => {
        const { first, second } = await startApps(s);
        await s.kubectl('drain', nodeOf(first), '--pod-selector', 'app=first-app');
        const moved = await s.serving('first-app', first);
        expect(nodeOf(moved)).not.toBe(nodeOf(first));
        expect(nodeOf(await s.serving('second-app', second))).toBe(nodeOf(moved));
        await s.event('Evicted', `meets the pod affinity of ${nameOf(second)}`);
      },

      'it follows under the default scheduler too': async (s) => {
        const { first, second } = await startApps(s, { stopAfter: 1, spec: { schedulerName: 'default-scheduler' } });
        await s.delete('Pod', nameOf(first));
        const moved = await s.serving('first-app', first);
        expect(nodeOf(moved)).not.toBe(nodeOf(first));
        expect(nodeOf(await s.serving('second-app', second))).toBe(nodeOf(moved));
      },

      'a blocked rolling update names its remedy, which unblocks it': async (s) => {
        const { first, second } = await startApps(s);
        await s.kubectl('rollout', 'restart', 'deployment/second-app');
        await s.event('RolloutBlocked', 'maxSurge: 0');
        expect(s.keeps(first, second)).toBe(true);
        await s.patch('Deployment', 'second-app', { spec: NO_SURGE });
        expect(nodeOf(await s.serving('second-app', second))).toBe(nodeOf(first));
      },

      'with maxSurge: 0 each rolls in place': async (s) => {
        const { first, second } = await startApps(s, { stopAfter: 1 }, NO_SURGE);
        const rolled = [...(await rollOut(s, first)), ...(await rollOut(s, second))];
        expect(rolled.map(nodeOf)).toEqual([nodeOf(first), nodeOf(first)]);
        expect([...(await s.messages('Evicted')), ...(await s.messages('RolloutBlocked'))]).toEqual([]);
      },
    }));

  async function afterInfeasibleResize(s: Scene): Promise<void> {
    const [node] = await s.addNodes({ cpu: 4 });
    await s.create(ballast('grower', node!, 1));
    const { status } = await s.serving('grower');
    const grower = { kind: 'Pod', namespace: s.namespace, name: 'grower' };
    const sized = (cpu: string) => ({ name: 'main', resources: { requests: { cpu } } });
    const containerStatuses = status.containerStatuses!.map((each) => ({ ...each, ...sized('1') }));
    await c.plane.admin.patch(grower, { status: { containerStatuses } }, 'status');
    await c.plane.admin.patch(grower, { spec: { containers: [sized('64')] } }, 'resize');
    const gang = { cpu: 1, labels: berth({ gang: 'crew' }), annotations: berth({ 'gang-size': '2' }) };
    await s.create(pod('a', gang), pod('b', gang));
    await s.pending('a', 'Insufficient cpu');
    const conditions = [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }];
    await c.plane.admin.patch(grower, { status: { conditions } }, 'status');
    await Promise.all([s.serving('a'), s.serving('b')]);
  }

  test('a group is placed whole, and stays in place', () =>
    play(c, {
      'colocate-size waits for every member, and takes the node with room for all': async (s) => {
        const [, , large] = await s.addNodes({ cpu: 4 }, { cpu: 4 }, { cpu: 16 });
        await s.create(ballast('ballast', large!, 10));
        const options = member({ cpu: 2 }, { 'colocate-size': '3' });
        await s.create(deployment('web', options, { replicas: 2 }));
        await s.pending('web', 'the 3 pods that colocate-size asks for');
        await s.create(statefulSet('db', options));
        const pods = [...(await s.allServing('web', 2)), await s.serving('db')];
        expect(pods.map(nodeOf)).toEqual([large, large, large]);
      },

      'none is bound while no node fits all': async (s) => {
        await s.addNodes({ cpu: 3 }, { cpu: 3 });
        await s.create(pod('a', member({ cpu: 2 })), pod('b', member({ cpu: 2 })));
        await Promise.all(['a', 'b'].map((name) => s.pending(name, 'room for all of group shop')));
        await throughout('neither is bound', () => [...s.live('a'), ...s.live('b')].every((p) => !nodeOf(p)));
        const [added] = await s.addNodes({ cpu: 4 });
        expect([nodeOf(await s.serving('a')), nodeOf(await s.serving('b'))]).toEqual([added, added]);
      },

      ...(MINOR >= 33 && { 'a gang has the room that a resize will never get': afterInfeasibleResize }),

      "the group's room is kept from pods that come between its members": async (s) => {
        const [only] = await s.addNodes({ cpu: 4 });
        const rivals = ['x', 'y', 'z'];
        await s.create(pod('a', member({ cpu: 2 })));
        await s.pending('a', 'colocate-size');
        await s.create(pod('b', member({ cpu: 2 })), ...rivals.map((name) => pod(name, { cpu: 2 })));
        expect([nodeOf(await s.serving('a')), nodeOf(await s.serving('b'))]).toEqual([only, only]);
        expect(rivals.flatMap((name) => s.live(name)).map(nodeOf)).toEqual(['', '', '']);
      },

      'a topology key spreads the group over one zone': async (s) => {
        const inZone = (zone: string) => ({ cpu: 3, labels: { [ZONE]: `${s.namespace}-${zone}` } });
        const [, ...wide] = await s.addNodes(inZone('a'), inZone('b'), inZone('b'));
        await s.addNodes({ cpu: 64 });
        const options = member({ cpu: 2 }, { 'colocate-size': '2', 'colocate-topology-key': ZONE });
        await s.create(deployment('web', options, { replicas: 2 }));
        expect((await s.allServing('web', 2)).map(nodeOf).sort()).toEqual(wide);
      },

      'a replaced member returns, and a cordon alone moves nothing': async (s) => {
        await s.addNodes({}, {}, {});
        const { web, db, home } = await startShop(s);
        await s.delete('Pod', nameOf(web));
        const newWeb = await s.serving('web', web);
        await s.delete('Pod', nameOf(db));
        const newDb = await s.serving('db', db);
        expect([nodeOf(newWeb), nodeOf(newDb)]).toEqual([home, home]);
        await s.cordon(home);
        await throughout('both stay', () => s.keeps(newWeb, newDb), QUIET_MS);
      },

      'rolling updates of one member and of all finish in place': async (s) => {
        await s.addNodes({}, {}, {});
        await s.create(deployment('web', member()), deployment('cache', member()));
        const [web, cache] = [await s.serving('web'), await s.serving('cache')];
        await s.kubectl('set', 'image', 'deployment/web', 'main=example.com/app:2');
        const newWeb = await s.serving('web', web);
        const all = await rollOut(s, newWeb, cache);
        expect([newWeb, ...all].map(nodeOf)).toEqual(Array(3).fill(nodeOf(web)));
        expect(await s.messages('Evicted')).toEqual([]);
      },

      'a rollout of all with no surge waits for its own room': async (s) => {
        const [home] = await s.addNodes({ cpu: 2 });
        const options = member({ stopAfter: 3 });
        await s.create(deployment('web', options, NO_SURGE), deployment('cache', options, NO_SURGE));
        const old = [await s.serving('web'), await s.serving('cache')];
        await s.addNodes({ cpu: 64 });
        expect((await rollOut(s, ...old)).map(nodeOf)).toEqual([home, home]);
      },

      'a surge pod that cannot join moves nothing, and names the remedy': async (s) => {
        await s.addNodes({ cpu: 2 });
        const { web, db, home } = await startShop(s);
        await s.addNodes({});
        await s.kubectl('rollout', 'restart', 'deployment/web');
        await s.pending('web', 'maxSurge: 0');
        await s.event('RolloutBlocked', 'maxSurge: 0');
        await throughout('both stay', () => s.keeps(web, db), QUIET_MS);
        await s.patch('Deployment', 'web', { spec: NO_SURGE });
        expect(nodeOf(await s.serving('web', web))).toBe(home);
        expect(s.keeps(db)).toBe(true);
      },

      'finished and terminating pods anchor nothing': async (s) => {
        const [old, other] = await s.addNodes({}, {});
        await s.create(pod('done', member({ on: old, seconds: 0 }, {})));
        await s.create(pod('leaving', member({ on: old, stopAfter: 20 }, {})));
        await s.serving('leaving');
        await s.until('done has finished', () => s.live('done').length === 0);
        await s.delete('Pod', 'leaving');
        await s.create(pod('new', member({ on: other }, {})));
        expect(nodeOf(await s.serving('new'))).toBe(other);
        expect(c.pods({}, s.namespace).map(nameOf)).toContain('leaving');
      },
    }));

  test('a group moves only when it has to, and can', async () => {
    await play(c, {
      'kubectl drain moves all of it': async (s) => {
        await s.addNodes({}, {}, {});
        const { web, db, home } = await startShop(s);
        await s.kubectl('drain', home);
        const moved = [await s.serving('web', web), await s.serving('db', db)].map(nodeOf);
        expect(moved[0]).not.toBe(home);
        expect(moved[1]).toBe(moved[0]);
      },

      'a member that cannot return takes the rest to a recorded target that fits them all': async (s) => {
        await s.addNodes({});
        const { web, db, home } = await startShop(s);
        const [, roomy] = await s.addNodes({ cpu: 1 }, { cpu: 2 });
        const targets = new Set<string>();
        c.onPod(({ metadata: { namespace, annotations } }) => {
          const move = namespace === s.namespace ? annotations?.['record.berth.scheduler/move'] : undefined;
          if (move) targets.add(JSON.parse(move).domain);
        });
        await s.kubectl('drain', home, '--pod-selector', 'app=web');
        expect([await s.serving('web', web), await s.serving('db', db)].map(nodeOf)).toEqual([roomy, roomy]);
        expect([...targets]).toEqual([roomy]);
        await s.until('the record is gone', () => !JSON.stringify(s.live('web')[0]?.metadata).includes('/move'));
      },

      'a new replica that finds no room moves the group': async (s) => {
        await s.addNodes({ cpu: 2 });
        const { db } = await startShop(s);
        const [roomy] = await s.addNodes({ cpu: 3 });
        await s.patch('Deployment', 'web', { spec: { replicas: 2 } });
        const pods = [await s.serving('db', db), ...(await s.allServing('web', 2))];
        expect(pods.map(nodeOf)).toEqual([roomy, roomy, roomy]);
      },

      'with no node for all, nothing is evicted and the pod says why': async (s) => {
        await s.addNodes({}, { cpu: 1 });
        const { web, db, home } = await startShop(s);
        await s.cordon(home);
        await s.delete('Pod', nameOf(web));
        await s.pending('web', `a place with group shop on node ${home}`);
        await s.event('CannotRepair', 'no node fits the whole group');
        expect(s.keeps(db)).toBe(true);
        await s.cordon(home, false);
        expect(nodeOf(await s.serving('web', web))).toBe(home);
      },

      'a volume limits where the group can go': async (s) => {
        const [home] = await s.addNodes({ labels: { disk: s.namespace } });
        const [name, storage, accessModes] = [s.namespace, { storage: '1Gi' }, ['ReadWriteOnce']];
        const matchExpressions = [{ key: 'disk', operator: 'In', values: [s.namespace] }];
        const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions }] } };
        await c.create({
          apiVersion: 'v1',
          kind: 'PersistentVolume',
          metadata: { name },
          spec: { capacity: storage, accessModes, local: { path: '/data' }, nodeAffinity },
        });
        // A claim whose volume the controller has not seen yet waits 15 s for its next sweep.
        await s.until('the volume is available', async () => {
          const volume = await c.get<{ status: { phase: string } }>('PersistentVolume', name);
          return volume?.status.phase === 'Available';
        });
        const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
        await s.create(
          {
            apiVersion: 'v1',
            kind: 'PersistentVolumeClaim',
            metadata: { name: 'data' },
            spec: { volumeName: name, storageClassName: '', accessModes, resources: { requests: storage } },
          },
          deployment('web', member()),
          statefulSet('db', member({ spec: { volumes } })),
        );
        const [web, db] = [await s.serving('web'), await s.serving('db')];
        await s.addNodes({ cpu: 64 });
        await s.cordon(home!);
        await s.delete('Pod', nameOf(web));
        await s.event('CannotRepair', 'no node fits the whole group');
        expect(s.keeps(db)).toBe(true);
        const [reachable] = await s.addNodes({ labels: { disk: s.namespace } });
        expect([await s.serving('db', db), await s.serving('web', web)].map(nodeOf)).toEqual([reachable, reachable]);
      },

      "one member's budget keeps every member in place": async (s) => {
        await s.addNodes({});
        const { web, db, home } = await startShop(s);
        await s.create(deployment('cache', member()), disruptionBudget('keep-db', { app: 'db' }));
        const cache = await s.serving('cache');
        const [other] = await s.addNodes({});
        await s.cordon(home);
        await s.delete('Pod', nameOf(web));
        await s.event('EvictionBlocked', 'keep-db');
        await throughout('both stay', () => s.keeps(db, cache));
        await s.delete('PodDisruptionBudget', 'keep-db');
        const moved = [await s.serving('db', db), await s.serving('cache', cache), await s.serving('web', web)];
        expect(moved.map(nodeOf)).toEqual([other, other, other]);
      },

      'a group that was split by hand is reunited with the fewest evictions': async (s) => {
        const [few] = await s.addNodes({});
        await s.create(deployment('db', { labels: berth({ colocate: 'other' }) }));
        const db = await s.serving('db');
        await s.cordon(few!);
        const [many] = await s.addNodes({});
        await s.create(deployment('web', member({}, {}), { replicas: 2 }));
        const web = await s.allServing('web', 2);
        await s.cordon(few!, false);
        await s.label('Pod', nameOf(db), berth({ colocate: 'shop' }));
        await s.event('Evicted', `group shop comes together on node ${many}`);
        await s.serving('db', db);
        expect(s.keeps(...web)).toBe(true);
        expect(await s.messages('Evicted')).toHaveLength(1);
      },
    });
    expect(await c.berth.metric('berth_evictions_total', { reason: 'group-split', result: 'evicted' })).toBe(1);
    expect(await c.berth.metric('berth_evictions_total', { reason: 'group-move', result: 'budget' })).toBe(1);
  });

  test('a move that a restart interrupts goes on to the same node', () =>
    play(c, {
      'a budget lets one replica go at a time': async (s) => {
        await s.addNodes({});
        const { web, db, home } = await startShop(s);
        await s.create(
          deployment('cache', member(), { replicas: 2 }),
          disruptionBudget('one', { app: 'cache' }, { minAvailable: 1 }),
        );
        await s.allServing('cache', 2);
        const [target] = await s.addNodes({ cpu: 4 });
        // No replacement becomes ready there, so the budget stays spent.
        await s.until('the kubelet knows the node', () => c.kubelet.hasNode(target!));
        c.kubelet.freeze(target!);
        await s.cordon(home);
        await s.delete('Pod', nameOf(web));
        await s.until('one replica has moved', () => s.live('cache').some((cache) => nodeOf(cache) === target));
        await s.addNodes({ cpu: 64 });
        await c.berth.restart();
        expect(s.live('cache').map(nodeOf).sort()).toEqual([home, target]);
        c.kubelet.thaw(target!);
        await s.until('both have moved', () => s.live('cache').every((cache) => nodeOf(cache) === target));
        const pods = [await s.serving('web', web), await s.serving('db', db), ...(await s.allServing('cache', 2))];
        expect(pods.map(nodeOf)).toEqual(Array(4).fill(target));
      },
    }));
});

// On a cluster of its own, since stopping one is quicker than deleting its nodes.
test('a group is placed, rejoined and moved among 2,000 nodes, of which kube-scheduler offers a sample', async () => {
  const c = await startCluster({ config: { evictor: { grace: '200ms' } }, nodes: nodes('small', 1998, { cpu: 1 }) });
  try {
    await c.addNodes(nodes('large', 2, { cpu: 2 }));
    const placed = (app: string, replaced?: LivePod) =>
      until(`${app} has a node`, () =>
        c.pods({ app }).find(({ metadata, spec }) => spec.nodeName && metadata.uid !== replaced?.metadata.uid),
      );
    await c.createAll([deployment('web', member()), statefulSet('db', member())]);
    let web = await placed('web');
    const db = await placed('db');
    const home = nodeOf(db);
    expect(home).toMatch(/^large/);
    for (let round = 0; round < 3; round++) {
      expect(nodeOf(web)).toBe(home);
      await c.delete('Pod', nameOf(web), { gracePeriodSeconds: 0 });
      web = await placed('web', web);
    }
    expect(nodeOf(web)).toBe(home);
    expect(c.pod('db-0')?.metadata.uid).toBe(db.metadata.uid);

    await c.patch('Node', home, { spec: { unschedulable: true } });
    await c.delete('Pod', nameOf(web), { gracePeriodSeconds: 0 });
    const other = home === 'large-1' ? 'large-2' : 'large-1';
    expect([await placed('web', web), await placed('db', db)].map(nodeOf)).toEqual([other, other]);
    expect(await c.berth.metric('berth_steers_total', { result: 'sent' })).toBeGreaterThan(0);
  } finally {
    await c.stop();
  }
});
