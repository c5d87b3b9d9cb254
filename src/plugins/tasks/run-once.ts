import type { Manifest, RawEvent, RawPod, RawWorkload, Template } from '../../api/manifest.js';
import { CREATE_RETRY_MS, TASKS } from '../../api/timing.js';
import type { Change, Cluster } from '../../cache/cluster.js';
import { identify } from '../../cache/objects.js';
import { byAge, deploymentOf, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { explainRefusal } from '../../lifecycle/workloads.js';
import {
  countRun,
  failureOf,
  hasEnded,
  hasSucceeded,
  jobManifest,
  podsOfJob,
  showsSuccess,
  templateFault,
  whenPodRefused,
} from './job.js';
import { OF_WORKLOAD, RUN_ONCE, runOnceOf, waitingByRevision } from './keys.js';
import { templateIn, withClaimsOf } from './origin.js';
import { stuckIn } from './progress.js';
import {
  controllerRevisions,
  eventTargetOf,
  recordOn,
  replicaSets,
  revisionByUid,
  revisionOf,
  revisionsOf,
  type Revision,
} from './revisions.js';
import { deleteOutdated, podsAwaiting, statefulSets } from './stateful-sets.js';
import type { Task } from './task.js';
import { withTaskPod } from './task-pod.js';
import { isSuperseded, jobAhead, mayHaveStarted, runOnceJobName, whenNoJobAhead } from './turns.js';
import { jobs, type Run, type TaskJob } from './watches.js';

const LOST =
  'was deleted while Berth was away, and its outcome is unknown; to run it again, use kubectl rollout restart';

export const NEEDS_WORKLOAD = `${RUN_ONCE} works only in the pod template of a Deployment or StatefulSet; move or remove it`;

/** What keeps a pod with a run-once task from starting, if anything does. */
export function runOnceObstacle(pod: Pod, view: View): string | undefined {
  const revision = revisionOf(pod, view.cluster);
  // Revisions come through watches of their own, which may be behind.
  if (!revision && pod.controller && (deploymentOf(pod) !== undefined || pod.controller.kind === 'StatefulSet'))
    return `waiting to see ${RUN_ONCE} in the pod template of ${pod.controller.kind} ${pod.controller.name}`;
  if (revision?.workload === undefined) return NEEDS_WORKLOAD;
  const { run } = revision;
  if (run === 'unreadable')
    return `the ${RUN_ONCE} record of ${revision.kind} ${revision.name} is damaged or from a later release of Berth`;
  if (run?.state === 'succeeded') return undefined;
  const job = `the run-once Job ${runOnceJobName(revision)}`;
  const waiting = `waiting for ${job} to succeed${run?.progress ? `; its pod ${run.progress}` : ''}`;
  return (
    templateFault(runOnceOf(pod), pod.namespace, view) ??
    turnObstacle(revision, view) ??
    (run?.note ? `${job} ${run.note}` : waiting)
  );
}

/** Why the revision gets no Job for now, if that is because of another revision. */
export function turnObstacle(revision: Revision, view: View): string | undefined {
  if (jobs(view.cluster).get(`${revision.namespace}/${runOnceJobName(revision)}`)) return undefined;
  if (isSuperseded(revision, view))
    return 'a later rollout has superseded this revision, so its run-once task does not run';
  const ahead = jobAhead(revision, view);
  return ahead && `waiting for the run-once Job ${ahead} of another revision to end`;
}

function store(revision: Revision, run: Run, { now }: View): Action {
  // With nothing to change, the write still checks that the record is the one that was read.
  return { kind: 'mark', target: revision, ...(!isStored(revision, run) && recordOn(revision, run, now)) };
}

function isStored({ run }: Revision, { state, note, progress, withdrawn }: Run): boolean {
  return (
    typeof run === 'object' &&
    run.state === state &&
    run.note === note &&
    run.progress === progress &&
    run.withdrawn === withdrawn
  );
}

function update(revision: Revision, run: Run, view: View, ...more: Action[]): Action[] {
  return isStored(revision, run) ? [] : [store(revision, run, view), ...more];
}

function succeed(revision: Revision, view: View): Action[] {
  const notice = inform(
    eventTargetOf(revision),
    'TaskSucceeded',
    `The run-once Job ${runOnceJobName(revision)} succeeded`,
  );
  return update(revision, { state: 'succeeded' }, view, countRun('run-once', 'succeeded'), notice);
}

/** Its key is the UID of a workload, so that two revisions are never started side by side. */
export const runOnce: Reconciler = {
  name: 'run-once',
  keys(change, cluster) {
    const set = statefulSets.changed(change);
    return set ? [set.uid] : revisionsAffected(change, cluster).flatMap((revision) => revision?.workload?.uid ?? []);
  },
  reconcile(uid, view) {
    // The latest goes first, so that a write which fails for an earlier one does not stall it.
    const latestFirst = revisionsOf(uid, view.cluster).sort((a, b) => b.number - a.number);
    const plans = latestFirst.map((revision) => reconcileRevision(revision, view));
    const unfinished = latestFirst.filter(({ run }) => run !== 'unreadable' && run?.state !== 'succeeded');
    const times = plans.flatMap(({ recheckAt }) => recheckAt ?? []);
    return {
      actions: [
        ...plans.flatMap(({ actions }) => actions),
        ...unfinished.flatMap((each) => deleteOutdated(each, view)),
      ],
      recheckAt: times.length > 0 ? Math.min(...times) : undefined,
    };
  },
};

function revisionsAffected(change: Change, cluster: Cluster): (Revision | undefined)[] {
  if (change.kind === 'template')
    return [...waitingByRevision(cluster).entries()].map(([, [pod]]) => pod && revisionOf(pod, cluster));
  if (change.kind !== 'pod')
    return [
      replicaSets.changed(change) ??
        controllerRevisions.changed(change) ??
        revisionByUid(jobs.changed(change)?.owner, cluster),
    ];
  const { namespace, controller } = change.pod;
  if (runOnceOf(change.pod)) return isWaiting(change.pod) ? [revisionOf(change.pod, cluster)] : [];
  const job = controller?.kind === 'Job' ? jobs(cluster).get(`${namespace}/${controller.name}`) : undefined;
  return job ? [revisionByUid(job.owner, cluster)] : [];
}

function reconcileRevision(revision: Revision, view: View): Plan {
  const { run } = revision;
  if (run === 'unreadable' || run?.state === 'succeeded') return NOTHING;
  const ref = { kind: 'Job', namespace: revision.namespace, name: runOnceJobName(revision) } as const;
  const job = jobs(view.cluster).get(`${ref.namespace}/${ref.name}`);
  const last = job ?? jobs(view.cluster).lastSeen(`${ref.namespace}/${ref.name}`);
  if (hasSucceeded(last)) return act(...succeed(revision, view));
  const superseded = isSuperseded(revision, view);
  if (job && superseded && !hasEnded(job) && !mayHaveStarted(revision, job, view)) return withdraw(revision, job, view);
  if (job) return follow(revision, job, view);

  const pod = podsAwaiting(revision, view)
    .sort(byAge)
    .find(({ problems }) => problems.length === 0);
  const task = pod && !superseded ? runOnceOf(pod) : undefined;
  // Two runs must never overlap, and the pod of a deleted Job takes a while to stop.
  if (podsOfJob(ref, view).length > 0 || (task && jobAhead(revision, view) !== undefined))
    return { actions: [], recheckAt: view.now + TASKS.stoppingMs };

  const starting =
    pod && task && !templateFault(task, ref.namespace, view) ? start(revision, run, pod, task, view) : [];
  const recheckAt = starting.length > 0 ? view.now + CREATE_RETRY_MS : undefined;
  if (!run || run.state === 'failed' || run.withdrawn || (last && run.state !== 'lost'))
    return { actions: starting, recheckAt };
  if (run.state === 'lost') return NOTHING;
  // The Job may have run and been cleaned away unseen. Its Events outlive it.
  const next = (events: readonly RawEvent[]): readonly Action[] => {
    if (showsSuccess(events)) return succeed(revision, view);
    return run.state === 'started' && events.length === 0
      ? update(revision, { state: 'lost', note: LOST }, view)
      : starting;
  };
  return { actions: [{ kind: 'read-events', ref, next }], recheckAt };
}

/** The record goes first, so that a rollback runs the task and does not take its outcome for unknown. */
function withdraw(revision: Revision, job: TaskJob, view: View): Plan {
  if (job.deleting) return NOTHING;
  const message = `Deleted the run-once Job ${job.name}, which had not started and is no longer needed`;
  const record = store(revision, { state: 'starting', withdrawn: true }, view);
  return act(record, { kind: 'delete', target: job }, inform(eventTargetOf(revision), 'TaskSuperseded', message));
}

function follow(revision: Revision, job: TaskJob, view: View): Plan {
  const failure = failureOf(job);
  if (failure !== undefined) {
    const note = `${failure}; delete the Job to try again`;
    const notice = warn(eventTargetOf(revision), 'TaskFailed', `The run-once Job ${job.name} ${note}`);
    return act(...update(revision, { state: 'failed', note }, view, countRun('run-once', 'failed'), notice));
  }
  const started = typeof revision.run === 'object' && revision.run.state === 'started';
  if (job.hasPod || !started) {
    const { stall, recheckAt } = stuckIn(job, view);
    const stuck = stall?.fault ? { note: `has a pod that ${stall.words}` } : { progress: stall?.words };
    return { actions: update(revision, { state: 'started', ...stuck }, view), recheckAt };
  }
  const check = whenPodRefused(job, (note) => update(revision, { state: 'started', note }, view));
  return { actions: [check], recheckAt: view.now + CREATE_RETRY_MS };
}

function start(revision: Revision, run: Run | undefined, pod: Pod, task: Task, view: View): readonly Action[] {
  const { namespace, workload } = revision;
  const name = runOnceJobName(revision);
  const create = ({ metadata, spec }: Template): Action[] => {
    const labels = { ...metadata?.labels, ...(workload && { [OF_WORKLOAD[workload.kind]]: workload.uid }) };
    const template = { metadata: { ...metadata, labels }, spec };
    const creation: Action = {
      kind: 'create',
      ref: { kind: 'Job', namespace },
      manifest: jobManifest('run-once', name, revision, task, template),
      created: () => [
        countRun('run-once', 'started'),
        inform(eventTargetOf(revision), 'TaskStarted', `Created the run-once Job ${name}`),
        ...(workload?.kind === 'Deployment' ? [{ kind: 'read', ref: workload, next: checkStrategy } as const] : []),
      ],
      refused: (words) =>
        update(revision, { state: 'starting', note: `was refused: ${explainRefusal(words, namespace)}` }, view),
    };
    // The record goes first. A replica whose view predates the success fails there, and creates nothing.
    const note = run?.state === 'starting' ? run.note : undefined;
    return [store(revision, { state: 'starting', note }, view), creation];
  };
  const blocked = (cause: string): Action[] => {
    const note = `cannot run: ${cause}`;
    const notice = warn(eventTargetOf(revision), 'TaskBlocked', `The run-once Job ${name} ${note}`);
    return update(revision, { state: 'starting', note }, view, notice);
  };
  const from = (own: Template): Action[] =>
    withTaskPod({ kind: 'run-once', task, namespace, own, blocked }, view, create);
  const fromLive = (keeper: Manifest | undefined): Action[] => {
    const own = templateIn(keeper);
    if (!own || workload?.kind !== 'StatefulSet') return own ? from(own) : [];
    // The template lacks the claims that the StatefulSet makes for each pod. The task gets those of the pod that waits.
    return [{ kind: 'read', ref: pod, next: (live) => (live ? from(withClaimsOf(live as RawPod, own, false)) : []) }];
  };
  return whenNoJobAhead(revision, view, [{ kind: 'read', ref: revision, next: fromLive }]);
}

export function strategyFault({ spec }: RawWorkload): string | undefined {
  const maxUnavailable = spec.strategy?.rollingUpdate?.maxUnavailable;
  if (maxUnavailable === 0 || maxUnavailable === '0%') return undefined;
  return 'Old replicas may stop while new ones wait for the run-once task; use a RollingUpdate with maxUnavailable: 0';
}

function checkStrategy(deployment: Manifest | undefined): Action[] {
  if (!deployment) return [];
  const fault = strategyFault(deployment as RawWorkload);
  return fault === undefined ? [] : [warn(identify('Deployment', deployment), 'UnsafeStrategy', fault)];
}
