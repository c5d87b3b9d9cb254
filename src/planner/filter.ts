// What all the plugins together say of one pod.
import type { Labels } from '../api/manifest.js';
import type { Assignment } from '../cache/cluster.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { NodeRef } from '../cache/snapshot.js';
import { lastingMisfit } from '../fit/fit.js';
import { matchesNode, toleratesNode } from '../fit/node-fit.js';
import { hasStorageFor } from '../fit/storage.js';
import type { Filter, Topology, View, Wait } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';

export interface Filters {
  readonly kind: 'nodes';
  readonly filters: readonly Filter[];
  /** Where this pod goes bears on the next one, so Berth has to know before it answers for that one. */
  readonly contested: boolean;
  readonly prefer: string | undefined;
  readonly topology: Topology | undefined;
  allows(info: NodeInfo): boolean;
  /** A superset of the allowed nodes. */
  within(): Iterable<NodeRef>;
}

/** `except` names a plugin to leave out. */
export function preFilter(pod: Pod, view: View, except?: string): Wait | Filters {
  const all: Filter[] = [];
  for (const plugin of pod.ours ? view.plugins : []) {
    const verdict = plugin.name === except ? undefined : plugin.preFilter?.(pod, view);
    if (verdict?.kind === 'wait') return verdict;
    if (verdict) all.push(verdict);
  }
  const topology = all.find((filter) => filter.topology)?.topology;
  const filters = topology ? all.filter(({ yieldsToTopology }) => !yieldsToTopology) : all;
  const narrowest = filters.find(({ within, routine }) => within && !routine) ?? filters.find(({ within }) => within);
  return {
    kind: 'nodes',
    filters,
    topology,
    contested: filters.some(({ routine }) => !routine),
    prefer: filters.find(({ prefer }) => prefer !== undefined)?.prefer,
    allows(info) {
      for (const filter of filters) if (!filter.allows(info)) return false;
      return true;
    },
    within: () => narrowest?.within?.() ?? view.cluster.nodeInfos.values(),
  };
}

/** Whether the pod waits for something other than a node, such as its namespace's cap. */
export function isBarred(pod: Pod, view: View): boolean {
  const verdict = preFilter(pod, view);
  return verdict.kind === 'wait' || verdict.filters.some(({ allowsNone }) => allowsNone);
}

/** Whether the storage and the devices that kube-scheduler would look for are sure to be there. Ask it before an eviction. */
export function isSureOf(pod: Pod, { filters }: Filters, info: NodeInfo, view: View): boolean {
  return hasStorageFor(pod, info, view) && filters.every(({ isSure }) => isSure?.(info) ?? true);
}

/** At most 10, and below 0 for a last resort. Undefined if no plugin prefers one node to another. */
export function scorerOf(pod: Pod, view: View): ((info: NodeInfo) => number) | undefined {
  const scorers = view.plugins.flatMap((plugin) => plugin.score?.(pod, view) ?? []);
  if (scorers.length === 0) return undefined;
  return (info) => {
    let sum = 0;
    for (const score of scorers) sum += score(info);
    return Math.min(10, sum);
  };
}

export function permitOf(pod: Pod, view: View): Wait | undefined {
  for (const plugin of view.plugins) {
    const verdict = plugin.permit?.(pod, view);
    if (verdict) return verdict;
  }
  return undefined;
}

export function bindingAnnotations(pod: Pod, view: View): Labels {
  return view.plugins.reduce<Labels>((all, plugin) => ({ ...all, ...plugin.preBind?.(pod, view) }), {});
}

export interface Fault extends Assignment {
  readonly reason: string;
  /** The node has run out of room. */
  readonly full: boolean;
}

/** The first of these assignments that is no good any more. It checks a plan, and searches for nothing. */
export function* faultOf(assignments: readonly Assignment[], view: View): Work<Fault | undefined> {
  const [without, placed] = [view.fork(), view.fork()];
  for (const { pod, node } of assignments) {
    without.forget(pod);
    if (placed.nodeOf(pod) !== node) placed.assume(pod, node);
  }
  for (const { pod, node } of assignments) {
    placed.forget(pod);
    const info = placed.nodeInfo(node);
    if (!info) return { pod, node, reason: 'it is gone', full: false };
    const verdict = preFilter(pod, without);
    if (verdict.kind === 'wait') return { pod, node, reason: verdict.reason, full: false };
    const misfit = lastingMisfit(pod, info, placed);
    const reason = (misfit ?? verdict.filters.find(({ allows }) => !allows(info)))?.reason;
    if (reason !== undefined) return { pod, node, reason, full: misfit?.kind === 'room' };
    placed.assume(pod, node);
    yield;
  }
  return undefined;
}

export function whyUnsuited(pod: Pod, node: Node, view: View): string | undefined {
  for (const { report } of pod.ours ? view.plugins : []) {
    const reason = report?.unsuited?.(pod, node);
    if (reason !== undefined) return reason;
  }
  return undefined;
}

/** Whether the pod could use the node if that were empty and large enough. */
export function isSuitable(pod: Pod, node: Node, view: View): boolean {
  return toleratesNode(pod.needs, node) && matchesNode(pod.needs, node) && !whyUnsuited(pod, node, view);
}

export function suitableNodes(pod: Pod, view: View): NodeInfo[] {
  return [...view.nodeInfos()].filter(({ node }) => isSuitable(pod, node, view));
}
