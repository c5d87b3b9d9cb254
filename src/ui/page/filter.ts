import type { Named, QueueEntry } from '../protocol.js';
import { param } from './route.js';

export function isFiltered(): boolean {
  return param('q').trim() !== '' || param('namespace') !== '';
}

export function inNamespace({ namespace }: { readonly namespace: string }): boolean {
  return [namespace, ''].includes(param('namespace'));
}

export function hasPod(entry: QueueEntry, { namespace, name }: Named): boolean {
  return entry.namespace === namespace && (entry.name === name || entry.with.includes(name));
}

function searchWords(): string[] {
  return param('q').toLowerCase().split(/\s+/).filter(Boolean);
}

/** The pods that the filters ask for come first. */
export function soughtFirst(pods: readonly Named[]): Named[] {
  const words = searchWords();
  const hits = (pod: Named): number =>
    Number(inNamespace(pod)) + words.filter((word) => `${pod.namespace}/${pod.name}`.includes(word)).length;
  return pods.toSorted((a, b) => hits(b) - hits(a));
}

/** The rows whose text has every word of the search. */
export function searched<Row>(rows: readonly Row[], textOf: (row: Row) => string): readonly Row[] {
  const words = searchWords();
  if (words.length === 0) return rows;
  return rows.filter((row) => {
    const text = textOf(row).toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** The rows of the chosen namespace that the search finds. It looks at every name and message, but not at times or UIDs. */
export function matching<Row extends { readonly namespace: string }>(rows: readonly Row[]): readonly Row[] {
  return searched(param('namespace') === '' ? rows : rows.filter(inNamespace), (row) => {
    let text = 'name' in row ? `${row.namespace}/${String(row.name)}` : '';
    for (const key in row) {
      const value = row[key];
      if ((typeof value === 'string' && !UNSEARCHED.has(key)) || Array.isArray(value)) text += ` ${String(value)}`;
    }
    return text;
  });
}

const UNSEARCHED = new Set(['uid', 'since', 'time', 'estimatedStart', 'due', 'expectedEnd']);
