import { messageOf } from '../api/errors.js';
import type { Runtime } from './runtime.js';

/** A pass is followed by a rest this many times as long, so that it can take only a share of the process. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 2000;

/** Runs a pass soon after it is asked for. Requests merge, and passes never overlap. */
export class Ticker {
  private timer: NodeJS.Timeout | undefined;
  private due = Infinity;
  private restUntil = 0;
  private running = false;

  constructor(
    private readonly name: string,
    private readonly pass: () => void | Promise<void>,
    private readonly runtime: Pick<Runtime, 'log' | 'signal'>,
    private readonly leastRestMs = 0,
  ) {}

  /** A pass forgets all requests made before it, so it must ask again for the later ones that it still wants. */
  poke(afterMs = 0): void {
    const due = Math.max(performance.now() + afterMs, this.restUntil);
    if (due >= this.due) return;
    this.due = due;
    if (!this.running) this.arm();
  }

  private arm(): void {
    clearTimeout(this.timer);
    const delay = Math.max(this.due, this.restUntil) - performance.now();
    this.timer = setTimeout(() => void this.run(), Math.max(0, Math.ceil(delay))).unref();
  }

  private async run(): Promise<void> {
    if (this.runtime.signal.aborted) return;
    this.due = Infinity;
    this.running = true;
    const started = performance.now();
    let busy = 0;
    try {
      const rest = this.pass();
      busy = performance.now() - started;
      await rest;
    } catch (error) {
      this.runtime.log.error({ pass: this.name, error: messageOf(error) }, 'pass failed');
      this.poke(1000);
    }
    this.restUntil = performance.now() + Math.max(this.leastRestMs, Math.min(busy * REST_FACTOR, LONGEST_REST_MS));
    this.running = false;
    if (this.due !== Infinity) this.arm();
  }
}
