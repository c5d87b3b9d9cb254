import { Index, LabelIndex, SortedList } from './indexes.js';
import { TASK_FOR } from '../api/keys.js';
import type { Node } from './node.js';
import type { Claim, Namespace, PodTemplate, Revision, StorageClass, TaskJob, Volume, VolumeClaim } from './objects.js';
import {
  byQueueOrder,
  heldNodeOf,
  isAlive,
  isFinished,
  isQueueGated,
  isUnschedulable,
  isWaiting,
  type Pod,
} from './pod.js';
import { keyOf } from '../api/refs.js';
import { labelOf } from '../api/selectors.js';
import { Site } from './node-info.js';
import { Table } from './table.js';

/** An object that was added, changed or removed. Listeners read the current state, not this. */
export type Change =
  | { readonly kind: 'pod'; readonly pod: Pod }
  | { readonly kind: 'node'; readonly node: Node }
  | { readonly kind: 'template'; readonly template: PodTemplate }
  | { readonly kind: 'job'; readonly job: TaskJob }
  | { readonly kind: 'revision'; readonly revision: Revision }
  | { readonly kind: 'other' };

interface Seat {
  readonly pod: Pod;
  readonly node: string;
}

const byName = ({ name }: { readonly name: string }): string => name;
const byUid = ({ uid }: { readonly uid: string }): string => uid;

function waitingList(belongs: (pod: Pod) => boolean): SortedList<Pod> {
  return new SortedList(byQueueOrder, (pod) => pod.ours && isWaiting(pod) && belongs(pod));
}

export function groupKeyOf({ namespace, intent }: Pod): string | undefined {
  return intent.group && `${namespace}/${intent.group.name}`;
}

export function pairKeyOf({ namespace, intent }: Pod): string | undefined {
  return intent.pair?.form === 'labels' ? `${namespace}/${intent.pair.name}` : undefined;
}

/** Everything that Berth knows of the cluster, indexed so that no hook has to look at every pod. */
export class Cluster {
  readonly pods = new Table<Pod>(byUid, (before, after) => {
    this.podChanged(before, after);
  });
  readonly nodes = new Table<Node>(byName, (before, after) => {
    this.nodeChanged(before, after);
  });
  readonly namespaces = this.table<Namespace>(byName);
  readonly volumeClaims = this.table<VolumeClaim>(keyOf);
  readonly volumes = this.table<Volume>(byName);
  readonly storageClasses = this.table<StorageClass>(byName);
  readonly claims = this.table<Claim>(({ node }) => node);
  readonly templates = this.table<PodTemplate>(keyOf, (template) => ({ kind: 'template', template }));
  readonly jobsByOwner = new Index<TaskJob>(({ owner }) => owner);
  readonly jobs = this.table<TaskJob>(keyOf, (job) => ({ kind: 'job', job }), this.jobsByOwner);
  readonly revisions = this.table<Revision>(byUid, (revision) => ({ kind: 'revision', revision }));

  /** Berth's pods that need a node, in the order of the queue. */
  readonly waiting = waitingList(() => true);
  readonly waitingGpuJobs = waitingList((pod) => pod.gpuJob);
  readonly preemptors = waitingList((pod) => pod.records.preempted !== undefined);
  /** Those that kube-scheduler will not get to by itself. In a burst these are few, however many wait. */
  readonly stalled = waitingList((pod) => isQueueGated(pod) || isUnschedulable(pod));
  readonly stalledWithHold = waitingList((pod) => isUnschedulable(pod) && heldNodeOf(pod) !== undefined);
  readonly gpuHoldersByPriority = new Index<Pod>((pod) =>
    pod.gpuJob && pod.nodeName !== undefined && isAlive(pod) ? String(pod.priority) : undefined,
  );
  readonly byNamespace = new Index<Pod>((pod) => (isFinished(pod) ? undefined : pod.namespace));
  readonly byLabel = new LabelIndex<Pod>(
    () => this.pods.values(),
    (pod, key) => (isFinished(pod) ? undefined : labelOf(pod.labels, key)),
  );
  readonly byGroup = new Index<Pod>((pod) => (isFinished(pod) ? undefined : groupKeyOf(pod)));
  readonly byPair = new Index<Pod>((pod) => (isWaiting(pod) ? pairKeyOf(pod) : undefined));
  /** Pods under the UID of the partner that their match names. */
  readonly byPartner = new Index<Pod>((pod) => pod.records.match?.uid);
  readonly byTaskOwner = new Index<Pod>((pod) => (pod.ours ? pod.labels[TASK_FOR] : undefined));
  /** Pods of one set share their namespace and their anti-affinity. */
  readonly repelling = new Index<Pod>((pod) =>
    pod.needs.antiAffinity.length > 0 && !isFinished(pod)
      ? pod.namespace + JSON.stringify(pod.needs.antiAffinity)
      : undefined,
  );
  /** Pods whose affinities must keep holding. Pods of one set share their namespace and their pod affinities. */
  readonly enforcing = new Index<Pod>((pod) =>
    pod.intent.requiredDuringExecution && !isFinished(pod)
      ? pod.namespace + JSON.stringify([pod.needs.affinity, pod.needs.antiAffinity])
      : undefined,
  );

