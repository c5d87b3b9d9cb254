import type { Labels, Taint } from '../api/manifest.js';
import type { Amounts } from '../api/quantity.js';

export interface Node {
  readonly name: string;
  readonly uid: string;
  readonly labels: Labels;
  /** A cordon appears here as its taint. */
  readonly taints: readonly Taint[];
  readonly cordoned: boolean;
  readonly allocatable: Amounts;
  readonly os: string;
  readonly notReadySince: number | undefined;
  /** Its conditions that tell of a fault, such as DiskPressure. For Ready, the reason why it is not. */
  readonly troubles: readonly string[];
  /** When it turned Ready, if it is Ready now and has not always been. */
  readonly recoveredAt: number | undefined;
  /** How many pods that take a slot may run here at once. */
  readonly slots: number;
  /** The name of the Lease that guards them, whether or not it exists. */
  readonly claimName: string;
  /** What the plugins have read from it. See `nodeData`. */
  readonly data: Readonly<Record<string, unknown>>;
  /** Each names a bad label and its fix. */
  readonly problems: readonly string[];
}

export const CORDON: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
