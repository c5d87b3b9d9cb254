import { chromium } from 'playwright-core';
import { onPath } from '../../src/sandbox/cache.js';

const QUIET = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

export function launchChromium() {
  const executablePath = process.env.BERTH_CHROMIUM || onPath('chromium', process.env);
  if (!executablePath) throw new Error('The browser tests need chromium on PATH, or its path in BERTH_CHROMIUM.');
  return chromium.launch({ executablePath, args: QUIET });
}
