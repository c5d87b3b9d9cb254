// The slim forms of everything that Berth watches besides pods and nodes.
import { conditionsOf, timeOf, type Conditions } from '../api/conditions.js';
import { PREFIX, RUN_ONCE } from '../api/keys.js';
import type {
  Labels,
  Manifest,
  NodeSelector,
  RawLease,
  RawPodTemplate,
  RawStorageClass,
  RawVolume,
  RawVolumeClaim,
  RawWorkload,
  Template,
} from '../api/manifest.js';
import { decode, readRecord, type RecordOf } from '../api/records.js';
import type { Identity, Kind } from '../api/refs.js';

export interface Versioned extends Identity {
  readonly version: string;
}

export function identify(kind: Kind, { metadata }: Manifest): Versioned {
  const { namespace = '', name = '', uid = '', resourceVersion = '' } = metadata;
  return { kind, namespace, name, uid, version: resourceVersion };
}

export interface Namespace extends Identity {
  readonly labels: Labels;
}

export function slimNamespace(raw: Manifest): Namespace {
  return { ...identify('Namespace', raw), labels: raw.metadata.labels ?? {} };
}

export interface PodTemplate extends Identity {
  readonly template: Template;
}

export function slimPodTemplate(raw: RawPodTemplate): PodTemplate {
  return { ...identify('PodTemplate', raw), template: raw.template };
}

export interface VolumeClaim extends Identity {
  readonly volume: string | undefined;
  readonly storageClass: string | undefined;
  /** Set while a volume is being made for that node. */
  readonly selectedNode: string | undefined;
}

export function slimVolumeClaim(raw: RawVolumeClaim): VolumeClaim {
  return {
    ...identify('PersistentVolumeClaim', raw),
    volume: raw.spec.volumeName || undefined,
    storageClass: raw.spec.storageClassName,
    selectedNode: raw.metadata.annotations?.['volume.kubernetes.io/selected-node'],
  };
}

export interface Volume extends Identity {
  readonly reach: NodeSelector | undefined;
}

const ZONE_LABELS = ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region'];

export function slimVolume(raw: RawVolume): Volume {
  // Older volumes give their zones in labels, joined by two underscores.
  const matchExpressions = ZONE_LABELS.flatMap((key) => {
    const values = raw.metadata.labels?.[key]?.split('__');
    return values ? [{ key, operator: 'In', values }] : [];
  });
  const byLabel = matchExpressions.length > 0 ? { nodeSelectorTerms: [{ matchExpressions }] } : undefined;
  return { ...identify('PersistentVolume', raw), reach: raw.spec.nodeAffinity?.required ?? byLabel };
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
    waitsForPod: raw.volumeBindingMode === 'WaitForFirstConsumer',
    reach: nodeSelectorTerms.length > 0 ? { nodeSelectorTerms } : undefined,
  };
}

/** A Job that Berth made for a task. */
export interface TaskJob extends Versioned {
  readonly owner: string;
  readonly created: number;
  readonly deleting: boolean;
  readonly hasPod: boolean;
  readonly conditions: Conditions;
}

export function slimJob(raw: RawWorkload): TaskJob {
  const { active = 0, succeeded = 0, failed = 0, conditions } = raw.status ?? {};
  return {
    ...identify('Job', raw),
    owner: raw.metadata.ownerReferences?.[0]?.uid ?? '',
    created: timeOf(raw.metadata.creationTimestamp),
    deleting: raw.metadata.deletionTimestamp !== undefined,
    hasPod: active + succeeded + failed > 0,
    conditions: conditionsOf(conditions),
  };
}

/** A ReplicaSet whose pods have a run-once task. */
export interface Revision extends Versioned {
  readonly deployment: string | undefined;
  readonly run: RecordOf<'run'> | 'unreadable' | undefined;
}

export function slimRevision(raw: RawWorkload): Revision | undefined {
  if (raw.spec.template.metadata?.annotations?.[RUN_ONCE] === undefined) return undefined;
  const stored = conditionsOf(raw.status?.conditions)[RUN_ONCE];
  return {
    ...identify('ReplicaSet', raw),
    deployment: raw.metadata.ownerReferences?.find(({ kind, controller }) => controller && kind === 'Deployment')?.name,
    run: stored && (decode('run', stored.message) ?? 'unreadable'),
  };
}

export const CLAIM_LABEL = `${PREFIX}claim`;
export const CLAIM_NODE = `${PREFIX}node`;

export type Holder = RecordOf<'claim'>['holders'][number];

export interface Claim extends Versioned {
  readonly node: string;
  /** Undefined if the record cannot be read, which closes the node. */
  readonly holders: readonly Holder[] | undefined;
}

export function slimClaim(raw: RawLease): Claim {
  const { annotations } = raw.metadata;
  return {
    ...identify('Lease', raw),
    node: annotations?.[CLAIM_NODE] ?? '',
    holders: readRecord('claim', annotations)?.holders,
  };
}
