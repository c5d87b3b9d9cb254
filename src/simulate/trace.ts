// Reads a history of jobs from a file: Berth's own columns, Microsoft's Philly and ITP traces, or Slurm's accounting.
import { UserError } from '../api/errors.js';
import { BYTES, CORES, COUNT, DATE_TIME, DURATION, MOMENT, PRIORITY, TEAM } from './cells.js';
import type { Job } from './jobs.js';
import { slurmJob } from './slurm.js';
import { readTable, type Layout, type Row } from './table.js';

export interface Skipped {
  readonly reason: string;
  count: number;
  /** Such as "line 7". */
  readonly first: string;
}

export class Trace {
  readonly jobs: Job[] = [];
  readonly skipped: Skipped[] = [];

  /** A text is the reason why the row or pod at that place is no job. */
  add(job: Job | string, place: string): void {
    if (typeof job !== 'string') {
      if (job.gpus > 0) this.jobs.push(job);
      else this.add('it has no GPU', place);
      return;
    }
    const known = this.skipped.find(({ reason }) => reason === job);
    if (known) known.count++;
    else this.skipped.push({ reason: job, count: 1, first: place });
  }
}

interface Format extends Layout {
  job(row: Row): Job | string;
}

function plain(
  columns: readonly [submitted: string, duration: string, gpus: string],
  team: string,
  moment = MOMENT,
): Format {
  return {
    columns,
    job(row) {
      const [submitted, durationMs] = [row.read(columns[0], moment), row.read(columns[1], DURATION)];
      const gpus = row.read(columns[2], COUNT);
      if (submitted === undefined || durationMs === undefined || gpus === undefined)
        return `its cell for ${columns.find((column) => row.text(column) === '') ?? ''} is empty`;
      return {
        submitted,
        durationMs,
        gpus,
        team: row.read(team, TEAM) ?? 'default',
        priority: row.read('priority', PRIORITY),
        limitSeconds: Math.ceil((row.read('limit', DURATION) ?? 0) / 1000) || undefined,
        cpu: row.read('cpu', CORES),
        memory: row.read('memory', BYTES),
      };
    },
  };
}

const FORMATS: readonly Format[] = [
  plain(['submitted', 'duration', 'gpus'], 'team'),
  plain(['timestamp', 'duration', 'num_gpus'], 'cluster', DATE_TIME),
  plain(['submission_time', 'duration', 'num_gpu'], 'team'),
  ...[['elapsed'], ['elapsedraw'], ['start', 'end']].map((times) => ({
    columns: ['submit', 'alloctres', ...times],
    job: slurmJob,
  })),
];

export function parseTrace(content: string, file: string): Trace {
  const trace = new Trace();
  readTable(content, file, FORMATS, (row, format) => {
    trace.add(row.isTotal ? 'it is a row of totals' : format.job(row), `line ${row.line}`);
  });
  if (trace.jobs.length === 0)
    throw new UserError([`${file} has no GPU job`, ...skippedText(trace.skipped)].join('\n'));
  if (areSerialDates(trace.jobs.map(({ submitted }) => submitted / 1000)))
    throw new UserError(
      `${file}: the times of submission look like a spreadsheet's day numbers; format them as 2024-03-31 14:05:00, or as whole seconds`,
    );
  // To the queue, a pod's time in the first second of 1970 means that it has none.
  if (trace.jobs.some(({ submitted }) => submitted < 1000))
    for (const [index, job] of trace.jobs.entries()) trace.jobs[index] = { ...job, submitted: job.submitted + 1000 };
  return trace;
}

/** A spreadsheet counts days since 1900, so these are the years from 2009 to 2064. */
function areSerialDates(numbers: readonly number[]): boolean {
  return numbers.every((each) => each > 40_000 && each < 60_000) && !numbers.every(Number.isInteger);
}

export function skippedText(skipped: readonly Skipped[]): string[] {
  return skipped.map(
    ({ reason, count, first }) => `Skipped ${count} (${count > 1 ? 'first: ' : ''}${first}): ${reason}.`,
  );
}
