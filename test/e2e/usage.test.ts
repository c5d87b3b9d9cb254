import { expect, test } from '@jest/globals';
import { berth, nodes, pod, until, useCluster } from '../support/harness.js';
import { readRecord, record } from '../support/records.js';

const DAY_MS = 86_400_000;

const c = useCluster({
  config: { gpu: { order: 'fair', usageHalfLife: '7d' } },
  nodes: nodes('gpu', 1, { gpus: 8 }),
});

test('usage outlasts its pod and a crash, decides who is next, and is not shown to a tenant', async () => {
  await c.grant('alice', 'view');
  const modest = await c.addNamespace();
  const gpuSeconds = async () => {
    const { namespaces } = JSON.parse((await c.cli('usage', '-o', 'json')).stdout);
    return (namespaces[0]?.gpuHours ?? 0) * 3600;
  };
  const began = Date.now();
  await c.create(pod('first', { gpus: 8 }));
  await until('it runs', () => c.pod('first')?.status?.phase === 'Running');
  const running = Date.now();
  await until('it has run for a while', () => Date.now() > running + 1000);
  await c.delete('Pod', 'first');
  await until('it is gone', () => !c.pod('first'));
  // A Binding is dated to the second, and the leader sees an end a moment late.
  const most = 8 * ((Date.now() - began) / 1000 + 3);
  await until('its use is on record', async () => (await gpuSeconds()) >= 8);
  await c.berth.kill();

  // Only past use can put the younger job of `modest` first: neither team holds a GPU, and no turn is on record.
  await c.plane.admin.delete({ kind: 'Lease', namespace: c.berth.config.namespace, name: 'berth-turns' });
  await c.create(pod('second', { gpus: 8 }));
  await c.create({ ...pod('younger', { gpus: 8 }), metadata: { name: 'younger', namespace: modest } });
  await c.berth.start();
  await until('the other team goes first', () => c.pods({}, modest)[0].spec.nodeName);
  await until('the tenant is told why', async () => {
    expect((await c.cliAs('alice', 'explain', 'second')).stdout).toContain('its past use counts as');
    return true;
  });
  expect((await c.cli('explain', 'second')).stdout).toContain('its past use counts as');
  const counted = await gpuSeconds();
  expect(counted).toBeGreaterThanOrEqual(8);
  expect(counted).toBeLessThanOrEqual(most);

  // The end of a pod has the record written sooner than the clock would.
  await c.delete('Pod', 'second');
  await until('both are listed', async () => (await c.cli('usage', '-A')).stdout.includes(modest));
  const refused = await c.cliAs('alice', 'usage', '-A');
  expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('ask an administrator') });
});

test("a day's totals are kept for 400 days, and then make way for those of a new day", async () => {
  const { namespace } = c.berth.config;
  const today = Math.floor(Date.now() / DAY_MS);
  const leaseOf = (day) => `berth-usage-${day % 400}`;
  const store = (name, day, team, labels = {}) => {
    const annotations = record('usage', { at: (day + 0.5) * DAY_MS, namespaces: [[team, 7_200_000, 0, 0]] });
    const metadata = { name, namespace, labels: berth({ usage: 'berth', ...labels }), annotations };
    return c.create({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata });
  };
  await c.berth.kill();
  await c.plane.admin.delete({ kind: 'Lease', namespace });
  await store(leaseOf(today - 401), today - 401, 'expired');
  await store(leaseOf(today - 399), today - 399, 'old');
  await store('berth-usage', today - 1, 'yesterday', { 'usage-latest': 'true' });
  await c.berth.start();
  await c.create(pod('job', { gpus: 1 }));
  await until('a new day has begun', async () => {
    const { metadata } = await c.get('Lease', 'berth-usage', namespace);
    return readRecord('usage', metadata.annotations).at > today * DAY_MS;
  });
  const { namespaces } = JSON.parse((await c.cli('usage', '-A', '--since', '401d', '-o', 'json')).stdout);
  expect(namespaces).toEqual(
    expect.arrayContaining(['old', 'yesterday'].map((name) => ({ name, gpuHours: 2, waitHours: 0 }))),
  );
  expect(JSON.stringify(await c.list('Lease', {}, namespace))).not.toContain('expired');
});
