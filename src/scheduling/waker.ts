import { LRUCache } from 'lru-cache';
import { isOutdated, type Executor } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { Ticker } from '../controller/ticker.js';
import { messageOf } from '../api/errors.js';
import { heldNodeOf, isQueueGated, isUnschedulable, steeredNodeOf, type Pod } from '../cache/pod.js';
import { keyOf } from '../api/refs.js';
import { isClearingFor } from '../plugins/gpu/queue.js';
import { unhold } from '../plugins/room/plugin.js';
import type { View } from '../framework/plugin.js';
import type { Seat } from '../framework/unit.js';
import { viewOf } from '../framework/view.js';
import type { Attempts } from './attempts.js';
import { Bystanders } from './bystanders.js';
import type { Flights } from './flights.js';
import { SILENCE_FACTOR, Steers, wake } from './steers.js';
import { heldButParked, surveyParked, surveyQueue, type Survey, type Target } from './survey.js';

/** kube-scheduler retries most waiters by itself, and a write would make their Binding start again. */
const HEAD_START_MS = 100;
/** The leader stands in when no kube-scheduler calls it, as after a restart. The replica in use goes first. */
const STAND_IN_MS = 1500;
const SWEEP_MS = 1000;
/** A hand-over has kube-scheduler retry every waiter, and checking their messages each time would slow that down. */
const MESSAGES_MS = 500;
const ORPHAN_MS = 900;
const MOST_WRITES = 32;

interface Lane {
  readonly ticker: Ticker;
  readonly steers: Steers;
}

