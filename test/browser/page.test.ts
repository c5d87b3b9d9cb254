import { afterEach, describe, expect, test } from '@jest/globals';
import axe from 'axe-core';
import { begin, ENABLED, replica, scattered } from '../support/fragments.js';
import { berth } from '../support/manifests.js';
import { serveWorld } from '../support/ui.js';
import { until } from '../support/until.js';
import { shows, useBrowser } from './harness.js';
import { addPod, busyWorld, emptyWorld, largeWorld, sharedWorld } from './scenes.js';

const open = useBrowser();
let ui;
afterEach(() => ui.stop());

async function show(world, state = {}, options = {}) {
  ui = await serveWorld(world, state);
  return open(ui.url, options);
}

const queued = (page) => page.locator('#queue .who a');
const nodeNames = (page) => page.locator('.card h3 a');
const link = (page, name) => page.getByRole('link', { name, exact: true }).first();
const focused = (page) => page.locator(':focus');
const eviction = (fields = {}) => ({
  namespace: 'vision',
  name: 'train-z',
  time: new Date().toISOString(),
  by: 'berth',
  message: 'Evicted by Berth',
  ...fields,
});

test('shows nodes, the queue and each list, and follows a change', async () => {
  const world = busyWorld();
  const page = await show(world, { evictions: [eviction()] });
  await shows(page.getByRole('status'), 'Live');
  await shows(
    page.locator('.card', { hasText: 'gpu-4' }),
    /linux · 2 GPUs · 2 pods render\/frames-1 render\/frames-2 CPU 75%/,
  );
  await shows(page.locator('.card', { hasText: 'not ready' }), /^linux-2/);
  await shows(queued(page), 'finetune', 'train-c', 'frames-3', 'frames-4');
  await shows(page.locator('.when b'), 'in 6m', 'in 12m', 'in 17m', 'in 25m');
  await shows(page.locator('#pairs tbody tr'), 'shop none yet solver waiting');
  await shows(page.locator('#groups tbody tr'), 'shop front 2 of 2 linux-1 together');
  await shows(page.locator('#tasks tbody tr'), /^shop catalog run-after-ready catalog-\S+ waiting/);
  await shows(page.locator('#waiting tbody a'), 'huge', 'solver');
  await shows(page.locator('#evictions tbody tr'), /train-z by berth \d+s Evicted by Berth/);

  world.cluster.pods.remove(world.cluster.pods.get('train-a'));
  await shows(page.locator('.card', { hasText: 'gpu-1' }), /1 free slot/);
  addPod(world, 'speech/finetune', { gpus: 1, node: 'gpu-1' });
  await shows(page.locator('.card', { hasText: 'gpu-1' }), /speech\/finetune/);
  await shows(queued(page), 'train-c', 'frames-3', 'frames-4');
});

test('shows gangs, shares, and a reservation on the timeline and on its nodes', async () => {
  const page = await show(sharedWorld());
  await shows(page.locator('#gangs tbody tr'), 'shop etl 0 of 3 has 1 pod short', 'speech asr 0 of 2 waiting');
  await shows(
    page.locator('.share'),
    'render holds 2 slots share 1.3 at weight 1 · at most 2 · 2 waiting',
    'speech holds 0 slots share 1.3 at weight 1 · 2 waiting',
    'vision holds 2 slots share 2.5 at weight 2 · 1 waiting',
  );
  await shows(page.locator('#reservations tbody tr'), 'speech asr-0 1 of 2 slots gpu-2, gpu-1 in 12m');
  await shows(page.locator('.entry:has(.due) .who > div'), /^asr-0\s?with 1 more\s?1 of 2 slots kept$/);
  const [axis, due] = await Promise.all(['.future:has(.due)', '.due'].map((each) => page.locator(each).boundingBox()));
  await shows(page.locator('.axis .future'), 'in 1h');
  expect((due.x - axis.x) / axis.width).toBeCloseTo(12.5 / 60, 1);

  await page.getByLabel('Kind of node').selectOption('kept');
  await shows(page.locator('.card'), /^gpu-1 .*train-a reserved for asr-0/, /^gpu-2 .*1 free slot reserved for asr-0/);
  await link(page, 'asr-0').click();
  await page.getByRole('dialog').getByRole('link', { name: 'asr-1' }).click();
  await shows(
    page.getByRole('dialog'),
    /^Pod speech\/asr-1 .*Estimated start: in 6m .*kept for it: 1 of 2 .*Starts together with asr-0/,
  );
});

test('shows the moves that make room for a pod', async () => {
  const world = scattered(ENABLED, {}, emptyWorld(ENABLED));
  begin(world);
  const page = await show(world);
  await shows(page.locator('#moves tbody tr'), /^test big n-1 0 of 2 pods n-\d, n-\d$/);
  world.addPod('web-7', replica('web', 'n-2'));
  await shows(page.locator('#moves tbody tr'), /1 of 2 pods/);
  await page.locator('#moves').getByRole('link', { name: 'big' }).click();
  await shows(page.getByRole('dialog'), /Berth is moving 2 pods off node n-1 for it/);
});

test('a click on a pod explains it, a click on a node lists its pods, and Back undoes each', async () => {
  const page = await show(busyWorld());
  const panel = page.getByRole('dialog');
  await link(page, 'huge').click();
  await shows(panel, /^Pod shop\/huge .*request 64 cpu.* Fix: /);
  await page.goBack();
  await shows(panel);
  await link(page, 'linux-1').click();
  await shows(panel.getByRole('link'), 'cache', 'catalog', 'web');
  await panel.getByRole('link', { name: 'web' }).click();
  await shows(panel, /placed on linux-1 Berth sees nothing wrong/);
  await page.goBack();
  await shows(panel, /^Node linux-1/);
  await page.goto(`${ui.url}&pod=shop/absent`);
  await shows(panel.getByRole('alert'), 'there is no pod absent in namespace shop');
});

