// What a plugin is, and what it may read and answer. CONTRIBUTING.md walks through writing one.
import type { Labels, RawPod } from '../api/manifest.js';
import type { MetricSpec, Sample } from '../api/metrics.js';
import type { Kind } from '../api/refs.js';
import type { Assignment, Change, Cluster } from '../cache/cluster.js';
import type { AnyWatch, CacheInputs } from '../cache/extensions.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Figures } from '../cache/published-queue.js';
import type { NodeRef, Snapshot } from '../cache/snapshot.js';
import type { Config, ConfigInputs } from '../config/schema.js';
import type { Action, Plan } from './actions.js';
import type { Newcomer } from './admission.js';
import type { Cause, Draft, Gaps, Scope, Section, Warning } from './report.js';
import type { Work } from './work.js';

/** A plugin does no I/O, and every part of it but the name is optional. */
export interface Plugin {
  readonly name: string;
  readonly inputs?: Inputs;

  /** Moves pods up in the queue. The caller may place each pod before it takes the next, so read no further than needed. */
  queueSort?(pods: Iterable<Pod>, view: View): Iterable<Pod>;
  /** The pods that must be placed all or none with this one. */
  podGroup?(pod: Pod, view: View): Companions | undefined;
  /** Does the work for a pod once, and returns a cheap filter for each node. The pod has no node in the view. */
  preFilter?(pod: Pod, view: View): Wait | Filter | undefined;
  /** The room that the objects say is kept. The view has the reservations of the plugins before this one. */
  reservations?(view: View): Iterable<Reservation>;
  /** The plugins' scores are added up, and the sum is cut to lie from 0 to 10. */
  score?(pod: Pod, view: View): ((info: NodeInfo) => number) | undefined;
  /** Asked when the pod has its node: may it be bound now? While it waits, its room is kept. */
  permit?(pod: Pod, view: View): Wait | undefined;
  /** Annotations that the Binding puts on the pod. */
  preBind?(pod: Pod, view: View): Labels | undefined;

  readonly eviction?: PluginEviction;
  readonly reconcilers?: readonly (Reconciler | ClusterReconciler)[];
  readonly admission?: PluginAdmission;
  readonly metrics?: PluginMetrics;
  readonly report?: PluginReport;
}

/** What the plugin reads: its section of the config, its keys, and what the cache must keep for it. */
export interface Inputs extends CacheInputs, ConfigInputs {
  /** Whether `preFilter` looks at other pods for this one, although the pod itself has no data of any plugin. */
  otherPods?(pod: Pod, basis: Pick<View, 'cluster' | 'config'>): boolean;
}

/** The plugin's say in who is evicted. */
export interface PluginEviction {
  readonly finder?: Finder;
  /** The running pods that must go too, if this one is preempted. */
  preemptedWith?(victim: Pod, view: View): readonly Pod[] | undefined;
  /** Why this running pod must not be moved merely to make room, if so. It completes "it stays, because". */
  pinned?(pod: Pod, view: View): string | undefined;
  /** Whether kube-scheduler must not preempt these pods for this one. */
  veto?(pod: Pod, victims: readonly Pod[], view: View): boolean;
}

/** Looks for what an eviction may cure. */
export interface Finder {
  /**
   * It sets when the evictor acts. `preemptions` are for waiting pods, and are made at once. `violations` are running
   * pods in the wrong place, and get `evictor.grace`. `balance` can wait, and gets a small share of the evictor's time.
   */
  readonly kind: 'preemptions' | 'violations' | 'balance';
  /** Those that the metric `violations` counts, so that it shows a zero for each. */
  readonly reasons?: readonly string[];
  find(view: View): Work<Finding[]>;
}

/** One forecast of the queue. A plugin may use it as the key of what it imagines there. */
export interface Future {
  /** The real time, at which it began. */
  readonly since: number;
  /** The pods that it has given a slot in its earlier passes, in that order. */
  readonly starts: readonly Pod[];
}

export interface View extends Snapshot {
  readonly config: Config;
  readonly now: number;
  /** Set in a forecast. There `now` runs ahead, so nothing that is remembered of the real cluster may depend on it. */
  readonly future?: Future | undefined;
  readonly plugins: readonly Plugin[];
  /** The nodes that kube-scheduler will not give the pod, for a cause that Berth does not model. Mostly there are none. */
  rejectedByScheduler(pod: Pod): ((node: string) => boolean) | undefined;
  /** Set where the reservations are given, and are not to be worked out from the objects. */
  readonly givenReservations: readonly Reservation[] | undefined;
  /** A view whose moves leave this one as it is. */
  fork(givenReservations?: readonly Reservation[]): View;
}

