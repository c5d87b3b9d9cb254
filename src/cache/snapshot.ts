import { labelOf } from '../api/selectors.js';
import type { Cluster } from './cluster.js';
import { NodeInfo } from './node-info.js';
import type { Node } from './node.js';
import type { Pod } from './pod.js';

/** Anything that names a node, such as a Node or its NodeInfo in another snapshot. */
export interface NodeRef {
  readonly name: string;
}

/** Where a what-if puts a pod that is to be gone. With no node at all, it would be back in the queue. */
export const NOWHERE = '';

/** The pods that pass a test, under the topology domains that they are in. */
export class Tally {
  readonly domains = new Map<string, Map<string, Pod>>();
  readonly domainByPod = new Map<string, string>();

  constructor(
    protected readonly topologyKey: string,
    private readonly counts: (pod: Pod, node: Node) => boolean,
  ) {}

  /** Those in the node's domain. */
  around(node: Node): ReadonlyMap<string, Pod> | undefined {
    const domain = labelOf(node.labels, this.topologyKey);
    return domain === undefined ? undefined : this.domains.get(domain);
  }

  add(pod: Pod, node: Node | undefined): void {
    const domain = node && labelOf(node.labels, this.topologyKey);
    if (!node || domain === undefined || !this.counts(pod, node)) return;
    this.domainByPod.set(pod.uid, domain);
    this.domains.set(domain, (this.domains.get(domain) ?? new Map<string, Pod>()).set(pod.uid, pod));
  }

  delete({ uid }: Pod): void {
    const domain = this.domainByPod.get(uid);
    if (domain === undefined) return;
    this.domainByPod.delete(uid);
    const pods = this.domains.get(domain);
    if (pods?.delete(uid) && pods.size === 0) this.domains.delete(domain);
  }
}

/**
 * The cluster with some pods moved, for asking "what if". It copies only the nodes that it changes, and reads all else
 * from the live cluster. So an answer that was found across a yield must be checked again before it is acted on.
 */
export class Snapshot {
  /** How many pods were read to build this snapshot's tallies. */
  tallied = 0;
  private readonly moved = new Map<string, string | undefined>();
  private readonly copies = new Map<string, NodeInfo>();
  /** How much more each namespace holds here than in the parent. */
  private readonly gained = new Map<string, { slots: number; gpus: number }>();
  private readonly tallies = new Map<string, Tally>();
  private readonly memos = new Map<string, unknown>();
  private memoRevision = -1;

  constructor(
    readonly cluster: Cluster,
    private readonly parent?: Snapshot,
  ) {}

  nodeInfo(name: string): NodeInfo | undefined {
    const own = this.copies.size > 0 ? this.copies.get(name) : undefined;
    return own ?? (this.parent ? this.parent.nodeInfo(name) : this.cluster.nodeInfos.get(name));
  }

  /** The node that the pod is bound to or assumed on. */
  nodeOf(pod: Pod): string | undefined {
    if (this.moved.has(pod.uid)) return this.moved.get(pod.uid);
    return this.parent ? this.parent.nodeOf(pod) : this.cluster.nodeOf(pod.uid);
  }

  nodeInfoOf(pod: Pod): NodeInfo | undefined {
    const node = this.nodeOf(pod);
    return node === undefined ? undefined : this.nodeInfo(node);
  }

  /** These nodes as they are here. By default, all. */
  *nodeInfos(nodes: Iterable<NodeRef> = this.cluster.nodeInfos.values()): Iterable<NodeInfo> {
    for (const { name } of nodes) {
      const info = this.nodeInfo(name);
      if (info) yield info;
    }
  }

  /** How many slots the namespace's pods hold, whether they are bound or assumed. */
  slotsHeldBy(namespace: string): number {
    return (this.parent ?? this.cluster).slotsHeldBy(namespace) + (this.gained.get(namespace)?.slots ?? 0);
  }

  /** The same in GPUs. */
  gpusHeldBy(namespace: string): number {
    return (this.parent ?? this.cluster).gpusHeldBy(namespace) + (this.gained.get(namespace)?.gpus ?? 0);
  }

  isMoved(uid: string): boolean {
    return this.moved.has(uid) || (this.parent?.isMoved(uid) ?? false);
  }

  /** The names of the nodes that differ from the cluster's. */
  *touched(): Iterable<string> {
    if (this.parent) yield* this.parent.touched();
    yield* this.copies.keys();
  }

  assume(pod: Pod, node: string): void {
    this.forget(pod);
    const info = this.move(pod, node, node);
    for (const tally of this.tallies.values()) tally.add(pod, info?.node);
  }

  /** Takes the pod off its node, whether it is bound or assumed. */
  forget(pod: Pod): void {
    const node = this.nodeOf(pod);
    if (node === undefined) return;
    this.move(pod, undefined, node);
    for (const tally of this.tallies.values()) tally.delete(pod);
  }

  /** One tally for each key, which follows the moves that are made in this snapshot from then on. */
  tally<T extends Tally>(key: string, create: () => readonly [T, candidates: Iterable<Pod>]): T {
    const known = this.tallies.get(key) as T | undefined;
    if (known) return known;
    const [tally, candidates] = create();
    for (const pod of candidates) {
      tally.add(pod, this.nodeInfoOf(pod)?.node);
      this.tallied++;
    }
    this.tallies.set(key, tally);
    return tally;
  }

  /** Computes a value once for each key, until this snapshot or the cluster changes. */
  memo<T>(key: string, compute: () => T): T {
    if (this.memoRevision !== this.cluster.revision) this.memos.clear();
    this.memoRevision = this.cluster.revision;
    if (!this.memos.has(key)) this.memos.set(key, compute());
    return this.memos.get(key) as T;
  }

  /** Puts the pod on the changed node or takes it off, in this snapshot's own copy of that node, which it returns. */
  private move(pod: Pod, to: string | undefined, changed: string): NodeInfo | undefined {
    this.moved.set(pod.uid, to);
    this.memoRevision = -1;
    const base = this.nodeInfo(changed);
    if (!base) return undefined;
    const info = this.copies.get(changed) ?? new NodeInfo(base.node, base);
    this.copies.set(changed, info);
    const [slots, gpus] = [info.slots.size, info.gpus];
    if (to === undefined) info.remove(pod.uid);
    else info.add(pod);
    if (!pod.takesSlot) return info;
    const gain = this.gained.get(pod.namespace) ?? { slots: 0, gpus: 0 };
    this.gained.set(pod.namespace, { slots: gain.slots + info.slots.size - slots, gpus: gain.gpus + info.gpus - gpus });
    return info;
  }
}
