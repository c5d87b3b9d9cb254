import { setTimeout as sleep } from 'node:timers/promises';
import type { Executor } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { hasCode } from '../kube/api.js';
import { hasUnboundVolume } from '../fit/fit.js';
import { Refusal, type BindRequest, type FilterResult, type Hooks, type Preemption } from '../api/hooks.js';
import type { RawPod } from '../api/manifest.js';
import { isWaiting, type Pod } from '../cache/pod.js';
import { keyOf } from '../api/refs.js';
import type { Slimmer } from '../cache/slim.js';
import { isBrieflyWaiting, scorerOf } from '../framework/admission.js';
import { allowsPreemption, decide, fitsSomewhere, sortRejected, type Decision } from '../framework/decision.js';
import { isClient } from '../plugins/pair/state.js';
import type { View } from '../framework/plugin.js';
import type { Seats } from '../framework/unit.js';
import { viewOf } from '../framework/view.js';
import { Attempts } from './attempts.js';
import { bindGuarded, postBinding } from './binding.js';
import { ClaimSweeper } from './claim-sweeper.js';
import { Flights } from './flights.js';
import { Holds } from './holds.js';
import { Sightings } from './sightings.js';
import { SILENCE_FACTOR } from './steers.js';
import { Waker } from './waker.js';

/** kube-scheduler looks at every node up to this many, and at a sample above it. */
const SAMPLE_FLOOR = 100;
/** How long a filter call waits to learn which node kube-scheduler chose for the pod before. */
const CHOICE_MS = 200;
/** A little over kube-scheduler's limit for binding a pod's volumes, which comes between filter and bind. */
const VOLUME_MS = 660_000;
/** Within kube-scheduler's timeout for a call. */
const GAP_MS = 8000;
/** For kube-scheduler to take in a nomination that its watch brings at the same time as Berth's. */
const USHER_MS = 2;
/** Only a pod this young is worth holding up the line for. Its age is known to the second. */
const YOUNG_MS = 2500;

/** Answers kube-scheduler. It runs in whichever replica is called. */
export class Placer implements Hooks {
  private readonly flights: Flights;
  private readonly attempts: Attempts;
  private readonly sightings: Sightings;
  private readonly holds: Holds;
  private readonly waker: Waker;
  private readonly sweeper: ClaimSweeper;
  private freshAt: number;
  private choice: { readonly uid: string; readonly known: Promise<void>; readonly settle: () => void } | undefined;

  constructor(
    private readonly runtime: Runtime,
    slimmer: Slimmer,
    executor: Executor,
  ) {
    this.flights = new Flights(runtime, (pod) => {
      this.attempts.missed(pod);
    });
    this.freshAt = runtime.now();
    this.attempts = new Attempts(runtime);
    this.sightings = new Sightings(runtime, slimmer);
    this.holds = new Holds(runtime, this.flights, executor);
    this.waker = new Waker(runtime, this.flights, this.attempts, executor);
    this.sweeper = new ClaimSweeper(runtime, this.flights);
  }

  /** Call often. */
  tick(): void {
    if (this.runtime.isFresh()) this.freshAt = this.runtime.now();
    for (const part of [this.flights, this.holds, this.waker, this.sweeper]) part.tick();
  }

  async filter(raw: RawPod, offered: readonly string[]): Promise<FilterResult> {
    let pod = this.sightings.of(raw);
    // An extender serves every profile of its kube-scheduler.
    if (!pod.ours) return { kind: 'pass', nodes: offered };
    this.requireFresh();
    if (pod.gpuJob || pod.intent.pair || pod.intent.group || this.runtime.cluster.enforcing.size > 0) {
      await this.choice?.known;
      await this.sightings.catchUp(raw);
      pod = this.sightings.of(raw);
    }
    // A parked pod is retried on every event, so a wait that is about to end is cheaper to sit out here.
    if (pod.intent.pair && this.runtime.now() < pod.created + YOUNG_MS) {
      await this.sightings.until(() => !isBrieflyWaiting(this.sightings.of(raw), this.view()));
      pod = this.sightings.of(raw);
    }
    this.attempts.offered(pod, offered);
    const flight = this.flights.get(pod.uid);
    if (flight?.stage === 'offered' && hasUnboundVolume(pod, this.runtime.cluster)) {
      this.flights.drop(pod.uid);
      this.attempts.failed(pod, `its volumes could not be bound on node ${flight.node}`);
    }
    const cause = this.attempts.pausedFor(pod);
    if (cause !== undefined) throw new Refusal(`${cause}; it is tried again after a pause`);
    const decision = decide(pod, offered, this.view());
    if (decision.kind === 'seats') {
      const patience = hasUnboundVolume(pod, this.runtime.cluster)
        ? VOLUME_MS
        : this.runtime.config.placement.offerTimeout;
      const node = this.promise(decision.seats, this.runtime.now() + patience);
      const followers =
        offered.length >= SAMPLE_FLOOR ? decision.seats.slice(1).filter((seat) => seat.node === node) : [];
      if (followers.length > 0) {
        await this.sightings.until(this.waker.usher(followers));
        await sleep(USHER_MS);
      }
      return { kind: 'pass', nodes: [node] };
    }
    if (decision.kind === 'choice') {
      if (decision.contested) this.expectChoice(pod.uid);
      return { kind: 'pass', nodes: decision.nodes };
    }
    if (flight?.stage === 'offered' || (flight?.stage === 'expected' && offered.includes(flight.node)))
      this.flights.drop(pod.uid);
    // It has come, and is steered next. That can take long: kube-scheduler first tries every pod that is new.
    else if (flight?.stage === 'expected') this.flights.set({ ...flight, deadline: this.expiry(true) });
    return this.reject(pod, decision, offered);
  }

