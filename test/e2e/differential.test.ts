// Berth's model of kube-scheduler's filters against the real ones. A stand-in extender is told which nodes passed.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { misfitOf } from '../../src/fit/fit.js';
import type { RawNode, RawPod } from '../../src/api/manifest.js';
import { slimNamespace } from '../../src/cache/objects.js';
import { widened } from '../../src/fit/namespaces.js';
import { conditionOf, hasEnded, pod, requiredTerm, until, useCluster } from '../support/harness.js';
import { MINOR } from '../support/minor.js';
import { RandomManifests, RUNTIME_CLASS } from '../support/random-manifests.js';
import { World } from '../support/world.js';

const SEEDS = process.env.BERTH_SEEDS?.split(',').map(Number) ?? [1, 2, 3];
/** Below 100, so that kube-scheduler looks at them all. */
const NODES = 24;
const RESIDENTS = 40;
const PROBES = 200;
const REASONS = [
  'fits',
  'cordoned',
  'untolerated taint',
  'node selector or affinity not met',
  'too many pods',
  'not enough cpu',
  'not enough memory',
  'not enough example.com/widget',
  'host port in use',
  'pod affinity not met',
  'pod anti-affinity not met',
  "another pod's anti-affinity not met",
  'topology spread not met',
];

/** The nodes that passed the built-in filters, by the pod's UID. The pod is refused, so the cluster stays as it is. */
const passed = new Map<string | undefined, string[]>();
const recorder = createServer((request, response) => {
  void json(request).then((body) => {
    const { Pod, NodeNames } = body as { Pod: RawPod; NodeNames: string[] };
    passed.set(Pod.metadata.uid, NodeNames);
    response.end(JSON.stringify({ NodeNames: [] }));
  });
});
beforeAll(() => once(recorder.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => recorder.close().closeAllConnections());

const c = useCluster({
  berth: false,
  stockScheduler: {
    edit: (settings) => {
      const urlPrefix = `http://127.0.0.1:${(recorder.address() as AddressInfo).port}`;
      Object.assign(settings, { extenders: [{ urlPrefix, filterVerb: 'filter', nodeCacheCapable: true }] });
    },
  },
});

async function populate(random: RandomManifests): Promise<void> {
  const nodes = Array.from({ length: NODES }, (_, index) => random.node(`node-${index}`));
  await Promise.all([c.create(RUNTIME_CLASS), c.addNodes(nodes)]);
  // A control plane gives a cordoned node its taint as well.
  const taints = [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }];
  await c.patch('Node', 'node-0', { spec: { unschedulable: true, taints } });
  const residents = await c.createAll(
    Array.from({ length: RESIDENTS }, (_, index) => random.pod(`resident-${index}`, random.pick(nodes).name)),
  );
  const named = (index: number) => residents.find(({ metadata }) => metadata.name === `resident-${index}`)!.metadata;
  const current = (index: number) => c.allPods().find(({ metadata }) => metadata.uid === named(index).uid)!;
  await until('the residents run', () => residents.every((_, index) => current(index).status.phase === 'Running'));
  for (const index of [0, 1, 2]) await c.kubelet.finish(current(index));
  for (const index of [3, 4, 5]) await c.plane.admin.delete({ kind: 'Pod', ...named(index) });
  await until('three have finished', () => [0, 1, 2].every((index) => hasEnded(current(index))));

  // Some are being resized: up or down, and either under way or never to be granted.
  // Before 1.33 no kubelet reports that, and kube-scheduler does not read it.
  const resizing = Array.from({ length: MINOR >= 33 ? 18 : 0 }, async (_, index) => {
    const { spec, status } = current(index + 6);
    const size = { cpu: `${(index % 3) * 700 + 100}m` };
    const containerStatuses = status.containerStatuses?.map((each) => ({
      ...each,
      resources: {
        requests: { ...spec.containers.find(({ name }) => name === each.name)?.resources?.requests, ...size },
      },
    }));
    const conditions = index % 2 ? [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }] : undefined;
    await c.plane.admin.patch(
      { kind: 'Pod', ...named(index + 6) },
      { status: { containerStatuses, conditions } },
      'status',
    );
  });
  await Promise.all(resizing);

  // Watches keep their order, so a kube-scheduler that knows the last node and the last pod knows them all.
  await c.addNodes({ name: 'last' });
  await c.create(pod('last', { labels: { last: 'true' }, spec: { nodeName: 'last' } }));
  const affinity = { podAffinity: requiredTerm({ last: 'true' }) };
  const sentinel = await c.create(pod('sentinel', { spec: { schedulerName: 'default-scheduler', affinity } }));
  await until('kube-scheduler has caught up', () => passed.has(sentinel.metadata.uid));
}

async function readWorld(): Promise<World> {
  const world = new World();
  for (const raw of await c.list('Namespace')) world.cluster.namespaces.set(slimNamespace(raw));
  for (const raw of await c.list<RawNode>('Node')) world.cluster.nodes.set(world.slimmer.node(raw));
  for (const raw of c.allPods()) world.cluster.pods.set(world.slimmer.pod(raw));
  return world;
}

test.each(SEEDS)('Berth and kube-scheduler agree on every node for every random pod, with seed %i', async (seed) => {
  const namespaces = [c.namespace, await c.addNamespace({ team: 'a' }), await c.addNamespace({ team: 'b' })];
  const random = new RandomManifests(seed, namespaces);
  await populate(random);
  const probes = await c.createAll(Array.from({ length: PROBES }, (_, index) => random.pod(`probe-${index}`)));
  await until('every probe was tried', () =>
    c.allPods().every((live) => live.spec.nodeName || conditionOf(live, 'PodScheduled')?.reason === 'Unschedulable'),
  );

  const { cluster, view } = await readWorld();

  const seen = new Set<string>();
  const disagreements = new Map<string | undefined, string>();
  for (const probe of probes) {
    const slim = cluster.pods.get(probe.metadata.uid!)!;
    const misfit = misfitOf((MINOR >= 34 && widened(slim)) || slim, view);
    for (const info of cluster.nodeInfos.values()) {
      const verdict = misfit(info)?.reason ?? 'fits';
      seen.add(verdict);
      const fits = passed.get(probe.metadata.uid)?.includes(info.name) ?? false;
      if (fits === (verdict === 'fits')) continue;
      disagreements.set(
        slim.name,
        `only Berth says "${verdict}" of ${slim.name} on ${info.name}: ${JSON.stringify(slim.needs)}`,
      );
    }
  }
  expect([...disagreements.values()]).toEqual([]);
  // Agreement on a filter that never refused anything would show nothing.
  expect([...seen].sort()).toEqual([...REASONS].sort());
});
