import { LRUCache } from 'lru-cache';
import type { RawEvent } from '../api/manifest.js';
import { KINDS, pathOf, type Identity, type Ref } from '../api/refs.js';
import type { Api } from './api.js';

export interface EventContent {
  readonly target: Identity;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export class Events {
  /** The API server keeps an Event for an hour. One that still applies is written again before then. */
  private readonly written = new LRUCache<string, true>({ max: 10_000, ttl: 45 * 60_000 });

  constructor(private readonly api: Api) {}

  async write({ target: { kind, namespace, name, uid }, type, reason, message }: EventContent): Promise<void> {
    const key = `${uid} ${reason} ${message}`;
    if (this.written.has(key)) return;
    this.written.set(key, true);
    const now = new Date().toISOString();
    try {
      await this.api.create(pathOf({ kind: 'Event', namespace: namespace || 'default' }), {
        metadata: { generateName: `${name.slice(0, 50).replace(/[-.]+$/, '')}-` },
        involvedObject: { apiVersion: KINDS[kind][0], kind, namespace, name, uid },
        type,
        reason,
        message: message.slice(0, 1024),
        source: { component: 'berth' },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      });
    } catch (error) {
      this.written.delete(key);
      throw error;
    }
  }

  /** Oldest first. */
  async about({ kind, namespace, name = '' }: Ref): Promise<RawEvent[]> {
    const fieldSelector = `involvedObject.kind=${kind},involvedObject.name=${name}`;
    const events = await this.api.list<RawEvent>(pathOf({ kind: 'Event', namespace }), { fieldSelector });
    return events.sort((a, b) => (a.lastTimestamp ?? '').localeCompare(b.lastTimestamp ?? ''));
  }
}
