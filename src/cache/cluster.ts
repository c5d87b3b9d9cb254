import { keyOf, type Identity } from '../api/refs.js';
import { labelOf } from '../api/selectors.js';
import { EventLog, Index, LabelIndex, SortedList } from './indexes.js';
import { NodeInfo } from './node-info.js';
import type { Node } from './node.js';
import { covers, type Claim, type Namespace, type PodTemplate, type ResourceClaim } from './objects.js';
import { byQueueOrder, isFinished, isStalled, isWaiting, mayQueue, type Pod } from './pod.js';
import type { CsiDriver, CsiNode, StorageCapacity, StorageClass, Volume, VolumeClaim } from './storage.js';
import { Table } from './table.js';

/** An object that was added, changed or removed. A reconciler reads the current state, not this. */
export type Change =
  | { readonly kind: 'pod'; readonly pod: Pod; readonly before?: Pod | undefined }
  | { readonly kind: 'node'; readonly node: Node }
  | { readonly kind: 'namespace'; readonly namespace: Namespace }
  | { readonly kind: 'resource-claim'; readonly claim: ResourceClaim }
  | { readonly kind: 'template'; readonly template: PodTemplate }
  | { readonly kind: 'claim'; readonly claim: Claim }
  | { readonly kind: 'other'; readonly source?: object; readonly object: object };

export interface Assignment {
  readonly pod: Pod;
  readonly node: string;
}

const byName = ({ name }: { readonly name: string }): string => name;

function isAsFirm(before: Pod, after: Pod): boolean {
  const same = (['nodeName', 'deletesAt', 'immunity'] as const).every((field) => before[field] === after[field]);
  return same && before.problems.length <= after.problems.length;
}

/** How many of these pods are in a slot that another of them has taken. */
function countJoiners(holders: ReadonlySet<Assignment>): number {
  return holders.size - new Set([...holders].map(({ pod, node }) => `${pod.sharedSlot ?? ''} ${node}`)).size;
}

/** Everything that Berth knows of the cluster, indexed so that no call has to look at every pod. */
export class Cluster {
  /** Grows with every change. */
  revision = 0;
  /** Grows with every change to a node, other than a heartbeat. */
  nodeRevision = 0;
  /** Every change to a pod up to this resourceVersion is in the cache. */
  podsVersion = '';
  /** The nodes that may take a pod which they would not before. */
  readonly freed = new EventLog<string>();
  /** The pods that came to a node or left one, for affinities. Undefined stands for a change of topology. */
  readonly moved = new EventLog<Pod | undefined>();
  /** The pods that may newly give up their room: they were bound, began to terminate, or lost a protection. */
  readonly loosened = new EventLog<Pod>();
  /** The namespaces in which a volume may have become usable. Undefined stands for all of them. */
  readonly storageChanged = new EventLog<string | undefined>();

  readonly pods = new Table<Pod>(({ uid }) => uid, this.podChanged.bind(this));
  readonly nodes = new Table<Node>(byName, this.nodeChanged.bind(this));
  readonly namespaces = this.table<Namespace>(byName, (namespace) => {
    this.moved.push(undefined);
    return { kind: 'namespace', namespace };
  });
  readonly volumeClaims = this.storageTable<VolumeClaim>(keyOf);
  readonly volumes = this.storageTable<Volume>(byName);
  readonly storageClasses = this.storageTable<StorageClass>(byName);
  readonly csiDrivers = this.storageTable<CsiDriver>(byName);
  readonly csiNodes = this.storageTable<CsiNode>(byName);
  readonly storageCapacities = this.storageTable<StorageCapacity>(keyOf);
  readonly resourceClaims = this.table<ResourceClaim>(keyOf, (claim) => ({ kind: 'resource-claim', claim }));
  readonly templates = this.table<PodTemplate>(keyOf, (template) => ({ kind: 'template', template }));
  /** By the Lease's name, which no damage can change. See `Node.claimName`. */
  readonly claims = this.table<Claim>(byName, (claim, before, after) => {
    const kept = before?.holders?.every(({ uid }) => after?.holders?.some((holder) => holder.uid === uid));
    if (before && !kept) this.freeClaimed(claim);
    return { kind: 'claim', claim };
  });
  private readonly claimsByHolder = this.claims.index(
    () => new Index<Claim>(({ holders = [] }) => holders.map(({ uid }) => uid)),
  );

