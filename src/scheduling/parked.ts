// Looks after the pods that kube-scheduler has parked, or that have the queue gate. It would leave them for up to five
// minutes, and their messages as they were.
import { PARKED_REST_MS, PARKED_SWEEP_MS } from '../api/timing.js';
import type { Change } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import { hasData, hasOtherGate, isParked, isQueueGated } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import { Pass } from '../controller/timers.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { preFilter } from '../planner/filter.js';
import { podGroupOf, reasonOf, tiesOf, type Blocker, type PodGroup } from '../planner/pod-group.js';
import { ask } from '../planner/question.js';
import { signature } from '../planner/signature.js';
import { takesSlots } from '../queue/order.js';
import { Messages } from './messages.js';
import type { Queue } from './queue.js';
import { asksTheSame, type Entry, type Store } from './store.js';
import type { Writer } from './writer.js';

export class Parked {
  private readonly pass: Pass;
  private readonly messages: Messages;
  /** When PreFilter is next asked again for every pod. Until then only the planner's answers are checked. */
  private sweepAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly queue: Queue,
    private readonly writer: Writer,
  ) {
    this.messages = new Messages(runtime, store, writer);
    this.pass = new Pass('parked', (inSlices) => inSlices(this.review()), runtime.timers, PARKED_REST_MS);
    runtime.cluster.subscribe((change) => {
      if (mayChangeVerdicts(change)) this.sweepAt = 0;
      this.request();
    });
    store.subscribe(() => {
      this.request();
    });
  }

  request(afterMs = 0): void {
    if (this.runtime.cluster.stalled.items.length > 0) this.pass.request(afterMs);
  }

  private *review(): Work<void> {
    const { store, queue, runtime } = this;
    const sweep = runtime.now() >= this.sweepAt;
    if (!store.active) return;
    if (sweep) this.sweepAt = runtime.now() + PARKED_SWEEP_MS;
    const view = store.view();
    const done = new Set<string>();
    /** The reason of each lone pod that has been looked at. It serves its twins, which have its answer and its signature. */
    const reasons = new Map<string, string | undefined>();
    const kindOf = ({ answer, pod }: Entry): string => `${answer ? idOf(answer) : ''} ${signature(pod)}`;

    for (const pod of [...runtime.cluster.waiting.items]) {
      if (pod.takesSlot && !sweep) continue;
      const entry = done.has(pod.uid) || hasOtherGate(pod) ? undefined : queue.open(pod);
      const gated = isQueueGated(pod);
      if (!entry || !(gated || isParked(pod) || entry.answer) || (!sweep && queue.isSettled(entry, view))) continue;
      yield;

      const kind = kindOf(entry);
      const sameAsTwin =
        entry.answer && reasons.has(kind) && (!isParked(pod) || reasons.get(kind) === entry.state.reason);
      if (pod.takesSlot && (sameAsTwin || (gated && !entry.answer))) continue;
      const group = podGroupOf(entry.pod, view);
      for (const { uid } of group.unplaced) done.add(uid);
      yield* this.reviewGroup(entry, group, view);
      if (group.members.length === 1) reasons.set(kindOf(entry), entry.state.reason);
    }
  }

  private *reviewGroup(entry: Entry, group: PodGroup, view: View): Work<void> {
    const { store, queue } = this;
    const asked = yield* ask(group.unplaced, view);
    const entries = group.unplaced.flatMap(({ uid }) => store.get(uid) ?? []);
    if (!queue.isSame(asked, entry.answer)) for (const each of entries) store.answers.set(each, undefined);
    if (takesSlots(group)) queue.request();
    else {
      for (const pod of group.unplaced.filter(isQueueGated)) this.writer.ungate(pod);
      const wanted = entries.some(({ pod }) => isParked(pod)) && queue.open(entry.pod) && !queue.isSettled(entry, view);
      if (wanted) queue.judge(podGroupOf(entry.pod, store.view()), store.view());
    }
    for (const each of entries) {
      if (isParked(each.pod) && queue.open(each.pod))
        this.retell(each, group, asked.kind === 'member' ? asked : each.answer?.blocker, view);
      yield;
    }
  }

  private retell(entry: Entry, group: PodGroup, blocker: Blocker | undefined, view: View): void {
    const { pod } = entry;
    const reason = reasonOf(
      { view, verdict: preFilter(pod, view), group: { ...group, lead: pod, ties: tiesOf(pod, view) } },
      blocker,
    );
    this.messages.want(entry, reason);
  }
}

/** Most changes are of pods that no plugin follows. Those only free or take room, which the planner's answers cover. */
function mayChangeVerdicts(change: Change): boolean {
  if (change.kind !== 'pod') return change.kind !== 'claim';
  const { pod, before } = change;
  const isFollowed = hasData(pod) || (!!before && hasData(before));
  // A deletion has the same pod twice.
  return isFollowed && (!before || before === pod || !asksTheSame(before, pod));
}
