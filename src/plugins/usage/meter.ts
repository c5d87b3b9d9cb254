// When each GPU pod waited and ran. A deleted pod is remembered here until its use is on record, which is all that a
// crash can lose. The use of a pod that is still running follows from the pod.
import { USAGE } from '../../api/timing.js';
import { isFinished, type Pod } from '../../cache/pod.js';

/** A pod waits from `since` to `boundAt`, and holds its GPUs from then to `end`. Infinity stands for "not yet". */
export interface Stay {
  readonly namespace: string;
  readonly gpus: number;
  readonly since: number;
  readonly boundAt: number;
  end: number;
  /** The end of a terminating pod's grace period. One that is stuck beyond it, as on a lost node, is charged no further. */
  readonly deletesAt?: number | undefined;
}

/** A replica that has stopped leading no longer empties its meter. */
const MOST_ENDED = 50_000;

/** An index of the pods. It has no clock, so `look` dates the ends that have come since the last look. */
export class Meter {
  private readonly live = new Map<string, Stay>();
  private readonly ended = new Map<string, Stay>();
  private lookedAt = -Infinity;

  add(pod: Pod): void {
    const { uid, namespace, gpus, ours, created, boundAt = Infinity, deletesAt, startedAt, ranMs } = pod;
    const since = ours ? Math.min(created, boundAt) : boundAt;
    if (!pod.takesSlot || since === Infinity) return;
    const stay = { namespace, gpus, since, boundAt, end: Infinity, deletesAt };
    if (!isFinished(pod)) {
      this.ended.delete(uid);
      this.live.set(uid, stay);
    } else if (startedAt !== undefined && ranMs !== undefined && !this.ended.has(uid)) {
      // It ended while this process was not looking, and says when.
      this.end(uid, { ...stay, end: startedAt + ranMs });
    }
  }

  delete({ uid }: Pod): void {
    const stay = this.live.get(uid);
    this.live.delete(uid);
    if (stay) this.end(uid, stay);
  }

  /** Forgets the pods that had ended by `counted`. */
  look(now: number, counted: number): void {
    // A leader looks at least this often. After a longer gap nobody knows when the pod ended, and it is not charged.
    const end = Math.min(now, this.lookedAt + USAGE.recordMs);
    this.lookedAt = now;
    for (const [uid, stay] of this.ended) {
      if (stay.end === Infinity) stay.end = end;
      if (stay.end <= Math.max(counted, stay.since)) this.ended.delete(uid);
    }
  }

  /** How long the record may be left as it is. */
  get restMs(): number {
    if (this.ended.size > 0) return USAGE.afterEndMs;
    return this.live.size > 0 ? USAGE.recordMs : Infinity;
  }

  stays(): Stay[] {
    return [...this.live.values(), ...this.ended.values()];
  }

  private end(uid: string, stay: Stay): void {
    if (this.ended.size < MOST_ENDED) this.ended.set(uid, stay);
  }
}
