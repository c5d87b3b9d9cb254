import type { Runtime } from './runtime.js';

const BUSY_MS = 1000;

/** Returns a test for whether a slot was taken just now. Writes that only serve a queue at rest then give way to placement. */
export function watchTurnover(runtime: Runtime): () => boolean {
  let busyUntil = 0;
  runtime.cluster.subscribe((change) => {
    if (change.kind !== 'pod' || !change.pod.takesSlot || !change.before) return;
    if (change.pod.nodeName !== change.before.nodeName) busyUntil = runtime.now() + BUSY_MS;
  });
  return () => runtime.now() < busyUntil;
}
