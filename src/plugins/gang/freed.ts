// The pods of a gang do not end at the same instant. If small jobs took each slot as it came free, the next gang would
// never find room, although a moment later there is enough.
import { isFinished, type Pod } from '../../cache/pod.js';
import type { Reservation, View } from '../../framework/plugin.js';
import { queueOrder } from '../../queue/order.js';
import { KeptRoom, keyOfAssignments } from '../../queue/reservations.js';
import { GANG_ENDING_MS } from '../../queue/timing.js';
import { neverFits } from './capacity.js';
import { Gang, gangOf, gangsOf } from './gang.js';
import { membershipOf } from './keys.js';

/** The nodes of members that have just ended. An index has no clock, so their time runs from the first look. */
class Freed {
  private readonly ended = new Map<string, { readonly node: string; readonly pod: Pod; since?: number }>();

  /** A change to a pod comes as a deletion and an addition. */
  add(pod: Pod): void {
    if (!isFinished(pod)) this.ended.delete(pod.uid);
  }

  delete(pod: Pod): void {
    const { uid, nodeName: node, takesSlot } = pod;
    if (takesSlot && node !== undefined && membershipOf(pod) && !isFinished(pod)) this.ended.set(uid, { node, pod });
  }

  nodesIn({ cluster, now }: View): Set<string> {
    const nodes = new Set<string>();
    for (const [uid, entry] of this.ended) {
      const keep = gangOf(entry.pod, cluster)?.holdsRoom ? GANG_ENDING_MS.whileOthersRun : GANG_ENDING_MS.afterAll;
      if (now < (entry.since ??= now) + keep) nodes.add(entry.node);
      else this.ended.delete(uid);
    }
    return nodes;
  }
}

const create = (): Freed => new Freed();

/** The first gang that waits for room, and the UIDs of its pods and of those ahead of it. */
function nextGang(view: View): { gang: Gang; ahead: Set<string> } | undefined {
  const { cluster } = view;
  if (
    !gangsOf(cluster)
      .all()
      .some(({ starters }) => starters.length > 1)
  )
    return undefined;
  const uids = new Set<string>();
  for (const pod of queueOrder(view)) {
    uids.add(pod.uid);
    const gang = view.nodeOf(pod) === undefined ? gangOf(pod, cluster) : undefined;
    if (gang?.isStarter(pod) && gang.starters.length > 1 && !gang.isShort && !neverFits(gang, view))
      return { gang, ahead: new Set([...uids, ...gang.starters.map(({ uid }) => uid)]) };
  }
  return undefined;
}

/** Keeps the slots that a gang's members have just freed for the next gang, from the jobs behind that. */
export function* forNextGang(view: View): Iterable<Reservation> {
  // A forecast ends a gang's members together, and its clock must not reach the index.
  const nodes = view.future ? [] : [...view.cluster.pods.index(create).nodesIn(view)].map((name) => ({ name }));
  const next = nodes.length > 0 ? nextGang(view) : undefined;
  if (!next) return;
  const assignments = new KeptRoom(view).fill(
    next.gang.starters.filter(({ takesSlot }) => takesSlot),
    () => nodes,
  );
  yield {
    key: keyOfAssignments(assignments),
    assignments,
    yieldsTo: (pod) => !pod.takesSlot || next.ahead.has(pod.uid),
  };
}
