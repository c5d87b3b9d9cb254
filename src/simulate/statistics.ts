// The figures of one replay. These shapes are the command's JSON.
import { HOUR_MS } from '../api/duration.js';
import { compareNames } from '../api/text.js';
import { groupBy } from '../cache/indexes.js';
import type { Job } from './jobs.js';
import type { History, Run } from './replay.js';

export interface Waits {
  readonly meanSeconds: number;
  readonly p95Seconds: number;
  readonly maxSeconds: number;
}

export interface Figures {
  readonly jobs: number;
  readonly gpuHours: number;
  /** The part of the site's GPU time that these jobs had, from the first submission to the last end of any job. */
  readonly utilization: number;
  /** Of the jobs that started. A job that was preempted has waited more than once, and its waits are added up. */
  readonly wait: Waits;
  readonly preemptions: number;
  readonly lostGpuHours: number;
  readonly neverStarted: number;
  /** Jobs that were preempted and never ran to their end. */
  readonly unfinished: number;
}

export interface Statistics extends Figures {
  readonly teams: readonly (Figures & { readonly name: string })[];
  readonly sizes: readonly (Figures & { readonly gpus: string })[];
  readonly neverStartedReasons: readonly { readonly reason: string; readonly jobs: number }[];
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
const rounded = (value: number, digits: number): number => Number(value.toFixed(digits));

export function waitsOf(histories: readonly History[]): Waits {
  const waits = histories
    .flatMap(({ runs }) => (runs.length > 0 ? sum(runs.map(({ queued, start }) => start - queued)) / 1000 : []))
    .sort((a, b) => a - b);
  return {
    meanSeconds: rounded(sum(waits) / (waits.length || 1), 3),
    p95Seconds: waits[Math.ceil(waits.length * 0.95) - 1] ?? 0,
    maxSeconds: waits.at(-1) ?? 0,
  };
}

/** From the first submission to the last end. */
export function periodOf(histories: readonly History[]): { from: number; to: number } {
  const from = histories.reduce((first, { job }) => Math.min(first, job.submitted), Infinity);
  return { from, to: histories.reduce((last, { runs }) => Math.max(last, runs.at(-1)?.end ?? last), from) };
}

function figuresOf(histories: readonly History[], offeredGpuHours: number): Figures {
  const gpuHoursOf = (counts: (run: Run) => boolean): number =>
    sum(histories.map(({ job, runs }) => job.gpus * sum(runs.filter(counts).map(({ start, end }) => end - start)))) /
    HOUR_MS;
  const isEvicted = ({ evictedFor }: Run): boolean => evictedFor !== undefined;
  const gpuHours = gpuHoursOf(() => true);
  return {
    jobs: histories.length,
    gpuHours: rounded(gpuHours, 4),
    utilization: offeredGpuHours > 0 ? rounded(gpuHours / offeredGpuHours, 4) : 0,
    wait: waitsOf(histories),
    preemptions: sum(histories.map(({ runs }) => runs.filter(isEvicted).length)),
    lostGpuHours: rounded(gpuHoursOf(isEvicted), 4),
    neverStarted: histories.filter(({ runs }) => runs.length === 0).length,
    unfinished: histories.filter(({ runs }) => runs.length > 0 && runs.every(isEvicted)).length,
  };
}

/** 1, 2, 3-4, 5-8 and so on. */
function sizeOf({ job }: History): string {
  const most = 2 ** Math.ceil(Math.log2(job.gpus));
  return most <= 2 ? `${most}` : `${most / 2 + 1}-${most}`;
}

export function statisticsOf(histories: readonly History[], gpus: number): Statistics {
  const { from, to } = periodOf(histories);
  const offered = (gpus * (to - from)) / HOUR_MS;
  const groups = (keyOf: (history: History) => string, among = histories): [string, History[]][] =>
    [...groupBy(among, keyOf)].sort(([a], [b]) => compareNames(a, b));
  return {
    ...figuresOf(histories, offered),
    teams: groups(({ job }) => job.team).map(([name, own]) => ({ name, ...figuresOf(own, offered) })),
    sizes: groups(sizeOf).map(([size, own]) => ({ gpus: size, ...figuresOf(own, offered) })),
    neverStartedReasons: groups(
      ({ never = '' }) => never,
      histories.filter(({ runs }) => runs.length === 0),
    ).map(([reason, { length }]) => ({ reason, jobs: length })),
  };
}

/** What really happened, if every job says when it started. */
export function actualHistories(jobs: readonly Job[]): History[] | undefined {
  const histories = jobs.flatMap((job) => {
    const { submitted, started, durationMs } = job;
    return started === undefined
      ? []
      : { job, runs: [{ queued: submitted, start: started, end: started + durationMs }] };
  });
  return histories.length === jobs.length ? histories : undefined;
}
