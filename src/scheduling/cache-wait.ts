import { CATCH_UP_MS } from '../api/timing.js';
import type { Cluster } from '../cache/cluster.js';

/** Lets a call wait a moment for Berth's own watch, which kube-scheduler can be ahead of. */
export class CacheWait {
  private readonly watchers = new Set<() => void>();

  constructor(cluster: Cluster) {
    cluster.subscribe(() => {
      for (const watcher of this.watchers) watcher();
    });
  }

  /** Resolves when a change makes the condition true, or else after a moment. */
  async until(condition: () => boolean, ms = CATCH_UP_MS): Promise<void> {
    if (condition()) return;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        this.watchers.delete(watcher);
        clearTimeout(timer);
        resolve();
      };
      const watcher = (): void => {
        if (condition()) done();
      };
      const timer = setTimeout(done, ms);
      this.watchers.add(watcher);
    });
  }
}
