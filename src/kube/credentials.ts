import { existsSync, readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { messageOf, UserError } from '../api/errors.js';

export interface Credentials {
  readonly server: URL;
  /** The namespace of the current context. */
  readonly namespace: string;
  /** Fresh TLS settings, headers and an agent. Slow: it may read files or run a plugin. */
  resolve(): Promise<RequestOptions>;
}

export interface CredentialOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** Looks where kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the pod's service account. */
export function loadCredentials(options: CredentialOptions): Credentials {
  const config = findConfig(options.kubeconfig);
  if (options.context !== undefined) config.setCurrentContext(options.context);
  const context = config.getContextObject(config.getCurrentContext());
  if (!context) {
    const known = config.getContexts().map(({ name }) => name);
    const wanted = config.getCurrentContext() ? `context "${config.getCurrentContext()}"` : 'current context';
    throw new UserError(`the kubeconfig has no ${wanted}; its contexts are: ${known.join(', ') || 'none'}`);
  }
  const server = config.getCurrentCluster()?.server ?? '';
  if (!URL.canParse(server)) throw new UserError(`the kubeconfig's context "${context.name}" has no valid server`);
  return {
    server: new URL(server),
    namespace: context.namespace ?? 'default',
    async resolve() {
      const request: RequestOptions = {};
      await config.applyToHTTPSOptions(request);
      return request;
    },
  };
}

function findConfig(flag: string | undefined): KubeConfig {
  if (flag !== undefined) return read(flag);
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const candidates = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = candidates.filter((file) => existsSync(file));
  if (files.length > 0) return merge(files.map(read));
  if (listed.length > 0 || !process.env.KUBERNETES_SERVICE_HOST) {
    throw new UserError(`no kubeconfig at ${candidates.join(' or ')}; pass --kubeconfig or set KUBECONFIG`);
  }
  const config = new KubeConfig();
  config.loadFromCluster();
  return config;
}

function read(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file);
    followTokenFiles(config, file);
  } catch (error) {
    // A YAML error goes on to quote the file, which holds secrets.
    throw new UserError(`cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0] ?? ''}`);
  }
  return config;
}

/** The client ignores kubectl's `tokenFile` key. Its provider for service accounts does the same job, rotation included. */
function followTokenFiles(config: KubeConfig, file: string): void {
  const { users } = parse(readFileSync(file, 'utf8')) as {
    users?: { name: string; user?: { tokenFile?: string } }[] | null;
  };
  config.users = config.users.map((user) => {
    const tokenFile = users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    if (tokenFile === undefined) return user;
    return { ...user, authProvider: { name: 'tokenFile', config: { tokenFile: resolve(dirname(file), tokenFile) } } };
  });
}

/** As in kubectl, the first file to set a name wins. The client's own merge refuses repeated names. */
function merge(configs: KubeConfig[]): KubeConfig {
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: configs.flatMap((config) => config.clusters),
    users: configs.flatMap((config) => config.users),
    contexts: configs.flatMap((config) => config.contexts),
    currentContext: configs.find((config) => config.currentContext)?.currentContext ?? '',
  });
  return merged;
}
