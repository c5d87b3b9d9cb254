// How well jobs are placed, on a trace, beside a stock kube-scheduler that is set to pack GPUs.
import { readFileSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { DAY_MS, HOUR_MS } from '../../src/api/duration.js';
import { decode } from '../../src/config/load.js';
import { parseAmounts } from '../../src/api/quantity.js';
import { conditionOf } from '../../src/sandbox/pod-watch.js';
import { COUNT } from '../../src/simulate/cells.js';
import type { Job, Site } from '../../src/simulate/jobs.js';
import { joinSites, parseNodeTable, parseSize } from '../../src/simulate/site.js';
import { waitsOf } from '../../src/simulate/statistics.js';
import { readTable } from '../../src/simulate/table.js';
import { parseTrace } from '../../src/simulate/trace.js';
import type { Cluster } from '../support/cluster.js';
import { addSite, HARDWARE, manifestsOf, nameOf, play, seededJobs } from '../support/traces.js';
import { until } from '../support/until.js';
import {
  berthSide,
  compare,
  LIMIT_MS,
  median,
  meterCpu,
  removePods,
  repeat,
  settle,
  STOCK,
  type Case,
  Side,
} from './stage.js';

const GPU = HARDWARE.resource;
const WARM_UP = { jobs: 800, gapMs: 10, runMs: 200 };

function number(flag: string, description: string, preset: number) {
  return new Option(`${flag} <number>`, `trace: ${description}`).default(preset).argParser((text) => {
    if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError('Expected a number.');
    return Number(text);
  });
}

export const TRACE_OPTIONS = [
  new Option(
    '--trace <file>',
    "trace: a file that berth simulate reads, such as Microsoft's Philly trace (Jeon et al., ATC 2019) or ITP trace (ElasticFlow, ASPLOS 2023) (default: a seeded workload)",
  ),
  number('--from-day', "where the window begins, in days after the trace's first job", 0),
  number('--days', 'the length of the window', 5),
  number('--load', "the part of the GPUs' time that the window's jobs ask for; it sets the number of nodes", 0.9),
  number('--hour', 'the seconds in which an hour is played', 1),
  number(
    '--backoff',
    "kube-scheduler's longest backoff in seconds, on both sides; its usual 10 would be hours here",
    1,
  ),
  new Option('--no-webhook', "trace: leave out Berth's webhook, which gates the pods of a deep queue"),
  new Option(
    '--fill <file>',
    "trace: fill these nodes with the pods of --trace instead; both files are from Alibaba's 2023 GPU trace (Weng et al., ATC 2023)",
  ),
  number('--every', 'with --fill, take one node of so many', 4),
];

const read = (file: string) => decode(readFileSync(file));
const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

async function packingSide(c: Cluster, podMaxBackoffSeconds: number) {
  const scoringStrategy = { type: 'MostAllocated', resources: [{ name: GPU, weight: 1 }] };
  const edit = (settings) => {
    const { clientConnection, profiles } = Object.assign(settings, { podMaxBackoffSeconds });
    const { qps } = c.berth.config.kubeScheduler;
    Object.assign(clientConnection, { qps, burst: qps * 2 });
    profiles[0].pluginConfig = [{ name: 'NodeResourcesFit', args: { scoringStrategy } }];
    profiles[0].plugins = { multiPoint: { disabled: [{ name: 'NodeResourcesBalancedAllocation' }] } };
  };
  return new Side(await c.sandbox.stockScheduler({ leaderElect: false, edit }));
}

/** For each run, what `measure` gives for Berth and then for stock. */
async function onBothSides<T>(
  c: Cluster,
  { runs, nodeArgs, backoff, webhook },
  gpu: object,
  measure: (name: string, side: Side) => Promise<T>,
) {
  const config = { gpu: { defaultSlots: 'auto', ...gpu }, kubeScheduler: { maxBackoffSeconds: backoff } };
  const ours = await berthSide(c, nodeArgs, { config, webhook });
  let isRegistered = false;
  const stock = await packingSide(c, backoff);
  const once = async (name: string, side: Side) => {
    await side.start();
    if (webhook && !isRegistered) await c.sandbox.registerWebhook(ours.extender);
    isRegistered = true;
    const figure = await measure(name, side);
    await side.setAside();
    await removePods(c);
    return figure;
  };
  return repeat(runs, async () => [await once('berth', ours), await once(STOCK.schedulerName, stock)]);
}

/** The jobs that come in the window, cut off at its end. Stock has no gangs, so jobs larger than a node are left out. */
function windowOf(jobs: readonly Job[], fromDay: number, days: number): Job[] {
  const from = jobs.reduce((first, { submitted }) => Math.min(first, submitted), Infinity) + fromDay * DAY_MS;
  const to = from + days * DAY_MS;
  return jobs
    .filter(({ submitted, gpus }) => submitted >= from && submitted < to && gpus <= HARDWARE.mostGpus)
    .sort((a, b) => a.submitted - b.submitted)
    .map(({ submitted, durationMs, gpus }) => ({
      submitted: submitted - from,
      durationMs: Math.min(durationMs, to - submitted),
      gpus,
      team: '',
    }));
}

/** A process's first seconds are slow while its code is compiled, and here each of them would count as an hour. */
async function warmUp(c: Cluster, jobs: readonly Job[], schedulerName: string) {
  const brief = jobs
    .slice(0, WARM_UP.jobs)
    .map((job, index) => ({ ...job, submitted: index * WARM_UP.gapMs, durationMs: WARM_UP.runMs }));
  await play(c, brief, { schedulerName }, LIMIT_MS);
  await c.plane.admin.delete({ kind: 'Pod', namespace: c.namespace });
  await until('the pods are gone', () => c.pods().length === 0, LIMIT_MS);
}

const waits: Case = async (c, settings) => {
  const { trace: file, fromDay, days, load, hour } = settings;
  // From ten minutes to two days, with as many jobs in each tenfold range.
  const seeded = () => seededJobs(Math.ceil(200 * days), days * DAY_MS, [''], (draw) => (HOUR_MS / 6) * 288 ** draw);
  const window = file ? windowOf(parseTrace(read(file), file).jobs, fromDay, days) : windowOf(seeded(), 0, days);
  if (window.length === 0) throw new Error('The window has no job. Choose another with --from-day and --days.');
  const asked = sum(window.map(({ gpus, durationMs }) => gpus * durationMs)) / (days * DAY_MS * HARDWARE.mostGpus);
  const nodes = Math.max(1, Math.round(asked / load));
  const scale = (hour * 1000) / HOUR_MS;
  const jobs = window.map(({ submitted, durationMs, gpus }) => ({
    submitted: submitted * scale,
    durationMs: durationMs * scale,
    gpus,
    team: c.namespace,
  }));
  // The default of ten minutes shrinks with the clock, as far as the config allows.
  const reserveAfter = `${Math.max(1000, Math.round(600_000 * scale))}ms`;
  console.log(
    `       ${jobs.length} jobs on ${nodes} nodes of 8 GPUs, at ${Math.round((100 * asked) / nodes)}% load; reserveAfter ${reserveAfter}`,
  );
  await addSite(c, joinSites([parseSize(`${nodes}x${HARDWARE.mostGpus}`)]));
  const runs = await onBothSides(c, settings, { reserveAfter }, async (name, side) => {
    await warmUp(c, jobs, name);
    await settle(side);
    const report = meterCpu(c, side);

    const { histories, handOversMs } = await play(c, jobs, { schedulerName: name }, LIMIT_MS + days * DAY_MS * scale);
    report(jobs.length, 'job');
    const { meanSeconds, maxSeconds } = waitsOf(histories);
    const [mean, worst] = [meanSeconds / hour, maxSeconds / hour];
    console.log(
      `       ${name}: mean ${mean.toFixed(2)} h, worst ${worst.toFixed(1)} h; median hand-over ${median(handOversMs)} ms`,
    );
    return { mean, worst };
  });
  const figures = (key: string) => runs.map((sides) => sides.map((side) => side[key]));
  return [
    compare('Mean wait, against stock that packs', figures('mean'), 'h', 'at most', 1.25),
    compare('Worst wait, against stock that packs', figures('worst'), 'h', 'at most', 1),
  ];
};

/** The file's GPU pods in whole GPUs, until they ask for so many. */
function podsAskingFor(gpus: number, file: string, team: string): Job[] {
  const jobs: Job[] = [];
  let asked = 0;
  readTable(read(file), file, [{ columns: ['num_gpu', 'cpu_milli', 'memory_mib'] }], (row, { columns }) => {
    const [own, milli, mebibytes] = columns.map((column) => row.read(column, COUNT) ?? 0);
    if (own === 0 || asked >= gpus) return;
    asked += own;
    jobs.push({ submitted: 0, durationMs: Infinity, gpus: own, team, cpu: milli / 1000, memory: mebibytes * 2 ** 20 });
  });
  return jobs;
}

/** The GPUs that are allocated if each job takes the node that it leaves with the fewest GPUs, and then the fewest cores. */
function bestFit(jobs: readonly Job[], { nodes }: Site): number {
  const free = nodes.map(({ status }) => parseAmounts(status.allocatable));
  return sum(
    jobs.map(({ gpus, cpu, memory }) => {
      const wanted = Object.entries({ [GPU]: gpus, cpu: cpu * 1000, memory });
      const [best] = free
        .filter((node) => wanted.every(([name, amount]) => node[name] >= amount))
        .sort((a, b) => a[GPU] - b[GPU] || a.cpu - b.cpu);
      for (const [name, amount] of best ? wanted : []) best[name] -= amount;
      return best ? gpus : 0;
    }),
  );
}

const fill: Case = async (c, settings) => {
  const { trace: file, fill: nodeFile, every } = settings;
  if (!file) throw new Error('--fill needs the pods too, in --trace.');
  const { nodes } = parseNodeTable(read(nodeFile), nodeFile);
  const site = joinSites([{ nodes: nodes.filter((_, index) => index % every === 0), namespaces: [] }]);
  const gpus = sum(site.nodes.map(({ status }) => Number(status.allocatable[GPU])));
  const jobs = podsAskingFor(gpus, file, c.namespace);
  console.log(`       ${jobs.length} pods on ${site.nodes.length} nodes with ${gpus} GPUs`);
  await addSite(c, site);
  const runs = await onBothSides(c, settings, {}, async (name, side) => {
    for (const [index, job] of jobs.entries())
      for (const manifest of manifestsOf(job, nameOf(index), { schedulerName: name }))
        await c.plane.admin.create(manifest, c.namespace);
    const tried = () => c.pods().filter((pod) => conditionOf(pod, 'PodScheduled')).length;
    await until('every pod has been tried', () => tried() >= jobs.length, LIMIT_MS);
    await settle(side);
    const bound = c.pods().filter(({ spec }) => spec.nodeName);
    return sum(bound.map(({ spec }) => Number(spec.containers[0].resources.limits[GPU])));
  });
  const [ours, stock] = [0, 1].map((side) => median(runs.map((run) => run[side])));
  const best = bestFit(jobs, site);
  const percent = (allocated: number) => `${((100 * allocated) / gpus).toFixed(1)}%`;
  return [
    {
      label: 'GPUs allocated',
      figures: `${percent(ours)}, against ${percent(stock)} for stock that packs`,
      target: `at least plain best fit's ${percent(best)}`,
      met: ours >= best,
    },
  ];
};

export const trace: Case = (c, settings) => (settings.fill ? fill : waits)(c, settings);
