// Plans for the pods that kube-scheduler is not asking about now. Each question is searched once, and then only after
// an event that could change its answer.
import { LRUCache } from 'lru-cache';
import type { Assignment } from '../cache/cluster.js';
import { hasOtherGate, isStalled, mayQueue, type Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import { Pass } from '../controller/timers.js';
import { watchTurnover } from '../controller/turnover.js';
import type { View } from '../framework/plugin.js';
import { finish, type Work } from '../framework/work.js';
import { faultOf } from '../planner/filter.js';
import { answer, blockerOf, QUICK, THOROUGH } from '../planner/planner.js';
import { podGroupOf, type Blocker, type PodGroup } from '../planner/pod-group.js';
import { ask, keyOfQuestion, type Question } from '../planner/question.js';
import { LARGE_GROUP, SHORTLIST } from '../queue/decision.js';
import { nextToUngate } from '../queue/gated.js';
import { queueOrder, takesSlots } from '../queue/order.js';
import type { Answer } from './answers.js';
import { Plenty } from './plenty.js';
import type { Plan } from './state.js';
import { nodeOf, planOf, type Entry, type Store } from './store.js';
import { HEAD_START_MS, PER_MEMBER_MS, SILENCE_FACTOR, STAND_IN_MS, WALK_MS } from '../api/timing.js';
import type { Writer } from './writer.js';

export type Asked = Question | Extract<Blocker, { kind: 'member' }>;

export class Queue {
  private readonly byQuestion = new LRUCache<string, Answer>({
    maxSize: 8_000_000,
    sizeCalculation: (_, key) => key.length + 100,
  });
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
    return this.serve(queueOrder(view, group.lead), view, isOwn);
  }

  /**
   * Plans a group that has no node. If it takes slots, those ahead of it must have been served. `isHard` leaves it to
   * the background at once, for a caller that has just spent a quick search on it.
   */
  judge(group: PodGroup, view: View, isHard = false): void {
    const entries = this.entriesOf(group);
    if (entries.some(({ pod }) => this.slow.has(pod.uid))) return;
    const quick = !isHard && group.unplaced.length <= LARGE_GROUP && finish(this.examine(group, view, QUICK));
    if (quick) return;
    for (const entry of entries) this.slow.set(entry.pod.uid, entry);
    this.searcher.request();
  }

  /** Whether a search for these very pods is under way, or has failed and still holds. */
  isKnownUnfit({ lead, unplaced }: PodGroup, view: View): boolean {
    if (this.slow.has(lead.uid)) return true;
    const asked = finish(ask(unplaced, view));
    return asked.kind === 'question' && !!this.answerTo(asked)?.unfit?.holds(view, view.now);
  }

  /** Whether the question is the one that the answer was given to. */
  isSame(asked: Asked, last: Answer | undefined): boolean {
    return last?.key === keyOf(asked, last?.unfit?.dependsOnPods);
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
      const delay = !store.inUse && !options.lead ? STAND_IN_MS : justTried || options.lead ? 0 : HEAD_START_MS;
      const gently = pod.needs.hasPreferences || (options.routine ?? false);
      store.dispatch(entry, { type: 'planned', node, plan, gently, delay, patience });
    }
    return plan;
  }

  /** kube-scheduler brings the pods behind the last stalled one by itself, and each then has those ahead of it served. */
  private *walk(): Work<void> {
    const isStalledInQueue = (pod: Pod): boolean => isStalled(pod) && mayQueue(pod) && !hasOtherGate(pod);
    const stalled = this.runtime.cluster.stalled.items;
    if (!stalled.some(isStalledInQueue) || !this.store.active) return;
    const view = this.store.view();
    let [passed, count]: [number, number?] = [0];
    const isPastLast = (pod: Pod): boolean => {
      if (!isStalledInQueue(pod)) return passed >= (count ??= stalled.filter(isStalledInQueue).length);
      passed++;
      return false;
    };
    if (this.hasWork(view, isStalled) && !this.serve(queueOrder(view), view, isPastLast)) this.walker.request();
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

  private serve(pods: Iterable<Pod>, view: View, isEnd?: (pod: Pod) => boolean): boolean {
    let deadline: number | undefined;
    const seen = new Set<string>();
    const isSure = this.plenty.sureIn(view);
    for (const pod of pods) {
      if (view.cluster.openNodes.size === 0 || isEnd?.(pod)) break;
      const entry = isSure(pod) || seen.has(pod.uid) ? undefined : this.open(pod);
      if (!entry || this.isSettled(entry, view)) continue;
      const group = podGroupOf(pod, view);
      for (const { uid } of group.unplaced) seen.add(uid);
      if (!takesSlots(group)) continue;
      // The slice starts here, since passing the settled entries of a deep queue could use all of it up.
      deadline ??= performance.now() + WALK_MS;
      this.judge(group, view);
      if (performance.now() > deadline) return false;
    }
    return true;
  }

  private *search(): Work<void> {
    const [entry] = this.slow.values();
    if (!entry || !this.store.active) return;
    const view = this.store.view();
    const group = podGroupOf(entry.pod, view);
    try {
      if (this.open(entry.pod)) yield* this.examine(group, view, THOROUGH);
    } finally {
      for (const { uid } of group.members) this.slow.delete(uid);
      this.request();
    }
  }

  /** False if a quick search reached its limit. */
  private *examine(group: PodGroup, view: View, effort: number): Work<boolean> {
    const { revision } = view.cluster;
    const asked = yield* ask(group.unplaced, view);
    const large = group.unplaced.length > LARGE_GROUP;
    if (asked.kind === 'member')
      return this.settle(group, { key: keyOf(asked), large, unfit: undefined, blocker: asked });
    const known = this.answerTo(asked);
    if (known?.unfit?.holds(view, view.now)) return this.settle(group, known);

    const outcome = yield* answer(asked, { effort, shortlist: takesSlots(group) ? SHORTLIST : Infinity });
    if (outcome.kind === 'unfit') {
      if (outcome.gaveUp && effort === QUICK) return false;
      const key = keyOf(asked, outcome.dependsOnPods);
      const renewed = Object.assign(known?.key === key ? known : { key, large }, {
        unfit: outcome,
        blocker: blockerOf(outcome),
      });
      if (known && known !== renewed) this.byQuestion.delete(known.key);
      this.byQuestion.set(key, renewed);
      return this.settle(group, renewed);
    }
    // The cluster may have changed between the slices of a long search.
    const { assignments } = outcome;
    const overtaken = revision !== view.cluster.revision && (yield* faultOf(assignments, this.store.view()));
    if (overtaken || !assignments.every(({ pod }) => this.open(pod))) return true;
    const routine = group.members.length === 1 && !asked.members[0]?.filters.contested;
    this.nominate(group, assignments, { routine });
    return true;
  }

  private answerTo(asked: Question): Answer | undefined {
    return this.byQuestion.get(keyOf(asked)) ?? this.byQuestion.get(keyOf(asked, true));
  }

  private settle(group: PodGroup, last: Answer): true {
    for (const entry of this.entriesOf(group)) {
      this.store.dispatch(entry, { type: 'unfit' });
      if (entry.state.phase.name === 'Unschedulable') this.store.answers.set(entry, last);
    }
    return true;
  }

  private entriesOf({ unplaced }: PodGroup): Entry[] {
    return unplaced.flatMap(({ uid }) => this.store.get(uid) ?? []);
  }

  /** Slots that are only nominated go back to the queue when a pod of higher priority joins it. */
  private makeWayFor(pod: Pod): void {
    const lowest = this.runtime.cluster.waitingForSlot.items.at(-1);
    if (!pod.takesSlot || !this.store.get(pod.uid) || pod.priority <= (lowest?.priority ?? Infinity)) return;
    for (const entry of [...this.store.withNode]) {
      const isLone = entry.state.phase.name === 'Nominated' && entry.state.phase.plan.members.length === 1;
      if (isLone && entry.pod.takesSlot && entry.pod.priority < pod.priority && entry.pod.nominatedNode === undefined) {
        this.store.dispatch(entry, { type: 'released', reason: 'a pod of higher priority has come' });
      }
    }
  }
}

function keyOf(asked: Asked, byLabels = false): string {
  return asked.kind === 'member' ? `${asked.pod.uid} ${asked.reason}` : keyOfQuestion(asked, byLabels);
}
