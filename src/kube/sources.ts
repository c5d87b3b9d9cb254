import type { Cluster } from '../cache/cluster.js';
import { TASK } from '../api/keys.js';
import type { RawNode, RawPod } from '../api/manifest.js';
import {
  CLAIM_LABEL,
  slimClaim,
  slimJob,
  slimNamespace,
  slimPodTemplate,
  slimRevision,
  slimStorageClass,
  slimVolume,
  slimVolumeClaim,
} from '../cache/objects.js';
import type { Pod } from '../cache/pod.js';
import type { Kind } from '../api/refs.js';
import type { Slimmer } from '../cache/slim.js';
import type { Table } from '../cache/table.js';
import type { Query } from './api.js';
import type { Sink } from './reflector.js';

export interface Feed {
  readonly kind: Kind;
  readonly scope: 'cluster' | 'namespaced' | 'own-namespace';
  readonly query: Query;
  readonly sink: Sink<never, never>;
}

/** Everything that the model of the cluster is made from. */
export function feedsOf(cluster: Cluster, slimmer: Slimmer): Feed[] {
  // Most pods of a second list are unchanged. Keeping those spares a second copy, and indexing them again.
  const slimPod = (raw: RawPod): Pod => {
    const known = cluster.pods.get(raw.metadata.uid ?? '');
    return known && known.version === raw.metadata.resourceVersion ? known : slimmer.pod(raw);
  };
  return [
    feed('Pod', 'namespaced', cluster.pods, slimPod),
    feed('Node', 'cluster', cluster.nodes, (raw: RawNode) => slimmer.node(raw)),
    feed('Namespace', 'cluster', cluster.namespaces, slimNamespace),
    feed('PersistentVolumeClaim', 'namespaced', cluster.volumeClaims, slimVolumeClaim),
    feed('PersistentVolume', 'cluster', cluster.volumes, slimVolume),
    feed('StorageClass', 'cluster', cluster.storageClasses, slimStorageClass),
    feed('PodTemplate', 'namespaced', cluster.templates, slimPodTemplate),
    feed('ReplicaSet', 'namespaced', cluster.revisions, slimRevision),
    feed('Job', 'namespaced', cluster.jobs, slimJob, { labelSelector: TASK }),
    feed('Lease', 'own-namespace', cluster.claims, slimClaim, { labelSelector: CLAIM_LABEL }),
  ];
}

function feed<Slim extends { readonly uid: string }>(
  kind: Kind,
  scope: Feed['scope'],
  table: Table<Slim>,
  slim: (raw: never) => Slim | undefined,
  query: Query = {},
): Feed {
  const sink: Sink<never, Slim> = {
    slim,
    set: table.set.bind(table),
    remove: table.remove.bind(table),
    replace: table.replace.bind(table),
  };
  return { kind, scope, query, sink: sink as unknown as Feed['sink'] };
}
