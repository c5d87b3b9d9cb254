import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { until } from '../support/until.js';
import { launchChromium } from './chromium.js';

/** One Chromium for the file. A test fails if a page throws, breaks its security policy, or asks another server. */
export function useBrowser() {
  let browser: Browser;
  const faults: string[] = [];
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(() => browser.close());
  return async (url: string, options: BrowserContextOptions = {}): Promise<Page> => {
    const page = await browser.newPage(options);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (line) => /Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on('request', (request) => request.url().startsWith(`${new URL(url).origin}/`) || faults.push(request.url()));
    await page.goto(url);
    return page;
  };
}

/** Waits until the visible texts of the elements, with their white space folded, are as expected. */
export async function shows(locator: Locator, ...expected: (string | RegExp)[]): Promise<void> {
  const matchers = expected.map((each) => (typeof each === 'string' ? each : expect.stringMatching(each)));
  await until(`${locator} shows ${expected.join(', ')}`, async () => {
    const texts = await locator.allInnerTexts();
    expect(texts.map((text) => text.replace(/\s+/g, ' ').trim())).toEqual(matchers);
    return true;
  });
}
