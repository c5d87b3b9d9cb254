// Deployments and StatefulSets, for their age alone. A preemption deletes all of a gang's pods, so only its workload
// still shows its place in the queue.
import { timeOf } from '../../api/conditions.js';
import type { Manifest } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import type { Cluster } from '../../cache/cluster.js';
import { watch } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { isService, workloadOf, type Pod } from '../../cache/pod.js';

export interface Service extends Identity {
  readonly created: number;
}

/** The same text as `workloadOf` gives for the workload's pods. */
export const workloadKey = ({ kind, namespace, name }: Omit<Identity, 'uid'>): string => `${namespace}/${kind}/${name}`;

export const SERVICES = (['Deployment', 'StatefulSet'] as const).map((kind) =>
  watch<Service>({
    kind,
    scope: 'namespaced',
    // Berth cannot do without StatefulSets in any case, and required feeds of one kind share a watch.
    optional: kind === 'Deployment' && 'even-if-refused',
    keyOf: workloadKey,
    slim: (raw: Manifest) => ({ ...identify(kind, raw), created: timeOf(raw.metadata.creationTimestamp) }),
  }),
);

export function serviceOf(pod: Pod, cluster: Cluster): Service | undefined {
  return isService(pod) ? SERVICES.map((table) => table(cluster).get(workloadOf(pod))).find(Boolean) : undefined;
}