  /** Berth's pods that need a node, in the order of the queue. */
  readonly waiting = this.waitingList(() => true);
  readonly queued = this.waitingList(mayQueue);
  readonly waitingForSlot = this.waitingList((pod) => pod.takesSlot);
  /** In a burst these are few, however many wait. */
  readonly stalled = this.waitingList(isStalled);
  readonly byNamespace = this.podIndex((pod) => pod.namespace);
  readonly byLabel = this.pods.index(
    (pods) =>
      new LabelIndex<Pod>(pods.values.bind(pods), (pod, key) =>
        isFinished(pod) ? undefined : labelOf(pod.labels, key),
      ),
  );
  /** Pods of one set share their namespace and their anti-affinity. */
  readonly repelling = this.podIndex(({ needs, namespace }) =>
    needs.antiAffinity.length > 0 ? namespace + JSON.stringify(needs.antiAffinity) : undefined,
  );
  readonly terminating = this.podIndex((pod) => (pod.deletesAt === undefined ? undefined : pod.nodeName));
  readonly nodesByLabel = this.nodes.index(
    (nodes) => new LabelIndex<Node>(nodes.values.bind(nodes), (node, key) => labelOf(node.labels, key)),
  );
  readonly nodesByClaim = this.nodes.index(() => new Index<Node>(({ claimName }) => claimName));

  readonly nodeInfos = new Map<string, NodeInfo>();
  /** The nodes with a free slot, or with one that another pod could share. A claim may still close one. */
  readonly openNodes = new Set<NodeInfo>();

  /** The pods that take a slot and have a node, by namespace. */
  readonly slotHolders = new Index<Assignment>(({ pod }) => (pod.takesSlot ? pod.namespace : undefined));

  /** The unfinished pods that can share a slot, by that slot. */
  readonly bySharedSlot = this.podIndex((pod) => pod.sharedSlot);
  private readonly sharingHolders = new Index<Assignment>(({ pod }) => pod.sharedSlot && pod.namespace);

  private readonly gpusByNamespace = new Map<string, number>();

  /** Where each pod counts: the node that it is bound to, or else assumed on. */
  private readonly assignments = new Map<string, Assignment>();
  private readonly assumed = new Map<string, Assignment>();
  /** Assignments to nodes that are gone or not seen yet. */
  private readonly homeless = new Index<Assignment>(({ node }) => node);
  private readonly pluginTables = new Map<object, Table<never>>();
  private readonly listeners: ((change: Change) => void)[] = [];

  subscribe(listener: (change: Change) => void): void {
    this.listeners.push(listener);
  }

  nodeOf(uid: string): string | undefined {
    return this.assignments.get(uid)?.node;
  }

  slotsHeldBy(namespace: string): number {
    return this.slotHolders.get(namespace).size - this.sharingHolders.derive(namespace, countJoiners);
  }

  gpusHeldBy(namespace: string): number {
    return this.gpusByNamespace.get(namespace) ?? 0;
  }

  podsOn(node: string): Iterable<Pod> {
    return this.nodeInfos.get(node)?.pods.values() ?? [...this.homeless.get(node)].map(({ pod }) => pod);
  }

  /** Counts a waiting pod on a node that this process has chosen for it, or on none. The watch may not have shown it yet. */
  assume(pod: Pod, node: string | undefined): void {
    if (this.assumed.get(pod.uid)?.node === node) return;
    if (node === undefined) this.assumed.delete(pod.uid);
    else this.assumed.set(pod.uid, { pod, node });
    this.revision++;
    this.reassign(pod.uid);
  }

  /** Whether the pod can never again run on the node. Each fact used is final, so a stale view cannot mislead. */
  hasLeft(uid: string, node: string): boolean {
    const pod = this.pods.get(uid);
    if (!pod) return this.pods.lastSeen(uid) !== undefined;
    return isFinished(pod) || (pod.nodeName !== undefined && !covers(node, pod.nodeName));
  }

  /** The table of a kind that a plugin follows. */
  watched<T extends { readonly uid: string }>(source: { keyOf(object: T): string }): Table<T> {
    const known = this.pluginTables.get(source) as Table<T> | undefined;
    const table = known ?? this.table<T>(source.keyOf.bind(source), (object) => ({ kind: 'other', source, object }));
    if (!known) this.pluginTables.set(source, table as unknown as Table<never>);
    return table;
  }

  /** One change for each object that a reconciler may follow. */
  *everything(): Iterable<Change> {
    for (const pod of this.pods.values()) yield { kind: 'pod', pod };
    for (const node of this.nodes.values()) yield { kind: 'node', node };
    for (const namespace of this.namespaces.values()) yield { kind: 'namespace', namespace };
    for (const claim of this.claims.values()) yield { kind: 'claim', claim };
    for (const [source, table] of this.pluginTables)
      for (const object of table.values()) yield { kind: 'other', source, object };
  }

  private table<T extends { readonly uid: string }>(
    key: (object: T) => string,
    note: (object: T, before: T | undefined, after: T | undefined) => Change,
  ): Table<T> {
    return new Table<T>(key, (before, after) => {
      const object = after ?? before;
      if (object) this.announce(note(object, before, after));
    });
  }

