import { condition } from '../../api/conditions.js';
import { CONFIGURED, PEER_IP, PEER_NAME, TASK_FOR } from '../../api/keys.js';
import type { Container, Manifest, RawEvent, RawPod, Template } from '../../api/manifest.js';
import { derivedName } from '../../api/names.js';
import { shortage } from '../../fit/node-fit.js';
import { CORDON } from '../../cache/node.js';
import type { TaskJob } from '../../cache/objects.js';
import { isAlive, isWaiting, problemsOf, type Pod } from '../../cache/pod.js';
import { record } from '../../api/records.js';
import type { Task } from '../../cache/task.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import { seatFault } from '../../framework/admission.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { explainRefusal, RETRY_MS } from '../../framework/workloads.js';
import { failureOf, hasSucceeded, jobManifest, showsSuccess, taskPod, templateFault, whenPodRefused } from './job.js';
import { withOrigin } from './origin.js';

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
  const last = job ?? view.cluster.jobs.lastSeen(`${pod.namespace}/${name}`);
  if (hasSucceeded(last)) return act(...succeed(pod, name, view));
  if (job) return follow(pod, job, view);
  const starting = isReadyForTask(pod) ? start(pod, task, name, view) : [];
  const recheckAt = isReadyForTask(pod) ? view.now + RETRY_MS : undefined;
  if (last || !pod.conditions[CONFIGURED]?.message.includes(`Job ${name}`)) return { actions: starting, recheckAt };
  // There was such a Job, and it went while Berth was not watching.
  const ref = { kind: 'Job', namespace: pod.namespace, name } as const;
  const next = (events: readonly RawEvent[]): Action[] => (showsSuccess(events) ? succeed(pod, name, view) : starting);
  return { actions: [{ kind: 'read-events', ref, next }], recheckAt };
}

function isReadyForTask({ conditions, awaitsConfiguration, ip }: Pod): boolean {
  // With the readiness gate, Ready itself waits for the task.
  return ip !== undefined && conditions[awaitsConfiguration ? 'ContainersReady' : 'Ready']?.met === true;
}

function succeed(pod: Pod, name: string, { now }: View): Action[] {
  const message = `The run-after-ready Job ${name} succeeded`;
  const conditions = [condition(CONFIGURED, true, 'Succeeded', message, now)];
  return [
    { kind: 'mark', target: pod, conditions, annotations: record('configured', { restarts: pod.restarts }) },
    { kind: 'count-task', task: 'run-after-ready', result: 'succeeded' },
    inform(pod, 'TaskSucceeded', message),
  ];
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
  const obstacle = placementObstacle(pod, job, view);
  if (obstacle !== undefined) return act(...blocked(pod, obstacle, view));
  return act(...report(pod, 'Running', `Waiting for the run-after-ready Job ${job.name}`, view));
}

/** Why the Job's pod cannot go to the replica's node, once kube-scheduler has said that it cannot. */
function placementObstacle({ uid, nodeName = '' }: Pod, job: TaskJob, view: View): string | undefined {
  const runner = [...view.cluster.byTaskOwner.get(uid)].find(
    (pod) =>
      pod.controller?.uid === job.uid && isWaiting(pod) && pod.conditions.PodScheduled?.reason === 'Unschedulable',
  );
  const site = view.site(nodeName);
  const fault = runner && seatFault(runner, nodeName, view);
  if (!runner || !site || fault === undefined) return undefined;
  const verb = fault === shortage(runner.needs, site) ? 'has no room for' : 'cannot take';
  return `node ${nodeName} ${verb} the pod of Job ${job.name} (${fault})`;
}

function start(pod: Pod, task: Task, name: string, view: View): Action[] {
  const { namespace } = pod;
  const fault = templateFault(task, namespace, view);
  if (fault !== undefined) return blocked(pod, fault, view);
  const create = (own: Template): Action[] => {
    const template = taskPod('run-after-ready', task, own, namespace, view);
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
    return withOrigin(pod, live as RawPod, create);
  };
  return [{ kind: 'read', ref: pod, next: fromLive }];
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
      nodeName: undefined,
      containers: spec.containers.map(withPeer),
      initContainers: spec.initContainers?.map(withPeer),
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      tolerations: [...new Map(tolerations.map((toleration) => [JSON.stringify(toleration), toleration])).values()],
    },
  };
}
