import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../api/errors.js';
import { errorFields } from '../api/failures.js';
import { WATCH } from '../api/timing.js';
import type { Log } from '../telemetry/log.js';
import { ApiError, hasCode, withQuery, type Api, type Query } from './api.js';

/** Where a reflector puts what it sees. */
export interface Sink<Raw, Slim> {
  /** Keeps only the fields that are needed. Undefined leaves the object out. */
  slim(raw: Raw): Slim | undefined;
  set(object: Slim): void;
  /** Gets the object's last state. */
  remove(object: Slim): void;
  /** Gets everything that exists, after a list. */
  replace(objects: Slim[]): void;
  /** Told after each list and event that the sink has every change up to this resourceVersion. */
  readonly reached?: (version: string) => void;
  /** Makes the kind optional. It is called when the cluster does not serve the kind. */
  readonly unavailable?: (() => void) | undefined;
  /** Has `unavailable` also called when the kind cannot be listed for any other cause, such as a missing right. */
  readonly mayBeRefused?: boolean;
}

export interface Source {
  readonly path: string;
  readonly query?: Query;
  /** A healthy watch is ended by the server after this long, which tells it from a silent one. */
  readonly watchSeconds: number;
}

interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: { readonly metadata: { readonly resourceVersion: string }; code?: number; message?: string };
}

/** Lists one kind of object, then watches it, through any failure, until it is stopped. */
export class Reflector<Raw, Slim> {
  private version: string | undefined;
  /** Whether the last list is complete and the watch that follows it has not failed. */
  live = false;
  private failures = 0;
  /** Set while an optional kind is known not to be served. Aborting it has the API server asked again at once. */
  private absence: AbortController | undefined;
  /** When the API server last sent something or ended a watch in good order. */
  confirmedAt = Date.now();
  /** Why the watch is down, if it is. */
  error: unknown;

  constructor(
    private readonly api: Api,
    private readonly source: Source,
    private readonly sink: Sink<Raw, Slim>,
    private readonly log: Log,
    private readonly onFailure?: () => void,
  ) {}

  get age(): number {
    return Date.now() - this.confirmedAt;
  }

  async run(signal: AbortSignal): Promise<void> {
    const stopped = (): boolean => signal.aborted;
    while (!stopped()) {
      const started = performance.now();
      try {
        if (this.version === undefined) await this.list(signal);
        await this.watch(signal);
        if (performance.now() - started < WATCH.shortMs) await pause(WATCH.restMs, signal);
      } catch (error) {
        if (stopped()) break;
        const isRefused = this.version === undefined || hasCode(error, 403, 429, 500);
        const isAbsent = hasCode(error, 404) || (this.sink.mayBeRefused && isRefused);
        if (hasCode(error, 429) && this.mayLag()) await pause(WATCH.restMs, signal);
        else if (this.sink.unavailable && isAbsent) await this.doWithout(signal);
        else await pause(this.fail(error), signal);
      }
    }
    this.live = false;
  }

  /** Stops trusting that the kind is not served, until the API server has said so again. */
  doubtAbsence(): void {
    if (this.version === undefined && !this.sink.mayBeRefused) this.live = false;
    this.absence?.abort();
  }

  /**
   * Whether the last answer may stand for now, although a call was throttled. That holds for a kind that was not served,
   * and for one that Berth can do without. A CRD's watch gets 429 for as long as the API server cannot fill its cache.
   */
  private mayLag(): boolean {
    const isDispensable = this.version === undefined ? this.live : !!this.sink.mayBeRefused;
    return isDispensable && this.age < this.source.watchSeconds * 2000;
  }

  /** Only a 404 says that a kind is not served. A server that is starting answers 403 until it has read its roles. */
  private async doWithout(signal: AbortSignal): Promise<void> {
    this.sink.unavailable?.();
    [this.version, this.live, this.error] = [undefined, true, undefined];
    this.confirm();
    const absence = (this.absence = new AbortController());
    const stop = absence.abort.bind(absence);
    signal.addEventListener('abort', stop);
    await pause(this.source.watchSeconds * 1000, absence.signal);
    signal.removeEventListener('abort', stop);
    this.absence = undefined;
  }

  /** Returns how long to pause before the next attempt. */
  private fail(error: unknown): number {
    this.live = false;
    this.onFailure?.();
    this.error = error;
    // 504 here means that our version is ahead of the server's, as after a restore of etcd.
    if (hasCode(error, 410, 504)) this.version = undefined;
    this.log[hasCode(error, 410) ? 'info' : 'warn']({ path: this.source.path, ...errorFields(error) }, 'watch ended');
    return Math.min(WATCH.firstRetryMs * 2 ** this.failures++, WATCH.longestRetryMs) * (0.5 + Math.random() / 2);
  }

  private async list(signal: AbortSignal): Promise<void> {
    const objects: Slim[] = [];
    const keep = (items: unknown[]): void => {
      for (const item of items) {
        const object = this.sink.slim(item as Raw);
        if (object !== undefined) objects.push(object);
      }
    };
    const version = await this.api.listPages(this.source.path, this.source.query ?? {}, keep, signal);
    this.sink.replace(objects);
    this.reach(version);
    this.confirmedAt = Date.now();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { path, query, watchSeconds } = this.source;
    const response = await this.api.open({
      method: 'GET',
      path: withQuery(path, {
        ...query,
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.version,
        timeoutSeconds: String(watchSeconds),
      }),
      timeoutMs: watchSeconds * 2000 + WATCH.slackMs,
      urgent: true,
      signal,
    });
    this.live = true;
    this.error = undefined;
    let rest = '';
    let busyMs = 0;
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const started = performance.now();
      const lines = (rest + chunk).split('\n');
      rest = lines.pop() ?? '';
      for (const line of lines) if (line !== '') this.apply(JSON.parse(line) as WatchEvent);
      this.confirm();
      // In a burst Node hands over megabytes of chunks in one turn, and calls would wait for all of them.
      busyMs += performance.now() - started;
      if (busyMs < WATCH.sliceMs) continue;
      busyMs = 0;
      await nextTurn();
    }
    this.confirm();
  }

  private confirm(): void {
    this.confirmedAt = Date.now();
    this.failures = 0;
  }

  private apply({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new ApiError(object.code ?? 0, object.message ?? 'the watch failed');
    const slim = type === 'BOOKMARK' ? undefined : this.sink.slim(object as Raw);
    if (slim !== undefined) {
      if (type === 'DELETED') this.sink.remove(slim);
      else this.sink.set(slim);
    }
    this.reach(object.metadata.resourceVersion);
  }

  private reach(version: string): void {
    this.version = version;
    this.sink.reached?.(version);
  }
}

/** The error of the first reflector whose watch is down, if any is. */
export function faultOf(reflectors: readonly { readonly error: unknown }[]): string | undefined {
  const error = reflectors.find((reflector) => reflector.error !== undefined)?.error;
  return error === undefined ? undefined : messageOf(error);
}

/** Sleeps, but returns early when the signal is aborted. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => undefined);
}
