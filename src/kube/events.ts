import { LRUCache } from 'lru-cache';
import type { RawEvent } from '../api/manifest.js';
import { KINDS, pathOf, type Identity, type Ref } from '../api/refs.js';
import { EVENT_RENEW_MS } from '../api/timing.js';
import type { Api } from './api.js';

export interface EventContent {
  readonly target: Identity;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export class Events {
  private readonly written = new LRUCache<string, true>({ max: 10_000, ttl: EVENT_RENEW_MS });

  constructor(private readonly api: Api) {}

  /** Creates the Event, unless this process has lately created the same. */
  async write(content: EventContent): Promise<void> {
    const key = `${content.target.uid} ${content.reason} ${content.message}`;
    if (this.written.has(key)) return;
    this.written.set(key, true);
    try {
      await this.create(content);
    } catch (error) {
      this.written.delete(key);
      throw error;
    }
  }

  async create({ target: { kind, namespace, name, uid }, type, reason, message }: EventContent): Promise<void> {
    const now = new Date().toISOString();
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
  }

  /** The object's Events, oldest first. Without a name, all Events of the namespace. */
  async about({ kind, namespace, name }: Ref): Promise<RawEvent[]> {
    const fieldSelector = name && `involvedObject.kind=${kind},involvedObject.name=${name}`;
    const events = await this.api.list<RawEvent>(pathOf({ kind: 'Event', namespace }), { fieldSelector });
    return events.sort((a, b) => (a.lastTimestamp ?? '').localeCompare(b.lastTimestamp ?? ''));
  }
}
