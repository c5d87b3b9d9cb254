// The pods of a gang do not end at the same instant. If small jobs took each slot as it came free, the next gang would
// never find room, although a moment later there is enough.
import { digestOf } from '../../api/names.js';
import { isFinished, type Pod } from '../../cache/pod.js';
import type { Filter, View } from '../../framework/plugin.js';
import { queueOrder } from '../../framework/queue.js';
import { neverFits } from './capacity.js';
import { gangOf, gangsOf } from './gang.js';
import { membershipOf } from './keys.js';

/**
 * How long a slot that a member has freed is kept from the entries behind the next gang. Once its whole gang has ended,
 * only another gang that started at the same time could add to the room.
 */
const KEEP_MS = { whileOthersRun: 2000, afterAll: 500 };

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
      const keep = gangOf(entry.pod, cluster)?.holdsRoom ? KEEP_MS.whileOthersRun : KEEP_MS.afterAll;
      if (now < (entry.since ??= now) + keep) nodes.add(entry.node);
      else this.ended.delete(uid);
    }
    return nodes;
  }
}

const create = (): Freed => new Freed();

/** The UIDs of the first gang that waits for room, and of the pods ahead of it. Undefined if no gang does. */
function upToNextGang(view: View): Set<string> | undefined {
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
      return new Set([...uids, ...gang.starters.map(({ uid }) => uid)]);
  }
  return undefined;
}

function keptFrom(pod: Pod, view: View): { nodes: ReadonlySet<string>; key: string } | undefined {
  const kept = view.memo('freed by gangs', () => {
    const nodes = view.cluster.pods.index(create).nodesIn(view);
    const exempt = nodes.size > 0 ? upToNextGang(view) : undefined;
    return exempt && { nodes, exempt, key: digestOf([...nodes].join()) };
  });
  return kept?.exempt.has(pod.uid) ? undefined : kept;
}

export function besideNextGang(pod: Pod, view: View): Filter | undefined {
  // One that has been given its node keeps it.
  const kept = pod.takesSlot && view.cluster.nodeOf(pod.uid) === undefined ? keptFrom(pod, view) : undefined;
  return (
    kept && {
      kind: 'nodes',
      reason: 'a slot that is not about to go to a gang',
      key: kept.key,
      routine: true,
      allows: ({ name }) => !kept.nodes.has(name),
      stands: (now) => keptFrom(pod, now)?.key === kept.key,
    }
  );
}
