// What Kubernetes' own controllers make of a workload: the objects between it and its pods, and what they add to each pod.
// Hashes, UIDs and the random ends of names have their real form, but not the values that the cluster would give them.
import type { Labels, Manifest, Metadata, OwnerReference, PodSpec, RawPod, Template } from '../api/manifest.js';
import { digestOf } from '../api/names.js';

/** A workload, with the fields that bear on its pods. It has its name, namespace and UID. */
export interface Controller extends Manifest {
  readonly kind: string;
  readonly spec?: {
    readonly template?: Template;
    readonly jobTemplate?: Partial<Controller>;
    readonly manualSelector?: boolean;
    readonly completionMode?: string;
    readonly backoffLimitPerIndex?: number;
    readonly serviceName?: string;
    readonly ordinals?: { readonly start?: number };
    readonly volumeClaimTemplates?: readonly { readonly metadata: { readonly name: string } }[];
  };
}

export interface Lineage {
  /** The workload, and then the ReplicaSet, ControllerRevision or Job through which it makes its pods, if any. Empty for a bare pod. */
  readonly owners: readonly Controller[];
  /** What all its pods have in common. */
  readonly shared: Template;
  /** Its pod of that number, given what admission has made of `shared`. */
  podAt(index: number, admitted: Template): RawPod;
}

const INDEX = 'batch.kubernetes.io/job-completion-index';
/** The API server cuts a `generateName` to this length, and adds five characters. */
const LONGEST_STEM = 58;

/** The DaemonSet controller adds these, so that its pods run on nodes in any condition. */
const DAEMON_TOLERATIONS = [
  ...['not-ready', 'unreachable'].map((name) => [name, 'NoExecute'] as const),
  ...['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'].map((name) => [name, 'NoSchedule'] as const),
];

export function lineageOf(workload: Controller, template: Template, now: number): Lineage {
  const { kind, metadata, spec } = workload;
  const { name = '', uid = '' } = metadata;
  const hash = digestOf(uid);
  const child = (ofKind: string, suffix: string, own: Partial<Controller>): Controller => ({
    ...own,
    kind: ofKind,
    metadata: { ...own.metadata, name: `${name}-${suffix}`, uid: `${uid}-1`, ownerReferences: ownedBy(workload) },
  });
  switch (kind) {
    case 'Pod':
      return { owners: [], shared: template, podAt: (_index, pod) => amended(pod, { name }) };
    case 'Deployment': {
      const shared = amended(template, { labels: { 'pod-template-hash': hash } });
      const replicaSet = child('ReplicaSet', hash, { spec: { ...spec, template: shared } });
      return { ...replicasOf(replicaSet, shared), owners: [workload, replicaSet] };
    }
    case 'CronJob': {
      const job = child('Job', String(Math.floor(now / 60_000)), spec?.jobTemplate ?? {});
      return { ...ofJob(job, template), owners: [workload, job] };
    }
    case 'Job':
      return ofJob(workload, template);
    case 'StatefulSet': {
      const own = { metadata: { labels: { 'controller.kubernetes.io/hash': hash } }, data: { spec: { template } } };
      const labels = { 'controller-revision-hash': `${name}-${hash}` };
      const owners = [workload, child('ControllerRevision', hash, own)];
      return { ...ofStatefulSet(workload, amended(template, { labels })), owners };
    }
    case 'DaemonSet': {
      const labels = { 'controller-revision-hash': hash, 'pod-template-generation': '1' };
      const network = template.spec.hostNetwork ? [['network-unavailable', 'NoSchedule'] as const] : [];
      const added = [...DAEMON_TOLERATIONS, ...network].map(([key, effect]) => ({
        key: `node.kubernetes.io/${key}`,
        operator: 'Exists',
        effect,
      }));
      const tolerations = [...(template.spec.tolerations ?? []), ...added];
      return replicasOf(workload, amended(template, { labels }, { tolerations }));
    }
    default:
      return replicasOf(workload, template);
  }
}

/** The name of a pod without the part that tells it from the others of its workload. */
export function stemOf(podName: string): string {
  return podName.replace(/-\d+(-x{5})?$/, '');
}

function replicasOf(owner: Controller, shared: Template): Lineage {
  const stem = `${owner.metadata.name ?? ''}-`.slice(0, LONGEST_STEM);
  return {
    owners: [owner],
    shared,
    podAt: (index, pod) =>
      amended(pod, { name: stem + String(index).padStart(5, '0'), ownerReferences: ownedBy(owner) }),
  };
}

function ofJob(job: Controller, template: Template): Lineage {
  const { name = '', uid = '' } = job.metadata;
  const { manualSelector, completionMode, backoffLimitPerIndex } = job.spec ?? {};
  const labels = {
    'job-name': name,
    'controller-uid': uid,
    'batch.kubernetes.io/job-name': name,
    'batch.kubernetes.io/controller-uid': uid,
  };
  const plain = replicasOf(job, manualSelector ? template : amended(template, { labels }));
  if (completionMode !== 'Indexed') return plain;
  const failures = backoffLimitPerIndex !== undefined && { 'batch.kubernetes.io/job-index-failure-count': '0' };
  return {
    ...plain,
    podAt: (index, pod) =>
      amended(
        plain.podAt(index, pod),
        {
          name: `${name.slice(0, LONGEST_STEM - `-${index}-`.length)}-${index}-xxxxx`,
          labels: { [INDEX]: String(index) },
          annotations: { [INDEX]: String(index), ...failures },
        },
        { hostname: `${name}-${index}` },
      ),
  };
}

function ofStatefulSet(set: Controller, template: Template): Lineage {
  const { ordinals, serviceName, volumeClaimTemplates = [] } = set.spec ?? {};
  const ordinalOf = (index: number): number => (ordinals?.start ?? 0) + index;
  const nameOf = (index: number): string => `${set.metadata.name ?? ''}-${ordinalOf(index)}`;
  const volumesOf = (index: number, { spec }: Template): Partial<PodSpec> => {
    const claims = volumeClaimTemplates.map(({ metadata: { name } }) => ({
      name,
      persistentVolumeClaim: { claimName: `${name}-${nameOf(index)}` },
    }));
    const others = spec.volumes?.filter(({ name }) => !claims.some((claim) => claim.name === name)) ?? [];
    return claims.length > 0 ? { volumes: [...claims, ...others] } : {};
  };
  return {
    owners: [set],
    // Its containers mount the claims, so admission needs those of some pod.
    shared: amended(template, {}, volumesOf(0, template)),
    podAt(index, pod) {
      const name = nameOf(index);
      const labels = {
        'statefulset.kubernetes.io/pod-name': name,
        'apps.kubernetes.io/pod-index': String(ordinalOf(index)),
      };
      const identity = { hostname: name, subdomain: serviceName };
      return amended(pod, { name, labels, ownerReferences: ownedBy(set) }, { ...identity, ...volumesOf(index, pod) });
    },
  };
}

function amended({ metadata, spec }: Template, added: Metadata, fields: object = {}): RawPod {
  const merge = (own: Labels | undefined, more: Labels | undefined): Labels | undefined =>
    more ? { ...own, ...more } : own;
  const labels = merge(metadata?.labels, added.labels);
  const annotations = merge(metadata?.annotations, added.annotations);
  return { metadata: { ...metadata, ...added, labels, annotations }, spec: { ...spec, ...fields } };
}

function ownedBy({ kind, metadata: { name = '', uid = '' } }: Controller): OwnerReference[] {
  return [{ kind, name, uid, controller: true }];
}
