// A waiter that has had holders evicted is owed their slots.
import { z } from 'zod';
import { condition } from '../../api/conditions.js';
import { PREFIX } from '../../api/keys.js';
import { RecordFormat } from '../../api/records.js';
import { podData, podIndex } from '../../cache/extensions.js';
import { byQueueOrder, isAlive, isFinished, isWaiting, type Pod } from '../../cache/pod.js';
import type { Mark } from '../../framework/actions.js';
import { fitsBeside, fitsCapBeside, keptFor, type Kept } from '../../framework/kept.js';
import type { Filter, View } from '../../framework/plugin.js';
import { podGroupOf } from '../../framework/pod-group.js';
import { hasFreeSlot } from '../../framework/slots.js';
import { takersOf } from './takers.js';

const PREEMPTOR = `${PREFIX}preemptor`;
/** How long after the last victim's grace period the slots of several victims are still kept. */
const KEEP_MS = 60_000;

/** On the waiter. `victim` is the last to be evicted. A group that needs several slots also has `kept`. */
export const preemptedRecord = new RecordFormat(
  'preempted',
  z.object({
    node: z.string(),
    victim: z.string(),
    kept: z.object({ nodes: z.array(z.string()), until: z.number() }).optional(),
  }),
);

/** It moves a pod to the head of the queue, so it counts only beside a condition, which users cannot write. */
export const owedSlotOf = podData('preempted', ({ keys, raw }) => {
  const record = keys.record(preemptedRecord);
  return record && raw.status?.conditions?.some(({ type }) => type === PREEMPTOR) ? record : undefined;
});

const preemptors = podIndex((pod) => (owedSlotOf(pod) && isWaiting(pod) ? '' : undefined));

export function markOwed(waiter: Pod, victims: readonly Pod[], nodes: string[], now: number): Mark {
  const [node = ''] = nodes;
  const until = now + 1000 * Math.max(...victims.map(({ stopSeconds }) => stopSeconds)) + KEEP_MS;
  const kept = nodes.length > 1 ? { nodes, until } : undefined;
  const message = kept
    ? 'GPU jobs are evicted for this pod and its group'
    : `A GPU job on node ${node} is evicted for this pod`;
  return {
    kind: 'mark',
    target: waiter,
    annotations: preemptedRecord.write({ node, victim: victims.at(-1)?.uid ?? '', kept }),
    conditions: [condition(PREEMPTOR, true, 'SlotOwed', message, now)],
  };
}

/** The waiter gets that slot, whoever else is ahead. */
export function owedFirst(pods: Iterable<Pod>, view: View): Iterable<Pod> {
  const owed = [...preemptors(view.cluster).get('')].filter((pod) => {
    const info = view.nodeInfo(owedSlotOf(pod)?.node ?? '');
    return info !== undefined && hasFreeSlot(info, view, pod);
  });
  return owed.length === 0 ? pods : before(owed.sort(byQueueOrder), pods);
}

function* before(first: readonly Pod[], pods: Iterable<Pod>): Iterable<Pod> {
  yield* first;
  for (const pod of pods) if (!first.includes(pod)) yield pod;
}

function creditors(view: View): Pod[] {
  return [...preemptors(view.cluster).get('')].filter(
    (pod) => view.now < (owedSlotOf(pod)?.kept?.until ?? 0) && view.nodeOf(pod) === undefined,
  );
}

/** Several victims do not leave at the same moment, and the first slots must still be free when the last is. */
export function owedToOthers(pod: Pod, view: View): Pick<Filter, 'key' | 'stands' | 'allows'> | undefined {
  if (preemptors(view.cluster).size === 0) return undefined;
  const debts = view
    .memo('owed slots', () => creditors(view).map((waiter) => ({ waiter, takers: takersOf(podGroupOf(waiter, view)) })))
    .filter(({ waiter, takers }) => waiter.priority >= pod.priority && !takers.some(({ uid }) => uid === pod.uid));
  if (debts.length === 0) return undefined;
  const key = debts.map(({ waiter }) => waiter.uid).join();
  const assignments = (): Kept =>
    keptFor(
      debts.flatMap(({ waiter, takers }) =>
        takers.map((taker, index) => ({ pod: taker, node: owedSlotOf(waiter)?.kept?.nodes[index] ?? '' })),
      ),
    );
  const kept = view.memo(`owed ${key}`, assignments);
  const isOpen = fitsCapBeside(pod, kept, view);
  return {
    key: `${key} ${isOpen}`,
    allows: (info) => isOpen && fitsBeside(pod, info, kept.get(info.name), view),
    stands: (now) =>
      isOpen === fitsCapBeside(pod, kept, now) &&
      debts.every(({ waiter }) => creditors(now).some(({ uid }) => uid === waiter.uid)),
  };
}

/** One round of evictions is all that a waiter gets. If it did not help, for a cause that Berth cannot see, a second would not either. */
export function hasVictim(pod: Pod, { cluster }: View): boolean {
  const owed = owedSlotOf(pod);
  const victim = cluster.pods.get(owed?.victim ?? '');
  return owed !== undefined && !(victim && isAlive(victim));
}

/** Whether Berth is evicting another holder for the waiter, which kube-scheduler knows nothing of. */
export function isSecondVictim(holder: Pod, waiter: Pod, { cluster }: View): boolean {
  const victim = cluster.pods.get(owedSlotOf(waiter)?.victim ?? '');
  return victim !== undefined && victim.uid !== holder.uid && !isFinished(victim);
}
