import { termSelects } from '../../fit/affinity.js';
import type { Cluster } from '../../cache/cluster.js';
import { condition } from '../../api/conditions.js';
import { HELD } from '../../api/keys.js';
import { shortage } from '../../fit/node-fit.js';
import { heldNodeOf, isWaiting, type Pod } from '../../cache/pod.js';
import { erase } from '../../api/records.js';
import { labelOf } from '../../api/selectors.js';
import type { Site } from '../../cache/node-info.js';
import { act, NOTHING, type Mark } from '../../framework/actions.js';
import { seatFault } from '../../framework/admission.js';
import type { Reconciler, Rule } from '../../framework/plugin.js';
import { unitOf } from '../../framework/unit.js';

/** A hold that keeps no room is only a message, so it may outlive its process for this long. */
const MESSAGE_LIFE_MS = 60_000;

export function unhold(pod: Pod, now: number): Mark {
  const conditions = [condition(HELD, false, pod.nodeName === undefined ? 'Released' : 'Bound', '', now)];
  return { kind: 'mark', target: pod, annotations: erase('held'), conditions };
}

/** A published hold outlives the process that made it. This ends those that have no purpose left. */
const holds: Reconciler = {
  name: 'holds',
  keys(change, cluster) {
    const pods =
      change.kind === 'pod' ? [change.pod] : change.kind === 'node' ? [...cluster.podsOn(change.node.name)] : [];
    return pods.filter(({ conditions }) => conditions[HELD]?.met).map(({ uid }) => uid);
  },
  reconcile(uid, view) {
    const pod = view.cluster.pods.get(uid);
    const held = pod?.conditions[HELD];
    if (!pod || !held?.met || pod.deletesAt !== undefined || pod.records.unreadable) return NOTHING;
    const node = heldNodeOf(pod);
    const end = act(unhold(pod, view.now));
    if (!isWaiting(pod) || (node !== undefined && seatFault(pod, node, view) !== undefined)) return end;
    const { offerTimeout } = view.config.placement;
    if (node !== undefined && unitOf(pod, view).members.length === 1)
      return { actions: [], recheckAt: view.now + offerTimeout };
    const deadline = held.since + (node === undefined ? MESSAGE_LIFE_MS : offerTimeout);
    return view.now >= deadline ? end : { actions: [], recheckAt: deadline };
  },
};

/** Whether anti-affinity, either way round, would cost a pod the room that is on record for it at this node. */
function dislodges(pod: Pod, site: Site, cluster: Cluster): boolean {
  const repels = (one: Pod, other: Pod): boolean =>
    one.needs.antiAffinity.some(
      (term) => labelOf(site.node.labels, term.topologyKey) !== undefined && termSelects(term, one, other, cluster),
    );
  if (cluster.repelling.size === 0 && pod.needs.antiAffinity.length === 0) return false;
  for (const other of site.pods.values()) {
    if (heldNodeOf(other) === site.name && (repels(pod, other) || repels(other, pod))) return true;
  }
  return false;
}

/** kube-scheduler knows nothing of room kept for a partner, and forgets a held pod's room when it restarts. */
export const roomRule: Rule = {
  constrain: (pod, { cluster }) => ({
    kind: 'nodes',
    reason: 'room that is not kept for another pod',
    routine: true,
    allows: (site) =>
      site.promised === 0 || (shortage(pod.needs, site) === undefined && !dislodges(pod, site, cluster)),
  }),
  reconcilers: [holds],
};
