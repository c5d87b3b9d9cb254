// What `berth explain` knows. `Explanation` is the JSON that it prints, which docs/reference/json.md lists.
import { conditionsOf, DISRUPTION } from '../api/conditions.js';
import { formatDuration } from '../api/duration.js';
import { HELD, QUEUE_GATE } from '../api/keys.js';
import type { RawPod } from '../api/manifest.js';
import { isAlive, isFinished, isQueueGated, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause, type Gaps, type Named } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { endingAmong, endingWords, evictionsOfReplaced, type PodEvent } from './endings.js';
import { withWayToApply } from './fixes.js';
import { causesOfNodeUnder } from './health.js';
import { lastAnswerTo } from './last-answer.js';
import { mistakesOf, type Owner } from './mistakes.js';
import { startOf, type Start } from './no-estimate.js';
import { obstaclesOf } from './obstacles.js';
import { publishedPlace } from './places.js';
import { blockedRollout } from './rollouts.js';
import { canJudge, findingsOf } from './sight.js';

const MOST_EVENTS = 5;

export interface Explanation extends Named, Start {
  readonly state: 'waiting' | 'held' | 'placed' | 'terminating' | 'succeeded' | 'failed' | 'gone';
  readonly node: string | null;
  readonly causes: readonly Cause[];
  readonly events: readonly { readonly time: string | null; readonly reason: string; readonly message: string }[];
  readonly notes: readonly string[];
}

/** What was read about the pod besides the view. Events are oldest first. */
export interface Dossier {
  readonly raw: RawPod;
  readonly owners: readonly Owner[];
  readonly events: readonly PodEvent[];
}

export function explainPod(pod: Pod, dossier: Dossier, view: View, gaps: Gaps): Explanation {
  const { raw, owners } = dossier;
  const events = dossier.events.filter(({ involvedObject }) => involvedObject?.uid === pod.uid);
  // A StatefulSet gives a new pod the name of the one that it replaces.
  const earlier = dossier.events.filter(({ involvedObject }) => involvedObject?.uid !== pod.uid);
  const state = stateOf(pod);
  const situation = !isAlive(pod)
    ? endingOf(raw, events, view, gaps)
    : state === 'placed'
      ? []
      : [...blockedRollout(pod, events, view.cluster), ...whyWaiting(pod, { ...dossier, events }, view, gaps)];
  const own = view.plugins.flatMap(({ report }) => report?.explain?.(pod, view, gaps) ?? []);
  const isReplaced = ({ code }: Cause): boolean =>
    ['held', 'ended'].includes(code) && own.some((other) => other.code === code);
  // Which scheduler placed a pod is no cause of its end, unless that left a key without effect.
  const isMoot = ({ code }: Cause): boolean => code === 'other-scheduler' && isFinished(pod) && pod.inert.length === 0;
  const causes = [
    ...mistakesOf(pod, raw, owners, view).filter((each) => !isMoot(each)),
    ...situation.filter((each) => !isReplaced(each)),
    ...own,
    ...(isFinished(pod) ? [] : causesOfNodeUnder(pod, view)),
  ];
  return {
    namespace: pod.namespace,
    name: pod.name,
    state,
    node: pod.nodeName ?? view.nodeOf(pod) ?? null,
    ...(state === 'waiting' ? startOf(pod, view, gaps) : { position: null }),
    causes: [
      ...withWayToApply(causes, pod, owners),
      ...(isAlive(pod) ? (['violations', 'preemptions'] as const) : []).flatMap((kind) =>
        evictionsFor(kind, pod, view, gaps),
      ),
      ...evictionsOfReplaced(earlier, { cluster: view.cluster, gaps }),
    ],
    events: recent(events),
    notes: [],
  };
}

/** From the Events of the last pod among them, of which there must be one. */
export function explainGone({ namespace, name }: Named, all: readonly PodEvent[], view: View, gaps: Gaps): Explanation {
  const own = all.filter(({ involvedObject }) => involvedObject?.uid === all.at(-1)?.involvedObject?.uid);
  const ending = endingAmong(
    own,
    view.plugins.flatMap(({ report }) => report?.endings ?? []),
  );
  const words = ending && endingWords(ending, { cluster: view.cluster, gaps });
  const causes = [cause('ended', words ?? 'It was deleted, and no Event says that Berth did it')];
  return { namespace, name, state: 'gone', node: null, position: null, causes, events: recent(own), notes: [] };
}

function recent(events: readonly PodEvent[]): Explanation['events'] {
  return events
    .filter(({ source }) => source?.component === 'berth')
    .slice(-MOST_EVENTS)
    .map(({ lastTimestamp, reason = '', message = '' }) => ({ time: lastTimestamp ?? null, reason, message }));
}

export function stateOf(pod: Pod): Explanation['state'] {
  if (isFinished(pod)) return pod.phase === 'Succeeded' ? 'succeeded' : 'failed';
  if (pod.deletesAt !== undefined) return 'terminating';
  if (pod.nodeName !== undefined) return 'placed';
  return pod.conditions[HELD]?.met ? 'held' : 'waiting';
}

function endingOf({ status }: RawPod, events: readonly PodEvent[], { cluster }: View, gaps: Gaps): Cause[] {
  // The condition says only that it was evicted, and the Event says why.
  const told = endingAmong(events, []);
  if (told) return [cause('ended', endingWords(told, { cluster, gaps }))];
  const ending = conditionsOf(status?.conditions)[DISRUPTION];
  if (ending?.met) return [cause('ended', `${ending.message} (${ending.reason})`)];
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

function whyWaiting(pod: Pod, { raw, events }: Dossier, view: View, gaps: Gaps): Cause[] {
  const held = pod.conditions[HELD];
  if (held?.met) return [cause('held', held.message)];
  const gates = gateCauses(pod);
  if (pod.ours && pod.problems.length > 0) return gates;
  const judged = canJudge(pod, view, gaps);
  const obstacles = judged ? obstaclesOf(pod, view) : [];
  const place = judged ? [] : publishedPlace(pod, view, gaps);
  const told = events.findLast(({ reason }) => reason === 'Gated');
  if (!judged && isQueueGated(pod) && told?.message) return [cause('gated', told.message), ...place];
  if (obstacles.length > 0 || gates.length > 0) return [...gates, ...obstacles, ...place];
  const said = lastAnswerTo(conditionsOf(raw.status?.conditions));
  const words = said ? `kube-scheduler last said: ${said}` : 'kube-scheduler has not answered for it yet';
  if (!judged) return [cause('kube-scheduler', words), ...place];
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

function evictionsFor(kind: 'violations' | 'preemptions', pod: Pod, view: View, gaps: Gaps): Cause[] {
  const preempts = kind === 'preemptions';
  return findingsOf(kind, view, gaps)
    .filter((finding) => finding.pod.uid === pod.uid || finding.concerns?.(pod))
    .flatMap((finding) => {
      const { evictions: [eviction] = [], actions = [] } = finish(finding.remedy(view));
      const refusal = actions.find((action) => action.kind === 'event');
      if (preempts && !eviction) return [];
      const { dryRun, grace } = view.config.evictor;
      const victims = eviction?.victims.map(({ name }) => name).join(', ');
      const plan = dryRun
        ? `Berth would evict ${victims ?? ''}, but evictor.dryRun is set`
        : `Berth evicts ${victims ?? ''}${preempts ? '' : ` once this has lasted ${formatDuration(grace)}`}, if budgets and limits allow`;
      return cause(preempts ? 'queue' : 'violation', refusal?.message ?? finding.message, eviction && plan);
    });
}
