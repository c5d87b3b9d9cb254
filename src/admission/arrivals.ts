import type { Cluster } from '../cache/cluster.js';

/** A pod that has not appeared by then was refused after the webhook had seen it. */
const EXPIRY_MS = 5000;

/**
 * Counts the pods that take a slot and were admitted, until the watch shows them. In a burst that is most of the
 * queue. A pod has no UID at admission, so any new one is taken for the oldest.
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
    while ((this.admitted[0] ?? now) < now - EXPIRY_MS) this.admitted.shift();
    return this.admitted.length;
  }
}
