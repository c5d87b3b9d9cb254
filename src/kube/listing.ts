// Reading the cluster with a person's credentials, which may allow much less than Berth's own.
import { isDeepStrictEqual } from 'node:util';
import { UserError } from '../api/errors.js';
import type { Manifest, RawLease } from '../api/manifest.js';
import { KINDS, pathOf, type Kind } from '../api/refs.js';
import { WATCH } from '../api/timing.js';
import { Cluster } from '../cache/cluster.js';
import type { CacheExtension } from '../cache/extensions.js';
import { slimNamespace } from '../cache/objects.js';
import type { Pod } from '../cache/pod.js';
import { publishedQueues, queueLeaseQuery, seesQueue, slimQueueLease } from '../cache/published-queue.js';
import type { Slimmer } from '../cache/slim.js';
import { createLog } from '../telemetry/log.js';
import { ApiError, hasCode, withQuery, type Api } from './api.js';
import { ELECTION_LABEL } from './election.js';
import { faultOf, pause, Reflector } from './reflector.js';
import { feedsOf, type Feed } from './sources.js';

/** Where Berth is looked for: the chart's usual namespace, and the config's default. */
const LIKELY_HOMES = ['berth-system', 'kube-system'];
/** The longest chain of owners that is followed. The bound also ends a circle of owners. */
const MOST_OWNERS = 3;

export interface Scope {
  /** The namespace that is read if the caller may not read the whole cluster. */
  readonly namespace: string;
  readonly berthNamespace: string;
  readonly schedulerName: string;
}

/** Undefined if the caller lacks the right. */
export function ifAllowed<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (hasCode(error, 403)) return undefined;
    throw error;
  });
}

/**
 * The election Lease of each Berth that the caller can see. Failing that, a Lease of the published queue, which has the
 * config too. Undefined if the caller can read neither.
 */
export async function readElections(
  api: Api,
  schedulerName: string,
  own: string,
  home: string | undefined,
): Promise<RawLease[] | undefined> {
  const list = (namespace?: string): Promise<RawLease[] | undefined> =>
    ifAllowed(api.list<RawLease>(pathOf({ kind: 'Lease', namespace }), { labelSelector: ELECTION_LABEL }));
  const everywhere = await list(home);
  if (everywhere) return everywhere;
  const homes = home === undefined ? LIKELY_HOMES : [home];
  const found = (await Promise.all(homes.map(list))).flatMap((leases) => leases ?? []);
  if (found.length > 0) return found;
  // The default name is tried too, since the pod in question may lack its schedulerName.
  for (const name of new Set([schedulerName, 'berth'])) {
    for (const namespace of [own, undefined]) {
      const path = withQuery(pathOf({ kind: 'Lease', namespace }), { ...queueLeaseQuery(name), limit: '1' });
      const reply = await ifAllowed(api.request<{ readonly items: RawLease[] }>('GET', path));
      if (reply?.items.length) return reply.items;
    }
  }
  return undefined;
}

/** An object's controller, that one's controller, and so on. `hidden` is the kind that the caller may not read. */
export async function readOwners(api: Api, object: Manifest): Promise<{ owners: Manifest[]; hidden?: Kind }> {
  const owners: Manifest[] = [];
  while (owners.length < MOST_OWNERS) {
    const { ownerReferences, namespace } = (owners.at(-1) ?? object).metadata;
    const reference = ownerReferences?.find(({ controller }) => controller);
    const kind = reference?.kind;
    if (!reference || !isWorkload(kind) || reference.apiVersion !== KINDS[kind][0]) break;
    try {
      const owner = await api.find<Manifest>(pathOf({ kind, namespace, name: reference.name }));
      if (owner?.metadata.uid !== reference.uid) break;
      owners.push(owner);
    } catch (error) {
      if (hasCode(error, 403)) return { owners, hidden: kind };
      throw error;
    }
  }
  return { owners };
}