  private storageTable<T extends Identity>(key: (object: T) => string): Table<T> {
    return this.table(key, (object) => {
      this.storageChanged.push(object.kind === 'PersistentVolumeClaim' ? object.namespace : undefined);
      return { kind: 'other', object };
    });
  }

  private waitingList(belongs: (pod: Pod) => boolean): SortedList<Pod> {
    return this.pods.index(() => new SortedList(byQueueOrder, (pod) => pod.ours && isWaiting(pod) && belongs(pod)));
  }

  private podIndex(key: (pod: Pod) => string | undefined): Index<Pod> {
    return this.pods.index(() => new Index<Pod>((pod) => (isFinished(pod) ? undefined : key(pod))));
  }

  private podChanged(before: Pod | undefined, after: Pod | undefined): void {
    const pod = after ?? before;
    if (!pod) return;
    if (!after || !isWaiting(after)) this.assumed.delete(pod.uid);
    const nominated = before?.nominatedNode;
    if (nominated !== undefined && nominated !== (after?.nodeName ?? after?.nominatedNode)) this.freed.push(nominated);
    if (after?.nodeName !== undefined && !(before && isAsFirm(before, after))) this.loosened.push(after);
    // A claim keeps a slot for a pod that never came to the node, until that pod ends or is bound elsewhere.
    for (const claim of before?.nodeName === undefined ? this.claimsByHolder.get(pod.uid) : [])
      if (this.hasLeft(pod.uid, claim.node)) this.freeClaimed(claim);
    this.reassign(pod.uid);
    this.announce({ kind: 'pod', pod, before });
  }

  private freeClaimed(claim: Claim): void {
    for (const { name } of this.nodesByClaim.get(claim.name)) this.freed.push(name);
  }

  private reassign(uid: string): void {
    const old = this.assignments.get(uid);
    const assumed = this.assumed.get(uid);
    const pod = this.pods.get(uid) ?? assumed?.pod;
    const node = pod && !isFinished(pod) ? (pod.nodeName ?? assumed?.node ?? pod.heldNode) : undefined;
    if (old) {
      this.assignments.delete(uid);
      this.homeless.delete(old);
      this.slotHolders.delete(old);
      this.countGpus(old.pod, -1);
      this.sharingHolders.delete(old);
      this.nodeInfos.get(old.node)?.remove(uid);
      this.reopen(old.node);
    }
    if (pod && node !== undefined) {
      const assignment = { pod, node };
      this.assignments.set(uid, assignment);
      this.slotHolders.add(assignment);
      this.countGpus(pod, 1);
      this.sharingHolders.add(assignment);
      const info = this.nodeInfos.get(node);
      if (info) info.add(pod);
      else this.homeless.add(assignment);
      this.reopen(node);
    }
    const alike = old?.node === node && old?.pod.needs === pod?.needs && old?.pod.takesSlot === pod?.takesSlot;
    if (old && !alike) this.freed.push(old.node);
    if (alike && old?.pod.labels === pod?.labels && old?.pod.deletesAt === pod?.deletesAt) return;
    if (old) this.moved.push(old.pod);
    if (node !== undefined) this.moved.push(pod);
  }

  private countGpus({ namespace, gpus }: Pod, sign: number): void {
    if (gpus === 0) return;
    const held = this.gpusHeldBy(namespace) + sign * gpus;
    if (held > 0) this.gpusByNamespace.set(namespace, held);
    else this.gpusByNamespace.delete(namespace);
  }

  private reopen(name: string): void {
    const info = this.nodeInfos.get(name);
    if (!info) return;
    const isShareable = (): boolean => [...info.slots.keys()].some((key) => !info.pods.has(key));
    if (info.slots.size < info.node.slots || isShareable()) this.openNodes.add(info);
    else this.openNodes.delete(info);
  }

  private nodeChanged(before: Node | undefined, after: Node | undefined): void {
    const node = after ?? before;
    if (!node) return;
    const info = this.nodeInfos.get(node.name) ?? new NodeInfo(node);
    const moving = before && after ? [] : [...this.podsOn(node.name)];
    info.setNode(node);
    if (after) this.nodeInfos.set(node.name, info);
    else this.nodeInfos.delete(node.name);
    this.openNodes.delete(info);
    this.reopen(node.name);
    for (const pod of moving) this.reassign(pod.uid);
    // A kubelet's heartbeat changes nothing that Berth keeps.
    if (JSON.stringify(before) !== JSON.stringify(after)) {
      this.nodeRevision++;
      this.freed.push(node.name);
      this.moved.push(undefined);
    }
    this.announce({ kind: 'node', node });
  }

  private announce(change: Change): void {
    this.revision++;
    for (const listener of this.listeners) listener(change);
  }
}
