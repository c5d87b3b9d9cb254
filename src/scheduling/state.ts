// The state of a waiting pod, and the events that change it. docs/architecture.md has the diagram.
import type { Pod } from '../cache/pod.js';

/** Pods that were planned together. They are bound only when all of them can be. */
export interface Plan {
  readonly members: readonly Pod[];
}

interface OnNode {
  readonly node: string;
  readonly plan: Plan;
  /** When the next `timeout` is due. */
  readonly until: number;
}

/** The planner has a node for it, and kube-scheduler has yet to bring it there. */
export interface Nominated extends OnNode {
  readonly name: 'Nominated';
  readonly giveUpAt: number;
  /** Try a plain retry before naming the node, which would leave kube-scheduler no choice. */
  readonly gently: boolean;
  readonly tries: number;
  readonly notBefore: number;
  /** The last write that asked kube-scheduler to try the pod again. */
  readonly sent?: { readonly nonce: string; readonly at: number; readonly nominated: boolean } | undefined;
  /** Since when no write could have woken it. */
  readonly unreachableSince?: number | undefined;
}

export type Phase =
  /** Berth keeps no node for it, and has nothing against it. */
  | { readonly name: 'Pending' }
  /** It fits no node, or a plugin makes it wait. */
  | { readonly name: 'Unschedulable' }
  | Nominated
  /** It has passed filter, and its bind call is to come. */
  | (OnNode & { readonly name: 'Assumed' })
  /** Its bind call is open, so kube-scheduler too counts its resources as used. */
  | (OnNode & { readonly name: 'WaitingOnPermit'; readonly since: number })
  /** The Binding is under way, or done but not yet seen in the watch. */
  | (OnNode & { readonly name: 'Binding' })
  /** It had a node and could not be bound, or its queue gate could not be lifted. */
  | { readonly name: 'Backoff'; readonly cause: string; readonly until: number };

/** The nodes that kube-scheduler would not give the pod, for a cause that Berth cannot see. */
export interface Refusals {
  readonly nodes: readonly string[];
  /** Those that it has offered since. */
  readonly offered: ReadonlySet<string>;
  readonly until: number;
  readonly rounds: number;
}

export interface State {
  readonly phase: Phase;
  /** When this process turned it away, if that was the outcome of its last attempt. */
  readonly rejectedAt?: number | undefined;
  /** The reason that it was last given, or woken to be given. */
  readonly reason?: string | undefined;
  readonly bindFailures: number;
  /** kube-scheduler has not brought it although a node was kept for it. None is kept again until it comes. */
  readonly absent: boolean;
  readonly refusals?: Refusals | undefined;
  /** Its lapses were forgotten since its last attempt. That happens once, or such pods could hold the queue up for ever. */
  readonly isForgiven?: boolean;
}

export const INITIAL: State = { phase: { name: 'Pending' }, bindFailures: 0, absent: false };

export type Event =
  /** The watch has shown a new version of the pod. */
  | { readonly type: 'changed' }
  | { readonly type: 'timeout' }
  /** It is bound, has ended or was deleted. */
  | { readonly type: 'gone' }
  /** The planner has found it a node, for which kube-scheduler is to be woken after `delay`. */
  | {
      readonly type: 'planned';
      readonly node: string;
      readonly plan: Plan;
      readonly gently: boolean;
      readonly delay: number;
      readonly patience: number;
    }
  /** Its node is now part of a plan with more members. */
  | { readonly type: 'regrouped'; readonly plan: Plan }
  | { readonly type: 'unfit' }
  /** kube-scheduler may have been away, so its silence has shown nothing. */
  | { readonly type: 'reconnected' }
  /** A filter call has come with these nodes. */
  | { readonly type: 'tried'; readonly nodes: readonly string[]; readonly unboundVolume: boolean }
  | { readonly type: 'passed'; readonly node: string; readonly plan: Plan; readonly patience: number }
  /** It has passed with several nodes, and none needs keeping. */
  | { readonly type: 'passed-freely' }
  | { readonly type: 'rejected'; readonly reason: string }
  /** It was woken only to be given this reason. */
  | { readonly type: 'told'; readonly reason: string }
  | { readonly type: 'wake-failed'; readonly nonce: string; readonly conflict: boolean }
  /** Its node is taken from it. With `keepRecord`, a published wait stays and keeps the room. */
  | { readonly type: 'released'; readonly reason: string; readonly keepRecord?: boolean }
  | { readonly type: 'bind-called'; readonly node: string; readonly plan: Plan }
  | { readonly type: 'permitted' }
  | { readonly type: 'bound' }
  /** A `lasting` failure would come again. Any other gets one more try at once. */
  | { readonly type: 'bind-failed'; readonly cause: string; readonly lasting: boolean };

export type Effect =
  /** Change an annotation, so that kube-scheduler tries the pod again, and first on the nominated node if there is one. */
  | { readonly type: 'wake'; readonly nonce: string; readonly nominate: string | undefined }
  | { readonly type: 'ungate' }
  /** Answer the open bind call. */
  | { readonly type: 'permit' }
  | { readonly type: 'refuse'; readonly reason: string }
  /** Take back the published wait on permit. */
  | { readonly type: 'retract' }
  /** Report that kube-scheduler did not take the node. */
  | { readonly type: 'lapsed'; readonly node: string };

export interface Context {
  readonly pod: Pod;
  readonly now: number;
  readonly offerTimeout: number;
  readonly staleAfter: number;
  nonce(): string;
}

export interface Step {
  /** Undefined when the pod waits no longer. */
  readonly state: State | undefined;
  readonly effects: readonly Effect[];
}
