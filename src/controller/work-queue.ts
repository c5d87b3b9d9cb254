import { BACKGROUND, RECONCILE } from '../api/timing.js';
import type { Timers } from './timers.js';

const WORKERS = 32;

/** Resolves to the delay after which the task wants to run again, if it does. No promise means that it had nothing to do. */
type Task = () => Promise<number | undefined> | undefined;

/** Runs each key when asked, never twice at once, and again with backoff after a failure. */
export class WorkQueue {
  private readonly ready = new Map<string, Task>();
  private readonly running = new Map<string, { again?: Task }>();
  private readonly failures = new Map<string, number>();
  private scheduled = false;

  constructor(
    private readonly timers: Timers,
    private readonly failed: (key: string, error: unknown) => void,
  ) {}

  add(key: string, work: Task): void {
    const turn = this.running.get(key);
    if (turn) turn.again = work;
    else this.ready.set(key, work);
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled || this.ready.size === 0 || this.running.size >= WORKERS) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      // In slices, so that kube-scheduler's calls are answered during a sweep.
      const end = performance.now() + BACKGROUND.sliceMs;
      for (const [key, work] of this.ready) {
        if (this.running.size >= WORKERS || performance.now() > end) break;
        this.ready.delete(key);
        void this.run(key, work);
      }
      this.schedule();
    });
  }

  private async run(key: string, work: Task): Promise<void> {
    this.timers.clear(key);
    const turn: { again?: Task } = {};
    let delay: number | undefined;
    try {
      const pending = work();
      if (pending) {
        this.running.set(key, turn);
        delay = await pending;
      }
      this.failures.delete(key);
    } catch (error) {
      const failures = this.failures.get(key) ?? 0;
      this.failures.set(key, failures + 1);
      delay = Math.min(RECONCILE.firstRetryMs * 2 ** failures, RECONCILE.longestRetryMs);
      this.failed(key, error);
    }
    this.running.delete(key);
    if (turn.again) this.ready.set(key, turn.again);
    else if (delay !== undefined) {
      this.timers.set(key, delay, () => {
        this.add(key, work);
      });
    }
    this.schedule();
  }
}
