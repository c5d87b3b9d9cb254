import { RECONCILE } from '../api/timing.js';
import type { Runtime } from './runtime.js';

/** Returns a test for whether a slot was taken just now. */
export function watchTurnover(runtime: Runtime): () => boolean {
  let busyUntil = 0;
  runtime.cluster.subscribe((change) => {
    if (change.kind !== 'pod' || !change.pod.takesSlot || !change.before) return;
    if (change.pod.nodeName !== change.before.nodeName) busyUntil = runtime.now() + RECONCILE.busyMs;
  });
  return () => runtime.now() < busyUntil;
}
