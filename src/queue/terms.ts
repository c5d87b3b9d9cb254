// What an administrator has granted a namespace, by its labels and annotations.
import { parseLongDuration } from '../api/duration.js';
import { PREFIX, type Keys } from '../api/keys.js';
import { labelOf } from '../api/selectors.js';
import { Cluster } from '../cache/cluster.js';
import { indexOf, keysOf } from '../cache/extensions.js';
import type { Namespace } from '../cache/objects.js';
import { deploymentOf, type Pod } from '../cache/pod.js';
import { namespaceProblems } from '../cache/stray-keys.js';
import { gpuConfig } from '../config/gpu.js';
import type { View } from '../framework/plugin.js';
import { heldGpus } from './held.js';
import { pastUseOf } from './usage.js';

export const KEYS: Keys = {
  /** The namespace's share of the GPUs under `gpu.order: fair`: a number above 0. The default is 1. */
  'gpu-weight': { place: 'namespace label' },
  /**
   * The most GPUs that the namespace holds at once. Lowering it ends no job by itself, but a waiter that may evict, by
   * priority or `max-runtime`, takes as many as it must to get under it. Other schedulers' jobs count. A pod that is
   * stuck terminating on a lost node does not, nor towards a guarantee or share.
   */
  'gpu-max': { place: 'namespace label' },
  /** Like `gpu-max`, but it counts slots, whatever their GPUs. */
  'gpu-max-slots': { place: 'namespace label' },
  /**
   * How many GPUs the namespace gets back when it needs them. Until then they are lent, but only to jobs that Berth may
   * evict. Guarantees that add up to more than the cluster has shrink in proportion.
   */
  'gpu-guarantee': { place: 'namespace label' },
  /**
   * A duration such as `8h`, or whole days such as `2d`. A GPU job that has run this long is evicted once another
   * workload waits for its room.
   */
  'max-runtime': { place: 'namespace label' },
  /**
   * Workloads, as `job/train,pod/x`, that go to the front of the queue until you remove them. The kind is `pod`, the
   * pod's controller, `deployment`, `jobset` or `leaderworkerset`. For a CronJob, name its Job.
   * One member takes its whole gang or pair along.
   */
  expedite: { place: 'namespace annotation' },
};

export interface Terms {
  readonly weight: number;
  readonly maxGpus?: number | undefined;
  readonly maxSlots?: number | undefined;
  /** In GPUs, as written. `guaranteeOf` gives what the cluster can honour. */
  readonly guarantee: number;
  readonly maxRuntimeMs?: number | undefined;
  /** Workloads as `kind/name`, with the kind in full and in lower case. */
  readonly expedited: ReadonlySet<string>;
  /** Each names a bad key and its fix. */
  readonly problems: readonly string[];
}

const DEFAULT: Terms = { weight: 1, guarantee: 0, expedited: new Set(), problems: [] };
const known = new WeakMap<Namespace, Terms>();

/** kubectl's short names. */
const SHORT_KINDS = new Map([
  ['po', 'pod'],
  ['deploy', 'deployment'],
  ['sts', 'statefulset'],
  ['rs', 'replicaset'],
]);

function read({ name, labels, annotations, deleting }: Namespace): Terms {
  const problems: string[] = [];
  const label = (key: string, parse: (text: string) => number | undefined, expected: string): number | undefined => {
    const text = labelOf(labels, PREFIX + key);
    const value = text === undefined ? text : parse(text);
    if (text !== undefined && value === undefined)
      problems.push(`the label ${PREFIX}${key} of namespace ${name} is "${text}"; set it to ${expected}`);
    return value;
  };
  const number = (key: string, pattern = /^\d{1,9}$/, expected = 'a whole number'): number | undefined =>
    label(key, (text) => (pattern.test(text) ? Number(text) : undefined), expected);
  const workloads = (annotations[`${PREFIX}expedite`] ?? '').split(/[\s,]+/).filter(Boolean);
  const parsed = workloads.map(parseWorkload);
  const bad = workloads[parsed.indexOf(undefined)];
  if (bad !== undefined)
    problems.push(
      `the annotation ${PREFIX}expedite of namespace ${name} has ${JSON.stringify(bad.slice(0, 64))}; write each workload as kind/name, such as job/train`,
    );
  return {
    weight: number('gpu-weight', /^(?=.*[1-9])\d{1,6}(\.\d{1,6})?$/, 'a number above 0, such as 3 or 0.5') ?? 1,
    maxGpus: number('gpu-max'),
    maxSlots: number('gpu-max-slots'),
    // A deleted namespace can linger for days, and can have no new pod.
    guarantee: deleting ? 0 : (number('gpu-guarantee') ?? 0),
    maxRuntimeMs: label(
      'max-runtime',
      (text) => parseLongDuration(text) || undefined,
      'a duration such as 8h, 90m or 2d',
    ),
    expedited: new Set(parsed.flatMap((workload) => workload ?? [])),
    problems,
  };
}

/** It takes what kubectl takes or prints, such as `jobs/train`, `job.batch/train` and `sts/notebook`. */
function parseWorkload(text: string): string | undefined {
  const [, kind, name] = /^([a-z]+)(?:\.[a-z0-9.-]+)?\/([a-z0-9.-]+)$/.exec(text.toLowerCase()) ?? [];
  return kind && name && `${SHORT_KINDS.get(kind) ?? kind.replace(/s$/, '')}/${name}`;
}

function termsOfObject(namespace: Namespace): Terms {
  let terms = known.get(namespace);
  if (!terms) known.set(namespace, (terms = read(namespace)));
  return terms;
}

export function termsOf(name: string, cluster: Cluster): Terms {
  const namespace = cluster.namespaces.get(name);
  return namespace ? termsOfObject(namespace) : DEFAULT;
}

/** Each names a key of the namespace that is mistyped or has a bad value, and its fix. */
export function badKeysOf(namespace: Namespace, { plugins }: View): string[] {
  return [...namespaceProblems(namespace, keysOf(plugins)), ...termsOfObject(namespace).problems];
}

/** Returns a function that gives the namespaces whose terms pass the test. */
export function namespacesWith(test: (terms: Terms) => boolean): (cluster: Cluster) => ReadonlySet<Namespace> {
  const index = indexOf(
    ({ namespaces }) => namespaces,
    (namespace) => (test(termsOfObject(namespace)) ? '' : undefined),
  );
  return (cluster) => index(cluster).get('');
}

export function isExpedited(pod: Pod, cluster: Cluster): boolean {
  const { expedited } = termsOf(pod.namespace, cluster);
  if (expedited.size === 0) return false;
  const { name, controller, labels } = pod;
  const owners = {
    pod: name,
    ...(controller && controller.kind !== 'Pod' && { [controller.kind.toLowerCase()]: controller.name }),
    deployment: deploymentOf(pod),
    jobset: labels['jobset.sigs.k8s.io/jobset-name'],
    leaderworkerset: labels['leaderworkerset.sigs.k8s.io/name'],
  };
  return Object.entries(owners).some(([kind, owner]) => owner !== undefined && expedited.has(`${kind}/${owner}`));
}

export function isFair({ config }: View): boolean {
  return gpuConfig(config).order === 'fair';
}

/** The GPUs that the namespace holds and its past use, for each unit of its weight, if it had so many more. */
export function shareOf(namespace: string, view: View, more = 0): number {
  return (
    (heldGpus(namespace, view) + more + (pastUseOf(namespace, view) ?? 0)) / termsOf(namespace, view.cluster).weight
  );
}
