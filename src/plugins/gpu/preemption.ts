// kube-scheduler finds no victim when only an extender objects. So Berth evicts a slot's holder itself.
import { keyOf } from '../../api/refs.js';
import type { Needs } from '../../cache/needs.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { hasData, isParked, isQueueGated, isUnschedulable, isWaiting, type Pod } from '../../cache/pod.js';
import { misfitOf } from '../../fit/fit.js';
import { afterTerminations } from '../../framework/eviction.js';
import { FailedSearches, stampOf, unfitFor } from '../../framework/hints.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import { podGroupOf } from '../../framework/pod-group.js';
import { queueEntries, WhatIfQueue } from '../../framework/queue.js';
import { fitsNoEmptyNode } from '../../framework/slots.js';
import type { Work } from '../../framework/work.js';
import { hasVictim, markOwed, owedSlotOf } from './owed.js';
import { nodesFor, takersOf } from './takers.js';
import { isPreemptible, oneFor, severalFor, victimsBelow, victimSets } from './victims.js';

const failedGroups = new FailedSearches();

export function* findPreemptions(base: View): Work<Finding[]> {
  const [top] = base.cluster.waitingForSlot.items;
  const [lowest] = top ? victimsBelow(top.priority, base) : [];
  if (!lowest) return [];
  // A slot that is being vacated already needs no eviction. This is what limits one waiter to one.
  const view = afterTerminations(base);
  const queue = new WhatIfQueue(view);
  const findings: Finding[] = [];
  /** For lone waiters of each kind, whether kube-scheduler has refused the first. One that it has not cannot evict yet. */
  const kinds = new Map<Needs, boolean>();
  for (const group of queueEntries(view)) {
    yield;
    // Waiters that are owed a slot come first whatever their priority, so they do not end the search.
    if (group.lead.priority <= lowest.priority && !owedSlotOf(group.lead)) break;
    const pod = group.unplaced.find(owedSlotOf) ?? group.unplaced.find(({ takesSlot }) => takesSlot);
    if (!pod || fitsNoEmptyNode(pod, view)) continue;
    // The search for one pod is short, and waiters of a kind share it.
    const stamp = group.members.length > 1 ? yield* stampOf(group.members, base) : undefined;
    const search = queue.serve(group);
    if (yield* stamp === undefined ? search : failedGroups.run(group.unplaced, stamp, base, search)) continue;
    if (!pod.mayPreempt || hasVictim(pod, base)) continue;
    // The next of a kind gets its turn when this one is served.
    const refusedAhead = isLone(pod) ? kinds.get(pod.needs) : undefined;
    if (refusedAhead !== undefined && (refusedAhead || !isUnschedulable(pod))) continue;
    if (isLone(pod)) kinds.set(pod.needs, isUnschedulable(pod));
    const message = `${keyOf(pod)} waits for a GPU slot that a job of lower priority holds`;
    findings.push({
      key: `preempt/${pod.uid}`,
      reason: 'preemption',
      pod,
      message,
      stamp: stamp ?? (yield* stampOf([pod], base)),
      remedy: (now) => remedyFor(pod.uid, now),
    });
  }
  return findings;
}

function isLone(pod: Pod): boolean {
  const { problems, volumeClaims, resourceClaims, needs } = pod;
  return !hasData(pod) && problems.length + volumeClaims.length + resourceClaims.length + needs.affinity.length === 0;
}

/** Another replica of Berth may be binding the pod. Its claim then looks like someone else's slot. */
function hasClaim({ uid }: Pod, { cluster }: View): boolean {
  return [...cluster.claims.values()].some(({ holders }) => holders?.some((holder) => holder.uid === uid));
}

function* remedyFor(uid: string, base: View): Work<Remedy> {
  const pod = base.cluster.pods.get(uid);
  if (!pod || !isWaiting(pod) || base.nodeOf(pod) !== undefined || hasVictim(pod, base) || hasClaim(pod, base))
    return {};
  const view = afterTerminations(base);
  const group = podGroupOf(pod, view);
  const unfit = unfitFor(
    group.unplaced,
    base,
    (other) => other.takesSlot && other.priority < pod.priority && isPreemptible(other, base),
  );
  const queue = new WhatIfQueue(view);
  yield* queue.serveAhead(group);
  if (yield* queue.serve(group)) return {};
  // If kube-scheduler's own filters refuse a node that Berth takes to fit, a free slot there would not help.
  const misfit = misfitOf(pod, base);
  const isRefusedUnseen = (info: NodeInfo | undefined): boolean =>
    !info || (isUnschedulable(pod) && !isParked(pod) && !misfit(info));
  const sets = victimSets(pod.priority, view).filter((set) =>
    set.some(({ nodeName = '', takesSlot }) => takesSlot && !isRefusedUnseen(base.nodeInfo(nodeName))),
  );
  const takers = takersOf(group);
  const choices = yield* takers.length > 1 ? severalFor(group, sets, view) : oneFor(pod, group, sets, view, unfit);
  const evictions = choices.map(({ leaving, assignments }): Eviction => {
    const victims = leaving.flat();
    const who = victims.every(({ namespace }) => namespace === pod.namespace)
      ? `${keyOf(pod)},`
      : 'a job in another namespace,';
    const what = victims.length > 1 ? 'the GPU slots of this pod or its gang' : 'its GPU slot';
    const record = [markOwed(pod, victims, nodesFor(takers, assignments), base.now)];
    return { victims, atOnce: true, why: `${who} of higher priority, needs ${what}`, record };
  });
  if (evictions.length === 0) return { unfit };
  // kube-scheduler goes first. If both preempted at once, one waiter would have two victims.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  return isUnschedulable(pod) && pod.nominatedNode === undefined ? { evictions } : {};
}
