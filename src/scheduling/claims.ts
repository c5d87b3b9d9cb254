// Claim, then bind. docs/architecture.md gives the argument for why the order of these steps is safe.
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Refusal } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { claimRecord, wakeRecord } from '../api/records.js';
import { pathOf } from '../api/refs.js';
import { CLAIM_WAIT_MS } from '../api/timing.js';
import type { Cluster } from '../cache/cluster.js';
import {
  CLAIM_LABEL,
  CLAIM_NODE,
  CLAIMED,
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
import type { Pod } from '../cache/pod.js';
import type { Config } from '../config/schema.js';
import { hasCode, type Api } from '../kube/api.js';
import type { Leases } from '../kube/leases.js';
import { isStranded } from '../lifecycle/eviction.js';
import { gpusOfSharedSlot } from '../queue/caps.js';
import { termsOf } from '../queue/terms.js';
import { CacheWait } from './cache-wait.js';
import { Tally, type Usage } from './tally.js';

export interface ClaimStore {
  readonly api: Pick<Api, 'find' | 'patch'>;
  readonly leases: Leases;
  readonly cluster: Cluster;
  readonly config: Config;
}

interface Request {
  readonly holder: Holder;
  readonly reread: boolean;
  resolve(): void;
  reject(error: unknown): void;
}

/** With the longest names this many take 60 kB, of the 256 kB that an object's annotations may have. */
export const MOST_LISTED = 128;

export function isLostRace(error: unknown): boolean {
  return hasCode(error, 404, 409);
}

/**
 * The Leases that guard the slots of each node and the caps of each namespace. The node or namespace is the claim's
 * subject. A full claim stops listing its oldest bound pods, and says which version of the pods shows them bound.
 */
export class Claims {
  /** For each subject whose claim is being written, the pods that have come since. They share the next write. */
  private readonly batches = new Map<string, Request[]>();
  /** What this process last wrote, which the watch may not have shown yet. */
  private readonly written = new LRUCache<string, Claim>({ max: 1000 });
  private readonly cacheWait: CacheWait;

  constructor(
    private readonly store: ClaimStore,

    private readonly mostListed = MOST_LISTED,
  ) {
    this.cacheWait = new CacheWait(store.cluster);
  }

  /** Adds the pod to its claims, with writes that begin after this call. A lost race is a 409 or a 404. */
  async add(pod: Pod, node: string, reread: boolean): Promise<void> {
    const namespace = subjectFor(pod.namespace);
    const { slots, gpus } = this.limitOf(namespace);
    if (Math.min(slots, gpus) < Infinity) await this.addTo(namespace, this.holderOf(pod), reread);
    await this.addTo(node, this.holderOf(pod), reread);
  }

  /** Removes the suspects that can no longer run under the claim. A suspect that is still unbound is fenced first. */
  async release(subject: string, suspects: ReadonlySet<string>): Promise<void> {
    const read = await this.read(subject);
    if (!read?.holders) return;
    const staying: Holder[] = [];
    for (const holder of read.holders)
      if (!suspects.has(holder.uid) || !(await this.ensureGone(holder, subject))) staying.push(holder);
    if (staying.length === 0 && !this.mayHaveUnlisted(read))
      await this.store.leases.remove(read.name, { uid: read.uid, resourceVersion: read.version });
    else if (staying.length < read.holders.length) await this.write(subject, read, staying, read.unlistedAt);
  }

  /** Whether a pod that the claim has stopped listing may still run. The Lease must stay until none does. */
  mayHaveUnlisted(claim: Claim): boolean {
    return claim.unlistedAt !== undefined && (!this.seesUnlisted(claim) || this.boundUnder(claim.node).length > 0);
  }

  private addTo(subject: string, holder: Holder, reread: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const request = { holder, reread, resolve, reject };
      const next = this.batches.get(subject);
      if (next) next.push(request);
      else void this.drain(subject, [request]);
    });
  }

  private async drain(subject: string, first: Request[]): Promise<void> {
    for (let batch = first; batch.length > 0;) {
      const [requests, later] = [batch, [] as Request[]];
      this.batches.set(subject, later);
      const postponed = await this.addAll(subject, requests).catch((error: unknown) => {
        for (const request of requests) request.reject(error);
        return [];
      });
      batch = [...postponed, ...later];
    }
    this.batches.delete(subject);
  }

  /** Answers the requests with one write. Returns those for which the list has no place yet. */
  private async addAll(subject: string, requests: readonly Request[]): Promise<Request[]> {
    const read = requests.some(({ reread }) => reread) ? await this.read(subject) : this.latest(subject);
    if (read && !read.holders) throw new Refusal(damageOf(subject, read));
    const whose = namespaceOfSubject(subject) === undefined ? `node ${subject}` : 'its namespace';
    const hasPlace = (uid: string, unbound: ReadonlySet<string>): boolean =>
      unbound.size < this.mostListed || unbound.has(uid);
    const isReady = (): boolean => {
      const unbound = this.unboundIn(read);
      return this.seesUnlisted(read) && requests.some(({ holder }) => hasPlace(holder.uid, unbound));
    };
    await this.cacheWait.until(isReady, CLAIM_WAIT_MS);
    if (!isReady()) throw new Refusal(`Berth has not yet seen the earlier Bindings of ${whose}`);

    const [listed, unbound] = [this.listedIn(read), this.unboundIn(read)];
    const refuse = (request: Request, tally: Tally): boolean => {
      const [usage, limit] = [tally.with(request.holder), this.limitOf(subject)];
      const spent = usage.slots > limit.slots ? 'GPU slots' : usage.gpus > limit.gpus && 'GPUs';
      if (spent) request.reject(new Refusal(`the ${spent} of ${whose} are taken`));
      return !!spent;
    };
    const before = this.tally(subject, listed.values());
    const [admitted, postponed]: [Request[], Request[]] = [[], []];
    for (const request of requests) {
      const { holder } = request;
      if (!hasPlace(holder.uid, unbound)) postponed.push(request);
      else if (!refuse(request, before)) {
        admitted.push(request);
        before.add(holder);
        listed.set(holder.uid, holder);
        unbound.add(holder.uid);
      }
    }
    if (admitted.length === 0) return postponed;

    let unlistedAt = read?.unlistedAt;
    for (const uid of listed.keys()) {
      const pod = this.store.cluster.pods.get(uid);
      if (listed.size <= this.mostListed || pod?.nodeName === undefined) continue;
      listed.delete(uid);
      if (unlistedAt === undefined || isAsNew(pod.version, unlistedAt)) unlistedAt = pod.version;
    }
    await this.write(subject, read, [...listed.values()], unlistedAt);
    // Another scheduler may have bound a pod during the write.
    const after = this.tally(subject, listed.values());
    for (const request of admitted) if (!refuse(request, after)) request.resolve();
    return postponed;
  }

  private limitOf(subject: string): Usage {
    const { cluster } = this.store;
    const namespace = namespaceOfSubject(subject);
    if (namespace === undefined) return { slots: cluster.nodes.get(subject)?.slots ?? 0, gpus: Infinity };
    const { maxSlots = Infinity, maxGpus = Infinity } = termsOf(namespace, cluster);
    return { slots: maxSlots, gpus: maxGpus };
  }

  private holderOf(pod: Pod): Holder {
    const { uid, name, namespace, sharedSlot } = pod;
    return { uid, name, namespace, sharedSlot, gpus: pod.gpus };
  }

  /** Counts the bound pods of the cache together with the listed ones. */
  private tally(subject: string, listed: Iterable<Holder>): Tally {
    const { cluster } = this.store;
    const holders = new Map<string, Holder>();
    for (const holder of listed) {
      // A claim of an earlier release does not say how many GPUs its holders ask for. And shared GPUs may have passed
      // to another of their pods since, so that they would count twice.
      const mayDiffer = holder.gpus === undefined || holder.sharedSlot !== undefined;
      const pod = mayDiffer ? cluster.pods.get(holder.uid) : undefined;
      holders.set(holder.uid, pod ? { ...holder, gpus: pod.gpus } : holder);
    }
    for (const pod of this.boundUnder(subject)) {
      // A stranded pod keeps its node's slot, in case the node returns, but not its place under the cap.
      if (subject !== pod.nodeName && isStranded(pod, cluster, Date.now())) holders.delete(pod.uid);
      else holders.set(pod.uid, this.holderOf(pod));
    }
    return new Tally(holders.values(), (slot) => gpusOfSharedSlot(slot, cluster));
  }

  private boundUnder(subject: string): Pod[] {
    const { cluster } = this.store;
    const namespace = namespaceOfSubject(subject);
    const pods =
      namespace === undefined
        ? [...cluster.podsOn(subject)]
        : [...cluster.slotHolders.get(namespace)].map(({ pod }) => pod);
    return pods.filter((pod) => pod.takesSlot && pod.nodeName !== undefined);
  }

  /** By UID, oldest first, without the pods that have left for good. */
  private listedIn(claim: Claim | undefined): Map<string, Holder> {
    const staying = claim?.holders?.filter(({ uid }) => !this.store.cluster.hasLeft(uid, claim.node));
    return new Map(staying?.map((holder) => [holder.uid, holder]));
  }

  /** The UIDs of the holders that the cache does not show bound, which therefore must stay listed. */
  private unboundIn(claim: Claim | undefined): Set<string> {
    const { pods } = this.store.cluster;
    return new Set([...this.listedIn(claim).keys()].filter((uid) => pods.get(uid)?.nodeName === undefined));
  }

  private seesUnlisted(claim: Claim | undefined): boolean {
    return claim?.unlistedAt === undefined || isAsNew(this.store.cluster.podsVersion, claim.unlistedAt);
  }

  /** The newest copy of the claim that this process has. If that is out of date, the write fails its precondition. */
  private latest(subject: string): Claim | undefined {
    const { claims } = this.store.cluster;
    const name = claimName(subject);
    const [cached, own] = [claims.get(name), this.written.get(subject)];
    const seen = cached ?? claims.lastSeen(name);
    return own && !(seen && isAsNew(seen.version, own.version)) ? own : cached;
  }

  private async read(subject: string): Promise<Claim | undefined> {
    const lease = await this.store.leases.read(claimName(subject));
    this.written.delete(subject);
    return lease && slimClaim(lease);
  }

  private async write(subject: string, read: Claim | undefined, holders: Holder[], unlistedAt?: string): Promise<void> {
    const unlisted = read && unlistedAt !== undefined ? { version: unlistedAt, lease: read.uid } : undefined;
    // A write that changed nothing would keep its version, and a release that had read it earlier would still succeed.
    const annotations = { [CLAIM_NODE]: subject, ...claimRecord.write({ nonce: randomUUID(), holders, unlisted }) };
    const base = read && { uid: read.uid, resourceVersion: read.version };
    const content = { labels: { [CLAIM_LABEL]: CLAIMED }, annotations };
    this.written.set(subject, slimClaim(await this.store.leases.swap(claimName(subject), base, content)));
  }

  private async ensureGone({ uid, namespace, name }: Holder, subject: string): Promise<boolean> {
    const { api } = this.store;
    const ref = { kind: 'Pod', namespace, name } as const;
    // The API server is asked, since the cache may not have shown the pod yet.
    const pod = await api.find<RawPod>(pathOf(ref));
    if (pod?.metadata.uid !== uid || pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed') return true;
    if (pod.spec.nodeName) return !covers(subject, pod.spec.nodeName);
    // A Binding may be on its way. It names the pod's present version, so this write makes it fail.
    const annotations = wakeRecord.write({ nonce: randomUUID() });
    await api.patch(pathOf(ref, 'status'), {
      metadata: { resourceVersion: pod.metadata.resourceVersion, annotations },
    });
    return true;
  }
}
