// Claim, then bind. docs/architecture.md gives the argument for why the order of these steps is safe.
import { randomUUID } from 'node:crypto';
import { hasCode, type Api } from '../kube/api.js';
import type { Leases } from '../kube/leases.js';
import type { Cluster } from '../cache/cluster.js';
import { Refusal } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { derivedName } from '../api/names.js';
import { CLAIM_LABEL, CLAIM_NODE, slimClaim, type Claim, type Holder } from '../cache/objects.js';
import { record } from '../api/records.js';
import { pathOf } from '../api/refs.js';

export interface ClaimStore {
  readonly api: Pick<Api, 'find' | 'patch'>;
  readonly leases: Leases;
  readonly cluster: Cluster;
}

export function claimName(node: string): string {
  return derivedName(node, 'gpu', node);
}

export async function readClaim(node: string, { leases }: ClaimStore): Promise<Claim | undefined> {
  const lease = await leases.read(claimName(node));
  return lease && slimClaim(lease);
}

/** The claimed holders that may still run on the node. Throws unless the pod fits beside them and the observed ones. */
export function admitBeside(
  pod: Holder,
  node: string,
  claimed: readonly Holder[] | undefined,
  cluster: Cluster,
): Holder[] {
  const site = cluster.sites.get(node);
  if (!claimed) throw new Refusal(`the claim on node ${node} is damaged or from a later release of Berth`);
  const others = claimed.filter(({ uid }) => uid !== pod.uid && !cluster.hasLeft(uid, node));
  const observed = [...(site?.gpuJobs ?? [])].filter(
    (uid) => uid !== pod.uid && site?.pods.get(uid)?.nodeName !== undefined,
  );
  if (new Set([...others.map(({ uid }) => uid), ...observed]).size >= (site?.node.slots ?? 0)) {
    throw new Refusal(`the GPU slots of node ${node} are taken`);
  }
  return others;
}

/** Adds the pod to the claim as it was read, and returns the other holders. A lost race is a 409 or a 404. */
export async function addHolder(
  pod: Holder,
  node: string,
  read: Claim | undefined,
  store: ClaimStore,
): Promise<Holder[]> {
  const others = admitBeside(pod, node, read ? read.holders : [], store.cluster);
  await writeClaim(node, read, [...others, { uid: pod.uid, namespace: pod.namespace, name: pod.name }], store);
  return others;
}

/** Removes the suspects that can no longer run on the node. One that is still unbound is fenced first. */
export async function releaseHolders(node: string, suspects: ReadonlySet<string>, store: ClaimStore): Promise<void> {
  const read = await readClaim(node, store);
  if (!read?.holders) return;
  const staying: Holder[] = [];
  for (const holder of read.holders)
    if (!suspects.has(holder.uid) || !(await ensureGone(holder, node, store))) staying.push(holder);
  if (staying.length === 0) await store.leases.remove(read.name, { uid: read.uid, resourceVersion: read.version });
  else if (staying.length < read.holders.length) await writeClaim(node, read, staying, store);
}

async function ensureGone({ uid, namespace, name }: Holder, node: string, { api }: ClaimStore): Promise<boolean> {
  const ref = { kind: 'Pod', namespace, name } as const;
  // Absent from the cache is not gone.
  const pod = await api.find<RawPod>(pathOf(ref));
  if (pod?.metadata.uid !== uid || pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed') return true;
  if (pod.spec.nodeName) return pod.spec.nodeName !== node;
  // A Binding may be on its way. It names the pod's present version, so this write makes it fail.
  const annotations = record('wake', { nonce: randomUUID() });
  await api.patch(pathOf(ref, 'status'), { metadata: { resourceVersion: pod.metadata.resourceVersion, annotations } });
  return true;
}

async function writeClaim(
  node: string,
  read: Claim | undefined,
  holders: Holder[],
  { leases }: ClaimStore,
): Promise<void> {
  // A write that changed nothing would keep its version, and a release that had read it earlier would still succeed.
  const annotations = { [CLAIM_NODE]: node, ...record('claim', { nonce: randomUUID(), holders }) };
  const base = read && { uid: read.uid, resourceVersion: read.version };
  await leases.swap(claimName(node), base, { labels: { [CLAIM_LABEL]: 'gpu' }, annotations });
}

export function isLostRace(error: unknown): boolean {
  return hasCode(error, 404, 409);
}
