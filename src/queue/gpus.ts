// Which pods are GPU jobs, and which nodes are GPU nodes with how many slots.
import { parseBoolean, PREFIX, type Keys } from '../api/keys.js';
import type { Labels } from '../api/manifest.js';
import type { Amounts } from '../api/quantity.js';
import type { Cluster } from '../cache/cluster.js';
import { nodeData, nodeIndex, type Slots } from '../cache/extensions.js';
import type { Needs } from '../cache/needs.js';
import type { Node } from '../cache/node.js';
import type { Config } from '../config/schema.js';
import { gpuConfig } from './config.js';
import { termsOf } from './terms.js';

export const KEYS: Keys = {
  'gpu-job': { place: 'label', anyScheduler: true },
  'gpu-node': { place: 'node label' },
  'gpu-slots': { place: 'node label' },
};

const patterns = new WeakMap<Config, RegExp>();

/** Only an extended resource, whose name has a domain, can be a device, whatever the wildcard. */
function isDevice(resource: string, config: Config): boolean {
  let pattern = patterns.get(config);
  if (!pattern) {
    const sources = gpuConfig(config).resources.map((name) => name.replaceAll('.', '\\.').replaceAll('*', '.*'));
    patterns.set(config, (pattern = new RegExp(`^(?=.*/)(?:${sources.join('|')})$`)));
  }
  return pattern.test(resource);
}

export function countGpus(amounts: Amounts, config: Config): number {
  return Object.entries(amounts).reduce((sum, [name, amount]) => (isDevice(name, config) ? sum + amount : sum), 0);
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

export const gpuSlots: Slots = {
  id: 'gpu',
  noun: 'GPU',
  takes({ raw, keys, needs, config }) {
    const stated = keys.read('gpu-job', parseBoolean, '"true" or "false"');
    const isDaemon = raw.metadata.ownerReferences?.some(({ controller, kind }) => controller && kind === 'DaemonSet');
    return !isDaemon && (stated ?? countGpus(needs.requests, config) > 0);
  },
  optOut: { [`${PREFIX}gpu-job`]: 'false' },
  isResource: isDevice,
  count: (node) => gpusOf(node)?.slots ?? 0,
  capOf: (namespace, cluster) => termsOf(namespace, cluster).cap,
  gpuCapOf: (namespace, cluster) => termsOf(namespace, cluster).gpuCap,
  gpusAskedBy: ({ needs }, config) => countGpus(needs.requests, config) + countClaimed(needs),
  lookahead: (config) => Math.max(gpuConfig(config).queueLookahead, gpuConfig(config).autoscale ? VISIBLE_WAITERS : 0),
};

/** After the name of a DRA driver, this makes the name of a resource that nothing else can have. */
export const DEVICES = ' devices';

/** The GPUs that a pod has through its ResourceClaims. */
export function countClaimed({ requests }: Needs): number {
  return Object.entries(requests).reduce((sum, [name, amount]) => (name.endsWith(DEVICES) ? sum + amount : sum), 0);
}
