import { z } from 'zod';
import { DAY_MS, formatDuration, parseLongDuration } from '../api/duration.js';
import { count, duration, flag } from './fields.js';
import { configSection } from './schema.js';

const resource = z
  .string({ error: 'expected a resource name with a domain, such as nvidia.com/gpu or nvidia.com/mig-*' })
  .regex(/^[\w.*-]+\/[\w.*-]+$|^\*$/);

const RESOURCES = [
  'nvidia.com/gpu',
  'nvidia.com/gpu.shared',
  'nvidia.com/mig-*',
  'amd.com/gpu',
  'amd.com/*_nps*',
  'gpu.intel.com/i915',
  'gpu.intel.com/xe',
  'directx.microsoft.com/display',
  'directx.microsoft.com/compute',
];

const DEVICE_CLASSES = [
  'gpu.nvidia.com',
  'mig.nvidia.com',
  'vfio.gpu.nvidia.com',
  'gpu.amd.com',
  'gpu.intel.com',
  'gpu-vfio.intel.com',
];

const deviceClass = z.string({ error: 'expected the name of a DeviceClass' }).regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/);

/** Helm reads an unquoted `off` as false. */
const off = z.literal(['off', false]).transform(() => Infinity);

const HALF_LIFE = 'expected a duration from 1s to 400d, such as 12h or 7d, or off';
/** No longer than usage is kept. */
const halfLife = z
  .string()
  .transform((text) => parseLongDuration(text.trim()))
  .pipe(
    z
      .number({ error: HALF_LIFE })
      .min(1000)
      .max(400 * DAY_MS),
  );

const orOff = (ms: number): string => (ms === Infinity ? 'off' : formatDuration(ms));

/** From wide to narrow. Each cloud has its own labels, and those that no node has are passed over. */
const TOPOLOGY_KEYS = [
  'topology.kubernetes.io/zone',
  'topology.k8s.aws/network-node-layer-2',
  'topology.k8s.aws/network-node-layer-3',
  'cloud.google.com/gce-topology-block',
  'cloud.google.com/gce-topology-subblock',
  'network.topology.nvidia.com/spine',
  'network.topology.nvidia.com/block',
  'topology.kubernetes.io/rack',
  'nvidia.com/gpu.clique',
];

const labelKey = z.string({ error: 'expected the key of a node label' }).regex(/^([a-z0-9.-]+\/)?[\w.-]+$/);

const SHAPE = {
  resources: z.array(resource, { error: 'expected a list of resource names' }).default(RESOURCES),
  deviceClasses: z.array(deviceClass, { error: 'expected a list of DeviceClass names' }).default(DEVICE_CLASSES),
  defaultSlots: z
    .custom<number | 'auto'>((value) => value === 'auto' || (Number.isInteger(value) && Number(value) >= 0), {
      error: 'expected a whole number or auto',
    })
    .default(1),
  preemption: flag(true),
  queueLookahead: count(4),
  order: z.enum(['fifo', 'fair'], { error: 'expected fifo or fair' }).default('fifo'),
  usageHalfLife: z.union([off, halfLife], { error: HALF_LIFE }).prefault('off'),
  reserveAfter: z
    .union([off, duration('10m', 1000)], { error: 'expected a duration from 1s to 168h, or off' })
    .prefault('10m'),
  reclaimAfter: duration('10m'),
  autoscale: flag(false),
  topologyKeys: z.array(labelKey, { error: 'expected a list of node label keys' }).default(TOPOLOGY_KEYS),
};

export const gpuConfig = configSection('gpu', SHAPE, (values) => ({
  ...values,
  reclaimAfter: formatDuration(values.reclaimAfter),
  reserveAfter: orOff(values.reserveAfter),
  usageHalfLife: orOff(values.usageHalfLife),
}));
