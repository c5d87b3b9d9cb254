import { timeOf } from '../../api/conditions.js';
import type { Labels, RawEvent, Template } from '../../api/manifest.js';
import { counter, sample, type Sample } from '../../api/metrics.js';
import type { Identity } from '../../api/refs.js';
import type { Pod } from '../../cache/pod.js';
import type { Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { explainRefusal, findTemplate, ownedBy } from '../../lifecycle/workloads.js';
import { TASK } from './keys.js';
import type { Task } from './task.js';
import type { TaskJob } from './watches.js';

export type TaskKind = 'run-once' | 'run-after-ready';

/** The Job controller puts this label on its pods. */
export const JOB_NAME = 'batch.kubernetes.io/job-name';

export const TASK_RUNS = counter(
  'task_runs_total',
  'Task Jobs by kind (run-once, run-after-ready) and result: started, succeeded or failed.',
  'kind',
  'result',
);

export function countRun(kind: TaskKind, result: 'started' | 'succeeded' | 'failed'): Sample {
  return sample(TASK_RUNS, 1, { kind, result });
}

/** Why the task's template cannot be used, if it has one that cannot. */
export function templateFault(task: Task | undefined, namespace: string, { cluster }: View): string | undefined {
  const found = task?.source.kind === 'template' ? findTemplate(namespace, task.source.name, cluster) : undefined;
  return typeof found === 'string' ? found : undefined;
}

export function jobManifest(kind: TaskKind, name: string, owner: Identity, task: Task, template: Template): object {
  const labels: Labels = { [TASK]: kind };
  const ignoreDisruption = { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] };
  // The backoff limit would fail the Job too, but only this rule puts the exit code in its condition.
  const failOnExit = { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } };
  return {
    metadata: { name, labels, ownerReferences: ownedBy(owner) },
    spec: {
      template,
      // A migration that failed half-way is for a person to look at.
      backoffLimit: kind === 'run-once' ? 0 : 6,
      podFailurePolicy: { rules: kind === 'run-once' ? [ignoreDisruption, failOnExit] : [ignoreDisruption] },
      activeDeadlineSeconds: task.timeout === undefined ? undefined : Math.ceil(task.timeout / 1000),
    },
  };
}

/** Its unfinished pods. They are found by label, which outlasts the Job. */
export function podsOfJob({ namespace, name }: Pick<Identity, 'namespace' | 'name'>, { cluster }: View): Pod[] {
  return [...cluster.byLabel.get(JOB_NAME, name)].filter((pod) => pod.namespace === namespace);
}

export function hasSucceeded(job: TaskJob | undefined): boolean {
  return (job?.conditions.Complete ?? job?.conditions.SuccessCriteriaMet)?.met ?? false;
}

export function hasEnded(job: TaskJob): boolean {
  return hasSucceeded(job) || job.conditions.Failed?.met === true;
}

export function failureOf({ conditions: { Failed } }: TaskJob): string | undefined {
  if (!Failed?.met) return undefined;
  if (Failed.reason === 'DeadlineExceeded') return 'timed out';
  const [, container, code = ''] = /^Container (\S+) .* exit code (-?\d+)/.exec(Failed.message) ?? [];
  return `failed (${container === undefined ? Failed.reason : `container ${container} exited with code ${code}`})`;
}

/** A Job's Events outlive it, so they tell of a success that Berth did not see. */
export function showsSuccess(events: readonly RawEvent[]): boolean {
  return events.some(({ reason }) => reason === 'Completed');
}

/** A Job tells why it has no pod only in its Events. */
export function whenPodRefused(job: TaskJob, next: (cause: string) => readonly Action[]): Action {
  return {
    kind: 'read-events',
    ref: job,
    next(events) {
      // An earlier try had the same name.
      const words = events
        .findLast(({ reason, lastTimestamp }) => reason === 'FailedCreate' && timeOf(lastTimestamp) >= job.created)
        ?.message?.replace(/^\(combined from similar events\): /, '');
      return words === undefined ? [] : next(`cannot create its pod: ${explainRefusal(words, job.namespace)}`);
    },
  };
}
