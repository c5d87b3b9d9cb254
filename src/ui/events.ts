// Follows the pods' Events that have certain reasons.
import { pathOf } from '../api/refs.js';
import { WATCH } from '../api/timing.js';
import { withQuery, type Api } from '../kube/api.js';
import { ifAllowed } from '../kube/listing.js';
import { faultOf, Reflector, type Sink } from '../kube/reflector.js';
import type { PodEvent } from '../report/endings.js';
import { createLog } from '../telemetry/log.js';

export class PodEvents {
  private readonly known: Map<string | undefined, PodEvent>[] = [];
  private readonly reflectors: Reflector<PodEvent, PodEvent>[] = [];

  private constructor(
    private readonly api: Api,
    private readonly path: string,
  ) {}

  /** Those of the whole cluster, or else of the namespace. Undefined if the caller may list neither. */
  static async open(api: Api, namespace: string): Promise<PodEvents | undefined> {
    for (const path of [pathOf({ kind: 'Event' }), pathOf({ kind: 'Event', namespace })]) {
      if (await ifAllowed(api.request('GET', withQuery(path, { limit: '1' })))) return new PodEvents(api, path);
    }
    return undefined;
  }

  get all(): PodEvent[] {
    return this.known.flatMap((events) => [...events.values()]);
  }

  /** Why they are not being followed, if so. */
  get fault(): string | undefined {
    return faultOf(this.reflectors);
  }

  async follow(reasons: readonly string[], signal: AbortSignal): Promise<void> {
    for (const reason of reasons) {
      const query = { fieldSelector: `involvedObject.kind=Pod,reason=${reason}` };
      const source = { path: this.path, query, watchSeconds: WATCH.onlookerSeconds };
      const events = new Map<string | undefined, PodEvent>();
      this.known.push(events);
      this.reflectors.push(new Reflector(this.api, source, sinkInto(events), createLog('silent')));
    }
    await Promise.all(this.reflectors.map((reflector) => reflector.run(signal)));
  }
}

function sinkInto(known: Map<string | undefined, PodEvent>): Sink<PodEvent, PodEvent> {
  return {
    slim: (event) => ({
      ...event,
      metadata: { uid: event.metadata.uid },
      lastTimestamp: event.lastTimestamp ?? event.metadata.creationTimestamp,
    }),
    set: (event) => known.set(event.metadata.uid, event),
    remove: (event) => known.delete(event.metadata.uid),
    replace(events) {
      known.clear();
      for (const event of events) known.set(event.metadata.uid, event);
    },
  };
}
