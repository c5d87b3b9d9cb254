// Sees plans through. A bind call stays open until every member of its plan has come and the plugins permit it.
// Meanwhile kube-scheduler counts the pod's resources as used, and goes on with other pods.
import { HELD } from '../api/keys.js';
import { LONG_BACKLOG, PER_MEMBER_MS, PERMIT_SWEEP_MS, QUIET_MS, SMALL_GROUP } from '../api/timing.js';
import { backlogOf } from '../cache/backlog.js';
import type { Assignment } from '../cache/cluster.js';
import type { Pod } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import { Pass } from '../controller/timers.js';
import type { View } from '../framework/plugin.js';
import { finish, type Work } from '../framework/work.js';
import { faultOf, permitOf } from '../planner/filter.js';
import { DryRuns } from './dry-runs.js';
import type { Event, Plan } from './state.js';
import { nodeOf, planOf, type Entry, type Store } from './store.js';
import type { Writer } from './writer.js';

/** Its bind call has yet to come. */
function isLate({ state: { phase } }: Entry): boolean {
  return phase.name === 'Nominated' || phase.name === 'Assumed';
}

export class Permits {
  private readonly pass: Pass;
  /** UIDs of pods and names of nodes that have changed since the last review. */
  private touched = new Set<string | undefined>();
  private readonly dryRuns: DryRuns;
  private sweepAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly writer: Writer,
  ) {
    this.pass = new Pass('permits', (inSlices) => inSlices(this.reviewDue()), runtime.timers);
    this.dryRuns = new DryRuns(runtime.api, (plan, failure) => {
      if (failure) this.tell(plan, failure);
      this.touch(plan.members[0]?.uid);
    });
    runtime.cluster.subscribe((change) => {
      if (change.kind === 'pod') this.touch(change.pod.uid, change.pod.nodeName);
      else if (change.kind === 'node') this.touch(change.node.name);
    });
    store.subscribe(({ pod, state: { phase } }, before) => {
      const inGroup = 'plan' in before && before.plan.members.length > 1;
      if (inGroup && nodeOf(phase) === undefined) this.touch(pod.uid);
    });
    runtime.metrics.onScrape(() => {
      runtime.metrics.heldBinds.set([...store.withNode].filter(({ call }) => call).length);
    });
    runtime.signal.addEventListener('abort', () => {
      for (const entry of [...store.withNode])
        store.dispatch(entry, { type: 'released', reason: 'Berth is stopping', keepRecord: true });
    });
  }

  /** Resolves when the pod may be bound, and its state is Binding. `closed` is aborted when kube-scheduler stops waiting. */
  wait(entry: Entry, node: string, plan: Plan, closed: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const { store } = this;
      const call = { resolve, reject };
      store.dispatch(entry, { type: 'bind-called', node, plan });
      entry.call = call;
      // A pod that comes alone has only just been checked.
      if (plan.members.length === 1 && !permitOf(entry.pod, store.view())) {
        store.dispatch(entry, { type: 'permitted' });
        return;
      }
      const abandon = (): void => {
        if (entry.call === call)
          store.dispatch(entry, { type: 'released', reason: 'kube-scheduler stopped waiting', keepRecord: true });
      };
      if (closed.aborted) abandon();
      closed.addEventListener('abort', abandon);
      this.touch(entry.pod.uid);
    });
  }

  private touch(...keys: (string | undefined)[]): void {
    if (!this.hasPlansToReview()) return;
    for (const key of keys) this.touched.add(key);
    this.pass.request();
  }

  /** A lone pod between filter and bind is checked by its bind call. In a burst there are often no others. */
  private hasPlansToReview(): boolean {
    for (const { state } of this.store.withNode) {
      const { phase } = state;
      if (phase.name === 'Assumed' ? phase.plan.members.length > 1 : phase.name !== 'Binding') return true;
    }
    return false;
  }

  private *reviewDue(): Work<void> {
    const { store, runtime, touched } = this;
    const sweep = runtime.now() >= this.sweepAt;
    if (sweep) this.sweepAt = runtime.now() + PERMIT_SWEEP_MS;
    const [seen, due] = [new Set<Plan>(), new Set<Plan>()];
    let isHeld = false;
    for (const entry of store.withNode) {
      const { phase } = entry.state;
      if (!('plan' in phase) || phase.name === 'Binding') continue;
      isHeld ||= entry.call !== undefined;
      const isNew = seen.size < seen.add(phase.plan).size;
      const hasChanged = touched.has(phase.node) || (isNew && phase.plan.members.some(({ uid }) => touched.has(uid)));
      if (hasChanged || (sweep && entry.call)) due.add(phase.plan);
    }
    if (isHeld) this.pass.request(PERMIT_SWEEP_MS);
    this.touched = new Set();
    for (const plan of due) if (runtime.isFresh()) yield* this.review(plan, sweep ? undefined : touched);
  }

  /**
   * All are checked before any is let go, so that no pod is bound whose companion has just lost its node. While some
   * have yet to come, it is enough to check those that were `touched`.
   */
  private *review(plan: Plan, touched: ReadonlySet<string | undefined> | undefined): Work<void> {
    const { cluster } = this.runtime;
    const entries = this.entriesOf(plan);
    const some = entries.some(isLate) ? touched : undefined;
    // Other schedulers know nothing of a plan, so a node may have filled up. A pod that is Assumed is checked at its bind call.
    const unsure = entries.filter(
      ({ pod, state: { phase } }) =>
        (phase.name === 'Nominated' || phase.name === 'WaitingOnPermit') &&
        (!some || some.has(pod.uid) || some.has(phase.node)),
    );
    const fault = yield* faultOf(this.assignmentsOf(unsure), this.store.view());
    const missing = plan.members.find(({ uid }) => cluster.nodeOf(uid) === undefined);
    if (missing)
      this.tell(plan, { type: 'released', reason: `${missing.name}, which goes with this pod, has no node` });
    else if (fault)
      this.tell(plan, {
        type: 'released',
        reason: `node ${fault.node} is no longer usable for ${fault.pod.name}: ${fault.reason}`,
      });
    // If the last has come meanwhile, its call has asked for another review.
    else if (!some || entries.some(isLate)) this.advance(plan, this.store.view());
  }

  private advance(plan: Plan, view: View): void {
    const { store } = this;
    const calls = this.entriesOf(plan).filter(({ call }) => call);
    if (calls.length === 0) return;
    const unbound = plan.members.flatMap(({ uid }) => store.get(uid) ?? []);
    // A member that has a node and no state to go with it has its room on record.
    const late = unbound.find(isLate);
    const passed = unbound.length === 1 || this.dryRuns.check(plan, this.assignmentsOf(late ? calls : unbound));
    if (late) {
      const backlog = Math.min(backlogOf(view.cluster), LONG_BACKLOG);
      const quiet = QUIET_MS + PER_MEMBER_MS * Math.max(0, plan.members.length - SMALL_GROUP, backlog - SMALL_GROUP);
      for (const entry of calls) {
        const { phase } = entry.state;
        if (phase.name !== 'WaitingOnPermit' || view.now <= phase.since + quiet || entry.pod.conditions[HELD]?.met)
          continue;
        this.publish(
          entry.pod,
          `has node ${phase.node}, and is waiting for ${late.pod.name} to get one too`,
          undefined,
        );
      }
      return;
    }
    if (!passed) return;
    const waits = new Map(unbound.map(({ pod }) => [pod.uid, permitOf(pod, view)]));
    // A member that stays must have its room on record first, or a restart would give it away.
    const secured = unbound.every((entry) => !waits.get(entry.pod.uid) || this.isOnRecord(entry, view));
    for (const entry of calls) {
      const [wait, node] = [waits.get(entry.pod.uid), nodeOf(entry.state.phase)];
      if (wait) this.publish(entry.pod, `has room on node ${node ?? ''}, and is ${wait.reason}`, node);
      else if (secured) store.dispatch(entry, { type: 'permitted' });
    }
  }

  /** A record outlasts a refused call until its removal is seen, so alone it does not show that the room is still good. */
  private isOnRecord({ pod, call }: Entry, view: View): boolean {
    const node = pod.heldNode;
    return node !== undefined && node === view.nodeOf(pod) && (!!call || !finish(faultOf([{ pod, node }], view)));
  }

  private publish(pod: Pod, words: string, node: string | undefined): void {
    const [message, known] = [`The pod ${words}`, pod.conditions[HELD]];
    if (!known?.met || known.message !== message) this.writer.publishWait(pod, message, node);
  }

  private tell(plan: Plan, event: Event): void {
    for (const entry of this.entriesOf(plan))
      if (entry.state.phase.name !== 'Binding') this.store.dispatch(entry, event);
  }

  private entriesOf(plan: Plan): Entry[] {
    return plan.members.flatMap(({ uid }) => this.store.get(uid) ?? []).filter((entry) => planOf(entry) === plan);
  }

  private assignmentsOf(entries: readonly Entry[]): Assignment[] {
    return entries.map(({ pod }) => ({ pod, node: this.runtime.cluster.nodeOf(pod.uid) ?? '' }));
  }
}
