// Draws the picture of the README again: npm run build && npx tsx test/browser/screenshot.ts
import { serveWorld } from '../support/ui.js';
import { launchChromium } from './chromium.js';
import { sharedWorld } from './scenes.js';

const [ui, browser] = await Promise.all([serveWorld(sharedWorld()), launchChromium()]);
const page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
await page.goto(ui.url);
const last = await page.locator('#shares').boundingBox();
const clip = { x: 0, y: 0, width: 1360, height: last.y + last.height + 13 };
await page.screenshot({ path: 'docs/images/ui.png', fullPage: true, clip });
await Promise.all([browser.close(), ui.stop()]);
