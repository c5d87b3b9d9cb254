import type { Labels } from '../../src/api/manifest.js';
import type { KubeObject } from '../../src/sandbox/client.js';
import type { NodeOptions } from '../../src/sandbox/nodes.js';

type Fields = Readonly<Record<string, unknown>>;

export interface PodOptions {
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly image?: string;
  readonly cpu?: number | string;
  readonly memory?: string;
  readonly gpus?: number;
  /** Exits by itself after this many seconds. Without it, the pod runs until it is told to finish. */
  readonly seconds?: number;
  readonly exitCode?: number;
  /** Seconds from its start until it is ready. */
  readonly readyAfter?: number;
  /** Seconds that it takes to stop when it is deleted. */
  readonly stopAfter?: number;
  readonly os?: 'linux' | 'windows';
  /** The one node it may be scheduled on. */
  readonly on?: string;
  /** More fields of the container and of the pod's spec. */
  readonly container?: Fields;
  readonly spec?: Fields;
}

/** Puts Berth's prefix on each key: `berth({ colocate: 'shop' })`. */
export function berth(values: Labels): Labels {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [`berth.scheduler/${key}`, value]));
}

/** `count` nodes named prefix-1, prefix-2 and so on. */
export function nodes(prefix: string, count: number, options: Omit<NodeOptions, 'name'> = {}): NodeOptions[] {
  return Array.from({ length: count }, (_, index) => ({ ...options, name: `${prefix}-${index + 1}` }));
}

export function pod(name: string, options: PodOptions = {}): KubeObject {
  const { metadata, spec } = template(options, 'Never');
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, ...metadata }, spec };
}

/** As users write one: the API server fills in the default scheduler and restart policy. */
export function podTemplate(name: string, options: PodOptions = {}): KubeObject {
  const body = template({ ...options, spec: { schedulerName: undefined, ...options.spec } }, undefined);
  return { apiVersion: 'v1', kind: 'PodTemplate', metadata: { name }, template: body };
}

/** The pods of this and the other workloads have the label `app: <name>`. `spec` adds to the workload's own spec. */
export function job(name: string, options: PodOptions = {}, spec: Fields = {}): KubeObject {
  const body = { template: template(ofApp(name, options), 'Never'), ...spec };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: body };
}

export function cronJob(name: string, options: PodOptions = {}, spec: Fields = {}): KubeObject {
  const body = { schedule: '* * * * *', jobTemplate: { spec: job(name, options).spec }, ...spec };
  return { apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name }, spec: body };
}

export function deployment(name: string, options: PodOptions = {}, spec: Fields = {}): KubeObject {
  return workload('Deployment', name, options, { replicas: 1, ...spec });
}

export function statefulSet(name: string, options: PodOptions = {}, spec: Fields = {}): KubeObject {
  return workload('StatefulSet', name, options, { replicas: 1, serviceName: name, ...spec });
}

export function daemonSet(name: string, options: PodOptions = {}, spec: Fields = {}): KubeObject {
  return workload('DaemonSet', name, options, spec);
}

export function disruptionBudget(name: string, matchLabels: Labels, spec: Fields = { maxUnavailable: 0 }): KubeObject {
  const body = { selector: { matchLabels }, ...spec };
  return { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name }, spec: body };
}

export function priorityClass(name: string, value: number, fields: Fields = {}): KubeObject {
  return { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name }, value, ...fields };
}

/** The value of a `podAffinity` or `podAntiAffinity` with one required term. */
export function requiredTerm(matchLabels: Labels, topologyKey = 'kubernetes.io/hostname'): Fields {
  return { requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels }, topologyKey }] };
}

function workload(kind: string, name: string, options: PodOptions, spec: Fields): KubeObject {
  const selector = { matchLabels: { app: options.labels?.app ?? name } };
  const body = { selector, template: template(ofApp(name, options), 'Always'), ...spec };
  return { apiVersion: 'apps/v1', kind, metadata: { name }, spec: body };
}

function ofApp(name: string, options: PodOptions): PodOptions {
  return { ...options, labels: { app: name, ...options.labels } };
}

function template(options: PodOptions, restartPolicy: string | undefined) {
  const { labels, annotations, cpu, memory, gpus, exitCode, readyAfter, stopAfter, os, on } = options;
  const seconds = options.seconds ?? (exitCode === undefined ? undefined : 0);
  const container = {
    name: 'main',
    image: options.image ?? 'example.com/app:1',
    command: seconds === undefined ? undefined : ['sh', '-c', `sleep ${seconds}; exit ${exitCode ?? 0}`],
    resources: { requests: { cpu, memory }, limits: { 'nvidia.com/gpu': gpus } },
    readinessProbe: readyAfter ? { tcpSocket: { port: 8080 }, initialDelaySeconds: readyAfter } : undefined,
    lifecycle: stopAfter ? { preStop: { sleep: { seconds: stopAfter } } } : undefined,
    ...options.container,
  };
  const spec = {
    schedulerName: 'berth',
    restartPolicy,
    os: os && { name: os },
    nodeSelector: on === undefined ? undefined : { 'kubernetes.io/hostname': on },
    containers: [container],
    ...options.spec,
  };
  return { metadata: { labels, annotations }, spec };
}
