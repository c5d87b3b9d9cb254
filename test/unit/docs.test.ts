import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { KEYS } from '../../src/api/keys.js';
import { RECORD_NAMES } from '../../src/api/records.js';
import { EVENT_REASONS } from '../../src/framework/actions.js';
import { PAGES } from '../support/docs.js';

const read = (file) => readFileSync(file, 'utf8');

/** The cells of the rows that start with a code span, under one heading. */
function rowsOf(page, heading) {
  const section = read(page)
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  return section
    .split('\n')
    .filter((line) => line.startsWith('| `'))
    .map((line) =>
      line
        .split('|')
        .slice(1)
        .map((cell) => cell.trim()),
    );
}

const namesOf = (heading) => rowsOf('docs/reference.md', heading).map(([name]) => name.replaceAll('`', ''));

test('the reference has every key, in its place', () => {
  const documented = rowsOf('docs/reference.md', 'Keys').map(([key, place]) => [key.replaceAll('`', ''), place]);
  expect(Object.fromEntries(documented)).toEqual(KEYS);
});

test('the reference has every Event and every record', () => {
  expect(namesOf('Events').sort()).toEqual([...EVENT_REASONS].sort());
  expect(namesOf('Stored records').sort()).toEqual([...RECORD_NAMES].sort());
});

test('troubleshooting quotes messages that Berth has', () => {
  const files = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.ts'));
  const source = files.map((file) => read(join('src', file))).join('\n');
  const rows = ['A pod is Pending', "Berth's log"].flatMap((heading) => rowsOf('docs/troubleshooting.md', heading));
  const quoted = rows.flatMap(([cell]) => cell.slice(1, -1).split('`, `'));
  // That one is kube-scheduler's own.
  expect(quoted.filter((words) => !source.includes(words))).toEqual(['connection refused']);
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
