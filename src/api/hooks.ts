import type { RawPod } from './manifest.js';

/** The start of every text that Berth gives kube-scheduler for a pod. */
export const SIGNATURE = 'Berth: ';

/** Berth will not do what was asked, for a reason that the pod's user should see. kube-scheduler tries again. */
export class Refusal extends Error {}

export type FilterResult =
  | { readonly kind: 'pass'; readonly nodes: readonly string[] }
  | {
      readonly kind: 'reject';
      readonly reason: string;
      /** Nodes where preemption could help, and nodes where it could not. */
      readonly resolvable: readonly string[];
      readonly unresolvable: readonly string[];
    };

export interface BindRequest {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly node: string;
}

export interface Preemption {
  readonly node: string;
  /** UIDs. */
  readonly victims: readonly string[];
  readonly budgetViolations: number;
}

/** kube-scheduler's four calls, apart from their wire format. */
export interface Hooks {
  filter(pod: RawPod, nodes: readonly string[]): Promise<FilterResult>;
  /** A score from 0 to 10 for each node, in order, or no scores if they are all alike. */
  prioritize(pod: RawPod, nodes: readonly string[]): number[];
  /** `closed` is aborted when kube-scheduler stops waiting for the answer. */
  bind(request: BindRequest, closed: AbortSignal): Promise<void>;
  /** The candidates that are not vetoed. */
  preempt(pod: RawPod, candidates: readonly Preemption[]): Promise<Preemption[]>;
}
