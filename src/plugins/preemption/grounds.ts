// On what grounds a waiter may have a running job evicted.
import { byQueueOrder, isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { possibleVictims } from '../../cache/priorities.js';
import { gpuConfig } from '../../config/gpu.js';
import type { View } from '../../framework/plugin.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import type { VictimSet } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { isOwed, surplusOf } from '../../queue/guarantees.js';
import { takesSlots } from '../../queue/order.js';
import { restsUntil } from '../../queue/overruns.js';
import { hasRunAt } from '../../queue/reclaims.js';
import { reservationsIn } from '../../queue/reservations.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { isExpedited, namespacesWith, termsOf } from '../../queue/terms.js';
import { isKeptAhead } from './record.js';

/** In the order in which victims are taken. They are also the reasons in the metric of evictions. */
export const GROUNDS = ['max-runtime', 'reclaim', 'preemption'] as const;
export type Grounds = (typeof GROUNDS)[number];

export const timeLimitedNamespaces = namespacesWith(({ maxRuntimeMs }) => maxRuntimeMs !== undefined);

/** What one waiter may take. */
export class Rights {
  /** The next time at which a job that was asked about may be taken. */
  ripensAt = Infinity;
  readonly isOwed: boolean;
  private readonly restsUntil: number;

  /** `view` is without the pods that are leaving, and `inTurn` also has the entries ahead of the waiter on their nodes. */
  constructor(
    readonly waiter: Pod,
    private readonly group: PodGroup,
    readonly view: View,
    inTurn: View,
  ) {
    // Of two waiters whose room is kept ahead of time, the later gives way. Each would otherwise wait for the other.
    const givesWay = (pod: Pod): boolean => isKeptAhead(pod) && byQueueOrder(waiter, pod) < 0;
    const promised = reservationsIn(inTurn)
      .map(({ isPromised, assignments }) => (isPromised ? assignments.map(({ pod }) => pod) : []))
      .flatMap((pods) => (pods.some(givesWay) ? [] : pods))
      .filter(
        (pod) => pod.namespace === waiter.namespace && inTurn.nodeOf(pod) === undefined && !group.members.includes(pod),
      );
    this.isOwed = isOwed(waiter, inTurn, gpusInSet(promised));
    this.restsUntil = restsUntil(waiter, view);
  }

  /** The running pods that `groundsFor` could accept, with others among them. */
  *possibleVictims(): Iterable<Pod> {
    const { cluster } = this.view;
    yield* possibleVictims(this.waiter, cluster);
    for (const [namespace, holders] of takesSlots(this.group) ? cluster.slotHolders.entries() : []) {
      if (!this.isOwed && termsOf(namespace, cluster).maxRuntimeMs === undefined) continue;
      for (const { pod } of holders) if (pod.nodeName !== undefined && isAlive(pod)) yield pod;
    }
  }

  groundsFor(set: VictimSet): Grounds | undefined {
    const { waiter, view } = this;
    const { cluster, config } = view;
    if (set.some((pod) => whyProtected(pod) !== undefined || (pod.takesSlot && !pod.ours))) return undefined;
    // The victims' work would be lost for nothing if the waiter's Job ran out while they stop.
    if (set.some(({ stopSeconds }) => view.now + stopSeconds * 1000 >= (waiter.jobEndsAt ?? Infinity)))
      return undefined;
    const job = takesSlots(this.group) ? set.find(({ takesSlot }) => takesSlot) : undefined;
    if (job) {
      const limit = workloadOf(job) === workloadOf(waiter) ? undefined : maxRuntimeOf(job, cluster);
      if (limit !== undefined && this.isTime(Math.max(hasRunAt(set, limit, view), this.restsUntil)))
        return 'max-runtime';
      const isLent = this.isOwed && job.namespace !== waiter.namespace && surplusOf(job.namespace, view) > 0;
      if (isLent && this.isTime(hasRunAt(set, gpuConfig(config).reclaimAfter, view))) return 'reclaim';
    }
    const isOutranked = (pod: Pod): boolean =>
      pod.priority < waiter.priority &&
      (!pod.takesSlot || gpuConfig(config).preemption) &&
      // An expedited job was put ahead of all who were waiting when it started.
      !(isExpedited(pod, cluster) && waiter.created <= (pod.boundAt ?? 0));
    return waiter.mayPreempt && set.every(isOutranked) && this.isTime(this.restsUntil) ? 'preemption' : undefined;
  }

  private isTime(at: number): boolean {
    if (at > this.view.now) this.ripensAt = Math.min(this.ripensAt, at);
    return at <= this.view.now;
  }
}
