import { HELD } from '../../api/keys.js';
import { labelOf } from '../../api/selectors.js';
import type { Cluster } from '../../cache/cluster.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { isWaiting, type Pod } from '../../cache/pod.js';
import { termSelects } from '../../fit/affinity.js';
import { shortage } from '../../fit/node-fit.js';
import { act, NOTHING } from '../../framework/actions.js';
import { faultOf } from '../../framework/filter.js';
import { retractWait } from '../../framework/held.js';
import type { Plugin, Reconciler } from '../../framework/plugin.js';
import { podGroupOf } from '../../framework/pod-group.js';
import { finish } from '../../framework/work.js';

/** A published wait that keeps no room is only a message, so it may outlive its process for this long. */
const MESSAGE_LIFE_MS = 60_000;

/** A published wait on permit outlives the process that made it. This ends those that have no purpose left. */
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

/** Whether anti-affinity, either way round, would cost a pod the room that is on record for it at this node. */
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

/** kube-scheduler knows nothing of the room that Berth has assumed for a pod, and forgets a waiting pod's when it restarts. */
export const roomPlugin: Plugin = {
  name: 'room',
  preFilter: (pod, { cluster }) => ({
    kind: 'nodes',
    reason: 'room that is not kept for another pod',
    key: '',
    routine: true,
    allows: (info) => info.assumed === 0 || (shortage(pod.needs, info) === undefined && !dislodges(pod, info, cluster)),
  }),
  reconcilers: [publishedWaits],
};
