import { setImmediate as nextTurn } from 'node:timers/promises';
import { Refusal } from '../api/hooks.js';
import { QUEUE_AHEAD_MS } from '../api/timing.js';
import { hasData, takesOwnSlot } from '../cache/pod.js';
import { finish } from '../framework/work.js';
import { faultOf } from '../planner/filter.js';
import { planQuickly } from '../planner/planner.js';
import { isArranged, podGroupOf, standingOf, type Standing } from '../planner/pod-group.js';
import { decide, type FilterAnswer } from '../queue/decision.js';
import { LARGE_GROUP } from '../queue/searches.js';
import { isSample } from './compat/sampling.js';
import { needsWaking } from './nomination.js';
import type { Queue } from './queue.js';
import { INITIAL, type Plan } from './state.js';
import { nodeOf, planOf, type Entry, type Store } from './store.js';

export interface Result {
  readonly decision: FilterAnswer;
  readonly standing: Standing;
  /** The other members of the plan have their nodes. The pod's own state is the caller's to change. */
  readonly plan: Plan;
}

/** One attempt at one pod, with the nodes that kube-scheduler offers: all that passed its filters, or the one to bind. */
export class Cycle {
  constructor(
    private readonly store: Store,
    private readonly queue: Queue,
  ) {}

  /** `use` gets the result before anything else can run, since a node that it names is not kept yet. */
  async run<T>(entry: Entry, offered: readonly string[], use: (result: Result) => T): Promise<T> {
    const { store, queue } = this;
    let standing = this.standingOf(entry);
    // 1. Those ahead of it in the queue get their slots first.
    let isNext = true;
    for (const deadline = performance.now() + QUEUE_AHEAD_MS; this.needsSlots(standing);) {
      // One more round after the deadline, since the entry that used the time up may have been the last.
      const isLate = performance.now() > deadline;
      isNext = queue.serveAhead(standing.group);
      if (isNext || isLate) break;
      await nextTurn();
      standing = this.standingOf(entry);
    }
    // 2. It takes one of the offered nodes, if it can.
    // For a pod or two, a look at the offer costs little, and finds a node that the cache has yet to show as free.
    const size = standing.group.unplaced.length;
    const isHopeless =
      size > 2 && size <= LARGE_GROUP
        ? queue.isKnownUnfit(standing.group, standing.view)
        : entry.answer?.unfit?.gaveUp === true && queue.isSettled(entry, standing.view);
    let decision: FilterAnswer =
      isNext && !isHopeless
        ? decide(standing, this.usable(entry, standing, offered), store.nodeOf(entry))
        : { kind: 'reject' };
    // 3. If not, a node outside the offer may do, for which it is woken. Or it may trade that for one in the offer.
    if (decision.kind === 'reject' && isNext) {
      this.planElsewhere(entry, standing, offered, decision.gaveUp);
      if (this.trade(entry, offered))
        decision = decide((standing = this.standingOf(entry)), offered, store.nodeOf(entry));
    }
    // 4. The other members of its group get their nodes. If they have them already, their plan stands.
    const { group } = standing;
    const others = decision.kind === 'assign' ? decision.assignments.slice(1) : [];
    let plan = others.length === 0 && group.members.length > 1 ? planOf(entry) : undefined;
    if (!plan && decision.kind === 'assign') {
      // A lone partner that comes late loses little: it starts the pair again itself.
      const patient =
        others.length > 1 || others.some(({ pod }) => needsWaking(store.get(pod.uid)?.state ?? INITIAL, pod));
      plan = queue.nominate(group, others, { lead: entry, patient });
    }
    return use({ decision, standing, plan: plan ?? { members: group.members } });
  }

  private standingOf(entry: Entry): Standing {
    const { phase } = entry.state;
    if (this.store.get(entry.pod.uid) !== entry) throw new Refusal('the pod is bound already, or has ended');
    if (phase.name === 'Backoff') throw new Refusal(`${phase.cause}; it is tried again after a pause`);
    return standingOf(entry.pod, this.store.view());
  }

  /** A sample mostly lacks the pod's planned node. If no other is as good, it must come again with that node nominated. */
  private usable(entry: Entry, { group }: Standing, offered: readonly string[]): readonly string[] {
    const own = this.store.nodeOf(entry);
    const insists =
      own !== undefined && own !== entry.pod.nominatedNode && isSample(offered.length) && isArranged(group);
    return insists ? offered.filter((name) => name === own) : offered;
  }

  private needsSlots({ view, verdict, group }: Standing): boolean {
    return (
      verdict.kind !== 'wait' &&
      group.unplaced.some((pod) => pod.takesSlot && view.cluster.nodeOf(pod.uid) === undefined)
    );
  }

  private planElsewhere(
    entry: Entry,
    { view, verdict, group }: Standing,
    offered: readonly string[],
    isHard = false,
  ): void {
    const { store, queue } = this;
    const { pod, state } = entry;
    const own = store.nodeOf(entry);
    if (own !== undefined) {
      const isGood =
        group.unplaced.length === 1 && !offered.includes(own) && !finish(faultOf([{ pod, node: own }], store.view()));
      if (isGood && state.phase.name === 'Nominated') return;
      store.dispatch(entry, { type: 'released', reason: `node ${own} is no longer usable` });
      if (isGood) queue.nominate(group, [{ pod, node: own }]);
    }
    if (verdict.kind === 'wait' || !queue.open(pod)) return;
    // Only a large group is too costly to ask about again at each attempt.
    if (group.unplaced.length <= LARGE_GROUP || !queue.isSettled(entry, view)) queue.judge(group, store.view(), isHard);
  }

  /**
   * kube-scheduler offers a sample of the nodes, and takes pods in an order of its own. Two pods of one kind can swap
   * their nominated nodes at no cost, which spares waking one of them.
   */
  private trade(entry: Entry, offered: readonly string[]): boolean {
    const { store, queue } = this;
    const isTradable = ({ pod, state: { phase } }: Entry): boolean =>
      phase.name === 'Nominated' &&
      phase.tries === 0 &&
      takesOwnSlot(pod) &&
      !hasData(pod) &&
      pod.needs === entry.pod.needs;
    const own = nodeOf(entry.state.phase);
    if (own === undefined || !isTradable(entry)) return false;
    const view = store.view();
    for (const info of view.nodeInfos(offered.map((name) => ({ name })))) {
      const twin = info
        .slotHolders()
        .flatMap(({ uid }) => store.get(uid) ?? [])
        .find((other) => other !== entry && isTradable(other));
      if (!twin) continue;
      const later = view.fork();
      for (const { pod } of [entry, twin]) later.forget(pod);
      later.assume(entry.pod, info.name);
      const only = [{ name: own }];
      if (planQuickly([twin.pod], later, { among: () => only }).kind !== 'placement') return false;
      for (const [{ pod }, node] of [
        [twin, own],
        [entry, info.name],
      ] as const)
        queue.nominate(podGroupOf(pod, view), [{ pod, node }]);
      return true;
    }
    return false;
  }
}
