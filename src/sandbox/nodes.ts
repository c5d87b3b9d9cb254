import type { Labels, Taint } from '../api/manifest.js';
import type { KubeObject } from './client.js';

export interface NodeOptions {
  readonly name: string;
  readonly os?: 'linux' | 'windows';
  readonly cpu?: number | string;
  readonly memory?: string;
  /** Advertised as nvidia.com/gpu. */
  readonly gpus?: number;
  /** Any other capacity, such as `pods` or another vendor's device. */
  readonly resources?: Readonly<Record<string, number | string>>;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly taints?: readonly Taint[];
}

/** A Ready node. The API server takes a new node's status as it is given. */
export function nodeManifest(options: NodeOptions): KubeObject {
  const { name, os = 'linux', cpu = 8, memory = '32Gi', gpus, resources, labels, annotations, taints } = options;
  const amounts = { cpu, memory, pods: 110, ...(gpus === undefined ? {} : { 'nvidia.com/gpu': gpus }), ...resources };
  const capacity = Object.fromEntries(Object.entries(amounts).map(([key, amount]) => [key, String(amount)]));
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      name,
      annotations,
      labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': os, 'kubernetes.io/arch': 'amd64', ...labels },
    },
    spec: { taints },
    status: {
      capacity,
      allocatable: capacity,
      conditions: [readyCondition(true)],
      nodeInfo: { operatingSystem: os, architecture: 'amd64', kubeletVersion: 'simulated' },
    },
  };
}

/** As the kubelet writes it, or as the node lifecycle controller does when the kubelet has gone silent. */
export function readyCondition(ready: boolean): object {
  const now = new Date().toISOString();
  return {
    type: 'Ready',
    status: ready ? 'True' : 'Unknown',
    reason: ready ? 'KubeletReady' : 'NodeStatusUnknown',
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  };
}
