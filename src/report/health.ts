// What is wrong with a node, in words.
import type { Node } from '../cache/node.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause } from '../framework/report.js';

const WORDS: Readonly<Partial<Record<string, string>>> = {
  NoReadyCondition: 'its kubelet has never reported that it is Ready',
  NodeStatusNeverUpdated: 'its kubelet has never reported that it is Ready',
  NodeStatusUnknown: 'its kubelet has stopped reporting, so the state of its pods is not known',
  DiskPressure: 'it is short of disk space, so its kubelet may evict pods',
  MemoryPressure: 'it is short of memory, so its kubelet may evict pods',
  PIDPressure: 'it is short of process IDs, so its kubelet may evict pods',
  NetworkUnavailable: 'its network is not set up',
};

/** Empty for a healthy node. */
export function nodeCauses({ name, troubles }: Node): Cause[] {
  return troubles.map((trouble) =>
    cause(
      'unhealthy-node',
      `Node ${name} is unhealthy: ${WORDS[trouble] ?? 'it is not Ready'} (${trouble})`,
      `see its conditions: kubectl describe node ${name}`,
    ),
  );
}

export function causesOfNodeUnder({ nodeName = '' }: Pod, { cluster }: View): Cause[] {
  const node = cluster.nodes.get(nodeName);
  return node ? nodeCauses(node) : [];
}
