import type { Cluster } from '../../cache/cluster.js';
import { podIndex } from '../../cache/extensions.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import { formOf, matchOf, pairOf, PARTNER_FAILED } from './keys.js';

export const PAIR_STATES = ['waiting', 'starting', 'running', 'ending'] as const;
export type PairState = (typeof PAIR_STATES)[number] | 'ended';

/** The pods of pairs, under their roles. */
export const byRole = podIndex((pod) => pairOf(pod) && (isClient(pod) ? 'client' : 'server'));

/** The pod that this one names, if it names this one back. */
export function partnerOf(pod: Pod, cluster: Cluster): Pod | undefined {
  const match = matchOf(pod);
  const partner = match && cluster.pods.get(match.uid);
  return matchOf(partner)?.uid === pod.uid ? partner : undefined;
}

export function isClient(pod: Pod): boolean {
  return (matchOf(pod) ?? formOf(pod))?.role === 'client';
}

/** Its work is done, although a helper container may keep the pod running. */
export function hasSucceeded(pod: Pod): boolean {
  return pairOf(pod)?.end?.kind === 'succeeded' && !isFailedByBerth(pod);
}

export function isFailedByBerth(pod: Pod | undefined): boolean {
  return pod?.conditions[PARTNER_FAILED]?.met ?? false;
}

/** The pair is not over for this pod. */
export function isActive(pod: Pod): boolean {
  return isAlive(pod) && !hasSucceeded(pod);
}

export function isSound(pod: Pod): boolean {
  return isAlive(pod) && !pairOf(pod)?.end && !isFailedByBerth(pod);
}

export function pairStateOf(client: Pod, cluster: Cluster): PairState {
  const [server, match] = [partnerOf(client, cluster), matchOf(client)];
  if (!isActive(client)) return server && isAlive(server) ? 'ending' : 'ended';
  if (!match) return 'waiting';
  if (!isSound(client) || !(match.done ?? (server && isSound(server)))) return 'ending';
  return client.nodeName !== undefined ? 'running' : server?.nodeName !== undefined ? 'starting' : 'waiting';
}
