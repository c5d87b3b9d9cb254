// The page beside a real Berth whose config changes.
import { afterEach, test } from '@jest/globals';
import { gangJob } from '../support/gangs.js';
import { nodes, pod, until, useCluster } from '../support/harness.js';
import { startCommand } from './command.js';
import { shows, useBrowser } from './harness.js';

const c = useCluster({ nodes: nodes('gpu', 2, { gpus: 1 }) });
const open = useBrowser();
let ui;
afterEach(() => ui.stop());

test('the page follows a new config, and a gang from its reservation to its start', async () => {
  ui = startCommand('ui', '--kubeconfig', c.kubeconfig());
  await c.create(pod('long', { gpus: 1, spec: { activeDeadlineSeconds: 3600 } }));
  await until('it runs', () => c.pod('long').status.phase === 'Running');
  await c.create(gangJob('train', 2));
  const page = await open(await ui.url());
  await shows(page.locator('#gangs tbody tr'), /train 0 of 2 waiting$/);
  await shows(page.locator('.share'), /holds 1 slot 2 waiting$/);

  await c.configure({ gpu: { order: 'fair', reserveAfter: '1s' } });
  await shows(page.locator('.share'), /share 2 at weight 1/);
  await shows(page.locator('#reservations tbody tr'), /train-\d-\w+ 1 of 2 slots gpu-\d, gpu-\d/);
  await shows(page.locator('.entry .badge.kept'), '1 of 2 slots kept');
  await shows(page.locator('.card .kept'), /^reserved for train-/, /^reserved for train-/);

  await c.kubelet.finish('long');
  await shows(page.locator('#gangs tbody tr'), /train 2 of 2 gpu-1, gpu-2 running$/);
  await shows(page.locator('#reservations .empty'), 'No slots are kept for a job.');
});
