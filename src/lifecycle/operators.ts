// The operators that people train and serve with: which pods each one makes, and which of them it makes at the same time.
import { z } from 'zod';
import type { Labels, Template } from '../api/manifest.js';
import type { Kind } from '../api/refs.js';

/** The pods that a workload makes from one template, such as its workers. */
export interface Role {
  readonly name: string;
  /** Roles of one stage are made together. Those of another stage may be made only after these run. */
  readonly stage: string;
  /** How many pods are made. */
  readonly replicas: number;
  /** How many of them the workload needs to run, if that is fewer. */
  readonly minimum?: number;
  readonly template: Template | undefined;
  /** Where the template is in the workload. */
  readonly path: readonly (string | number)[];
  /** Labels that the operator adds to the pods, enough for `Operator.originOf`. */
  readonly labels: Labels;
}

export interface Layout {
  readonly roles: readonly Role[];
  /** For a workload that runs several copies of all its roles: how many, and the label that numbers them. */
  readonly copies?: { readonly count: number; readonly label: string };
  /** Why its pods cannot start all or none, with the fix. */
  readonly obstacle?: string;
}

/** Where a pod stands in its workload. */
export interface Origin {
  readonly workload: string;
  readonly role: string;
  /** Which copy of the roles it belongs to. */
  readonly copy?: string;
  /** It differs between the pods from before and after a restart of the whole. */
  readonly attempt?: string;
}

export interface Operator {
  readonly kind: Kind;
  /** Undefined for a pod that this operator did not make. */
  readonly originOf: (labels: Labels) => Origin | undefined;
  /** Undefined if the object does not have the shape of its kind. */
  layoutOf(object: unknown): Layout | undefined;
}

function operator<T>(
  kind: Kind,
  schema: z.ZodType<T>,
  originOf: Operator['originOf'],
  layoutOf: (object: T) => Layout,
): Operator {
  return {
    kind,
    originOf,
    layoutOf(object) {
      const parsed = schema.safeParse(object);
      return parsed.success ? layoutOf(parsed.data) : undefined;
    },
  };
}

const amount = z.int().min(0);
const template = z.custom<Template>().optional();
const metadata = z.object({ name: z.string().default(''), annotations: z.record(z.string(), z.string()).nullish() });
const workload = <Spec extends z.ZodRawShape>(
  spec: Spec,
): z.ZodObject<{ metadata: typeof metadata; spec: z.ZodObject<Spec> }> => z.object({ metadata, spec: z.object(spec) });

const JOBSET = 'jobset.sigs.k8s.io/';
const JOBSET_EXCLUSIVE = `alpha.${JOBSET}exclusive-topology`;

const jobSet = operator(
  'JobSet',
  workload({
    startupPolicy: z.object({ startupPolicyOrder: z.string() }).optional(),
    replicatedJobs: z.array(
      z.object({
        name: z.string(),
        replicas: amount.default(1),
        dependsOn: z.array(z.unknown()).default([]),
        template: z.object({
          metadata: metadata.optional(),
          spec: z.object({ parallelism: amount.default(1), completions: amount.optional(), template }),
        }),
      }),
    ),
  }),
  ({ [`${JOBSET}jobset-name`]: name, [`${JOBSET}replicatedjob-name`]: role, [`${JOBSET}restart-attempt`]: attempt }) =>
    name && role ? { workload: name, role, attempt } : undefined,
  ({ metadata, spec: { replicatedJobs, startupPolicy } }) => ({
    roles: replicatedJobs.map(({ name, replicas, dependsOn, template: { spec } }, index) => ({
      name,
      stage: dependsOn.length > 0 || startupPolicy?.startupPolicyOrder === 'InOrder' ? name : '',
      replicas: replicas * Math.min(spec.parallelism, spec.completions ?? Infinity),
      template: spec.template,
      path: ['spec', 'replicatedJobs', index, 'template', 'spec', 'template'],
      labels: { [`${JOBSET}jobset-name`]: metadata.name, [`${JOBSET}replicatedjob-name`]: name },
    })),
    obstacle: [metadata, ...replicatedJobs.map((job) => job.template.metadata)].some(
      (each) => each?.annotations?.[JOBSET_EXCLUSIVE] && !each.annotations[`alpha.${JOBSET}node-selector`],
    )
      ? `under ${JOBSET_EXCLUSIVE} a Job's other pods are made only after its first has a node; use colocate in its place, or no gang`
      : undefined,
  }),
);

const KUBEFLOW = 'training.kubeflow.org/';
const replicaSpecs = z.record(z.string(), z.object({ replicas: amount.default(1), template }));

/** Kubeflow's operators differ in their own name, and in the label that has a pod's role. */
function kubeflow(
  operatorName: string,
  roleLabel: string,
): Pick<Operator, 'originOf'> & { rolesOf(job: string, field: string, specs: z.output<typeof replicaSpecs>): Role[] } {
  return {
    originOf: ({ [`${KUBEFLOW}operator-name`]: maker, [`${KUBEFLOW}job-name`]: name, [roleLabel]: role }) =>
      maker === operatorName && name && role ? { workload: name, role } : undefined,
    rolesOf: (job, field, specs) =>
      Object.entries(specs).map(([type, spec]) => ({
        name: type.toLowerCase(),
        stage: '',
        replicas: spec.replicas,
        template: spec.template,
        path: ['spec', field, type, 'template'],
        labels: {
          [`${KUBEFLOW}operator-name`]: operatorName,
          [`${KUBEFLOW}job-name`]: job,
          [roleLabel]: type.toLowerCase(),
        },
      })),
  };
}

