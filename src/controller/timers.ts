import { setTimeout as sleep } from 'node:timers/promises';
import { errorFields } from '../api/failures.js';
import { BACKGROUND, LONGEST_TIMER_MS } from '../api/timing.js';
import type { Work } from '../framework/work.js';
import type { Log } from '../telemetry/log.js';

/** The process's timer queue. Each key has at most one task. */
export class Timers {
  private readonly pending = new Map<string, NodeJS.Timeout>();

  constructor(
    private readonly log: Log,
    private readonly signal: AbortSignal,
  ) {}

  has(key: string): boolean {
    return this.pending.has(key);
  }

  set(key: string, delayMs: number, task: () => void | Promise<void>): void {
    this.clear(key);
    const run = async (): Promise<void> => {
      this.pending.delete(key);
      try {
        if (!this.signal.aborted) await task();
      } catch (error) {
        this.log.error({ task: key, ...errorFields(error) }, 'a task failed');
      }
    };
    this.pending.set(
      key,
      setTimeout(() => void run(), Math.min(Math.max(0, Math.ceil(delayMs)), LONGEST_TIMER_MS)).unref(),
    );
  }

  clear(key: string): void {
    clearTimeout(this.pending.get(key));
    this.pending.delete(key);
  }
}

export type RunInSlices = <T>(work: Work<T>) => Promise<T>;

/** Background work that runs soon after it is asked for. Requests merge, and passes never overlap. */
export class Pass {
  private due = Infinity;
  private restUntil = 0;
  private running = false;
  /** The time that this pass has worked, and how much of that it has not rested for yet. */
  private busy = { total: 0, unrested: 0 };

  constructor(
    private readonly name: string,
    private readonly pass: (inSlices: RunInSlices) => Promise<void>,
    private readonly timers: Timers,
    private readonly leastRestMs = 0,
  ) {}

  /** Asks for a pass within this time. A pass clears every earlier request, so it must repeat those that are not due yet. */
  request(afterMs = 0): void {
    const due = Math.max(performance.now() + afterMs, this.restUntil);
    if (due >= this.due) return;
    this.due = due;
    if (!this.running) this.arm();
  }

  private arm(): void {
    this.timers.set(this.name, Math.max(this.due, this.restUntil) - performance.now(), () => this.run());
  }

  private async run(): Promise<void> {
    [this.due, this.running, this.busy] = [Infinity, true, { total: 0, unrested: 0 }];
    try {
      await this.pass((work) => this.inSlices(work));
    } catch (error) {
      this.request(BACKGROUND.retryMs);
      throw error;
    } finally {
      this.restUntil =
        performance.now() +
        Math.max(this.leastRestMs, Math.min(this.busy.total * BACKGROUND.restFactor, BACKGROUND.longestRestMs));
      this.running = false;
      if (this.due !== Infinity) this.arm();
    }
  }

  private async inSlices<T>(work: Work<T>): Promise<T> {
    const { busy } = this;
    for (;;) {
      if (busy.unrested >= BACKGROUND.sliceMs) {
        await sleep(BACKGROUND.sliceMs, undefined, { ref: false });
        busy.unrested = 0;
      }
      const started = performance.now();
      let step = work.next();
      while (!step.done && performance.now() - started + busy.unrested < BACKGROUND.sliceMs) step = work.next();
      const spent = performance.now() - started;
      busy.total += spent;
      busy.unrested += spent;
      if (step.done) return step.value;
    }
  }
}