/** Room that is kept for pods which have no node yet. Every other pod must fit beside the sum of all reservations. */
export interface Reservation {
  /** It differs whenever the assignments do, or the answers of `yieldsTo`. */
  readonly key: string;
  /** A pod whose node is `NOWHERE` keeps room only under its namespace's cap. */
  readonly assignments: readonly Assignment[];
  /** What the pods that it keeps out are "waiting for". One that lasts only for moments gives none. */
  readonly reason?: string;
  /** Work was stopped or started for these pods already. They prefer its nodes, and need not wait for an older entry. */
  readonly isPromised?: boolean;
  /** Whether the pod may take the room all the same. */
  yieldsTo(pod: Pod): boolean;
}

/** A reason must not hold counters, times or positions: on 1.34 a text that changes makes a hot loop. */
export interface Wait {
  readonly kind: 'wait';
  readonly reason: string;
  /** Berth's own reconcilers are about to end it. */
  readonly brief?: boolean;
  /**
   * What can end it: more pods of any workload, more of the pod's own, more room, or the start of the pods that go
   * before it. To `berth check`, a wait that only a change to the pod's own manifest can end is a mistake.
   */
  readonly until?: 'pods' | 'replicas' | 'room' | 'turn';
}

export function wait(reason: string, until?: Wait['until']): Wait {
  return { kind: 'wait', reason, ...(until && { until }) };
}

export interface Filter {
  readonly kind: 'nodes';
  /** Follows "waiting for". */
  readonly reason: string;
  /** It may read the node and the pods on it, which include those that are planned with this pod. */
  readonly allows: (info: NodeInfo) => boolean;
  /** A stricter and costlier check, for a node on which a pod would be evicted for this one. */
  readonly isSure?: (info: NodeInfo) => boolean;
  /**
   * With the reason and the pod's needs, this decides what `allows` answers. Pods that agree in all three are planned
   * as one question, and the question is asked again when one changes. The default is the pod's UID.
   */
  readonly key?: string;
  /** Give this if `key` can change with no change to a node. A search that failed is repeated once it returns false. */
  readonly isStillValid?: (view: View) => boolean;
  /** Berth compares all the nodes that fit, and not only a shortlist. */
  readonly compareAllNodes?: boolean;
  /** No allowed node scores higher than the best of these. So the comparing ends at the first that scores as high. */
  readonly models?: readonly NodeInfo[] | undefined;
  /** A superset of the allowed nodes, to spare a search of the whole cluster. */
  readonly within?: () => Iterable<NodeRef>;
  readonly prefer?: string | undefined;
  readonly topology?: Topology;
  /** It applies to every pod. Its reason is given only when there is no other, and kube-scheduler chooses the node. */
  readonly routine?: boolean;
  /** It refuses every node, so its reason is the only one given. */
  readonly allowsNone?: boolean;
  /** It is dropped if another plugin gives the pod a topology. */
  readonly yieldsToTopology?: boolean;
}

/** The pods that are planned together and have one `id` all go to one domain. */
export interface Topology {
  readonly id: string;
  domainOf(node: Node): string | undefined;
  nodesIn(domain: string): Iterable<NodeRef>;
}

export interface Companions {
  /** Unbound pods, among which may be the one that was asked about. Give all of a large group the same array. */
  readonly pods: readonly Pod[];
  /** Follows "waiting for". */
  readonly reason: string;

  /** Others that go with them are bound already, and are of no use until these follow. */
  readonly started?: boolean;
  /** What to call one of them in a message. */
  readonly nameOf?: (pod: Pod) => string;
  /** Improves on a placement that was found for them. It is not asked in a what-if. */
  readonly arrange?: (arrangement: Arrangement) => Work<readonly Assignment[]>;
}

export interface Arrangement {
  readonly assignments: readonly Assignment[];
  /** The pods have no node in it. */
  readonly view: View;
  /** The pod that kube-scheduler asks about, and the only nodes that it may take. */
  readonly offered: { readonly pod: Pod; readonly nodes: readonly NodeRef[] } | undefined;
  /** Places the pods again, each on the nodes that are given for it, if any. Undefined if they do not fit there. */
  readonly replan: (among: (pod: Pod) => readonly NodeRef[] | undefined) => Work<readonly Assignment[] | undefined>;
}

/** Brings one object at a time to what it should be. */
export interface Reconciler {
  readonly name: string;
  /** The keys that the change may bear on. */
  keys(change: Change, cluster: Cluster): Iterable<string>;
  reconcile(key: string, view: View): Plan;
}

/** A reconciler for what depends on the whole cluster. It runs in slices, after any change. */
export interface ClusterReconciler {
  /** `since` is when this replica last began to act: it leads, and its view has been fresh, from then on. */
  reconcileAll(view: View, since: number): Work<Plan>;
  /** Called at each step of a forecast, to imagine what `reconcileAll` would have written by then. */
  foresee?(view: View): Work<void>;
}

/** Something that an eviction may cure. */
export interface Finding {
  /** The same for as long as the fault lasts. */
  readonly key: string;
  readonly reason: string;
  readonly pod: Pod;
  readonly message: string;
  /** For a fault of several pods, their `stampOf`. When it differs, a fault that had no cure is judged again. */
  readonly stamp?: string;
  /** It is not judged before this time. */
  readonly notBefore?: number;
  /** Whether `explain` should show it for this other pod too. */
  concerns?(pod: Pod): boolean;
  /** Checks the fault again in the given view, and plans its cure. */
  remedy(view: View): Work<Remedy>;
}

