// How Berth sees a site before any job runs on it.
import { some } from '../api/text.js';
import { capacityOf, gpuNodes } from '../cache/gpus.js';
import type { Config } from '../config/schema.js';
import type { Plugin } from '../framework/plugin.js';
import { termsOf } from '../queue/terms.js';
import type { Job, Site } from './jobs.js';
import { Playback } from './playback.js';

/** The site's GPUs, whether a node of one slot has GPUs for two jobs, and the labels that would have no effect in a replay of these jobs. */
export function survey(
  site: Site,
  jobs: readonly Job[],
  config: Config,
  plugins: readonly Plugin[],
): { gpus: number; couldShare: boolean; problems: string[] } {
  const { cluster } = new Playback(site, config, plugins, 0);
  const nodes = [...gpuNodes(cluster)];
  const teams = new Set(jobs.map(({ team }) => team));
  const names = site.namespaces.map(({ metadata }) => metadata.name ?? '');
  const isUnused = names.length > 0 && !names.some((name) => teams.has(name));
  const smallest = jobs.reduce((least, { gpus }) => Math.min(least, gpus), Infinity);
  return {
    gpus: nodes.reduce((sum, node) => sum + capacityOf(node), 0),
    couldShare: nodes.some((node) => node.slots === 1 && capacityOf(node) >= 2 * smallest),
    problems: [
      ...nodes.flatMap(({ name, problems }) => problems.map((problem) => `node ${name}: ${problem}`)),
      ...names.flatMap((name) => (teams.has(name) ? termsOf(name, cluster).problems : [])),
      ...(isUnused ? [`no namespace has the name of a team (${some([...teams].sort())}), so no team has terms`] : []),
    ],
  };
}
