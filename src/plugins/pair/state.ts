import type { Cluster } from '../../cache/cluster.js';
import { podIndex } from '../../cache/extensions.js';
import { byAge, isAlive, isWaiting, type Pod } from '../../cache/pod.js';
import { byPartner, formOf, isShared, matchOf, pairOf, PARTNER_FAILED } from './keys.js';

export const PAIR_STATES = ['waiting', 'starting', 'running', 'ending'] as const;
export type PairState = (typeof PAIR_STATES)[number] | 'ended';

/** The pods of pairs, under their roles. */
export const byRole = podIndex((pod) => pairOf(pod) && (isClient(pod) ? 'client' : 'server'));

/**
 * The pod that this one names, if it answers to this one. The partner of a shared server is the waiting client that it
 * starts with: the one that it was made for, or else the oldest.
 */
export function partnerOf(pod: Pod, cluster: Cluster): Pod | undefined {
  if (isSharedServer(pod)) {
    const waiting = clientsOf(pod, cluster).filter(isWaiting);
    return waiting.find(({ uid }) => uid === pod.controller?.uid) ?? waiting.sort(byAge)[0];
  }
  const match = matchOf(pod);
  const partner = match && cluster.pods.get(match.uid);
  return partner && answersTo(partner, pod) ? partner : undefined;
}

/** For a pod whose match names `partner`. */
export function answersTo(partner: Pod, pod: Pod): boolean {
  return isSharedServer(partner) ? partner.namespace === pod.namespace : matchOf(partner)?.uid === pod.uid;
}

export function isSharedServer(pod: Pod): boolean {
  return isShared(pod) && !isClient(pod);
}

/** The pods that were given this server, also those that have ended. */
export function clientsOf(server: Pod, cluster: Cluster): Pod[] {
  return [...byPartner(cluster).get(server.uid)].filter((client) => answersTo(server, client));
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

/** Its phase is about to be Failed, with no help from Berth. */
export function failsByItself(pod: Pod): boolean {
  const { windingDown = false, end } = pairOf(pod) ?? {};
  return windingDown && end?.kind === 'failed';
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
  if (!isActive(client)) return server && isAlive(server) && !isShared(server) ? 'ending' : 'ended';
  if (!match) return 'waiting';
  if (!isSound(client) || !(match.done ?? (server && isSound(server)))) return 'ending';
  return client.nodeName !== undefined ? 'running' : server?.nodeName !== undefined ? 'starting' : 'waiting';
}
