// How smooth the page is in a large cluster, on a real control plane: npm run build && npx tsx test/browser/measure.ts [NODES]
import { createAll, numbered, percentile } from '../bench/stage.js';
import { startCluster } from '../support/cluster.js';
import { nodes, pod } from '../support/manifests.js';
import { launchChromium } from './chromium.js';
import { startCommand } from './command.js';

const ROUNDS = 5;
const fleet = nodes('gpu', Number(process.argv[2] ?? 5000), { gpus: 8 });

/** Runs in the page. It notes the time from each key or click to the frame that shows its result, and the gaps between frames. */
const RECORDER = `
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
`;

/** With deadlines that differ, every start is estimated, which is most of the server's work. */
function job(name: string, index: number, nodeName?: string) {
  return pod(name, { gpus: 1, cpu: 3, spec: { nodeName, activeDeadlineSeconds: 3600 + 60 * (index % 100) } });
}

async function timed(step: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await step();
  return performance.now() - started;
}

function report(what: string, times: number[]): void {
  const [median, high, most] = [0.5, 0.99, 1].map((share) => percentile(times, share).toFixed(0));
  console.log(`${what}: median ${median} ms, 99th percentile ${high} ms, most ${most} ms, of ${times.length}`);
}

async function measure(c, page, url: string): Promise<void> {
  const queue = page.locator('#queue');
  report('The first picture', [await timed(() => page.goto(url).then(() => queue.waitFor()))]);
  await page.evaluate(RECORDER);
  const [changes, explanations] = [[], []];
  for (let round = 1; round <= ROUNDS; round++) {
    await queue.getByLabel('Next page').click();
    await page.getByRole('searchbox').pressSequentially(`waiting late-${round}`, { delay: 150 });
    await c.create(job(`late-${round}`, round));
    const link = queue.getByRole('link', { name: `late-${round}` });
    changes.push(await timed(() => link.waitFor()));
    await link.click();
    explanations.push(await timed(() => page.locator('.causes').waitFor()));
    await page.keyboard.press('Escape');
    await page.getByRole('searchbox').fill('');
  }
  report('From a key or a click to its frame', await page.evaluate('inputs'));
  report('Between frames', await page.evaluate('gaps'));
  report('From a new pod to its row', changes);
  report('From a click to its explanation', explanations);
}

const c = await startCluster({ nodes: fleet, berth: false, watchPods: false });
try {
  c.kubelet.stop();
  await c.plane.controllerManager.kill();
  const holders = fleet.map(({ name }, index) => job(`run-${index}`, index, name));
  await createAll(c, [...holders, ...numbered(2 * fleet.length, (n, index) => job(`wait-${n}`, index))]);
  const browser = await launchChromium();
  const ui = startCommand('ui', '--kubeconfig', c.kubeconfig());
  try {
    await measure(c, await browser.newPage({ viewport: { width: 1360, height: 900 } }), await ui.url());
  } finally {
    await ui.stop();
    await browser.close();
  }
} finally {
  await c.stop();
}
