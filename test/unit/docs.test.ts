import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { keysOf } from '../../src/cache/extensions.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { PAGES } from '../support/docs.js';

const read = (file) => readFileSync(file, 'utf8');
const source = readdirSync('src', { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => read(join('src', file)))
  .join('\n');
/** The names that the pattern finds in the source. */
const named = (pattern) => [...new Set([...source.matchAll(pattern)].map((found) => found.findLast(Boolean)))].sort();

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
  expect(Object.fromEntries(documented)).toEqual(
    Object.fromEntries(Object.entries(keysOf(PLUGINS)).map(([key, { place }]) => [key, place])),
  );
});

test('the reference has every Event and every record', () => {
  expect(namesOf('Events').sort()).toEqual(
    named(/\b(?:warn|inform)\(\s*(?:[^'()]|'Node'|'')*?, '([A-Z]\w+)'|(?:warn|inform)\(identify\([^)]*\), '(\w+)'/g),
  );
  expect(namesOf('Stored records').sort()).toEqual(named(/new RecordFormat\(\s*'(\w+)'/g));
});

test('the manual has every code of explain', () => {
  const codes = rowsOf('docs/cli.md', '`berth explain POD`').map(([code]) => code.replaceAll('`', ''));
  // The code custom is zod's.
  expect(codes.sort()).toEqual(named(/\bcause\(\s*(?:preempts \? 'queue' : )?'([\w-]+)'|code: '(?!custom')([\w-]+)'/g));
});

test('troubleshooting quotes messages that Berth has', () => {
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
