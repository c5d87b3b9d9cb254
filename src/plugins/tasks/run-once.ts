import { condition } from '../../api/conditions.js';
import type { Manifest, RawEvent, RawWorkload } from '../../api/manifest.js';
import { derivedName } from '../../api/names.js';
import { identify } from '../../cache/objects.js';
import { deploymentOf, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, warn, type Action, type Plan } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { explainRefusal, RETRY_MS } from '../../framework/workloads.js';
import {
  countRun,
  failureOf,
  hasSucceeded,
  jobManifest,
  podsOfJob,
  showsSuccess,
  taskPod,
  templateFault,
  whenPodRefused,
} from './job.js';
import { RUN_ONCE, runOnceOf, waitingByRevision } from './keys.js';
import type { Task } from './task.js';
import { jobs, revisions, runRecord, type Revision, type Run, type TaskJob } from './watches.js';

const STOPPING_RECHECK_MS = 500;
const LOST =
  'was deleted while Berth was away, and its outcome is unknown; to run it again, use kubectl rollout restart';

export function runOnceJobName({ name, uid }: Revision): string {
  return derivedName(name, 'once', uid);
}

/** What keeps a pod with a run-once task from starting, if anything does. */
export function runOnceObstacle(pod: Pod, view: View): string | undefined {
  const revision = revisions(view.cluster).get(pod.controller?.uid ?? '');
  // ReplicaSets come through a watch of their own, which may be behind.
  if (!revision && deploymentOf(pod) !== undefined)
    return `waiting to see ${RUN_ONCE} in the pod template of ReplicaSet ${pod.controller?.name ?? ''}`;
  if (revision?.deployment === undefined)
    return `${RUN_ONCE} works only in the pod template of a Deployment; move or remove it`;
  const { run } = revision;
  if (run === 'unreadable')
    return `the condition ${RUN_ONCE} of ReplicaSet ${revision.name} is damaged or from a later release of Berth`;
  if (run?.state === 'succeeded') return undefined;
  const job = `the run-once Job ${runOnceJobName(revision)}`;
  return (
    templateFault(runOnceOf(pod), pod.namespace, view) ??
    (run?.note ? `${job} ${run.note}` : `waiting for ${job} to succeed`)
  );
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

function isStored({ run }: Revision, { state, note }: Run): boolean {
  return typeof run === 'object' && run.state === state && run.note === note;
}

function update(revision: Revision, run: Run, view: View, ...more: Action[]): Action[] {
  return isStored(revision, run) ? [] : [store(revision, run, view), ...more];
}

function succeed(revision: Revision, view: View): Action[] {
  const notice = inform(revision, 'TaskSucceeded', `The run-once Job ${runOnceJobName(revision)} succeeded`);
  return update(revision, { state: 'succeeded' }, view, countRun('run-once', 'succeeded'), notice);
}

export const runOnce: Reconciler = {
  name: 'run-once',
  keys(change, cluster) {
    if (change.kind === 'template') return [...waitingByRevision(cluster).entries()].map(([uid]) => uid);
    const ofPod = change.kind === 'pod' && runOnceOf(change.pod) ? change.pod.controller?.uid : undefined;
    return [ofPod ?? revisions.changed(change)?.uid ?? jobs.changed(change)?.owner ?? []].flat();
  },
  reconcile(uid, view) {
    const revision = revisions(view.cluster).get(uid);
    const run = revision?.run;
    if (revision?.deployment === undefined || run === 'unreadable' || run?.state === 'succeeded') return NOTHING;
    const ref = { kind: 'Job', namespace: revision.namespace, name: runOnceJobName(revision) } as const;
    const job = jobs(view.cluster).get(`${ref.namespace}/${ref.name}`);
    const last = job ?? jobs(view.cluster).lastSeen(`${ref.namespace}/${ref.name}`);
    if (hasSucceeded(last)) return act(...succeed(revision, view));
    if (job) return follow(revision, job, view);

    // The pod of a deleted Job takes a while to stop, and two runs must never overlap.
    if (podsOfJob(ref, view).length > 0) return { actions: [], recheckAt: view.now + STOPPING_RECHECK_MS };

    const pod = [...waitingByRevision(view.cluster).get(uid)].find(({ problems }) => problems.length === 0);
    const task = pod && runOnceOf(pod);
    const starting = task && !templateFault(task, ref.namespace, view) ? start(revision, run, task, view) : [];
    const recheckAt = starting.length > 0 ? view.now + RETRY_MS : undefined;
    if (!run || run.state === 'failed' || (last && run.state !== 'lost')) return { actions: starting, recheckAt };
    if (run.state === 'lost') return NOTHING;
    // The Job may have run and been cleaned away unseen. Its Events outlive it.
    const next = (events: readonly RawEvent[]): Action[] => {
      if (showsSuccess(events)) return succeed(revision, view);
      return run.state === 'started' && events.length === 0
        ? update(revision, { state: 'lost', note: LOST }, view)
        : starting;
    };
    return { actions: [{ kind: 'read-events', ref, next }], recheckAt };
  },
};

function follow(revision: Revision, job: TaskJob, view: View): Plan {
  const failure = failureOf(job);
  if (failure !== undefined) {
    const note = `${failure}; delete the Job to try again`;
    const notice = warn(revision, 'TaskFailed', `The run-once Job ${job.name} ${note}`);
    return act(...update(revision, { state: 'failed', note }, view, countRun('run-once', 'failed'), notice));
  }
  const started = typeof revision.run === 'object' && revision.run.state === 'started';
  if (job.hasPod || !started) return act(...update(revision, { state: 'started' }, view));
  const check = whenPodRefused(job, (note) => update(revision, { state: 'started', note }, view));
  return { actions: [check], recheckAt: view.now + RETRY_MS };
}

function start(revision: Revision, run: Run | undefined, task: Task, view: View): Action[] {
  const { namespace } = revision;
  const name = runOnceJobName(revision);
  const create = (replicaSet: Manifest | undefined): Action[] => {
    const template =
      replicaSet && taskPod('run-once', task, (replicaSet as RawWorkload).spec.template, namespace, view);
    if (!template) return [];
    const creation: Action = {
      kind: 'create',
      ref: { kind: 'Job', namespace },
      manifest: jobManifest('run-once', name, revision, task, template),
      created: () => [
        countRun('run-once', 'started'),
        inform(revision, 'TaskStarted', `Created the run-once Job ${name}`),
        { kind: 'read', ref: { kind: 'Deployment', namespace, name: revision.deployment }, next: checkStrategy },
      ],
      refused: (words) =>
        update(revision, { state: 'starting', note: `was refused: ${explainRefusal(words, namespace)}` }, view),
    };
    // The record goes first. A replica whose view predates the success fails there, and creates nothing.
    return [store(revision, run?.state === 'starting' ? run : { state: 'starting' }, view), creation];
  };
  return [{ kind: 'read', ref: revision, next: create }];
}

function checkStrategy(deployment: Manifest | undefined): Action[] {
  if (!deployment) return [];
  const maxUnavailable = (deployment as RawWorkload).spec.strategy?.rollingUpdate?.maxUnavailable;
  if (maxUnavailable === 0 || maxUnavailable === '0%') return [];
  const message =
    'Old replicas may stop while new ones wait for the run-once task; use a RollingUpdate with maxUnavailable: 0';
  return [warn(identify('Deployment', deployment), 'UnsafeStrategy', message)];
}