function isWorkload(kind: string | undefined): kind is Kind {
  return ['ReplicaSet', 'Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'CronJob'].includes(kind ?? '');
}

/** As much of the cluster as the caller may list. */
export class Listing {
  readonly cluster = new Cluster();
  /** Kinds that could not be read at all, or only in the one namespace. */
  readonly gaps = new Map<Kind, 'everywhere' | 'elsewhere'>();
  private readonly sources: { readonly path: string; readonly feed: Feed }[] = [];
  private reflectors: readonly Reflector<never, never>[] = [];

  private constructor(
    private readonly api: Api,
    private readonly scope: Scope,
  ) {}

  static async take(api: Api, slimmer: Slimmer, plugins: readonly CacheExtension[], scope: Scope): Promise<Listing> {
    const listing = new Listing(api, scope);
    // A starting API server refuses everything. Once it has allowed this, a refusal does mean a missing right.
    await api
      .find(withQuery(pathOf({ kind: 'Pod', namespace: scope.namespace }), { limit: '1' }))
      .catch((error: unknown) => {
        throw hasCode(error, 403)
          ? new UserError(`you may not list pods in namespace ${scope.namespace}; choose another with -n`)
          : error;
      });
    await Promise.all(feedsOf(listing.cluster, slimmer, plugins).map((feed) => listing.fill(feed)));
    await Promise.all([listing.readOwnNamespace(), listing.readQueue()]);
    return listing;
  }

  /** Why the listing has stopped following the cluster, if it has. */
  get fault(): string | undefined {
    return faultOf(this.reflectors);
  }

  /**
   * The version to explain of a pod that was read by itself. A listing that is taken once adopts it. One that follows the
   * cluster keeps its own: the watch may have seen the pod go meanwhile, and would not remove it a second time.
   */
  include(pod: Pod): Pod {
    if (this.reflectors.length === 0) this.cluster.pods.set(pod);
    return this.cluster.pods.get(pod.uid) ?? pod;
  }

  /** Keeps the listing current, by watches, until the signal is aborted. */
  async follow(signal: AbortSignal): Promise<void> {
    const log = createLog('silent');
    this.reflectors = this.sources.map(
      ({ path, feed }) =>
        new Reflector(this.api, { path, query: feed.query, watchSeconds: WATCH.onlookerSeconds }, feed.sink, log),
    );
    const poll = async (): Promise<void> => {
      for (;;) {
        await pause(WATCH.namespacePollMs, signal);
        if (signal.aborted) return;
        // An outage shows as the fault of the watches.
        await this.readOwnNamespace().catch((error: unknown) => {
          if (!(error instanceof ApiError)) throw error;
        });
      }
    };
    await Promise.all([poll(), ...this.reflectors.map((reflector) => reflector.run(signal))]);
  }

  /** A role in a namespace gives the right to get that namespace, whose labels set its share. */
  private async readOwnNamespace(): Promise<void> {
    if (!this.gaps.has('Namespace')) return;
    const { namespaces } = this.cluster;
    const raw = await ifAllowed(this.api.find<Manifest>(pathOf({ kind: 'Namespace', name: this.scope.namespace })));
    // A restarting API server refuses too, so a refusal keeps what was read before.
    const own = raw && slimNamespace(raw);
    if (own && !isDeepStrictEqual(namespaces.get(own.name), own)) namespaces.set(own);
  }

  private async readQueue(): Promise<void> {
    if (seesQueue(this.gaps)) return;
    const table = publishedQueues(this.cluster);
    const sink = {
      slim: slimQueueLease,
      set: table.set.bind(table),
      remove: table.remove.bind(table),
      replace: table.replace.bind(table),
    };
    const query = queueLeaseQuery(this.scope.schedulerName);
    const feed: Feed = { kind: 'Lease', scope: 'namespaced', query, sink: sink as unknown as Feed['sink'] };
    if (!(await this.list(feed, undefined))) await this.list(feed, this.scope.namespace);
  }

  private async fill(feed: Feed): Promise<void> {
    const { namespace, berthNamespace } = this.scope;
    const { unavailable, mayBeRefused } = feed.sink;
    if (unavailable && mayBeRefused) {
      const list = (within?: string): Promise<boolean | undefined> =>
        this.list(feed, within).catch((error: unknown) => {
          if (!hasCode(error, 404, 500)) throw error;
          return undefined;
        });
      const everywhere = await list();
      if (!(everywhere === false ? await list(namespace) : everywhere)) unavailable();
      return;
    }
    if (unavailable) {
      const found = await this.list(feed, undefined).catch((error: unknown) => {
        if (!hasCode(error, 404)) throw error;
      });
      if (found === false) this.gaps.set(feed.kind, 'everywhere');
      if (!found) unavailable();
      return;
    }
    if (await this.list(feed, feed.scope === 'own-namespace' ? berthNamespace : undefined)) return;
    const partly = feed.scope === 'namespaced' && (await this.list(feed, namespace));
    this.gaps.set(feed.kind, partly ? 'elsewhere' : 'everywhere');
  }

  private async list(feed: Feed, namespace: string | undefined): Promise<boolean> {
    const path = pathOf({ kind: feed.kind, namespace });
    const sink = feed.sink as { slim(raw: unknown): unknown; replace(objects: unknown[]): void };
    const objects: unknown[] = [];
    const keep = (items: unknown[]): void => {
      objects.push(...items.map((item) => sink.slim(item)).filter((object) => object !== undefined));
    };
    if ((await ifAllowed(this.api.listPages(path, feed.query, keep))) === undefined) return false;
    sink.replace(objects);
    this.sources.push({ path, feed });
    return true;
  }
}
