import { condition } from '../../model/conditions.js';
import { CONFIGURED, PEER_IP, PEER_NAME, TASK_FOR } from '../../model/keys.js';
import type { Container, Manifest, RawPod, RawWorkload, Template } from '../../model/manifest.js';
import { derivedName } from '../../model/names.js';
import { CORDON } from '../../model/node.js';
import type { TaskJob } from '../../model/objects.js';
import { isAlive, isWaiting, problemsOf, type Pod } from '../../model/pod.js';
import { record } from '../../model/records.js';
import type { Task } from '../../model/task.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../actions.js';
import type { Reconciler, View } from '../rule.js';
import { explainRefusal, RETRY_MS } from '../workloads.js';
import { failureOf, hasSucceeded, jobManifest, taskPod, templateFault, whenPodRefused } from './job.js';

/** How long a Job that has used up its retries stays, for its logs, before a new one takes its place. */
const FAILED_JOB_LIFE_MS = 60_000;

export function afterReadyJobName({ name, uid, restarts }: Pod): string {
  return derivedName(name, 'ready', `${uid}/${restarts}`);
}

export function isConfigured({ conditions, records, restarts }: Pod): boolean {
  return conditions[CONFIGURED]?.met === true && records.configured?.restarts === restarts;
}

export const runAfterReady: Reconciler = {
  name: 'run-after-ready',
  keys(change) {
    if (change.kind === 'job') return [change.job.owner];
    if (change.kind !== 'pod') return [];
    return [change.pod.intent.runAfterReady ? change.pod.uid : (change.pod.labels[TASK_FOR] ?? [])].flat();
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    const task = pod?.intent.runAfterReady;
    if (!pod || !task || pod.nodeName === undefined || problemsOf(pod).length > 0) return NOTHING;
    const name = afterReadyJobName(pod);
    const obsolete = [...view.cluster.jobsByOwner.get(uid)].filter(
      (job) =>
        job.namespace === pod.namespace &&
        !job.deleting &&
        (job.name !== name || (!isAlive(pod) && !hasSucceeded(job))),
    );
    const removals = obsolete.map((target): Action => ({ kind: 'delete', target }));
    const plan = isAlive(pod) && !isConfigured(pod) ? configure(pod, task, name, view) : NOTHING;
    return { ...plan, actions: [...plan.actions, ...removals] };
  },
};

function configure(pod: Pod, task: Task, name: string, view: View): Plan {
  if (pod.conditions[CONFIGURED]?.met)
    return act(...report(pod, 'Restarted', 'A container restarted, so the task runs again', view));
  const job = view.cluster.jobs.get(`${pod.namespace}/${name}`);
  if (hasSucceeded(job ?? view.cluster.jobs.lastSeen(`${pod.namespace}/${name}`))) {
    const message = `The run-after-ready Job ${name} succeeded`;
    const conditions = [condition(CONFIGURED, true, 'Succeeded', message, view.now)];
    return act(
      { kind: 'mark', target: pod, conditions, annotations: record('configured', { restarts: pod.restarts }) },
      { kind: 'count-task', task: 'run-after-ready', result: 'succeeded' },
      inform(pod, 'TaskSucceeded', message),
    );
  }
  if (job) return follow(pod, job, view);
  // With the readiness gate, Ready itself waits for the task.
  const ready = pod.conditions[pod.awaitsConfiguration ? 'ContainersReady' : 'Ready']?.met;
  if (!ready || pod.ip === undefined) return NOTHING;
  const fault = templateFault(task, pod.namespace, view);
  return {
    actions: fault === undefined ? [start(pod, task, name, view)] : blocked(pod, fault, view),
    recheckAt: view.now + RETRY_MS,
  };
}

/** Sets the condition to False with a cause, unless it says that already. */
function report(pod: Pod, reason: string, message: string, { now }: View, ...more: Action[]): Action[] {
  const known = pod.conditions[CONFIGURED];
  if (known && !known.met && known.message === message) return [];
  return [{ kind: 'mark', target: pod, conditions: [condition(CONFIGURED, false, reason, message, now)] }, ...more];
}

