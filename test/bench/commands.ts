// What a deep queue costs those who only look at it, and a Berth that has nothing to do.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { conditionOf } from '../../src/sandbox/pod-watch.js';
import { job, nodes, pod } from '../support/manifests.js';
import { until } from '../support/until.js';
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
  usedMs,
  type Case,
} from './stage.js';

export const BUSY_FLEET = nodes('gpu', 200, { gpus: 8, cpu: 96 });
const GATED = { schedulingGates: [{ name: 'berth.scheduler/queue' }] };
const QUIET_MS = 5000;

/** Every node gets a job with a deadline, so that there are starts to estimate. */
async function fill(c) {
  c.kubelet.stop();
  const holders = BUSY_FLEET.map(({ name }, n) =>
    pod(`holder-${n}`, { gpus: 1, spec: { nodeName: name, activeDeadlineSeconds: 3600 + n } }),
  );
  await createAll(c, holders);
}

async function seconds(c, says: string, ...args: string[]) {
  const started = performance.now();
  const { stdout, stderr } = await c.cli(...args);
  if (!stdout.includes(says))
    throw new Error(`berth ${args.join(' ')} did not say "${says}": ${stdout.slice(0, 500)}${stderr}`);
  return (performance.now() - started) / 1000;
}

function within(label: string, runs: number[], limit: number, unit: string) {
  const figures = `${median(runs).toFixed(1)}${unit} (runs: ${runs.map((each) => each.toFixed(1)).join(', ')})`;
  return { label, figures, target: `at most ${limit}${unit}`, met: median(runs) <= limit };
}

export const commands: Case = async (c, { runs }) => {
  await fill(c);
  const [many, few] = [2000, 200].map((count) => {
    const file = `${c.plane.workspace.root}/jobs-${count}.json`;
    const items = numbered(count, (name) => job(`train-${name}`, { gpus: 1 }));
    writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    return () => seconds(c, 'would wait', 'check', '-f', file);
  });
  const checks = await repeat(runs, async () => [await many(), await few()]);
  await createAll(
    c,
    numbered(5000, (name, n) => pod(`waiter-${name}`, { gpus: 1, cpu: `${1000 + n}m`, spec: GATED })),
  );
  const status = await repeat(runs, () => seconds(c, 'waiter-00000', 'status'));
  const explain = await repeat(runs, () => seconds(c, 'waiter-04999', 'explain', 'waiter-04999'));
  await removePods(c);
  return [
    compare('berth check of 2,000 Jobs that would wait, against 200', checks, 's', 'at most', 10),
    within(
      'the same 2,000',
      checks.map(([time]) => time),
      12,
      ' s',
    ),
    within('berth status with 5,000 waiters of different sizes', status, 4, ' s'),
    within('berth explain of the last of them', explain, 4, ' s'),
  ];
};

/** No node has the CPU that they ask for. */
export const idleCpu: Case = async (c, { runs, nodeArgs }) => {
  c.kubelet.stop();
  const side = await berthSide(c, nodeArgs);
  await createAll(
    c,
    numbered(2000, (name) => pod(`waiter-${name}`, { gpus: 1, cpu: 100 })),
  );
  await side.start();
  await until('each was tried', () => c.pods().every((each) => conditionOf(each, 'PodScheduled')), LIMIT_MS);
  await settle(side);
  const shares = await repeat(runs, async () => {
    const before = usedMs(side.extender);
    await sleep(QUIET_MS);
    return (100 * (usedMs(side.extender) - before)) / QUIET_MS;
  });
  await side.stop();
  await removePods(c);
  return [within('CPU beside 2,000 like waiters that can never start', shares, 5, '% of a core')];
};
