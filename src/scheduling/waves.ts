// Writes that reach the API server together cost it, etcd and Berth less CPU time than the same writes one by one.
// So in a backlog, which waits for that CPU time, bind calls are gathered for a moment and go on as one wave.
import { WAVE } from '../api/timing.js';

export class Waves {
  private gathered: (() => void)[] = [];
  private timer: NodeJS.Timeout | undefined;
  private lastCallAt = -Infinity;

  /** Resolves when the call should go on. `backlog` is the number of pods that kube-scheduler has yet to bind. */
  async join(backlog: number): Promise<void> {
    const [previous, now] = [this.lastCallAt, performance.now()];
    this.lastCallAt = now;
    const ms = Math.min(backlog * WAVE.msPerPod, WAVE.longestMs);
    // If calls are further apart than a wave lasts, this one would wait alone.
    if (backlog < WAVE.leastBacklog || now > previous + ms) return;
    this.timer ??= setTimeout(this.release.bind(this), ms);
    await new Promise<void>((resolve) => {
      if (this.gathered.push(resolve) === WAVE.mostCalls) this.release();
    });
  }

  private release(): void {
    clearTimeout(this.timer);
    for (const resolve of this.gathered) resolve();
    [this.gathered, this.timer] = [[], undefined];
  }
}
