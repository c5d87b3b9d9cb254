// Turns a kubeconfig's context into what a request needs. The client library does what it can; kubectl is the model for the rest.
import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { resolve } from 'node:path';
import { bufferFromFileOrString, KubeConfig, type Cluster } from '@kubernetes/client-node';
import { z } from 'zod';
import { UserError } from '../api/errors.js';
import { ExecPlugin, execSchema } from './exec-plugin.js';
import { findContext, type Context, type Written } from './kubeconfig.js';
import { agentFor, parseUrl, proxyFor } from './proxy.js';

export interface Access extends RequestOptions {
  /** When these credentials end, in milliseconds since the epoch, if that is known. */
  readonly expires?: number | undefined;
}

export interface Credentials {
  readonly server: URL;
  /** The namespace of the current context. */
  readonly namespace: string;
  /** Fresh TLS settings, headers and an agent. Slow: it may read files or run a plugin. */
  resolve(): Promise<Access>;
  /** Called when the API server has rejected what `resolve` gave. */
  forget?(): void;
}

export interface CredentialOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

const userSchema = z.object({
  tokenFile: z.string().nullish(),
  exec: execSchema.nullish(),
  as: z.string().nullish(),
  'as-uid': z.string().nullish(),
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});

type UserKeys = z.output<typeof userSchema>;

export function loadCredentials(options: CredentialOptions): Credentials {
  const { name, namespace, cluster, user } = findContext(options.kubeconfig, options.context);
  const server = cluster && parseUrl(cluster.server);
  if (!cluster || !server || !['http:', 'https:'].includes(server.protocol))
    throw new UserError(`the kubeconfig's context "${name}" has no valid server`);
  const proxy = proxyFor(server, cluster.proxyUrl, process.env);
  const keys = keysOf(user);
  const impersonation = impersonationHeaders(keys);
  if (server.protocol === 'http:') {
    // As kubectl does, send no credentials in the clear. `kubectl proxy` adds its own.
    return {
      server,
      namespace,
      resolve: () => Promise.resolve({ headers: impersonation, agent: agentFor(server, proxy, {}) }),
    };
  }

  const folder = user.folder ?? '';
  const hasOwn = [user.token, keys.tokenFile, user.username, user.certFile, user.certData].some(Boolean);
  const plugin = keys.exec && !hasOwn ? new ExecPlugin(keys.exec, folder, () => describe(cluster)) : undefined;
  const library = new KubeConfig();
  library.loadFromClusterAndUser(
    { ...cluster, proxyUrl: undefined },
    { ...user, token: undefined, exec: undefined, impersonateUser: undefined },
  );
  return {
    server,
    namespace,
    async resolve() {
      const base: RequestOptions = {};
      await library.applyToHTTPSOptions(base);
      const issued = await plugin?.credential();
      const token = keys.tokenFile
        ? await readFile(resolve(folder, keys.tokenFile), 'utf8')
        : (issued?.token ?? user.token);
      const { ca, servername, rejectUnauthorized = true } = base;
      const tls = { ca, servername, rejectUnauthorized, cert: issued?.cert ?? base.cert, key: issued?.key ?? base.key };
      const bearer = token ? { Authorization: `Bearer ${token.trim()}` } : {};
      const headers = Object.assign({}, base.headers, bearer, impersonation);
      return { ...tls, headers, auth: base.auth, agent: agentFor(server, proxy, tls), expires: issued?.expires };
    },
    forget: () => plugin?.forget(),
  };
}

function keysOf({ name, written }: Context['user']): UserKeys {
  const { data, error } = userSchema.safeParse(written ?? {});
  if (data) return data;
  const faults = error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
  throw new UserError(`the kubeconfig's user "${name}": ${faults.join('; ')}`);
}

function impersonationHeaders(keys: UserKeys): Record<string, string[]> {
  const extra = Object.entries(keys['as-user-extra'] ?? {});
  const headers = Object.entries({
    'Impersonate-User': keys.as ? [keys.as] : [],
    'Impersonate-Uid': keys['as-uid'] ? [keys['as-uid']] : [],
    'Impersonate-Group': keys['as-groups'] ?? [],
    ...Object.fromEntries(extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values])),
  }).filter(([, values]) => values.length > 0);
  if (headers.length > 0 && !keys.as)
    throw new UserError('in a kubeconfig, as-groups, as-uid and as-user-extra need "as"');
  // Node writes a header as Latin-1, and the API server reads it as UTF-8.
  return Object.fromEntries(
    headers.map(([header, values]) => [header, values.map((value) => Buffer.from(value).toString('latin1'))]),
  );
}

/** The cluster as an exec plugin is told about it. */
function describe(cluster: Cluster & Written): object {
  const { extensions } = cluster.written as { extensions?: { name: string; extension: unknown }[] | null };
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': bufferFromFileOrString(cluster.caFile, cluster.caData)?.toString('base64'),
    'proxy-url': cluster.proxyUrl,
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}
