import { keyOf } from '../api/refs.js';
import { count, printable, some } from '../api/text.js';
import { causeLines, estimateLines, sentence } from '../report/explain-text.js';
import { noteLines, paragraphs } from '../report/status.js';
import type { Report } from './check.js';
import type { Outcome } from './outcomes.js';

/** Findings start with FILE:LINE, which editors and CI systems turn into links. */
export function reportText({ objects, findings, outcomes, notes }: Report, now: number): string {
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const never = outcomes.reduce((sum, { outcome, pods }) => sum + (outcome === 'never' ? pods : 0), 0);
  const totals = [count(errors, 'error'), count(findings.length - errors, 'warning')];
  if (never > 0) totals.push(`${count(never, 'pod')} that would never start`);
  return paragraphs([
    findings.flatMap(({ file, line, severity, message, fix }) => [
      printable(`${file}:${line}: ${severity}: ${sentence(message)}`),
      `  Fix: ${printable(fix ?? '')}`,
    ]),
    ...outcomes.map((row) => [
      printable(`${row.file}:${row.line}: ${row.kind} ${keyOf(row)}: ${count(row.pods, row.role)} ${fateOf(row)}`),
      ...causeLines(row.causes),
      ...estimateLines(row, now),
    ]),
    noteLines(notes),
    [`Checked ${count(objects, 'object')}: ${totals.join(', ')}.`],
  ]);
}

function fateOf({ outcome, nodes, victims }: Outcome): string {
  return {
    runs: `would run on ${some(nodes, 5)}.`,
    preempts: `would preempt ${some(victims.map(keyOf), 5)}, and run on ${some(nodes, 5)}.`,
    waits: 'would wait.',
    never: 'would never start on the nodes that there are, even if they were empty.',
    unknown: 'would be created. You may not read enough of the cluster to see what follows.',
  }[outcome];
}
