import { expect, test } from '@jest/globals';
import { finish } from '../../src/framework/work.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { replay } from '../../src/simulate/replay.js';
import { joinSites, parseSize } from '../../src/simulate/site.js';
import { statisticsOf } from '../../src/simulate/statistics.js';
import { berth, conditionOf, until, useCluster } from '../support/harness.js';
import { addSite, GATED, play, seededJobs } from '../support/traces.js';

// Jobs last seconds here, so the times that are meant for jobs of hours shrink too.
const config = {
  gpu: { defaultSlots: 'auto', order: 'fair', reserveAfter: '3s' },
  kubeScheduler: { maxBackoffSeconds: 1 },
};
const c = useCluster({ config });

const GPUS = 128;
const WEIGHTS = { heavy: '4', light: '1' };
const namespaces = Object.entries(WEIGHTS).map(([name, weight]) => ({
  metadata: { name, labels: berth({ 'gpu-weight': weight }) },
}));
const site = joinSites([parseSize(`${GPUS / 8}x8`), { nodes: [], namespaces }]);
const jobs = seededJobs(200, 6000, Object.keys(WEIGHTS), (draw) => 3000 + 8000 * draw);

const meansOf = ({ wait, teams }) => [wait, ...teams.map((team) => team.wait)].map(({ meanSeconds }) => meanSeconds);

test('the waits of a replay are those of the real control plane', async () => {
  await addSite(c, site);
  const { histories, handOversMs } = await play(c, jobs, GATED, 240_000);
  const pods = c.allPods();
  expect(pods.length).toBeGreaterThan(jobs.length + 10);
  expect(pods.filter((pod) => conditionOf(pod, 'berth.scheduler/reserved')).length).toBeGreaterThan(3);

  const simulated = (extraMs: number) => {
    const seen = histories.map(({ job }) => ({ ...job, durationMs: job.durationMs + extraMs }));
    return meansOf(statisticsOf(finish(replay(seen, site, c.berth.config, PLUGINS)), GPUS));
  };
  // The simulator hands a GPU over at once. That matters for jobs of seconds, the more so the busier this machine is.
  const handOverMs = Math.round(handOversMs.reduce((sum, each) => sum + each) / handOversMs.length);
  const [real, instant, delayed] = [meansOf(statisticsOf(histories, GPUS)), simulated(0), simulated(handOverMs)];
  console.log(
    `Mean waits of all, heavy and light: ${real} s in reality, ${instant} s simulated, and ${delayed} s with ${handOverMs} ms for each hand-over`,
  );

  // From the cluster, with no Berth running and only the right to list.
  await c.berth.stop();
  const rules = [{ apiGroups: [''], resources: ['pods', 'nodes', 'namespaces'], verbs: ['list'] }];
  const [apiGroup, metadata] = ['rbac.authorization.k8s.io', { name: 'lister' }];
  expect((await c.cliAs('alice', 'simulate')).stderr).toContain('you may not list nodes');
  await c.create({ apiVersion: `${apiGroup}/v1`, kind: 'ClusterRole', metadata, rules });
  await c.create({
    apiVersion: `${apiGroup}/v1`,
    kind: 'ClusterRoleBinding',
    metadata,
    roleRef: { apiGroup, kind: 'ClusterRole', ...metadata },
    subjects: [{ apiGroup, kind: 'User', name: 'alice' }],
  });
  const file = c.plane.workspace.write('simulated.json', config);
  const { actual, runs } = await until('the new right is in force', async () => {
    const { stdout, stderr } = await c.cliAs('alice', 'simulate', '--config', file, '-o', 'json');
    expect(stderr).toBe('');
    return JSON.parse(stdout);
  });
  for (const run of [actual, runs[0]]) expect(run).toMatchObject({ jobs: jobs.length, gpus: GPUS, neverStarted: 0 });
  // A pod's status has its times to the second.
  expect(Math.abs(actual.wait.meanSeconds - real[0])).toBeLessThan(1);
  expect(Math.abs(runs[0].wait.meanSeconds / instant[0] - 1)).toBeLessThan(0.2);

  expect(real[0]).toBeGreaterThan(0.9 * instant[0]);
  expect(real[0]).toBeLessThan(1.1 * delayed[0]);
  for (const [, heavy, light] of [real, instant]) expect(heavy).toBeLessThan(0.8 * light);
}, 300_000);
