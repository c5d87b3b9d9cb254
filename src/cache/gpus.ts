// Which pods are GPU jobs, and which nodes are GPU nodes with how many slots.
import { parseBoolean, PREFIX, type Keys } from '../api/keys.js';
import type { Labels } from '../api/manifest.js';
import type { Amounts } from '../api/quantity.js';
import { gpuConfig } from '../config/gpu.js';
import type { Config } from '../config/schema.js';
import type { Cluster } from './cluster.js';
import { nodeData, nodeIndex, type PodSource } from './extensions.js';
import type { Node } from './node.js';
import type { Pod } from './pod.js';

export const KEYS: Keys = {
  /** `"true"` or `"false"`: whether the pod is a GPU job, whatever it requests. A DaemonSet's pod never is one. */
  'gpu-job': { place: 'label', anyScheduler: true },
  /**
   * `"true"` or `"false"`: whether the node is a GPU node. Without it, a node is one if it advertises one of
   * `gpu.resources`, publishes a GPU through DRA, or has the label `nvidia.com/gpu.present=true`.
   */
  'gpu-node': { place: 'node label' },
  /**
   * How many GPU jobs the node runs at once, in place of `gpu.defaultSlots`. `auto` is as many as it advertises GPUs,
   * and at least one. Lowering it ends no job, and `0` closes the node to new ones.
   */
  'gpu-slots': { place: 'node label' },
};

const patterns = new WeakMap<Config, RegExp>();

/** Only an extended resource, whose name has a domain, can be a device, whatever the wildcard. */
export function isDevice(resource: string, config: Config): boolean {
  let pattern = patterns.get(config);
  if (!pattern) {
    const sources = gpuConfig(config).resources.map((name) => name.replaceAll('.', '\\.').replaceAll('*', '.*'));
    patterns.set(config, (pattern = new RegExp(`^(?=.*/)(?:${sources.join('|')})$`)));
  }
  return pattern.test(resource);
}

/** After the name of a DRA driver, this makes the name of a resource that nothing else can have. */
export const DEVICES = ' devices';

/** Those of device plugins, and those that DRA serves. */
export function countGpus(amounts: Amounts, config: Config): number {
  let sum = 0;
  for (const name in amounts) if (name.endsWith(DEVICES) || isDevice(name, config)) sum += amounts[name] ?? 0;
  return sum;
}

function parseSlots(text: string): number | 'auto' | undefined {
  return text.toLowerCase() === 'auto' ? 'auto' : /^\d+$/.test(text) ? Number(text) : undefined;
}

/** Undefined for a node without a GPU. A GPU node may advertise no device. */
export function readGpus(
  labels: Labels,
  devices: number,
  config: Config,
  problems: string[] = [],
): { devices: number; slots: number } | undefined {
  const read = <T>(name: string, parse: (text: string) => T | undefined, expected: string): T | undefined => {
    const text = labels[PREFIX + name];
    const value = text === undefined ? undefined : parse(text);
    if (text !== undefined && value === undefined)
      problems.push(`the label ${PREFIX}${name} is "${text}"; set it to ${expected}`);
    return value;
  };
  const present =
    read('gpu-node', parseBoolean, '"true" or "false"') ?? (devices > 0 || labels['nvidia.com/gpu.present'] === 'true');
  const slots = read('gpu-slots', parseSlots, 'a whole number or auto') ?? gpuConfig(config).defaultSlots;
  return present ? { devices, slots: slots === 'auto' ? Math.max(devices, 1) : slots } : undefined;
}

export const gpusOf = nodeData('gpu', ({ raw, allocatable, config, problems }) =>
  readGpus(raw.metadata.labels ?? {}, countGpus(allocatable, config), config, problems),
);

const index = nodeIndex((node) => gpusOf(node) && '');

export function gpuNodes(cluster: Cluster): ReadonlySet<Node> {
  return index(cluster).get('');
}

/** An autoscaler skips gated pods, so this is how many nodes it can add in one round. */
const VISIBLE_WAITERS = 100;

/** How many entries at the head of the queue have their gate lifted before a slot is free. */
export function lookaheadOf(config: Config): number {
  const { queueLookahead, autoscale } = gpuConfig(config);
  return Math.max(queueLookahead, autoscale ? VISIBLE_WAITERS : 0);
}

/** A pod with these labels takes no slot, whatever it requests. */
export const NO_SLOT: Labels = { [`${PREFIX}gpu-job`]: 'false' };

export function isGpuJob({ raw, keys, needs, config }: PodSource): boolean {
  const stated = keys.read('gpu-job', parseBoolean, '"true" or "false"');
  const isDaemon = raw.metadata.ownerReferences?.some(({ controller, kind }) => controller && kind === 'DaemonSet');
  return !isDaemon && (stated ?? countGpus(needs.requests, config) > 0);
}

/** A job that asks for no GPU counts as one. A GPU that pods share is in the requests of only one of them. */
export function gpusOfJob(
  { takesSlot, sharedSlot, needs }: Pick<Pod, 'takesSlot' | 'sharedSlot' | 'needs'>,
  config: Config,
): number {
  return takesSlot ? Math.max(countGpus(needs.requests, config), Number(!sharedSlot)) : 0;
}

/** The GPUs that jobs can use on the node. One that advertises none has one for each slot. */
export function capacityOf(node: Node): number {
  return node.slots > 0 ? gpusOf(node)?.devices || node.slots : 0;
}
