// Acts on the queue's decisions, for the pods that kube-scheduler is not asking about now.

import { HEAD_START_MS, PER_MEMBER_MS, SILENCE_FACTOR, STAND_IN_MS, WALK_MS } from '../api/timing.js';
import type { Assignment } from '../cache/cluster.js';
import { hasOtherGate, isStalled, mayQueue, ownNominationOf, type Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import { Pass } from '../controller/timers.js';
import { watchTurnover } from '../controller/turnover.js';
import type { View } from '../framework/plugin.js';
import { finish, type Work } from '../framework/work.js';
import { faultOf } from '../planner/filter.js';
import { QUICK, SHORTLIST, THOROUGH } from '../planner/planner.js';
import { isArranged, podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { ask } from '../planner/question.js';
import { signature } from '../planner/signature.js';
import { nextToUngate } from '../queue/gated.js';
import { takesSlots } from '../queue/order.js';
import { schedule, type Passing } from '../queue/schedule.js';
import { keyOfAsked, LARGE_GROUP, Searches, type Answer, type Asked, type Decision } from '../queue/searches.js';
import { isSample } from './compat/sampling.js';
import { needsWaking } from './nomination.js';
import { Plenty } from './plenty.js';
import type { Plan } from './state.js';
import { nodeOf, planOf, type Entry, type Store } from './store.js';
import type { Writer } from './writer.js';

export class Queue {
  private readonly searches = new Searches('lasting');
  /** The pods whose search is too long to make anyone wait for, in the order in which they came. The queue passes them. */
  private readonly slow = new Map<string, Entry>();
  private readonly plenty: Plenty;
  private readonly isBusy: () => boolean;
  private readonly walker: Pass;
  private readonly searcher: Pass;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly writer: Writer,
  ) {
    this.plenty = new Plenty(runtime.cluster);
    this.isBusy = watchTurnover(runtime);
    this.walker = new Pass('queue', (inSlices) => inSlices(this.walk()), runtime.timers);
    this.searcher = new Pass('search', (inSlices) => inSlices(this.search()), runtime.timers);
    runtime.cluster.subscribe((change) => {
      if (change.kind === 'pod' && !change.before) this.makeWayFor(change.pod);
      if (change.kind === 'namespace') this.reconsider(change.namespace.name);
      this.request();
    });
    store.subscribe((entry) => {
      if (nodeOf(entry.state.phase) === undefined) this.request();
    });
  }

  request(afterMs = 0): void {
    const { stalled, waitingForSlot } = this.runtime.cluster;
    if (stalled.items.length > 0 && waitingForSlot.items.length > 0) this.walker.request(afterMs);
    if (this.slow.size > 0) this.searcher.request(afterMs);
  }

  /** The entry of a pod that has no node and may be given one. */
  open(pod: Pod): Entry | undefined {
    const entry = this.store.get(pod.uid);
    const isOpen = entry?.state.phase.name !== 'Backoff' && this.runtime.cluster.nodeOf(pod.uid) === undefined;
    return isOpen ? entry : undefined;
  }

  /** Whether the pod's last answer still holds, or its next is being searched for. */
  isSettled({ answer: last, pod }: Entry, view: View): boolean {
    return (!!last && (last.unfit?.holds(view, view.now) ?? true)) || this.slow.has(pod.uid);
  }

  /** Gives a node to each entry ahead of the group that can have one. False if the time ran out first. */
  serveAhead(group: PodGroup): boolean {
    const own = new Set(group.members.map(({ uid }) => uid));
    const view = this.store.view();
    const isOwn = ({ uid }: Pod): boolean => own.has(uid);
    const needsPlan = (pod: Pod): boolean => {
      const entry = isOwn(pod) ? undefined : this.open(pod);
      return entry !== undefined && !this.isSettled(entry, view);
    };
    if (!this.hasWork(view, (pod) => !isOwn(pod)) || this.plenty.coversAll(view, needsPlan)) return true;
    return this.serve(view, group);
  }

  /**
   * Plans a group that has no node. If it takes slots, those ahead of it must have been served. `isHard` leaves it to
   * the background at once, for a caller that has just spent a quick search on it.
   */
  judge(group: PodGroup, view: View, isHard = false): void {
    const decision = finish(this.decideQuickly(group, view, isHard));
    if (decision) this.actOn(decision);
  }

  /** Whether a search for these very pods is under way, or has failed and still holds. */
  isKnownUnfit({ lead, unplaced }: PodGroup, view: View): boolean {
    if (this.slow.has(lead.uid)) return true;
    const asked = finish(ask(unplaced, view));
    return asked.kind === 'question' && !!this.searches.known(asked);
  }

  /** Whether the question is the one that the answer was given to. */
  isSame(asked: Asked, last: Answer | undefined): boolean {
    return last?.key === keyOfAsked(asked, last?.unfit?.dependsOnPods);
  }

  /** Keeps the nodes for the group's members. `lead` is left to the caller, who has it in a call. Returns their plan. */
  nominate(
    group: PodGroup,
    assignments: readonly Assignment[],
    options: { lead?: Entry; routine?: boolean; patient?: boolean } = {},
  ): Plan {
    const { store, runtime } = this;
    const plan = { members: group.members };
    const { placement, kubeScheduler } = runtime.config;
    // Nothing cuts short the backoff after an error. A group that is given up causes one for each member that had
    // come, so with less patience its members could miss each other for ever.
    const mustSitOut =
      plan.members.length > 1 &&
      assignments.some(({ pod }) => pod.conditions.PodScheduled?.reason === 'SchedulerError');
    const patience =
      placement.offerTimeout * (options.patient === false ? 1 : SILENCE_FACTOR + 1) +
      (mustSitOut ? kubeScheduler.maxBackoffSeconds * 1000 : 0) +
      PER_MEMBER_MS * plan.members.length;
    for (const entry of plan.members.flatMap(({ uid }) => store.get(uid) ?? [])) {
      if (planOf(entry)) store.dispatch(entry, { type: 'regrouped', plan });
    }
    for (const { pod, node } of assignments) {
      const entry = store.get(pod.uid);
      if (!entry || entry === options.lead) continue;
      const justTried = runtime.now() < (entry.state.rejectedAt ?? -Infinity) + HEAD_START_MS;
      const headStart = justTried || plan.members.length > 1 ? 0 : HEAD_START_MS;
      const delay = store.inUse || options.lead ? headStart : STAND_IN_MS;
      const gently = pod.needs.hasPreferences || (options.routine ?? false);
      store.dispatch(entry, { type: 'planned', node, plan, gently, delay, patience });
    }
    return plan;
  }

  /**
   * Writes the nominations of the members that kube-scheduler will try without being woken, and returns those. Their nodes
   * are unlikely to be in its sample, and a failed attempt costs far more than this write.
   */
  nominateAhead(assignments: readonly Assignment[]): Assignment[] {
    const coming = assignments.filter(({ pod }) => {
      const entry = this.store.get(pod.uid);
      return entry && !needsWaking(entry.state, pod) && pod.nominatedNode === undefined;
    });
    for (const { pod, node } of coming) this.writer.nominate(pod, node);
    return coming;
  }

  private *walk(): Work<void> {
    if (!this.runtime.cluster.stalled.items.some(isStalledInQueue) || !this.store.active) return;
    const view = this.store.view();
    if (this.hasWork(view, isStalled) && !this.serve(view)) this.walker.request();
    for (const pod of nextToUngate(view, this.isBusy())) this.writer.ungate(pod);
    yield;
  }

  /** Whether a slot is free, and an answer has lapsed or one of these pods has none. It spares a walk past every waiter. */
  private hasWork(view: View, matters: (pod: Pod) => boolean): boolean {
    const { answers } = this.store;
    if (view.cluster.openNodes.size === 0) return false;
    for (const { pod } of answers.unanswered) if (mayQueue(pod) && matters(pod) && this.open(pod)) return true;
    for (const { unfit } of answers.all()) if (unfit?.holds(view, view.now) === false) return true;
    return false;
  }

  /**
   * Runs the pass as far as the group. Without one, it stops after the last stalled pod: kube-scheduler will call filter
   * for the rest, and they are planned then. False if the time ran out first.
   */
  private serve(view: View, until?: PodGroup): boolean {
    const isSure = this.plenty.sureIn(view);
    const stalled = until ? [] : view.cluster.stalled.items.toReversed();
    /** The UIDs of the pods that the pass has come to, and the signatures of the lines that it has dropped. */
    const passed = new Set<string>();
    const isPastStalled = (): boolean => {
      for (let pod = stalled.at(-1); pod; stalled.pop(), pod = stalled.at(-1))
        if (
          pod.takesSlot &&
          isStalledInQueue(pod) &&
          this.open(pod) &&
          !passed.has(pod.uid) &&
          !passed.has(signature(pod))
        )
          return false;
      return true;
    };
    const skip = (pod: Pod): Passing | undefined => {
      const entry = isSure(pod) ? undefined : this.open(pod);
      passed.add(pod.uid);
      if (entry && !this.isSettled(entry, view)) return undefined;
      if (!entry?.answer?.unfit || this.slow.has(pod.uid)) return 'pod';
      if (entry.answer.isForLine) passed.add(signature(pod));
      return entry.answer;
    };
    let deadline: number | undefined;
    for (const decision of schedule(view, { until, skip, decide: (group) => this.decideQuickly(group, view) })) {
      if (!decision) continue;
      // The slice starts here, since passing the settled entries of a deep queue could use all of it up.
      deadline ??= performance.now() + WALK_MS;
      const { lead, unplaced } = decision.group;
      if (!until && !unplaced.some(isStalled) && isPastStalled()) break;
      this.actOn(decision);
      if (decision.kind === 'wait' && decision.answer.isForLine) passed.add(signature(lead));
      if (performance.now() > deadline) return false;
    }
    return true;
  }

  /** Undefined if the search is left to the background. */
  private *decideQuickly(group: PodGroup, view: View, isHard = false): Work<Decision | undefined> {
    const entries = this.entriesOf(group);
    if (entries.some(({ pod }) => this.slow.has(pod.uid))) return undefined;
    const isSmall = !isHard && group.unplaced.length <= LARGE_GROUP;
    const decision = isSmall ? yield* this.decide(group, view, QUICK) : undefined;
    const gaveUp = decision?.kind === 'wait' && decision.answer.unfit?.gaveUp && !this.isKnownUnfit(group, view);
    if (decision && !gaveUp) return decision;
    for (const entry of entries) this.slow.set(entry.pod.uid, entry);
    this.searcher.request();
    return undefined;
  }

  private *search(): Work<void> {
    const [entry] = this.slow.values();
    if (!entry || !this.store.active) return;
    const view = this.store.view();
    const group = podGroupOf(entry.pod, view);
    const { revision } = view.cluster;
    try {
      if (!this.open(entry.pod)) return;
      const decision = yield* this.decide(group, view, THOROUGH);
      // The cluster may have changed between the slices of a long search.
      const isDoubtful = decision.kind === 'start' && revision !== view.cluster.revision;
      if (!isDoubtful || !(yield* faultOf(decision.assignments, this.store.view()))) this.actOn(decision);
    } finally {
      for (const { uid } of group.members) this.slow.delete(uid);
      this.request();
    }
  }

  private decide(group: PodGroup, view: View, effort: number): Work<Decision> {
    return this.searches.decide(group, view, { effort, shortlist: takesSlots(group) ? SHORTLIST : Infinity });
  }

  private actOn(decision: Decision): void {
    const { group } = decision;
    if (decision.kind === 'start') {
      const { assignments, isContested } = decision;
      if (!assignments.every(({ pod }) => this.open(pod))) return;
      const isSampled = this.store.inUse && isSample(this.runtime.cluster.nodes.size);
      if (isSampled && isArranged(group)) this.nominateAhead(assignments);
      this.nominate(group, assignments, { routine: !isContested });
      return;
    }
    for (const entry of this.entriesOf(group)) {
      this.store.dispatch(entry, { type: 'unfit' });
      if (entry.state.phase.name === 'Unschedulable') this.store.answers.set(entry, decision.answer);
    }
  }

  /** A namespace's keys can set one of its pods apart from those with which it shares an answer. */
  private reconsider(namespace: string): void {
    for (const { uid } of this.runtime.cluster.byNamespace.get(namespace)) {
      const entry = this.store.get(uid);
      if (entry?.answer) this.store.answers.set(entry, undefined);
    }
  }

  private entriesOf({ unplaced }: PodGroup): Entry[] {
    return unplaced.flatMap(({ uid }) => this.store.get(uid) ?? []);
  }

  /** Slots that are only nominated go back to the queue when a pod of higher priority joins it. */
  private makeWayFor(pod: Pod): void {
    const lowest = this.runtime.cluster.waitingForSlot.items.at(-1);
    if (!pod.takesSlot || !this.store.get(pod.uid) || pod.priority <= (lowest?.priority ?? Infinity)) return;
    for (const entry of [...this.store.withNode]) {
      const [other, { phase }] = [entry.pod, entry.state];
      const isLone = phase.name === 'Nominated' && phase.plan.members.length === 1;
      const isBerthsOwn = other.nominatedNode === ownNominationOf(other);
      if (isLone && isBerthsOwn && other.takesSlot && other.priority < pod.priority)
        this.store.dispatch(entry, { type: 'released', reason: 'a pod of higher priority has come' });
    }
  }
}

function isStalledInQueue(pod: Pod): boolean {
  return isStalled(pod) && mayQueue(pod) && !hasOtherGate(pod);
}
