// Workloads that can never start, one after another, beside a stream of ordinary pods on 5,000 nodes.
import { setTimeout as sleep } from 'node:timers/promises';
import { plan } from '../../src/planner/planner.js';
import { finish } from '../../src/framework/work.js';
import { conditionOf } from '../../src/sandbox/pod-watch.js';
import { berth, nodes, pod, podTemplate, priorityClass, requiredTerm } from '../support/manifests.js';
import { until } from '../support/until.js';
import { World } from '../support/world.js';
import {
  berthSide,
  compare,
  createAll,
  LIMIT_MS,
  median,
  numbered,
  removePods,
  repeat,
  settle,
  watchBinds,
  type Case,
} from './stage.js';

const ZONE = 'topology.kubernetes.io/zone';
/** Three zones and 250 racks. Every other node has GPUs. */
export const MIXED_FLEET = nodes('node', 5000).map((node, n) => ({
  ...node,
  gpus: n % 2 ? 8 : undefined,
  labels: { [ZONE]: `zone-${n % 3}`, rack: `rack-${n % 250}` },
}));

const STREAM = { pods: 60, gapMs: 100 };
const SMALL = { cpu: '100m', memory: '128Mi' };
const ENFORCED = berth({ 'required-during-execution': 'true' });
const APART = { affinity: { podAntiAffinity: requiredTerm(berth({ colocate: 'g' })) } };

const member = (size: number, topologyKey?: string) => ({
  labels: berth({ colocate: 'g' }),
  annotations: berth({
    'colocate-size': String(size),
    ...(topologyKey ? { 'colocate-topology-key': topologyKey } : {}),
  }),
});
const many = (count: number, options: (n: number) => object) =>
  numbered(count, (name, n) => pod(`waiter-${name}`, options(n)));

/** Running pods whose node selector no node meets. Their owner is a kind that no controller here acts on. */
function violations(owner) {
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid, controller: true },
  ];
  return numbered(300, (name, n) => {
    const manifest = pod(`wrong-${name}`, {
      annotations: ENFORCED,
      spec: { nodeName: `node-${n + 1}`, nodeSelector: { disk: `kind-${n % 30}` } },
    });
    return { ...manifest, metadata: { ...manifest.metadata, ownerReferences } };
  });
}

/**
 * Each node of a pool of 1,000 has one pod that may move, and which fits no other node of that pool. So only a
 * search shows that no move helps. The pods' owner is of an API group that no controller here acts on.
 */
function fragmented() {
  const pool = { matchExpressions: [{ key: 'rack', operator: 'In', values: numbered(50, (_, n) => `rack-${n}`) }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [pool] } } };
  const replicas = MIXED_FLEET.filter((_, n) => n % 250 < 50).map(({ name: nodeName }, n) => {
    const manifest = pod(`replica-${n}`, { cpu: `${4100 + (n % 20)}m`, spec: { nodeName, affinity } });
    const owner = `owner-${n % 20}`;
    const ownerReferences = [
      { apiVersion: 'example.com/v1', kind: 'ReplicaSet', name: owner, uid: owner, controller: true },
    ];
    return { ...manifest, metadata: { ...manifest.metadata, ownerReferences } };
  });
  return { replicas, waiters: many(200, (n) => ({ cpu: `${6000 + n}m`, spec: { affinity } })) };
}

const WORKLOADS = {
  'a group of 300 that fits no node': () => many(300, () => ({ ...SMALL, ...member(300) })),
  async '100 clients whose server lacks its volume claim'(c) {
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }];
    await c.create(podTemplate('server', { spec: { volumes } }));
    return many(100, () => ({ annotations: berth({ 'server-template': 'server' }) }));
  },
  async '300 violations and 50 Pending pods'(c) {
    const owner = await c.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'owner' } });
    const near = (n) => ({ affinity: { podAffinity: requiredTerm({ app: `absent-${n}` }) } });
    return [...violations(owner), ...many(50, (n) => ({ annotations: ENFORCED, spec: near(n) }))];
  },
  '3,000 GPU waiters that fit no node': () => many(3000, () => ({ gpus: 16 })),
  '1,000 GPU waiters that each select another missing node': () => many(1000, (n) => ({ gpus: 1, on: `absent-${n}` })),
  async '1,000 gated GPU waiters of high priority that can evict nobody'(c) {
    await c.create(priorityClass('high', 1000));
    const spec = { priorityClassName: 'high', schedulingGates: [{ name: 'berth.scheduler/queue' }] };
    return many(1000, (n) => ({ gpus: 1, cpu: `${8001 + n}m`, spec }));
  },
  '200 two-pod groups that fit no node': () =>
    many(400, (n) => ({ cpu: 5, ...member(2), labels: berth({ colocate: `g-${n >> 1}` }) })),
  'a group of 21 that repel each other, for racks of 20': () =>
    many(21, () => ({ ...SMALL, ...member(21, 'rack'), spec: APART })),
  // Two members fit a node and three do not, which no sum shows.
  'a group of 41 that only a long search rules out': () =>
    many(41, (n) => ({ cpu: `${2700 + n}m`, ...member(41, 'rack') })),
  async '200 waiters of different sizes that no move can help'(c) {
    const { replicas, waiters } = fragmented();
    await createAll(c, replicas);
    return waiters;
  },
};