function blocked(pod: Pod, cause: string, view: View): Action[] {
  const message = `The run-after-ready task cannot run: ${cause}`;
  return report(pod, 'Blocked', message, view, warn(pod, 'TaskBlocked', message));
}

function follow(pod: Pod, job: TaskJob, view: View): Plan {
  const failure = failureOf(job);
  if (failure !== undefined) {
    const message = `The run-after-ready Job ${job.name} ${failure}, and will be run again`;
    const recheckAt = (job.conditions.Failed?.since ?? 0) + FAILED_JOB_LIFE_MS;
    const counted: Action = { kind: 'count-task', task: 'run-after-ready', result: 'failed' };
    const actions = report(pod, 'Failed', message, view, counted, warn(pod, 'TaskFailed', message));
    return view.now < recheckAt ? { actions, recheckAt } : act(...actions, { kind: 'delete', target: job });
  }
  if (!job.hasPod) {
    return {
      actions: [whenPodRefused(job, (cause) => blocked(pod, `Job ${job.name} ${cause}`, view))],
      recheckAt: view.now + RETRY_MS,
    };
  }
  const stuck = [...view.cluster.byTaskOwner.get(pod.uid)].some(
    (runner) =>
      runner.controller?.uid === job.uid &&
      isWaiting(runner) &&
      runner.conditions.PodScheduled?.reason === 'Unschedulable',
  );
  if (stuck) return act(...blocked(pod, `node ${pod.nodeName ?? ''} has no room for the pod of Job ${job.name}`, view));
  return act(...report(pod, 'Running', `Waiting for the run-after-ready Job ${job.name}`, view));
}

function start(pod: Pod, task: Task, name: string, view: View): Action {
  const { namespace, controller } = pod;
  const create = (own: Template | undefined): Action[] => {
    const template = own && taskPod('run-after-ready', task, own, namespace, view);
    if (!template) return [];
    const creation: Action = {
      kind: 'create',
      ref: { kind: 'Job', namespace },
      manifest: jobManifest('run-after-ready', name, pod, task, beside(pod, template)),
      created: () => [
        { kind: 'count-task', task: 'run-after-ready', result: 'started' },
        inform(pod, 'TaskStarted', `Created the run-after-ready Job ${name}`),
      ],
      refused: (words) => blocked(pod, explainRefusal(words, namespace), view),
    };
    return [creation];
  };
  const fromLive = (live: Manifest | undefined): Action[] => {
    // A view that predates the success must not run the task again.
    if (live?.metadata.resourceVersion !== pod.version) return [];
    // Only a ReplicaSet keeps the template that this very pod was made from, as it was before any injection.
    if (controller?.kind !== 'ReplicaSet') return create(live as RawPod);
    const ref = { kind: 'ReplicaSet', namespace, name: controller.name } as const;
    return [
      {
        kind: 'read',
        ref,
        next: (owner) => create((owner as RawWorkload | undefined)?.spec.template ?? (live as RawPod)),
      },
    ];
  };
  return { kind: 'read', ref: pod, next: fromLive };
}

/** Pins the task to the replica's node through kube-scheduler, so that it waits for room and is not refused by the kubelet. */
function beside({ uid, name, ip = '', nodeName = '', needs }: Pod, { metadata, spec }: Template): Template {
  const peer = [
    { name: 'BERTH_PEER_IP', value: ip },
    { name: 'BERTH_PEER_NAME', value: name },
  ];
  const withPeer = (container: Container): Container => ({ ...container, env: [...peer, ...(container.env ?? [])] });
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [nodeName] }] }];
  const tolerations = [...(spec.tolerations ?? []), ...needs.tolerations, { ...CORDON, operator: 'Exists' }];
  return {
    metadata: {
      labels: { ...metadata?.labels, [TASK_FOR]: uid },
      annotations: { ...metadata?.annotations, [PEER_IP]: ip, [PEER_NAME]: name },
    },
    spec: {
      ...spec,
      containers: spec.containers.map(withPeer),
      initContainers: spec.initContainers?.map(withPeer),
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      tolerations: [...new Map(tolerations.map((toleration) => [JSON.stringify(toleration), toleration])).values()],
    },
  };
}
