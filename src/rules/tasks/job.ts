import { PREFIX, TASK } from '../../model/keys.js';
import type { Labels, Template } from '../../model/manifest.js';
import type { TaskJob } from '../../model/objects.js';
import type { Identity } from '../../model/refs.js';
import type { Task } from '../../model/task.js';
import type { Action } from '../actions.js';
import type { View } from '../rule.js';
import { explainRefusal, findTemplate, ownedBy, podFrom } from '../workloads.js';
import { copyForCommand } from './copy.js';

export type TaskKind = 'run-once' | 'run-after-ready';

/** Why the task's template cannot be used, if it has one that cannot. */
export function templateFault(task: Task | undefined, namespace: string, { cluster }: View): string | undefined {
  const found = task?.source.kind === 'template' ? findTemplate(namespace, task.source.name, cluster) : undefined;
  return typeof found === 'string' ? found : undefined;
}

/** The task's pod. `own` is the workload's pod template, which a `command` task copies. */
export function taskPod(
  kind: TaskKind,
  task: Task,
  own: Template,
  namespace: string,
  view: View,
): Template | undefined {
  const { source } = task;
  const base =
    source.kind === 'command'
      ? copyForCommand(own, task.container, source.command, view.config)
      : findTemplate(namespace, source.name, view.cluster);
  if (typeof base === 'string') return undefined;
  const pod = podFrom(base, { ...task.labels, [TASK]: kind }, task.annotations, view.config);
  // A task with a task of its own would never end.
  const annotations = Object.entries(pod.metadata?.annotations ?? {}).filter(
    ([key]) => !key.startsWith(`${PREFIX}run-`),
  );
  return { ...pod, metadata: { ...pod.metadata, annotations: Object.fromEntries(annotations) } };
}

export function jobManifest(kind: TaskKind, name: string, owner: Identity, task: Task, template: Template): object {
  const labels: Labels = { [TASK]: kind };
  return {
    metadata: { name, labels, ownerReferences: ownedBy(owner) },
    spec: {
      template,
      // A migration that failed half-way is for a person to look at.
      backoffLimit: kind === 'run-once' ? 0 : 6,
      podFailurePolicy: {
        rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] }],
      },
      activeDeadlineSeconds: task.timeout === undefined ? undefined : Math.ceil(task.timeout / 1000),
    },
  };
}

export function hasSucceeded(job: TaskJob | undefined): boolean {
  return (job?.conditions.Complete ?? job?.conditions.SuccessCriteriaMet)?.met ?? false;
}

export function failureOf({ conditions: { Failed } }: TaskJob): string | undefined {
  if (!Failed?.met) return undefined;
  return Failed.reason === 'DeadlineExceeded' ? 'timed out' : `failed (${Failed.reason})`;
}

/** A Job tells why it has no pod only in its Events. */
export function whenPodRefused(job: TaskJob, next: (cause: string) => readonly Action[]): Action {
  return {
    kind: 'read-events',
    ref: job,
    next(events) {
      const words = events
        .findLast(({ reason }) => reason === 'FailedCreate')
        ?.message?.replace(/^\(combined from similar events\): /, '');
      return words === undefined ? [] : next(`cannot create its pod: ${explainRefusal(words, job.namespace)}`);
    },
  };
}
