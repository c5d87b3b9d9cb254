// Finds and merges kubeconfig files as kubectl does.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig, type Cluster, type User } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { messageOf, UserError } from '../api/errors.js';

/** A user or cluster as its file has it, for the keys that the client library drops. A service account has none. */
export interface Written {
  readonly written?: unknown;
  /** Where its relative paths start. */
  readonly folder?: string;
}

export interface Context {
  readonly name: string;
  readonly namespace: string;
  readonly cluster: (Cluster & Written) | undefined;
  readonly user: User & Written;
}

/** Looks at the flag, KUBECONFIG, ~/.kube/config, then the pod's service account. */
export function findContext(flag: string | undefined, name: string | undefined): Context {
  const config = findConfig(flag);
  if (name !== undefined) config.setCurrentContext(name);
  const context = config.getContextObject(config.getCurrentContext());
  if (!context) {
    const known = config.getContexts().map((each) => each.name);
    const wanted = config.getCurrentContext() ? `context "${config.getCurrentContext()}"` : 'current context';
    throw new UserError(`the kubeconfig has no ${wanted}; its contexts are: ${known.join(', ') || 'none'}`);
  }
  return {
    name: context.name,
    namespace: context.namespace ?? 'default',
    cluster: config.getCurrentCluster() ?? undefined,
    user: config.getCurrentUser() ?? { name: 'anonymous' },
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
    keepWritten(config, file);
  } catch (error) {
    // A YAML error goes on to quote the file, which holds secrets.
    throw new UserError(`cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0] ?? ''}`);
  }
  return config;
}

function keepWritten(config: KubeConfig, file: string): void {
  const { users, clusters } = parse(readFileSync(file, 'utf8'), { merge: true }) as {
    users?: { user?: unknown }[];
    clusters?: { cluster?: unknown }[];
  };
  const folder = dirname(resolve(file));
  config.users = config.users.map((user, index) => ({ ...user, folder, written: users?.[index]?.user }));
  config.clusters = config.clusters.map((cluster, index) => ({ ...cluster, written: clusters?.[index]?.cluster }));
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
