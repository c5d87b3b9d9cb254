import type { Cluster } from '../../cache/cluster.js';
import { PARTNER_FAILED } from '../../api/keys.js';
import { isAlive, type Pod } from '../../cache/pod.js';

export const PAIR_STATES = ['waiting', 'starting', 'running', 'ending'] as const;
export type PairState = (typeof PAIR_STATES)[number] | 'ended';

/** The pod that this one names, if it names this one back. */
export function partnerOf(pod: Pod, cluster: Cluster): Pod | undefined {
  const partner = cluster.pods.get(pod.records.match?.uid ?? '');
  return partner?.records.match?.uid === pod.uid ? partner : undefined;
}

export function isClient({ records, intent }: Pod): boolean {
  return (records.match ?? intent.pair)?.role === 'client';
}

export function isSound(pod: Pod): boolean {
  return isAlive(pod) && pod.restarts === 0 && !pod.conditions[PARTNER_FAILED]?.met;
}

export function pairStateOf(client: Pod, cluster: Cluster): PairState {
  const server = partnerOf(client, cluster);
  if (!isAlive(client)) return server && isAlive(server) ? 'ending' : 'ended';
  if (!client.records.match) return 'waiting';
  if (!isSound(client) || !(client.records.match.done ?? (server && isSound(server)))) return 'ending';
  return client.nodeName !== undefined ? 'running' : server?.nodeName !== undefined ? 'starting' : 'waiting';
}
