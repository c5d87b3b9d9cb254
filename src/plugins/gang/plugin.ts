import { PREFIX } from '../../api/keys.js';
import { isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { wait, type Plugin, type View, type Wait } from '../../framework/plugin.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { neverFits } from './capacity.js';
import { forFormingGangs } from './forming.js';
import { forNextGang } from './freed.js';
import { gangOf } from './gang.js';
import { gate } from './gate.js';
import { KEYS, membershipOf } from './keys.js';
import { gangMetrics, gangReport } from './report.js';
import { forLeftBehind, inheritQueuePosition, NAME } from './resume.js';

function whyWaiting(pod: Pod, view: View): Wait | undefined {
  const membership = membershipOf(pod);
  if (!membership || !isWaiting(pod)) return undefined;
  if (membership.key === undefined)
    return wait(
      `it has ${PREFIX}gang-size and no controller; give the gang's pods one value of the label ${PREFIX}gang`,
    );
  const gang = gangOf(pod, view.cluster);
  // `berth check --offline` sees no node, and must still find a gang that is short of pods.
  if (gang?.bound.length === 0 && view.cluster.nodes.size > 0 && neverFits(gang, view))
    return wait(
      `gang ${gang.name} cannot start: the nodes that it may use are too few or too small, even when empty`,
      'room',
    );
  if (!gang || gang.isShort)
    return wait(
      `waiting for gang ${membership.name} to have the ${gang?.size ?? membership.size} pods that gang-size asks for`,
      `${PREFIX}gang` in pod.labels ? 'pods' : 'replicas',
    );
  const [starter] = gang.starters;
  if (!starter || gang.bound.length > 0) return undefined;
  if (gang.isStarter(pod)) return undefined;
  // A pod beyond the size must not run before the gang does, unless another rule has them placed together.
  const tied = view.memo(`tied ${gang.key}`, () => new Set(podGroupOf(starter, view).members.map(({ uid }) => uid)));
  return tied.has(pod.uid)
    ? undefined
    : wait(`waiting for the first ${gang.size} pods of gang ${gang.name} to start`, 'turn');
}

/** The whole gang, unless it has pods beyond its size to spare. */
function preemptedWith(victim: Pod, { cluster }: View): readonly Pod[] | undefined {
  const gang = isAlive(victim) ? gangOf(victim, cluster) : undefined;
  if (!gang) return undefined;
  const isSpare = gang.bound.findIndex(({ uid }) => uid === victim.uid) >= gang.size;
  return isSpare ? undefined : gang.bound;
}

/** The pods of a gang start all or none, on any nodes. */
export const gangPlugin: Plugin = {
  name: NAME,
  keys: KEYS,
  podData: [membershipOf],
  queueSort: inheritQueuePosition,

  podGroup(pod, { cluster }) {
    const gang = gangOf(pod, cluster);
    if (!gang?.isStarter(pod)) return undefined;
    return { pods: gang.starters, reason: `room for all of gang ${gang.name} at once`, started: gang.bound.length > 0 };
  },

  preFilter: whyWaiting,
  reservations: (view) => [...forLeftBehind(view), ...forFormingGangs(view), ...forNextGang(view)],

  admission: { mutations: [gate] },
  preemptedWith,
  pinned: (pod) => membershipOf(pod) && 'it is a member of a gang',

  metrics: gangMetrics,
  report: gangReport,
};
