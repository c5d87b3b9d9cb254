// What `berth explain` knows. `Explanation` is the JSON that it prints, which docs/cli.md promises to users.
import { groupKeyOf } from '../cache/cluster.js';
import { conditionsOf } from '../api/conditions.js';
import { formatDuration } from '../api/duration.js';
import { HELD, PARTNER_FAILED, QUEUE_GATE } from '../api/keys.js';
import type { RawEvent, RawPod } from '../api/manifest.js';
import { isAlive, isFinished, isQueueGated, isWaiting, problemsOf, type Pod } from '../cache/pod.js';
import { DISRUPTION } from '../plugins/pair/failure.js';
import { partnerOf } from '../plugins/pair/state.js';
import type { Finding, View } from '../framework/plugin.js';
import { podsOfJob } from '../plugins/tasks/job.js';
import { cause, type Cause } from './cause.js';
import type { Named } from './gpus.js';
import { mistakesOf, type Owner } from './mistakes.js';
import { obstaclesOf } from './obstacles.js';
import { canJudge, type Gaps } from './sight.js';
import { findingsOf } from './status.js';
import { tasksOf } from './tasks.js';

const MOST_EVENTS = 5;
/** The Events that tell why a pod that no longer exists was ended. */
const ENDINGS = ['Evicted', 'Preempted', 'PartnerFailed', 'ServerStopped'];

export interface Explanation extends Named {
  readonly state: 'waiting' | 'held' | 'placed' | 'terminating' | 'succeeded' | 'failed' | 'gone';
  readonly node: string | null;
  readonly causes: readonly Cause[];
  readonly events: readonly { readonly time: string | null; readonly reason: string; readonly message: string }[];
  readonly notes: readonly string[];
}

export interface PodEvent extends RawEvent {
  readonly involvedObject?: { readonly uid?: string };
  readonly source?: { readonly component?: string };
}

/** What was read about the pod besides the view. Events are oldest first. */
export interface Dossier {
  readonly raw: RawPod;
  readonly owners: readonly Owner[];
  readonly events: readonly PodEvent[];
}

export function explainPod(pod: Pod, { raw, owners, events }: Dossier, view: View, gaps: Gaps): Explanation {
  const state = stateOf(pod);
  const situation = !isAlive(pod) ? endingOf(raw) : state === 'placed' ? [] : whyWaiting(pod, raw, view, gaps);
  return {
    namespace: pod.namespace,
    name: pod.name,
    state,
    node: pod.nodeName ?? view.seatOf(pod) ?? null,
    causes: [
      ...mistakesOf(pod, raw, owners, view.config),
      ...situation,
      ...taskCauses(pod, view, gaps),
      ...(isAlive(pod) ? violationsOf(pod, view, gaps) : []),
    ],
    events: recent(events.filter(({ involvedObject }) => involvedObject?.uid === pod.uid)),
    notes: [],
  };
}

/** From the Events of the last pod of that name. Undefined if none is left. */
export function explainGone({ namespace, name }: Named, all: readonly PodEvent[]): Explanation | undefined {
  const last = all.at(-1);
  if (!last) return undefined;
  const own = all.filter(({ involvedObject }) => involvedObject?.uid === last.involvedObject?.uid);
  const ending = own.findLast(({ reason = '' }) => ENDINGS.includes(reason));
  const causes = [cause('ended', ending?.message ?? 'It was deleted, and no Event says that Berth did it')];
  return { namespace, name, state: 'gone', node: null, causes, events: recent(own), notes: [] };
}

function recent(events: readonly PodEvent[]): Explanation['events'] {
  return events
    .filter(({ source }) => source?.component === 'berth')
    .slice(-MOST_EVENTS)
    .map(({ lastTimestamp, reason = '', message = '' }) => ({ time: lastTimestamp ?? null, reason, message }));
}

