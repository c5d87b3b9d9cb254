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
  readonly hasGpu: boolean;
  /** Devices advertised, which can be none on a GPU node. */
  readonly gpus: number;
  readonly slots: number;
  readonly problems: readonly string[];
}

export const CORDON: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
