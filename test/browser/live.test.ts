// The page beside a real Berth, on a real control plane.
import { afterEach, expect, test } from '@jest/globals';
import { gangJob } from '../support/gangs.js';
import {
  berth,
  isServing,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  statefulSet,
  until,
  useCluster,
} from '../support/harness.js';
import { startCommand } from './command.js';
import { shows, useBrowser } from './harness.js';

const c = useCluster({ nodes: nodes('gpu', 2, { gpus: 1 }) });
const open = useBrowser();
let ui;
afterEach(() => ui.stop());

async function show(user = 'admin') {
  ui = startCommand('ui', '--kubeconfig', c.kubeconfig(user));
  const page = await open(await ui.url());
  await shows(page.getByRole('status'), 'Live');
  return page;
}

const running = (app) => until(`${app} runs`, () => c.pods({ app }).find(isServing));
/** The Events of earlier tests may still be there. */
const rowsOf = (page, list) => page.locator(`#${list} tbody tr`, { has: page.getByText(c.namespace, { exact: true }) });

test('the page follows a new config, and a gang from its reservation to its start', async () => {
  ui = startCommand('ui', '--kubeconfig', c.kubeconfig());
  await c.create(pod('long', { gpus: 1, spec: { activeDeadlineSeconds: 3600 } }));
  await until('it runs', () => c.pod('long').status.phase === 'Running');
  await c.create(gangJob('train', 2));
  const page = await open(await ui.url());
  await shows(page.locator('#gangs tbody tr'), /train 0 of 2 waiting$/);
  await shows(page.locator('.share'), /holds 1 GPU waits for 2$/);

  await c.configure({ gpu: { order: 'fair', reserveAfter: '1s' } });
  await shows(page.locator('.share'), /share 2 at weight 1/);
  await shows(page.locator('#reservations tbody tr'), /train-\d-\w+ 1 of 2 slots gpu-\d, gpu-\d/);
  await shows(page.locator('.entry .badge.kept'), '1 of 2 slots kept');
  await shows(page.locator('.card .kept'), /^reserved for train-/, /^reserved for train-/);

  await c.kubelet.finish('long');
  await shows(page.locator('#gangs tbody tr'), /train 2 of 2 gpu-1, gpu-2 running$/);
  await shows(page.locator('#reservations .empty'), 'No slots are kept for a job.');
});

test('a pair whose server is deleted shows as failed, with the cause, after both pods have gone', async () => {
  await c.createAll([podTemplate('solver'), pod('client', { annotations: berth({ 'server-template': 'solver' }) })]);
  const page = await show();
  await shows(rowsOf(page, 'pairs'), /running$/);
  await c.delete('Pod', c.pod('client').metadata.annotations['berth.scheduler/peer-name']);
  const failed = /client client-\S+ failed Its server client-\S+ was deleted$/;
  await shows(rowsOf(page, 'pairs'), failed);
  await c.delete('Pod', 'client');
  await shows(rowsOf(page, 'pods'));
  await shows(rowsOf(page, 'pairs'), failed);
  await rowsOf(page, 'pairs').getByRole('link', { name: 'client', exact: true }).click();
  await shows(page.getByRole('dialog'), /gone .*Its server \S+ was deleted/);
});

test.each(['stop', 'kill'])('after a %s of berth serve it says that nothing is being scheduled', async (end) => {
  const page = await show();
  await c.berth[end]();
  await c.create(pod('waiter', { gpus: 1 }));
  await shows(page.getByRole('alert'), /^Not scheduling\. Berth is not running.*Nothing is being scheduled/);
  await shows(page.locator('.timeline .when'), /^unknown/);
  await shows(page.locator('.totals a').nth(1), 'GPU slots free none usable');
  await shows(page.locator('.slots .open'));
  await c.berth.start();
  await shows(page.getByRole('status'), 'Live');
});

test("a tenant learns from kube-scheduler's error that nothing is being scheduled", async () => {
  await c.grant('alice', 'view');
  const page = await show('alice');
  await c.berth.stop();
  await c.create(pod('waiter', { gpus: 1 }));
  await shows(page.getByRole('alert'), /^Not scheduling\. kube-scheduler cannot reach Berth/);
});