  prioritize(raw: RawPod, nodes: readonly string[]): number[] {
    const pod = this.sightings.of(raw);
    const score = pod.ours ? scorerOf(pod, this.view()) : undefined;
    if (!score) return [];
    return nodes.map((name) => {
      const node = this.runtime.cluster.nodes.get(name);
      return node ? score(node) : 0;
    });
  }

  async bind(request: BindRequest, closed: AbortSignal): Promise<void> {
    const { runtime } = this;
    const { uid, node } = request;
    const pod = await this.sightings.forBind(request);
    if (this.choice?.uid === uid) this.choice.settle();
    if (!pod.ours) return postBinding(request, runtime.api);
    try {
      await this.place(pod, request, closed);
    } catch (error) {
      // A later call for the same pod may have taken over.
      const flight = this.flights.get(uid);
      if (flight?.node === node && flight.stage !== 'held') this.flights.drop(uid);
      if (hasCode(error, 400, 403, 422)) this.attempts.failed(pod, `its Binding was refused: ${error.message}`);
      throw error;
    }
    // The seat is kept until the watch shows the pod bound, or the view is stale anyway.
    this.flights.set({ pod, node, stage: 'binding', deadline: runtime.now() + runtime.config.cache.staleAfter });
    const waited = (runtime.now() - pod.created) / 1000;
    if (pod.gpuJob) runtime.metrics.gpuQueueWait.observe(waited);
    if (isClient(pod)) runtime.metrics.pairStart.observe(waited);
    runtime.log.debug({ pod: keyOf(pod), node }, 'bound a pod');
  }

  async preempt(raw: RawPod, candidates: readonly Preemption[]): Promise<Preemption[]> {
    const pod = this.sightings.of(raw);
    if (!pod.ours) return [...candidates];
    // A vetoed pod is not tried again until the cluster changes, so a short gap in the view is sat out.
    while (!this.runtime.isFresh() && this.runtime.now() < this.freshAt + GAP_MS) await sleep(50);
    if (!this.runtime.isFresh()) return [];
    // A pod that Berth is about to steer to a node outside the sample needs no victims.
    if (this.attempts.rejectedAt(pod) > -Infinity && fitsSomewhere(pod, this.view())) return [];
    return candidates.filter((candidate) => allowsPreemption(pod, candidate, this.view()));
  }

  private async place(pod: Pod, request: BindRequest, closed: AbortSignal): Promise<void> {
    const { node } = request;
    this.requireFresh();
    if (!isWaiting(pod)) throw new Refusal('the pod is bound already, or has ended');
    const decision = decide(pod, [node], this.view());
    if (decision.kind === 'reject') throw new Refusal(decision.reason);
    if (decision.kind === 'choice') {
      this.flights.set({ pod, node, stage: 'binding' });
      return postBinding(request, this.runtime.api);
    }
    this.promise(decision.seats, undefined);
    const annotations = await this.holds.enter(pod, node, decision.company, closed);
    await bindGuarded(this.runtime.cluster.pods.get(pod.uid) ?? pod, node, annotations, this.runtime);
  }

  /** Keeps the first seat for the pod in the call, and the others for its companions. Returns the first one's node. */
  private promise([lead, ...companions]: Seats, deadline: number | undefined): string {
    this.flights.set({ ...lead, stage: 'offered', deadline });
    // A steer has its own deadline, and a group may be far back in kube-scheduler's line. A lone partner that comes
    // late loses little: it starts the pair again itself.
    const patient = companions.length > 1 || companions.some(({ pod }) => this.attempts.needsWaking(pod));
    const expiry = this.expiry(patient);
    for (const seat of companions)
      this.flights.set({ ...seat, stage: 'expected', deadline: expiry, lead: lead.pod.uid });
    return lead.node;
  }

  private expiry(patient: boolean): number {
    return this.runtime.now() + this.runtime.config.placement.offerTimeout * (patient ? SILENCE_FACTOR + 1 : 1);
  }

  /** Nothing tells an extender which node won until the bind call, and the next filter call usually comes first. */
  private expectChoice(uid: string): void {
    let settle = (): void => undefined;
    const known = new Promise<void>((resolve) => (settle = resolve));
    setTimeout(settle, CHOICE_MS).unref();
    this.choice = { uid, known, settle };
  }

  private reject(
    pod: Pod,
    { reason }: Extract<Decision, { kind: 'reject' }>,
    offered: readonly string[],
  ): FilterResult {
    this.attempts.rejected(pod, reason);
    this.waker.poke();
    // The pod's message counts nodes per reason, and the sample rotates. On 1.34 a message that changes makes a hot
    // loop, so a pod that stays parked gets Berth's reason for every node of the cluster.
    const sampled = offered.length >= SAMPLE_FLOOR && this.runtime.cluster.seatOf(pod.uid) === undefined;
    return {
      kind: 'reject',
      reason,
      ...(sampled ? sortRejected(pod, offered, this.view()) : { resolvable: [], unresolvable: offered }),
    };
  }

  private requireFresh(): void {
    if (!this.runtime.isFresh()) throw new Refusal('its view of the cluster is not up to date, so its pods wait');
  }

  private view(): View {
    return viewOf(this.runtime.cluster, this.runtime.config, this.runtime.now(), this.attempts.doubts);
  }
}
