// Claim, then bind. docs/architecture.md gives the argument for why the order of these steps is safe.
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Refusal } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { claimRecord, wakeRecord } from '../api/records.js';
import { pathOf } from '../api/refs.js';
import type { Cluster } from '../cache/cluster.js';
import {
  CLAIM_LABEL,
  CLAIM_NODE,
  claimName,
  covers,
  damageOf,
  isAsNew,
  namespaceOfSubject,
  slimClaim,
  subjectFor,
  type Claim,
  type Holder,
} from '../cache/objects.js';
import { slotKeyOf } from '../cache/pod.js';
import { hasCode, type Api } from '../kube/api.js';
import type { Leases } from '../kube/leases.js';
import { isStranded } from '../lifecycle/eviction.js';

export interface ClaimStore {
  readonly api: Pick<Api, 'find' | 'patch'>;
  readonly leases: Leases;
  readonly cluster: Cluster;
}

interface Request {
  readonly holder: Holder;
  readonly reread: boolean;
  resolve(): void;
  reject(error: unknown): void;
}

/** A claim for more would outgrow its annotation. A higher cap rests on the cache alone. */
const HIGHEST_GUARDED_CAP = 1000;

export function isLostRace(error: unknown): boolean {
  return hasCode(error, 404, 409);
}

/** The Leases that guard the nodes' slots. A namespace with a cap is guarded as if it were one more node. */
export class Claims {
  /** For each node whose claim is being written, the pods that have come since. They share the next write. */
  private readonly batches = new Map<string, Request[]>();
  /** What this process last wrote, which the watch may not have shown yet. */
  private readonly written = new LRUCache<string, Claim>({ max: 1000 });

  constructor(
    private readonly store: ClaimStore,
    private readonly slots: {
      id: string;
      noun: string;
      capOf?: (namespace: string, cluster: Cluster) => number | undefined;
    },
  ) {}

  /** Adds the pod to its claims, with writes that begin after this call. A lost race is a 409 or a 404. */
  async add(holder: Holder, node: string, reread: boolean): Promise<void> {
    if (this.capOf(holder.namespace) <= HIGHEST_GUARDED_CAP)
      await this.addTo(subjectFor(holder.namespace), holder, reread);
    await this.addTo(node, holder, reread);
  }

  /** Removes the suspects that can no longer run on the node. One that is still unbound is fenced first. */
  async release(node: string, suspects: ReadonlySet<string>): Promise<void> {
    const read = await this.read(node);
    if (!read?.holders) return;
    const staying: Holder[] = [];
    for (const holder of read.holders)
      if (!suspects.has(holder.uid) || !(await this.ensureGone(holder, node))) staying.push(holder);
    if (staying.length === 0)
      await this.store.leases.remove(read.name, { uid: read.uid, resourceVersion: read.version });
    else if (staying.length < read.holders.length) await this.write(node, read, staying);
  }

