// The page of `berth ui`, on what real kubelets write. It needs Chromium, as the browser tests do.
import { afterAll, beforeAll } from '@jest/globals';
import { startCommand } from '../browser/command.js';
import { shows, useBrowser } from '../browser/harness.js';
import { berth, isServing, ON_ADDED_NODE, pod, scenario, statefulSet, until } from './support/harness.js';

const open = useBrowser();
let ui;
beforeAll(() => {
  ui = startCommand('ui', '--kubeconfig', process.env.BERTH_NODES_KUBECONFIG);
});
afterAll(() => ui.stop());

scenario.alone('the page says why an evicted pod was stopped, during its grace period and after', async (s) => {
  const label = (node: string, value: string | null) => s.patch('Node', node, { metadata: { labels: { db: value } } });
  await label('node-3', 'true');
  await s.create(
    statefulSet('db', {
      annotations: berth({ 'required-during-execution': 'true' }),
      // As the first process of its container, it ignores SIGTERM.
      container: { command: ['sleep', '3600'] },
      spec: { nodeSelector: { db: 'true' }, terminationGracePeriodSeconds: 15 },
    }),
  );
  const { uid } = await until('it runs', () => s.pods().find(isServing)?.metadata);
  const page = await open(`${await ui.url()}&namespace=${s.namespace}`);
  await label('node-2', 'true');
  await label('node-3', null);

  await page.locator('#evictions tbody a').click();
  await shows(page.getByRole('dialog'), /terminating on node-3 ended Evicted by Berth: Node node-3 no longer meets/);
  await until('its replacement runs', () => isServing(s.pod('db-0')) && s.pod('db-0')?.metadata.uid !== uid);
  await shows(page.getByRole('dialog'), /gone ended Evicted by Berth: Node node-3 no longer meets/);
  await shows(page.locator('#pods tbody tr'), /db-0 node-2 placed$/);
  await label('node-2', null);
});

scenario.alone('the page shows a node whose kubelet has gone silent as not ready, and says why', async (s) => {
  const node = await s.addNode('unplugged');
  await s.create(pod('web', { on: 'unplugged', spec: ON_ADDED_NODE }));
  await until('it runs', () => isServing(s.pod('web')));
  const page = await open(`${await ui.url()}&node=unplugged`);
  const panel = page.getByRole('dialog');
  await shows(panel, /web Running$/);

  await node.disconnect();
  await until('the page says why', async () => /kubelet has stopped reporting/.test(await panel.innerText()));
  await shows(panel, /web Unknown$/);
  await shows(page.locator('.card h3', { hasText: 'unplugged' }), 'unplugged not ready');
  await shows(page.locator('.totals a').first(), /^Nodes \(1 unhealthy\)/);
  await panel.getByRole('link', { name: 'web' }).click();
  await shows(panel, /placed on unplugged unhealthy-node Node unplugged is unhealthy/);
});
