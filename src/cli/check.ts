import type { Manifest, RawPod } from '../api/manifest.js';
import { pathOf, type Kind } from '../api/refs.js';
import { toJson } from '../api/text.js';
import { Cluster } from '../cache/cluster.js';
import { checkManifests, manifestsOf, type Report } from '../check/check.js';
import type { Parsed } from '../check/documents.js';
import { reportText } from '../check/text.js';
import { loadConfig } from '../config/load.js';
import type { Plugin } from '../framework/plugin.js';
import { PLUGINS } from '../plugins/registry.js';
import type { AskOptions, Session } from './asking.js';
import { readManifestFiles } from './manifest-files.js';

export interface CheckOptions extends AskOptions {
  readonly filename: readonly string[];
  readonly recursive?: boolean;
  readonly offline?: boolean;
}

export async function check(options: CheckOptions, plugins = PLUGINS): Promise<void> {
  const files = await readManifestFiles(options.filename, options.recursive ?? false);
  const show = (report: Report): void => {
    process.exitCode = report.ok ? 0 : 1;
    process.stdout.write(`${options.output === 'json' ? toJson(report, 2) : reportText(report, Date.now())}\n`);
  };
  if (options.offline) {
    const basis = { cluster: new Cluster(), config: loadConfig(options.config, plugins), plugins };
    show(await checkManifests(manifestsOf(files, options.namespace || 'default'), basis, Date.now()));
    return;
  }
  // Only now, since the Kubernetes client takes a second to load.
  const { ask } = await import('./asking.js');
  await ask(options, plugins, async (session) => {
    show(await checkLive(files, session, plugins));
  });
}

async function checkLive(files: readonly Parsed[], session: Session, plugins: readonly Plugin[]): Promise<Report> {
  const [{ DryRun }, { ifAllowed }] = await Promise.all([import('../check/dry-run.js'), import('../kube/listing.js')]);
  const { api } = session;
  const manifests = manifestsOf(files, session.namespace);
  const named = manifests.workloads.map(({ template }) => template.spec.schedulerName);
  const namespaces = [...new Set(manifests.workloads.map(({ namespace }) => namespace))];
  const { config, listing, notes } = await session.look(
    named.find((name) => name && name !== 'default-scheduler'),
    namespaces.includes(session.namespace) ? session.namespace : namespaces[0],
  );
  const listAll = async <T>(kind: Kind, query = {}): Promise<T[]> => {
    const lists = namespaces.map((namespace) => ifAllowed(api.list<T>(pathOf({ kind, namespace }), query)));
    const found = await Promise.all(lists);
    if (kind !== 'Pod' && found.includes(undefined)) listing.gaps.set(kind, 'everywhere');
    return found.flatMap((items) => items ?? []);
  };
  const [waiting, claimTemplates] = await Promise.all([
    listAll<RawPod>('Pod', { fieldSelector: 'spec.nodeName=' }),
    listing.cluster.resourceClaims.available ? listAll<Manifest>('ResourceClaimTemplate') : [],
  ]);
  const dryRun = new DryRun(api, manifests.entries);
  const [admit, refusalOf] = [dryRun.admit.bind(dryRun), dryRun.refusalOf.bind(dryRun)];
  const live = { gaps: listing.gaps, waiting, claimTemplates, admit, refusalOf };
  const report = await checkManifests(manifests, { cluster: listing.cluster, config, plugins }, Date.now(), live);
  return { ...report, notes: [...report.notes, ...[...dryRun.notes].sort(), ...notes] };
}
