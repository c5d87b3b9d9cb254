import type { Config } from '../config/schema.js';
import type { Change, Cluster } from '../cache/cluster.js';
import type { Labels } from '../api/manifest.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Seating } from '../cache/snapshot.js';
import type { Site } from '../cache/node-info.js';
import type { Action, Plan } from './actions.js';

/** All that a rule may read. */
export interface View extends Seating {
  readonly config: Config;
  readonly now: number;
  readonly rules: readonly Rule[];
  /** Whether kube-scheduler has refused the node for a cause that Berth does not model. */
  doubts(pod: Pod, node: string): boolean;
  /** A view whose moves leave this one as it is. */
  fork(): View;
}

/** A reason must not hold counters, times or positions: on 1.34 a text that changes makes a hot loop. */
export interface Wait {
  readonly kind: 'wait';
  readonly reason: string;
  /** Berth's own reconcilers are about to end it. */
  readonly brief?: boolean;
}

export interface Constraint {
  readonly kind: 'nodes';
  readonly reason: string;
  readonly allows: (site: Site) => boolean;
  /** A superset of the allowed nodes, to spare a search of the whole cluster. */
  readonly within?: () => Iterable<Site>;
  readonly prefer?: string | undefined;
  /** It applies to every pod, so its reason is given only when there is no other. */
  readonly routine?: boolean;
}

export type Verdict = Wait | Constraint;

export interface Company {
  /** Unbound pods that must each have a node before this one is bound. */
  readonly pods: readonly Pod[];
  readonly reason: string;
  /** The domain that they all go to, if they do. */
  readonly domainOf?: ((node: Node) => string | undefined) | undefined;
}

export type Release = { readonly kind: 'bind'; readonly annotations: Labels } | Wait;

export interface Reconciler {
  readonly name: string;
  /** The keys that the change may bear on. */
  keys(change: Change, cluster: Cluster): Iterable<string>;
  reconcile(key: string, view: View): Plan;
}

export const VIOLATIONS = ['node-affinity', 'pod-affinity', 'pod-anti-affinity', 'group-split', 'group-move'] as const;

export interface Eviction {
  /** All of them go, or none. */
  readonly victims: readonly Pod[];
  /** Pods that will have to follow. They are dry-run with the victims, so that a budget cannot strand a move half-way. */
  readonly later?: readonly Pod[];
  readonly why: string;
  /** Done after the dry run and before the first eviction. */
  readonly record?: readonly Action[];
}

/** With no eviction to try, only the actions are done. Otherwise the first eviction that is allowed is made. */
export interface Remedy {
  readonly evictions?: readonly Eviction[];
  readonly actions?: readonly Action[];
}

/** Something that an eviction may cure. */
export interface Finding {
  /** The same for as long as the fault lasts. */
  readonly key: string;
  readonly reason: (typeof VIOLATIONS)[number] | 'preemption';
  readonly pod: Pod;
  readonly message: string;
  /** Checks the fault again in the given view, and plans its cure. */
  remedy(view: View): Remedy;
}

/** Each part is optional. The pod given to `constrain` has no seat in the view. */
export interface Rule {
  constrain?(pod: Pod, view: View): Verdict | undefined;
  company?(pod: Pod, view: View): Company | undefined;
  /** From 0 to 10. */
  score?(pod: Pod, view: View): ((node: Node) => number) | undefined;
  /** Asked when the pod has its node: may it be bound now? */
  release?(pod: Pod, view: View): Release | undefined;
  /** Whether kube-scheduler must not preempt these pods for this one. */
  protects?(pod: Pod, victims: readonly Pod[], breaksBudget: boolean, view: View): boolean;
  readonly reconcilers?: readonly Reconciler[];
  findings?(view: View): Finding[];
}

export function wait(reason: string): Wait {
  return { kind: 'wait', reason };
}
