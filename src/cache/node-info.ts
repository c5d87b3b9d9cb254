import { addAmounts } from '../api/quantity.js';
import type { Node } from './node.js';
import { slotKeyOf, type Pod } from './pod.js';

/** A node with the pods that are on it or are assumed there. */
export class NodeInfo {
  readonly pods: Map<string, Pod>;
  readonly used: Record<string, number>;
  /** For each slot that is taken, how many pods are in it. The keys are those of `slotKeyOf`. */
  readonly slots: Map<string, number>;
  /** What its GPU jobs count as together. */
  gpus: number;
  /** How many of the pods are not bound yet. kube-scheduler may not know of those. */
  assumed: number;
  /** The shares of its CPU, memory and pod count that are in use, added up. Each call ranks hundreds of nodes by it. */
  load: number;

  constructor(
    public node: Node,
    from?: NodeInfo,
  ) {
    this.pods = new Map(from?.pods);
    this.used = { ...from?.used };
    this.slots = new Map(from?.slots);
    this.gpus = from?.gpus ?? 0;
    this.assumed = from?.assumed ?? 0;
    this.load = this.measureLoad();
  }

  get name(): string {
    return this.node.name;
  }

  setNode(node: Node): void {
    this.node = node;
    this.load = this.measureLoad();
  }

  add(pod: Pod): void {
    this.remove(pod.uid);
    this.pods.set(pod.uid, pod);
    addAmounts(this.used, pod.needs.requests);
    this.countSlot(pod, 1);
    if (pod.nodeName === undefined) this.assumed++;
    this.load = this.measureLoad();
  }

  remove(uid: string): void {
    const pod = this.pods.get(uid);
    if (!pod) return;
    this.pods.delete(uid);
    addAmounts(this.used, pod.needs.requests, -1);
    this.countSlot(pod, -1);
    if (pod.nodeName === undefined) this.assumed--;
    this.load = this.measureLoad();
  }

  slotHolders(): Pod[] {
    return [...this.pods.values()].filter(({ takesSlot }) => takesSlot);
  }

  free(resource: string): number {
    return (this.node.allocatable[resource] ?? 0) - (this.used[resource] ?? 0);
  }

  private countSlot(pod: Pod, change: number): void {
    if (!pod.takesSlot) return;
    this.gpus += change * pod.gpus;
    const key = slotKeyOf(pod);
    const pods = (this.slots.get(key) ?? 0) + change;
    if (pods > 0) this.slots.set(key, pods);
    else this.slots.delete(key);
  }

  private measureLoad(): number {
    const { cpu, memory, pods } = this.node.allocatable;
    return (this.used.cpu ?? 0) / (cpu || 1) + (this.used.memory ?? 0) / (memory || 1) + this.pods.size / (pods || 1);
  }
}
