import { affinityCheck, avoided, objectors, type Counts } from './affinity.js';
import type { Cluster } from '../cache/cluster.js';
import { nodeMisfit } from './node-fit.js';
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { Seating } from '../cache/snapshot.js';
import { selectsNode } from '../api/selectors.js';
import type { Site } from '../cache/node-info.js';
import { spreadCheck } from './spread.js';

/** Why kube-scheduler's own filters would refuse the node, or undefined if they would not. */
export type Misfit = (site: Site) => string | undefined;

/** Does the work that depends on the pod once, and returns a cheap check. The pod must have no seat. */
export function misfitOf(pod: Pod, seating: Seating, counts?: Counts): Misfit {
  const lasting = lastingMisfitOf(pod, seating, counts);
  const reachesVolumes = volumeCheck(pod, seating.cluster);
  const spreads = spreadCheck(pod, seating);
  return (site) =>
    lasting(site) ??
    (!reachesVolumes(site.node) ? 'volume out of reach' : !spreads(site.node) ? 'topology spread not met' : undefined);
}

/** The part that must still hold when a held bind ends. Volumes are pinned by then, and spread is only ever momentary. */
export function lastingMisfitOf(pod: Pod, seating: Seating, counts?: Counts): Misfit {
  const attracted = affinityCheck(pod, seating, counts);
  const avoids = avoided(pod, seating, counts);
  const objecting = objectors(pod, seating, counts);
  return (site) => {
    const misfit = nodeMisfit(pod.needs, site);
    if (misfit !== undefined) return misfit;
    if (!attracted(site.node)) return 'pod affinity not met';
    if (avoids(site.node).length > 0) return 'pod anti-affinity not met';
    return objecting(site.node).length > 0 ? "another pod's anti-affinity not met" : undefined;
  };
}

export function hasUnboundVolume(pod: Pod, cluster: Cluster): boolean {
  return pod.volumeClaims.some((name) => cluster.volumeClaims.get(`${pod.namespace}/${name}`)?.volume === undefined);
}

function volumeCheck(pod: Pod, cluster: Cluster): (node: Node) => boolean {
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
  return (node) => checks.every((check) => check(node));
}
