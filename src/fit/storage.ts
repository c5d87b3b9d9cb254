// Storage capacity and volume limits. kube-scheduler knows more ways to serve a claim than this does, such as a volume
// that exists already. So this check may refuse a node that would do, and is made only before an eviction.
import { selects } from '../api/selectors.js';
import type { Cluster } from '../cache/cluster.js';
import { indexOf } from '../cache/extensions.js';
import type { NodeInfo } from '../cache/node-info.js';
import type { Pod } from '../cache/pod.js';
import { Snapshot } from '../cache/snapshot.js';
import type { VolumeClaim } from '../cache/storage.js';

const capacitiesByClass = indexOf(
  ({ storageCapacities }) => storageCapacities,
  ({ storageClass }) => storageClass,
);

/** Whether Berth is sure that storage lets the pod start on the node. */
export function hasStorageFor(pod: Pod, info: NodeInfo, snapshot: Snapshot): boolean {
  const { cluster } = snapshot;
  const claims = claimsOf(pod, cluster);
  if (claims.length === 0) return true;
  const known = cluster.csiDrivers.available && cluster.csiNodes.available && cluster.storageCapacities.available;
  const isUsable = (claim: VolumeClaim): boolean => hasCapacity(claim, info, cluster) && !isTaken(claim, pod, snapshot);
  return known && claims.every(isUsable) && isWithinLimits(claims, info, cluster);
}

function claimsOf({ namespace, volumeClaims }: Pod, cluster: Cluster): VolumeClaim[] {
  return volumeClaims.flatMap((name) => cluster.volumeClaims.get(`${namespace}/${name}`) ?? []);
}

function driverOf({ volume, storageClass = '' }: VolumeClaim, cluster: Cluster): string | undefined {
  return (volume === undefined ? cluster.storageClasses.get(storageClass) : cluster.volumes.get(volume))?.driver;
}

/** Whether the claim is for one pod at a time, and another has it. */
function isTaken({ limit, namespace, name }: VolumeClaim, pod: Pod, snapshot: Snapshot): boolean {
  const uses = (other: Pod): boolean =>
    other.uid !== pod.uid && other.volumeClaims.includes(name) && !!snapshot.nodeInfoOf(other);
  return limit === 'one pod' && [...snapshot.cluster.byNamespace.get(namespace)].some(uses);
}

function hasCapacity(claim: VolumeClaim, { node }: NodeInfo, cluster: Cluster): boolean {
  if (claim.volume !== undefined || !cluster.csiDrivers.get(driverOf(claim, cluster) ?? '')?.reportsCapacity)
    return true;
  const capacities = [...capacitiesByClass(cluster).get(claim.storageClass ?? '')];
  return capacities.some(({ largest, topology }) => largest >= claim.size && selects(topology, node.labels));
}

function isWithinLimits(claims: readonly VolumeClaim[], info: NodeInfo, cluster: Cluster): boolean {
  const attached = new Set([...info.pods.values()].flatMap((other) => claimsOf(other, cluster)));
  const limits = cluster.csiNodes.get(info.name)?.volumeLimits;
  const all = [...new Set([...attached, ...claims])];
  return claims.every((claim) => {
    const driver = driverOf(claim, cluster) ?? '';
    const limit = limits?.get(driver) ?? Infinity;
    return attached.has(claim) || all.filter((each) => driverOf(each, cluster) === driver).length <= limit;
  });
}
