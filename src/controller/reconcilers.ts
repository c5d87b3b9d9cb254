import { errorFields } from '../api/failures.js';
import { RECONCILE } from '../api/timing.js';
import type { Change } from '../cache/cluster.js';
import type { Reconciler } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { clusterReconcilersOf, reconcilersOf } from '../planner/parts.js';
import { viewOf } from '../planner/view.js';
import { isOutdated, type Executor } from './executor.js';
import { mayReconcile, type Runtime } from './runtime.js';
import { Pass, type RunInSlices } from './timers.js';
import { WorkQueue } from './work-queue.js';

/** Runs the plugins' reconcilers while this replica leads and its view is fresh. */
export class Reconcilers {
  private readonly all: readonly Reconciler[];
  private readonly sweeper: Pass;
  private readonly whole: Pass;
  private readonly queue: WorkQueue;
  private sweptAt = -Infinity;
  private activeSince: number | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly executor: Executor,
  ) {
    this.all = reconcilersOf(runtime.plugins);
    this.sweeper = new Pass('reconcilers', (inSlices) => inSlices(this.sweep()), runtime.timers);
    this.whole = new Pass('reconcile-all', (inSlices) => this.reconcileAll(inSlices), runtime.timers, RECONCILE.restMs);
    this.queue = new WorkQueue(runtime.timers, (key, error) => {
      runtime.log[isOutdated(error) ? 'debug' : 'warn']({ key, ...errorFields(error) }, 'reconcile failed');
    });
    runtime.cluster.subscribe((change) => {
      if (!this.isActive()) return;
      this.enqueue(change);
      this.whole.request();
    });
  }

  /** Call often. It makes up for whatever was passed over while this replica could not act. */
  tick(): void {
    if (!this.isActive() || performance.now() < this.sweptAt + RECONCILE.sweepMs) return;
    this.sweptAt = performance.now();
    this.sweeper.request();
    this.whole.request();
  }

  private async reconcileAll(inSlices: RunInSlices): Promise<void> {
    const { runtime } = this;
    for (const reconciler of clusterReconcilersOf(runtime.plugins)) {
      if (!this.isActive()) return;
      const view = viewOf(runtime, runtime.now());
      const { actions, recheckAt } = await inSlices(reconciler.reconcileAll(view, (this.activeSince ??= view.now)));
      if (recheckAt !== undefined) this.whole.request(recheckAt - runtime.now());
      // An outdated write means that an object has changed, and that change asks for the next run.
      await this.executor
        .perform(actions, () => this.isActive())
        .catch((error: unknown) => {
          if (!isOutdated(error)) throw error;
        });
    }
  }

  private *sweep(): Work<void> {
    for (const change of this.runtime.cluster.everything()) {
      this.enqueue(change);
      yield;
    }
  }

  private isActive(): boolean {
    const active = mayReconcile(this.runtime);
    if (!active) [this.sweptAt, this.activeSince] = [-Infinity, undefined];
    return active;
  }

  private enqueue(change: Change): void {
    for (const reconciler of this.all) {
      for (const key of reconciler.keys(change, this.runtime.cluster)) {
        this.queue.add(`${reconciler.name}/${key}`, () => this.reconcile(reconciler, key));
      }
    }
  }

  private reconcile(reconciler: Reconciler, key: string): Promise<number | undefined> | undefined {
    if (!this.isActive()) return undefined;
    const { runtime } = this;
    const { actions, recheckAt } = reconciler.reconcile(key, viewOf(runtime, runtime.now()));
    if (actions.length === 0 && recheckAt === undefined) return undefined;
    return this.executor
      .perform(actions, () => this.isActive())
      .then(() => (recheckAt === undefined ? undefined : Math.max(1, recheckAt - runtime.now())));
  }
}
