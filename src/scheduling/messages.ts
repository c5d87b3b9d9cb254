// A parked pod's message changes only when kube-scheduler tries the pod again, so Berth wakes those whose reason has
// changed. One change, such as a new reservation, can outdate the message of every pod in the queue. Each wake-up costs
// two writes and an attempt, which placement would have to wait behind, so they are made one at a time.
import { NOTICE_GAP_MS } from '../api/timing.js';
import { isParked } from '../cache/pod.js';
import type { Runtime } from '../controller/runtime.js';
import { watchTurnover } from '../controller/turnover.js';
import type { Entry, Store } from './store.js';
import type { Writer } from './writer.js';

export class Messages {
  /** The pods to wake, each with its reason, in the order in which they were found. */
  private readonly outdated = new Map<Entry, string>();
  private readonly isBusy: () => boolean;

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly writer: Writer,
  ) {
    this.isBusy = watchTurnover(runtime);
  }

  /** Sees to it that the parked pod comes to show this reason. */
  want(entry: Entry, reason: string): void {
    if (shows(entry, reason)) this.outdated.delete(entry);
    else this.outdated.set(entry, reason);
    if (!this.runtime.timers.has('messages')) this.wakeNext();
  }

  private wakeNext(): void {
    const { runtime, store } = this;
    for (const [entry, reason] of this.outdated) {
      this.outdated.delete(entry);
      const { pod, state } = entry;
      const isIdle = store.get(pod.uid) === entry && isParked(pod) && store.nodeOf(entry) === undefined;
      if (!store.active || !isIdle || shows(entry, reason)) continue;
      this.writer.retry(pod, () => {
        // Once only: if the built-in filters now refuse every node, Berth is not asked and the message stays theirs.
        if (entry.state.rejectedAt === state.rejectedAt) store.dispatch(entry, { type: 'told', reason });
      });
      runtime.timers.set('messages', NOTICE_GAP_MS[this.isBusy() ? 'busy' : 'quiet'], this.wakeNext.bind(this));
      return;
    }
  }
}

function shows({ pod, state }: Entry, reason: string): boolean {
  return state.reason === undefined ? !!pod.conditions.PodScheduled?.message.includes(reason) : state.reason === reason;
}
