// What must hold at every change to a pod. It reads only what users can see, and none of Berth's rules or records.
import { conditionOf, hasEnded, type LivePod } from '../../src/sandbox/pod-watch.js';
import {
  annotationOf,
  HINDSIGHT_MS,
  holds,
  isBinding,
  isEvicted,
  isGpuJob,
  labelOf,
  names,
  roleOf,
  type Check,
  type History,
} from './history.js';
import { LAB_PROMISES } from './lab-promises.js';
import { ENDLESS } from './lab-work.js';
import { QUEUE_PROMISES } from './queue-promises.js';

const PARTNER_FAILED = 'berth.scheduler/PartnerFailed';
const CONFIGURED = 'berth.scheduler/configured';
/** The evictor's default for giving up on a workload. */
const MOST_EVICTIONS = 5;

export const PROMISES: Readonly<Record<string, Check>> = {
  ...QUEUE_PROMISES,
  ...LAB_PROMISES,

  *'a pair starts whole'(change, history) {
    const { pod } = change;
    if (!isBinding(change) || roleOf(pod) !== 'client') return;
    const server = history.lives.get(annotationOf(pod, 'peer-name') ?? '');
    if (!server) {
      if (change.exact) yield 'it was bound with no server';
      return;
    }
    if (change.exact && !server.wasReady) yield 'it was bound before its server was Ready';
    if (server.pod.spec.nodeName === pod.spec.nodeName) yield "it was bound to its server's node";
    if (!server.gone && annotationOf(pod, 'peer-ip') !== server.pod.status.podIP) yield "it lacks its server's address";
  },

  *'a client has one server for life'({ pod }, history) {
    const { partner } = history.lives.get(pod.metadata.name)!;
    if (partner === undefined) return;
    if (annotationOf(pod, 'peer-name') !== partner) yield `it no longer names ${partner}`;
    const rivals = [...history.lives.values()].filter((life) => life.partner === partner).map((life) => life.pod);
    if (new Set(rivals.map(({ metadata }) => metadata.uid)).size > 1) yield `${names(rivals)} all have ${partner}`;
    const other = history.lives.get(partner)?.partner ?? pod.metadata.name;
    if (other !== pod.metadata.name) yield `its partner ${partner} has ${other}`;
  },

  *'no pod is ended without cause'({ pod, before }, history) {
    const { app = '' } = pod.metadata.labels ?? {};
    if (history.removed.has(pod.metadata.uid) || (history.isEnding && ENDLESS.includes(app))) return;
    const failed = holds(pod, PARTNER_FAILED) && !holds(before, PARTNER_FAILED);
    if (failed && hasSoundPartner(pod, history)) yield `it was failed: ${conditionOf(pod, PARTNER_FAILED)?.message}`;
    if (pod.spec.activeDeadlineSeconds && app !== 'rush' && !holds(pod, PARTNER_FAILED))
      yield 'it was given a deadline and no reason';
    const deleted = pod.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp;
    // Rollouts delete replicas, and their tasks go with them.
    const rolledOut = annotationOf(pod, 'run-once') ?? labelOf(pod, 'task') ?? app === 'model';
    if (!deleted || !pod.spec.nodeName || hasEnded(pod) || isEvicted(pod) || rolledOut) return;
    // A Job that has lost a pod deletes its others.
    const isLost = (other: LivePod): boolean => isEvicted(other) || history.removed.has(other.metadata.uid);
    if (annotationOf(pod, 'gang-size') && history.siblingsOf(pod).some(isLost)) return;
    if (app === 'borrower' && history.siblingsOf(pod).some(({ metadata }) => history.removed.has(metadata.uid))) return;
    if (roleOf(pod) !== 'server' || hasSoundPartner(pod, history)) yield 'it was deleted while it ran';
  },

  *'an eviction helps, and is not made in a loop'({ pod, before }, history) {
    if (!isEvicted(pod) || isEvicted(before)) return;
    const { app, together } = pod.metadata.labels ?? {};
    if (annotationOf(pod, 'no-evict')) yield 'it is marked no-evict';
    // A pod that ended by itself just before its eviction is rightly counted.
    if (!hasEnded(pod) && pod.metadata.finalizers?.includes('batch.kubernetes.io/job-tracking'))
      yield 'its Job counts it as a failure';
    const evicted = history.all().filter((other) => isEvicted(other) && other.metadata.labels?.app === app);
    if (together !== undefined) {
      if (performance.now() > (history.apartUntil.get(together) ?? 0) + HINDSIGHT_MS) yield 'its group was together';
      if (evicted.length > MOST_EVICTIONS) yield `${names(evicted)} were all evicted`;
    } else if (pod.metadata.labels?.lab) {
      if (!ENDLESS.includes(app ?? '')) yield 'nobody had a claim to its room';
      if (evicted.length > MOST_EVICTIONS) yield `${names(evicted)} were all evicted`;
    } else if (app === 'scattered') {
      if (!history.all().some(({ metadata }) => metadata.labels?.app === 'large')) yield 'no pod needed its room';
      if (evicted.length > MOST_EVICTIONS) yield `${names(evicted)} were all evicted`;
    } else if (!isGpuJob(pod) || !history.all().some(({ spec }) => (spec.priority ?? 0) > (pod.spec.priority ?? 0))) {
      yield 'it is neither in a group nor in the way of a more urgent GPU job';
    }
  },

  *'run-once runs once, before the replicas'(change, history) {
    const { pod } = change;
    const runs = history.all().filter((run) => labelOf(run, 'task') === 'run-once' && imageOf(run) === imageOf(pod));
    if (labelOf(pod, 'task') === 'run-once' && jobsOf(runs) > 1) yield `${names(runs)} are of different Jobs`;
    if (annotationOf(pod, 'run-once') && isBinding(change) && !runs.some(maySucceed(history))) {
      yield 'it was bound before its task had succeeded';
    }
  },

  *'run-after-ready runs once, beside its replica'({ pod, before }, history) {
    const uid = labelOf(pod, 'task-for') ?? pod.metadata.uid;
    const runs = history.all().filter((run) => labelOf(run, 'task-for') === uid);
    if (holds(pod, CONFIGURED) && !holds(before, CONFIGURED) && !runs.some(maySucceed(history))) {
      yield 'it was called configured before its task had succeeded';
    }
    if (!labelOf(pod, 'task-for')) return;
    if (jobsOf(runs) > 1) yield `${names(runs)} are of different Jobs`;
    const home = history.all().find(({ metadata }) => metadata.uid === uid)?.spec.nodeName;
    if (home && pod.spec.nodeName && pod.spec.nodeName !== home) yield `its replica is on ${home}`;
  },
};

function hasSoundPartner(pod: LivePod, history: History): boolean {
  const life = history.lives.get(annotationOf(pod, 'peer-name') ?? '');
  if (!life || life.gone || hasEnded(life.pod) || life.pod.metadata.deletionTimestamp) return false;
  // The phase follows the exit of the pod's one container.
  if (life.pod.status.containerStatuses?.some(({ state }) => state?.terminated)) return false;
  return !holds(life.pod, PARTNER_FAILED) && !history.wasLost(life.pod.spec.nodeName);
}

/** A pod that went during a gap in the watch may have succeeded unseen. */
function maySucceed(history: History): (run: LivePod) => boolean {
  return (run) => run.status.phase === 'Succeeded' || (!hasEnded(run) && history.lives.get(run.metadata.name)!.gone);
}

function imageOf(pod: LivePod): string | undefined {
  return (pod.spec.containers[0] as { image?: string }).image;
}

function jobsOf(pods: readonly LivePod[]): number {
  return new Set(pods.map(({ metadata }) => metadata.labels?.['batch.kubernetes.io/controller-uid'])).size;
}
