const WORKERS = 16;
const BATCH_MS = 10;

/** Resolves to the time in which the key wants another turn, if it does. Undefined means that there was nothing to do. */
export type Work = () => Promise<number | undefined> | undefined;

/** Runs each key when asked, never twice at once, and again with backoff after a failure. */
export class WorkQueue {
  private readonly ready = new Map<string, Work>();
  private readonly running = new Map<string, { again: boolean }>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly failures = new Map<string, number>();
  private scheduled = false;

  constructor(private readonly failed: (key: string, error: unknown) => void) {}

  add(key: string, work: Work): void {
    const turn = this.running.get(key);
    if (turn) turn.again = true;
    else this.ready.set(key, work);
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled || this.ready.size === 0 || this.running.size >= WORKERS) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      // In slices, so that kube-scheduler's calls are answered during a sweep.
      const end = performance.now() + BATCH_MS;
      for (const [key, work] of this.ready) {
        if (this.running.size >= WORKERS || performance.now() > end) break;
        this.ready.delete(key);
        void this.run(key, work);
      }
      this.schedule();
    });
  }

  private async run(key: string, work: Work): Promise<void> {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
    const turn = { again: false };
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
      delay = Math.min(50 * 2 ** failures, 5000);
      this.failed(key, error);
    }
    this.running.delete(key);
    if (turn.again) this.ready.set(key, work);
    else if (delay !== undefined) {
      // setTimeout fires at once when given more than 24 days.
      this.timers.set(
        key,
        setTimeout(
          () => {
            this.add(key, work);
          },
          Math.min(delay, 3_600_000),
        ).unref(),
      );
    }
    this.schedule();
  }
}
