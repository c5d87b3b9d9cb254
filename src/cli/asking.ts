// What `status` and `explain` share: the connection, the config to reason with, and the output.
import { loadConfig } from '../config/load.js';
import { Api, ApiError } from '../kube/api.js';
import { loadCredentials, type CredentialOptions } from '../kube/credentials.js';
import { readElections, Listing } from '../kube/listing.js';
import { UserError } from '../api/errors.js';
import { Slimmer } from '../cache/slim.js';
import type { Plugin } from '../framework/plugin.js';
import { runningSettings, type Settings } from '../report/settings.js';
import { gapNotes } from '../report/sight.js';
import { printable } from '../api/text.js';

export interface AskOptions extends CredentialOptions {
  readonly config?: string;
  readonly namespace?: string;
  readonly berthNamespace?: string;
  readonly output: 'text' | 'json';
}

export interface Session {
  readonly api: Api;
  readonly server: URL;
  readonly namespace: string;
  /** The caller's own config, or else that of the running Berth of that name. */
  settings(schedulerName: string, fallback?: string): Promise<Settings>;
  /** The cluster as the Berth of that name sees it. `fallback` is read if not all namespaces may be. */
  look(
    schedulerName?: string,
    fallback?: string,
  ): Promise<Settings & { readonly listing: Listing; readonly slimmer: Slimmer }>;
}

export async function ask(
  options: AskOptions,
  plugins: readonly Plugin[],
  question: (session: Session) => Promise<void>,
): Promise<void> {
  const given = options.config === undefined ? undefined : { config: loadConfig(options.config, plugins), notes: [] };
  const credentials = loadCredentials(options);
  const api = new Api(credentials);
  // An empty name would mean every namespace to the API server.
  const namespace = options.namespace || credentials.namespace;
  const settings: Session['settings'] = async (schedulerName, fallback = namespace) =>
    given ??
    runningSettings(
      await readElections(api, schedulerName, fallback, options.berthNamespace),
      schedulerName,
      plugins,
      Date.now(),
    );
  const look: Session['look'] = async (schedulerName = 'berth', fallback = namespace) => {
    const { config, notes } = await settings(schedulerName, fallback);
    const slimmer = new Slimmer(config, plugins);
    const berthNamespace = options.berthNamespace ?? config.namespace;
    const scope = { namespace: fallback, berthNamespace, schedulerName: config.schedulerName };
    const listing = await Listing.take(api, slimmer, plugins, scope);
    return { config, slimmer, listing, notes: [...notes, ...gapNotes(listing.gaps, fallback)] };
  };
  try {
    await question({ api, server: credentials.server, namespace, settings, look });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const hint = error.code === 401 ? "; the API server does not accept the kubeconfig's credentials" : '';
    throw new UserError(printable(error.message + hint));
  } finally {
    api.close();
  }
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}
