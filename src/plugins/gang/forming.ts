// A controller makes its pods a few at a time, so a large gang is complete later than a small one that came after it.
import { byQueueOrder, type Pod } from '../../cache/pod.js';
import type { Filter, View } from '../../framework/plugin.js';
import { neverFits } from './capacity.js';
import { gangOf, gangsOf } from './gang.js';

/** How long after its first pod a short gang keeps its turn. Creation times are cut to whole seconds. */
const FORMING_MS = 3000;

/** Whether the pod would take slots that a gang ahead of it is about to ask for. */
function isBehindForming(pod: Pod, view: View): boolean {
  const { cluster, now } = view;
  const starters = gangOf(pod, cluster)?.starters ?? [];
  const [lead = pod] = starters;
  if (now >= lead.created + FORMING_MS) return false;
  const forming = view.memo('forming gangs', () =>
    gangsOf(cluster)
      .all()
      .flatMap((gang) => {
        const first = gang.starters.find(({ takesSlot }) => takesSlot);
        const isNew = first?.controller && now < first.created + FORMING_MS;
        return isNew && gang.isShort && !neverFits(gang, view) ? { first, size: gang.size } : [];
      }),
  );
  const wanted = forming
    .filter(({ first }) => first.created <= lead.created && byQueueOrder(first, lead) < 0)
    .reduce((sum, { size }) => sum + size, 0);
  return wanted > 0 && wanted + Math.max(1, starters.length) > cluster.openNodes.size;
}

export function behindFormingGang(pod: Pod, view: View): Filter | undefined {
  // One that has been given its node keeps it.
  if (!pod.takesSlot || view.cluster.nodeOf(pod.uid) !== undefined || !isBehindForming(pod, view)) return undefined;
  return {
    kind: 'nodes',
    reason: 'a slot that is not about to go to a gang',
    routine: true,
    allows: () => false,
    within: () => [],
    stands: (now) => isBehindForming(pod, now),
  };
}
