import { expect } from '@jest/globals';
import { hasEnded, type Cluster, type LivePod } from './harness.js';

/**
 * Fails the test if a node ever has two pods. `check` sees all that hold a node, after each Binding. Returns the pods
 * in the order in which they were bound.
 */
export function observeSlots(c: Cluster, check: (holders: LivePod[]) => void = () => undefined): LivePod[] {
  const holders = new Map<string, LivePod>();
  const order: LivePod[] = [];
  c.onPod((seen, change, before) => {
    if (change === 'deleted' || hasEnded(seen)) holders.delete(seen.metadata.uid);
    else if (seen.spec.nodeName && !before?.spec.nodeName) {
      expect([...holders.values()].map(({ spec }) => spec.nodeName)).not.toContain(seen.spec.nodeName);
      holders.set(seen.metadata.uid, seen);
      order.push(seen);
      check([...holders.values()]);
    }
  });
  return order;
}
