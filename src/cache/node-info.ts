import type { Node } from './node.js';
import type { Pod } from './pod.js';
import { addAmounts } from '../api/quantity.js';

/** A node with the pods that are on it or are promised to it. */
export class Site {
  readonly pods: Map<string, Pod>;
  readonly used: Record<string, number>;
  /** UIDs of the GPU jobs among the pods. */
  readonly gpuJobs: Set<string>;
  /** How many of the pods are not bound yet. kube-scheduler may not know of those. */
  promised: number;

  constructor(
    public node: Node,
    from?: Site,
  ) {
    this.pods = new Map(from?.pods);
    this.used = { ...from?.used };
    this.gpuJobs = new Set(from?.gpuJobs);
    this.promised = from?.promised ?? 0;
  }

  get name(): string {
    return this.node.name;
  }

  add(pod: Pod): void {
    this.remove(pod.uid);
    this.pods.set(pod.uid, pod);
    addAmounts(this.used, pod.needs.requests);
    if (pod.gpuJob) this.gpuJobs.add(pod.uid);
    if (pod.nodeName === undefined) this.promised++;
  }

  remove(uid: string): void {
    const pod = this.pods.get(uid);
    if (!pod) return;
    this.pods.delete(uid);
    addAmounts(this.used, pod.needs.requests, -1);
    this.gpuJobs.delete(uid);
    if (pod.nodeName === undefined) this.promised--;
  }

  free(resource: string): number {
    return (this.node.allocatable[resource] ?? 0) - (this.used[resource] ?? 0);
  }
}
