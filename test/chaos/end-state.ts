// What must come true by itself once the faults are over.
import type { Manifest, RawCondition } from '../../src/api/manifest.js';
import { pathOf } from '../../src/api/refs.js';
import { CLAIM_LABEL } from '../../src/cache/objects.js';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { conditionOf, isServing, type LivePod } from '../../src/sandbox/pod-watch.js';
import type { Cluster } from '../support/cluster.js';
import { holds, isEvicted, roleOf, type History } from './history.js';
import type { Replica } from './replica.js';

interface Workload extends Manifest {
  readonly spec: { readonly replicas?: number; readonly suspend?: boolean };
  readonly status: {
    readonly conditions?: readonly RawCondition[];
    readonly replicas?: number;
    readonly updatedReplicas?: number;
    readonly readyReplicas?: number;
  };
}

/** What `kubectl describe pod` would give as the reason that the pod has no node. */
export function reasonOf(pod: LivePod): string {
  const held = 'berth.scheduler/held';
  return conditionOf(pod, holds(pod, held) ? held : 'PodScheduled')?.message ?? '';
}

/** Empty when the cluster has come to rest as it should. */
export async function leftovers(cluster: Cluster, history: History, replicas: readonly Replica[]): Promise<string[]> {
  const found = [...podLeftovers(history)];
  // Asking the API server only once the pods look right keeps this poll from slowing the run.
  if (found.length > 0) return found;
  for (const { metadata, spec, status } of await cluster.api.list<Workload>(pathOf({ kind: 'Job' }))) {
    if (metadata.labels?.hopeless) continue;
    const finished = status.conditions?.some(({ type }) => type === 'Complete' || type === 'Failed');
    if (spec.suspend) found.push(`Job ${metadata.name} is still suspended`);
    if (!finished) found.push(`Job ${metadata.name} has not finished`);
  }
  for (const { metadata, spec, status } of await cluster.list<Workload>('Deployment')) {
    if ([status.replicas, status.updatedReplicas, status.readyReplicas].some((count) => count !== spec.replicas)) {
      found.push(`Deployment ${metadata.name} has not rolled out`);
    }
  }
  for (const { metadata } of await cluster.list('Lease', { [CLAIM_LABEL]: 'gpu' }, BERTH_NAMESPACE)) {
    found.push(`claim ${metadata.name} is left: ${JSON.stringify(metadata.annotations)}`);
  }
  for (const { name, berth } of replicas) {
    if (!(await berth.isReady())) found.push(`${name} is not ready`);
    else if ((await berth.metric('berth_held_binds')) > 0) found.push(`${name} still holds a bind`);
  }
  return found;
}

export function* podLeftovers(history: History): Iterable<string> {
  for (const pod of history.live()) {
    const { name, ownerReferences } = pod.metadata;
    const what = `${roleOf(pod) ?? 'pod'} ${name}`;
    if (pod.metadata.labels?.hopeless) continue;
    // No operator replaces a member that was lost, so the other has nobody to start with.
    const isLost = (other: LivePod): boolean => isEvicted(other) || history.removed.has(other.metadata.uid);
    if (pod.metadata.labels?.app === 'torch' && !pod.spec.nodeName && history.siblingsOf(pod).some(isLost)) continue;
    if (!pod.spec.nodeName) yield `${what} still waits: ${reasonOf(pod) || 'it does not say why'}`;
    else if (ownerReferences?.[0]?.kind !== 'ReplicaSet') yield `${what} still runs on ${pod.spec.nodeName}`;
    else if (!isServing(pod)) yield `${what} is not serving`;
  }
  for (const group of history.apartUntil.keys()) if (!history.isTogether(group)) yield `${group} is not together`;
}