  readonly sites = new Map<string, Site>();
  readonly sitesByLabel = new LabelIndex<Site>(
    () => this.sites.values(),
    (site, key) => labelOf(site.node.labels, key),
  );
  readonly sitesByOs = new Index<Site>((site) => site.node.os);
  readonly gpuSites = new Set<Site>();
  /** GPU nodes with fewer jobs than slots. A claim may still close one. */
  readonly openGpuSites = new Set<Site>();

  private readonly podIndexes = [
    this.waiting,
    this.waitingGpuJobs,
    this.preemptors,
    this.stalled,
    this.stalledWithHold,
    this.gpuHoldersByPriority,
    this.byNamespace,
    this.byLabel,
    this.byGroup,
    this.byPair,
    this.byPartner,
    this.byTaskOwner,
    this.repelling,
    this.enforcing,
  ];
  /** Where each pod counts: its node, or the one that is promised to it. */
  private readonly seats = new Map<string, Seat>();
  private readonly reservations = new Map<string, Seat>();
  /** Seats on nodes that are gone or not seen yet. */
  private readonly homeless = new Index<Seat>(({ node }) => node);
  private readonly listeners: ((change: Change) => void)[] = [];

  subscribe(listener: (change: Change) => void): void {
    this.listeners.push(listener);
  }

  seatOf(uid: string): string | undefined {
    return this.seats.get(uid)?.node;
  }

  podsOn(node: string): Iterable<Pod> {
    return this.sites.get(node)?.pods.values() ?? [...this.homeless.get(node)].map(({ pod }) => pod);
  }

  /** Counts a pod on a node that this process has promised it. The watch may not have shown the pod yet. */
  reserve(pod: Pod, node: string): void {
    this.reservations.set(pod.uid, { pod, node });
    this.reseat(pod.uid);
  }

  release(uid: string): void {
    if (this.reservations.delete(uid)) this.reseat(uid);
  }

  /** Whether the pod can never again run on the node. Each fact used is final, so a stale view cannot mislead. */
  hasLeft(uid: string, node: string): boolean {
    const pod = this.pods.get(uid);
    if (!pod) return this.pods.lastSeen(uid) !== undefined;
    return isFinished(pod) || (pod.nodeName !== undefined && pod.nodeName !== node);
  }

  /** One change for each object that a reconciler follows. */
  *everything(): Iterable<Change> {
    for (const pod of this.pods.values()) yield { kind: 'pod', pod };
    for (const node of this.nodes.values()) yield { kind: 'node', node };
    for (const revision of this.revisions.values()) yield { kind: 'revision', revision };
    for (const job of this.jobs.values()) yield { kind: 'job', job };
  }

  private table<T extends { readonly uid: string }>(
    key: (object: T) => string,
    describe?: (object: T) => Change,
    index?: Index<T>,
  ): Table<T> {
    return new Table<T>(key, (before, after) => {
      if (before) index?.delete(before);
      if (after) index?.add(after);
      const object = after ?? before;
      if (object) this.announce(describe?.(object) ?? { kind: 'other' });
    });
  }

  private podChanged(before: Pod | undefined, after: Pod | undefined): void {
    const pod = after ?? before;
    if (!pod) return;
    for (const index of this.podIndexes) {
      if (before) index.delete(before);
      if (after) index.add(after);
    }
    if (!after || !isWaiting(after)) this.reservations.delete(pod.uid);
    this.reseat(pod.uid);
    this.announce({ kind: 'pod', pod });
  }

  private reseat(uid: string): void {
    const old = this.seats.get(uid);
    if (old) {
      this.seats.delete(uid);
      this.homeless.delete(old);
      this.onSite(old.node, (site) => {
        site.remove(uid);
      });
    }
    const reservation = this.reservations.get(uid);
    const pod = this.pods.get(uid) ?? reservation?.pod;
    const node = pod && !isFinished(pod) ? (pod.nodeName ?? reservation?.node ?? heldNodeOf(pod)) : undefined;
    if (!pod || node === undefined) return;
    const seat = { pod, node };
    this.seats.set(uid, seat);
    if (
      !this.onSite(node, (site) => {
        site.add(pod);
      })
    )
      this.homeless.add(seat);
  }

  private onSite(name: string, change: (site: Site) => void): boolean {
    const site = this.sites.get(name);
    if (!site) return false;
    change(site);
    if (site.gpuJobs.size < site.node.slots) this.openGpuSites.add(site);
    else this.openGpuSites.delete(site);
    return true;
  }

  private nodeChanged(before: Node | undefined, after: Node | undefined): void {
    const node = after ?? before;
    // Most updates of a node are heartbeats.
    if (!node || (before && after && JSON.stringify(before) === JSON.stringify(after))) return;
    const site = this.sites.get(node.name) ?? new Site(node);
    const siteIndexes = [this.sitesByLabel, this.sitesByOs];
    const moving = before && after ? [] : [...this.podsOn(node.name)];
    for (const index of [...siteIndexes, this.gpuSites, this.openGpuSites]) index.delete(site);
    if (after) {
      this.sites.set(node.name, site);
      this.onSite(node.name, () => (site.node = after));
      for (const index of siteIndexes) index.add(site);
      if (after.hasGpu) this.gpuSites.add(site);
    } else this.sites.delete(node.name);
    for (const pod of moving) this.reseat(pod.uid);
    this.announce({ kind: 'node', node });
  }

  private announce(change: Change): void {
    for (const listener of this.listeners) listener(change);
  }
}