/** With no eviction to try, only the actions are done. Otherwise the first eviction that is allowed is made. */
export interface Remedy {
  readonly evictions?: readonly Eviction[];
  readonly actions?: readonly Action[];
  /** When time alone may bring a cure. */
  readonly recheckAt?: number | undefined;
  /** The failed search that rules out a cure. While it holds, the fault is not judged again. */
  readonly unfit?: { readonly restUntil: number; holds(view: View, now: number): boolean } | undefined;
}

export interface Eviction {
  /** All of them go, or none. */
  readonly victims: readonly Pod[];
  /** The budgets must allow them all together. Without this, each is only tried as a dry run. */
  readonly atOnce?: boolean;
  /** The limits for a minute neither hold it back nor count it. */
  readonly unlimited?: boolean;
  /** Pods that will have to follow. They are dry-run with the victims, so that a budget cannot strand a move half-way. */
  readonly later?: readonly Pod[];
  /** The victims read it, so it names nothing of another namespace. */
  readonly why: string;
  /** In place of `why`, by a victim's UID. */
  readonly whyEach?: ReadonlyMap<string, string>;
  /** In place of the finding's. */
  readonly reason?: string;
  /** Victims whose workloads cool down for so many milliseconds. Unlike `cooldown`, it refuses nothing. */
  readonly rests?: ReadonlyMap<Pod, number>;
  /** Refused for a workload that is cooling down. Otherwise the victims' workloads then cool down for so long. */
  readonly cooldown?: {
    readonly ms: number;
    /** Pods whose workloads cool down with them. */
    readonly also: readonly Pod[];
    /** It finishes an eviction that was cut short, so the cooldown that stands is its own. */
    readonly resumed: boolean;
  };
  /** Done after the dry run and before the first eviction. */
  readonly record?: readonly Action[];
}

export interface PluginMetrics {
  readonly specs: readonly MetricSpec[];
  /** Gauges are read from current state at each scrape, so they cannot drift. */
  scrape?(view: View): Iterable<Sample>;
  /** Asked in the replica that has bound the pod. */
  postBind?(pod: Pod, now: number): Sample | undefined;
  /** Asked in the leader alone, so that each change counts once. `after` is undefined for a deletion. */
  podChanged?(before: Pod, after: Pod | undefined): Sample | undefined;
}

/** The plugin's words for `berth status` and `berth explain`. */
export interface PluginReport {
  status?(view: View, scope: Scope): Section;
  /** What it has to say of any pod. A cause with the code `held` or `ended` replaces the general one. */
  explain?(pod: Pod, view: View, gaps: Gaps): Cause[];
  /** Mistakes that show in the manifest of a pod of Berth's, besides bad keys. An object that is absent may still be applied. */
  warnings?(draft: Draft, view: View): Warning[];
  /** For each namespace, figures that its tenants cannot work out. They are published in that namespace. */
  publish?(view: View): Iterable<readonly [namespace: string, Figures]>;
  /** Adds to the causes for which a pod fits no node. */
  obstacles?(pod: Pod, view: View, causes: readonly Cause[]): Cause[];
  /** Why the node could not take the pod even if it were empty. */
  unsuited?(pod: Pod, node: Node): string | undefined;
  /** The kinds that it reads to judge the pod, besides pods and nodes. */
  reads?(pod: Pod): Kind[];
  /** The reasons of its Events that tell why a pod was ended. */
  readonly endings?: readonly string[];
}

export interface Mutation {
  /** Its label in the metric `admission_changes_total`. */
  readonly name: string;
  /** A copy of the pod with additions, or undefined to leave it. A valid pod must stay valid, and a second call add nothing. */
  apply(newcomer: Newcomer, view: View): RawPod | undefined;
}

/** The webhook is optional and fails open, so no rule may depend on this. */
export interface PluginAdmission {
  readonly mutations?: readonly Mutation[];
  /** The pod as the plugins will read it once its controllers have made what it needs. */
  foresee?(pod: Pod, raw: RawPod, known: Pick<View, 'cluster' | 'config'>): Pod;
  /** Whether the pod could turn out to take a slot, once what it names exists. */
  mayTakeSlot?(pod: Pod, raw: RawPod, known: Pick<View, 'cluster' | 'config'>): boolean;
  /** The resources whose request makes a pod take a slot. `*` is a wildcard. */
  slotResources?(config: Config): readonly string[];
  /** Whether the pod ends when another does. It is kept from autoscalers, and its Job's retries are left as written. */
  sharesFate?(pod: Pod): boolean;
  /** Kinds that are followed only while the webhook is served. */
  watches?(config: Config): readonly AnyWatch[];
}
