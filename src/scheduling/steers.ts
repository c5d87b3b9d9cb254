import { randomUUID } from 'node:crypto';
import { isOutdated } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { messageOf } from '../api/errors.js';
import { isQueueGated, isWaiting, type Pod } from '../cache/pod.js';
import { record } from '../api/records.js';
import { keyOf, pathOf } from '../api/refs.js';
import { isParked, type Attempts } from './attempts.js';
import type { Target } from './survey.js';

/** A nomination can be lost to a rejection that was already under way, or come before kube-scheduler sees the room. */
const RETRY_DELAYS_MS = [0, 20, 150, 600];
/** A plain retry may first have to wait out a second of backoff. */
const GENTLE_PATIENCE_MS = 1500;
/** kube-scheduler clears a nomination that it refuses, so silence mostly means that it is busy or down. */
export const SILENCE_FACTOR = 6;

interface Steer {
  readonly node: string;
  tries: number;
  notBefore: number;
  writing: boolean;
  unreachableSince?: number;
  sent?: { readonly nonce: string; readonly at: number; readonly nominated: boolean } | undefined;
}

export interface SteerEvents {
  lapsed(pod: Pod, node: string): void;
  /** Asks for another call of `follow` in this many milliseconds. */
  again(afterMs: number): void;
}

/** Changes an annotation, which has kube-scheduler try the pod again. `nominate` names a node to try first, or none. */
export async function wake(pod: Pod, nominate: string | null | undefined, { api }: Runtime): Promise<string> {
  const nonce = randomUUID();
  const metadata = {
    resourceVersion: pod.version,
    annotations: record('wake', { nonce, node: nominate ?? undefined }),
  };
  await api.patch(pathOf(pod, 'status'), { metadata, status: { nominatedNodeName: nominate } });
  return nonce;
}

/** Brings pods to the nodes that are meant for them. Berth hears nothing when a built-in filter refuses, so each has a deadline. */
export class Steers {
  private steers = new Map<string, Steer>();

  constructor(
    private readonly runtime: Runtime,
    private readonly attempts: Attempts,
    private readonly events: SteerEvents,
  ) {}

  get size(): number {
    return this.steers.size;
  }

  has(uid: string): boolean {
    return this.steers.has(uid);
  }

  /** Takes the next step for each target, and forgets all other pods. */
  follow(targets: readonly Target[], delayOf: (pod: Pod) => number): void {
    const current = new Map<string, Steer>();
    for (const target of targets) {
      const { pod, node } = target;
      const known = this.steers.get(pod.uid);
      const steer =
        known?.node === node ? known : { node, tries: 0, notBefore: this.runtime.now() + delayOf(pod), writing: false };
      if (this.step(target, steer)) current.set(pod.uid, steer);
    }
    this.steers = current;
  }

  private step(target: Target, steer: Steer): boolean {
    const now = this.runtime.now();
    if (steer.writing || isQueueGated(target.pod)) return true;
    const { offerTimeout } = this.runtime.config.placement;
    if (!isParked(target.pod)) {
      // No write would wake it. If it does fit now, kube-scheduler brings it by itself.
      const deadline = (steer.unreachableSince ??= now) + offerTimeout;
      if (now >= deadline) return this.lapse(target);
      this.events.again(deadline - now);
      return true;
    }
    if (steer.sent) {
      const patience = !steer.sent.nominated
        ? GENTLE_PATIENCE_MS
        : offerTimeout * (target.pod.mayPreempt ? SILENCE_FACTOR : 1);
      const silent = now >= steer.sent.at + patience;
      if (!silent && !this.wasRefused(target.pod, steer.sent)) {
        this.events.again(steer.sent.at + patience - now);
        return true;
      }
      const delay = silent && steer.sent.nominated ? undefined : RETRY_DELAYS_MS[steer.tries];
      if (delay === undefined) return this.lapse(target);
      steer.sent = undefined;
      steer.notBefore = now + delay;
    }
    if (now < steer.notBefore) this.events.again(steer.notBefore - now);
    else void this.send(target, steer);
    return true;
  }

  private lapse({ pod, node }: Target): false {
    this.runtime.metrics.steers.inc({ result: 'lapsed' });
    this.events.lapsed(pod, node);
    return false;
  }

  private wasRefused(pod: Pod, sent: NonNullable<Steer['sent']>): boolean {
    if (!sent.nominated) return this.attempts.rejectedAt(pod) > sent.at;
    return pod.records.wake?.nonce === sent.nonce && pod.nominatedNode === undefined;
  }

  private async send({ pod, node, gently }: Target, steer: Steer): Promise<void> {
    // A nomination on a pod that can preempt may be kube-scheduler's own, for which it has killed pods. It stays.
    const free = pod.nominatedNode === undefined || pod.nominatedNode === node || !pod.mayPreempt;
    const nominated = free && (!gently || steer.tries > 0);
    steer.writing = true;
    try {
      const at = this.runtime.now();
      steer.sent = { nonce: await wake(pod, nominated ? node : undefined, this.runtime), at, nominated };
      steer.tries++;
      this.runtime.metrics.steers.inc({ result: 'sent' });
    } catch (error) {
      const outdated = isOutdated(error);
      const current = this.runtime.cluster.pods.get(pod.uid);
      // The watch brings the newer pod, and with it another step.
      steer.notBefore = this.runtime.now() + (!outdated ? 500 : current === pod && isWaiting(current) ? 10 : 0);
      if (!outdated) this.runtime.log.warn({ pod: keyOf(pod), error: messageOf(error) }, 'cannot wake a pod');
    }
    steer.writing = false;
    this.events.again(0);
  }
}
