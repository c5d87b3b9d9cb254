import type { RawPod, RawWorkload } from '../../api/manifest.js';
import { advice, cause, type Draft, type Warning } from '../../framework/report.js';
import type { TaskKind } from './job.js';
import { runAfterReadyOf, runOnceOf } from './keys.js';
import { NEEDS_DEPLOYMENT, strategyFault } from './run-once.js';
import { copySurprises } from './task-pod.js';
import type { Task } from './task.js';

export function taskWarnings(draft: Draft): Warning[] {
  const { pod, raw } = draft;
  return [
    ...(runOnceOf(pod) ? ownerWarnings(draft) : []),
    ...copyWarnings('run-once', runOnceOf(pod), raw),
    ...copyWarnings('run-after-ready', runAfterReadyOf(pod), raw),
  ];
}

function ownerWarnings({ pod, owners }: Draft): Warning[] {
  const top = owners.at(-1);
  if (top?.kind === 'Deployment') {
    const fault = strategyFault(top as RawWorkload);
    return fault === undefined ? [] : [advice('task', fault)];
  }
  // A pod alone does not show whether its ReplicaSet has a Deployment.
  return !top && pod.controller?.kind === 'ReplicaSet' ? [] : [cause('bad-key', NEEDS_DEPLOYMENT)];
}

function copyWarnings(kind: TaskKind, task: Task | undefined, raw: RawPod): Warning[] {
  if (task?.source.kind !== 'command') return [];
  const { claims, container } = copySurprises(task, raw);
  return [...claims, ...container].map((words) => advice('task', `Its ${kind} task ${words}`));
}
