import type { Labels, Manifest, RawCondition, RawEvent } from '../api/manifest.js';
import type { Sample } from '../api/metrics.js';
import type { EventReason } from '../api/reasons.js';
import type { Identity, Ref } from '../api/refs.js';
import type { Versioned } from '../cache/objects.js';

export type Annotations = Readonly<Record<string, string | null>>;

export interface Notice {
  readonly kind: 'event';
  readonly target: Identity;
  readonly type: 'Normal' | 'Warning';
  readonly reason: EventReason;
  readonly message: string;
}

/** A write through the status subresource, if the kind has one. The object must still be at the version that was read. */
export interface Mark {
  readonly kind: 'mark';
  readonly target: Versioned;
  readonly annotations?: Annotations;
  readonly conditions?: readonly RawCondition[];
  readonly phase?: 'Failed';
  /** Puts the Job controller's finalizer on a pod, or takes it off. A Job counts only the pods that have it. */
  readonly jobTracking?: boolean;
  readonly dryRun?: boolean;
  readonly done?: () => readonly Action[];
  /** Without this, a refusal by the API server ends the plan, like any failure. */
  readonly refused?: (message: string) => readonly Action[];
}

/** What a plugin wants done. The functions in an action are pure: they say what follows from its outcome. */
export type Action =
  | Notice
  | Mark
  | Sample
  /** Has the kubelet stop the pod, which stays. A quota or an admission policy can refuse that. */
  | { readonly kind: 'expire'; readonly target: Identity; readonly refused: (message: string) => readonly Action[] }
  /** Suspends or resumes a Job, if it is still at the version that was read. */
  | {
      readonly kind: 'suspend';
      readonly target: Versioned;
      readonly suspend: boolean;
      readonly annotations: Annotations;
    }
  | { readonly kind: 'ungate'; readonly target: Identity }
  /** Writes a Lease in Berth's namespace, if it is still as it was read. Without `read`, there must be none yet. */
  | {
      readonly kind: 'store';
      readonly name: string;
      readonly read: Versioned | undefined;
      readonly labels: Labels;
      readonly annotations: Labels;
    }
  | { readonly kind: 'delete'; readonly target: Identity }
  | {
      readonly kind: 'create';
      readonly ref: Ref;
      readonly manifest: object;
      readonly created: (manifest: Manifest) => readonly Action[];
      readonly refused: (message: string) => readonly Action[];
    }
  | { readonly kind: 'read'; readonly ref: Ref; readonly next: (manifest: Manifest | undefined) => readonly Action[] }
  | {
      readonly kind: 'list';
      readonly ref: Ref;
      readonly labelSelector?: string;
      readonly next: (manifests: readonly Manifest[]) => readonly Action[];
      /** Without this, a refusal ends the plan. A starting API server refuses everyone, so it must lead only to a wait. */
      readonly refused?: () => readonly Action[];
    }
  | {
      readonly kind: 'read-events';
      readonly ref: Ref;
      readonly next: (events: readonly RawEvent[]) => readonly Action[];
    };

/** Actions run in order, and the first that fails ends the plan. */
export interface Plan {
  readonly actions: readonly Action[];
  readonly recheckAt?: number | undefined;
}

export const NOTHING: Plan = { actions: [] };

export function act(...actions: Action[]): Plan {
  return { actions };
}

export function inform(target: Identity, reason: EventReason, message: string): Notice {
  return { kind: 'event', target, type: 'Normal', reason, message };
}

export function warn(target: Identity, reason: EventReason, message: string): Notice {
  return { kind: 'event', target, type: 'Warning', reason, message };
}
