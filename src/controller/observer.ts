// Metrics that follow from the state of the cluster.
import { PARTNER_FAILED } from '../api/keys.js';
import { isAlive, isWaiting, type Pod } from '../cache/pod.js';
import { slotsTaken } from '../plugins/gpu/slots.js';
import { isClient, PAIR_STATES, pairStateOf } from '../plugins/pair/state.js';
import { isConfigured } from '../plugins/tasks/run-after-ready.js';
import { runOnceObstacle } from '../plugins/tasks/run-once.js';
import { viewOf } from '../framework/view.js';
import type { Runtime } from './runtime.js';

export function observeCluster(runtime: Runtime): void {
  runtime.metrics.onScrape(() => {
    sample(runtime);
  });
  const liveClients = new Set<string>();
  runtime.cluster.subscribe((change) => {
    if (change.kind !== 'pod' || !isClient(change.pod)) return;
    const client = runtime.cluster.pods.get(change.pod.uid);
    if (client && isAlive(client)) liveClients.add(client.uid);
    // Every replica sees the end, and only one may count it.
    else if (liveClients.delete(change.pod.uid) && runtime.isLeader())
      runtime.metrics.pairOutcomes.inc({ outcome: outcomeOf(client) });
  });
}

function outcomeOf(client: Pod | undefined): string {
  if (!client || (client.deletesAt !== undefined && !client.conditions[PARTNER_FAILED]?.met)) return 'deleted';
  return client.phase === 'Succeeded' ? 'succeeded' : 'failed';
}

function sample(runtime: Runtime): void {
  const { cluster, config, metrics } = runtime;
  const view = viewOf(cluster, config, runtime.now());
  let [used, free] = [0, 0];
  for (const site of cluster.gpuSites) {
    const taken = slotsTaken(site, view);
    used += Number.isFinite(taken) ? taken : site.node.slots;
    free += Math.max(0, site.node.slots - taken);
  }
  metrics.gpuSlots.set({ state: 'used' }, used);
  metrics.gpuSlots.set({ state: 'free' }, free);
  const queue = cluster.waiting.items.filter((pod) => pod.gpuJob && view.seatOf(pod) === undefined);
  metrics.gpuQueueLength.set(queue.length);
  metrics.gpuQueueOldest.set(queue.reduce((oldest, { created }) => Math.max(oldest, view.now - created), 0) / 1000);

  for (const state of PAIR_STATES) metrics.pairs.set({ state }, 0);
  for (const kind of ['run-once', 'run-after-ready']) metrics.tasksWaiting.set({ kind }, 0);
  for (const pod of cluster.pods.values()) {
    const state = isClient(pod) ? pairStateOf(pod, cluster) : 'ended';
    if (state !== 'ended') metrics.pairs.inc({ state });
    if (pod.intent.runOnce && isWaiting(pod) && runOnceObstacle(pod, view))
      metrics.tasksWaiting.inc({ kind: 'run-once' });
    if (pod.intent.runAfterReady && isAlive(pod) && !isConfigured(pod))
      metrics.tasksWaiting.inc({ kind: 'run-after-ready' });
  }
}
