// When many slots come free at once, so do many groups. If all their gates were lifted together, they would share the
// API server's time, and each would start only when the last does. So they take turns.
import { HELD } from '../api/keys.js';
import { LONG_BACKLOG, STARTING_AT_ONCE } from '../api/timing.js';
import { backlogOf } from '../cache/backlog.js';
import { isUnschedulable, type Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import type { Plan } from './state.js';

export class Turns {
  private readonly waiting = new Map<Plan, Map<string, Pod>>();
  private readonly begun = new WeakSet<Plan>();
  /** The UIDs of the pods whose gate was lifted here, and that are on their way to a Binding with nothing to wait for. */
  private readonly starting = new Set<string>();

  constructor(
    private readonly runtime: Pick<Runtime, 'cluster'>,
    private readonly ungate: (pod: Pod) => void,
  ) {
    runtime.cluster.subscribe((change) => {
      if (change.kind !== 'pod' || !this.starting.has(change.pod.uid)) return;
      if (isUnschedulable(change.pod) || change.pod.conditions[HELD]?.met) this.done(change.pod);
    });
  }

  /** Lifts the pod's gate, now or when the groups before its own are bound or held up. */
  request(pod: Pod, plan: Plan | undefined): void {
    if (!plan || plan.members.length === 1) this.ungate(pod);
    else if (this.begun.has(plan)) this.start(pod);
    else {
      this.waiting.set(plan, (this.waiting.get(plan) ?? new Map<string, Pod>()).set(pod.uid, pod));
      this.advance();
    }
  }

  /** The pod is bound, is held up, or has lost its node. */
  done({ uid }: Pod): void {
    // It may have had several plans.
    for (const pods of this.waiting.values()) pods.delete(uid);
    if (this.starting.delete(uid)) this.advance();
  }

  private advance(): void {
    // Behind a long backlog of other pods, each turn would take a round through all of it.
    const takeTurns = backlogOf(this.runtime.cluster) <= this.starting.size + LONG_BACKLOG;
    for (const [plan, pods] of this.waiting) {
      if (takeTurns && this.starting.size >= STARTING_AT_ONCE) return;
      this.waiting.delete(plan);
      this.begun.add(plan);
      for (const pod of pods.values()) this.start(pod);
    }
  }

  private start(pod: Pod): void {
    // Volumes and devices can take minutes to be made ready, which no condition of the pod shows.
    if (pod.volumeClaims.length + pod.resourceClaims.length === 0) this.starting.add(pod.uid);
    this.ungate(pod);
  }
}
