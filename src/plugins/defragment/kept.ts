// While a plan is under way, the waiter's room is kept on the cleared node, and each replacement's on its new one.
import type { Assignment, Cluster } from '../../cache/cluster.js';
import type { Pod } from '../../cache/pod.js';
import { bearsOn } from '../../fit/affinity.js';
import { fitsBeside, fitsCapBeside, keptFor } from '../../framework/kept.js';
import type { Filter, View } from '../../framework/plugin.js';
import { first } from '../../framework/work.js';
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

function stampOf(cluster: Cluster): string {
  return plansOf(cluster)
    .map(({ waiter, waits, open }) => [waiter.uid, waits, ...open.map(({ pod }) => pod)].join())
    .join(';');
}

export function besidePlans(pod: Pod, view: View): Filter | undefined {
  const { cluster } = view;
  const all = plansOf(cluster);
  if (all.length === 0) return undefined;
  // A pod of higher priority could preempt the waiter anyway.
  const plans = all.filter(({ waiter }) => waiter.uid !== pod.uid && waiter.priority >= pod.priority);
  if (plans.length === 0) return undefined;
  const isOwn = ({ owner }: Move): boolean => owner === ownerOf(pod);
  const open = plans.flatMap((plan) => plan.open);
  const isReplacement = pod.nodeName === undefined && plans.some(({ room }) => room.moves.some(isOwn));
  const waiters = plans.flatMap(({ waits, waiter, room }) => (waits ? { pod: waiter, node: room.node } : []));
  const others = open.filter((move) => !isOwn(move));
  const kept = keptFor([...waiters, ...standIns(others, view)]);
  // These could be in the waiter's way even where there is room for both.
  const closed = waiters.flatMap((each) => (isReplacement || bearsOn(pod, each.pod, cluster) ? each.node : []));
  const given = cluster.nodeOf(pod.uid);
  const stamp = stampOf(cluster);
  const isOpen = fitsCapBeside(pod, kept, view);
  return {
    kind: 'nodes',
    reason: 'a node that is not kept while pods are moved to make room',
    key: [stamp, plans.length, given, closed, isOpen, isReplacement && ownerOf(pod)].join(' '),
    // Berth chooses a replacement's node, so that the plan comes true as it was checked.
    routine: !isReplacement,
    prefer: isReplacement ? (given ?? open.find(isOwn)?.to) : undefined,
    allows: (info) =>
      info.name === given ||
      (isOpen && !closed.includes(info.name) && fitsBeside(pod, info, kept.get(info.name), view)),
    stands: (now) => stampOf(now.cluster) === stamp && isOpen === fitsCapBeside(pod, kept, now),
  };
}
