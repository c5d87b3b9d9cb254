import { byAge, hasOtherGate, isWaiting, type Pod } from '../../cache/pod.js';
import { missingClaim } from '../../fit/volumes.js';
import { act, warn, type Action, type Mark } from '../../framework/actions.js';
import type { Reconciler, View } from '../../framework/plugin.js';
import { PEER_NAME } from '../../lifecycle/workloads.js';
import { byPairKey, byPartner, formOf, matchOf, matchRecord, pairKeyOf, type Role } from './keys.js';

export function matchTo(pod: Pod, role: Role, { uid, name }: { uid: string; name: string }): Mark {
  return { kind: 'mark', target: pod, annotations: { ...matchRecord.write({ uid, name, role }), [PEER_NAME]: name } };
}

export function unmatch(pod: Pod): Mark {
  return { kind: 'mark', target: pod, annotations: { ...matchRecord.erase(), [PEER_NAME]: null } };
}

/** Matches labelled clients and servers, oldest first. The server is marked first, and that mark decides. */
export const matching: Reconciler = {
  name: 'matching',
  keys: (change) => (change.kind === 'pod' ? [pairKeyOf(change.pod) ?? []].flat() : []),
  reconcile(key, view) {
    // A match is for life, so a pod that cannot start as it is gets only a partner that nobody else wants.
    const single = [...byPairKey(view.cluster).get(key)]
      .filter((pod) => !matchOf(pod) && pod.problems.length === 0)
      .map((pod) => ({ pod, stuck: Number(isStuck(pod, view)) }))
      .sort((a, b) => a.stuck - b.stuck || byAge(a.pod, b.pod))
      .map(({ pod }) => pod);
    const inRole = (role: Role): Pod[] => single.filter((pod) => formOf(pod)?.role === role);
    return act(...pairOff(key, inRole('client'), inRole('server'), view));
  },
};

function isStuck(pod: Pod, { cluster }: View): boolean {
  return hasOtherGate(pod) || pod.needs.contradiction !== undefined || missingClaim(pod, cluster) !== undefined;
}

/** A pod that the API server does not let Berth write to is passed over, and the others go on. */
function pairOff(key: string, clients: readonly Pod[], servers: readonly Pod[], view: View): Action[] {
  const promisedTo = ({ uid }: Pod): Pod | undefined =>
    [...byPartner(view.cluster).get(uid)].find(
      (pod) => isWaiting(pod) && pairKeyOf(pod) === key && matchOf(pod)?.role === 'server',
    );
  const index = clients.findIndex((each) => servers.length > 0 || promisedTo(each));
  const client = clients[index];
  const promised = client && promisedTo(client);
  const server = promised ?? servers[0];
  if (!client || !server) return [];
  const next = (nextClient: number, nextServer: number): Action[] =>
    pairOff(key, clients.slice(index + nextClient), servers.slice(nextServer), view);
  const passOver = (pod: Pod, words: string): Action =>
    warn(pod, 'CannotMatch', `Berth cannot record a partner on this pod: ${words}`);
  const markClient: Mark = {
    ...matchTo(client, 'client', server),
    done: () => next(1, promised ? 0 : 1),
    refused: (words) => [passOver(client, words), ...(promised ? [unmatch(promised)] : []), ...next(1, 0)],
  };
  if (promised) return [markClient];
  const markServer: Mark = {
    ...matchTo(server, 'server', client),
    done: () => [{ ...markClient, refused: () => next(1, 1) }],
    refused: (words) => [passOver(server, words), ...next(0, 1)],
  };
  return [{ ...markClient, dryRun: true, done: () => [markServer] }];
}
