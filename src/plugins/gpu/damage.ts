// A claim that cannot be read closes its node, and only a person can open it again.
import type { Cluster } from '../../cache/cluster.js';
import { damageOf, type Claim } from '../../cache/objects.js';
import { act, NOTHING, warn } from '../../framework/actions.js';
import type { Reconciler } from '../../framework/plugin.js';

export function damaged({ claims }: Cluster): Claim[] {
  return [...claims.values()].filter(({ holders }) => !holders);
}

/** A claim that has lost all its annotations still has its name. */
export function describeDamage(claim: Claim, cluster: Cluster): { node: string; message: string } {
  const [named] = cluster.nodesByClaim.get(claim.name);
  const node = named?.name ?? claim.node;
  return { node, message: damageOf(node || 'unknown', claim) };
}

export const damagedClaims: Reconciler = {
  name: 'damaged-claims',
  keys: (change) => (change.kind === 'claim' && !change.claim.holders ? [change.claim.uid] : []),
  reconcile(uid, { cluster }) {
    const claim = damaged(cluster).find((each) => each.uid === uid);
    if (!claim) return NOTHING;
    const { node: name, message } = describeDamage(claim, cluster);
    const node = cluster.nodes.get(name);
    return act(warn(node ? { kind: 'Node', namespace: '', name, uid: node.uid } : claim, 'DamagedClaim', message));
  },
};
