// Which running pods may be moved to make room for a waiter.
import { podIndex } from '../../cache/extensions.js';
import { groupBy } from '../../cache/indexes.js';
import { isCoolingDown, ledgerName, ledgers } from '../../cache/ledger.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import { attracts } from '../../fit/affinity.js';
import type { View } from '../../framework/plugin.js';
import { whyProtected } from '../../lifecycle/eviction.js';

/** These replace an evicted pod, at no cost but its restart. Of other controllers Berth cannot know that. */
const REPLACERS = ['ReplicaSet', 'StatefulSet', 'ReplicationController'];

export function isReplica({ ours, controller }: Pod): boolean {
  return ours && REPLACERS.includes(controller?.kind ?? '');
}

export function ownerOf({ controller }: Pod): string {
  return controller?.uid ?? '';
}

/** The live replicas, by the UID of their controller. */
export const replicasOf = podIndex((pod) => (isReplica(pod) && isAlive(pod) ? ownerOf(pod) : undefined));

/** The pod that a controller would make in this one's place. It keeps the UID, so that no view holds both. */
export function replacementFor(pod: Pod, now: number): Pod {
  return {
    ...pod,
    nodeName: undefined,
    nominatedNode: undefined,
    deletesAt: undefined,
    phase: 'Pending',
    created: now,
  };
}

interface Census {
  readonly bound: number;
  readonly ready: number;
}

/** The rules for one waiter. It counts each controller's pods once, so it must not outlive a search. */
export class Mobility {
  private readonly censuses = new Map<string, Census>();

  constructor(
    private readonly waiter: Pod,
    private readonly view: View,
  ) {}

  /** Why the pod stays where it is, if it does. Cooldowns and the room elsewhere are not asked. */
  whyFixed(pod: Pod): string | undefined {
    const { waiter, view } = this;
    if (!pod.ours) return 'another scheduler has it';
    if (pod.controller?.kind === 'Job') return 'it belongs to a Job';
    const barred = whyProtected(pod) ?? this.whyPinned(pod);
    if (barred !== undefined) return barred;
    if (!isReplica(pod)) return 'no ReplicaSet or StatefulSet would replace it';
    if (pod.nodeName === undefined || !isAlive(pod)) return 'it is not running';
    if (pod.priority > waiter.priority) return 'it has a higher priority';
    if (pod.hasLocalData) return 'it has local storage';
    if (pod.resourceClaims.length > 0) return 'it has a ResourceClaim';
    if (this.sharesVolume(pod)) return 'it shares a volume with another pod on its node';
    if (attracts(waiter, pod, view.cluster)) return 'the waiting pod has an affinity to it';
    const { bound, ready } = this.censusOf(pod);
    // A StatefulSet makes no pod while an earlier one is not Ready.
    if (pod.controller?.kind === 'StatefulSet' && ready < bound) return 'its StatefulSet is not wholly Ready';
    return this.leavesReplicas([pod]) ? undefined : 'it is the only Ready replica';
  }

  isCoolingDown(pod: Pod): boolean {
    const { cluster, config, now } = this.view;
    return isCoolingDown(pod, ledgers(cluster).get(ledgerName(config)), now);
  }

  /** Whether each controller keeps a Ready pod without these, or else a bound one if none is Ready yet. */
  leavesReplicas(pods: readonly Pod[]): boolean {
    return [...groupBy(pods, ownerOf).values()].every((leaving) => {
      const { bound, ready } = this.censusOf(leaving[0]);
      return ready > 0 ? ready > leaving.filter((pod) => pod.ready).length : bound > leaving.length;
    });
  }

  private whyPinned(pod: Pod): string | undefined {
    for (const plugin of this.view.plugins) {
      const reason = plugin.eviction?.pinned?.(pod, this.view);
      if (reason !== undefined) return reason;
    }
    return undefined;
  }

  /** The volume may be one that only a single node can attach. */
  private sharesVolume({ uid, namespace, nodeName = '', volumeClaims }: Pod): boolean {
    if (volumeClaims.length === 0) return false;
    return [...this.view.cluster.podsOn(nodeName)].some(
      (other) =>
        other.uid !== uid &&
        other.namespace === namespace &&
        other.volumeClaims.some((claim) => volumeClaims.includes(claim)),
    );
  }

  private censusOf(pod: Pod): Census {
    let census = this.censuses.get(ownerOf(pod));
    if (!census) {
      const bound = [...replicasOf(this.view.cluster).get(ownerOf(pod))].filter(({ nodeName }) => nodeName);
      census = { bound: bound.length, ready: bound.filter(({ ready }) => ready).length };
      this.censuses.set(ownerOf(pod), census);
    }
    return census;
  }
}