const pyTorch = kubeflow('pytorchjob-controller', `${KUBEFLOW}replica-type`);
const pyTorchJob = operator(
  'PyTorchJob',
  workload({
    pytorchReplicaSpecs: replicaSpecs,
    elasticPolicy: z.object({ minReplicas: amount.optional() }).optional(),
  }),
  pyTorch.originOf,
  ({ metadata, spec: { pytorchReplicaSpecs: specs, elasticPolicy } }) => {
    // `minReplicas` becomes torchrun's least number of nodes, of which the master is one.
    const workers = Math.max(0, (elasticPolicy?.minReplicas ?? Infinity) - (specs.Master?.replicas ?? 0));
    const roles = pyTorch.rolesOf(metadata.name, 'pytorchReplicaSpecs', specs);
    return { roles: roles.map((role) => (role.name === 'worker' ? { ...role, minimum: workers } : role)) };
  },
);

const mpi = kubeflow('mpi-operator', `${KUBEFLOW}job-role`);
const mpiJob = operator(
  'MPIJob',
  workload({ mpiReplicaSpecs: replicaSpecs, launcherCreationPolicy: z.string().optional() }),
  mpi.originOf,
  ({ metadata, spec }) => ({
    roles: mpi
      .rolesOf(metadata.name, 'mpiReplicaSpecs', spec.mpiReplicaSpecs)
      .map((role) => (spec.launcherCreationPolicy === 'WaitForWorkersReady' ? { ...role, stage: role.name } : role)),
  }),
);

const rayCluster = operator(
  'RayCluster',
  workload({
    enableInTreeAutoscaling: z.boolean().optional(),
    headGroupSpec: z.object({ template }),
    workerGroupSpecs: z
      .array(
        z.object({
          groupName: z.string(),
          replicas: amount.default(0),
          minReplicas: amount.default(0),
          maxReplicas: amount.default(Infinity),
          numOfHosts: amount.default(1),
          suspend: z.boolean().optional(),
          template,
        }),
      )
      .default([]),
  }),
  ({ 'ray.io/cluster': name, 'ray.io/node-type': type, 'ray.io/group': group = '' }) =>
    name && type ? { workload: name, role: type === 'worker' ? `worker ${group}` : type } : undefined,
  ({ metadata, spec }) => ({
    roles: [
      {
        name: 'head',
        stage: '',
        replicas: 1,
        template: spec.headGroupSpec.template,
        path: ['spec', 'headGroupSpec', 'template'],
        labels: { 'ray.io/cluster': metadata.name, 'ray.io/node-type': 'head' },
      },
      ...spec.workerGroupSpecs.map((group, index) => ({
        name: `worker ${group.groupName}`,
        stage: '',
        replicas: group.suspend
          ? 0
          : Math.min(Math.max(group.replicas, group.minReplicas), group.maxReplicas) * group.numOfHosts,
        // Ray's autoscaler runs in the head pod, and may take away any worker above the minimum.
        minimum: spec.enableInTreeAutoscaling ? group.minReplicas * group.numOfHosts : undefined,
        template: group.template,
        path: ['spec', 'workerGroupSpecs', index, 'template'],
        labels: { 'ray.io/cluster': metadata.name, 'ray.io/node-type': 'worker', 'ray.io/group': group.groupName },
      })),
    ],
  }),
);

const LWS = 'leaderworkerset.sigs.k8s.io/';

const leaderWorkerSet = operator(
  'LeaderWorkerSet',
  workload({
    replicas: amount.default(1),
    startupPolicy: z.string().optional(),
    leaderWorkerTemplate: z.object({
      size: amount.min(1).default(1),
      leaderTemplate: template,
      workerTemplate: template,
    }),
  }),
  ({
    [`${LWS}name`]: name,
    [`${LWS}group-index`]: copy,
    [`${LWS}worker-index`]: index,
    [`${LWS}template-revision-hash`]: attempt,
  }) => (name && copy ? { workload: name, role: index === '0' ? 'leader' : 'worker', copy, attempt } : undefined),
  ({ metadata, spec: { replicas, startupPolicy, leaderWorkerTemplate: group } }) => {
    const leaderGoesFirst = startupPolicy === 'LeaderReady' || !!metadata.annotations?.[`${LWS}exclusive-topology`];
    const role = (name: string, index: number, pods: number, field: 'leaderTemplate' | 'workerTemplate'): Role => ({
      name,
      stage: leaderGoesFirst ? name : '',
      replicas: pods,
      template: group[field],
      path: ['spec', 'leaderWorkerTemplate', field],
      labels: { [`${LWS}name`]: metadata.name, [`${LWS}worker-index`]: String(index) },
    });
    return {
      roles: [
        role('leader', 0, 1, group.leaderTemplate ? 'leaderTemplate' : 'workerTemplate'),
        role('worker', 1, group.size - 1, 'workerTemplate'),
      ],
      copies: { count: replicas, label: `${LWS}group-index` },
    };
  },
);

export const OPERATORS: readonly Operator[] = [jobSet, pyTorchJob, mpiJob, rayCluster, leaderWorkerSet];

/** The operator that made a pod with these labels, and the pod's place in its workload. */
export function originOf(labels: Labels | undefined): (Origin & { readonly kind: Kind }) | undefined {
  for (const each of OPERATORS) {
    const origin = labels && each.originOf(labels);
    if (origin) return { ...origin, kind: each.kind };
  }
  return undefined;
}
