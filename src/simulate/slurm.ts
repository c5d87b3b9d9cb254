// The output of Slurm's `sacct --parsable2`.
import { parseQuantity } from '../api/quantity.js';
import { COUNT, DATE_TIME, DURATION, TEAM } from './cells.js';
import type { Job } from './jobs.js';
import type { CellType, Row } from './table.js';

/** What sacct prints where there is no time. */
const NO_TIME = /^(none|unknown|unlimited|partition_limit|invalid)$/i;

/** Such as `cpu=8,gres/gpu=2,gres/gpu:a100=2,mem=64G,node=1`. */
const RESOURCES: CellType<Pick<Job, 'gpus' | 'cpu' | 'memory'>> = {
  parse(text) {
    const amounts = new Map<string, number>();
    for (const item of text.split(',')) {
      const [, name, amount = '', unit] = /^([^=]+)=([\d.]+)([KMGTP])?$/.exec(item.trim()) ?? [];
      if (name === undefined) return undefined;
      amounts.set(name, parseQuantity(unit ? `${amount}${unit}i` : amount) ?? 0);
    }
    const byModel = [...amounts].reduce((sum, [name, gpus]) => (name.startsWith('gres/gpu:') ? sum + gpus : sum), 0);
    return { gpus: amounts.get('gres/gpu') ?? byModel, cpu: amounts.get('cpu'), memory: amounts.get('mem') };
  },
  expected: 'it as sacct does, such as cpu=8,gres/gpu=2,mem=64G',
};

/** sacct may leave out the hours. */
const ELAPSED: CellType<number> = {
  parse: (text) => DURATION.parse(/^\d\d:\d\d$/.test(text) ? `00:${text}` : text),
  expected: 'it as sacct does, such as 1-02:30:00',
};

/** Slurm's `Priority` is left out. It only orders the queue there, and here a higher priority preempts. */
export function slurmJob(row: Row): Job | string {
  const time = (column: string, type: CellType<number>): number | undefined =>
    NO_TIME.test(row.text(column)) ? undefined : row.read(column, type);
  if ((row.text('jobid') || row.text('jobidraw')).includes('.')) return 'it is a step of a job';
  const [submitted, started, ended] = ['submit', 'start', 'end'].map((column) => time(column, DATE_TIME));
  const resources = row.read('alloctres', RESOURCES);
  if (!resources || (row.has('start') && started === undefined)) return 'it never started';
  const durationMs = time('elapsedraw', DURATION) ?? time('elapsed', ELAPSED) ?? (ended ?? NaN) - (started ?? NaN);
  if (submitted === undefined) return 'it has no time of submission';
  if (!(durationMs >= 0)) return 'it has no duration';
  const limitMs = time('timelimit', ELAPSED) ?? (time('timelimitraw', COUNT) ?? 0) * 60_000;
  return {
    ...resources,
    submitted,
    // Times are local, so a change of the clocks can put a start before its submission.
    started: started && Math.max(started, submitted),
    durationMs,
    team: row.read('account', TEAM) ?? row.read('user', TEAM) ?? 'default',
    limitSeconds: limitMs / 1000 || undefined,
  };
}
