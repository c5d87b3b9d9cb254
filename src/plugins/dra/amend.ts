// Devices that DRA serves become a resource of the node and a request of the pod, so all else counts them like any other.
import { parseBoolean, PREFIX } from '../../api/keys.js';
import { addAmounts } from '../../api/quantity.js';
import { keyOf } from '../../api/refs.js';
import type { Cluster } from '../../cache/cluster.js';
import { podIndex, type Amendments } from '../../cache/extensions.js';
import { DEVICES, gpusOf, readGpus } from '../../cache/gpus.js';
import type { Node } from '../../cache/node.js';
import type { ResourceClaim } from '../../cache/objects.js';
import { byAge, isFinished, type Pod } from '../../cache/pod.js';
import { gpuConfig } from '../../config/gpu.js';
import type { Config } from '../../config/schema.js';
import { currentSlices, deviceClasses, slices, slicesByNode } from './watches.js';

/** Stands for any number of claims, where Berth cannot count them. */
const PLENTY = 10_000;
/** In the data of a pod that was amended without one of its claims or classes. */
export const UNSEEN = 'unseen-claim';

/** The driver of a class that makes a pod a GPU job. */
function gpuDriverOf(name: string, cluster: Cluster, config: Config): string | undefined {
  return gpuConfig(config).deviceClasses.includes(name) ? deviceClasses(cluster).get(name)?.driver : undefined;
}

export function claimsOf({ namespace, resourceClaims }: Pod, cluster: Cluster): (ResourceClaim | undefined)[] {
  return resourceClaims.map((name) => cluster.resourceClaims.get(`${namespace}/${name ?? ''}`));
}

function hasExtendedResource({ needs }: Pod): boolean {
  for (const name in needs.requests) if (name.includes('/')) return true;
  return false;
}

export function optsOut({ controller, labels }: Pod): boolean {
  return controller?.kind === 'DaemonSet' || parseBoolean(labels[`${PREFIX}gpu-job`] ?? '') === false;
}

/** The devices of a shared claim count for its first user, and until it has one for the oldest pod that names it. */
function isChargedFor({ users: [first], uid }: ResourceClaim, pod: Pod, cluster: Cluster): boolean {
  if (first !== undefined) return first === pod.uid;
  return [...cluster.bySharedSlot.get(uid)].every((other) => byAge(pod, other) <= 0);
}

function amendPod(pod: Pod, cluster: Cluster, config: Config): Pod {
  if (pod.resourceClaims.length === 0 && (pod.takesSlot || !hasExtendedResource(pod))) return pod;
  const gpuClasses = gpuConfig(config).deviceClasses;
  if (gpuClasses.length === 0 || isFinished(pod)) return pod;
  const requests = { ...pod.needs.requests };
  let claimsGpu = false;
  let unseen = false;
  let sharedSlot: string | undefined;
  const claims = claimsOf(pod, cluster);
  for (const claim of claims) {
    unseen ||= !claim;
    for (const alternatives of claim?.requests ?? []) {
      const drivers = alternatives.map(({ deviceClass }) => gpuDriverOf(deviceClass, cluster, config));
      unseen ||= alternatives.some(({ deviceClass }, index) => gpuClasses.includes(deviceClass) && !drivers[index]);
      claimsGpu ||= drivers.some(Boolean);
      if (claim && !claim.isPrivate && drivers.some(Boolean)) sharedSlot ??= claim.uid;
      // A claim that pods share counts once, and a request with a choice of drivers not at all.
      const [driver] = drivers;
      if (driver && drivers.every((other) => other === driver) && claim && isChargedFor(claim, pod, cluster))
        addAmounts(requests, { [driver + DEVICES]: Math.min(...alternatives.map(({ count }) => count)) });
    }
  }
  const asksByResource = gpuClasses.some((name) =>
    deviceClasses(cluster)
      .get(name)
      ?.resources.some((each) => each in requests),
  );
  const takesSlot = pod.takesSlot || ((claimsGpu || asksByResource) && !optsOut(pod));
  const isPending = pod.ours && pod.nodeName === undefined;
  const data = unseen && isPending ? { ...pod.data, [UNSEEN]: true } : pod.data;
  if (!claimsGpu) return takesSlot === pod.takesSlot && data === pod.data ? pod : { ...pod, takesSlot, data };
  // Devices that are allocated already are on one node.
  const reach = isPending ? claims.find((claim) => claim?.reach)?.reach : undefined;
  const devices = claims.map((claim) => claim?.digest).join();
  return {
    ...pod,
    takesSlot,
    sharedSlot: takesSlot ? sharedSlot : undefined,
    data,
    needs: { ...pod.needs, requests, devices, nodeAffinity: pod.needs.nodeAffinity ?? reach },
  };
}

