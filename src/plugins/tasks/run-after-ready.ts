import { condition } from '../../api/conditions.js';
import type { Container, Manifest, RawEvent, RawPod, Template } from '../../api/manifest.js';
import { derivedName } from '../../api/names.js';
import { CREATE_RETRY_MS, TASKS } from '../../api/timing.js';
import { CORDON } from '../../cache/node.js';
import { isAlive, isUnschedulable, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { finish } from '../../framework/work.js';
import { explainRefusal, PEER_IP, PEER_NAME } from '../../lifecycle/workloads.js';
import { faultOf } from '../../planner/filter.js';
import { countRun, failureOf, hasSucceeded, jobManifest, showsSuccess, templateFault, whenPodRefused } from './job.js';
import { CONFIGURED, configuredRecord, runAfterReadyOf, TASK_FOR, tasksOf } from './keys.js';
import { withOrigin } from './origin.js';
import { byJob, stuckIn } from './progress.js';
import type { Task } from './task.js';
import { withTaskPod } from './task-pod.js';
import { jobs, jobsByOwner, type TaskJob } from './watches.js';

export function afterReadyJobName({ name, uid, restarts }: Pod): string {
  return derivedName(name, 'ready', `${uid}/${restarts}`);
}

export function isConfigured(pod: Pod): boolean {
  const { configured, restarting } = tasksOf(pod) ?? {};
  return pod.conditions[CONFIGURED]?.met === true && configured?.restarts === pod.restarts && !restarting;
}

export const runAfterReady: Reconciler = {
  name: 'run-after-ready',
  keys(change) {
    if (change.kind !== 'pod') return [jobs.changed(change)?.owner ?? []].flat();
    return [runAfterReadyOf(change.pod) ? change.pod.uid : (change.pod.labels[TASK_FOR] ?? [])].flat();
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    const task = pod && runAfterReadyOf(pod);
    if (!pod || !task || pod.nodeName === undefined || pod.problems.length > 0) return NOTHING;
    const name = afterReadyJobName(pod);
    const obsolete = [...jobsByOwner(view.cluster).get(uid)].filter(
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
  const known = pod.conditions[CONFIGURED];
  // Acting on the exit, and not on the restart after it, shuts the readiness gate before the new container is ready.
  if (known && (known.met || tasksOf(pod)?.restarting))
    return act(...report(pod, 'Restarted', 'A container restarted, so the task runs again', view));
  if (tasksOf(pod)?.restarting) return NOTHING;
  const job = jobs(view.cluster).get(`${pod.namespace}/${name}`);
  const last = job ?? jobs(view.cluster).lastSeen(`${pod.namespace}/${name}`);
  if (hasSucceeded(last)) return act(...succeed(pod, name, view));
  if (job) return follow(pod, job, view);
  const starting = isReadyForTask(pod) ? start(pod, task, name, view) : [];
  const recheckAt = isReadyForTask(pod) ? view.now + CREATE_RETRY_MS : undefined;
  if (last || !known || known.reason === 'Restarted') return { actions: starting, recheckAt };
  // There may have been such a Job, which went while Berth was not watching.
  const ref = { kind: 'Job', namespace: pod.namespace, name } as const;
  const next = (events: readonly RawEvent[]): Action[] => (showsSuccess(events) ? succeed(pod, name, view) : starting);
  return { actions: [{ kind: 'read-events', ref, next }], recheckAt };
}

function isReadyForTask(pod: Pod): boolean {
  // With the readiness gate, Ready itself waits for the task.
  return pod.ip !== undefined && pod.conditions[tasksOf(pod)?.gated ? 'ContainersReady' : 'Ready']?.met === true;
}

function succeed(pod: Pod, name: string, { now }: View): Action[] {
  const message = `The run-after-ready Job ${name} succeeded`;
  const conditions = [condition(CONFIGURED, true, 'Succeeded', message, now)];
  return [
    { kind: 'mark', target: pod, conditions, annotations: configuredRecord.write({ restarts: pod.restarts }) },
    countRun('run-after-ready', 'succeeded'),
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
    const recheckAt = (job.conditions.Failed?.since ?? 0) + TASKS.failedJobLifeMs;
    const counted: Action = countRun('run-after-ready', 'failed');
    const actions = report(pod, 'Failed', message, view, counted, warn(pod, 'TaskFailed', message));
    return view.now < recheckAt ? { actions, recheckAt } : act(...actions, { kind: 'delete', target: job });
  }
  if (!job.hasPod) {
    return {
      actions: [whenPodRefused(job, (cause) => blocked(pod, `Job ${job.name} ${cause}`, view))],
      recheckAt: view.now + CREATE_RETRY_MS,
    };
  }
  const obstacle = placementObstacle(pod, job, view);
  if (obstacle !== undefined) return act(...blocked(pod, obstacle, view));
  const { stall, recheckAt } = stuckIn(job, view);
  if (stall?.fault) return act(...blocked(pod, `the pod of Job ${job.name} ${stall.words}`, view));
  const message = `Waiting for the run-after-ready Job ${job.name}`;
  return { actions: report(pod, 'Running', stall ? `${message}; its pod ${stall.words}` : message, view), recheckAt };
}

/** Why the Job's pod cannot go to the replica's node, once kube-scheduler has said that it cannot. */
function placementObstacle({ nodeName = '' }: Pod, job: TaskJob, view: View): string | undefined {
  const runner = [...byJob(view.cluster).get(job.uid)].find((pod) => isWaiting(pod) && isUnschedulable(pod));
  const fault = runner && view.nodeInfo(nodeName) && finish(faultOf([{ pod: runner, node: nodeName }], view));
  return (
    fault &&
    `node ${nodeName} ${fault.full ? 'has no room for' : 'cannot take'} the pod of Job ${job.name} (${fault.reason})`
  );
}

function start(pod: Pod, task: Task, name: string, view: View): Action[] {
  const { namespace } = pod;
  const fault = templateFault(task, namespace, view);
  if (fault !== undefined) return blocked(pod, fault, view);
  const create = (template: Template): Action[] => {
    const creation: Action = {
      kind: 'create',
      ref: { kind: 'Job', namespace },
      manifest: jobManifest('run-after-ready', name, pod, task, beside(pod, template)),
      created: () => [
        countRun('run-after-ready', 'started'),
        inform(pod, 'TaskStarted', `Created the run-after-ready Job ${name}`),
      ],
      refused: (words) => blocked(pod, explainRefusal(words, namespace), view),
    };
    return [creation];
  };
  const fromLive = (live: Manifest | undefined): Action[] => {
    // A view that predates the success must not run the task again.
    if (live?.metadata.resourceVersion !== pod.version) return [];
    return withOrigin(pod, live as RawPod, (own) =>
      withTaskPod(
        { kind: 'run-after-ready', task, namespace, own, blocked: (cause) => blocked(pod, cause, view) },
        view,
        create,
      ),
    );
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
