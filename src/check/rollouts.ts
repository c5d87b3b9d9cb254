// The Deployments that would start, and then hang at their first rollout.
import type { RawWorkload } from '../api/manifest.js';
import type { Cluster } from '../cache/cluster.js';
import { isAlive, workloadOf, type Pod } from '../cache/pod.js';
import type { Slimmer } from '../cache/slim.js';
import type { Warning } from '../framework/report.js';
import { surgeDeadlock } from '../report/rollouts.js';
import type { Lineage } from './controllers.js';
import { withLabelKeysMerged } from './label-keys.js';
import type { Workload } from './workloads.js';

/** Call before the manifests' pods are added to the cluster. */
export function* stuckRollouts(
  lineages: ReadonlyMap<Workload, Lineage>,
  slimmer: Slimmer,
  cluster: Cluster,
): Iterable<[Workload, Warning]> {
  const podOf = ({ namespace }: Workload, lineage: Lineage, labels = {}): Pod => {
    const { metadata, spec } = lineage.podAt(0, lineage.shared);
    const raw = { metadata: { ...metadata, namespace, labels: { ...metadata.labels, ...labels } }, spec };
    return slimmer.pod(withLabelKeysMerged(raw));
  };
  // A DaemonSet has a pod on every node, so it leaves a place unless the nodes are as few as the replicas.
  const replicas = new Map(
    [...lineages].flatMap(([workload, lineage]) =>
      workload.kind === 'DaemonSet'
        ? []
        : [[workload, Array<Pod>(workload.count).fill(podOf(workload, lineage))] as const],
    ),
  );
  const replaced = new Set([...replicas.values()].flatMap(([pod]) => (pod ? workloadOf(pod) : [])));
  const staying = [...cluster.pods.values()].filter((pod) => isAlive(pod) && !replaced.has(workloadOf(pod)));
  for (const [workload, lineage] of lineages) {
    if (workload.kind !== 'Deployment' || !keepsAllOldPods(workload)) continue;
    const next = podOf(workload, lineage, { 'pod-template-hash': 'next' });
    if (next.needs.affinity.length === 0) continue;
    const others = [...replicas].flatMap(([other, pods]) => (other === workload ? [] : pods));
    for (const found of surgeDeadlock(next, replicas.get(workload) ?? [], [...staying, ...others], cluster))
      yield [workload, { ...found, advice: true }];
  }
}

/** Whether no old pod goes before a new one is Ready. Kubernetes rounds a percentage down. */
function keepsAllOldPods({ object, count }: Workload): boolean {
  const { type, rollingUpdate } = (object as unknown as RawWorkload).spec.strategy ?? {};
  const { maxUnavailable = '25%', maxSurge = '25%' } = { ...rollingUpdate } as Record<string, number | string>;
  const amount = (value: number | string): number =>
    typeof value === 'string' ? (Number.parseFloat(value) * count) / 100 : value;
  return type !== 'Recreate' && amount(maxSurge) > 0 && amount(maxUnavailable) < 1;
}
