// There is no unbind. So an admission policy that refuses one member must be found out before any is bound.
import pLimit, { type LimitFunction } from 'p-limit';
import type { Assignment } from '../cache/cluster.js';
import type { Api } from '../kube/api.js';
import { failureOf, postBinding } from './binding.js';
import { whilePassing } from './repeat.js';
import type { Event, Plan } from './state.js';

const AT_ONCE = 16;

interface Trial {
  readonly begun: Set<string>;
  readonly inTurn: LimitFunction;
  running: number;
}

export class DryRuns {
  private readonly trials = new WeakMap<Plan, Trial>();

  /** `ended` is told of the first failure, or that all which were begun have passed. */
  constructor(
    private readonly api: Pick<Api, 'create'>,
    private readonly ended: (plan: Plan, failure?: Event) => void,
  ) {}

  /** Tries each of these Bindings that has not been tried for the plan. True if all have passed. */
  check(plan: Plan, assignments: readonly Assignment[]): boolean {
    const trial = this.trials.get(plan) ?? { begun: new Set<string>(), running: 0, inTurn: pLimit(AT_ONCE) };
    this.trials.set(plan, trial);
    for (const assignment of assignments) {
      const key = `${assignment.pod.uid} ${assignment.node}`;
      if (trial.begun.has(key)) continue;
      trial.begun.add(key);
      trial.running++;
      void trial.inTurn(() => this.run(plan, trial, assignment));
    }
    return trial.running === 0;
  }

  private async run(plan: Plan, trial: Trial, { pod, node }: Assignment): Promise<void> {
    const isCurrent = (): boolean => this.trials.get(plan) === trial;
    try {
      if (isCurrent()) await whilePassing(isCurrent)(() => postBinding({ ...pod, node }, this.api, { dryRun: true }));
    } catch (error) {
      if (!isCurrent()) return;
      this.trials.delete(plan);
      this.ended(plan, failureOf(error, `the Binding of ${pod.name}`));
    }
    if (--trial.running === 0 && isCurrent()) this.ended(plan);
  }
}
