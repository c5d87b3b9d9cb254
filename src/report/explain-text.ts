import { keyOf } from '../api/refs.js';
import type { Explanation } from './explain.js';
import { noteLines } from './status-text.js';
import { age, printable, table } from './text.js';

const STATES: Readonly<Record<Explanation['state'], string>> = {
  waiting: 'is waiting for a node',
  held: 'is held before its binding',
  placed: 'is placed',
  terminating: 'is terminating',
  succeeded: 'succeeded',
  failed: 'failed',
  gone: 'no longer exists',
};

/** The rules' reasons are written to follow kube-scheduler's own words. One that starts with a name is left alone. */
function sentence(message: string): string {
  return message.replace(/^(waiting|the|its?) /, (word) => word.charAt(0).toUpperCase() + word.slice(1));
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
  return blocks.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n');
}