/** Has kube-scheduler try a pod again as soon as it could be placed. It would otherwise wait up to five minutes. */
export class Waker {
  /** The queue has a lane of its own, so that a hand-over never waits for a survey of everything else. */
  private readonly lanes: readonly Lane[];
  private readonly written = new LRUCache<string, true>({ max: 5000, ttl: 1000 });
  /** Since when each of Berth's own nominations has had no steer behind it. */
  private orphaned = new Map<string, number>();
  private writes = 0;
  private messagesDue = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly flights: Flights,
    private readonly attempts: Attempts,
    private readonly executor: Executor,
  ) {
    this.lanes = [
      this.lane('queue', 0, (view) => this.surveyUrgent(view)),
      this.lane('parked', 5, (view) => this.surveyRest(view)),
    ];
    const poke = (): void => {
      this.poke();
    };
    runtime.cluster.subscribe(poke);
    flights.onChange(poke);
    new Bystanders(runtime, () => this.active);
  }

  private get active(): boolean {
    return this.runtime.isFresh() && (this.attempts.inUse || this.runtime.isLeader());
  }

  poke(afterMs = 0): void {
    const stalled = this.runtime.cluster.stalled.items.length > 0;
    for (const { ticker, steers } of this.lanes) if (stalled || steers.size > 0) ticker.poke(afterMs);
  }

  /** Call often. Doubts and waits for terminating pods end with time alone. */
  tick(): void {
    this.poke(SWEEP_MS);
  }

  /**
   * Nominates the seats of companions that kube-scheduler is about to try for the first time. Their node is unlikely
   * to be in their sample, and a failed attempt costs far more than this write. Returns a check of whether the
   * watch has shown the writes, by when kube-scheduler has most likely seen them too.
   */
  usher(seats: readonly Seat[]): () => boolean {
    const coming = seats.filter(
      ({ pod }) => !this.attempts.needsWaking(pod) && !isQueueGated(pod) && pod.nominatedNode === undefined,
    );
    // A failure is made good by an ordinary steer.
    for (const { pod, node } of coming) wake(pod, node, this.runtime).catch(() => undefined);
    return () => coming.every(({ pod }) => this.runtime.cluster.pods.get(pod.uid) !== pod);
  }

  private lane(name: string, restMs: number, survey: (view: View) => Survey): Lane {
    const { runtime, attempts } = this;
    const pass = (): void => {
      const found = this.active
        ? survey(viewOf(runtime.cluster, runtime.config, runtime.now(), attempts.doubts))
        : undefined;
      steers.follow(found?.targets ?? [], (pod) => this.delayFor(pod));
      for (const target of found?.ungate ?? [])
        this.write('ungate', target, () => this.executor.perform([{ kind: 'ungate', target }]));
      for (const [pod, reason] of found?.retell ?? []) this.retell(pod, reason);
    };
    const ticker = new Ticker(name, pass, runtime, restMs);
    const steers = new Steers(runtime, attempts, {
      again: (afterMs) => {
        ticker.poke(afterMs);
      },
      lapsed: (pod, node) => {
        this.lapse(pod, node);
      },
    });
    return { ticker, steers };
  }

  private delayFor(pod: Pod): number {
    if (!this.attempts.inUse) return STAND_IN_MS;
    const justTried = this.runtime.now() < this.attempts.rejectedAt(pod) + HEAD_START_MS;
    return justTried || this.flights.get(pod.uid) ? 0 : HEAD_START_MS;
  }

  private surveyUrgent(view: View): Survey {
    const companions: Target[] = [];
    const gated: Pod[] = [];
    for (const { pod: planned, node, stage } of [...this.flights.values()]) {
      const pod = stage === 'expected' ? view.cluster.pods.get(planned.uid) : undefined;
      if (!pod) continue;
      if (isQueueGated(pod)) gated.push(pod);
      else if (isUnschedulable(pod)) companions.push({ pod, node, gently: pod.needs.hasPreferences });
    }
    const queue = surveyQueue(view, this.attempts);
    this.attempts.expect(queue.awaited, this.runtime.config.placement.offerTimeout * SILENCE_FACTOR);
    const held = heldButParked(view, this.attempts).filter(({ pod }) => !this.flights.get(pod.uid));
    return { targets: [...companions, ...held, ...queue.targets], ungate: [...gated, ...queue.ungate], retell: [] };
  }

  private surveyRest(view: View): Survey {
    this.clearNominations(view);
    const due = view.now >= this.messagesDue;
    const survey = surveyParked(view, this.attempts, due);
    if (due && survey.retell.length === 0) this.messagesDue = view.now + MESSAGES_MS;
    return survey;
  }

  /** A nomination keeps others off its node, and stays if the pod cannot preempt or is not tried again. */
  private clearNominations(view: View): void {
    const orphaned = new Map<string, number>();
    for (const pod of view.cluster.stalled.items) {
      const node = steeredNodeOf(pod);
      if (node === undefined || view.seatOf(pod) !== undefined) continue;
      if (this.lanes.some(({ steers }) => steers.has(pod.uid)) || isClearingFor(pod, view.site(node))) continue;
      const since = this.orphaned.get(pod.uid) ?? view.now;
      orphaned.set(pod.uid, since);
      // kube-scheduler may have just begun to preempt on the same node, or another replica may be steering.
      if (view.now >= since + ORPHAN_MS) this.write('clear', pod, () => wake(pod, null, this.runtime));
    }
    this.orphaned = orphaned;
  }

  private lapse(pod: Pod, node: string): void {
    this.runtime.log.info({ pod: keyOf(pod), node }, 'kube-scheduler did not take an offered node');
    this.attempts.doubt(pod, node);
    this.flights.drop(pod.uid);
    if (heldNodeOf(pod) === node)
      this.write('unhold', pod, () => this.executor.perform([unhold(pod, this.runtime.now())]));
    this.poke();
  }

  private retell(pod: Pod, reason: string): void {
    this.write('retell', pod, async () => {
      const rejectedAt = this.attempts.rejectedAt(pod);
      await wake(pod, undefined, this.runtime);
      // Once only: if the built-in filters now refuse every node, Berth is not asked and the message stays theirs.
      if (this.attempts.rejectedAt(pod) === rejectedAt) this.attempts.told(pod, reason);
    });
  }

  private write(what: string, pod: Pod, send: () => Promise<unknown>): void {
    const key = `${what} ${pod.uid} ${pod.version}`;
    if (this.writes >= MOST_WRITES || this.written.has(key)) return;
    this.written.set(key, true);
    this.writes++;
    void send()
      .catch((error: unknown) => {
        if (!isOutdated(error))
          this.runtime.log.warn({ pod: keyOf(pod), what, error: messageOf(error) }, 'cannot update a waiting pod');
      })
      .finally(() => {
        this.writes--;
        this.poke();
      });
  }
}
