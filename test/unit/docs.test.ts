import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { NOTICE } from '../../docs/generator/markdown.js';
import { CAUSES, EVENTS } from '../../src/api/reasons.js';
import { openingManifest, PAGES } from '../support/docs.js';

const read = (file) => readFileSync(file, 'utf8');
const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
const source = filesIn('src')
  .filter((file) => file !== 'src/api/reasons.ts')
  .map(read)
  .join('\n');

test('the generated pages are up to date', async () => {
  const check = promisify(execFile)(process.execPath, ['--import', 'tsx', 'docs/generator/main.ts', '--check']);
  await expect(check).resolves.toMatchObject({ stdout: '' });
}, 600_000);

test('the pages that are written by hand have at most 18,000 words, as wc counts them', () => {
  const texts = PAGES.filter((page) => page !== 'CHANGELOG.md').map(read);
  const byHand = texts.filter((text) => !text.split('\n')[2].startsWith(NOTICE));
  expect(byHand.join('\n').match(/\S+/g).length).toBeLessThanOrEqual(18_000);
});

test('the README leads to every page', () => {
  expect(PAGES.filter((page) => page !== 'README.md' && !read('README.md').includes(`](${page})`))).toEqual([]);
});

test('each how-to page begins with a manifest', () => {
  const rows = read('README.md').match(/^\| How to .*/gm);
  // The simulator's input is a trace.
  const pages = rows.join().match(/docs\/(?!simulate)\w+\.md/g);
  expect(pages.filter((page) => !openingManifest(page))).toEqual([]);
});

// The compiler refuses a reason or code that is not declared.
test('every declared Event and code of explain is in use', () => {
  expect(Object.keys({ ...EVENTS, ...CAUSES }).filter((name) => !source.includes(`'${name}'`))).toEqual([]);
});

test('troubleshooting quotes messages that Berth has', () => {
  const quoted = read('docs/reference/troubleshooting.md').match(/(?<=^\| `)[^`]+/gm);
  // That one is kube-scheduler's own.
  expect(quoted.filter((words) => !source.includes(words))).toEqual(['connection refused']);
});

test('the pages that the code and the chart name exist', () => {
  const texts = [source, ...['config', 'deploy'].flatMap(filesIn).map(read)].join('\n');
  expect(texts.match(/\bdocs\/[\w/]+\.md/g).filter((page) => !existsSync(page))).toEqual([]);
});

test.each(PAGES)('the links of %s lead somewhere', (page) => {
  const anchorsOf = (file) =>
    read(file)
      .match(/^#+ .*/gm)
      .map((line) =>
        line
          .replace(/^#+ /, '')
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
