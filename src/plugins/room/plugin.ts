import { HELD } from '../../api/keys.js';
import { labelOf } from '../../api/selectors.js';
import { MESSAGE_LIFE_MS } from '../../api/timing.js';
import type { Assignment, Cluster } from '../../cache/cluster.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { isWaiting, type Pod } from '../../cache/pod.js';
import { termSelects } from '../../fit/affinity.js';
import { matchesNode, shortage } from '../../fit/node-fit.js';
import { act, NOTHING } from '../../framework/actions.js';
import type { Filter, Plugin, Reconciler, Reservation, View } from '../../framework/plugin.js';
import { finish } from '../../framework/work.js';
import { retractWait } from '../../lifecycle/held.js';
import { faultOf } from '../../planner/filter.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { KeptRoom, keyOfReservations, nodeKeptFor, reservationsIn, reservedAgainst } from '../../queue/reservations.js';

/**
 * While Berth holds a pod's bind call open, it writes the condition `HELD` on the pod, often with a node whose room is
 * kept. That outlasts a restart, so this clears it once the pod is bound, the node no longer suits, or time is up.
 */
const publishedWaits: Reconciler = {
  name: 'published-waits',
  keys(change, cluster) {
    const pods =
      change.kind === 'pod' ? [change.pod] : change.kind === 'node' ? [...cluster.podsOn(change.node.name)] : [];
    return pods.filter(({ conditions }) => conditions[HELD]?.met).map(({ uid }) => uid);
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    const held = pod?.conditions[HELD];
    if (!pod || !held?.met || pod.deletesAt !== undefined || pod.unreadable) return NOTHING;
    const node = pod.heldNode;
    const end = act(retractWait(pod, view.now));
    if (!isWaiting(pod) || (node !== undefined && finish(faultOf([{ pod, node }], view)))) return end;
    const { offerTimeout } = view.config.placement;
    if (node !== undefined && podGroupOf(pod, view).unplaced.length === 1)
      return { actions: [], recheckAt: view.now + offerTimeout };
    const deadline = held.since + (node === undefined ? MESSAGE_LIFE_MS : offerTimeout);
    return view.now >= deadline ? end : { actions: [], recheckAt: deadline };
  },
};

/** Whether anti-affinity, either way round, sets the pod against a held pod for which this node's room is kept. */
function dislodges(pod: Pod, info: NodeInfo, cluster: Cluster): boolean {
  const repels = (one: Pod, other: Pod): boolean =>
    one.needs.antiAffinity.some(
      (term) => labelOf(info.node.labels, term.topologyKey) !== undefined && termSelects(term, one, other, cluster),
    );
  if (cluster.repelling.size === 0 && pod.needs.antiAffinity.length === 0) return false;
  for (const other of info.pods.values()) {
    if (other.heldNode === info.name && (repels(pod, other) || repels(other, pod))) return true;
  }
  return false;
}

const ASSUMED = 'room that is not kept for another pod';

/** Everything that the answers of `besideKeptRoom` depend on, besides the nodes. */
function keyOf(pod: Pod, reserved: readonly Reservation[], view: View): string {
  return reserved.length === 0 ? '' : `${keyOfReservations(reserved)} ${KeptRoom.of(reserved, view).leavesCap(pod)}`;
}

function besideKeptRoom(pod: Pod, view: View): Filter {
  const reserved = reservedAgainst(pod, view);
  const kept = reserved.length > 0 ? KeptRoom.of(reserved, view) : undefined;
  const leavesCap = kept?.leavesCap(pod) ?? true;
  const couldUse = ({ node: name }: Assignment): boolean => {
    const node = view.cluster.nodes.get(name);
    return !!node && matchesNode(pod.needs, node);
  };
  const reason = reserved.find((each) => each.reason && (!leavesCap || each.assignments.some(couldUse)))?.reason;
  const key = keyOf(pod, reserved, view);
  const [own] = reservationsIn(view).flatMap((each) => (each.isPromised && nodeKeptFor(pod, each)) || []);
  return {
    kind: 'nodes',
    reason: reason ?? ASSUMED,
    key,
    routine: reason === undefined || !pod.takesSlot,
    prefer: own,
    allows: (info) =>
      (info.assumed === 0 || (shortage(pod.needs, info) === undefined && !dislodges(pod, info, view.cluster))) &&
      (!kept || (leavesCap && kept.leavesRoom(pod, info))),
    isStillValid: kept && ((now) => keyOf(pod, reservedAgainst(pod, now), now) === key),
  };
}

/** Keeps pods out of room that Berth has planned or reserved for unbound pods. kube-scheduler sees that room as free. */
export const roomPlugin: Plugin = {
  name: 'room',
  preFilter: besideKeptRoom,
  reconcilers: [publishedWaits],
};