test('the search and the filters are kept in the URL', async () => {
  const page = await show(busyWorld());
  await page.getByLabel('Namespace', { exact: true }).selectOption('render');
  await shows(nodeNames(page), 'gpu-4');
  await page.getByLabel('Kind of node').selectOption('gpu');
  await page.getByRole('searchbox').fill('  FRAMES-4 slot');
  await until('the URL has the search', () => page.url().includes('FRAMES-4'));
  await page.reload();
  await shows(queued(page), 'frames-4');
  await shows(page.locator('#groups .empty'), 'Nothing here matches the filters.');
  expect(await page.getByLabel('Kind of node').inputValue()).toBe('gpu');
  await page.getByRole('button', { name: 'Clear' }).click();
  await page.getByLabel('Kind of node').selectOption('windows');
  await shows(nodeNames(page), 'windows-1');
  expect(await queued(page).count()).toBe(4);
});

test('works by keyboard alone, and an update does not take the focus', async () => {
  const world = busyWorld();
  const page = await show(world);
  await shows(page.getByRole('status'), 'Live');
  await page.keyboard.type('/render/frames-3');
  await shows(queued(page), 'frames-3');
  await until('Tab reaches the pod', async () => {
    await page.keyboard.press('Tab');
    return (await focused(page).allInnerTexts())[0] === 'frames-3';
  });
  addPod(world, 'render/frames-30', { gpus: 1, age: 86_400 });
  await shows(queued(page), 'frames-30', 'frames-3');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('dialog'), /^Pod render\/frames-3 .*Estimated start: unknown .*in the GPU queue/);
  await shows(focused(page), 'Close');
  await page.keyboard.press('Escape');
  await shows(focused(page), 'frames-3');
  expect(page.url()).not.toContain('pod=');
});

describe('says so when it is', () => {
  test('loading, forbidden, not connected or empty', async () => {
    const page = await show(emptyWorld(), { kind: 'loading' });
    await shows(page.locator('main'), 'Reading the cluster…');
    ui.state = { kind: 'forbidden', message: 'you may not list pods' };
    await shows(page.getByRole('alert'), /^Forbidden\. .*you may not list pods/);
    ui.state = { kind: 'unreachable', message: 'cannot reach the API server' };
    await shows(page.getByRole('alert'), /^Not connected\. .*cannot reach/);
    await shows(page.locator('main'), '');
    ui.state = {};
    await shows(
      page.locator('#nodes .empty, #queue .empty'),
      'The cluster has no nodes.',
      'No job waits for a GPU slot.',
    );
    await shows(page.getByRole('alert'));
  });

  test('out of date, and keeps the last picture', async () => {
    const page = await show(busyWorld(), { fault: 'the watch failed' });
    await shows(page.getByRole('alert'), /^Out of date\. .*the watch failed/);
    ui.state = {};
    await shows(page.getByRole('status'), 'Live');
    await ui.stop();
    await shows(page.getByRole('alert'), /^Out of date\. berth ui does not answer/);
    expect(await queued(page).count()).toBe(4);
  });
});

test('text from the cluster stays text', async () => {
  const markup = '<b id="mine">bold</b><img src="x">';
  const world = emptyWorld();
  addPod(world, 'shop/odd', { annotations: berth({ 'start-timeout': markup }) });
  const page = await show(world, { notes: [markup], evictions: [eviction({ message: `${markup}\u202e` })] });
  await shows(page.locator('#evictions td:last-child'), `${markup}\\u202e`);
  await link(page, 'odd').click();
  await shows(page.getByRole('dialog'), /<b id=.*bold<\/b>/);
  expect(await page.locator('#mine, main img, dialog img').count()).toBe(0);
});

test.each([
  ['light', 1360],
  ['dark', 1360],
  ['light', 320],
  ['dark', 760],
])('in %s colours at %i pixels, nothing overflows and axe finds no fault', async (colorScheme, width) => {
  const world = sharedWorld();
  addPod(world, `${'n'.repeat(63)}/${'p'.repeat(253)}`, { gpus: 1 });
  const state = { notes: ['A note.'], evictions: [eviction({ name: 'e'.repeat(253) })] };
  const page = await show(world, state, { colorScheme, viewport: { width, height: 800 } });
  const faults = async () => {
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate('axe.run({ preload: false })');
    return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  };
  await shows(page.getByRole('status'), 'Live');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
  expect(await faults()).toEqual([]);
  const ink = await page.evaluate('getComputedStyle(document.body).color');
  expect(Number(/\d+/.exec(ink)[0]) > 128).toBe(colorScheme === 'dark');
  await link(page, 'train-c').click();
  await page.locator('.causes').waitFor();
  expect(await faults()).toEqual([]);
});

test('at 5,000 nodes and 10,000 waiters it draws few elements, and reaches every row', async () => {
  const page = await show(largeWorld(5000));
  await shows(page.locator('#nodes .count, #queue .count'), '5,000', '10,000');
  expect(await page.locator('*').count()).toBeLessThan(1000);
  await page.locator('#queue').getByLabel('Last page').click();
  await shows(page.locator('#queue .position').last(), '10,000');
  await page.locator('.overview svg').click({ position: { x: 2, y: 2 } });
  await shows(page.getByRole('dialog'), /^Node gpu-1 .*run-1 /);
  await page.keyboard.press('Escape');
  await page.getByRole('searchbox').fill('-4321');
  await shows(queued(page), 'wait-4321');
  await shows(nodeNames(page), 'gpu-4321');
});
