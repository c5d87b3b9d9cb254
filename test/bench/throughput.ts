// Pods per second onto 5,000 nodes of mixed kinds. The pods have generated names, and are of five namespaces.
import { berth, pod, requiredTerm } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  createAll,
  generated,
  idleSide,
  LIMIT_MS,
  meterCpu,
  numbered,
  ONE_SLOT,
  removePods,
  repeat,
  STOCK,
  stockSide,
  watchBinds,
  type Case,
} from './stage.js';

const SIZE = { cpu: '100m', memory: '128Mi' };

/** Returns a function that makes the manifest of the pod with an index. Each `together` in a row share a namespace. */
async function tenants(c, together = 1) {
  const namespaces = await repeat(5, () => c.addNamespace());
  return (name, index, options) => generated(pod(name, options), namespaces[Math.floor(index / together) % 5]);
}

/**
 * From the first binding to the last. A backlog is there before the extender and kube-scheduler start. Live pods are
 * created while both run, as fast as the API server takes them.
 */
async function podsPerSecond(c, side, pods, { live = false, check = () => true } = {}) {
  c.kubelet.stop();
  const { times, stop } = watchBinds(c);
  if (!live) await createAll(c, pods);
  await side.start();
  const creating = live && createAll(c, pods);
  await until('the first is bound', () => times.size > 0, LIMIT_MS);
  const [boundEarlier, report] = [times.size, meterCpu(c, side)];
  await until('all are bound', () => times.size === pods.length, LIMIT_MS);
  report(pods.length - boundEarlier, 'pod');
  stop();
  await creating;
  await side.stop();
  if (!check(c.allPods())) throw new Error('the pods were not placed as their rule demands');
  await removePods(c);
  return ((pods.length - 1) * 1000) / (Math.max(...times.values()) - Math.min(...times.values()));
}

/** Each run has Berth's rate first, and then one for each of the others, which are a name and the least ratio to it. */
function against(label, runs, others) {
  return others.map(([name, least], side) => {
    const pairs = runs.map((rates) => [rates[0], rates[side + 1]]);
    return compare(`${label}, against ${name}`, pairs, 'pods/s', 'at least', least);
  });
}

/** It makes Berth's writes and nothing else, so it shows what is within an extender's reach. */
const BARE = ['a bare extender', 0.85];

const distinct = (pods, keyOf) => new Set(pods.map(keyOf)).size;

const gpuJobs =
  (label, live): Case =>
  async (c, { runs, nodeArgs }) => {
    const [ours, stock, make] = [await berthSide(c, nodeArgs), await stockSide(c), await tenants(c)];
    const bare = await idleSide(c, 'slots', 2000);
    const labels = { app: 'train' };
    const jobs = (spec, container?) =>
      numbered(2000, (_, n) => make('train', n, { ...SIZE, gpus: 1, labels, spec, container }));
    const slot = { resources: { requests: SIZE, limits: { 'nvidia.com/gpu': 1, ...ONE_SLOT } } };
    const podAntiAffinity = requiredTerm(labels);
    podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].namespaceSelector = {};
    const options = { live, check: (placed) => distinct(placed, ({ spec }) => spec.nodeName) === 2000 };
    const figures = await repeat(runs, async () => [
      await podsPerSecond(c, ours, jobs({}), options),
      await podsPerSecond(c, stock, jobs({ ...STOCK, affinity: { podAntiAffinity } }), options),
      await podsPerSecond(c, bare, jobs({}), options),
      await podsPerSecond(c, stock, jobs(STOCK, slot), options),
    ]);
    return against(`2,000 GPU jobs ${label}`, figures, [['anti-affinity', 1.5], BARE, ['an extended resource', 0.5]]);
  };

export const gpuBacklog = gpuJobs('as a backlog', false);
export const gpuArrivals = gpuJobs('arriving live', true);

export const plainPods: Case = async (c, { runs, nodeArgs }) => {
  const [ours, idle, make] = [await berthSide(c, nodeArgs), await idleSide(c), await tenants(c)];
  const pods = numbered(2000, (_, n) => make('plain', n, SIZE));
  const figures = await repeat(runs, async () => [
    await podsPerSecond(c, ours, pods),
    await podsPerSecond(c, idle, pods),
  ]);
  return [compare('2,000 pods with no rule, against an idle extender', figures, 'pods/s', 'at least', 0.85)];
};

export const groups: Case = async (c, { runs, nodeArgs }) => {
  const [ours, stock, make] = [await berthSide(c, nodeArgs), await stockSide(c), await tenants(c, 2)];
  const bare = await idleSide(c, 'groups');
  const twos = (options) =>
    numbered(1000, (_, n) => make(n % 2 ? 'cache' : 'web', n, { ...SIZE, ...options(`g${n >> 1}`) }));
  const check = (placed) =>
    distinct(placed, ({ metadata, spec }) => `${metadata.labels.group} ${spec.nodeName}`) === 500;
  const byLabel = twos((group) => ({ labels: { group, ...berth({ colocate: group }) } }));
  const byAffinity = twos((group) => ({
    labels: { group },
    spec: { ...STOCK, affinity: { podAffinity: requiredTerm({ group }) } },
  }));
  const figures = await repeat(runs, async () => [
    await podsPerSecond(c, ours, byLabel, { check }),
    await podsPerSecond(c, stock, byAffinity, { check }),
    await podsPerSecond(c, bare, byLabel),
  ]);
  return against('500 groups of two', figures, [['pod affinity', 1.3], BARE]);
};
