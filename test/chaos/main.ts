// npm run chaos
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { startCluster } from '../support/cluster.js';
import { describeViolations, howToRepeat, reportFailure, saveEvidence } from './report.js';
import { CLUSTER, runChaos, runWithoutBerth, type Run } from './run.js';

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}

const options = new Command('npm run chaos --')
  .description('Runs every kind of work on two replicas under faults, and checks the promises.')
  .option('--seed <n>', 'the first seed (default: any)', wholeNumber(0, 2 ** 32))
  .option('--seeds <k>', 'how many seeds to run, counting up', wholeNumber(1, 1000), 1)
  .option('--seconds <s>', 'how long each seed submits work and injects faults', wholeNumber(1, 300), 22)
  .option('--keep', 'keep the timeline and logs of seeds that pass too')
  .option('--without-berth', 'give the work to a stock kube-scheduler, to see the observer fail')
  .parse()
  .opts<{ seed?: number; seeds: number; seconds: number; keep?: true; withoutBerth?: true }>();

const first = options.seed ?? randomInt(1_000_000);
const failed: number[] = [];
const cluster = await startCluster(CLUSTER);

async function passes(run: Run): Promise<boolean> {
  const began = performance.now();
  const outcome = await (options.withoutBerth ? runWithoutBerth : runChaos)(cluster, run);
  if (outcome.violations.length > 0) {
    console.log(options.withoutBerth ? describeViolations(outcome).join('\n') : reportFailure(run, outcome));
    return false;
  }
  const { pods, boundUnderFaults, evictions } = outcome.counts;
  console.log(
    `seed ${run.seed} passed in ${Math.round((performance.now() - began) / 1000)}s: ${outcome.faults.length} faults ` +
      `of ${new Set(outcome.faults).size} kinds, ${pods} pods (${boundUnderFaults} bound under faults), ${evictions} evicted`,
  );
  if (options.keep) console.log(`  timeline and logs: ${saveEvidence(run, outcome)}`);
  return true;
}

try {
  for (let seed = first; seed < first + options.seeds; seed++) {
    const run = { seed, seconds: options.seconds };
    try {
      if (seed > first) await cluster.reset().then(() => cluster.prepare());
      if (!(await passes(run))) failed.push(seed);
    } catch (cause) {
      throw new Error(`seed ${seed} could not be run to its end; repeat with: ${howToRepeat(run)}`, { cause });
    }
  }
} finally {
  await cluster.stop();
}
console.log(
  `${options.seeds - failed.length} of ${options.seeds} passed${failed.length > 0 ? `; failed: ${failed.join(', ')}` : ''}`,
);
process.exitCode = failed.length > 0 ? 1 : 0;
