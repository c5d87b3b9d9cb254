// The order of the queue for slots, and what it would leave over in a what-if.
import { isAtLeast, type Amounts } from '../api/quantity.js';
import { hasOtherGate, type Pod } from '../cache/pod.js';
import { fitsNoEmptyNode, openNodes } from '../fit/slots.js';
import type { View } from '../framework/plugin.js';
import { first, type Work } from '../framework/work.js';
import { answer, type PlanOptions } from '../planner/planner.js';
import { podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { ask, keyOfQuestion, sizelessShapeOf } from '../planner/question.js';

/**
 * The waiting pods that may be in the queue, in its order. With `until`, only those ahead of that pod. The order can
 * depend on who gets a slot, so a caller either places each pod that it can before it takes the next, or asks for the
 * `projected` order, in which each gets one.
 */
export function* queueOrder(view: View, until?: Pod, projected = false): Iterable<Pod> {
  const { queued, waitingForSlot } = view.cluster;
  if (waitingForSlot.items.length === 0) return;
  // A pod in a call can be ahead of the watch.
  const isUnseen = until && !view.cluster.pods.get(until.uid);
  let pods: Iterable<Pod> = isUnseen ? queued.with(until) : [...queued.items];
  for (const plugin of view.plugins) pods = plugin.queueSort?.(pods, view, projected) ?? pods;
  for (const pod of pods) {
    if (pod.uid === until?.uid) return;
    if (!hasOtherGate(pod)) yield pod;
  }
}

export function takesSlots({ unplaced }: PodGroup): boolean {
  return unplaced.some(({ takesSlot }) => takesSlot);
}

/** A pod group is one entry, at the place of its first member. With `until`, only the entries ahead of that group. */
export function* queueEntries(view: View, until?: PodGroup, projected = false): Iterable<PodGroup> {
  const own = new Set(until?.members.map(({ uid }) => uid));
  const seen = new Set<string>();
  for (const pod of queueOrder(view, until?.lead, projected)) {
    if (own.has(pod.uid)) return;
    if (seen.has(pod.uid) || view.nodeOf(pod) !== undefined) continue;
    const group = podGroupOf(pod, view);
    for (const { uid } of group.unplaced) seen.add(uid);
    if (takesSlots(group)) yield group;
  }
}

/** The groups, lone pods among them, that take no slot and that kube-scheduler will not get to by itself. */
export function* groupsOutsideQueue(view: View): Iterable<PodGroup> {
  const seen = new Set<string>();
  for (const pod of [...view.cluster.stalled.items]) {
    if (pod.takesSlot || seen.has(pod.uid) || hasOtherGate(pod) || view.nodeOf(pod) !== undefined) continue;
    const group = podGroupOf(pod, view);
    for (const { uid } of group.unplaced) seen.add(uid);
    if (!takesSlots(group)) yield group;
  }
}

/** The queue in the order that it would have if each entry got its slots. */
export function listedEntries(view: View): Iterable<PodGroup> {
  return queueEntries(view, undefined, true);
}

/** The failed sizes that are remembered for each kind of pod. None of them is at least as large as another. */
const MOST_SIZES = 16;

/** Gives the free slots of a what-if to one entry after another, by assuming their pods in it. */
export class WhatIfQueue {
  /** Placing more pods never makes room, so a question that has failed is not searched again. */
  private readonly failed = new Set<string>();
  /** Nor is a lone pod that asks for no less than one that has failed, and is otherwise alike. */
  private readonly tooLarge = new Map<string, Amounts[]>();

  constructor(
    private readonly view: View,
    private readonly options: PlanOptions = {},
  ) {}

  /** Whether the entry got its nodes. */
  *serve({ unplaced }: PodGroup): Work<boolean> {
    if (unplaced.some(({ takesSlot }) => takesSlot) && !first(openNodes(this.view))) return false;
    if (unplaced[0]?.takesSlot && fitsNoEmptyNode(unplaced[0], this.view)) return false;
    const question = yield* ask(unplaced, this.view);
    if (question.kind === 'member' || this.failed.has(keyOfQuestion(question, false))) return false;
    const [only] = question.members.length === 1 ? question.members : [];
    const [kind, requests] = only ? [sizelessShapeOf(only), only.pod.needs.requests] : ['', {}];
    const smaller = this.tooLarge.get(kind) ?? [];
    if (smaller.some((failed) => isAtLeast(requests, failed))) return false;
    const outcome = yield* answer(question, this.options);
    if (only && outcome.kind === 'unfit' && !outcome.dependsOnPods && !outcome.gaveUp)
      this.tooLarge.set(
        kind,
        [requests, ...smaller.filter((failed) => !isAtLeast(failed, requests))].slice(0, MOST_SIZES),
      );
    if (outcome.kind === 'placement') for (const { pod, node } of outcome.assignments) this.view.assume(pod, node);
    else if (!outcome.dependsOnPods) this.failed.add(keyOfQuestion(question, false));
    return outcome.kind === 'placement';
  }

  /** What is left afterwards is the group's to take. */
  *serveAhead(group: PodGroup): Work<void> {
    if (!takesSlots(group)) return;
    for (const entry of queueEntries(this.view, group)) {
      if (!first(openNodes(this.view))) return;
      yield* this.serve(entry);
    }
  }
}
