// The slim forms of everything that Berth watches besides pods, nodes and storage.
import { hasBerthsPrefix, PREFIX } from '../api/keys.js';
import type {
  DeviceSelector,
  Labels,
  Manifest,
  NodeSelector,
  RawLease,
  RawPodTemplate,
  RawResourceClaim,
  Template,
} from '../api/manifest.js';
import { derivedName, digestOf } from '../api/names.js';
import { claimRecord, type RecordOf } from '../api/records.js';
import type { Identity, Kind } from '../api/refs.js';

export interface Versioned extends Identity {
  readonly version: string;
}

/** Versions are decimal counters on every API server that is backed by etcd. Compare only those of one kind. */
export function isAsNew(version: string, other: string): boolean {
  return version.length === other.length ? version >= other : version.length > other.length;
}

export function identify(kind: Kind, { metadata }: Manifest): Versioned {
  const { namespace = '', name = '', uid = '', resourceVersion = '' } = metadata;
  return { kind, namespace, name, uid, version: resourceVersion };
}

export interface Namespace extends Identity {
  readonly labels: Labels;
  /** Only those that have Berth's prefix, or nearly. */
  readonly annotations: Labels;
  readonly deleting: boolean;
}

export function slimNamespace(raw: Manifest): Namespace {
  const { labels = {}, annotations = {}, deletionTimestamp } = raw.metadata;
  const deleting = deletionTimestamp !== undefined;
  const own = Object.entries(annotations).filter(([key]) => hasBerthsPrefix(key));
  return { ...identify('Namespace', raw), labels, annotations: Object.fromEntries(own), deleting };
}

export interface PodTemplate extends Identity {
  readonly template: Template;
}

export function slimPodTemplate(raw: RawPodTemplate): PodTemplate {
  return { ...identify('PodTemplate', raw), template: raw.template };
}

export interface DeviceRequest {
  readonly deviceClass: string;
  readonly count: number;
  /** It asks for every device that matches, in place of `count`. */
  readonly all: boolean;
  /** CEL expressions, all of which a device must meet. */
  readonly selectors: readonly string[];
}

export interface ResourceClaim extends Identity {
  readonly deleting: boolean;
  /** It was made for one pod, from a template. Any other claim can be shared. */
  readonly isPrivate: boolean;
  /** For each request, its alternatives. One with `adminAccess` uses up no device, and is left out. */
  readonly requests: readonly (readonly DeviceRequest[])[];
  /** It has constraints between its devices, or asks for a part of one. Berth models neither. */
  readonly isIntricate: boolean;
  /** The same for claims that ask for the same. */
  readonly digest: string;
  /** The UIDs of the pods that use it. */
  readonly users: readonly string[];
  /** The devices that it has been given, each as `driver/pool/name`. */
  readonly allocated: readonly string[];
  /** Once it is allocated, the nodes that its devices are on. */
  readonly reach: NodeSelector | undefined;
}

export function expressionsOf(selectors: readonly DeviceSelector[] = []): string[] {
  return selectors.map(({ cel }) => cel?.expression ?? '');
}

export function slimResourceClaim(raw: RawResourceClaim): ResourceClaim {
  const { metadata, spec, status } = raw;
  const requests = (spec?.devices?.requests ?? []).map(({ exactly, firstAvailable = [] }) =>
    exactly?.adminAccess ? [] : exactly ? [exactly] : firstAvailable,
  );
  const results = status?.allocation?.devices?.results ?? [];
  return {
    ...identify('ResourceClaim', raw),
    deleting: metadata.deletionTimestamp !== undefined,
    isPrivate: metadata.ownerReferences?.some(({ kind }) => kind === 'Pod') ?? false,
    requests: requests.map((alternatives) =>
      alternatives.map(({ deviceClassName, count = 1, allocationMode, selectors }) => ({
        deviceClass: deviceClassName,
        count,
        all: allocationMode === 'All',
        selectors: expressionsOf(selectors),
      })),
    ),
    isIntricate: !!spec?.devices?.constraints?.length || requests.flat().some(({ capacity }) => capacity),
    digest: digestOf(JSON.stringify(spec ?? {})),
    users: status?.reservedFor?.map(({ uid }) => uid) ?? [],
    allocated: results.flatMap(({ driver, pool, device, adminAccess }) =>
      adminAccess ? [] : `${driver}/${pool}/${device}`,
    ),
    reach: status?.allocation?.nodeSelector,
  };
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
  /** The version of the pods from which on the cache shows the bound pods that `holders` leaves out. */
  readonly unlistedAt?: string | undefined;
}

/** No node has two dots in a row in its name. */
const NAMESPACE_SUBJECT = 'namespace..';

/** A namespace with a cap has a claim too. This stands where the name of a node would. */
export function subjectFor(namespace: string): string {
  return NAMESPACE_SUBJECT + namespace;
}

/** Undefined for the claim of a node. */
export function namespaceOfSubject(subject: string): string | undefined {
  return subject.startsWith(NAMESPACE_SUBJECT) ? subject.slice(NAMESPACE_SUBJECT.length) : undefined;
}

/** Whether a pod on that node is where the claim of that subject expects it. */
export function covers(subject: string, node: string | undefined): boolean {
  return node === subject || (node !== undefined && subject.startsWith(NAMESPACE_SUBJECT));
}

/** The value of a claim's label, and a part of its name. */
export const CLAIMED = 'gpu';

export function claimName(subject: string): string {
  return derivedName(subject, CLAIMED, subject);
}

/** What to tell the operator of a claim that cannot be read. */
export function damageOf(node: string, { name, namespace }: Claim): string {
  const capped = namespaceOfSubject(node);
  return (
    `${capped === undefined ? `Node ${node}` : `Namespace ${capped}`} takes no new job, because its claim is damaged or from a later release of Berth. Upgrade again, or ` +
    `delete the claim, which ends no job: kubectl delete lease ${name} -n ${namespace}`
  );
}

export function slimClaim(raw: RawLease): Claim {
  const { annotations } = raw.metadata;
  const node = annotations?.[CLAIM_NODE] ?? '';
  const { holders, unlisted } = (node ? claimRecord.read(annotations) : undefined) ?? {};
  const unlistedAt = unlisted?.lease === raw.metadata.uid ? unlisted?.version : undefined;
  return { ...identify('Lease', raw), node, holders, unlistedAt };
}
