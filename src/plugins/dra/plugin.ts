import type { Cluster } from '../../cache/cluster.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import { NOWHERE } from '../../cache/snapshot.js';
import { missingClaim } from '../../fit/volumes.js';
import type { Filter, Plugin, View } from '../../framework/plugin.js';
import { draAdmission } from './admission.js';
import { hasDevicesFor } from './allocation.js';
import { amendments, claimsOf, UNSEEN } from './amend.js';
import { deviceClasses, slices } from './watches.js';

function usesDevices({ resourceClaims, needs }: Pod, cluster: Cluster): boolean {
  const isAskedFor = (resource: string): boolean => resource in needs.requests;
  return (
    resourceClaims.length > 0 ||
    [...deviceClasses(cluster).values()].some(({ resources }) => resources.some(isAskedFor))
  );
}

/** The node of the pods that share a GPU with this one. It is none while they all terminate, so that their slot comes free. */
function homeOf(pod: Pod, view: View): string | undefined {
  const sharers = [...view.cluster.bySharedSlot.get(pod.sharedSlot ?? '')];
  const placed = sharers.filter((other) => other.uid !== pod.uid && view.nodeInfoOf(other));
  const alive = placed.find(isAlive);
  return alive ? view.nodeOf(alive) : placed.length > 0 ? NOWHERE : undefined;
}

/** kube-scheduler finds the devices. Berth adds only that the pods which share a GPU go to one node. */
function withDevices(pod: Pod, view: View): Filter {
  const { cluster } = view;
  const claims = claimsOf(pod, cluster);
  const filter: Filter = {
    kind: 'nodes',
    reason: 'its devices',
    routine: true,
    key: claims.map((claim) => claim?.digest).join(),
    allows: () => true,
    isSure: (info) => hasDevicesFor(pod, info, cluster),
  };
  const { sharedSlot: id = '' } = pod;
  const isOnAnyNode = claims.some((claim) => claim?.uid === id && claim.allocated.length > 0 && !claim.reach);
  if (cluster.bySharedSlot.get(id).size < 2 || isOnAnyNode) return filter;
  const home = homeOf(pod, view);
  return {
    ...filter,
    key: `${id} ${home ?? '*'} ${filter.key ?? ''}`,
    allows: ({ name }) => name === (home ?? name),
    topology: { id, domainOf: ({ name }) => name, nodesIn: (name) => [{ name }] },
    isStillValid: (now) => homeOf(pod, now) === home,
  };
}

/** GPUs that are published and claimed through Dynamic Resource Allocation count like any other. */
export const draPlugin: Plugin = {
  name: 'gpu-dra',
  inputs: { watches: [deviceClasses, slices], amendments },
  admission: draAdmission,

  preFilter(pod, view) {
    const { cluster } = view;
    if (!cluster.resourceClaims.available || !deviceClasses(cluster).available) return undefined;
    // Until Berth has seen its claims, it cannot tell whether the pod is a GPU job.
    if (pod.data[UNSEEN]) {
      const reason = missingClaim(pod, cluster) ?? 'waiting for the DeviceClass that its ResourceClaim names';
      return { kind: 'wait', reason, brief: true };
    }
    return usesDevices(pod, cluster) ? withDevices(pod, view) : undefined;
  },

  report: {
    reads: ({ resourceClaims }) =>
      resourceClaims.length > 0 ? ['ResourceClaim', 'ResourceClaimTemplate', 'ResourceSlice', 'DeviceClass'] : [],
  },
};
