// When many slots come free at once, so do many groups. If all their gates were lifted together, they would share the
// API server's time, and each would start only when the last does. So they take turns.
import { STARTING_AT_ONCE, TURN_MS } from '../api/timing.js';
import type { Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import type { Plan } from './state.js';

interface Turn {
  readonly pods: Map<string, Pod>;
  readonly due: number;
}

export class Turns {
  private readonly waiting = new Map<Plan, Turn>();
  private readonly begun = new WeakSet<Plan>();
  /** The pods whose gate was lifted here and that are not bound yet, each with the time at which it stops counting. */
  private readonly starting = new Map<string, number>();

  constructor(
    private readonly runtime: Pick<Runtime, 'now' | 'timers'>,
    private readonly ungate: (pod: Pod) => void,
  ) {}

  /** Lifts the pod's gate, now or within TURN_MS. */
  request(pod: Pod, plan: Plan | undefined): void {
    if (!plan || plan.members.length === 1) this.ungate(pod);
    else if (this.begun.has(plan)) this.start(pod);
    else {
      const turn = this.waiting.get(plan) ?? { pods: new Map<string, Pod>(), due: this.runtime.now() + TURN_MS };
      this.waiting.set(plan, turn);
      turn.pods.set(pod.uid, pod);
      this.advance();
    }
  }

  /** The pod is bound, or has lost its node. */
  done({ uid }: Pod): void {
    // It may have had several plans.
    for (const { pods } of this.waiting.values()) pods.delete(uid);
    if (this.starting.delete(uid)) this.advance();
  }

  private advance(): void {
    const now = this.runtime.now();
    for (const [uid, until] of this.starting) if (now >= until) this.starting.delete(uid);
    for (const [plan, { pods, due }] of this.waiting) {
      if (this.starting.size >= STARTING_AT_ONCE && now < due) {
        this.runtime.timers.set('turns', due - now, this.advance.bind(this));
        return;
      }
      this.waiting.delete(plan);
      this.begun.add(plan);
      for (const pod of pods.values()) this.start(pod);
    }
  }

  private start(pod: Pod): void {
    this.starting.set(pod.uid, this.runtime.now() + TURN_MS);
    this.ungate(pod);
  }
}
