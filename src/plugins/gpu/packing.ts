// A GPU job goes where it strands the fewest GPUs. An idle GPU is stranded if its node has no slot left, or too little
// CPU or memory for it, judged by what the cluster's jobs ask for with each GPU.

import { Cluster } from '../../cache/cluster.js';
import { untilNodesChange } from '../../cache/extensions.js';
import { capacityOf, gpuNodes } from '../../cache/gpus.js';
import { NodeInfo } from '../../cache/node-info.js';
import type { Node } from '../../cache/node.js';
import { isFinished, type Pod } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';

/** What an idle GPU that is left on the node costs, beside a stranded one. It keeps whole nodes free for large jobs. */
const IDLE_COST = 0.15;
/** Of nodes that are otherwise equal, the one with fewer cores is taken. */
const CORE_COST = 1e-4;
const RESOURCES = ['cpu', 'memory'] as const;

/** What the unfinished GPU jobs ask for together. */
class Demand {
  readonly sums = { gpus: 0, cpu: 0, memory: 0 };

  add(pod: Pod, sign = 1): void {
    if (!pod.takesSlot || isFinished(pod)) return;
    this.sums.gpus += sign * pod.gpus;
    for (const name of RESOURCES) this.sums[name] += sign * (pod.needs.requests[name] ?? 0);
  }

  delete(pod: Pod): void {
    this.add(pod, -1);
  }
}

const createDemand = (): Demand => new Demand();

/** Nodes of one type differ a little in what they keep back, hence the rounding. */
function coresOf(node: Node): number {
  return Math.round((node.allocatable.cpu ?? 0) / 1000);
}

/** An empty node of each size. Undefined if any node takes several jobs, since one that is partly used is then better. */
export const emptyNodesBySize = untilNodesChange((cluster: Cluster) => {
  const nodes = [...gpuNodes(cluster)];
  if (nodes.some(({ slots }) => slots > 1)) return undefined;
  const bySize = new Map(nodes.map((node) => [`${capacityOf(node)} ${coresOf(node)}`, node]));
  return [...bySize.values()].map((node) => new NodeInfo({ ...node, taints: [] }));
});

/** Where all nodes are of one size and take one job, any free one is as good as another. */
export function needsPacking(cluster: Cluster): boolean {
  return (emptyNodesBySize(cluster, cluster)?.length ?? Infinity) > 1;
}

/** From 0 to 1. The less that the job would waste on the node, the higher. */
export function packingScore({ gpus, needs: { requests } }: Pod, view: View): (info: NodeInfo) => number {
  const { sums } = view.cluster.pods.index(createDemand);
  const [gpusPerCpu, gpusPerByte] = [sums.gpus / sums.cpu, sums.gpus / sums.memory];
  const stranded = (idle: number, cpu: number, memory: number): number =>
    Math.max(0, sums.cpu > 0 ? idle - cpu * gpusPerCpu : 0, sums.memory > 0 ? idle - memory * gpusPerByte : 0);
  return (info) => {
    const { node } = info;
    const idle = capacityOf(node) - info.gpus;
    if (idle < gpus) return 0;
    const [cpu, memory] = [info.free('cpu'), info.free('memory')];
    const left = idle - gpus;
    const isLastSlot = info.slots.size + 1 >= node.slots;
    const after = isLastSlot ? left : stranded(left, cpu - (requests.cpu ?? 0), memory - (requests.memory ?? 0));
    const before = node.slots > 1 ? stranded(idle, cpu, memory) : 0;
    // Adding the job's own GPUs keeps the cost above zero, since a job can use at most so many stranded ones.
    return 1 / (1 + Math.max(0, gpus + after - before + left * IDLE_COST + coresOf(node) * CORE_COST));
  };
}
