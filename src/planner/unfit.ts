import { UNFIT_LIFE_MS } from '../api/timing.js';
import type { Cluster } from '../cache/cluster.js';
import type { Pod } from '../cache/pod.js';
import { Snapshot } from '../cache/snapshot.js';
import { bearsOn } from '../fit/affinity.js';
import { nodeMisfit } from '../fit/node-fit.js';
import { hasFreeSlot } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';

/** For a search that counts on evictions. */
export interface Victims {
  /** Picks the pods whose room it counts on. */
  readonly mayGo: (other: Pod) => boolean;
  /** Picks the pods that bear on the answer from any node, even one that the search could not use. */
  readonly countsAnywhere?: ((other: Pod) => boolean) | undefined;
}

/** A search that found no place. It holds until an event that could change that, as with kube-scheduler's queueing hints. */
export class Unfit {
  readonly kind = 'unfit';
  /** Whether the search stopped at its limit, so that there may be a way after all. */
  gaveUp = false;
  /** Whether affinity or topology spread refused a node. */
  dependsOnPods = false;
  /** No event counts before this, so that a costly search is not run back to back. */
  restUntil = 0;
  /** What the plugins' filters took for granted. */
  premises: readonly ((view: View) => boolean)[] = [];
  private read: readonly [freed: number, moved: number, storage: number, loosened: number];

  /** Make it before the search, so that it misses no event. `pods` has one of each shape. */
  constructor(
    private readonly pods: readonly Pod[],
    cluster: Cluster,
    private readonly since: number,
    private readonly victims?: Victims,
  ) {
    this.read = positions(cluster);
  }

  holds(snapshot: View, now: number): boolean {
    if (now < this.restUntil) return true;
    const { cluster } = snapshot;
    const [freed, moved, storage, loosened] = this.read;
    if (now > this.since + UNFIT_LIFE_MS || !this.hasItsPremises(snapshot)) return false;
    const { pods } = this;
    const { mayGo, countsAnywhere } = this.victims ?? {};
    const mayHelp = (pod: Pod): boolean => countsAnywhere?.(pod) || this.couldUse(pod.nodeName ?? '', snapshot);
    const changed =
      cluster.freed.some(freed, (node) => this.couldUse(node, snapshot)) ||
      (!!mayGo && cluster.loosened.some(loosened, (pod) => mayGo(pod) && mayHelp(pod))) ||
      (!!countsAnywhere && cluster.moved.some(moved, (other) => !!other && countsAnywhere(other))) ||
      (this.dependsOnPods &&
        cluster.moved.some(moved, (other) => !other || pods.some((pod) => bearsOn(other, pod, cluster)))) ||
      cluster.storageChanged.some(storage, (namespace) =>
        pods.some((pod) => pod.volumeClaims.length > 0 && (namespace ?? pod.namespace) === pod.namespace),
      );
    if (!changed) this.read = positions(cluster);
    return !changed;
  }

  hasItsPremises(view: View): boolean {
    return this.premises.every((isStillValid) => isStillValid(view));
  }

  private couldUse(node: string, base: Snapshot): boolean {
    const { victims } = this;
    const snapshot = victims ? new Snapshot(base.cluster, base) : base;
    if (victims) for (const other of base.cluster.podsOn(node)) if (victims.mayGo(other)) snapshot.forget(other);
    const info = snapshot.nodeInfo(node);
    const fits = (pod: Pod): boolean =>
      !!info &&
      nodeMisfit(pod.needs, info) === undefined &&
      (!(pod.ours && pod.takesSlot) || hasFreeSlot(info, snapshot, pod));
    return this.pods.some(fits);
  }
}

function positions({ freed, moved, storageChanged, loosened }: Cluster): [number, number, number, number] {
  return [freed.position, moved.position, storageChanged.position, loosened.position];
}
