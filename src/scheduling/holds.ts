import type { Runtime } from '../controller/runtime.js';
import { isOutdated, type Executor } from '../controller/executor.js';
import { Ticker } from '../controller/ticker.js';
import { condition } from '../api/conditions.js';
import { messageOf } from '../api/errors.js';
import { Refusal } from '../api/hooks.js';
import { HELD } from '../api/keys.js';
import type { Labels } from '../api/manifest.js';
import { heldNodeOf, type Pod } from '../cache/pod.js';
import { record } from '../api/records.js';
import { keyOf } from '../api/refs.js';
import type { Mark } from '../framework/actions.js';
import { releaseOf, seatFault } from '../framework/admission.js';
import { unhold } from '../plugins/room/plugin.js';
import type { View } from '../framework/plugin.js';
import { viewOf } from '../framework/view.js';
import type { Flights } from './flights.js';

/** Most companions arrive within milliseconds, and are not worth a write. */
const QUIET_MS = 1000;

interface Hold {
  readonly pod: Pod;
  readonly node: string;
  readonly company: readonly Pod[];
  readonly since: number;
  readonly resolve: (annotations: Labels) => void;
  readonly reject: (error: Error) => void;
  writing: boolean;
}

/** Bind calls that are kept open. Until one is answered, kube-scheduler counts the pod's resources as used. */
export class Holds {
  private readonly holds = new Map<string, Hold>();
  private readonly ticker: Ticker;
  /** UIDs of pods and names of nodes that have changed since the last review. */
  private readonly touched = new Set<string | undefined>();
  private sweptAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly flights: Flights,
    private readonly executor: Executor,
  ) {
    this.ticker = new Ticker(
      'holds',
      () => {
        this.review(this.takeDue());
      },
      runtime,
    );
    runtime.cluster.subscribe((change) => {
      if (change.kind === 'pod') this.touch(change.pod.uid, change.pod.nodeName);
      else if (change.kind === 'node') this.touch(change.node.name);
    });
    flights.onChange((uid) => {
      this.touch(uid);
    });
    runtime.metrics.onScrape(() => {
      runtime.metrics.heldBinds.set(this.holds.size);
    });
    runtime.signal.addEventListener('abort', () => {
      for (const hold of this.holds.values()) this.drop(hold, 'Berth is stopping');
    });
  }

  /** Call often. */
  tick(): void {
    if (this.holds.size > 0) this.ticker.poke(QUIET_MS / 2);
  }

  /** Resolves, with the Binding's annotations, when the pod and its company may be bound. */
  enter(pod: Pod, node: string, company: readonly Pod[], closed: AbortSignal): Promise<Labels> {
    return new Promise((resolve, reject) => {
      const hold: Hold = { pod, node, company, since: this.runtime.now(), resolve, reject, writing: false };
      this.holds.get(pod.uid)?.reject(new Refusal('another bind call for this pod came'));
      this.holds.set(pod.uid, hold);
      this.flights.set({ pod, node, stage: 'held' });
      const abandon = (): void => {
        this.drop(hold, 'kube-scheduler stopped waiting');
      };
      if (closed.aborted) abandon();
      closed.addEventListener('abort', abandon);
      // kube-scheduler has only just checked a pod that comes alone.
      const lone = company.length === 0 ? releaseOf(pod, this.view()) : undefined;
      if (lone?.kind === 'bind') this.release(hold, lone.annotations);
      else this.review([pod, ...company].flatMap(({ uid }) => this.holds.get(uid) ?? []));
    });
  }

  private touch(...keys: (string | undefined)[]): void {
    if (this.holds.size === 0) return;
    for (const key of keys) this.touched.add(key);
    this.ticker.poke();
  }

  /** The holds that a change has touched, with their companions. Now and then all, for what reaches them less directly. */
  private takeDue(): Hold[] {
    const all = performance.now() > this.sweptAt + QUIET_MS / 2;
    if (all) this.sweptAt = performance.now();
    const isTouched = ({ uid }: Pod): boolean =>
      this.touched.has(uid) || this.touched.has(this.holds.get(uid)?.node ?? uid);
    const due = [...this.holds.values()].filter(({ pod, company }) => all || isTouched(pod) || company.some(isTouched));
    this.touched.clear();
    return due;
  }

  private view(): View {
    return viewOf(this.runtime.cluster, this.runtime.config, this.runtime.now());
  }

  /** All are checked before any is let go, so that no pod is bound whose companion has just lost its node. */
  private review(holds: readonly Hold[]): void {
    if (!this.runtime.isFresh()) return;
    for (const hold of holds) {
      // Other schedulers do not see a hold, so the node may have filled up.
      const fault = this.flights.get(hold.pod.uid)
        ? seatFault(this.current(hold), hold.node, this.view())
        : 'the pod has ended';
      if (fault !== undefined) this.refuse(hold, `node ${hold.node} is no longer usable: ${fault}`);
    }
    for (const hold of holds) {
      const missing = hold.company.find(({ uid }) => this.runtime.cluster.seatOf(uid) === undefined);
      if (missing) this.refuse(hold, `${missing.name}, which goes with this pod, has no node`);
    }
    const view = this.view();
    for (const hold of holds) if (this.holds.get(hold.pod.uid) === hold) this.advance(hold, view);
  }

  private advance(hold: Hold, view: View): void {
    const pod = this.current(hold);
    const release = releaseOf(pod, view);
    const late = hold.company.find(({ uid }) => !this.hasArrived(uid));
    if (late) {
      if (view.now > hold.since + QUIET_MS && heldNodeOf(pod) === undefined) {
        this.publish(hold, 'Gathering', `has node ${hold.node}, and is waiting for ${late.name} to get one too`);
      }
    } else if (release.kind === 'wait')
      this.publish(hold, 'Reserved', `has room on node ${hold.node}, and is ${release.reason}`);
    else if (hold.company.every(({ uid }) => this.isSecured(uid, view))) this.release(hold, release.annotations);
  }

  private hasArrived(uid: string): boolean {
    const stage = this.flights.get(uid)?.stage;
    // A seat without a flight is a bound pod's, or a published hold's.
    return stage === undefined
      ? this.runtime.cluster.seatOf(uid) !== undefined
      : stage === 'held' || stage === 'binding';
  }

  /** A companion that stays held must have its room on record first, or a restart would give it away. */
  private isSecured(uid: string, view: View): boolean {
    const pod = view.cluster.pods.get(uid);
    if (!pod || pod.nodeName !== undefined || releaseOf(pod, view).kind === 'bind') return true;
    // A record outlasts a refused hold until its removal is seen, so it does not show that the room is still good.
    const node = heldNodeOf(pod);
    return node !== undefined && node === view.seatOf(pod) && seatFault(pod, node, view) === undefined;
  }

  private publish(hold: Hold, reason: 'Gathering' | 'Reserved', words: string): void {
    const pod = this.current(hold);
    const message = `The pod ${words}`;
    const known = pod.conditions[HELD];
    if (hold.writing || (known?.met && known.message === message)) return;
    const conditions = [condition(HELD, true, reason, message, this.runtime.now())];
    const annotations = reason === 'Reserved' ? record('held', { node: hold.node }) : undefined;
    hold.writing = true;
    void this.write({ kind: 'mark', target: pod, conditions, annotations }).then(() => (hold.writing = false));
  }

  private release(hold: Hold, annotations: Labels): void {
    if (this.holds.get(hold.pod.uid) !== hold) return;
    this.holds.delete(hold.pod.uid);
    this.flights.set({ pod: hold.pod, node: hold.node, stage: 'binding' });
    hold.resolve(annotations);
  }

  private refuse(hold: Hold, reason: string): void {
    const pod = this.runtime.cluster.pods.get(hold.pod.uid);
    if (this.drop(hold, reason) && pod?.conditions[HELD]?.met) void this.write(unhold(pod, this.runtime.now()));
  }

  /** Ends the call. What was published stays, and keeps the room. */
  private drop(hold: Hold, reason: string): boolean {
    if (this.holds.get(hold.pod.uid) !== hold) return false;
    this.holds.delete(hold.pod.uid);
    this.flights.drop(hold.pod.uid);
    hold.reject(new Refusal(reason));
    return true;
  }

  private current({ pod }: Hold): Pod {
    return this.runtime.cluster.pods.get(pod.uid) ?? pod;
  }

  private async write(mark: Mark): Promise<void> {
    try {
      await this.executor.perform([mark]);
    } catch (error) {
      if (!isOutdated(error))
        this.runtime.log.warn({ pod: keyOf(mark.target), error: messageOf(error) }, 'cannot publish a hold');
    }
    this.touched.add(mark.target.uid);
    this.ticker.poke(20);
  }
}
