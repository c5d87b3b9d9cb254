// While slots are plentiful, the order of the queue decides nothing. A job that more free nodes fit than there are
// waiters will find one whoever goes first, so no node has to be planned and kept for it.
import { PLENTY_MS } from '../api/timing.js';
import type { Cluster } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import { weightOf } from '../cache/needs.js';
import { hasData, isStalled, isWaiting, mayQueue, type Pod } from '../cache/pod.js';
import { misfitOf } from '../fit/fit.js';
import { fewSelectedBy } from '../fit/selected.js';
import { isScarce } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import { preFilter } from '../planner/filter.js';
import { QUICK } from '../planner/planner.js';
import { keyOfFilters } from '../planner/question.js';
import { signature } from '../planner/signature.js';
import { hasCap } from '../queue/caps.js';

/** Jobs that fit the same nodes. They are sure of one until the cluster reaches this revision. */
interface Kind {
  sureUntil: number;
}

const UNSURE: Kind = { sureUntil: 0 };
/** Nodes are counted until this many are to spare. */
const ENOUGH = 1000;
/** The planner's steps that may go into counting in each period. Jobs that it does not reach are planned as usual. */
const EFFORT = 2 * QUICK;
/** Counting cannot pause. So many kinds of jobs that fit nothing must end it early, as they gain nothing by it. */
const MISS_PENALTY = 4;

export class Plenty {
  private kinds = new Map<string, Kind>();
  private kindOfPod = new WeakMap<Pod, Kind>();
  private effort = 0;
  private expires = 0;
  /** The queued pods that have not been found sure since they last changed. */
  private readonly doubtful = new Set<Pod>();
  /** All other queued pods are sure until the cluster reaches this revision. */
  private othersSureUntil = 0;

  constructor(cluster: Cluster) {
    cluster.pods.index(() => ({
      add: (pod: Pod) => pod.ours && isWaiting(pod) && mayQueue(pod) && this.doubtful.add(pod),
      delete: (pod: Pod) => this.doubtful.delete(pod),
    }));
  }

  /** Whether none of the queued pods that matter needs a plan. In a burst it spares each call a walk past all the others. */
  coversAll(view: View, matters: (pod: Pod) => boolean): boolean {
    const { cluster } = view;
    if (isScarce(cluster)) return false;
    const isSure = this.sureIn(view);
    if (cluster.revision >= this.othersSureUntil) {
      for (const pod of cluster.queued.items) this.doubtful.add(pod);
      this.othersSureUntil = Infinity;
    }
    for (const pod of this.doubtful) {
      if (isSure(pod)) {
        this.doubtful.delete(pod);
        this.othersSureUntil = Math.min(this.othersSureUntil, this.kindOfPod.get(pod)?.sureUntil ?? 0);
      } else if (matters(pod)) return false;
    }
    return true;
  }

  /** A test for the pods of this view. */
  sureIn(view: View): (pod: Pod) => boolean {
    const { cluster, now } = view;
    if (isScarce(cluster)) return () => false;
    if (now >= this.expires) {
      [this.kinds, this.kindOfPod] = [new Map<string, Kind>(), new WeakMap()];
      [this.effort, this.expires, this.othersSureUntil] = [EFFORT, now + PLENTY_MS, 0];
    }
    return (pod) => {
      const kind = this.kindOfPod.get(pod) ?? this.kindOf(pod, view);
      if (kind.sureUntil > 0 && cluster.revision >= kind.sureUntil) kind.sureUntil = this.count(pod, view);
      return cluster.revision < kind.sureUntil;
    };
  }

  private kindOf(pod: Pod, view: View): Kind {
    const likeness = signature(pod, view);
    const kind = isPlain(pod, view) ? (this.kinds.get(likeness) ?? this.kindByFilters(pod, view)) : UNSURE;
    if (kind !== UNSURE) this.kinds.set(likeness, kind);
    this.kindOfPod.set(pod, kind);
    return kind;
  }

  /** Jobs of different namespaces mostly get the same filters, and then share one count. */
  private kindByFilters(pod: Pod, view: View): Kind {
    const verdict = this.effort > 0 ? preFilter(pod, view) : undefined;
    if (verdict?.kind !== 'nodes') return { sureUntil: 0 };
    // Where a pod repels others, their namespace and labels bear on what they fit.
    const seenAs = view.cluster.repelling.size > 0 ? `${pod.namespace} ${idOf(pod.labels)}` : '';
    const key = `${idOf(pod.needs)} ${seenAs}${keyOfFilters(pod, verdict)}`;
    const kind = this.kinds.get(key) ?? { sureUntil: this.count(pod, view) };
    this.kinds.set(key, kind);
    return kind;
  }

  /** One change takes one node or adds one waiter, so the answer lasts for as many changes as there are nodes to spare. */
  private count(pod: Pod, view: View): number {
    const { cluster } = view;
    const verdict = this.effort > 0 ? preFilter(pod, view) : undefined;
    if (verdict?.kind !== 'nodes') return 0;
    const [misfit, weight] = [misfitOf(pod, view), weightOf(pod.needs)];
    const waiters = cluster.queued.items.length;
    let spare = -waiters;
    const selected = fewSelectedBy(pod, cluster);
    for (const info of selected ? view.nodeInfos(selected) : cluster.openNodes) {
      if (spare === ENOUGH || (this.effort -= weight) <= 0) break;
      if (verdict.allows(info) && !misfit(info)) spare++;
      else if (spare === -waiters) this.effort -= MISS_PENALTY * weight;
    }
    return spare > 0 ? cluster.revision + spare : 0;
  }
}

/** kube-scheduler brings it unasked, one node is as good to it as another, and no cap makes its turn matter. */
function isPlain(pod: Pod, view: View): boolean {
  const { hasPreferences, affinity, antiAffinity, devices } = pod.needs;
  return (
    pod.takesSlot &&
    !(isStalled(pod) || hasData(pod) || hasPreferences || devices !== undefined) &&
    affinity.length + antiAffinity.length + pod.volumeClaims.length + pod.problems.length === 0 &&
    !hasCap(pod.namespace, view.cluster)
  );
}
