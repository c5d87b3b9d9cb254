import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Refusal } from '../api/hooks.js';
import { keyOf } from '../api/refs.js';
import { IN_USE_MS } from '../api/timing.js';
import type { Needs } from '../cache/needs.js';
import { isAsNew } from '../cache/objects.js';
import { isWaiting, type Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import type { View } from '../framework/plugin.js';
import { viewOf } from '../planner/view.js';
import type { Answer } from '../queue/searches.js';
import { Answers } from './answers.js';
import { mayBeForgiven, rejectedNodes, transition } from './machine.js';
import { INITIAL, type Effect, type Event, type Phase, type Plan, type State } from './state.js';
import { Turns } from './turns.js';
import type { Writer } from './writer.js';

export interface Entry {
  pod: Pod;
  state: State;
  /** Set through `Store.answers`. */
  answer?: Answer | undefined;
  /** The bind call that is open. */
  call?: { resolve(): void; reject(error: Error): void } | undefined;
}

export function planOf({ state: { phase } }: Entry): Plan | undefined {
  return 'plan' in phase ? phase.plan : undefined;
}

export function nodeOf(phase: Phase | undefined): string | undefined {
  return phase && 'node' in phase ? phase.node : undefined;
}

/** Whether the versions differ only by what a failed attempt or a wake-up writes. An answer must outlast being told. */
export function asksTheSame(a: Pod, b: Pod): boolean {
  const untold = ({ conditions, ...pod }: Pod): object => ({
    ...pod,
    version: undefined,
    wake: undefined,
    conditions: { ...conditions, PodScheduled: undefined },
  });
  return a.needs === b.needs && isDeepStrictEqual(untold(a), untold(b));
}

/** The state of each of Berth's waiting pods. It alone changes a state, and keeps the cache and the timers in step. */
export class Store {
  /** The entries that have a node, which the cache counts as assumed there. */
  readonly withNode = new Set<Entry>();
  readonly answers = new Answers<Entry>();
  private readonly entries = new Map<string, Entry>();
  private readonly listeners: ((entry: Entry, before: Phase) => void)[] = [];
  /** A node that cannot serve one pod's ResourceClaims is not kept for each pod with the same claims in turn. */
  private refusedDevices = new WeakMap<Needs, State['refusals']>();
  private readonly turns: Turns;
  private calledAt = -Infinity;

  constructor(
    private readonly runtime: Runtime,
    private readonly writer: Writer,
  ) {
    const { cluster } = runtime;
    this.turns = new Turns(runtime, writer.ungate.bind(writer));
    for (const pod of cluster.waiting.items) this.enter(pod);
    cluster.subscribe((change) => {
      if (change.kind !== 'pod' || !change.pod.ours) return;
      const pod = cluster.pods.get(change.pod.uid);
      const entry = pod && isWaiting(pod) ? this.enter(pod) : this.entries.get(change.pod.uid);
      if (entry) this.dispatch(entry, { type: pod && isWaiting(pod) ? 'changed' : 'gone' });
    });
  }

  /** Whether a kube-scheduler is using this replica. */
  get inUse(): boolean {
    return this.runtime.now() < this.calledAt + IN_USE_MS;
  }

  /** Whether this replica should plan for pods that kube-scheduler has not brought. */
  get active(): boolean {
    return this.runtime.isFresh() && (this.inUse || this.runtime.isLeader());
  }

  /** Told when an entry's phase, node or plan has changed. */
  subscribe(listener: (entry: Entry, before: Phase) => void): void {
    this.listeners.push(listener);
  }

  get(uid: string): Entry | undefined {
    return this.entries.get(uid);
  }

  /** The node that its state keeps, or that is on record for it. */
  nodeOf({ pod }: Entry): string | undefined {
    return this.runtime.cluster.nodeOf(pod.uid);
  }

  view(): View {
    const now = this.runtime.now();
    return viewOf(this.runtime, now, ({ uid }) => {
      const entry = this.entries.get(uid);
      const shared = entry && !entry.state.refusals ? this.refusedDevices.get(entry.pod.needs) : undefined;
      return entry && rejectedNodes(shared ? { ...entry.state, refusals: shared } : entry.state, entry.pod, now);
    });
  }

  /** The entry for a pod in a call, which can be ahead of the watch or behind it. Throws if the pod waits no longer. */
  called(pod: Pod): Entry {
    const { cluster, config, timers } = this.runtime;
    const { uid } = pod;
    const cached = cluster.pods.get(uid);
    if (!isWaiting(pod) || (cached ? !isWaiting(cached) : cluster.pods.lastSeen(uid))) {
      throw new Refusal('the pod is bound already, or has ended');
    }
    const entry = this.enter(pod);
    // It may come and go within a gap in the watch, and then no event would remove it.
    const dropIfUnseen = (): void => {
      if (!cluster.pods.get(uid)) this.dispatch(entry, { type: 'gone' });
    };
    if (!cached) timers.set(`unseen ${uid}`, 2 * config.cache.staleAfter, dropIfUnseen);
    return entry;
  }

  /** If a nomination has lapsed, the queue is served again from its head. */
  reconnected(): void {
    const entries = [...this.entries.values()];
    if (!entries.some(({ state }) => mayBeForgiven(state))) return;
    this.refusedDevices = new WeakMap();
    for (const entry of entries) this.dispatch(entry, { type: 'reconnected' });
  }

  dispatch(entry: Entry, event: Event): void {
    const { cluster, config, timers } = this.runtime;
    const { pod, state: before } = entry;
    if (this.entries.get(pod.uid) !== entry) return;
    const now = this.runtime.now();
    if (event.type === 'tried') this.calledAt = now;
    const context = {
      pod,
      now,
      offerTimeout: config.placement.offerTimeout,
      staleAfter: config.cache.staleAfter,
      nonce: randomUUID,
    };
    const { state, effects } = transition(before, event, context);
    if (!state) {
      this.entries.delete(pod.uid);
      this.answers.remove(entry);
    }
    entry.state = state ?? INITIAL;
    for (const effect of effects) this.perform(effect, entry);
    const { phase } = entry.state;
    if (phase === before.phase) return;

    const node = nodeOf(phase);
    cluster.assume(pod, node);
    if (node === undefined) this.withNode.delete(entry);
    else this.withNode.add(entry);
    if (node === undefined && 'plan' in before.phase) this.turns.done(pod);
    if (phase.name !== 'Unschedulable' && entry.answer) this.answers.set(entry, undefined);
    const expire = (): void => {
      this.dispatch(entry, { type: 'timeout' });
    };
    // A timer can fire a little early by the wall clock.
    if ('until' in phase) timers.set(pod.uid, phase.until - now + 1, expire);
    else timers.clear(pod.uid);
    if (phase.name === before.phase.name && node === nodeOf(before.phase) && event.type !== 'regrouped') return;
    for (const listener of this.listeners) listener(entry, before.phase);
  }

  private enter(pod: Pod): Entry {
    const entry = this.entries.get(pod.uid) ?? { pod, state: INITIAL };
    this.entries.set(pod.uid, entry);
    const before = entry.pod;
    if (before !== pod && isAsNew(pod.version, before.version)) entry.pod = pod;
    const { answer, state } = entry;
    // Every node counts as refused for an absent pod, until its condition shows an attempt.
    const stands = answer && (answer.large || before === entry.pod || (!state.absent && asksTheSame(before, pod)));
    if (!stands) this.answers.set(entry, undefined);
    return entry;
  }

  private perform(effect: Effect, entry: Entry): void {
    const { pod, call } = entry;
    switch (effect.type) {
      case 'wake':
        this.writer.wake(pod, effect.nominate, effect.nonce, (conflict) => {
          this.dispatch(entry, { type: 'wake-failed', nonce: effect.nonce, conflict });
        });
        break;
      case 'ungate':
        this.turns.request(pod, planOf(entry));
        break;
      case 'retract':
        this.writer.retractWait(pod);
        break;
      case 'permit':
      case 'refuse':
        entry.call = undefined;
        if (effect.type === 'permit') call?.resolve();
        else call?.reject(new Refusal(effect.reason));
        break;
      case 'lapsed':
        if (pod.needs.devices !== undefined) this.refusedDevices.set(pod.needs, entry.state.refusals);
        this.runtime.metrics.steers.inc({ result: 'lapsed' });
        this.runtime.log.info({ pod: keyOf(pod), node: effect.node }, 'kube-scheduler did not take an offered node');
    }
  }
}
