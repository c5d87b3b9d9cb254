// The slim forms of the objects that decide where a pod's volumes let it run.
import type {
  LabelSelector,
  NodeSelector,
  RawCsiDriver,
  RawCsiNode,
  RawStorageCapacity,
  RawStorageClass,
  RawVolume,
  RawVolumeClaim,
} from '../api/manifest.js';
import { parseQuantity } from '../api/quantity.js';
import type { Identity } from '../api/refs.js';
import { identify } from './objects.js';

export interface VolumeClaim extends Identity {
  readonly deleting: boolean;
  readonly volume: string | undefined;
  readonly storageClass: string | undefined;
  /** How many may use it at once. Undefined if any number may. */
  readonly limit: 'one pod' | 'one node' | undefined;
  /** In bytes. */
  readonly size: number;
  /** Set while a volume is being made for that node. */
  readonly selectedNode: string | undefined;
}

export function slimVolumeClaim(raw: RawVolumeClaim): VolumeClaim {
  return {
    ...identify('PersistentVolumeClaim', raw),
    deleting: raw.metadata.deletionTimestamp !== undefined,
    volume: raw.spec.volumeName || undefined,
    storageClass: raw.spec.storageClassName,
    limit: limitOf(raw),
    size: parseQuantity(raw.spec.resources?.requests?.storage ?? 0) ?? 0,
    selectedNode: raw.metadata.annotations?.['volume.kubernetes.io/selected-node'],
  };
}

function limitOf({ spec, status }: RawVolumeClaim): VolumeClaim['limit'] {
  if (spec.accessModes?.includes('ReadWriteOncePod')) return 'one pod';
  // The volume that a claim is bound to may allow more than the claim asks for.
  const modes = status?.accessModes ?? spec.accessModes ?? [];
  return modes.includes('ReadWriteOnce') && !modes.includes('ReadWriteMany') ? 'one node' : undefined;
}

export interface Volume extends Identity {
  readonly reach: NodeSelector | undefined;
  /** Its CSI driver, if it has one. */
  readonly driver: string | undefined;
}

const ZONE_LABELS = ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region'];

export function slimVolume(raw: RawVolume): Volume {
  // Older volumes give their zones in labels, joined by two underscores.
  const matchExpressions = ZONE_LABELS.flatMap((key) => {
    const values = raw.metadata.labels?.[key]?.split('__');
    return values ? [{ key, operator: 'In', values }] : [];
  });
  const byLabel = matchExpressions.length > 0 ? { nodeSelectorTerms: [{ matchExpressions }] } : undefined;
  return {
    ...identify('PersistentVolume', raw),
    reach: raw.spec.nodeAffinity?.required ?? byLabel,
    driver: raw.spec.csi?.driver,
  };
}

export interface StorageClass extends Volume {
  readonly waitsForPod: boolean;
}

export function slimStorageClass(raw: RawStorageClass): StorageClass {
  const nodeSelectorTerms = (raw.allowedTopologies ?? []).map(({ matchLabelExpressions = [] }) => ({
    matchExpressions: matchLabelExpressions.map((expression) => ({ ...expression, operator: 'In' })),
  }));
  return {
    ...identify('StorageClass', raw),
    driver: raw.provisioner,
    waitsForPod: raw.volumeBindingMode === 'WaitForFirstConsumer',
    reach: nodeSelectorTerms.length > 0 ? { nodeSelectorTerms } : undefined,
  };
}

export interface CsiDriver extends Identity {
  readonly reportsCapacity: boolean;
}

export function slimCsiDriver(raw: RawCsiDriver): CsiDriver {
  return { ...identify('CSIDriver', raw), reportsCapacity: raw.spec.storageCapacity ?? false };
}

export interface CsiNode extends Identity {
  /** The most volumes that each driver can attach to the node. */
  readonly volumeLimits: ReadonlyMap<string, number>;
}

export function slimCsiNode(raw: RawCsiNode): CsiNode {
  const limits = raw.spec.drivers?.map(({ name, allocatable }) => [name, allocatable?.count ?? Infinity] as const);
  return { ...identify('CSINode', raw), volumeLimits: new Map(limits) };
}

export interface StorageCapacity extends Identity {
  readonly storageClass: string;
  readonly topology: LabelSelector | undefined;
  /** The size of the largest volume that can be made, in bytes. */
  readonly largest: number;
}

export function slimStorageCapacity(raw: RawStorageCapacity): StorageCapacity {
  const largest = parseQuantity(raw.maximumVolumeSize ?? raw.capacity ?? 0) ?? 0;
  return {
    ...identify('CSIStorageCapacity', raw),
    storageClass: raw.storageClassName,
    topology: raw.nodeTopology,
    largest,
  };
}
