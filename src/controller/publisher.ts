// Tells tenants about the queue: its order and estimates on a few Leases, and in an Event why a gated pod waits.
// It works only after a change to the cluster, and writes only what differs, so a quiet cluster causes no writes.
import { errorFields } from '../api/failures.js';
import { backlogOf } from '../cache/backlog.js';
import type { Change } from '../cache/cluster.js';
import { hasData, isQueueGated } from '../cache/pod.js';
import {
  anonymous,
  MOST_NAMESPACES,
  PAGE_LENGTH,
  pageName,
  PAGES,
  queueRecord,
  type Figures,
} from '../cache/published-queue.js';
import { publishedConfig } from '../config/published.js';
import type { Notice } from '../framework/actions.js';
import { estimateStarts } from '../framework/estimates.js';
import { gatedNotices } from '../framework/gated.js';
import type { View } from '../framework/plugin.js';
import { listedEntries } from '../framework/queue.js';
import { isScarce } from '../framework/slots.js';
import { viewOf } from '../framework/view.js';
import type { Work } from '../framework/work.js';
import { Events, RENEW_MS } from '../kube/events.js';
import { mayReconcile, type Runtime } from './runtime.js';
import { Pass, type RunInSlices } from './timers.js';
import { watchTurnover } from './turnover.js';

/** Lets a hand-over end, and the gates at the head of the queue be lifted, before they are reported. */
const SETTLE_MS = 250;
/** Between two passes. A deep queue costs more to write, and no more than a tenth of the time goes to a forecast. */
const REST_MS = { least: 1000, most: 60_000, perWaiter: 3, perForecastMs: 9 };
/** While a backlog flows onto plentiful slots, its places are out of date before they are written. This is its rest. */
const DRAINING_MS_PER_POD = 30;
/** Between two Events, so that a sweep of thousands does not crowd out placement. */
const EVENT_GAP_MS = { quiet: 40, busy: 500 };
const RETRY_MS = 5000;

interface Entry {
  readonly id: string;
  /** In seconds since 1970. */
  readonly start: number | undefined;
}

export class Publisher {
  private readonly pass: Pass;
  private readonly events: Events;
  private readonly isBusy: () => boolean;
  private wasActive = false;
  private restUntil = 0;
  private publishedAt = -Infinity;
  /** What each page was last written from. */
  private written: string[] = [];
  /** The last Event of each gated pod. */
  private told = new Map<string, { readonly message: string; readonly at: number }>();
  /** The Events still to write, with the next one last. */
  private backlog: Notice[] = [];

  constructor(private readonly runtime: Runtime) {
    this.pass = new Pass('publisher', (inSlices) => this.publish(inSlices), runtime.timers, REST_MS.least);
    this.isBusy = watchTurnover(runtime);
    this.events = new Events(runtime.api);
    runtime.cluster.subscribe((change) => {
      if (this.wasActive && bearsOnQueue(change)) this.pass.request(SETTLE_MS);
    });
  }

  /** Call often. Another replica may have written while this one did not lead. */
  tick(): void {
    const active = mayReconcile(this.runtime);
    if (!this.runtime.isLeader()) this.written = [];
    if (active && !this.wasActive) this.pass.request();
    this.wasActive = active;
  }

  private async publish(inSlices: RunInSlices): Promise<void> {
    const { runtime } = this;
    if (!mayReconcile(runtime)) return;
    const rest = this.isDraining() ? REST_MS.least : this.restUntil - performance.now();
    if (rest > 0) {
      this.pass.request(rest);
      return;
    }
    const view = viewOf(runtime, runtime.now());
    const began = performance.now();
    const entries = await inSlices(entriesOf(view));
    const pause = Math.max(entries.length * REST_MS.perWaiter, (performance.now() - began) * REST_MS.perForecastMs);
    await this.writePages(entries, view).catch((error: unknown) => {
      runtime.log.warn(errorFields(error), 'cannot publish the queue');
      this.pass.request(RETRY_MS);
    });
    this.plan(await inSlices(gatedNotices(view)));
    this.restUntil = performance.now() + Math.min(pause, REST_MS.most);
  }

  /** Whether the queue is moving so fast that the next pass is put off. */
  private isDraining(): boolean {
    const { cluster } = this.runtime;
    const rest = Math.min(backlogOf(cluster) * DRAINING_MS_PER_POD, REST_MS.most);
    return this.isBusy() && !isScarce(cluster) && performance.now() < this.publishedAt + rest;
  }

  private async writePages(all: readonly Entry[], view: View): Promise<void> {
    const { config, plugins, now } = view;
    const { leases } = this.runtime;
    const at = Math.floor(now / 1000);
    const pages = Math.min(PAGES, Math.max(1, Math.ceil(all.length / PAGE_LENGTH)));
    for (let index = 0; index < pages && mayReconcile(this.runtime); index++) {
      const entries = all.slice(index * PAGE_LENGTH, (index + 1) * PAGE_LENGTH);
      const namespaces = index === 0 ? figuresOf(view) : undefined;
      const content = JSON.stringify([all.length, entries, namespaces]);
      if (content === this.written[index]) continue;
      const page = {
        at,
        length: all.length,
        ids: entries.map(({ id }) => id),
        starts: entries.map(({ start }) => (start === undefined ? null : start - at)),
        namespaces,
      };
      const annotations = { ...queueRecord.write(page), ...(index === 0 && publishedConfig(config, plugins)) };
      const name = pageName(config.schedulerName, index);
      this.written[index] = '';
      // An update that names no version creates the Lease.
      await leases.swap(name, (await leases.read(name))?.metadata ?? {}, { annotations });
      this.written[index] = content;
    }
    this.publishedAt = performance.now();
  }

  private plan(notices: readonly Notice[]): void {
    const now = this.runtime.now();
    const gated = new Set(notices.map(({ target }) => target.uid));
    this.told = new Map([...this.told].filter(([uid, { at }]) => gated.has(uid) && now < at + RENEW_MS));
    this.backlog = notices.filter(({ target, message }) => this.told.get(target.uid)?.message !== message).reverse();
    this.tellNext();
  }

  private tellNext(): void {
    const { runtime } = this;
    if (this.backlog.length === 0 || runtime.timers.has('gated')) return;
    runtime.timers.set('gated', this.isBusy() ? EVENT_GAP_MS.busy : EVENT_GAP_MS.quiet, async () => {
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

function bearsOnQueue(change: Change): boolean {
  return change.kind !== 'pod' || change.pod.takesSlot || hasData(change.pod);
}

function figuresOf(view: View): Record<string, Figures> {
  const figures = new Map<string, Figures>();
  for (const [namespace, own] of view.plugins.flatMap(({ report }) => [...(report?.publish?.(view) ?? [])])) {
    const uid = view.cluster.namespaces.get(namespace)?.uid;
    if (uid !== undefined) figures.set(anonymous(uid), { ...figures.get(anonymous(uid)), ...own });
  }
  return Object.fromEntries([...figures].slice(0, MOST_NAMESPACES));
}

function* entriesOf(view: View): Work<Entry[]> {
  const starts = yield* estimateStarts(view);
  const entries: Entry[] = [];
  for (const { lead } of listedEntries(view)) {
    const start = starts.get(lead.uid);
    entries.push({ id: anonymous(lead.uid), start: start === undefined ? undefined : Math.floor(start / 1000) });
    yield;
  }
  return entries;
}
