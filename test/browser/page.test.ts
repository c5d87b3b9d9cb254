import { afterEach, describe, expect, test } from '@jest/globals';
import axe from 'axe-core';
import { begin, ENABLED, replica, scattered } from '../support/fragments.js';
import { member } from '../support/gangs.js';
import { berth, nodes } from '../support/manifests.js';
import { serveWorld } from '../support/ui.js';
import { until } from '../support/until.js';
import { shows, useBrowser } from './harness.js';
import { addPod, busyWorld, emptyWorld, labWorld, largeWorld, sharedWorld } from './scenes.js';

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
const eviction = ({ name = 'train-z', message = 'Evicted by Berth' } = {}) => ({
  metadata: {},
  involvedObject: { namespace: 'vision', name, uid: 'evicted' },
  reason: 'Evicted',
  lastTimestamp: new Date().toISOString(),
  source: { component: 'berth' },
  message,
});
const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };

/** Whether the whole element is in the window, and nothing cuts it off or covers it. */
const isInSight = (locator) =>
  locator.evaluate((element) =>
    [...element.getClientRects()].every(({ left, right, top, height }) =>
      [left + 1, right - 1].every((x) => element.contains(document.elementFromPoint(x, top + height / 2))),
    ),
  );

test('shows nodes, the queue and each list, and follows a change', async () => {
  const world = busyWorld();
  const page = await show(world, { events: [eviction()] });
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
    'render holds 2 GPUs share 1.3 at weight 1 · at most 2 slots · waits for 2',
    'speech holds 0 GPUs share 1.3 at weight 1 · waits for 2',
    'vision holds 2 GPUs share 2.5 at weight 2 · waits for 1',
  );
  await shows(page.locator('#reservations tbody tr'), 'speech asr-0 1 of 2 slots gpu-1, gpu-2 in 12m');
  await shows(page.locator('.entry:has(.due) .who > div'), /^asr-0\s?with 1 more\s?2 GPUs\s?1 of 2 slots kept$/);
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

test("shows a lab's terms, its holders, closing nodes, expedited jobs and what is wrong with a gang", async () => {
  const page = await show(labWorld());
  await shows(
    page.locator('.share'),
    'guests holds 0 GPUs share 0 at weight 1 · paused · waits for 1',
    'students holds 5 GPUs share 6 at weight 1 · guaranteed 4 · at most 6 · turns of 8h · waits for 4',
    'vision holds 10 GPUs share 18 at weight 2 · guaranteed 12 · waits for 9',
  );
  await shows(
    page.locator('#jobs tbody tr'),
    /^students statefulset\/notebook on gpu-2 1 3h in (5h|4h59m)$/,
    /^students job\/sweep 2 pods on gpu-2 4 20m\S* in 5[45]m$/,
    'vision pod/train on gpu-1 8 2h unknown',
    /^vision pod\/render on gpu-3 2 10m\S* unknown$/,
  );
  await shows(page.locator('.entry .who > div', { hasText: 'expedited' }), /^thesis\s?4 GPUs\s?expedited$/);
  await shows(page.locator('#gangs tbody tr'), /^vision \S+ .*short \w+/);
  await shows(page.locator('.card .slots').first(), 'vision/train');
  await page.getByLabel('Kind of node').selectOption('closing');
  await shows(page.locator('.card'), /^gpu-2 .*closes in (2h|1h59m) · 1 job may overrun/);
  await page.getByRole('searchbox').fill('sweep-2');
  await shows(page.locator('#jobs td:nth-child(2) > div > a'), 'job/sweep');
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

test('any pod of Berth is found by its name or its namespace, and opened', async () => {
  const world = emptyWorld().addNodes({ name: 'plain' }, { name: 'gpu', gpus: 8, labels: berth({ 'gpu-slots': '8' }) });
  for (let n = 1; n <= 52; n++) addPod(world, `team-${n % 6}/web-${n}x`, { node: 'plain' });
  for (let n = 1; n <= 8; n++) addPod(world, `ml/train-${n}`, { node: 'gpu', gpus: 1 });
  const page = await show(world);
  const found = page.locator('#pods td:nth-child(2) a');
  await shows(page.locator('#pods .count'), '60');
  for (const { name } of world.cluster.pods.values()) {
    await page.getByRole('searchbox').fill(name);
    await shows(found, name);
  }
  await shows(page.locator('.taken a').first(), 'train-8');
  await page.getByRole('searchbox').fill('');
  await page.getByLabel('Namespace', { exact: true }).selectOption('team-5');
  await shows(found, ...[5, 11, 17, 23, 29, 35, 41, 47].map((n) => `web-${n}x`));
  await found.last().click();
  await shows(page.getByRole('dialog'), /^Pod team-5\/web-47x Close placed on plain/);
});

test('an unknown estimate has its cause and its fix, in the queue and in the panel', async () => {
  const world = emptyWorld().addNodes({ name: 'gpu', gpus: 1 });
  addPod(world, 'ml/open-ended', { gpus: 1, node: 'gpu' });
  addPod(world, 'ml/next', { gpus: 1 });
  const page = await show(world);
  const why = /tells the end of ml\/open-ended Fix: set activeDeadlineSeconds/;
  await shows(page.locator('.why-unknown'), why);
  await link(page, 'unknown').click();
  await shows(page.getByRole('dialog'), why);
  addPod(world, 'ml/open-ended', { gpus: 1, node: 'gpu', spec: { activeDeadlineSeconds: 600 } });
  await shows(page.getByRole('dialog'), /Estimated start: in 10m/);
  await shows(page.locator('.why-unknown'));
});

test.each([{}, PHONE])('the last page of 121 waiters shows row 121, with %j', async (options) => {
  const world = emptyWorld().addNodes({ name: 'gpu', gpus: 1 });
  addPod(world, 'ml/holder', { gpus: 1, node: 'gpu', spec: { activeDeadlineSeconds: 60 } });
  for (let n = 1; n <= 121; n++) addPod(world, `ml/wait-${n}`, { gpus: 1, age: 200 - n });
  const page = await show(world, {}, options);
  const last = page.locator('#queue').getByLabel('Last page');
  await last.evaluate((button) => button.scrollIntoView({ block: 'center' }));
  await last.click();
  await shows(queued(page), 'wait-121');
  expect(await isInSight(queued(page))).toBe(true);
});

test.each([{}, PHONE])("a long namespace leaves the pod's name and its reason in sight, with %j", async (options) => {
  const world = emptyWorld().addNodes(nodes('gpu', 6, { gpus: 1 }));
  for (let n = 1; n <= 7; n++)
    addPod(world, `${'n'.repeat(63)}/job-${n}`, { gpus: 1, node: n < 7 ? `gpu-${n}` : undefined });
  const page = await show(world, {}, options);
  await shows(page.locator('.timeline .who .words'), 'waiting for a free GPU slot');
  for (const each of [page.locator('.taken a').first(), page.locator('.timeline .who .words')]) {
    await each.evaluate((element) => scrollBy(0, element.getBoundingClientRect().top - innerHeight / 2));
    expect(await isInSight(each)).toBe(true);
  }
});

test('selecting text leaves the panel open, and a click beside it closes it', async () => {
  const page = await show(busyWorld());
  await link(page, 'huge').click();
  const { x, y } = await page.locator('.causes .words').first().boundingBox();
  await page.mouse.move(x + 40, y + 9);
  await page.mouse.down();
  for (const to of [x + 200, 100]) await page.mouse.move(to, y + 9, { steps: 4 });
  await page.mouse.up();
  expect(await page.evaluate('getSelection().toString()')).not.toBe('');
  expect(page.url()).toContain('pod=');
  await page.mouse.click(100, y);
  await shows(page.getByRole('dialog'));
});

test('Back undoes a search, and the hash keeps its section through a panel and a new visit', async () => {
  const page = await show(busyWorld(), { events: [eviction()] });
  await page.getByRole('searchbox').pressSequentially('train');
  await page.locator('.totals a[href="#evictions"]').click();
  await page.locator('#evictions tbody a').click();
  await page.keyboard.press('Escape');
  await until('the URL has the view', () => page.url().endsWith('&q=train#evictions'));
  const again = await open(page.url());
  await until('the section is in sight', () => isInSight(again.locator('#evictions h2')));
  await page.goBack();
  await shows(page.getByRole('dialog'), /^Pod vision\/train-z/);
  await page.goBack();
  expect(await isInSight(page.locator('#evictions h2'))).toBe(true);
  await page.goBack();
  await shows(queued(page), 'train-c');
  await page.goBack();
  await shows(queued(page), 'finetune', 'train-c', 'frames-3', 'frames-4');
});

test('nodes sort by their numbers, also for a tenant and in a list', async () => {
  const world = emptyWorld();
  for (const n of [10, 2, 1]) addPod(world, `ml/run-${n}`, member('run', 3, { node: `gpu-${n}` }));
  const page = await show(world, { gaps: new Map([['Node', 'everywhere']]) });
  await shows(nodeNames(page), 'gpu-1', 'gpu-2', 'gpu-10');
  await shows(page.locator('#gangs tbody tr'), /gpu-1, gpu-2, gpu-10/);
});

test('on a phone each square of the map can be tapped', async () => {
  const page = await show(largeWorld(200), {}, PHONE);
  const map = page.locator('.overview svg');
  const [, , columns, rows] = (await map.getAttribute('viewBox')).split(' ').map(Number);
  const size = (await map.boundingBox()).width / columns;
  expect(size).toBeGreaterThanOrEqual(24);
  await page.locator('.overview > div').evaluate((box) => box.scrollTo(0, box.scrollHeight));
  await map.tap({ position: { x: size / 2, y: (rows - 0.5) * size } });
  await shows(page.getByRole('dialog'), new RegExp(`^Node gpu-${(rows - 1) * columns + 1} `));
});

test('the rows of gangs, groups and tasks lead to their pods', async () => {
  const world = sharedWorld();
  const page = await show(world);
  const panel = page.getByRole('dialog');
  const task = page.locator('#tasks td:nth-child(3) a');
  const ownerReferences = [{ kind: 'Job', name: await task.innerText(), uid: 'job', controller: true }];
  addPod(world, 'shop/configure', { metadata: { ownerReferences } });
  for (const [row, ...members] of [
    [link(page, 'asr'), 'asr-0 waiting', 'asr-1 waiting'],
    [link(page, 'front'), 'cache on linux-1 placed', 'web on linux-1 placed'],
    [task, 'configure waiting'],
  ]) {
    await page.keyboard.press('Escape');
    await row.click();
    await shows(panel.getByRole('listitem'), ...members);
  }
  await panel.getByRole('link', { name: 'configure' }).click();
  await shows(panel, /^Pod shop\/configure/);
});

test('text from the cluster stays text', async () => {
  const markup = '<b id="mine">bold</b><img src="x">';
  const world = emptyWorld();
  addPod(world, 'shop/odd', { annotations: berth({ 'start-timeout': markup }) });
  const page = await show(world, { notes: [markup], events: [eviction({ message: `${markup}\u202e` })] });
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
  addPod(world, `${'n'.repeat(63)}/${'h'.repeat(253)}`, { gpus: 1, node: 'gpu-3' });
  const state = { notes: ['A note.'], events: [eviction({ name: 'e'.repeat(253) })] };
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
