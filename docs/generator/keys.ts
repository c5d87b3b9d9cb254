import ts from 'typescript';
import { PREFIX, type KeySpec } from '../../src/api/keys.js';
import { keysOf } from '../../src/cache/extensions.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { code, required, type Page } from './markdown.js';
import { commentOf, declarationOf, nodesOf, propertyOf, schemaTable, stringOf } from './source.js';

const HEADINGS: Record<KeySpec['place'], string> = {
  label: 'Pod labels',
  annotation: 'Pod annotations',
  'scheduling gate': 'Scheduling gates',
  'node label': 'Node labels',
  'node annotation': 'Node annotations',
  'namespace label': 'Namespace labels',
  'namespace annotation': 'Namespace annotations',
  condition: 'Pod conditions that Berth sets',
};

export function keysPage(): Page {
  const comments = new Map(
    nodesOf(ts.isPropertyAssignment)
      .filter(({ initializer }) => stringOf(propertyOf(initializer, 'place')))
      .map((key) => [
        ts.isComputedPropertyName(key.name) ? stringOf(key.name.expression) : key.name.text,
        commentOf(key),
      ]),
  );
  const keys = Object.entries(keysOf(PLUGINS)).sort(([a], [b]) => a.localeCompare(b, 'en'));
  const entry = ([name, { anyScheduler, onlyFor, limit }]: [string, KeySpec]): string[] => [
    `### ${name}`,
    [
      required(comments.get(name), `the key ${name}`),
      ...(onlyFor ? [`It is only for ${onlyFor}.`] : []),
      ...(anyScheduler ? ['It works under any scheduler.'] : []),
      ...(limit ? [`Its value may have ${limit.length} characters.`] : []),
    ].join('\n'),
  ];
  return {
    title: 'Keys',
    source: "the comment on each key's declaration in `src`",
    blocks: [
      `Each key has the prefix ${code(PREFIX)}. ${commentOf(declarationOf('KeySpec', 'src/api/keys.ts'))}`,
      ...Object.entries(HEADINGS).flatMap(([place, heading]) => [
        `## ${heading}`,
        ...keys.filter(([, spec]) => spec.place === place).flatMap(entry),
      ]),
      '## Fields of a task',
      schemaTable('schema', 'src/plugins/tasks/task.ts'),
    ],
  };
}
