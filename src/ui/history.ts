// What only Events still tell: evictions, and the pairs that have failed.
import { groupBy } from '../cache/indexes.js';
import { compareText } from '../cache/pod.js';
import { endingAmong, endingWords, type PodEvent } from '../report/endings.js';
import type { Eviction, Pair } from './protocol.js';

export const PAIR_FAILED = 'PartnerFailed';
const MOST = 200;
/** The Event of a failed pod names its partner in these words. */
const PARTNER = /(?:[Ii]ts|with the) (server|client) ([a-z0-9][-a-z0-9.]*)/;

export function oldestFirst(events: readonly PodEvent[]): PodEvent[] {
  return events.toSorted((a, b) => compareText(a.lastTimestamp ?? '', b.lastTimestamp ?? ''));
}

/** One for each pod, newest first. */
export function evictionsIn(events: readonly PodEvent[], seen: Parameters<typeof endingWords>[1]): Eviction[] {
  const byPod = groupBy(events, ({ involvedObject }) => involvedObject?.uid ?? '');
  const endings = [...byPod.values()].flatMap((own) => endingAmong(own, []) ?? []);
  return oldestFirst(endings)
    .slice(-MOST)
    .reverse()
    .map((event) => {
      const { involvedObject: { namespace = '', name = '', uid = '' } = {}, reason, source } = event;
      const by = reason === 'Drained' ? 'a drain' : (source?.component ?? event.reportingComponent ?? '');
      return { namespace, name, uid, time: event.lastTimestamp ?? '', by, message: endingWords(event, seen) };
    });
}

/** The live pairs, and then those that have failed, newest first. Events are oldest first. */
export function withFailedPairs(live: readonly Pair[], events: readonly PodEvent[]): Pair[] {
  const keyOf = ({ namespace, client, server }: Pair): string => [namespace, client, server].join('/');
  const failed = new Map<string, Pair>();
  for (const { reason, message = '', involvedObject: { namespace = '', name = '', uid = '' } = {} } of events) {
    const [, role, partner = ''] = (reason === PAIR_FAILED && PARTNER.exec(message)) || [];
    if (role === undefined) continue;
    const [client, server] = role === 'server' ? [name, partner] : [partner, name];
    const failure = { name, uid, message };
    const pair = { namespace, state: 'failed', client, server, clientNode: null, serverNode: null, failure };
    // Both pods may have an Event. The first has the cause, and the second its result.
    if (!failed.has(keyOf(pair))) failed.set(keyOf(pair), pair);
  }
  const sound = live.filter((pair) => pair.state !== 'ending' || !failed.has(keyOf(pair)));
  return [...sound, ...[...failed.values()].slice(-MOST).reverse()];
}
