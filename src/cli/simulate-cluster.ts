// What `berth simulate` takes from a cluster. It only lists, and needs no Berth there.
import { UserError } from '../api/errors.js';
import type { Manifest, RawNode, RawPod } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { printable } from '../api/text.js';
import type { Config } from '../config/schema.js';
import type { Plugin } from '../framework/plugin.js';
import type { Api } from '../kube/api.js';
import { ifAllowed } from '../kube/listing.js';
import type { Site } from '../simulate/jobs.js';
import { Past } from '../simulate/past.js';
import { skippedText, type Trace } from '../simulate/trace.js';
import { ask, type AskOptions } from './asking.js';

export interface Live {
  /** The running Berth's config, if there is one. */
  settings?: { readonly name: string; readonly config: Config };
  site?: Site;
  trace?: Trace;
  readonly notes: string[];
}

export async function readCluster(
  options: Omit<AskOptions, 'config'> & { readonly config?: readonly string[] },
  wanted: { readonly site: boolean; readonly trace: boolean },
  plugins: readonly Plugin[],
): Promise<Live> {
  const live: Live = { notes: [] };
  await ask({ ...options, config: options.config?.[0] }, plugins, async (session) => {
    const { config, notes } = await session.settings('berth');
    live.settings = { name: 'current', config };
    live.notes.push(...notes);
    if (wanted.site) live.site = await readSite(session.api, live.notes);
    if (!wanted.trace) return;
    live.trace = await readPods(session.api, new Past(config, plugins, Date.now()), options.namespace || undefined);
    live.notes.push(
      'Pods that have been deleted are missing, so the replay may have more room than the real jobs had.',
    );
  });
  return live;
}

async function readSite(api: Api, notes: string[]): Promise<Site> {
  const [nodes, namespaces] = await Promise.all([
    ifAllowed(api.list<RawNode>(pathOf({ kind: 'Node' }))),
    ifAllowed(api.list<Manifest>(pathOf({ kind: 'Namespace' }))),
  ]);
  if (!nodes) throw new UserError('you may not list nodes; describe them with --nodes, such as --nodes 16x8');
  if (!namespaces) notes.push('You may not list namespaces, so no team has a weight, a cap or a guarantee.');
  return { nodes, namespaces: namespaces ?? [] };
}

async function readPods(api: Api, past: Past, namespace: string | undefined): Promise<Trace> {
  const listed = api.listPages(pathOf({ kind: 'Pod', namespace }), {}, (items) => {
    for (const item of items) past.add(item as RawPod);
  });
  const where = namespace === undefined ? 'the cluster' : `namespace ${printable(namespace)}`;
  if ((await ifAllowed(listed)) === undefined)
    throw new UserError(`you may not list the pods of ${where}; choose a namespace with -n, or give --trace`);
  const trace = past.toTrace();
  if (trace.jobs.length > 0) return trace;
  throw new UserError(
    [`${where} has no GPU pod that has started; give --trace`, ...skippedText(trace.skipped)].join('\n'),
  );
}
