// kube-scheduler finds no victim when only an extender objects. So Berth evicts a slot's holder itself.
import { z } from 'zod';
import { condition } from '../../api/conditions.js';
import { PREFIX } from '../../api/keys.js';
import { RecordFormat } from '../../api/records.js';
import { keyOf } from '../../api/refs.js';
import { podData, podIndex } from '../../cache/extensions.js';
import type { Needs } from '../../cache/needs.js';
import { NodeInfo } from '../../cache/node-info.js';
import {
  byAge,
  byQueueOrder,
  hasData,
  isAlive,
  isFinished,
  isParked,
  isQueueGated,
  isUnschedulable,
  isWaiting,
  type Pod,
} from '../../cache/pod.js';
import { misfitOf } from '../../fit/fit.js';
import { nodeMisfit } from '../../fit/node-fit.js';
import { afterTerminations, whyProtected } from '../../framework/eviction.js';
import { FailedSearches, stampOf, unfitFor } from '../../framework/hints.js';
import { plan } from '../../framework/planner.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import { podGroupOf } from '../../framework/pod-group.js';
import { queueEntries, WhatIfQueue } from '../../framework/queue.js';
import { hasFreeSlot } from '../../framework/slots.js';
import type { Work } from '../../framework/work.js';
import { gpuConfig } from './config.js';
import { gpuNodes } from './devices.js';

const PREEMPTOR = `${PREFIX}preemptor`;
/** Victims to offer the evictor, which takes the first that its budget lets go. */
const ALTERNATIVES = 20;

/** On a waiter that has had a holder evicted. */
export const preemptedRecord = new RecordFormat('preempted', z.object({ node: z.string(), victim: z.string() }));

/** It moves a pod to the head of the queue, so it counts only beside a condition, which users cannot write. */
export const owedSlotOf = podData('preempted', ({ keys, raw }) => {
  const record = keys.record(preemptedRecord);
  return record && raw.status?.conditions?.some(({ type }) => type === PREEMPTOR) ? record : undefined;
});

const preemptors = podIndex((pod) => (owedSlotOf(pod) && isWaiting(pod) ? '' : undefined));
const holdersByPriority = podIndex((pod) =>
  pod.takesSlot && pod.nodeName !== undefined && isAlive(pod) ? String(pod.priority) : undefined,
);

/** A waiter that had a holder evicted gets that slot, whoever else is ahead. */
export function owedFirst(pods: Iterable<Pod>, view: View): Iterable<Pod> {
  const owed = [...preemptors(view.cluster).get('')].filter((pod) => {
    const info = view.nodeInfo(owedSlotOf(pod)?.node ?? '');
    return info !== undefined && hasFreeSlot(info, view, pod.uid);
  });
  return owed.length === 0 ? pods : new Set([...owed.sort(byQueueOrder), ...pods]);
}

export function isPreemptible(holder: Pod, view: View): boolean {
  return gpuConfig(view.config).preemption && holder.ours && whyProtected(holder) === undefined;
}

/** Whether Berth is evicting another holder for the waiter, which kube-scheduler knows nothing of. */
export function isSecondVictim(holder: Pod, waiter: Pod, { cluster }: View): boolean {
  const victim = cluster.pods.get(owedSlotOf(waiter)?.victim ?? '');
  return victim !== undefined && victim.uid !== holder.uid && !isFinished(victim);
}

/** Lowest priority first, then the youngest, which loses least work. */
function victimsBelow(priority: number, view: View): Pod[] {
  return [...holdersByPriority(view.cluster).entries()]
    .flatMap(([own, holders]) => (Number(own) < priority ? [...holders] : []))
    .filter((holder) => isPreemptible(holder, view) && view.nodeInfoOf(holder))
    .sort((a, b) => a.priority - b.priority || byAge(b, a));
}

/** For the needs that not even an empty GPU node would meet, how far the log of freed nodes has been read. */
const tooLarge = new WeakMap<Needs, number>();

function fitsNoEmptyNode({ needs }: Pod, { cluster }: View): boolean {
  const fits = (name: string): boolean => {
    const node = cluster.nodes.get(name);
    return node !== undefined && node.slots > 0 && nodeMisfit(needs, new NodeInfo(node)) === undefined;
  };
  const read = tooLarge.get(needs);
  const hopeless =
    (read !== undefined && !cluster.freed.some(read, fits)) || ![...gpuNodes(cluster)].some(({ name }) => fits(name));
  if (hopeless) tooLarge.set(needs, cluster.freed.position);
  return hopeless;
}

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
    const pod = group.unplaced.find(({ takesSlot }) => takesSlot);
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

/** One eviction is all that a waiter gets. If it did not help, for a cause that Berth cannot see, a second would not either. */
function hasVictim(pod: Pod, { cluster }: View): boolean {
  const owed = owedSlotOf(pod);
  const victim = cluster.pods.get(owed?.victim ?? '');
  return owed !== undefined && !(victim && isAlive(victim));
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
  const evictions: Eviction[] = [];
  for (const victim of victimsBelow(pod.priority, view)) {
    const node = victim.nodeName ?? '';
    const [later, only] = [view.fork(), [{ name: node }]];
    if (isRefusedUnseen(base.nodeInfo(node))) continue;
    later.forget(victim);
    const outcome = yield* plan(group.unplaced, later, {
      among: (member) => (member === pod ? only : undefined),
      forEviction: true,
    });
    if (outcome.kind === 'member') break;
    if (outcome.kind === 'unfit') {
      unfit.restUntil = Math.max(unfit.restUntil, outcome.restUntil);
      continue;
    }
    const annotations = preemptedRecord.write({ node, victim: victim.uid });
    const conditions = [
      condition(PREEMPTOR, true, 'SlotOwed', `A GPU job on node ${node} is evicted for this pod`, base.now),
    ];
    const why = `${keyOf(pod)}, of higher priority, needs its GPU slot`;
    evictions.push({ victims: [victim], why, record: [{ kind: 'mark', target: pod, annotations, conditions }] });
    if (evictions.length === ALTERNATIVES) break;
  }
  if (evictions.length === 0) return { unfit };
  // kube-scheduler goes first. If both preempted at once, one waiter would have two victims.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  return isUnschedulable(pod) && pod.nominatedNode === undefined ? { evictions } : {};
}
