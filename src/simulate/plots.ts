// The numbers behind the plots of `--html`.
import { groupBy } from '../cache/indexes.js';
import type { History, Run } from './replay.js';
import { columnsOf, labelOf, type Report, type RunReport } from './report.js';
import { periodOf } from './statistics.js';

/** Time is cut into so many steps, and each point is the mean of its step. */
const STEPS = 400;
/** The teams with the most GPU time get a line each, and the rest share one. */
const MOST_TEAMS = 7;
const UNITS = [
  { name: 'days', ms: 86_400_000 },
  { name: 'hours', ms: 3_600_000 },
  { name: 'minutes', ms: 60_000 },
];

export interface Plot {
  readonly title: string;
  readonly xLabel: string;
  readonly x: readonly number[];
  /** Makes it a bar chart, with a group of bars for each of these. */
  readonly groups?: readonly string[];
  readonly series: readonly { readonly label: string; readonly values: readonly number[] }[];
}

/** The largest unit of which the time has a few. */
function unitFor(ms: number): { name: string; ms: number } {
  return UNITS.find((unit) => ms >= 3 * unit.ms) ?? { name: 'seconds', ms: 1000 };
}

const short = (value: number): number => Number(value.toPrecision(4));

/** What a run of a job adds to a plot: so much, from one time to another. */
type Measure = (run: Run, gpus: number) => readonly [from: number, to: number, amount: number];

const MEASURES: readonly (readonly [title: string, Measure])[] = [
  ['GPUs in use', ({ start, end }, gpus) => [start, end, gpus]],
  ['Jobs waiting', ({ queued, start }) => [queued, start, 1]],
];

export function plotsOf(report: Report, historiesOf: (run: RunReport) => readonly History[]): Plot[] {
  const runs = columnsOf(report).map((run) => ({ ...run, label: labelOf(run, report), histories: historiesOf(run) }));
  const periods = runs.map(({ histories }) => periodOf(histories));
  const from = Math.min(...periods.map((period) => period.from));
  const stepMs = (Math.max(...periods.map(({ to }) => to)) - from) / STEPS || 1;
  const unit = unitFor(stepMs * STEPS);
  const time = {
    xLabel: `${unit.name} since the first job`,
    x: Array.from({ length: STEPS }, (_, step) => short(((step + 0.5) * stepMs) / unit.ms)),
  };
  const overTime = (histories: readonly History[], measure: Measure): number[] => {
    const values = Array<number>(STEPS).fill(0);
    for (const [since, until, amount] of histories.flatMap(({ job, runs }) =>
      runs.map((run) => measure(run, job.gpus)),
    )) {
      const [first, last] = [(since - from) / stepMs, Math.min(STEPS, (until - from) / stepMs)];
      for (let step = Math.floor(first); step < last; step++)
        values[step] = (values[step] ?? 0) + amount * (Math.min(last, step + 1) - Math.max(first, step));
    }
    return values.map(short);
  };

  const { teams = [], sizes = [] } = runs[0] ?? {};
  const largest = teams.toSorted((a, b) => b.gpuHours - a.gpuHours).slice(0, MOST_TEAMS);
  const totals = MEASURES.map(([title, measure]) => ({
    title,
    ...time,
    series: runs.map(({ label, histories }) => ({ label, values: overTime(histories, measure) })),
  }));
  const waits = (['meanSeconds', 'p95Seconds'] as const).map((key) => {
    const { name, ms } = unitFor(1000 * Math.max(...runs.flatMap((run) => run.sizes.map(({ wait }) => wait[key]))));
    return {
      title: `${key === 'meanSeconds' ? 'Mean' : 'p95'} wait by job size, in ${name}`,
      xLabel: 'GPUs',
      x: sizes.map((_, index) => index),
      groups: sizes.map(({ gpus }) => gpus),
      series: runs.map((run) => ({
        label: run.label,
        values: run.sizes.map(({ wait }) => short((1000 * wait[key]) / ms)),
      })),
    };
  });
  const byTeam = (teams.length > 1 ? runs : []).flatMap((run) => {
    const groups = groupBy(run.histories, ({ job }) => largest.findIndex(({ name }) => name === job.team));
    const lines = [...largest.map(({ name }, index) => [name, index] as const), ['(other teams)', -1] as const];
    return MEASURES.map(([title, measure]) => ({
      title: `${title} by team: ${run.label}`,
      ...time,
      series: lines.flatMap(([label, index]) => {
        const own = groups.get(index);
        return own ? { label, values: overTime(own, measure) } : [];
      }),
    }));
  });
  return [...totals, ...waits, ...byTeam];
}
