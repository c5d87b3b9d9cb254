// kube-scheduler retries parked pods as fast as it is answered. That takes CPU time from the Binding of the pod before,
// and a new pod has to wait for the attempt that is under way. So a rejection that is no news is held for a moment.
import type { FilterResult } from '../../api/hooks.js';
import { GIVE_WAY_MS, WAVE } from '../../api/timing.js';
import { backlogOf } from '../../cache/backlog.js';
import { podIndex } from '../../cache/extensions.js';
import { isParked, isUnschedulable, isWaiting } from '../../cache/pod.js';
import type { Runtime } from '../../controller/runtime.js';
import type { CacheWait } from '../cache-wait.js';
import type { Entry, Store } from '../store.js';

/** After this many attempts, kube-scheduler's backoff for a pod has doubled to its default limit. */
const SETTLED_ATTEMPTS = 5;
/**
 * Shares of that backoff. A pod whose backoff runs out goes ahead of new ones, so a round through all the parked pods
 * gets only so much of it for pauses, and none if the last round took too long.
 */
const SHARES = { pauses: 0.4, round: 0.7 };

/** The pods that the built-in filters alone have refused. kube-scheduler finds out by itself when they fit. */
const refusedWithoutBerth = podIndex((pod) =>
  isWaiting(pod) && isUnschedulable(pod) && !isParked(pod) ? 'all' : undefined,
);

export class Pacing {
  private readonly rejections = new WeakMap<Entry, { reason: string; at: number; count: number }>();
  /** The UID of the pod that passed the last filter call, if one did. */
  private lastPassed: string | undefined;
  /** How far the log of freed nodes has been read, and when it was last seen to grow. */
  private freed = { position: 0, at: -Infinity };

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly cacheWait: CacheWait,
  ) {}

  /** Resolves when the answer should be sent. */
  async hold(entry: Entry, answer: FilterResult): Promise<void> {
    const [passed, last, now] = [this.lastPassed, this.rejections.get(entry), this.runtime.now()];
    this.lastPassed = answer.kind === 'pass' ? entry.pod.uid : undefined;
    if (answer.kind === 'pass') return;
    const count = (last?.count ?? 0) + 1;
    this.rejections.set(entry, { reason: answer.reason, at: now, count });
    // In a backlog a pause holds up many pods, and the one before may be waiting for them to fill its wave.
    if (last?.reason !== answer.reason || backlogOf(this.runtime.cluster) >= WAVE.leastBacklog) return;
    const backoff = this.runtime.config.kubeScheduler.maxBackoffSeconds * 1000;
    if (passed !== undefined) await this.untilBound(passed);
    // From 1.34 a pod is retried within its backoff, but only when kube-scheduler has nothing else to do.
    else if (count >= SETTLED_ATTEMPTS && now - last.at < SHARES.round * backoff)
      await this.cacheWait.until(
        () => this.couldAnotherStart(backoff),
        Math.min(GIVE_WAY_MS, (SHARES.pauses * backoff) / this.runtime.cluster.waiting.items.length),
      );
  }

  private untilBound(uid: string): Promise<void> {
    const { pods, waiting } = this.runtime.cluster;
    const count = waiting.items.length;
    const isOver = (): boolean => pods.get(uid)?.nodeName !== undefined || waiting.items.length !== count;
    return this.cacheWait.until(isOver, GIVE_WAY_MS);
  }

  /** A new pod, one that Berth has found a node for, or one that may be backing off although room has come free. */
  private couldAnotherStart(backoff: number): boolean {
    const { cluster } = this.runtime;
    const [{ position }, now] = [cluster.freed, this.runtime.now()];
    if (position !== this.freed.position) this.freed = { position, at: now };
    return (
      cluster.waiting.items.length > cluster.stalled.items.length ||
      this.store.withNode.size > 0 ||
      (now < this.freed.at + backoff && refusedWithoutBerth(cluster).size > 0)
    );
  }
}
