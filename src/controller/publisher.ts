// Tells tenants about the queue: their places and estimates on a Lease, and in an Event why a gated pod waits.
// It works only after a change to the cluster, and writes only what differs, so a quiet cluster causes no writes.
import { errorFields } from '../api/failures.js';
import { EVENT_RENEW_MS, NOTICE_GAP_MS, PUBLISH } from '../api/timing.js';
import { backlogOf } from '../cache/backlog.js';
import type { Change } from '../cache/cluster.js';
import { hasData, isQueueGated } from '../cache/pod.js';
import { MOST_PLACES, shortId } from '../cache/published-queue.js';
import { isScarce } from '../fit/slots.js';
import type { Notice } from '../framework/actions.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { Events } from '../kube/events.js';
import { viewOf } from '../planner/view.js';
import { estimateStarts } from '../queue/estimates.js';
import { gatedNotices } from '../queue/gated.js';
import { placesIn } from '../queue/places.js';
import { halfLifeOf, usageLeases } from '../queue/usage.js';
import { QueueLeases, type Entry, type Part } from './queue-leases.js';
import { mayReconcile, type Runtime } from './runtime.js';
import { Pass, type RunInSlices } from './timers.js';
import { watchTurnover } from './turnover.js';

export class Publisher {
  private readonly pass: Pass;
  private readonly events: Events;
  private readonly leases: QueueLeases;
  private readonly isBusy: () => boolean;
  private wasActive = false;
  private restUntil = 0;
  private publishedAt = -Infinity;
  /** The last Event of each gated pod. */
  private told = new Map<string, { readonly message: string; readonly at: number }>();
  /** The Events still to write, with the next one last. */
  private backlog: Notice[] = [];

  constructor(private readonly runtime: Runtime) {
    this.pass = new Pass('publisher', (inSlices) => this.publish(inSlices), runtime.timers, PUBLISH.restMs.least);
    this.isBusy = watchTurnover(runtime);
    this.events = new Events(runtime.api);
    this.leases = new QueueLeases(runtime);
    runtime.cluster.subscribe((change) => {
      if (this.wasActive && this.bearsOnTenants(change)) this.pass.request(PUBLISH.settleMs);
    });
  }

  /** Call often. Another replica may have written while this one did not lead. */
  tick(): void {
    const active = mayReconcile(this.runtime);
    if (!this.runtime.isLeader()) this.leases.forget();
    if (active && !this.wasActive) this.pass.request();
    this.wasActive = active;
  }

  private async publish(inSlices: RunInSlices): Promise<void> {
    const { runtime } = this;
    if (!mayReconcile(runtime)) return;
    const rest = this.isDraining() ? PUBLISH.restMs.least : this.restUntil - performance.now();
    if (rest > 0) {
      this.pass.request(rest);
      return;
    }
    const view = viewOf(runtime, runtime.now());
    const began = performance.now();
    const { length, parts } = await inSlices(partsOf(view));
    const pause = Math.max(
      length * PUBLISH.restMs.perWaiter,
      (performance.now() - began) * PUBLISH.restMs.perForecastMs,
    );
    const writes = await this.leases.write(parts, secondsOf(view.now)).catch((error: unknown) => {
      runtime.log.warn(errorFields(error), 'cannot publish the queue');
      this.pass.request(PUBLISH.retryMs);
      return 0;
    });
    this.publishedAt = performance.now();
    this.plan(await inSlices(gatedNotices(view)));
    this.restUntil =
      performance.now() + Math.max(Math.min(pause, PUBLISH.restMs.most), writes * PUBLISH.restMsPerWrite);
  }

  private bearsOnTenants(change: Change): boolean {
    // The record of usage changes for as long as a job runs, and matters to the queue only if past use counts.
    if (usageLeases.changed(change)) return halfLifeOf(this.runtime.config) !== undefined;
    if (change.kind !== 'pod') return true;
    const { pod } = change;
    return pod.takesSlot || hasData(pod) || (pod.ours && this.leases.lacks(pod.namespace));
  }

  /** Whether the queue is moving so fast that the next pass is put off. */
  private isDraining(): boolean {
    const { cluster } = this.runtime;
    const rest = Math.min(backlogOf(cluster) * PUBLISH.drainingMsPerPod, PUBLISH.restMs.most);
    return this.isBusy() && !isScarce(cluster) && performance.now() < this.publishedAt + rest;
  }

  private plan(notices: readonly Notice[]): void {
    const now = this.runtime.now();
    const gated = new Set(notices.map(({ target }) => target.uid));
    this.told = new Map([...this.told].filter(([uid, { at }]) => gated.has(uid) && now < at + EVENT_RENEW_MS));
    this.backlog = notices.filter(({ target, message }) => this.told.get(target.uid)?.message !== message).reverse();
    this.tellNext();
  }

  private tellNext(): void {
    const { runtime } = this;
    if (this.backlog.length === 0 || runtime.timers.has('gated')) return;
    runtime.timers.set('gated', NOTICE_GAP_MS[this.isBusy() ? 'busy' : 'quiet'], async () => {
      const notice = mayReconcile(runtime) ? this.backlog.pop() : undefined;
      if (!notice) return;
      const pod = runtime.cluster.pods.get(notice.target.uid);
      if (pod && isQueueGated(pod)) {
        this.told.set(pod.uid, { message: notice.message, at: runtime.now() });
        // The cause may be one that the pod had before, and its latest Event must be the true one.
        await this.events.create(notice).catch((error: unknown) => {
          runtime.log.warn({ reason: notice.reason, ...errorFields(error) }, 'cannot write an Event');
        });
      }
      this.tellNext();
    });
  }
}

function secondsOf(ms: number): number {
  return Math.floor(ms / 1000);
}

/** What each namespace with waiters is told, and the length of the whole queue. */
function* partsOf(view: View): Work<{ length: number; parts: Map<string, Part> }> {
  const starts = yield* estimateStarts(view);
  const byNamespace = new Map<string, Entry[]>();
  let length = 0;
  let next: number | undefined;
  for (const { lead } of (yield* placesIn(view)).placed) {
    const ms = starts.get(lead.uid);
    const start = ms === undefined ? undefined : secondsOf(ms);
    if (start !== undefined && start > secondsOf(view.now)) next = Math.min(next ?? start, start);
    const entries = byNamespace.get(lead.namespace) ?? [];
    byNamespace.set(lead.namespace, entries);
    length++;
    if (entries.length < MOST_PLACES) entries.push({ id: shortId(lead.uid), position: length, start });
    yield;
  }
  const parts = new Map<string, Part>();
  for (const [namespace, entries] of byNamespace) parts.set(namespace, { queue: { length, next, entries } });
  for (const [namespace, own] of view.plugins.flatMap(({ report }) => [...(report?.publish?.(view) ?? [])])) {
    const part = parts.get(namespace);
    parts.set(namespace, { ...part, figures: { ...part?.figures, ...own } });
  }
  return { length, parts };
}
