// While a plan is under way, the waiter's room is kept on the cleared node, and each replacement's on its new one.
import type { Assignment } from '../../cache/cluster.js';
import { groupBy } from '../../cache/indexes.js';
import type { Pod } from '../../cache/pod.js';
import { bearsOn } from '../../fit/affinity.js';
import type { Filter, Reservation, View } from '../../framework/plugin.js';
import { first } from '../../framework/work.js';
import { keyOfAssignments, reservationsIn } from '../../queue/reservations.js';
import { NAME } from './config.js';
import { ownerOf, replacementFor, replicasOf } from './movable.js';
import { plansOf, type Move, type Progress } from './record.js';

/** A pod like the replacement, which may not exist yet. Once the moved pod is gone, any of its siblings shows its size. */
export function standIns(moves: readonly Move[], { cluster, now }: View): Assignment[] {
  return moves.flatMap(({ pod: uid, owner, to }) => {
    const like = cluster.pods.get(uid) ?? first(replicasOf(cluster).get(owner));
    return like ? { pod: { ...replacementFor(like, now), uid }, node: to } : [];
  });
}

/** The nodes that the plans clear or fill. */
export function nodesInUse(plans: readonly Progress[]): Set<string> {
  return new Set(plans.flatMap(({ room, open }) => [room.node, ...open.map(({ to }) => to)]));
}

const REASON = 'a node that is not kept while pods are moved to make room';

/** A pod of higher priority could preempt the waiter anyway. */
function binds({ waiter }: Progress, pod: Pod): boolean {
  return waiter.uid !== pod.uid && waiter.priority >= pod.priority;
}

export function* forPlans(view: View): Iterable<Reservation> {
  for (const plan of plansOf(view.cluster)) {
    const keep = (assignments: Assignment[], owner?: string): Reservation => ({
      key: `${NAME} ${keyOfAssignments(assignments)}`,
      assignments,
      reason: REASON,
      yieldsTo: (pod) => !binds(plan, pod) || ownerOf(pod) === owner,
    });
    if (plan.waits) yield keep([{ pod: plan.waiter, node: plan.room.node }]);
    for (const [owner, moves] of groupBy(plan.open, (move) => move.owner)) {
      // The moved pod may still be on its node, so its stand-in needs another UID.
      yield keep(
        standIns(moves, view).map(({ pod, node }) => ({ pod: { ...pod, uid: `${pod.uid}+` }, node })),
        owner,
      );
    }
  }
}

/** For checking a plan, which must not be in its own way. */
export function withoutPlans(view: View): View {
  return view.fork(reservationsIn(view).filter(({ key }) => !key.startsWith(NAME)));
}

/** Sends a replacement to its planned node, and keeps pods off a cleared node where they would be in the waiter's way. */
export function followPlans(pod: Pod, { cluster }: View): Filter | undefined {
  const all = plansOf(cluster);
  const plans = all.filter((plan) => binds(plan, pod));
  if (plans.length === 0) return undefined;
  const isOwn = ({ owner }: Move): boolean => owner === ownerOf(pod);
  const isReplacement = pod.nodeName === undefined && plans.some(({ room }) => room.moves.some(isOwn));
  const closed = plans.flatMap(({ waits, waiter, room }) =>
    waits && (isReplacement || bearsOn(pod, waiter, cluster)) ? room.node : [],
  );
  const given = cluster.nodeOf(pod.uid);
  return {
    kind: 'nodes',
    reason: REASON,
    key: `${given ?? ''} ${closed.join()}`,
    // Berth chooses a replacement's node, so that the plan comes true as it was checked.
    routine: !isReplacement,
    prefer: isReplacement ? (given ?? plans.flatMap(({ open }) => open).find(isOwn)?.to) : undefined,
    allows: ({ name }) => name === given || !closed.includes(name),
    isStillValid: (now) =>
      closed.every((node) => plansOf(now.cluster).some(({ waits, room }) => waits && room.node === node)),
  };
}
