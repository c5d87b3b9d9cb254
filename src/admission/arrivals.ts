import { WEBHOOK } from '../api/timing.js';
import type { Cluster } from '../cache/cluster.js';

/**
 * Counts the pods that take a slot and were admitted, until the watch shows them. In a burst that is most of the
 * queue. A pod has no UID at admission, so each new pod in the watch is taken to be the one admitted first.
 */
export class Arrivals {
  private readonly admitted: number[] = [];

  constructor(cluster: Cluster) {
    cluster.subscribe((change) => {
      if (change.kind !== 'pod' || change.before?.takesSlot) return;
      if (change.pod.ours && change.pod.takesSlot) this.admitted.shift();
    });
  }

  expect(now: number): void {
    this.admitted.push(now);
  }

  unseen(now: number): number {
    while ((this.admitted[0] ?? now) < now - WEBHOOK.unseenPodMs) this.admitted.shift();
    return this.admitted.length;
  }
}
