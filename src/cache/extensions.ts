// How a plugin adds to the cache: typed data on pods and nodes, indexes, and kinds to watch.
import { CORE_KEYS, type Keys } from '../api/keys.js';
import type { RawNode, RawPod } from '../api/manifest.js';
import type { Amounts } from '../api/quantity.js';
import type { Kind } from '../api/refs.js';
import type { Config } from '../config/schema.js';
import type { Change, Cluster } from './cluster.js';
import { Index } from './indexes.js';
import type { KeyReader } from './key-reader.js';
import type { Needs } from './needs.js';
import type { Node } from './node.js';
import type { Pod } from './pod.js';
import type { Table } from './table.js';

export interface PodSource {
  readonly raw: RawPod;
  readonly ours: boolean;
  readonly needs: Needs;
  readonly keys: KeyReader;
  readonly config: Config;
}

export interface NodeSource {
  readonly raw: RawNode;
  readonly allocatable: Amounts;
  readonly config: Config;
  /** Add what is wrong with a label here, with its fix. */
  readonly problems: string[];
}

/** Read once from each version of an object. Calling it gives the value, or undefined if `read` gave none. */
export interface Data<Source, Owner, T = unknown> {
  (owner: Owner): T | undefined;
  readonly key: string;
  read(source: Source): T | undefined;
}

function data<Source, Owner extends Pod | Node, T>(
  key: string,
  read: (source: Source) => T | undefined,
): Data<Source, Owner, T> {
  return Object.assign((owner: Owner) => owner.data[key] as T | undefined, { key, read });
}

/** `read` must give undefined for a pod that does not use the feature, so that such a pod stays small and quick. */
export function podData<T>(key: string, read: (source: PodSource) => T | undefined): Data<PodSource, Pod, T> {
  return data(key, read);
}

export function nodeData<T>(key: string, read: (source: NodeSource) => T | undefined): Data<NodeSource, Node, T> {
  return data(key, read);
}

/** The objects of a table, grouped by a key. An undefined key leaves the object out. */
export function indexOf<T extends { readonly uid: string }>(
  table: (cluster: Cluster) => Table<T>,
  keyOf: (object: T) => string | undefined,
): (cluster: Cluster) => Index<T> {
  const create = (): Index<T> => new Index(keyOf);
  return (cluster) => table(cluster).index(create);
}

export function podIndex(keyOf: (pod: Pod) => string | undefined): (cluster: Cluster) => Index<Pod> {
  return indexOf(({ pods }) => pods, keyOf);
}

export function nodeIndex(keyOf: (node: Node) => string | undefined): (cluster: Cluster) => Index<Node> {
  return indexOf(({ nodes }) => nodes, keyOf);
}

/** A value that depends on the nodes alone. It is computed once for each owner, until a node changes. */
export function untilNodesChange<Owner extends object, T>(
  compute: (owner: Owner, cluster: Cluster) => T,
): (owner: Owner, cluster: Cluster) => T {
  const known = new WeakMap<Owner, { readonly revision: number; readonly value: T }>();
  return (owner, cluster) => {
    let last = known.get(owner);
    if (last?.revision !== cluster.nodeRevision)
      known.set(owner, (last = { revision: cluster.nodeRevision, value: compute(owner, cluster) }));
    return last.value;
  };
}

export interface WatchSpec<T> {
  readonly kind: Kind;
  readonly scope: 'cluster' | 'namespaced' | 'own-namespace';
  readonly labelSelector?: string;
  /** Berth works without it, on a cluster that does not serve it. Some kinds it can also do without if it may not read them. */
  readonly optional?: boolean | 'even-if-refused';
  keyOf(object: T): string;
  /** Keeps only the fields that are needed. Undefined leaves the object out. */
  readonly slim: (raw: never) => T | undefined;
}

/** A kind that a plugin follows. Calling it gives the table of its objects. */
export interface Watch<T extends { readonly uid: string }> extends WatchSpec<T> {
  (cluster: Cluster): Table<T>;
  /** The object that changed, if it is of this kind. */
  changed(change: Change): T | undefined;
}

export function watch<T extends { readonly uid: string }>(spec: WatchSpec<T>): Watch<T> {
  const changed = (change: Change): T | undefined =>
    change.kind === 'other' && change.source === spec ? (change.object as T) : undefined;
  return Object.assign((cluster: Cluster) => cluster.watched(spec), spec, { changed });
}

/** For what a pod or a node does not say of itself, such as the devices in its claims. Each returns its argument or a copy. */
export interface Amendments {
  pod(pod: Pod, cluster: Cluster, config: Config): Pod;
  node?(node: Node, cluster: Cluster, config: Config): Node;
  /** Those that must be amended again. */
  affected(change: Change, cluster: Cluster): { pods?: Iterable<Pod>; nodes?: Iterable<Node> } | undefined;
}

export type AnyWatch = Omit<WatchSpec<never>, 'slim'> & {
  (cluster: Cluster): unknown;
  readonly slim: (raw: never) => unknown;
};

/** Those of a plugin's inputs that shape the cache. */
export interface CacheInputs {
  readonly keys?: Keys;
  readonly podData?: readonly Data<PodSource, Pod>[];
  readonly nodeData?: readonly Data<NodeSource, Node>[];
  readonly watches?: readonly AnyWatch[];
  readonly amendments?: Amendments;
}

/** A plugin, as far as the cache knows it. */
export interface CacheExtension {
  readonly inputs?: CacheInputs;
}

export function keysOf(plugins: readonly CacheExtension[]): Keys {
  return plugins.reduce((all, { inputs }) => ({ ...all, ...inputs?.keys }), CORE_KEYS);
}
