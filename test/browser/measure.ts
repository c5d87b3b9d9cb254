// How smooth the page is in a large cluster: npm run build && npx tsx test/browser/measure.ts
import { setTimeout as sleep } from 'node:timers/promises';
import { serveWorld } from '../support/ui.js';
import { launchChromium } from './chromium.js';
import { addPod, largeWorld } from './scenes.js';

const ROUNDS = 10;
const world = largeWorld(5000);
const [ui, browser] = await Promise.all([serveWorld(world), launchChromium()]);
const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
const answers: number[] = [];
page.on('requestfinished', (request) => request.url().includes('/api/') && answers.push(request.timing().responseEnd));
await page.goto(ui.url);
await page.locator('#queue').waitFor();

// From each key or click to the frame that shows its result, and the gaps between all frames.
await page.evaluate(`
  globalThis.inputs = [];
  globalThis.gaps = [];
  for (const type of ['input', 'click'])
    addEventListener(type, ({ timeStamp }) => requestAnimationFrame(() => setTimeout(() => inputs.push(performance.now() - timeStamp))));
  let last = performance.now();
  requestAnimationFrame(function frame() {
    gaps.push(performance.now() - last);
    last = performance.now();
    requestAnimationFrame(frame);
  });
`);
for (let round = 1; round <= ROUNDS; round++) {
  addPod(world, `team-0/late-${round}`, { gpus: 1 });
  await page.locator('#queue').getByLabel('Next page').click();
  await page.getByRole('searchbox').pressSequentially(`team-${round}`, { delay: 150 });
  await page.getByRole('searchbox').fill('');
  await sleep(1000);
}

function report(what: string, times: number[]): void {
  const at = (share: number) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1].toFixed(0);
  console.log(`${what}: median ${at(0.5)} ms, 99th percentile ${at(0.99)} ms, most ${at(1)} ms, of ${times.length}`);
}
report('From a key or a click to its frame', await page.evaluate('inputs'));
report('Between frames', await page.evaluate('gaps'));
report('An answer of the server', answers);
await Promise.all([browser.close(), ui.stop()]);
