// What all the rules together say of one pod.
import type { Counts } from '../fit/affinity.js';
import { lastingMisfitOf, misfitOf } from '../fit/fit.js';
import type { Labels } from '../api/manifest.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Site } from '../cache/node-info.js';
import type { Constraint, Release, Rule, View, Wait } from './plugin.js';

export interface Admitted {
  readonly kind: 'nodes';
  readonly constraints: readonly Constraint[];
  /** Where this pod goes bears on the next one, so Berth has to know before it answers for that one. */
  readonly contested: boolean;
  readonly prefer: string | undefined;
  allows(site: Site): boolean;
}

export function admit(pod: Pod, view: View, except?: Rule): Wait | Admitted {
  const constraints: Constraint[] = [];
  for (const rule of pod.ours ? view.rules : []) {
    const verdict = rule === except ? undefined : rule.constrain?.(pod, view);
    if (verdict?.kind === 'wait') return verdict;
    if (verdict) constraints.push(verdict);
  }
  return {
    kind: 'nodes',
    constraints,
    contested: constraints.some(({ routine }) => !routine),
    prefer: constraints.find(({ prefer }) => prefer !== undefined)?.prefer,
    allows: (site) => constraints.every(({ allows }) => allows(site)),
  };
}

export function isBrieflyWaiting(pod: Pod, view: View): boolean {
  const admitted = admit(pod, view);
  return admitted.kind === 'wait' && admitted.brief === true;
}

export interface Search {
  /** The nodes to try, in place of all that the rules leave. */
  readonly among?: Iterable<Site> | undefined;
  readonly counts?: Counts | undefined;
  readonly except?: Rule | undefined;
}

/** The nodes that both the rules and kube-scheduler's filters would allow a pod that has no seat, found lazily. */
export function* usableSites(pod: Pod, view: View, { among, counts, except }: Search = {}): Iterable<Site> {
  const admitted = admit(pod, view, except);
  if (admitted.kind === 'wait') return;
  const misfit = misfitOf(pod, view, counts);
  for (const site of view.resolve(among ?? searchSpace(admitted, view))) {
    if (admitted.allows(site) && misfit(site) === undefined && !view.doubts(pod, site.name)) yield site;
  }
}

export function searchSpace({ constraints }: Admitted, view: View): Iterable<Site> {
  const narrow =
    constraints.find(({ within, routine }) => within && !routine) ?? constraints.find(({ within }) => within);
  return narrow?.within?.() ?? view.cluster.sites.values();
}

export function first<T>(items: Iterable<T>): T | undefined {
  for (const item of items) return item;
  return undefined;
}

/** Why the node that was promised to the pod is no good any more, if it is not. */
export function seatFault(pod: Pod, node: string, view: View): string | undefined {
  const without = view.fork();
  without.unseat(pod);
  const site = without.site(node);
  if (!site) return 'it is gone';
  const admitted = admit(pod, without);
  if (admitted.kind === 'wait') return admitted.reason;
  return lastingMisfitOf(pod, without)(site) ?? admitted.constraints.find(({ allows }) => !allows(site))?.reason;
}

/** Undefined if no rule prefers one node to another. */
export function scorerOf(pod: Pod, view: View): ((node: Node) => number) | undefined {
  const scorers = view.rules.flatMap((rule) => rule.score?.(pod, view) ?? []);
  if (scorers.length === 0) return undefined;
  return (node) =>
    Math.min(
      10,
      scorers.reduce((sum, score) => sum + score(node), 0),
    );
}

export function releaseOf(pod: Pod, view: View): Release {
  let annotations: Labels = {};
  for (const rule of view.rules) {
    const release = rule.release?.(pod, view);
    if (release?.kind === 'wait') return release;
    annotations = { ...annotations, ...release?.annotations };
  }
  return { kind: 'bind', annotations };
}

/** A view in which the terminating pods on these nodes have gone. */
export function afterTerminations(view: View, sites: Iterable<Site>): View {
  const later = view.fork();
  for (const site of sites) for (const pod of site.pods.values()) if (pod.deletesAt !== undefined) later.unseat(pod);
  return later;
}
