import { CONFIGURED } from '../api/keys.js';
import { isAlive, problemsOf, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { templateFault } from '../plugins/tasks/job.js';
import { afterReadyJobName, isConfigured } from '../plugins/tasks/run-after-ready.js';
import { runOnceJobName } from '../plugins/tasks/run-once.js';
import type { Gaps } from './sight.js';

export interface TaskStatus {
  readonly namespace: string;
  readonly kind: 'run-once' | 'run-after-ready';
  /** The ReplicaSet or the pod that it runs for. */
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

/** The tasks of a live pod. All replicas of a revision have the same run-once task. */
export function tasksOf(pod: Pod, view: View, gaps: Gaps): TaskStatus[] {
  if (!isAlive(pod) || problemsOf(pod).length > 0) return [];
  const tasks = [
    pod.intent.runOnce && runOnceStatus(pod, view, gaps),
    pod.intent.runAfterReady && afterReadyStatus(pod),
  ];
  return tasks.filter((task) => task !== undefined);
}

function runOnceStatus(pod: Pod, view: View, gaps: Gaps): TaskStatus | undefined {
  const revision = view.cluster.revisions.get(pod.controller?.uid ?? '');
  if (revision?.deployment === undefined) return undefined;
  const { namespace, name: owner, run } = revision;
  const task = { namespace, kind: 'run-once', owner, job: runOnceJobName(revision) } as const;
  if (run === 'unreadable') return { ...task, state: 'blocked', message: 'its record cannot be read' };
  if (run?.state === 'succeeded') return { ...task, state: 'succeeded', message: null };
  if (run?.note) return { ...task, state: run.state === 'failed' ? 'failed' : 'blocked', message: run.note };
  if (run?.state === 'started') return { ...task, state: 'running', message: null };
  const fault = gaps.has('PodTemplate') ? undefined : templateFault(pod.intent.runOnce, namespace, view);
  return { ...task, state: fault === undefined ? 'waiting' : 'blocked', message: fault ?? null };
}

function afterReadyStatus(pod: Pod): TaskStatus {
  const task = {
    namespace: pod.namespace,
    kind: 'run-after-ready',
    owner: pod.name,
    job: afterReadyJobName(pod),
  } as const;
  if (isConfigured(pod)) return { ...task, state: 'succeeded', message: null };
  const { reason = '', message = null } = pod.conditions[CONFIGURED] ?? {};
  const state = AFTER_READY_STATES[reason] ?? 'waiting';
  return { ...task, state, message: state === 'blocked' || state === 'failed' ? message : null };
}
