import { pairKeyOf } from '../../cache/cluster.js';
import type { Role } from '../../cache/intent.js';
import { PEER_NAME } from '../../api/keys.js';
import { byAge, isWaiting, problemsOf, type Pod } from '../../cache/pod.js';
import { record } from '../../api/records.js';
import { act, type Mark } from '../../framework/actions.js';
import type { Reconciler } from '../../framework/plugin.js';

export function matchTo(pod: Pod, role: Role, { uid, name }: { uid: string; name: string }): Mark {
  return { kind: 'mark', target: pod, annotations: { ...record('match', { uid, name, role }), [PEER_NAME]: name } };
}

/** Matches labelled clients and servers, oldest first. The server is marked first, and that mark decides. */
export const matching: Reconciler = {
  name: 'matching',
  keys: (change) => (change.kind === 'pod' ? [pairKeyOf(change.pod) ?? []].flat() : []),
  reconcile(key, { cluster }) {
    const single = [...cluster.byPair.get(key)]
      .filter((pod) => !pod.records.match && problemsOf(pod).length === 0)
      .sort(byAge);
    const servers = single.filter(({ intent }) => intent.pair?.role === 'server');
    const marks: Mark[] = [];
    for (const client of single.filter(({ intent }) => intent.pair?.role === 'client')) {
      const promised = [...cluster.byPartner.get(client.uid)].find(
        (pod) => isWaiting(pod) && pairKeyOf(pod) === key && pod.records.match?.role === 'server',
      );
      const server = promised ?? servers.shift();
      if (!server) continue;
      if (!promised) marks.push(matchTo(server, 'server', client));
      marks.push(matchTo(client, 'client', server));
    }
    return act(...marks);
  },
};
