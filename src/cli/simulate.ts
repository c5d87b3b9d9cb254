import { accessSync, constants, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, UserError } from '../api/errors.js';
import { printable, toJson } from '../api/text.js';
import { PROGRESS_MS } from '../api/timing.js';
import { decode, loadConfig } from '../config/load.js';
import { PLUGINS } from '../plugins/registry.js';
import { reportHtml } from '../simulate/html.js';
import type { Site } from '../simulate/jobs.js';
import { plotsOf } from '../simulate/plots.js';
import { replay, type History } from '../simulate/replay.js';
import { reportText, type RunReport } from '../simulate/report.js';
import { joinSites, parseNodeTable, parseSiteManifests, parseSize } from '../simulate/site.js';
import { actualHistories, statisticsOf } from '../simulate/statistics.js';
import { survey } from '../simulate/survey.js';
import { parseTrace } from '../simulate/trace.js';
import type { AskOptions } from './asking.js';

export interface SimulateOptions extends Omit<AskOptions, 'config'> {
  readonly trace?: string;
  readonly nodes?: readonly string[];
  readonly config?: readonly string[];
  readonly html?: string;
}

/** In `--nodes`, it stands for the nodes and namespaces of the cluster. */
const CLUSTER = 'cluster';
const ONE_SLOT =
  'A node with one slot runs one job at a time. To share nodes, give --config a file with "gpu: { defaultSlots: auto }".';
const MOST_MEGABYTES = 250;
const CLEAR_LINE = '\r\x1b[K';

export async function simulate(options: SimulateOptions): Promise<void> {
  const { html, nodes = [CLUSTER] } = options;
  const given = options.config?.map((name) => ({ name, config: loadConfig(name, PLUGINS) }));
  const parts = nodes.map((text) => text.split('+').map((part) => (part === CLUSTER ? part : readSite(part))));
  const fromFile = options.trace === undefined ? undefined : parseTrace(readText(options.trace), options.trace);
  if (html !== undefined)
    onFile('write', html, () => {
      accessSync(dirname(html), constants.W_OK);
    });

  const wanted = { site: parts.flat().includes(CLUSTER), trace: !fromFile };
  // Only now, since the Kubernetes client takes a second to load.
  const live =
    wanted.site || wanted.trace
      ? await (await import('./simulate-cluster.js')).readCluster(options, wanted, PLUGINS)
      : undefined;
  const { jobs = [], skipped = [] } = fromFile ?? live?.trace ?? {};
  const configs = given ?? [live?.settings ?? { name: 'default', config: loadConfig(undefined, PLUGINS) }];
  const notes = new Set(live?.notes);
  const setups = parts.flatMap((each, index) => {
    const site = joinSites(each.flatMap((part) => (part === CLUSTER ? (live?.site ?? []) : part)));
    return configs.map(({ name, config }) => {
      const { gpus, couldShare, problems } = survey(site, jobs, config, PLUGINS);
      const heading = { config: name, nodes: nodes[index] ?? '', gpus };
      if (gpus === 0)
        throw new UserError(printable(`no node of ${heading.nodes} has a GPU slot under the config ${name}`));
      for (const problem of problems) notes.add(`In ${heading.nodes}, ${problem}.`);
      if (couldShare && !given) notes.add(ONE_SLOT);
      return { heading, site, config };
    });
  });

  const histories = new Map<RunReport, readonly History[]>();
  const summarize = (heading: Pick<RunReport, 'config' | 'nodes' | 'gpus'>, played: History[]): RunReport => {
    const run = { ...heading, ...statisticsOf(played, heading.gpus) };
    if (html !== undefined) histories.set(run, played);
    return run;
  };
  const runs = setups.map(({ heading, site, config }, index) => {
    const played = withProgress(
      replay(jobs, site, config, PLUGINS),
      `Run ${index + 1} of ${setups.length}`,
      jobs.length,
    );
    return summarize(heading, played);
  });
  const [happened, first] = [actualHistories(jobs), setups[0]];
  const actual = happened && first && summarize({ ...first.heading, config: 'actual' }, happened);
  const report = { runs, actual, skipped, notes: [...notes] };
  process.stdout.write(`${options.output === 'json' ? toJson(report, 2) : reportText(report)}\n`);
  if (html === undefined) return;
  const page = reportHtml(
    report,
    plotsOf(report, (run) => histories.get(run) ?? []),
  );
  onFile('write', html, () => {
    writeFileSync(html, page);
  });
}

function readSite(part: string): Site {
  const size = parseSize(part);
  if (size) return size;
  if (!statSync(part, { throwIfNoEntry: false }))
    throw new UserError(printable(`--nodes: "${part}" is not a size such as 200x8, a file, or "${CLUSTER}"`));
  return (/\.[ct]sv$/i.test(part) ? parseNodeTable : parseSiteManifests)(readText(part), part);
}

function readText(file: string): string {
  if (onFile('read', file, () => statSync(file).size) > MOST_MEGABYTES * 1e6)
    throw new UserError(`${file} is larger than ${MOST_MEGABYTES} MB; take a shorter period, or fewer columns`);
  return decode(onFile('read', file, () => readFileSync(file)));
}

function onFile<T>(verb: string, file: string, act: () => T): T {
  try {
    return act();
  } catch (error) {
    throw new UserError(printable(`cannot ${verb} ${file}: ${messageOf(error)}`));
  }
}

/** Runs the replay to its end. A terminal is told how far it has come. */
function withProgress<T>(steps: Generator<number, T>, label: string, jobs: number): T {
  const show = (text: string): unknown => process.stderr.isTTY && process.stderr.write(CLEAR_LINE + text);
  for (let shownAt = performance.now(); ;) {
    const step = steps.next();
    if (step.done) {
      show('');
      return step.value;
    }
    if (performance.now() - shownAt < PROGRESS_MS) continue;
    shownAt = performance.now();
    show(`${label}: ${step.value} of ${jobs} jobs have ended (${Math.floor((100 * step.value) / jobs)}%)`);
  }
}
