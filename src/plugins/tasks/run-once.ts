import { condition } from '../../api/conditions.js';
import type { Manifest, RawEvent, RawWorkload, Template } from '../../api/manifest.js';
import { identify } from '../../cache/objects.js';
import { deploymentOf, isWaiting, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { explainRefusal, RETRY_MS } from '../../lifecycle/workloads.js';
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
import { OF_DEPLOYMENT, RUN_ONCE, runOnceOf, waitingByRevision } from './keys.js';
import { stuckIn } from './progress.js';
import { withTaskPod } from './task-pod.js';
import type { Task } from './task.js';
import { isSuperseded, jobAhead, mayHaveStarted, runOnceJobName, whenNoJobAhead } from './turns.js';
import { byDeployment, jobs, revisions, runRecord, type Revision, type Run, type TaskJob } from './watches.js';

const STOPPING_RECHECK_MS = 500;
const LOST =
  'was deleted while Berth was away, and its outcome is unknown; to run it again, use kubectl rollout restart';

export const NEEDS_DEPLOYMENT = `${RUN_ONCE} works only in the pod template of a Deployment; move or remove it`;

/** What keeps a pod with a run-once task from starting, if anything does. */
export function runOnceObstacle(pod: Pod, view: View): string | undefined {
  const revision = revisions(view.cluster).get(pod.controller?.uid ?? '');
  // ReplicaSets come through a watch of their own, which may be behind.
  if (!revision && deploymentOf(pod) !== undefined)
    return `waiting to see ${RUN_ONCE} in the pod template of ReplicaSet ${pod.controller?.name ?? ''}`;
  if (revision?.deployment === undefined) return NEEDS_DEPLOYMENT;
  const { run } = revision;
  if (run === 'unreadable')
    return `the condition ${RUN_ONCE} of ReplicaSet ${revision.name} is damaged or from a later release of Berth`;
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

/**
 * The record is a status condition of the ReplicaSet. An annotation would not do: a rollback copies those to the
 * Deployment, and from there to every later revision.
 */
function store(revision: Revision, run: Run, { now }: View): Action {
  const conditions = [condition(RUN_ONCE, run.state === 'succeeded', 'Recorded', runRecord.encode(run), now)];
  // With nothing to change, the write still checks that the record is the one that was read.
  return { kind: 'mark', target: revision, conditions: isStored(revision, run) ? undefined : conditions };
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
  const notice = inform(revision, 'TaskSucceeded', `The run-once Job ${runOnceJobName(revision)} succeeded`);
  return update(revision, { state: 'succeeded' }, view, countRun('run-once', 'succeeded'), notice);
}

/** Its key is the UID of a Deployment, so that two revisions are never started side by side. */
export const runOnce: Reconciler = {
  name: 'run-once',
  keys(change, cluster) {
    const ofRevision = (uid: string | undefined): string[] =>
      [revisions(cluster).get(uid ?? '')?.deployment?.uid ?? []].flat();
    if (change.kind === 'template')
      return [...waitingByRevision(cluster).entries()].flatMap(([uid]) => ofRevision(uid));
    if (change.kind !== 'pod')
      return [revisions.changed(change)?.deployment?.uid ?? ofRevision(jobs.changed(change)?.owner)].flat();
    const { namespace, controller } = change.pod;
    if (runOnceOf(change.pod)) return isWaiting(change.pod) ? ofRevision(controller?.uid) : [];
    return controller?.kind === 'Job' ? ofRevision(jobs(cluster).get(`${namespace}/${controller.name}`)?.owner) : [];
  },
  reconcile(uid, view) {
    // The latest goes first, so that a write which fails for an earlier one does not stall it.
    const latestFirst = [...byDeployment(view.cluster).get(uid)].sort((a, b) => b.number - a.number);
    const plans = latestFirst.map((revision) => reconcileRevision(revision, view));
    const times = plans.flatMap(({ recheckAt }) => recheckAt ?? []);
    return {
      actions: plans.flatMap(({ actions }) => actions),
      recheckAt: times.length > 0 ? Math.min(...times) : undefined,
    };
  },
};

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

  const pod = [...waitingByRevision(view.cluster).get(revision.uid)].find(({ problems }) => problems.length === 0);
  const task = pod && !superseded ? runOnceOf(pod) : undefined;
  // Two runs must never overlap, and the pod of a deleted Job takes a while to stop.
  if (podsOfJob(ref, view).length > 0 || (task && jobAhead(revision, view) !== undefined))
    return { actions: [], recheckAt: view.now + STOPPING_RECHECK_MS };

  const starting = task && !templateFault(task, ref.namespace, view) ? start(revision, run, task, view) : [];
  const recheckAt = starting.length > 0 ? view.now + RETRY_MS : undefined;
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
  return act(record, { kind: 'delete', target: job }, inform(revision, 'TaskSuperseded', message));
}

function follow(revision: Revision, job: TaskJob, view: View): Plan {
  const failure = failureOf(job);
  if (failure !== undefined) {
    const note = `${failure}; delete the Job to try again`;
    const notice = warn(revision, 'TaskFailed', `The run-once Job ${job.name} ${note}`);
    return act(...update(revision, { state: 'failed', note }, view, countRun('run-once', 'failed'), notice));
  }
  const started = typeof revision.run === 'object' && revision.run.state === 'started';
  if (job.hasPod || !started) {
    const { stall, recheckAt } = stuckIn(job, view);
    const stuck = stall?.fault ? { note: `has a pod that ${stall.words}` } : { progress: stall?.words };
    return { actions: update(revision, { state: 'started', ...stuck }, view), recheckAt };
  }
  const check = whenPodRefused(job, (note) => update(revision, { state: 'started', note }, view));
  return { actions: [check], recheckAt: view.now + RETRY_MS };
}

function start(revision: Revision, run: Run | undefined, task: Task, view: View): readonly Action[] {
  const { namespace, deployment } = revision;
  const name = runOnceJobName(revision);
  const create = ({ metadata, spec }: Template): Action[] => {
    const labels = { ...metadata?.labels, [OF_DEPLOYMENT]: deployment?.uid ?? '' };
    const template = { metadata: { ...metadata, labels }, spec };
    const creation: Action = {
      kind: 'create',
      ref: { kind: 'Job', namespace },
      manifest: jobManifest('run-once', name, revision, task, template),
      created: () => [
        countRun('run-once', 'started'),
        inform(revision, 'TaskStarted', `Created the run-once Job ${name}`),
        { kind: 'read', ref: { kind: 'Deployment', namespace, name: deployment?.name }, next: checkStrategy },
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
    const notice = warn(revision, 'TaskBlocked', `The run-once Job ${name} ${note}`);
    return update(revision, { state: 'starting', note }, view, notice);
  };
  const fromLive = (replicaSet: Manifest | undefined): Action[] => {
    const own = (replicaSet as RawWorkload | undefined)?.spec.template;
    return own ? withTaskPod({ kind: 'run-once', task, namespace, own, blocked }, view, create) : [];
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
