// The parts of one kind, from all the plugins and in their order.
import type { ClusterReconciler, Finder, Plugin, Reconciler } from '../framework/plugin.js';

export function reconcilersOf(plugins: readonly Plugin[]): Reconciler[] {
  return plugins.flatMap(({ reconcilers = [] }) => reconcilers.filter((each) => 'reconcile' in each));
}

export function clusterReconcilersOf(plugins: readonly Plugin[]): ClusterReconciler[] {
  return plugins.flatMap(({ reconcilers = [] }) => reconcilers.filter((each) => 'reconcileAll' in each));
}

/** Those of every kind, if none is given. */
export function findersOf(plugins: readonly Plugin[], kind?: Finder['kind']): Finder[] {
  return plugins.flatMap(({ eviction }) => eviction?.finder ?? []).filter((each) => each.kind === (kind ?? each.kind));
}
