// The queue's tiers, as they count for reservations. A namespace's small jobs can always be within its guarantee while its
// large job never is, since they use the guarantee up. So that job ranks as if they had not passed it.
import type { Namespace } from '../../cache/objects.js';
import { byAge, byQueueOrder, type Pod } from '../../cache/pod.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import { slotHoldersIn } from '../../fit/slots.js';
import type { View } from '../../framework/plugin.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { isUnique } from '../../planner/signature.js';
import { gpusInSet } from '../../planner/victim-sets.js';
import { guaranteedNamespaces, isOwed } from '../../queue/guarantees.js';
import { heldGpus } from '../../queue/held.js';
import { linesIn } from '../../queue/lines.js';
import { tierOf } from '../../queue/order.js';

/** Youngest first. */
function holdersOf(namespace: string, view: View): readonly Pod[] {
  return view.memo(`holders ${namespace}`, () => slotHoldersIn(view, namespace).sort((a, b) => byAge(b, a)));
}

/** What the jobs of the waiter's namespace hold that are younger than it. */
export function gpusOfLaterJobs(waiter: Pod, view: View): number {
  const holders = holdersOf(waiter.namespace, view);
  const older = holders.findIndex((holder) => byAge(holder, waiter) < 0);
  return gpusInSet(older < 0 ? holders : holders.slice(0, older));
}

/** For each namespace, the members of its first entry that would be within the guarantee but for its later jobs. */
export function passedByOwn(view: View): ReadonlySet<Pod> {
  const { cluster } = view;
  const isPassed = (pod: Pod): boolean =>
    !isOwed(pod, view) &&
    isOwed(pod, view, -heldGpus(pod.namespace, view)) &&
    isOwed(pod, view, -gpusOfLaterJobs(pod, view)) &&
    !fitsNoEmptyNode(pod, view);
  // Of pods that are alike, only the first without a node need be asked.
  const isCandidate = (pod: Pod): boolean => view.nodeOf(pod) === undefined && (!isUnique(pod) || isPassed(pod));
  const firstIn = ({ name }: Namespace): readonly Pod[] => {
    const lines = linesIn(cluster).get(name);
    const heads = lines?.heads.items.flatMap((head) =>
      isCandidate(head) ? head : (lines.after(head, isCandidate) ?? []),
    );
    const first = heads?.sort(byQueueOrder).find(isPassed);
    return first ? podGroupOf(first, view).unplaced : [];
  };
  return view.memo('passed by their own', () => new Set([...guaranteedNamespaces(cluster)].flatMap(firstIn)));
}

/** Above 0 if `a` is in a higher tier than `b`. An entry that its own have passed is just below those within a guarantee. */
export function byTier(a: Pod, b: Pod, view: View): number {
  const tier = (pod: Pod): number => tierOf(pod, view) || (passedByOwn(view).has(pod) ? 0.5 : 0);
  return tier(a) - tier(b);
}

/** Whether the pod is within its guarantee only because it would pass this entry of its namespace, as others have. */
export function wouldPassOwn(pod: Pod, entry: Pod, view: View): boolean {
  return pod.namespace === entry.namespace && tierOf(pod, view) === 1 && passedByOwn(view).has(entry);
}
