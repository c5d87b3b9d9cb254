import type { RawNode, RawPod } from '../api/manifest.js';
import type { Kind } from '../api/refs.js';
import type { Cluster } from '../cache/cluster.js';
import type { AnyWatch, CacheExtension } from '../cache/extensions.js';
import { groupBy } from '../cache/indexes.js';
import type { Node } from '../cache/node.js';
import { CLAIM_LABEL, slimClaim, slimNamespace, slimPodTemplate, slimResourceClaim } from '../cache/objects.js';
import type { Pod } from '../cache/pod.js';
import type { Slimmer } from '../cache/slim.js';
import {
  slimCsiDriver,
  slimCsiNode,
  slimStorageCapacity,
  slimStorageClass,
  slimVolume,
  slimVolumeClaim,
} from '../cache/storage.js';
import type { Table } from '../cache/table.js';
import type { Query } from './api.js';
import type { Sink } from './reflector.js';

export interface Feed {
  readonly kind: Kind;
  readonly scope: 'cluster' | 'namespaced' | 'own-namespace';
  readonly query: Query;
  readonly sink: Sink<never, never>;
}

/** Everything that the cache is made from. */
export function feedsOf(cluster: Cluster, slimmer: Slimmer, plugins: readonly CacheExtension[]): Feed[] {
  slimmer.attachTo(cluster);
  // Most pods of a second list are unchanged. Keeping those spares a second copy, and indexing them again.
  const slimPod = (raw: RawPod): Pod => {
    const known = cluster.pods.get(raw.metadata.uid ?? '');
    return known && known.version === raw.metadata.resourceVersion ? known : slimmer.pod(raw);
  };
  // Most updates of a node are heartbeats.
  const slimNode = (raw: RawNode): Node => {
    const [known, node] = [cluster.nodes.get(raw.metadata.name ?? ''), slimmer.node(raw)];
    return known && JSON.stringify(known) === JSON.stringify(node) ? known : node;
  };
  const pods = feed('Pod', 'namespaced', cluster.pods, slimPod);
  return [
    { ...pods, sink: { ...pods.sink, reached: (version) => (cluster.podsVersion = version) } },
    feed('Node', 'cluster', cluster.nodes, slimNode),
    feed('Namespace', 'cluster', cluster.namespaces, slimNamespace),
    feed('PersistentVolumeClaim', 'namespaced', cluster.volumeClaims, slimVolumeClaim),
    feed('PersistentVolume', 'cluster', cluster.volumes, slimVolume),
    feed('StorageClass', 'cluster', cluster.storageClasses, slimStorageClass),
    feed('CSIDriver', 'cluster', cluster.csiDrivers, slimCsiDriver, { optional: true }),
    feed('CSINode', 'cluster', cluster.csiNodes, slimCsiNode, { optional: true }),
    feed('CSIStorageCapacity', 'namespaced', cluster.storageCapacities, slimStorageCapacity, { optional: true }),
    feed('ResourceClaim', 'namespaced', cluster.resourceClaims, slimResourceClaim, { optional: true }),
    feed('PodTemplate', 'namespaced', cluster.templates, slimPodTemplate),
    feed('Lease', 'own-namespace', cluster.claims, slimClaim, { labelSelector: CLAIM_LABEL }),
    ...plugins
      .flatMap(({ inputs }) => inputs?.watches ?? [])
      .map((watch) => feed(watch.kind, watch.scope, watch(cluster) as Table<never>, watch.slim as () => never, watch)),
  ];
}

function feed<Slim extends { readonly uid: string }>(
  kind: Kind,
  scope: Feed['scope'],
  table: Table<Slim>,
  slim: (raw: never) => Slim | undefined,
  { labelSelector, optional }: { readonly labelSelector?: string; readonly optional?: AnyWatch['optional'] } = {},
): Feed {
  const sink: Sink<never, Slim> = {
    slim,
    set: table.set.bind(table),
    remove: table.remove.bind(table),
    replace(objects) {
      table.available = true;
      table.replace(objects);
    },
    unavailable: optional
      ? () => {
          table.available = false;
          table.replace([]);
        }
      : undefined,
    mayBeRefused: optional === 'even-if-refused',
  };
  return { kind, scope, query: { labelSelector }, sink: sink as unknown as Feed['sink'] };
}

/** Feeds that ask for the same objects share one watch, as those of Jobs do. */
export function joined(feeds: readonly Feed[]): Feed[] {
  const keyOf = (each: Feed): unknown =>
    each.sink.unavailable ? each : JSON.stringify([each.kind, each.scope, each.query]);
  return [...groupBy(feeds, keyOf).values()].map((alike) => {
    if (alike.length === 1) return alike[0];
    const sinks = alike.map(({ sink }) => sink as unknown as Sink<never, object>);
    const pass = (how: 'set' | 'remove') => (parts: readonly (object | undefined)[]) => {
      for (const [index, part] of parts.entries()) if (part) sinks[index]?.[how](part);
    };
    const sink: Sink<never, readonly (object | undefined)[]> = {
      slim: (raw) => sinks.map((each) => each.slim(raw)),
      set: pass('set'),
      remove: pass('remove'),
      replace(objects) {
        for (const [index, each] of sinks.entries()) each.replace(objects.flatMap((parts) => parts[index] ?? []));
      },
    };
    return { ...alike[0], sink: sink as unknown as Feed['sink'] };
  });
}
