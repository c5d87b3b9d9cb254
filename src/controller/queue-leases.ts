// Writes each namespace's part of the queue to a Lease in that namespace, where the `view` role can read it.
import { errorFields } from '../api/failures.js';
import type { Manifest, OwnerReference, RawLease } from '../api/manifest.js';
import { digestOf } from '../api/names.js';
import { KINDS, pathOf } from '../api/refs.js';
import { podIndex } from '../cache/extensions.js';
import { placesRecord, queueLeaseName, queueLeaseQuery, type Figures, type Places } from '../cache/published-queue.js';
import { publishedConfig } from '../config/published.js';
import { hasCode, withQuery } from '../kube/api.js';
import { mayReconcile, type Runtime } from './runtime.js';

/** What one namespace is told. Times are in seconds since 1970. */
export interface Part {
  readonly queue?: {
    readonly length: number;
    readonly next: number | undefined;
    readonly entries: readonly Entry[];
  };
  readonly figures?: Figures;
}

export interface Entry {
  readonly id: string;
  readonly position: number;
  readonly start: number | undefined;
}

/** A tenant needs Berth's settings to make sense of any pod of Berth's, so these namespaces have a Lease too. */
const ourPods = podIndex(({ ours, namespace }) => (ours ? namespace : undefined));

const RBAC = 'rbac.authorization.k8s.io/v1';

export class QueueLeases {
  /** For each namespace that has a Lease or needs one, a digest of what this replica last wrote there. */
  private written: Map<string, string> | undefined;

  constructor(private readonly runtime: Runtime) {}

  /** Call when another replica may write. */
  forget(): void {
    this.written = undefined;
  }

  /** Whether Leases are being written, and none yet for this namespace. */
  lacks(namespace: string): boolean {
    return this.written?.has(namespace) === false;
  }

  /** Writes the Leases that differ, one at a time, and returns their number. */
  async write(parts: ReadonlyMap<string, Part>, at: number): Promise<number> {
    const { cluster, log } = this.runtime;
    const ownerReferences = await this.owners();
    if (!ownerReferences) {
      this.forget();
      return 0;
    }
    const written = (this.written ??= await this.existing());
    for (const [namespace] of ourPods(cluster).entries()) if (!written.has(namespace)) written.set(namespace, '');
    let writes = 0;
    for (const [name, before] of written) {
      const namespace = cluster.namespaces.get(name);
      if (!namespace) written.delete(name);
      if (!namespace || namespace.deleting || !mayReconcile(this.runtime)) continue;
      const part = parts.get(name) ?? {};
      const digest = digestOf(JSON.stringify([namespace.uid, ownerReferences, part]));
      if (digest === before) continue;
      writes++;
      written.set(name, '');
      try {
        await this.apply(name, placesOf(part, at), ownerReferences);
        written.set(name, digest);
      } catch (error) {
        // A quota or a policy of one namespace must not cost the others their places.
        if (!hasCode(error, 400, 403, 404, 422)) throw error;
        log.warn({ namespace: name, ...errorFields(error) }, 'cannot publish the queue');
      }
    }
    return writes;
  }

  /** An earlier leader may have written to namespaces that have no pod now. */
  private async existing(): Promise<Map<string, string>> {
    const { api, config } = this.runtime;
    const leases = await api.list<RawLease>(pathOf({ kind: 'Lease' }), queueLeaseQuery(config.schedulerName));
    return new Map(leases.map(({ metadata }) => [metadata.namespace ?? '', '']));
  }

  /**
   * The ClusterRole that lets tenants read the Leases also owns them, since an owner in Berth's namespace could not.
   * Undefined if it does not exist, as with the chart's `publicQueue: false`. Nothing is published then.
   */
  private async owners(): Promise<OwnerReference[] | undefined> {
    const { api, config } = this.runtime;
    if (config.ownerServiceAccount === '') return [];
    const name = `${config.ownerServiceAccount}-queue`;
    const role = await api.find<Manifest>(`/apis/${RBAC}/clusterroles/${name}`);
    return role && [{ apiVersion: RBAC, kind: 'ClusterRole', name, uid: role.metadata.uid ?? '' }];
  }

  /** Server-side apply creates or updates in one request, and a right that is limited to one name allows it. */
  private async apply(namespace: string, places: Places, ownerReferences: OwnerReference[]): Promise<void> {
    const { api, config, plugins } = this.runtime;
    const name = queueLeaseName(config.schedulerName);
    const annotations = { ...placesRecord.write(places), ...publishedConfig(config, plugins) };
    await api.request(
      'PATCH',
      withQuery(pathOf({ kind: 'Lease', namespace, name }), { fieldManager: 'berth', force: 'true' }),
      { apiVersion: KINDS.Lease[0], kind: 'Lease', metadata: { name, annotations, ownerReferences } },
      { contentType: 'application/apply-patch+yaml' },
    );
  }
}

function placesOf({ queue, figures }: Part, at: number): Places {
  if (!queue) return { at, figures };
  const { length, next, entries } = queue;
  const ids = entries.map(({ id }) => id);
  const steps = entries.map(({ position }, index) => position - (entries[index - 1]?.position ?? 0));
  const starts = entries.map(({ start }) => (start === undefined ? null : start - at));
  return { at, queue: { length, next, ids, steps, starts }, figures };
}
