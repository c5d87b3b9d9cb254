import { keyOf } from '../api/refs.js';
import { age, count, printable, some, table } from '../api/text.js';
import type { Cause } from '../framework/report.js';
import type { Summary, WorkloadExplanation } from './explain-workload.js';
import type { Explanation } from './explain.js';
import type { Start } from './no-estimate.js';
import { startText } from './places.js';
import { noteLines, paragraphs } from './status.js';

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
export function sentence(message: string): string {
  const isWord = ['waiting ', 'the ', 'it ', 'its '].some((word) => message.startsWith(word));
  return isWord ? message.charAt(0).toUpperCase() + message.slice(1) : message;
}

export function causeLines(causes: readonly Cause[]): string[] {
  return causes.flatMap(({ message, fix }) => [
    `- ${printable(sentence(message))}`,
    ...(fix === null ? [] : [`  Fix: ${printable(fix)}`]),
  ]);
}

export function estimateLines({ estimatedStart, noEstimate }: Start, now: number): string[] {
  if (estimatedStart) return [`Estimated start: ${startText(estimatedStart, now)}, at ${estimatedStart}.`];
  return noEstimate ? [`Estimated start: unknown. ${printable(noEstimate.message)}`, `  Fix: ${noEstimate.fix}`] : [];
}

export function explanationText(explanation: Explanation, now: number): string {
  const { state, node, causes, events, notes } = explanation;
  const calm = state === 'placed' && causes.length === 0 ? ' Berth sees nothing wrong with it.' : '';
  const rows = events.map(({ time, reason, message }) => [time && age(now - Date.parse(time)), reason, message]);
  const blocks = [
    [printable(`Pod ${keyOf(explanation)} ${STATES[state]}${node === null ? '' : ` on node ${node}`}.${calm}`)],
    causeLines(causes),
    estimateLines(explanation, now),
    rows.length > 0 ? ["Berth's Events:", ...table(['AGE', 'REASON', 'MESSAGE'], rows)] : [],
    noteLines(notes),
  ];
  return paragraphs(blocks);
}

export function workloadText(workload: WorkloadExplanation, now: number): string {
  const { kind, causes, summaries, notes } = workload;
  const total = summaries.reduce((sum, { pods }) => sum + pods.length, 0);
  return paragraphs([
    [printable(`${kind} ${keyOf(workload)} has ${total === 0 ? 'no pods' : count(total, 'pod')}.`)],
    causeLines(causes),
    ...summaries.map((summary) => summaryLines(summary, now)),
    noteLines(notes),
  ]);
}

function summaryLines({ pods, first, last }: Summary, now: number): string[] {
  const many = pods.length > 1;
  const state = many ? STATES[first.state].replace(/^is /, 'are ').replace(' its ', ' their ') : STATES[first.state];
  const example = many && first.causes.length > 0 ? `. For ${first.name}:` : '';
  const tail = `The last is number ${last.position ?? 0}. Its estimated start: ${startText(last.estimatedStart, now)}.`;
  return [
    printable(`${count(pods.length, 'pod')} ${state}: ${some(pods)}${example}`),
    ...causeLines(first.causes),
    ...estimateLines(first, now),
    ...(last.position !== null && last.position !== first.position ? [tail] : []),
  ];
}
