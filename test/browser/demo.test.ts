// The page on a real control plane: the demo's, used as docs/tutorial.md says. Each test goes on from the one before.
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { docsBlock, readRepo, repoPath } from '../support/deploy.js';
import { output } from '../support/tools.js';
import { startCommand } from './command.js';
import { shows, useBrowser } from './harness.js';

const open = useBrowser();
const folder = mkdtempSync(join(tmpdir(), 'tutorial-'));
const tutorial = readRepo('docs/tutorial.md');
const started = [];
let demo, setup;

function start(...args) {
  const command = startCommand(...args);
  started.push(command.stop);
  return command;
}

/** As in the reader's second terminal. */
function shell(script) {
  const env = { KUBECACHEDIR: join(folder, 'cache') };
  return output('bash', ['-e', '-O', 'expand_aliases', '-c', `${setup}\n${script}`], { cwd: folder, env });
}

function step(number) {
  const text = tutorial.split(/^## /m).find((section) => section.startsWith(`${number}. `));
  return shell([...text.matchAll(/```sh\n(.*?)```/gs)].map(([, script]) => script).join(''));
}

beforeAll(async () => {
  for (const file of ['train.yaml', 'urgent.yaml']) writeFileSync(join(folder, file), docsBlock('tutorial.md', file));
  symlinkSync(repoPath('deploy'), join(folder, 'deploy'));
  demo = start('demo', .../`npm start -- (.*?)`/.exec(tutorial)[1].split(' '));
  setup = await demo.printed(/export KUBECONFIG=.*\n *alias .*\n/);
});

afterAll(async () => {
  await Promise.all(started.map((stop) => stop()));
  rmSync(folder, { recursive: true });
});

test("the demo's page shows each step of the tutorial", async () => {
  const page = await open(await demo.url());
  const [queued, holders] = [page.locator('#queue .who a'), page.locator('.taken a')];
  await shows(page.locator('.card h3'), 'gpu-1', 'gpu-2', 'linux-1', 'linux-2', 'linux-3', 'windows-1');
  expect(await step(2)).toMatch(/2 pods would run.*3 pods would wait/s);
  await shows(holders, /^train-/, /^train-/);
  await shows(queued, /^train-/, /^train-/, /^train-/);

  await queued.first().click();
  await shows(
    page.getByRole('dialog'),
    /Estimated start: in \dm .*number 1 of 3 in the GPU queue.*GPU slots are held by default\/train-/,
  );
  await page.keyboard.press('Escape');
  expect(await step(3)).toMatch(/3 pods are waiting.*Estimated start: in \dm.*GPU queue:/s);

  await step(4);
  await shows(holders.filter({ hasText: 'hotfix' }), 'hotfix');
  await shows(page.locator('#evictions tbody tr'), /^default train-\w+ by berth .*Evicted by Berth/);
  await page.locator('#evictions tbody a').click();
  await shows(page.getByRole('dialog'), /gone .*Evicted by Berth/);
  await page.keyboard.press('Escape');

  await step(5);
  await shows(page.locator('#queue .empty'), 'No job waits for a GPU slot.');
  await step(6);
  await shows(page.locator('#pairs tbody tr').first(), /on linux-\d .*on windows-1/);
});

test('berth ui shows a tenant what its own rights allow, and says when the cluster is lost', async () => {
  const config = JSON.parse(readFileSync(/KUBECONFIG=(\S+)/.exec(setup)[1], 'utf8'));
  config.users[0].user.as = 'bob';
  writeFileSync(join(folder, 'bob'), JSON.stringify(config));
  await shell(
    'kubectl run elsewhere-only -n gpu-queue --image example.com/app --overrides \'{"spec":{"schedulerName":"berth","nodeSelector":{"no":"such"}}}\'',
  );
  const ui = start('ui', '--kubeconfig', join(folder, 'bob'));
  const page = await open(await ui.url());
  await shows(page.getByRole('alert'), /^Forbidden\. .*you may not list pods in namespace default/);

  await shell('kubectl create rolebinding bob --clusterrole view --user bob');
  await shows(page.getByRole('status'), 'Live');
  await shows(page.getByLabel('Notes'), /You may not list .*nodes/);
  await shows(page.locator('.totals a').first(), 'Nodes unknown');
  await shows(page.locator('#evictions tbody a'), /^train-/);
  await page.locator('#pods').getByRole('link', { name: 'hotfix' }).click();
  await shows(page.getByRole('dialog'), /placed on gpu-/);
  await page.keyboard.press('Escape');
  await shell('kubectl label node gpu-1 berth.scheduler/gpu-slots=0 --overwrite');
  await shell('sed s/train/later/ train.yaml | kubectl apply -f -');
  await shows(page.locator('.timeline .position'), '1', '2', '3', '4', '5');
  await shows(
    (await open(await demo.url())).locator('#waiting tbody a', { hasText: 'elsewhere-only' }),
    'elsewhere-only',
  );
  expect(await page.content()).not.toContain('elsewhere-only');

  expect(await demo.stop()).toBe(0);
  await shows(page.getByRole('alert'), /^Out of date\. The cluster is not being followed/);
  expect(await ui.stop()).toBe(0);
});
