import { isMassNodeLoss, lostNodeCount } from '../lifecycle/node-loss.js';
import { viewOf } from '../planner/view.js';
import type { Runtime } from './runtime.js';

/** Records the metrics that follow from the state of the cluster. */
export function observeCluster(runtime: Runtime): void {
  const { cluster, metrics } = runtime;
  const all = runtime.plugins.flatMap((plugin) => plugin.metrics ?? []);
  metrics.onScrape(() => {
    metrics.lostNodes.set(lostNodeCount(cluster));
    metrics.massNodeLoss.set(Number(isMassNodeLoss(cluster)));
    const view = viewOf(runtime, runtime.now());
    for (const each of all) for (const sample of each.scrape?.(view) ?? []) metrics.record(sample);
  });
  cluster.subscribe((change) => {
    if (change.kind !== 'pod' || !change.before || !runtime.isLeader()) return;
    for (const each of all) metrics.record(each.podChanged?.(change.before, cluster.pods.get(change.pod.uid)));
  });
}
