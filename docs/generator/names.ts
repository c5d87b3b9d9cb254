// The pages of what Berth writes to the cluster.
import ts from 'typescript';
import { EVENTS } from '../../src/api/reasons.js';
import { code, required, table, type Page } from './markdown.js';
import { commentOf, declarationOf, nodesOf, stringOf } from './source.js';

export function eventsPage(): Page {
  const rows = Object.entries(EVENTS).map(([reason, meaning]) => [code(reason), meaning]);
  return { title: 'Events', source: '`src/api/reasons.ts`', blocks: [table(['Reason', 'Meaning'], rows)] };
}

export function recordsPage(): Page {
  const rows = nodesOf(ts.isNewExpression)
    .filter(({ expression }) => expression.getText() === 'RecordFormat')
    .map(({ arguments: args, parent }) => {
      const name = stringOf(args?.[0]) ?? '';
      return [code(name), required(commentOf(parent), `the record ${name}`)];
    });
  return {
    title: 'Stored records',
    source: 'the comment on each `RecordFormat` in `src`',
    blocks: [commentOf(declarationOf('RecordFormat', 'src/api/records.ts')), table(['Record', 'Meaning'], rows.sort())],
  };
}
