// Recent evictions, from the Events that tell of them.
import type { RawEvent } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { compareText } from '../cache/pod.js';
import { withQuery, type Api } from '../kube/api.js';
import { ifAllowed } from '../kube/listing.js';
import { faultOf, Reflector, type Sink } from '../kube/reflector.js';
import { createLog } from '../telemetry/log.js';
import type { Eviction } from './protocol.js';

/** Berth and the kubelet write the first, and kube-scheduler the second. */
const REASONS = ['Evicted', 'Preempted'];
const WATCH_SECONDS = 30;
const MOST = 200;

interface PodEvent extends RawEvent {
  readonly involvedObject: { readonly namespace?: string; readonly name?: string };
  readonly source?: { readonly component?: string };
  readonly reportingComponent?: string;
}

type Entry = readonly [uid: string, eviction: Eviction];

export class Evictions {
  private readonly byReason = new Map(REASONS.map((reason) => [reason, new Map<string, Eviction>()]));
  private reflectors: readonly Reflector<PodEvent, Entry>[] = [];

  private constructor(
    private readonly api: Api,
    private readonly path: string,
  ) {}

  /** Those of the whole cluster, or else of the namespace. Undefined if the caller may list neither. */
  static async open(api: Api, namespace: string): Promise<Evictions | undefined> {
    for (const path of [pathOf({ kind: 'Event' }), pathOf({ kind: 'Event', namespace })]) {
      if (await ifAllowed(api.request('GET', withQuery(path, { limit: '1' })))) return new Evictions(api, path);
    }
    return undefined;
  }

  /** Newest first. */
  get recent(): Eviction[] {
    const all = [...this.byReason.values()].flatMap((known) => [...known.values()]);
    return all.sort((a, b) => compareText(b.time, a.time)).slice(0, MOST);
  }

  /** Why they are not being followed, if so. */
  get fault(): string | undefined {
    return faultOf(this.reflectors);
  }

  async follow(signal: AbortSignal): Promise<void> {
    this.reflectors = [...this.byReason].map(([reason, known]) => {
      const query = { fieldSelector: `involvedObject.kind=Pod,reason=${reason}` };
      const source = { path: this.path, query, watchSeconds: WATCH_SECONDS };
      return new Reflector(this.api, source, sinkInto(known), createLog('silent'));
    });
    await Promise.all(this.reflectors.map((reflector) => reflector.run(signal)));
  }
}

function sinkInto(known: Map<string, Eviction>): Sink<PodEvent, Entry> {
  return {
    slim: ({ metadata, involvedObject, lastTimestamp, source, reportingComponent, message = '' }) => [
      metadata.uid ?? '',
      {
        namespace: involvedObject.namespace ?? '',
        name: involvedObject.name ?? '',
        time: lastTimestamp ?? metadata.creationTimestamp ?? '',
        by: source?.component ?? reportingComponent ?? '',
        message,
      },
    ],
    set: (entry) => known.set(...entry),
    remove: ([uid]) => known.delete(uid),
    replace(entries) {
      known.clear();
      for (const entry of entries) known.set(...entry);
    },
  };
}
