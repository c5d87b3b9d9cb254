import type { Runtime } from '../controller/runtime.js';
import { SIGNATURE } from '../api/hooks.js';
import { isUnschedulable, isWaiting, type Pod } from '../cache/pod.js';

/** After this many refused nodes, only those that kube-scheduler itself offers are trusted. */
const MOST_REFUSALS = 3;
const FIRST_PAUSE_MS = 3000;
const FIRST_DOUBT_MS = 30_000;
const LONGEST_DOUBT_MS = 300_000;

interface Doubt {
  readonly refused: Set<string>;
  offered: Set<string>;
  until: number;
  rounds: number;
}

/**
 * Whether Berth's answer had a part in parking the pod. Only such a pod wakes when its annotations change: from 1.32
 * on, one that the built-in filters alone refused is retried just for the events that they name.
 */
export function isParked(pod: Pod): boolean {
  return isUnschedulable(pod) && !!pod.conditions.PodScheduled?.message.includes(SIGNATURE);
}

/** What this process has learnt from kube-scheduler's attempts at the pods that still wait. */
export class Attempts {
  private readonly rejections = new Map<string, number>();
  /** The reason that each pod was last given, or last woken to be given. */
  private readonly reasons = new Map<string, string>();
  private readonly doubted = new Map<string, Doubt>();
  private readonly failures = new Map<
    string,
    { readonly cause: string; readonly until: number; readonly count: number }
  >();
  /** Since when a free slot has been meant for each pod that kube-scheduler has yet to try. */
  private awaited = new Map<string, number>();
  /** Pods that kube-scheduler has not tried although a seat was kept for them. */
  private readonly absent = new Set<string>();
  private calledAt = -Infinity;

  constructor(private readonly runtime: Pick<Runtime, 'cluster' | 'now'>) {
    runtime.cluster.subscribe((change) => {
      const pod = change.kind === 'pod' ? runtime.cluster.pods.get(change.pod.uid) : undefined;
      if (change.kind !== 'pod' || (pod && isWaiting(pod))) return;
      for (const facts of [this.rejections, this.reasons, this.doubted, this.absent, this.failures])
        facts.delete(change.pod.uid);
    });
  }

  /** Whether a kube-scheduler is using this replica. */
  get inUse(): boolean {
    return this.rejections.size > 0 || this.runtime.now() < this.calledAt + LONGEST_DOUBT_MS;
  }

  offered(pod: Pod, nodes: readonly string[]): void {
    this.calledAt = this.runtime.now();
    this.rejections.delete(pod.uid);
    this.absent.delete(pod.uid);
    this.awaited.delete(pod.uid);
    const doubt = this.doubted.get(pod.uid);
    if (doubt) doubt.offered = new Set(nodes);
  }

  rejected(pod: Pod, reason: string): void {
    if (this.told(pod, reason)) this.rejections.set(pod.uid, this.runtime.now());
  }

  /** False if the pod is not known to wait. Nothing is kept for such a pod, since nothing would remove it. */
  told(pod: Pod, reason: string): boolean {
    const known = this.runtime.cluster.pods.get(pod.uid);
    if (known && isWaiting(known)) this.reasons.set(pod.uid, reason);
    return this.reasons.has(pod.uid);
  }

  rejectedAt(pod: Pod): number {
    return this.rejections.get(pod.uid) ?? -Infinity;
  }

  /** Any other waiting pod is in kube-scheduler's own line, and comes without being asked. */
  needsWaking(pod: Pod): boolean {
    return this.rejections.has(pod.uid) || isUnschedulable(pod);
  }

  shows(pod: Pod, reason: string): boolean {
    const given = this.reasons.get(pod.uid);
    return given === undefined ? (pod.conditions.PodScheduled?.message.includes(reason) ?? false) : given === reason;
  }

  /** kube-scheduler would not put the pod there, for a cause that Berth cannot see. */
  doubt(pod: Pod, node: string): void {
    const doubt = this.doubted.get(pod.uid) ?? { refused: new Set(), offered: new Set(), until: 0, rounds: 0 };
    if (this.runtime.now() >= doubt.until) {
      doubt.refused.clear();
      doubt.until = this.runtime.now() + Math.min(FIRST_DOUBT_MS * 2 ** doubt.rounds++, LONGEST_DOUBT_MS);
    }
    doubt.refused.add(node);
    doubt.offered.delete(node);
    this.doubted.set(pod.uid, doubt);
  }

  /**
   * kube-scheduler may be keeping the pod out of its queue, as for a missing ResourceClaim.
   * No room is kept for it until it comes.
   */
  missed(pod: Pod): void {
    if (this.runtime.cluster.pods.get(pod.uid)) this.absent.add(pod.uid);
  }

  /** Given all the pods that are awaited now, gives up on those that have been for too long. */
  expect(pods: readonly Pod[], patience: number): void {
    const now = this.runtime.now();
    this.awaited = new Map(pods.map(({ uid }) => [uid, this.awaited.get(uid) ?? now]));
    for (const pod of pods) if (now > (this.awaited.get(pod.uid) ?? now) + patience) this.missed(pod);
  }

  /** The pod had its node and could not be bound. It sits out a while, or it would keep the node from others for good. */
  failed(pod: Pod, cause: string): void {
    if (!this.runtime.cluster.pods.get(pod.uid)) return;
    const count = this.failures.get(pod.uid)?.count ?? 0;
    const until = this.runtime.now() + Math.min(FIRST_PAUSE_MS * 2 ** count, LONGEST_DOUBT_MS);
    this.failures.set(pod.uid, { cause, until, count: count + 1 });
  }

  /** Why the pod sits out, if it does. */
  pausedFor(pod: Pod): string | undefined {
    const failure = this.failures.get(pod.uid);
    return failure && this.runtime.now() < failure.until ? failure.cause : undefined;
  }

  readonly doubts = (pod: Pod, node: string): boolean => {
    if ((this.absent.has(pod.uid) && !this.needsWaking(pod)) || this.pausedFor(pod) !== undefined) return true;
    const doubt = this.doubted.get(pod.uid);
    if (!doubt || doubt.offered.has(node) || this.runtime.now() >= doubt.until) return false;
    return doubt.refused.has(node) || doubt.refused.size >= MOST_REFUSALS;
  };
}
