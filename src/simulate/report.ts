// What `berth simulate` prints.
import { age, count, printable, table } from '../api/text.js';
import { MOST_EVICTIONS } from './replay.js';
import type { Figures, Statistics } from './statistics.js';
import { skippedText, type Skipped } from './trace.js';

export interface RunReport extends Statistics {
  /** The file as it was named, or "default", "cluster" or "actual". */
  readonly config: string;
  /** As given to `--nodes`. */
  readonly nodes: string;
  readonly gpus: number;
}

export interface Report {
  readonly runs: readonly RunReport[];
  /** What really happened, where that is known. */
  readonly actual?: RunReport | undefined;
  readonly skipped: readonly Skipped[];
  readonly notes: readonly string[];
}

export interface Table {
  readonly title: string;
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

export function columnsOf({ actual, runs }: Report): readonly RunReport[] {
  return actual ? [actual, ...runs] : runs;
}

/** It names the nodes only where they differ between runs. */
export function labelOf(run: RunReport, { runs, actual }: Report): string {
  return run === actual || runs.every(({ nodes }) => nodes === run.nodes)
    ? run.config
    : `${run.config} on ${run.nodes}`;
}

const HEADER = ['JOBS', 'UTILIZATION', 'MEAN WAIT', 'P95', 'WORST', 'PREEMPTED', 'LOST GPU-H', 'NEVER'];

function cellsOf({ jobs, utilization, wait, preemptions, lostGpuHours, neverStarted }: Figures): string[] {
  const waits = [wait.meanSeconds, wait.p95Seconds, wait.maxSeconds].map((seconds) =>
    neverStarted === jobs ? '-' : age(Math.round(seconds) * 1000),
  );
  const percent = `${(100 * utilization).toFixed(1)}%`;
  return [`${jobs}`, percent, ...waits, `${preemptions}`, lostGpuHours.toFixed(1), `${neverStarted}`];
}

export function tablesOf(report: Report): Table[] {
  const runs = columnsOf(report).map((run) => ({ ...run, label: labelOf(run, report) }));
  // Every run has the same jobs, and so the same groups in the same order.
  const byGroup = (names: readonly string[], key: 'teams' | 'sizes'): string[][] =>
    names.length < 2
      ? []
      : names.flatMap((name, index) => runs.map((run) => [name, run.label, ...cellsOf(run[key][index] ?? run)]));
  const { teams = [], sizes = [] } = runs[0] ?? {};
  return [
    {
      title: 'All jobs',
      header: ['RUN', 'GPUS', ...HEADER],
      rows: runs.map((run) => [run.label, `${run.gpus}`, ...cellsOf(run)]),
    },
    {
      title: 'By team',
      header: ['TEAM', 'RUN', ...HEADER],
      rows: byGroup(
        teams.map(({ name }) => name),
        'teams',
      ),
    },
    {
      title: 'By size',
      header: ['GPUS', 'RUN', ...HEADER],
      rows: byGroup(
        sizes.map(({ gpus }) => gpus),
        'sizes',
      ),
    },
    {
      title: 'Never started',
      header: ['RUN', 'JOBS', 'WHY'],
      rows: runs.flatMap((run) => run.neverStartedReasons.map(({ reason, jobs }) => [run.label, `${jobs}`, reason])),
    },
  ].filter(({ rows }) => rows.length > 0);
}

export function remarksOf(report: Report): string[] {
  const { runs, skipped, notes } = report;
  const dropped = runs.flatMap((run) =>
    run.unfinished > 0
      ? `In ${labelOf(run, report)}, ${count(run.unfinished, 'job')} never finished. A preempted job starts over, at most ${MOST_EVICTIONS} times.`
      : [],
  );
  return [`Replayed ${count(runs[0]?.jobs ?? 0, 'job')}.`, ...skippedText(skipped), ...notes, ...dropped].map(
    printable,
  );
}

export function reportText(report: Report): string {
  const tables = tablesOf(report).map(({ title, header, rows }) => [title, ...table(header, rows)]);
  return [remarksOf(report), ...tables].map((lines) => lines.join('\n')).join('\n\n');
}