function stateOf(pod: Pod): Explanation['state'] {
  if (isFinished(pod)) return pod.phase === 'Succeeded' ? 'succeeded' : 'failed';
  if (pod.deletesAt !== undefined) return 'terminating';
  if (pod.nodeName !== undefined) return 'placed';
  return pod.conditions[HELD]?.met ? 'held' : 'waiting';
}

function endingOf({ status }: RawPod): Cause[] {
  const conditions = conditionsOf(status?.conditions);
  const ending = [conditions[PARTNER_FAILED], conditions[DISRUPTION]].find((each) => each?.met);
  if (ending) return [cause('ended', `${ending.message} (${ending.reason})`)];
  if (status?.phase !== 'Failed') return [];
  const containers = (status.containerStatuses ?? []) as readonly {
    name: string;
    state?: { terminated?: { exitCode: number } };
  }[];
  const exits = containers.flatMap(({ name, state }) =>
    state?.terminated?.exitCode ? `container ${name} exited with code ${state.terminated.exitCode}` : [],
  );
  return [cause('ended', `Berth did not end it: ${status.reason ?? (exits.join(', ') || 'it failed')}`)];
}

function whyWaiting(pod: Pod, raw: RawPod, view: View, gaps: Gaps): Cause[] {
  const held = pod.conditions[HELD];
  if (held?.met) {
    const server = partnerOf(pod, view.cluster);
    const fix = server && `see how it is doing: kubectl describe pod ${server.name} -n ${pod.namespace}`;
    return [cause('held', held.message, fix)];
  }
  const gates = gateCauses(pod);
  if (pod.ours && problemsOf(pod).length > 0) return gates;
  const judged = canJudge(pod, gaps);
  const obstacles = judged ? obstaclesOf(pod, view) : [];
  if (obstacles.length > 0 || gates.length > 0) return [...gates, ...obstacles];
  const said = conditionsOf(raw.status?.conditions).PodScheduled?.message;
  const words = said ? `kube-scheduler last said: ${said}` : 'kube-scheduler has not answered for it yet';
  if (!judged) return [cause('kube-scheduler', words)];
  const fix = `if this lasts, check that a scheduler named "${raw.spec.schedulerName ?? ''}" is running`;
  return [cause('kube-scheduler', `Berth sees a node for it now; ${words}`, fix)];
}

function gateCauses(pod: Pod): Cause[] {
  const others = pod.gates.filter((gate) => gate !== QUEUE_GATE);
  if (others.length > 0)
    return [cause('gated', `It has the scheduling gate ${others.join(', ')}`, 'whoever set the gate must remove it')];
  if (!isQueueGated(pod)) return [];
  const when = pod.ours ? 'when it nears the head of the queue' : 'only from its own pods';
  return [cause('gated', `It has the gate ${QUEUE_GATE}, which Berth lifts ${when}`)];
}

function taskCauses(pod: Pod, view: View, gaps: Gaps): Cause[] {
  return tasksOf(pod, view, gaps).flatMap(({ kind, job, state, message, namespace }) => {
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

function violationsOf(pod: Pod, view: View, gaps: Gaps): Cause[] {
  const group = groupKeyOf(pod);
  const concerns = ({ pod: other, reason }: Finding): boolean =>
    other.uid === pod.uid || (reason.startsWith('group-') && groupKeyOf(other) === group);
  return findingsOf(view, gaps)
    .filter(concerns)
    .flatMap((finding) => {
      const { evictions: [eviction] = [], actions = [] } = finding.remedy(view);
      const refusal = actions.find((action) => action.kind === 'event');
      const preempts = finding.reason === 'preemption';
      if (preempts && !eviction) return [];
      const { dryRun, grace } = view.config.evictor;
      const victims = eviction?.victims.map(({ name }) => name).join(', ');
      const plan = dryRun
        ? `Berth would evict ${victims ?? ''}, but evictor.dryRun is set`
        : `Berth evicts ${victims ?? ''}${preempts ? '' : ` once this has lasted ${formatDuration(grace)}`}, if budgets and limits allow`;
      return cause(preempts ? 'queue' : 'violation', refusal?.message ?? finding.message, eviction && plan);
    });
}