function amendNode(node: Node, cluster: Cluster, config: Config): Node {
  const byNode = slicesByNode(cluster);
  const gpuClasses = gpuConfig(config).deviceClasses;
  if (byNode.size === 0 || gpuClasses.length === 0) return node;
  const [own, remote] = [currentSlices(byNode.get(node.name)), [...byNode.get('')]];
  const gpuDrivers = new Set(gpuClasses.map((name) => gpuDriverOf(name, cluster, config)));
  const capacity: Record<string, number> = {};
  for (const { driver, devices, shared, node: name } of [...own, ...remote])
    addAmounts(capacity, { [driver]: shared || name === undefined ? PLENTY : devices });
  const allocatable = { ...node.allocatable };
  for (const { driver, resources } of deviceClasses(cluster).values()) {
    const amount = capacity[driver];
    if (!amount) continue;
    if (gpuDrivers.has(driver)) allocatable[driver + DEVICES] = amount;
    for (const resource of resources) allocatable[resource] ||= amount;
  }
  const published = own.reduce((sum, { driver, devices }) => (gpuDrivers.has(driver) ? sum + devices : sum), 0);
  const gpus = readGpus(node.labels, Math.max(published, gpusOf(node)?.devices ?? 0), config);
  return {
    ...node,
    allocatable,
    slots: gpus?.slots ?? 0,
    data: gpus ? { ...node.data, [gpusOf.key]: gpus } : node.data,
  };
}

/** A pod's index can have one key, so one with several claims is under its namespace. */
const claimants = podIndex(({ namespace, resourceClaims: names }) =>
  names.length > 1 ? namespace : names[0] && `${namespace}/${names[0]}`,
);

export const amendments: Amendments = {
  pod: amendPod,
  node: amendNode,
  affected(change, cluster) {
    if (change.kind === 'pod') {
      const { sharedSlot, uid } = change.pod;
      if (sharedSlot === undefined) return undefined;
      const hasComeOrGone =
        change.before?.sharedSlot !== sharedSlot || !cluster.pods.get(uid) || isFinished(change.pod);
      return hasComeOrGone ? { pods: cluster.bySharedSlot.get(sharedSlot) } : undefined;
    }
    if (change.kind === 'resource-claim') {
      const { claim } = change;
      const several = [...claimants(cluster).get(claim.namespace)].filter((pod) =>
        pod.resourceClaims.includes(claim.name),
      );
      return { pods: [...claimants(cluster).get(keyOf(claim)), ...several] };
    }
    if (deviceClasses.changed(change)) {
      const pods = [...cluster.pods.values()].filter(
        (pod) => pod.resourceClaims.length > 0 || hasExtendedResource(pod),
      );
      return { pods, nodes: cluster.nodes.values() };
    }
    const slice = slices.changed(change);
    if (!slice || ![...deviceClasses(cluster).values()].some(({ driver }) => driver === slice.driver)) return undefined;
    return { nodes: slice.node === undefined ? cluster.nodes.values() : [cluster.nodes.get(slice.node) ?? []].flat() };
  },
};
