// The slim forms of everything that Berth watches besides pods, nodes and storage.
import { PREFIX } from '../api/keys.js';
import type { Labels, Manifest, RawLease, RawPodTemplate, Template } from '../api/manifest.js';
import { derivedName } from '../api/names.js';
import { claimRecord, type RecordOf } from '../api/records.js';
import type { Identity, Kind } from '../api/refs.js';

export interface Versioned extends Identity {
  readonly version: string;
}

/** Versions are decimal counters on every API server that is backed by etcd. No promise rests on this comparison. */
export function isAsNew(version: string, other: string): boolean {
  return version.length === other.length ? version >= other : version.length > other.length;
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

export interface ResourceClaim extends Identity {
  readonly deleting: boolean;
}

export function slimResourceClaim(raw: Manifest): ResourceClaim {
  return { ...identify('ResourceClaim', raw), deleting: raw.metadata.deletionTimestamp !== undefined };
}

export const CLAIM_LABEL = `${PREFIX}claim`;
export const CLAIM_NODE = `${PREFIX}node`;

export type Holder = RecordOf<typeof claimRecord>['holders'][number];

/** The Lease that lists who may take a node's slots. */
export interface Claim extends Versioned {
  /** Empty if the Lease does not say. */
  readonly node: string;
  /** Undefined if the node or the record cannot be read, which closes the node. */
  readonly holders: readonly Holder[] | undefined;
}

export function claimName(node: string, slotsId: string): string {
  return derivedName(node, slotsId, node);
}

/** What to tell the operator of a claim that cannot be read. */
export function damageOf(node: string, { name, namespace }: Claim): string {
  return (
    `Node ${node} takes no new job, because its claim is damaged or from a later release of Berth. Upgrade again, or ` +
    `delete the claim, which ends no job: kubectl delete lease ${name} -n ${namespace}`
  );
}

export function slimClaim(raw: RawLease): Claim {
  const { annotations } = raw.metadata;
  const node = annotations?.[CLAIM_NODE] ?? '';
  return { ...identify('Lease', raw), node, holders: node ? claimRecord.read(annotations)?.holders : undefined };
}