test('nothing shows as live when berth ui or the API server hangs or stops, and the cause is the right one', async () => {
  await c.create(job('web', { on: 'gpu-1' }));
  await running('web');
  const page = await show();
  await page.locator('.card h3').getByText('gpu-1').click();
  const panel = page.getByRole('dialog');
  const { apiServer } = c.plane;
  for (const [cause, lose, restore] of [
    [/berth ui does not answer/, () => ui.signal('SIGSTOP'), () => ui.signal('SIGCONT')],
    [/cannot reach the API server/, () => apiServer.pause(), () => apiServer.resume()],
    [/cannot reach the API server/, () => apiServer.kill(), () => apiServer.start()],
  ]) {
    await shows(panel.locator('.badge'), 'Running');
    await lose();
    await until('it is not live', async () => (await page.locator('.health').innerText()) !== 'Live', 7000);
    await shows(panel.getByRole('alert'), cause);
    await shows(panel.locator('.badge'), 'was Running');
    await restore();
  }
  await shows(page.locator('.health'), 'Live');
});

test('a node under pressure, or with no Ready condition, is unhealthy and says why', async () => {
  await c.create(job('web', { on: 'gpu-1' }));
  await running('web');
  await c.patch('Node', 'gpu-1', { status: { conditions: [{ type: 'DiskPressure', status: 'True' }] } }, 'status');
  await c.patch('Node', 'gpu-2', { status: { conditions: null } }, 'status');
  const page = await show();
  const panel = page.getByRole('dialog');
  await shows(page.locator('.card'), /^gpu-1 unhealthy .*1 closed slot/, /^gpu-2 unhealthy .*1 closed slot/);
  await shows(page.locator('.totals [href="#nodes"]'), 'Nodes (2 unhealthy) 2', 'GPU slots free 0 of 2');
  await page.locator('.card h3').getByText('gpu-2').click();
  await shows(panel, /never reported that it is Ready/);
  await page.keyboard.press('Escape');
  await page.locator('.card h3').getByText('gpu-1').click();
  await shows(panel, /short of disk space.*DiskPressure/);
  await panel.getByRole('link', { name: /^web-/ }).click();
  await shows(panel, /^Pod .*placed on gpu-1 unhealthy-node Node gpu-1 is unhealthy/);
});

test("a drain is listed, and its row opens the StatefulSet's old pod and not the new one", async () => {
  await c.create(statefulSet('db'));
  const { metadata, spec } = await running('db');
  await c.kubectl('drain', spec.nodeName);
  await until('it is replaced', async () => (await running('db')).metadata.uid !== metadata.uid);
  const page = await show();
  await shows(rowsOf(page, 'evictions'), /db-0 by a drain .*Evicted by a drain of node gpu-\d$/);
  await rowsOf(page, 'evictions').getByRole('link').click();
  await shows(page.getByRole('dialog'), /db-0 Close gone ended Evicted by a drain of node/);
});

test.each([
  ['admin', /Preempted on node gpu-1 by pod test-\d+\/secret-\w+ of Job secret, which has priority 1000/],
  ['alice', /Preempted on node gpu-1 by a pod of another namespace, which has a higher priority/],
])("kube-scheduler's preemption names what %s may know of the preemptor", async (user, words) => {
  await c.grant('alice', 'view');
  await c.createAll([priorityClass('urgent', 1000), job('low', { on: 'gpu-1', cpu: 8 }, { backoffLimit: 0 })]);
  await running('low');
  const secret = job('secret', { on: 'gpu-1', cpu: 8, spec: { priorityClassName: 'urgent' } });
  await c.create({ ...secret, metadata: { name: 'secret', namespace: await c.addNamespace() } });
  const page = await show(user);
  await shows(rowsOf(page, 'evictions'), words);
  await rowsOf(page, 'evictions').getByRole('link').click();
  await shows(page.getByRole('dialog'), words);
  expect((await page.content()).includes('secret')).toBe(user === 'admin');
});

test("a tenant's queue has Berth's cause first, and whole", async () => {
  await c.grant('alice', 'view');
  await c.addNodes({ name: 'large', gpus: 8 });
  await c.create(job('holder', { gpus: 2 }));
  await running('holder');
  await c.create(pod('first', { gpus: 2 }));
  const spec = { schedulingGates: [{ name: 'berth.scheduler/queue' }] };
  await c.create(job('later', { gpus: 2, spec }, { parallelism: 8 }));
  const page = await show('alice');
  const causes = page.locator('.timeline .who .words');
  await shows(causes.first(), 'waiting for a free GPU slot. Other nodes: 2 Insufficient nvidia.com/gpu');
  await shows(causes.last(), 'Gated until it nears the head of the queue: waiting for a free GPU slot');
  await shows(page.locator('.why-unknown'), /Berth has published none.*Fix: set activeDeadlineSeconds/);
});