  private addTo(node: string, { uid, namespace, name, sharedSlot }: Holder, reread: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const request = { holder: { uid, namespace, name, sharedSlot }, reread, resolve, reject };
      const next = this.batches.get(node);
      if (next) next.push(request);
      else void this.drain(node, [request]);
    });
  }

  private capOf(namespace: string): number {
    return this.slots.capOf?.(namespace, this.store.cluster) ?? Infinity;
  }

  private async drain(node: string, first: Request[]): Promise<void> {
    for (let batch = first; batch.length > 0; batch = this.batches.get(node) ?? []) {
      const requests = batch;
      this.batches.set(node, []);
      await this.addAll(node, requests).catch((error: unknown) => {
        for (const request of requests) request.reject(error);
      });
    }
    this.batches.delete(node);
  }

  private async addAll(node: string, requests: readonly Request[]): Promise<void> {
    const read = requests.some(({ reread }) => reread) ? await this.read(node) : this.latest(node);
    if (read && !read.holders) throw new Refusal(damageOf(node, read));
    const holders = new Map(
      read?.holders?.filter(({ uid }) => !this.store.cluster.hasLeft(uid, node)).map((each) => [each.uid, each]),
    );
    const whose = namespaceOfSubject(node) === undefined ? `node ${node}` : 'its namespace';
    const taken = (): Refusal => new Refusal(`the ${this.slots.noun} slots of ${whose} are taken`);
    const admitted = requests.filter((request) => {
      const fits = this.fits(request.holder, holders, node);
      if (fits) holders.set(request.holder.uid, request.holder);
      else request.reject(taken());
      return fits;
    });
    if (admitted.length === 0) return;
    await this.write(node, read, [...holders.values()]);
    // Another scheduler may have put a pod there meanwhile.
    for (const request of admitted) {
      if (this.fits(request.holder, holders, node)) request.resolve();
      else request.reject(taken());
    }
  }

  /** Whether the pod fits beside the claimed holders and the observed ones, each slot counted once. */
  private fits(holder: Holder, claimed: ReadonlyMap<string, Holder>, node: string): boolean {
    const { cluster } = this.store;
    const namespace = namespaceOfSubject(node);
    const [pods, limit] =
      namespace === undefined
        ? [[...cluster.podsOn(node)], cluster.nodes.get(node)?.slots ?? 0]
        : [[...cluster.slotHolders.get(namespace)].map(({ pod }) => pod), this.capOf(namespace)];
    const observed = pods.filter((pod) => pod.takesSlot && pod.nodeName !== undefined);
    const byUid = new Map([...claimed.values(), ...observed, holder].map((each) => [each.uid, slotKeyOf(each)]));
    // A stranded pod keeps its node's slot, in case the node returns, but not its place under the cap.
    if (namespace !== undefined)
      for (const pod of observed) if (isStranded(pod, cluster, Date.now())) byUid.delete(pod.uid);
    return new Set(byUid.values()).size <= limit;
  }

  /** A copy that is out of date only fails its precondition. */
  private latest(node: string): Claim | undefined {
    const { claims } = this.store.cluster;
    const name = claimName(node, this.slots.id);
    const [cached, own] = [claims.get(name), this.written.get(node)];
    const seen = cached ?? claims.lastSeen(name);
    return own && !(seen && isAsNew(seen.version, own.version)) ? own : cached;
  }

  private async read(node: string): Promise<Claim | undefined> {
    const lease = await this.store.leases.read(claimName(node, this.slots.id));
    this.written.delete(node);
    return lease && slimClaim(lease);
  }

  private async write(node: string, read: Claim | undefined, holders: Holder[]): Promise<void> {
    // A write that changed nothing would keep its version, and a release that had read it earlier would still succeed.
    const annotations = { [CLAIM_NODE]: node, ...claimRecord.write({ nonce: randomUUID(), holders }) };
    const base = read && { uid: read.uid, resourceVersion: read.version };
    const content = { labels: { [CLAIM_LABEL]: this.slots.id }, annotations };
    this.written.set(node, slimClaim(await this.store.leases.swap(claimName(node, this.slots.id), base, content)));
  }

  private async ensureGone({ uid, namespace, name }: Holder, node: string): Promise<boolean> {
    const { api } = this.store;
    const ref = { kind: 'Pod', namespace, name } as const;
    // Absent from the cache is not gone.
    const pod = await api.find<RawPod>(pathOf(ref));
    if (pod?.metadata.uid !== uid || pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed') return true;
    if (pod.spec.nodeName) return !covers(node, pod.spec.nodeName);
    // A Binding may be on its way. It names the pod's present version, so this write makes it fail.
    const annotations = wakeRecord.write({ nonce: randomUUID() });
    await api.patch(pathOf(ref, 'status'), {
      metadata: { resourceVersion: pod.metadata.resourceVersion, annotations },
    });
    return true;
  }
}
