// Operators' workloads, and what each operator makes of one. The labels, owners and names are those in the operators' sources.
import type { KubeObject } from '../../src/sandbox/client.js';
import { KINDS } from '../../src/api/refs.js';
import { berth, job, pod, statefulSet, type PodOptions } from './manifests.js';

export const AUTO: PodOptions = { gpus: 1, annotations: berth({ 'gang-size': 'auto' }) };

const range = (count) => Array.from({ length: count }, (_, index) => index);
const prefixed = (prefix, labels) =>
  Object.fromEntries(Object.entries(labels).map(([key, value]) => [prefix + key, String(value)]));
const resource = (kind, name, spec): KubeObject => ({ apiVersion: KINDS[kind][0], kind, metadata: { name }, spec });

function templateOf(options) {
  const { metadata, spec } = pod('', options);
  return { metadata: { ...metadata, name: undefined }, spec };
}

function ownedBy({ apiVersion, kind, metadata: { name, uid = name } }) {
  return [{ apiVersion, kind, name, uid, controller: true }];
}

function podFrom(template, name, owner, labels) {
  const metadata = { ...template.metadata, name, labels: { ...template.metadata.labels, ...labels } };
  return { ...template, apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, ownerReferences: ownedBy(owner) } };
}

export function definitionOf(kind): KubeObject {
  const [[group, version], plural] = [KINDS[kind][0].split('/'), KINDS[kind][1]];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: version, served: true, storage: true, schema }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

/** Each of `jobs` is a replicated Job with a name, replicas, a parallelism and any other field. */
export function jobSet(name, jobs, spec = {}, options = AUTO) {
  const replicatedJobs = jobs.map(({ parallelism, ...rest }) => {
    const counts = { parallelism, completions: parallelism, completionMode: 'Indexed' };
    return { ...rest, template: { spec: job(name, options, counts).spec } };
  });
  return resource('JobSet', name, { replicatedJobs, ...spec });
}

export function jobsOfJobSet(set, attempt = 0) {
  return set.spec.replicatedJobs.flatMap(({ name, replicas, template: { spec } }) =>
    range(replicas).map((index) => {
      const labels = prefixed('jobset.sigs.k8s.io/', {
        'jobset-name': set.metadata.name,
        'replicatedjob-name': name,
        'replicatedjob-replicas': replicas,
        'restart-attempt': attempt,
        'job-index': index,
      });
      const own = spec.template.metadata;
      const metadata = { labels: { ...own.labels, ...labels }, annotations: { ...own.annotations, ...labels } };
      return {
        apiVersion: 'batch/v1',
        kind: 'Job',
        metadata: { name: `${set.metadata.name}-${name}-${index}`, labels, ownerReferences: ownedBy(set) },
        spec: { ...spec, template: { ...spec.template, metadata } },
      };
    }),
  );
}

export function podsOfJob(parent) {
  const { parallelism = 1, template } = parent.spec;
  return range(parallelism).map((index) =>
    podFrom(template, `${parent.metadata.name}-${index}`, parent, {
      'batch.kubernetes.io/job-completion-index': `${index}`,
    }),
  );
}

export function pyTorchJob(name, workers, spec = {}, options = AUTO) {
  const template = templateOf(options);
  const pytorchReplicaSpecs = { Master: { replicas: 1, template }, Worker: { replicas: workers, template } };
  return resource('PyTorchJob', name, { pytorchReplicaSpecs, ...spec });
}

const kubeflow = (operator, { metadata }, labels) =>
  prefixed('training.kubeflow.org/', { 'operator-name': operator, 'job-name': metadata.name, ...labels });

export function podsOfPyTorchJob(parent) {
  return Object.entries(parent.spec.pytorchReplicaSpecs).flatMap(([type, { replicas, template }]) =>
    range(replicas).map((index) => {
      const labels = { 'replica-type': type.toLowerCase(), 'replica-index': index };
      const name = `${parent.metadata.name}-${type.toLowerCase()}-${index}`;
      return podFrom(template, name, parent, kubeflow('pytorchjob-controller', parent, labels));
    }),
  );
}

export function mpiJob(name, workers, spec = {}, launcher: PodOptions = { ...AUTO, gpus: undefined }) {
  const mpiReplicaSpecs = {
    Launcher: { replicas: 1, template: templateOf(launcher) },
    Worker: { replicas: workers, template: templateOf(AUTO) },
  };
  return resource('MPIJob', name, { mpiReplicaSpecs, ...spec });
}

/** The workers, and last the launcher, which comes through a Job. */
export function podsOfMpiJob(parent) {
  const { name } = parent.metadata;
  const { Launcher, Worker } = parent.spec.mpiReplicaSpecs;
  const labels = (more) => kubeflow('mpi-operator', parent, more);
  const launcherJob = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: `${name}-launcher` } };
  return [
    ...range(Worker.replicas).map((index) =>
      podFrom(
        Worker.template,
        `${name}-worker-${index}`,
        parent,
        labels({ 'job-role': 'worker', 'replica-index': index }),
      ),
    ),
    podFrom(Launcher.template, `${name}-launcher`, launcherJob, labels({ 'job-role': 'launcher' })),
  ];
}

export function rayCluster(name, group, spec = {}) {
  const workerGroupSpecs = [{ groupName: 'gpu', template: templateOf(AUTO), ...group }];
  const headGroupSpec = { template: templateOf({ ...AUTO, gpus: undefined }) };
  return resource('RayCluster', name, { headGroupSpec, workerGroupSpecs, ...spec });
}

export function podsOfRayCluster(parent) {
  const { name } = parent.metadata;
  const labels = (type, group) =>
    prefixed('ray.io/', { cluster: name, 'node-type': type, group, 'is-ray-node': 'yes' });
  return [
    ...parent.spec.workerGroupSpecs.flatMap(({ groupName, replicas, numOfHosts = 1, template }) =>
      range(replicas * numOfHosts).map((index) =>
        podFrom(template, `${name}-${groupName}-worker-${index}`, parent, labels('worker', groupName)),
      ),
    ),
    podFrom(parent.spec.headGroupSpec.template, `${name}-head`, parent, labels('head', 'headgroup')),
  ];
}

export function leaderWorkerSet(name, replicas, size, spec = {}, options = AUTO) {
  const workerTemplate = statefulSet(name, options).spec.template;
  return resource('LeaderWorkerSet', name, { replicas, leaderWorkerTemplate: { size, workerTemplate }, ...spec });
}

/** The leaders, which are of one StatefulSet, and then the workers, which have one for each group. */
export function podsOfLeaderWorkerSet({ metadata: { name }, spec }) {
  const { size, workerTemplate } = spec.leaderWorkerTemplate;
  return range(size).flatMap((index) =>
    range(spec.replicas).map((group) => {
      const owner = {
        apiVersion: 'apps/v1',
        kind: 'StatefulSet',
        metadata: { name: index ? `${name}-${group}` : name },
      };
      const labels = { name, 'group-index': group, 'worker-index': index, 'template-revision-hash': 'first' };
      const podName = index ? `${name}-${group}-${index}` : `${name}-${group}`;
      return podFrom(workerTemplate, podName, owner, prefixed('leaderworkerset.sigs.k8s.io/', labels));
    }),
  );
}
