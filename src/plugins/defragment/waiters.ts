// Which waiters get a plan and when, as findings for the evictor.
import { keyOf } from '../../api/refs.js';
import { count } from '../../api/text.js';
import { DEFRAGMENT, WHOLE_SECOND_MS } from '../../api/timing.js';
import { hasOtherGate, isQueueGated, isWaiting, workloadOf, type Pod } from '../../cache/pod.js';
import { inform, type Action } from '../../framework/actions.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { afterTerminations, isClearingFor, isLeaving } from '../../lifecycle/eviction.js';
import { plan } from '../../planner/planner.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { signature } from '../../planner/signature.js';
import { defragmentConfig, NAME } from './config.js';
import { standIns } from './kept.js';
import { Mobility, replacementFor, replicasOf } from './movable.js';
import { deadlineFor, MAKING_ROOM, plansOf, roomFor, roomOf, writeRoom, type Progress } from './record.js';
import { choicesOf, Search } from './search.js';

/** When pods may first be moved for this one. A plan that was given up is not followed by another at once. */
export function dueAt({ created, conditions }: Pod, view: View): number {
  const { after, cooldown } = defragmentConfig(view.config);
  const last = conditions[MAKING_ROOM];
  // The API server cuts its times to whole seconds.
  const since = Math.max(created, conditions.PodScheduled?.since ?? 0) + WHOLE_SECOND_MS;
  return Math.max(since + after, last?.reason === 'GivenUp' ? last.since + cooldown : 0);
}

/** Whether the pod is placed by itself, and lacks nothing but room that will not come without a move. */
export function* needsRoom(pod: Pod, view: View): Work<boolean> {
  if (!pod.ours || !isWaiting(pod) || hasOtherGate(pod) || view.nodeOf(pod) !== undefined) return false;
  if (isClearingFor(pod, view.nodeInfo(pod.nominatedNode ?? ''), view.now)) return false;
  if (podGroupOf(pod, view).unplaced.length > 1) return false;
  const outcome = yield* plan([pod], afterTerminations(view));
  return outcome.kind === 'unfit' && !outcome.gaveUp;
}

/** The plans that were cut short, and the first waiter of each kind. The next gets its turn when that one has a plan. */
export function* findWaiters(view: View): Work<Finding[]> {
  const { cluster, config } = view;
  if (!defragmentConfig(config).enabled) return [];
  // An index is filled when it is first asked for. That is best done at the start, before the cluster is busy.
  replicasOf(cluster);
  const finding = (pod: Pod, notBefore: number): Finding => ({
    key: `${NAME}/${pod.uid}`,
    reason: NAME,
    pod,
    notBefore,
    message: `${keyOf(pod)} fits no node`,
    remedy: (now) => remedyFor(pod.uid, now),
  });
  const findings = plansOf(cluster).flatMap(({ waiter, waits, staying }) =>
    waits && staying.length > 0 ? finding(waiter, 0) : [],
  );
  const kinds = new Set<string>();
  for (const pod of [...cluster.stalled.items]) {
    // What may move for a waiter also depends on its workload, and on whether a plan for it was given up.
    const kind = pod.conditions[MAKING_ROOM]
      ? pod.uid
      : `${signature(pod, view)} ${workloadOf(pod).replace(/\/Pod\/.*/, '')}`;
    if (!roomOf(pod) && !hasOtherGate(pod) && kinds.size < kinds.add(kind).size)
      findings.push(finding(pod, dueAt(pod, view)));
    yield;
  }
  return findings;
}

function* remedyFor(uid: string, view: View): Work<Remedy> {
  const { cluster, config, now } = view;
  const pod = cluster.pods.get(uid);
  const begun = plansOf(cluster).find(({ waiter }) => waiter.uid === uid);
  if (begun) return yield* resume(begun, view);
  const choices = pod && (yield* needsRoom(pod, view)) ? yield* choicesOf(new Search(pod, view)) : [];
  if (!pod || choices.length === 0) {
    // Nearly any change could make a plan possible, so the search is repeated by the clock.
    const rest = Math.min(Math.max(defragmentConfig(config).after, DEFRAGMENT.restMs.least), DEFRAGMENT.restMs.most);
    return { unfit: { restUntil: now + rest, holds: () => false } };
  }
  // kube-scheduler goes first: it may preempt, or know of an obstacle that Berth does not.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  const evictions = choices.map(({ node, moves }) => {
    const victims = moves.map((move) => move.pod);
    return evictionOf(pod, node, victims, view, [
      writeRoom(pod, roomFor(node, moves, cluster, now), now),
      inform(pod, 'MakingRoom', `Berth moves ${count(moves.length, 'pod')} off node ${node} to make room for this pod`),
    ]);
  });
  return { evictions };
}

/** The rest of a plan whose evictions were cut short, if all of it still holds. */
function* resume({ waiter, room, waits, staying, open }: Progress, view: View): Work<Remedy> {
  const mobility = new Mobility(waiter, view);
  const mayGo = staying.every((pod) => mobility.whyFixed(pod) === undefined) && mobility.leavesReplicas(staying);
  if (!waits || view.nodeOf(waiter) !== undefined || staying.length === 0 || !mayGo) return {};
  // Room may have come by itself meanwhile.
  if ((yield* plan([waiter], afterTerminations(view))).kind === 'placement') return {};
  const evicted = open.filter((move) => !staying.some(({ uid }) => uid === move.pod));
  const replacements = [
    ...staying.map((pod) => replacementFor(pod, view.now)),
    ...standIns(evicted, view).map(({ pod }) => pod),
  ];
  const leaving = [...view.cluster.podsOn(room.node)].filter((pod) => isLeaving(pod, view.now));
  if (!(yield* new Search(waiter, view).check(room.node, replacements, [...staying, ...leaving]))) return {};
  const record = writeRoom(waiter, { ...room, until: Math.max(room.until, deadlineFor(staying, view.now)) }, view.now);
  return { evictions: [evictionOf(waiter, room.node, staying, view, [record])] };
}

function evictionOf(waiter: Pod, node: string, victims: readonly Pod[], view: View, record: Action[]): Eviction {
  const isLocal = victims.every(({ namespace }) => namespace === waiter.namespace);
  const who = isLocal ? keyOf(waiter) : 'a waiting pod';
  const cooldown = { ms: defragmentConfig(view.config).cooldown, also: [waiter], resumed: !!roomOf(waiter) };
  return { victims, atOnce: true, why: `it moves off node ${node} to make room for ${who}`, cooldown, record };
}
