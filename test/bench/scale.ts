// Berth's memory and answers at 5,000 nodes and 150,000 pods.
import { probe } from '../../src/sandbox/probe.js';
import { pod } from '../support/manifests.js';
import { until } from '../support/until.js';
import { storeReplicas } from './replicas.js';
import { berthSide, compare, FLEET, LIMIT_MS, MB, median, repeat, type Case } from './stage.js';

export const scale: Case = async (c, { runs, nodeArgs }) => {
  c.kubelet.stop();
  // Its garbage collector would delete the replicas, whose owners do not exist.
  await c.plane.controllerManager.kill();
  const { extender } = await berthSide(c, nodeArgs);
  const NodeNames = FLEET.slice(0, 500).map(({ name }) => name);
  const asked = [pod('job', { gpus: 1 }), pod('plain', { cpu: 1 })];
  const bodies = await Promise.all(asked.map(async (each) => JSON.stringify({ Pod: await c.create(each), NodeNames })));
  const timeCalls = async (mustPass) => {
    const started = performance.now();
    for (const body of bodies) {
      for (const verb of ['filter', 'prioritize']) {
        const reply = await (
          await fetch(`${extender.url}/${verb}`, {
            method: 'POST',
            headers: { 'content-type': 'application/json' },
            body,
          })
        ).json();
        if (mustPass && verb === 'filter' && !reply.NodeNames?.length)
          throw new Error(`no node passed: ${reply.Error}`);
      }
    }
    return performance.now() - started;
  };
  const measure = async (from, to) => {
    await extender.stop();
    await storeReplicas(c, from, to);
    await extender.launch();
    await until('Berth is ready', () => extender.isReady(), LIMIT_MS);
    await repeat(500, () => timeCalls(true));
    return repeat(runs, async () => median(await repeat(300, () => timeCalls(true))));
  };
  const few = await measure(0, 5000);
  const many = await measure(5000, 150_000);

  // A restarted API server has forgotten the versions that Berth watches from, so Berth lists everything again.
  const expired = () =>
    extender.logs.split('\n').filter((line) => line.includes('/api/v1/pods') && line.includes('too old')).length;
  const earlier = expired();
  await c.plane.apiServer.restart();
  const during = [];
  let peak = 0;
  const resident = async () => (peak = Math.max(peak, await extender.metric('berth_process_resident_memory_bytes')));
  const relisted = async () => {
    during.push(await timeCalls(false));
    await resident();
    return expired() > earlier && (await probe(`${extender.metricsUrl}/readyz`)).status === 200;
  };
  await until('Berth has listed the pods again', relisted, LIMIT_MS);
  await resident();
  await extender.stop();
  const slowest = Math.max(...during);
  return [
    compare(
      'filter and prioritize at 150,000 pods, against 5,000',
      many.map((time, run) => [time, few[run]]),
      'ms',
      'at most',
      1.2,
    ),
    {
      label: '5,000 nodes and 150,000 pods',
      figures: `${Math.round(peak / MB)} MB resident at the peak of a relist`,
      target: 'at most 550 MB',
      met: peak <= 550 * MB,
    },
    {
      label: 'hooks during that relist',
      figures: `${during.length} rounds of four calls, median ${Math.round(median(during))} ms, slowest ${Math.round(slowest)} ms`,
      target: 'within kube-scheduler’s timeout of 10 s',
      met: slowest < 10_000,
    },
  ];
};
