// Gangs as a training cluster gets them, and one very large gang.
import { hasEnded } from '../../src/sandbox/pod-watch.js';
import { gangJob, member } from '../support/gangs.js';
import { nodes, pod } from '../support/manifests.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  createAll,
  generated,
  LIMIT_MS,
  median,
  meterCpu,
  numbered,
  removePods,
  repeat,
  watchBinds,
  type Case,
} from './stage.js';

export const GANG_FLEET = nodes('gpu', 32, { gpus: 1 });
/** Count × size, in the order of submission. The sizes are those of NVIDIA's knavigator benchmark. */
const SIZES = '1x32 2x16 3x10 1x2 4x8 5x6 2x1 6x5 1x2 7x4 1x2 2x1 8x4 9x3 1x5'.split(' ').flatMap((entry) => {
  const [count, size] = entry.split('x').map(Number);
  return Array(count).fill(size);
});
const RUN_MS = 5000;
const IDEAL_MS = (SIZES.reduce((sum, size) => sum + size) / GANG_FLEET.length) * RUN_MS;

/** From the first Job's creation to the last pod's end. A Job's time runs from when all its pods do. */
async function makespan(c, side, round) {
  const jobs = SIZES.map((size, index) => gangJob(`run${round}-${String(index).padStart(2, '0')}`, size));
  const missing = new Map(jobs.map(({ metadata }, index) => [metadata.name, SIZES[index]]));
  const ending = [];
  let [ended, lastEnd] = [0, 0];
  const stop = c.onPod((seen, _change, before) => {
    const { app } = seen.metadata.labels;
    if (hasEnded(seen) && !hasEnded(before)) [ended, lastEnd] = [ended + 1, performance.now()];
    if (seen.status.phase !== 'Running' || before?.status.phase === 'Running') return;
    missing.set(app, missing.get(app) - 1);
    const finish = () => ending.push(...c.pods({ app }).map(({ metadata }) => c.kubelet.finish(metadata.name)));
    if (missing.get(app) === 0) setTimeout(finish, RUN_MS);
  });
  const [started, report] = [performance.now(), meterCpu(c, side)];
  for (const job of jobs) await c.create(job);
  await until('all have ended', () => ended * RUN_MS === IDEAL_MS * GANG_FLEET.length, LIMIT_MS);
  report(ended, 'pod');
  stop();
  await Promise.all(ending);
  await c.plane.admin.delete({ kind: 'Job', namespace: c.namespace });
  await removePods(c);
  return lastEnd - started;
}

/** The chart installs the webhook, which gates the pods. */
const gangsWith =
  (webhook: boolean, least: number): Case =>
  async (c, { runs, nodeArgs }) => {
    const side = await berthSide(c, nodeArgs, { webhook });
    await side.start();
    if (webhook) await c.sandbox.registerWebhook(side.extender);
    let round = 0;
    const shares = await repeat(runs, async () => (100 * IDEAL_MS) / (await makespan(c, side, round++)));
    await side.stop();
    const figures = `${median(shares).toFixed(0)}% of the ideal rate (runs: ${shares.map((each) => each.toFixed(0)).join(', ')})`;
    const label = `53 gangs on 32 nodes, ${webhook ? 'with' : 'without'} the webhook`;
    return [{ label, figures, target: `at least ${least}%`, met: median(shares) >= least }];
  };

export const gangs = gangsWith(true, 90);
export const ungatedGangs = gangsWith(false, 85);

/** From kube-scheduler's start, with the pods there already, to the last Binding. */
async function secondsToStart(c, side, pods) {
  await createAll(c, pods);
  const { times, stop } = watchBinds(c);
  await side.start();
  const [started, report] = [performance.now(), meterCpu(c, side)];
  await until('all are bound', () => times.size === pods.length, LIMIT_MS);
  report(pods.length, 'pod');
  stop();
  await side.setAside();
  await removePods(c);
  return (Math.max(...times.values()) - started) / 1000;
}

export const largeGang: Case = async (c, { runs, nodeArgs }) => {
  const side = await berthSide(c, nodeArgs);
  c.kubelet.stop();
  const thousand = (options) => numbered(1000, () => generated(pod('train', options)));
  const figures = await repeat(runs, async () => [
    await secondsToStart(c, side, thousand(member('large', 1000))),
    await secondsToStart(c, side, thousand({ gpus: 1 })),
  ]);
  await side.stop();
  return [compare('A gang of 1,000 among 5,000 nodes, against 1,000 single jobs', figures, 's', 'at most', 2)];
};
