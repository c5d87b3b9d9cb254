// npm run bench -- [--only CASE...] [--runs N] [--profile FOLDER]. docs/performance.md gives the method.
import { cpus, totalmem } from 'node:os';
import { Command, Option } from 'commander';
import { startCluster } from '../support/cluster.js';
import { BUSY_FLEET, commands, idleCpu } from './commands.js';
import { GANG_FLEET, gangs, largeGang, ungatedGangs } from './gangs.js';
import { groups, gpuBacklog, gpuArrivals, plainPods } from './throughput.js';
import { busyCluster, handOver, pairs, quietCluster } from './latency.js';
import { scale } from './scale.js';
import { soak } from './soak.js';
import { flood, queue, QUEUE_NODES } from './queue.js';
import { MIXED_FLEET, stall } from './stall.js';
import { trace, TRACE_OPTIONS } from './trace.js';
import { BENCH_CONFIG, FLEET, type Case } from './stage.js';

/** The cases of one entry share a control plane. */
const CLUSTERS: { cases: Record<string, Case>; options: object }[] = [
  { cases: { gpu: gpuBacklog, 'gpu-live': gpuArrivals, plain: plainPods, groups }, options: { nodes: FLEET } },
  { cases: { pairs, handover: handOver, busy: busyCluster, quiet: quietCluster, soak }, options: {} },
  { cases: { scale }, options: { nodes: FLEET, watchPods: false } },
  { cases: { 'gangs-ungated': ungatedGangs, gangs }, options: { nodes: GANG_FLEET } },
  { cases: { commands, idle: idleCpu }, options: { nodes: BUSY_FLEET } },
  { cases: { 'large-gang': largeGang }, options: { nodes: FLEET } },
  { cases: { queue, flood }, options: { nodes: QUEUE_NODES } },
  { cases: { stall }, options: { nodes: MIXED_FLEET } },
  { cases: { trace }, options: {} },
];

const names = CLUSTERS.flatMap(({ cases }) => Object.keys(cases));
const command = new Command('npm run bench --')
  .addOption(new Option('--only <cases...>', 'the cases to run').choices(names).default(names))
  .addOption(new Option('--runs <count>', 'runs to take the median of').choices(['1', '3', '5']).default('3'))
  .option('--profile <folder>', 'write CPU profiles of Berth there');
for (const option of TRACE_OPTIONS) command.addOption(option);
const { only, runs, profile, ...ofTrace } = command.parse().opts();

console.log(`${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
for (const { cases, options } of CLUSTERS) {
  const chosen = Object.keys(cases).filter((name) => only.includes(name));
  if (chosen.length === 0) continue;
  const c = await startCluster({ ...options, config: BENCH_CONFIG, berth: false });
  try {
    for (const name of chosen) {
      const nodeArgs = profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}/${name}`] : [];
      for (const { label, figures, target, met } of await cases[name](c, {
        ...ofTrace,
        runs: Number(runs),
        nodeArgs,
      })) {
        console.log(`${met ? 'met   ' : 'MISSED'} ${label}: ${figures} (target: ${target})`);
        if (!met) process.exitCode = 1;
      }
    }
  } finally {
    await c.stop();
  }
}
