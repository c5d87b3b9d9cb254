import { keyOf, type Kind } from '../../api/refs.js';
import { compareText, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Gaps } from '../../framework/report.js';
import { podsOfJob, templateFault } from './job.js';
import { CONFIGURED, runAfterReadyOf, runOnceOf, withTasks } from './keys.js';
import { stuckIn } from './progress.js';
import { revisionOf } from './revisions.js';
import { afterReadyJobName, isConfigured } from './run-after-ready.js';
import { turnObstacle } from './run-once.js';
import { runOnceJobName } from './turns.js';
import { taskWarnings } from './warnings.js';
import { jobs } from './watches.js';

interface TaskStatus {
  readonly namespace: string;
  readonly kind: 'run-once' | 'run-after-ready';
  /** The ReplicaSet, ControllerRevision or pod that it runs for. */
  readonly owner: string;
  readonly job: string;
  readonly state: 'waiting' | 'running' | 'blocked' | 'failed' | 'succeeded';
  readonly message: string | null;
}

const AFTER_READY_STATES: Readonly<Partial<Record<string, TaskStatus['state']>>> = {
  Running: 'running',
  Blocked: 'blocked',
  Failed: 'failed',
};

export const tasksReport: PluginReport = {
  status(view, scope) {
    const pods = [...withTasks(view.cluster).get('')].sort((a, b) => compareText(keyOf(a), keyOf(b)));
    const tasks = pods.flatMap((pod) => statusesOf(pod, view, scope.gaps));
    return section<TaskStatus>(
      {
        field: 'tasks',
        order: 60,
        title: 'Tasks',
        columns: {
          NAMESPACE: (task) => task.namespace,
          KIND: (task) => task.kind,
          FOR: (task) => task.owner,
          JOB: (task) => task.job,
          STATE: (task) => task.state,
          MESSAGE: (task) => task.message,
        },
      },
      [...new Map(tasks.map((task) => [`${task.namespace}/${task.job}`, task])).values()],
      scope,
    );
  },
  explain: taskCauses,
  warnings: taskWarnings,
  reads(pod) {
    const templated = [runOnceOf(pod), runAfterReadyOf(pod)].some((task) => task?.source.kind === 'template');
    const keepers: Kind[] =
      pod.controller?.kind === 'StatefulSet' ? ['ControllerRevision', 'StatefulSet'] : ['ReplicaSet'];
    return [...(templated ? (['PodTemplate'] as const) : []), ...(runOnceOf(pod) ? keepers : [])];
  },
};

function taskCauses(pod: Pod, view: View, gaps: Gaps): Cause[] {
  return statusesOf(pod, view, gaps).flatMap(({ kind, job, state, message, namespace }) => {
    if (state === 'succeeded' || (kind === 'run-after-ready' && isWaiting(pod))) return [];
    const stuck = podsOfJob({ namespace, name: job }, view).find(isWaiting);
    const fix = stuck
      ? `its pod has no node yet: berth explain ${stuck.name} -n ${namespace}`
      : state === 'running' || state === 'failed'
        ? `read its output: kubectl logs job/${job} -n ${namespace}`
        : undefined;
    const unready = kind === 'run-after-ready' && state === 'waiting';
    const detail = message ?? (unready ? 'it starts when the pod is ready' : undefined);
    return cause('task', `Its ${kind} task, Job ${job}, is in state ${state}${detail ? `: ${detail}` : ''}`, fix);
  });
}

/** The tasks of a live pod. All replicas of a revision have the same run-once task. */
function statusesOf(pod: Pod, view: View, gaps: Gaps): TaskStatus[] {
  if (!isAlive(pod) || pod.problems.length > 0) return [];
  const tasks = [runOnceOf(pod) && runOnceStatus(pod, view, gaps), runAfterReadyOf(pod) && afterReadyStatus(pod, view)];
  return tasks.filter((task) => task !== undefined);
}

function runOnceStatus(pod: Pod, view: View, gaps: Gaps): TaskStatus | undefined {
  const revision = revisionOf(pod, view.cluster);
  if (revision?.workload === undefined) return undefined;
  const { namespace, name: owner, run } = revision;
  const task = { namespace, kind: 'run-once', owner, job: runOnceJobName(revision) } as const;
  if (run === 'unreadable') return { ...task, state: 'blocked', message: 'its record cannot be read' };
  if (run?.state === 'succeeded') return { ...task, state: 'succeeded', message: null };
  const turn = gaps.has('Job') ? undefined : turnObstacle(revision, view);
  if (turn !== undefined) return { ...task, state: 'waiting', message: turn };
  if (run?.note) return { ...task, state: run.state === 'failed' ? 'failed' : 'blocked', message: run.note };
  if (run?.state === 'started')
    return { ...task, state: 'running', message: run.progress ? `its pod ${run.progress}` : null };
  const fault = gaps.has('PodTemplate') ? undefined : templateFault(runOnceOf(pod), namespace, view);
  return { ...task, state: fault === undefined ? 'waiting' : 'blocked', message: fault ?? null };
}

function afterReadyStatus(pod: Pod, view: View): TaskStatus {
  const task = {
    namespace: pod.namespace,
    kind: 'run-after-ready',
    owner: pod.name,
    job: afterReadyJobName(pod),
  } as const;
  if (isConfigured(pod)) return { ...task, state: 'succeeded', message: null };
  const { reason = '', message = null } = pod.conditions[CONFIGURED] ?? {};
  const state = AFTER_READY_STATES[reason] ?? 'waiting';
  if (state === 'blocked' || state === 'failed') return { ...task, state, message };
  const job = jobs(view.cluster).get(`${pod.namespace}/${task.job}`);
  const stall = job && stuckIn(job, view).stall;
  return { ...task, state, message: stall ? `its pod ${stall.words}` : null };
}
