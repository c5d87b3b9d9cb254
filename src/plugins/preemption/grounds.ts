// On what grounds a waiter may have a running job evicted.
import { groupBy } from '../../cache/indexes.js';
import { isCoolingDown, ledgerName, ledgers } from '../../cache/ledger.js';
import { isAlive, workloadOf, type Pod } from '../../cache/pod.js';
import { possibleVictims } from '../../cache/priorities.js';
import { gpuConfig } from '../../config/gpu.js';
import type { View } from '../../framework/plugin.js';
import { whyProtected } from '../../lifecycle/eviction.js';
import type { VictimSet } from '../../planner/make-room.js';
import type { PodGroup } from '../../planner/pod-group.js';
import { guaranteeOf, isOwed } from '../../queue/guarantees.js';
import { takesSlots } from '../../queue/order.js';
import { reservationsIn } from '../../queue/reservations.js';
import { maxRuntimeOf } from '../../queue/run-times.js';
import { isExpedited, namespacesWith, termsOf } from '../../queue/terms.js';

/** In the order in which victims are taken. They are also the reasons in the metric of evictions. */
export const GROUNDS = ['max-runtime', 'reclaim', 'preemption'] as const;
export type Grounds = (typeof GROUNDS)[number];

/** A start is dated to the second, so a job may have run up to this much less than it seems. */
const ROUNDING_MS = 1000;

export const timeLimitedNamespaces = namespacesWith(({ maxRuntimeMs }) => maxRuntimeMs !== undefined);

/** A workload that has had to leave for `max-runtime` evicts nobody for as long again, or it would take its room straight back. */
export function isResting(pod: Pod, { cluster, config, now }: View): boolean {
  return maxRuntimeOf(pod, cluster) !== undefined && isCoolingDown(pod, ledgers(cluster).get(ledgerName(config)), now);
}

export function gpusInSet(set: VictimSet): number {
  return set.reduce((sum, { gpus }) => sum + gpus, 0);
}

/** The GPUs that the namespace holds beyond its guarantee. The view must be without the pods that are leaving. */
export function surplusOf(namespace: string, view: View): number {
  return view.gpusHeldBy(namespace) - guaranteeOf(namespace, view);
}

/** A namespace that these evictions would leave below its guarantee. A waiter may take from its own at will. */
export function pushedBelow(victims: readonly Pod[], waiter: Pod, view: View): string | undefined {
  for (const [namespace, own] of groupBy(victims, (victim) => victim.namespace)) {
    const taken = namespace !== waiter.namespace && guaranteeOf(namespace, view) > 0 ? gpusInSet(own) : 0;
    if (taken > 0 && taken > surplusOf(namespace, view)) return namespace;
  }
  return undefined;
}

/** What one waiter may take. */
export class Rights {
  /** The next time at which a job that was asked about will have run long enough to be taken. */
  ripensAt = Infinity;
  private readonly isOwed: boolean;

  /** `view` is without the pods that are leaving, and `inTurn` also has the entries ahead of the waiter on their nodes. */
  constructor(
    readonly waiter: Pod,
    private readonly group: PodGroup,
    readonly view: View,
    inTurn: View,
  ) {
    const promised = reservationsIn(inTurn)
      .flatMap(({ isPromised, assignments }) => (isPromised ? assignments.map(({ pod }) => pod) : []))
      .filter(
        (pod) => pod.namespace === waiter.namespace && inTurn.nodeOf(pod) === undefined && !group.members.includes(pod),
      );
    this.isOwed = isOwed(waiter, inTurn, gpusInSet(promised));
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
    const job = takesSlots(this.group) ? set.find(({ takesSlot }) => takesSlot) : undefined;
    if (job) {
      const began = set.reduce((first, pod) => Math.min(first, pod.startedAt ?? pod.boundAt ?? first), view.now);
      const limit = workloadOf(job) === workloadOf(waiter) ? undefined : maxRuntimeOf(job, cluster);
      if (limit !== undefined && this.hasRun(limit, began)) return 'max-runtime';
      const isLent = this.isOwed && job.namespace !== waiter.namespace && surplusOf(job.namespace, view) > 0;
      if (isLent && this.hasRun(gpuConfig(config).reclaimAfter, began)) return 'reclaim';
    }
    const isOutranked = (pod: Pod): boolean =>
      pod.priority < waiter.priority &&
      (!pod.takesSlot || gpuConfig(config).preemption) &&
      // An expedited job was put ahead of all who were waiting when it started.
      !(isExpedited(pod, cluster) && waiter.created <= (pod.boundAt ?? 0));
    return waiter.mayPreempt && set.every(isOutranked) ? 'preemption' : undefined;
  }

  private hasRun(ms: number, began: number): boolean {
    const at = began + ms + ROUNDING_MS;
    if (at > this.view.now) this.ripensAt = Math.min(this.ripensAt, at);
    return at <= this.view.now;
  }
}
