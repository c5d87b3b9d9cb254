import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { Component } from '../../src/sandbox/component.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { probe } from '../../src/sandbox/probe.js';
import { alertRules, dashboardQueries, repoPath } from '../support/deploy.js';
import { berth, deployment, isServing, nodes, pod, podTemplate, until, useCluster } from '../support/harness.js';
import { prometheus } from '../support/tools.js';

const c = useCluster({
  config: {
    gpu: { order: 'fair', usageHalfLife: '7d' },
    metrics: { namespaces: true },
    evictor: { grace: '1s' },
    admission: { policies: [{ name: 'web', selector: { matchLabels: { app: 'web' } }, labels: { tier: 'front' } }] },
  },
  webhook: true,
  nodes: nodes('gpu', 2, { gpus: 8, labels: { pool: 'a' } }),
});

/** Returns a reader of its API, which throws on a query that it cannot evaluate. The cluster's end stops it. */
async function startPrometheus(urls: string[]): Promise<<T>(path: string) => Promise<T>> {
  const { workspace } = c.plane;
  const address = `${LOOPBACK}:${await freePort()}`;
  const targets = urls.map((url) => new URL(url).host);
  const config = workspace.write('prometheus.json', {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [repoPath('deploy/chart/monitoring/alerts.yaml')],
    scrape_configs: [{ job_name: 'berth', static_configs: [{ targets, labels: { namespace: 'berth-system' } }] }],
  });
  const program = await prometheus();
  await new Component(workspace, {
    name: 'prometheus',
    command: () => [
      program,
      `--config.file=${config}`,
      `--storage.tsdb.path=${join(workspace.root, 'prometheus')}`,
      `--web.listen-address=${address}`,
    ],
    ready: async () => (await probe(`http://${address}/-/ready`)).status === 200,
  }).start();
  return async <T>(path: string) => {
    const { status, body } = await probe(`http://${address}/api/v1/${path}`);
    if (status !== 200) throw new Error(`${decodeURIComponent(path)}: ${body}`);
    return (JSON.parse(body) as { data: T }).data;
  };
}

/** A pair, a task, an eviction and a GPU queue, so that every panel has something to show. */
async function useEveryRule(): Promise<void> {
  await c.create(podTemplate('solver'));
  await c.create(pod('client', { seconds: 1, annotations: berth({ 'server-template': 'solver' }) }));
  await c.create(deployment('web', { annotations: berth({ 'run-once': 'command: [sh, -c, "sleep 0; exit 0"]' }) }));
  const annotations = berth({ 'required-during-execution': 'true' });
  await c.create(deployment('pinned', { annotations, spec: { nodeSelector: { pool: 'a' } } }));
  const misplaced = await until('the pinned pod runs', () => c.pods({ app: 'pinned' }).find(isServing));
  await c.patch('Node', misplaced.spec.nodeName ?? '', { metadata: { labels: { pool: 'b' } } });
  for (const name of ['a', 'b', 'c', 'd']) await c.create(pod(name, { gpus: 1 }));
  const holder = await until('a GPU job runs', () => ['a', 'b', 'c', 'd'].find((name) => isServing(c.pod(name))));
  await c.kubelet.finish(holder);
}

test('a real Prometheus scrapes two replicas, and evaluates every alert and dashboard query', async () => {
  const standby = await c.addBerth();
  const get = await startPrometheus([c.berth.metricsUrl, standby.metricsUrl]);
  const query = async (expr: string): Promise<number[]> => {
    const { result } = await get<{ result: { value: [number, string] }[] }>(`query?query=${encodeURIComponent(expr)}`);
    return result.map(({ value }) => Number(value[1]));
  };
  await until('both replicas are scraped', async () => (await query('sum(up)'))[0] === 2);
  await useEveryRule();

  // Nothing fails here, and a steer needs a waiter that kube-scheduler does not retry by itself.
  const mayBeEmpty = /berth_api_errors_total|berth_steers_total/;
  await until('every panel has data', async () => {
    const empty: string[] = [];
    for (const expr of dashboardQueries()) {
      if (!(await query(expr)).some(Number.isFinite) && !mayBeEmpty.test(expr)) empty.push(expr);
    }
    expect(empty).toEqual([]);
    return true;
  });

  // Two replicas must not double what the dashboard says of the cluster.
  const panel = (metric: string): Promise<number[]> =>
    query(dashboardQueries().find((expr) => expr.includes(metric)) ?? '');
  await until('the totals are right', async () => {
    const metrics = ['berth_ready', 'berth_leader', 'berth_gpu_slots', 'berth_gpu_queue_length', 'berth_violations'];
    expect(await Promise.all(metrics.map(panel))).toEqual([[2], [1], [0], [1], [0]]);
    return true;
  });

  // Prometheus has renamed the teams' label, since the target has a label `namespace` too.
  const held = dashboardQueries().find((expr) => expr.includes('state="held"')) ?? '';
  expect(await get(`query?query=${encodeURIComponent(held)}`)).toMatchObject({
    result: [{ metric: { namespace: c.namespace }, value: [expect.any(Number), '2'] }],
  });
  expect(await panel('berth_gpus')).toEqual(expect.arrayContaining([2, 0, 14]));

  const rules = async () => {
    const { groups } = await get<{ groups: { rules: { name: string; health: string; state: string }[] }[] }>('rules');
    return groups.flatMap((group) => group.rules).map(({ name, health, state }) => ({ name, health, state }));
  };
  await until('every alert is evaluated and quiet', async () => {
    // On a busy machine one slow call is the 99th percentile of so few.
    const expected = alertRules().map(({ alert }) => ({
      name: alert,
      health: 'ok',
      state: alert === 'BerthSlowFilter' ? expect.any(String) : 'inactive',
    }));
    expect(await rules()).toEqual(expected);
    return true;
  });

  await Promise.all([c.berth.kill(), standby.kill()]);
  await until('the outage is noticed', async () =>
    (await rules()).some(({ name, state }) => name === 'BerthAbsent' && state === 'pending'),
  );
});
