import { keyOf } from '../api/refs.js';
import type { Explanation } from './explain.js';
import { noteLines, paragraphs } from './status.js';
import { age, printable, table } from '../api/text.js';

const STATES: Readonly<Record<Explanation['state'], string>> = {
  waiting: 'is waiting for a node',
  held: 'is held before its binding',
  placed: 'is placed',
  terminating: 'is terminating',
  succeeded: 'succeeded',
  failed: 'failed',
  gone: 'no longer exists',
};

/** The plugins' reasons are written to follow kube-scheduler's own words. One that starts with a name is left alone. */
function sentence(message: string): string {
  const isWord = ['waiting ', 'the ', 'it ', 'its '].some((word) => message.startsWith(word));
  return isWord ? message.charAt(0).toUpperCase() + message.slice(1) : message;
}

export function explanationText(explanation: Explanation, now: number): string {
  const { state, node, causes, events, notes } = explanation;
  const calm = state === 'placed' && causes.length === 0 ? ' Berth sees nothing wrong with it.' : '';
  const rows = events.map(({ time, reason, message }) => [time && age(now - Date.parse(time)), reason, message]);
  const blocks = [
    [printable(`Pod ${keyOf(explanation)} ${STATES[state]}${node === null ? '' : ` on node ${node}`}.${calm}`)],
    causes.flatMap(({ message, fix }) => [
      `- ${printable(sentence(message))}`,
      ...(fix === null ? [] : [`  Fix: ${printable(fix)}`]),
    ]),
    rows.length > 0 ? ["Berth's Events:", ...table(['AGE', 'REASON', 'MESSAGE'], rows)] : [],
    noteLines(notes),
  ];
  return paragraphs(blocks);
}
