// Pods per second onto 5,000 nodes, from the first binding to the last. The pods exist before the scheduler starts.
import { berth, nodes, pod, requiredTerm } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  createAll,
  idleSide,
  LIMIT_MS,
  meterCpu,
  numbered,
  removePods,
  repeat,
  STOCK,
  stockSide,
  watchBinds,
  type Case,
} from './stage.js';

export const FLEET = nodes('node', 5000, { gpus: 8 });
const SIZE = { cpu: '100m', memory: '128Mi' };

async function podsPerSecond(c, side, pods, check?) {
  c.kubelet.stop();
  await createAll(c, pods);
  const { times, stop } = watchBinds(c);
  await side.start();
  await until('the first is bound', () => times.size > 0, LIMIT_MS);
  const [boundEarlier, report] = [times.size, meterCpu(c, side)];
  await until('all are bound', () => times.size === pods.length, LIMIT_MS);
  report(pods.length - boundEarlier, 'pod');
  stop();
  await side.setAside();
  if (check && !check(c.pods())) throw new Error('the pods were not placed as their rule demands');
  await removePods(c);
  return ((pods.length - 1) * 1000) / (Math.max(...times.values()) - Math.min(...times.values()));
}

const distinct = (pods, keyOf) => new Set(pods.map(keyOf)).size;

export const gpuJobs: Case = async (c, { runs, nodeArgs }) => {
  const [ours, stock] = [await berthSide(c, nodeArgs), await stockSide(c)];
  const labels = { app: 'train' };
  const jobs = (spec) => numbered(2000, (n) => pod(`job-${n}`, { ...SIZE, gpus: 1, labels, spec }));
  const apart = (placed) => distinct(placed, ({ spec }) => spec.nodeName) === 2000;
  const figures = await repeat(runs, async () => [
    await podsPerSecond(c, ours, jobs({}), apart),
    await podsPerSecond(c, stock, jobs({ ...STOCK, affinity: { podAntiAffinity: requiredTerm(labels) } }), apart),
  ]);
  await ours.stop();
  return [compare('2,000 GPU jobs, against anti-affinity', figures, 'pods/s', 'at least', 1.5)];
};

export const plainPods: Case = async (c, { runs, nodeArgs }) => {
  const [ours, idle] = [await berthSide(c, nodeArgs), await idleSide(c)];
  const pods = numbered(2000, (n) => pod(`plain-${n}`, SIZE));
  const figures = await repeat(runs, async () => [
    await podsPerSecond(c, ours, pods),
    await podsPerSecond(c, idle, pods),
  ]);
  await Promise.all([ours.stop(), idle.stop()]);
  return [compare('2,000 pods with no rule, against an idle extender', figures, 'pods/s', 'at least', 0.85)];
};

export const groups: Case = async (c, { runs, nodeArgs }) => {
  const [ours, stock] = [await berthSide(c, nodeArgs), await stockSide(c)];
  const twos = (options) =>
    numbered(500, (n) =>
      ['a', 'b'].map((member) => pod(`group-${n}-${member}`, { ...SIZE, ...options(`g${n}`) })),
    ).flat();
  const together = (placed) =>
    distinct(placed, ({ metadata, spec }) => metadata.name.slice(0, -1) + spec.nodeName) === 500;
  const byLabel = twos((group) => ({ labels: berth({ colocate: group }) }));
  const byAffinity = twos((group) => ({
    labels: { group },
    spec: { ...STOCK, affinity: { podAffinity: requiredTerm({ group }) } },
  }));
  const figures = await repeat(runs, async () => [
    await podsPerSecond(c, ours, byLabel, together),
    await podsPerSecond(c, stock, byAffinity, together),
  ]);
  await ours.stop();
  return [compare('500 groups of two, against pod affinity', figures, 'pods/s', 'at least', 1)];
};
