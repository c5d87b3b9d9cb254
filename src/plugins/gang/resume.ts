// A gang that has been placed before: its replacements keep its place, and a start that was cut short keeps its room.
import { byQueueOrder, type Pod } from '../../cache/pod.js';
import { fitsBeside, fitsCapBeside, keptFor } from '../../framework/kept.js';
import { planQuickly } from '../../framework/planner.js';
import type { Filter, View } from '../../framework/plugin.js';
import { gangsOf, type Gang } from './gang.js';

export const NAME = 'gang';
/** How long after its first Binding a partly bound gang keeps the rest of its room. It outlasts a restart of Berth. */
const KEEP_MS = 300_000;

export function* atFoundersPlace(pods: Iterable<Pod>, { cluster }: View): Iterable<Pod> {
  const moving = gangsOf(cluster)
    .resuming()
    .flatMap(({ founder, starters }) => (founder ? { founder, starters } : []))
    .sort((a, b) => byQueueOrder(b.founder, a.founder));
  if (moving.length === 0) {
    yield* pods;
    return;
  }
  const moved = new Set<string>();
  for (const pod of pods) {
    for (let next = moving.at(-1); next && byQueueOrder(next.founder, pod) < 0; next = moving.at(-1)) {
      moving.pop();
      for (const starter of next.starters) if (moved.size < moved.add(starter.uid).size) yield starter;
    }
    if (moved.size < moved.add(pod.uid).size) yield pod;
  }
}

/** The members that were there when the first was bound, and have no node. Berth or kube-scheduler stopped half-way. */
function leftBehind({ bound, starters }: Gang, view: View): Pod[] {
  const since = bound.reduce((first, { boundAt = first }) => Math.min(first, boundAt), Infinity);
  if (bound.length === 0 || view.now > since + KEEP_MS) return [];
  return starters.filter((pod) => pod.created <= since && view.nodeOf(pod) === undefined);
}

/** Keeps any other pod off the room that those members need. It follows from the pods alone, so nothing is stored. */
export function besideLeftBehind(pod: Pod, view: View): Filter | undefined {
  const kept = view.memo('left behind', () => {
    const assignments = gangsOf(view.cluster)
      .resuming()
      .flatMap((gang) => {
        const pods = leftBehind(gang, view);
        const outcome = pods.length > 0 ? planQuickly(pods, view, { except: NAME }) : undefined;
        return outcome?.kind === 'placement' ? outcome.assignments : [];
      });
    return keptFor(assignments);
  });
  if (kept.size === 0) return undefined;
  const { revision } = view.cluster;
  const isOpen = fitsCapBeside(pod, kept, view);
  return {
    kind: 'nodes',
    reason: 'room that is not kept for the rest of a gang',
    key: `${revision} ${isOpen}`,
    routine: true,
    allows: (info) => isOpen && fitsBeside(pod, info, kept.get(info.name), view),
    stands: ({ cluster, now }) => cluster.revision === revision && now < view.now + 1000,
  };
}
