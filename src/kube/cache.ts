import { KINDS, pathOf } from '../api/refs.js';
import type { Log } from '../telemetry/log.js';
import type { Api } from './api.js';
import { Reflector } from './reflector.js';
import { joined, type Feed } from './sources.js';

export interface CacheSettings {
  readonly namespace: string;
  readonly cache: { readonly staleAfter: number };
}

/** Keeps the model of the cluster current, and knows when it is not. */
export class Cache {
  /** A resource may have several, each with its own selector. */
  private readonly reflectors: [resource: string, Reflector<never, never>][] = [];

  constructor(
    api: Api,
    feeds: readonly Feed[],
    private readonly settings: CacheSettings,
    log: Log,
  ) {
    const watchSeconds = Math.max(1, Math.floor(settings.cache.staleAfter / 3000));
    // A failed watch may mean that the API server has restarted, and serves more kinds than before.
    const doubt = (): void => {
      for (const [, reflector] of this.reflectors) reflector.doubtAbsence();
    };
    for (const { kind, scope, query, sink } of joined(feeds)) {
      const path = pathOf({ kind, namespace: scope === 'own-namespace' ? settings.namespace : undefined });
      this.reflectors.push([KINDS[kind][1], new Reflector(api, { path, query, watchSeconds }, sink, log, doubt)]);
    }
  }

  /** The first resource whose view cannot be trusted. */
  get stale(): string | undefined {
    const oldest = Date.now() - this.settings.cache.staleAfter;
    return this.reflectors.find(([, { live, confirmedAt }]) => !live || confirmedAt < oldest)?.[0];
  }

  get fresh(): boolean {
    return this.stale === undefined;
  }

  ages(): [resource: string, ms: number][] {
    const ages = new Map<string, number>();
    for (const [resource, { age }] of this.reflectors) ages.set(resource, Math.max(age, ages.get(resource) ?? 0));
    return [...ages];
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.reflectors.map(([, reflector]) => reflector.run(signal)));
  }
}
