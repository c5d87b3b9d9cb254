import { selectsNode } from '../api/selectors.js';
import type { Cluster } from '../cache/cluster.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Node } from '../cache/node.js';
import { isWaiting, type Pod } from '../cache/pod.js';
import type { Snapshot } from '../cache/snapshot.js';
import { MISFITS, type Misfit } from './misfits.js';

export function hasUnboundVolume(pod: Pod, cluster: Cluster): boolean {
  return pod.volumeClaims.some((name) => cluster.volumeClaims.get(`${pod.namespace}/${name}`)?.volume === undefined);
}

/** A claim of the pod's that keeps kube-scheduler from trying any node for it, if there is one. */
export function missingClaim(pod: Pod, { volumeClaims, resourceClaims }: Cluster): string | undefined {
  const fault = (kind: string, name: string, claim: { readonly deleting: boolean } | undefined): string | undefined =>
    claim?.deleting === false
      ? undefined
      : `the ${kind} ${name} ${claim ? 'is being deleted' : `does not exist in namespace ${pod.namespace}; create it`}`;
  for (const name of pod.volumeClaims) {
    const found = fault('PersistentVolumeClaim', name, volumeClaims.get(`${pod.namespace}/${name}`));
    if (found !== undefined) return found;
  }
  for (const name of isWaiting(pod) ? pod.resourceClaims : []) {
    if (name === undefined) return 'its ResourceClaim has not been made; check that its ResourceClaimTemplate exists';
    const found = fault('ResourceClaim', name, resourceClaims.get(`${pod.namespace}/${name}`));
    if (found !== undefined && resourceClaims.available) return found;
  }
  return undefined;
}

export function volumeCheck(pod: Pod, { cluster }: Snapshot): (info: NodeInfo) => Misfit | undefined {
  if (pod.volumeClaims.length === 0) return () => undefined;
  const checks = pod.volumeClaims.map((name): ((node: Node) => boolean) => {
    // A replacement gets a new ephemeral volume, but Berth cannot tell where, so the old one's reach stands in.
    const claim = cluster.volumeClaims.get(`${pod.namespace}/${name}`);
    if (claim?.volume !== undefined) {
      const volume = cluster.volumes.get(claim.volume);
      return (node) => volume !== undefined && selectsNode(volume.reach, node);
    }
    const storageClass = cluster.storageClasses.get(claim?.storageClass ?? '');
    if (!claim || !storageClass?.waitsForPod) return () => false;
    return (node) => (claim.selectedNode ?? node.name) === node.name && selectsNode(storageClass.reach, node);
  });
  return ({ node }) => (checks.every((check) => check(node)) ? undefined : MISFITS.volume);
}