/** The median time from creation to binding. Every other pod is a GPU job. They are deleted only afterwards. */
async function timeToBind(c, round: number) {
  const created = new Map();
  const { times, stop } = watchBinds(c);
  for (const [n, name] of numbered(STREAM.pods, (id) => `other-${round}-${id}`).entries()) {
    created.set(name, performance.now());
    await Promise.all([createAll(c, [pod(name, { ...SMALL, gpus: n % 2 || undefined })]), sleep(STREAM.gapMs)]);
  }
  await until('all are bound', () => [...created.keys()].every((name) => times.has(name)), LIMIT_MS);
  stop();
  return median([...created].map(([name, at]) => times.get(name) - at));
}

export const stall: Case = async (c, { runs, nodeArgs }) => {
  c.kubelet.stop();
  const side = await berthSide(c, nodeArgs, { config: { defragment: { enabled: true, after: '1s' } } });
  await side.start();
  let round = 0;
  const stream = async () => {
    await settle(side);
    return timeToBind(c, round++);
  };
  // Each scrape gives the longest delay since the one before, on top of the 10 ms between samples.
  const longestBlock = async () => (await side.extender.metric('berth_nodejs_eventloop_lag_max_seconds')) * 1000;
  await stream();
  let before = await stream();
  const results = [];
  for (const [label, make] of Object.entries(WORKLOADS)) {
    if (!new RegExp(process.env.BERTH_WORKLOAD ?? '').test(label)) continue;

    await longestBlock();
    await createAll(c, await make(c));
    await until(
      'each was tried',
      () => c.pods().every((each) => each.spec.nodeName || conditionOf(each, 'PodScheduled')),
      LIMIT_MS,
    );
    const beside = await repeat(runs, stream);
    const block = await longestBlock();
    if (c.pods().some(({ metadata, spec }) => metadata.name.startsWith('waiter') && spec.nodeName))
      throw new Error('a waiter was placed');
    // Otherwise it would try every waiter again for each one that is deleted.
    await side.scheduler.kill();
    await removePods(c);
    await side.scheduler.start();
    await stream();
    const after = await stream();
    const pairs = beside.map((time) => [time, (before + after) / 2]);
    const worst = pairs.toSorted(([a], [b]) => b - a).slice(0, 1);
    before = after;
    results.push(
      compare(`time to bind beside ${label}, against none`, pairs, 'ms', 'at most', 1.5),
      compare('its worst run', worst, 'ms', 'at most', 3),
      {
        label: 'the longest block of the event loop',
        figures: `${Math.round(block)} ms`,
        target: 'at most 100 ms',
        met: block <= 100,
      },
    );
  }
  await side.stop();
  return [...results, ...planningTimes()];
};

/** In this process, with no control plane. 1,000 log 1,000 is 15 times 100 log 100. */
function planningTimes() {
  const kinds = {
    alike: () => SMALL,
    'each of another size': (n) => ({ cpu: `${100 + n}m` }),
    'repelling each other': (n) => ({
      ...SMALL,
      spec: APART,
      labels: { ...berth({ colocate: 'g' }), index: String(n) },
    }),
  };
  return Object.entries(kinds).map(([kind, options]) => {
    const timers = [1000, 100].map((size) => {
      const world = new World().addNodes(MIXED_FLEET);
      const pods = numbered(size, (name, n) => world.addPod(name, { ...member(size, ZONE), ...options(n) }));
      return () => {
        const started = performance.now();
        if (finish(plan(pods, world.view, { shortlist: 100 })).kind !== 'placement')
          throw new Error('the group was not placed');
        return performance.now() - started;
      };
    });
    // The sizes take turns, so that the JIT compiler's progress and the machine's drift bear on both alike.
    const rounds = numbered(15, () => timers.map((time) => time()));
    const [large, small] = timers.map((_, side) => median(rounds.map((times) => times[side])));
    return compare(`planning 1,000 members (${kind}), against 100`, [[large, small]], 'ms', 'at most', 15);
  });
}
