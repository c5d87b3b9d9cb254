// Whether kube-scheduler is sure to find devices for a pod on a node. It knows more ways to serve a claim than this
// does, so the check may refuse a node that would do, and is made only before an eviction.
import type { RawDevice } from '../../api/manifest.js';
import { selectsNode } from '../../api/selectors.js';
import type { Cluster } from '../../cache/cluster.js';
import { indexOf } from '../../cache/extensions.js';
import type { NodeInfo } from '../../cache/node-info.js';
import type { DeviceRequest, ResourceClaim } from '../../cache/objects.js';
import { isFinished, type Pod } from '../../cache/pod.js';
import { claimsOf } from './amend.js';
import { meetsSelectors } from './selectors.js';
import { currentSlices, deviceClasses, slicesByNode } from './watches.js';

/** More evaluations of selectors than this for one node would hold up other pods. */
const MOST_EVALUATIONS = 2000;

/** The claims that have been given devices, by the pool of the first. A claim's local devices are all on one node. */
const claimsByPool = indexOf(
  ({ resourceClaims }) => resourceClaims,
  ({ allocated: [first] }) => first?.slice(0, first.lastIndexOf('/')),
);

interface Device {
  readonly id: string;
  readonly driver: string;
  readonly pool: string;
  readonly raw: RawDevice;
}

/** The devices of one node, as they would be with only the pods that a what-if leaves there. */
class Allocator {
  private readonly devices: readonly Device[];
  private readonly taken: Set<string>;
  private evaluations = 0;

  constructor(
    private readonly info: NodeInfo,
    private readonly cluster: Cluster,
  ) {
    const slices = currentSlices(slicesByNode(cluster).get(info.name));
    this.devices = slices.flatMap(({ driver, pool, deviceText }) =>
      (JSON.parse(deviceText) as RawDevice[]).map((raw) => ({ id: `${pool}/${raw.name}`, driver, pool, raw })),
    );
    const claims = slices.flatMap(({ pool }) => [...claimsByPool(cluster).get(pool)]);
    this.taken = new Set(claims.filter((claim) => this.staysAllocated(claim)).flatMap(({ allocated }) => allocated));
  }

  /** Takes devices for the pod. False if there may be none. */
  serve(pod: Pod): boolean {
    const serves = (claim: ResourceClaim | undefined): boolean => {
      if (!claim) return false;
      if (this.staysAllocated(claim)) return selectsNode(claim.reach, this.info.node);
      return (
        !claim.isIntricate &&
        claim.requests.every((choices) => choices.length === 0 || choices.some((each) => this.take(each)))
      );
    };
    return claimsOf(pod, this.cluster).every(serves) && this.extendedRequestsOf(pod).every((each) => this.take(each));
  }

  /** Whether a pod that stays uses the claim. Otherwise Kubernetes takes its devices back. */
  private staysAllocated({ users }: ResourceClaim): boolean {
    return users.some((uid) => {
      const user = this.cluster.pods.get(uid);
      const hasLeft = user?.nodeName === this.info.name && !this.info.pods.has(uid);
      return user !== undefined && !isFinished(user) && !hasLeft;
    });
  }

  /** The extended resources of the pod that this node serves through a device class. */
  private extendedRequestsOf({ needs }: Pod): DeviceRequest[] {
    return [...deviceClasses(this.cluster).values()].flatMap(({ name, driver, resources }) => {
      const count = resources.reduce((sum, resource) => sum + (needs.requests[resource] ?? 0), 0);
      const isServed = count > 0 && this.devices.some((device) => device.driver === driver);
      return isServed ? { deviceClass: name, count, all: false, selectors: [] } : [];
    });
  }

  private take(request: DeviceRequest): boolean {
    const ofClass = deviceClasses(this.cluster).get(request.deviceClass)?.selectors;
    const selectors = [...(ofClass ?? []), ...request.selectors];
    this.evaluations += selectors.length * this.devices.length;
    if (!ofClass || this.evaluations > MOST_EVALUATIONS) return false;
    const verdicts = this.devices.map(({ driver, raw }) => meetsSelectors(selectors, driver, raw));
    // kube-scheduler gives the node up if a selector fails on any device.
    if (verdicts.includes(undefined)) return false;
    const matching = this.devices.filter((_, index) => verdicts[index]);
    let left = request.all ? Math.max(1, matching.length) : request.count;
    for (const device of matching) {
      if (left === 0 || !this.isFree(device)) continue;
      this.taken.add(device.id);
      left--;
    }
    return left === 0;
  }

  /** Berth does not add up the counters of partitions, so it is sure of one only while its whole pool is free. */
  private isFree({ id, pool, raw }: Device): boolean {
    if (this.taken.has(id) || raw.taints?.length) return false;
    return (
      !raw.consumesCounters?.length || !this.devices.some((other) => other.pool === pool && this.taken.has(other.id))
    );
  }
}

/** The pods that are only planned for the node have no devices yet, so they are served first. */
export function hasDevicesFor(pod: Pod, info: NodeInfo, cluster: Cluster): boolean {
  const allocator = new Allocator(info, cluster);
  const planned = [...info.pods.values()].filter((other) => other.nodeName !== info.name);
  const isServed = ({ sharedSlot }: Pod, index: number, all: readonly Pod[]): boolean =>
    sharedSlot !== undefined && all.findIndex((other) => other.sharedSlot === sharedSlot) < index;
  return [...planned, pod].every((each, index, all) => isServed(each, index, all) || allocator.serve(each));
}
