// The revisions of one workload run their tasks in turn.
import type { Manifest } from '../../api/manifest.js';
import { derivedName } from '../../api/names.js';
import { isFinished } from '../../cache/pod.js';
import type { Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { hasEnded, JOB_NAME, podsOfJob } from './job.js';
import { OF_WORKLOAD, TASK } from './keys.js';
import { byJob, progressOf } from './progress.js';
import { revisionsOf, type Revision } from './revisions.js';
import { isUnwanted } from './stateful-sets.js';
import { jobs, type TaskJob } from './watches.js';

export function runOnceJobName({ name, uid }: Revision): string {
  return derivedName(name, 'once', uid);
}

function othersOf({ uid, workload }: Revision, { cluster }: View): Revision[] {
  return revisionsOf(workload?.uid, cluster).filter((other) => other.uid !== uid);
}

export function isSuperseded(revision: Revision, view: View): boolean {
  if (revision.workload?.kind === 'StatefulSet') return isUnwanted(revision, view);
  // A later ReplicaSet that has no task is not in the cache. It shows when this one is scaled to zero.
  return revision.scaledToZero || othersOf(revision, view).some(({ number }) => number > revision.number);
}

/** The Job of another revision that has not ended, or whose pod is still stopping. */
export function jobAhead(revision: Revision, view: View): string | undefined {
  const { namespace, workload } = revision;
  const isUnderWay = (name: string): boolean => {
    const job = jobs(view.cluster).get(`${namespace}/${name}`);
    return (job !== undefined && !hasEnded(job)) || podsOfJob({ namespace, name }, view).length > 0;
  };
  // A pod can outlast its Job's revision.
  const ofPods = [...(workload ? view.cluster.byLabel.get(OF_WORKLOAD[workload.kind], workload.uid) : [])].flatMap(
    ({ labels }) => labels[JOB_NAME] ?? [],
  );
  const own = runOnceJobName(revision);
  return [...othersOf(revision, view).map(runOnceJobName), ...ofPods].find((name) => name !== own && isUnderWay(name));
}

/** Asks the API server too, because the cache may not yet show a Job that was created a moment ago. */
export function whenNoJobAhead(revision: Revision, view: View, actions: readonly Action[]): readonly Action[] {
  const others = othersOf(revision, view);
  if (others.length === 0) return actions;
  const isAhead = (raw: Manifest): boolean => {
    const job = jobs.slim(raw as never);
    return job !== undefined && !hasEnded(job) && others.some(({ uid }) => uid === job.owner);
  };
  const ref = { kind: 'Job', namespace: revision.namespace } as const;
  return [{ kind: 'list', ref, labelSelector: `${TASK}=run-once`, next: (all) => (all.some(isAhead) ? [] : actions) }];
}

/**
 * Whether the task may have done any of its work. The init containers of a copy are the workload's own, and do not
 * count. Those of a PodTemplate may be steps of the task.
 */
export function mayHaveStarted({ copies }: Revision, job: TaskJob, { cluster }: View): boolean {
  const pods = [...byJob(cluster).get(job.uid)];
  if (pods.length === 0) return job.hasPod;
  return pods.some((pod) => {
    const { mainStarted = false, initStarted = false } = progressOf(pod) ?? {};
    return isFinished(pod) || mainStarted || (initStarted && !copies);
  });
}
