// What is replayed: jobs, the nodes and namespaces that they run in, and the pods that a job becomes.
import { PREFIX } from '../api/keys.js';
import type { Manifest, RawNode, RawPod, Template } from '../api/manifest.js';
import { parseAmounts } from '../api/quantity.js';
import { isDevice } from '../cache/gpus.js';
import type { Config } from '../config/schema.js';

export interface Job {
  /** In milliseconds since 1970. */
  readonly submitted: number;
  /** When it really started, where that is known. A replay does not read it. */
  readonly started?: number | undefined;
  readonly durationMs: number;
  readonly gpus: number;
  /** The name of its namespace. */
  readonly team: string;
  readonly priority?: number | undefined;
  /** It becomes `activeDeadlineSeconds`, and ends a job that would run longer. */
  readonly limitSeconds?: number | undefined;
  /** Of the whole job, in cores and in bytes. */
  readonly cpu?: number | undefined;
  readonly memory?: number | undefined;
  /** The pods that it really had. Without them, it gets as few as the largest node allows. */
  readonly pods?: readonly Template[] | undefined;
}

export interface Site {
  readonly nodes: readonly RawNode[];
  /** A team needs one only for its labels. */
  readonly namespaces: readonly Manifest[];
}

/** How the site's nodes advertise their GPUs, and the most that one of them has. */
export interface Hardware {
  readonly resource: string;
  readonly mostGpus: number;
}

export function hardwareOf({ nodes }: Site, config: Config): Hardware {
  const offers = nodes.flatMap(({ status }) => Object.entries(parseAmounts(status?.allocatable)));
  const [resource, mostGpus] = offers
    .filter(([name]) => isDevice(name, config))
    .reduce((a, b) => (b[1] > a[1] ? b : a), ['nvidia.com/gpu', 0]);
  return { resource, mostGpus: Math.max(1, mostGpus) };
}

/** GPU nodes are often tainted, and a trace does not say what its jobs tolerate. */
const tolerations = [{ operator: 'Exists' }];

function templatesOf({ gpus, cpu, memory, priority, limitSeconds }: Job, { resource, mostGpus }: Hardware): Template[] {
  return Array.from({ length: Math.ceil(gpus / mostGpus) }, (_, index) => {
    const own = Math.min(mostGpus, gpus - index * mostGpus);
    const requests = {
      ...(cpu && { cpu: `${Math.ceil((1000 * cpu * own) / gpus)}m` }),
      ...(memory && { memory: `${Math.ceil((memory * own) / gpus)}` }),
    };
    const containers = [{ name: 'main', image: 'job', resources: { requests, limits: { [resource]: `${own}` } } }];
    return { spec: { containers, tolerations, restartPolicy: 'Never', priority, activeDeadlineSeconds: limitSeconds } };
  });
}

/** The pods of one run of the job. Several are a gang. */
export function podsOf(job: Job, name: string, run: number, hardware: Hardware): RawPod[] {
  const templates = job.pods ?? templatesOf(job, hardware);
  const gang = templates.length > 1 && {
    labels: { [`${PREFIX}gang`]: name },
    annotations: { [`${PREFIX}gang-size`]: `${templates.length}` },
  };
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: name, controller: true }];
  return templates.map(({ metadata, spec }, index) => {
    const uid = `${name}-${run}-${index}`;
    const keys = gang && {
      labels: { ...metadata?.labels, ...gang.labels },
      annotations: { ...metadata?.annotations, ...gang.annotations },
    };
    return { metadata: { ...metadata, ...keys, name: uid, uid, namespace: job.team, ownerReferences }, spec };
  });
}
