import { z } from 'zod';
import { count, flag } from '../../config/fields.js';
import { configSection } from '../../config/schema.js';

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

export const gpuConfig = configSection('gpu', {
  resources: z.array(resource, { error: 'expected a list of resource names' }).default(RESOURCES),
  defaultSlots: z
    .custom<number | 'auto'>((value) => value === 'auto' || (Number.isInteger(value) && Number(value) >= 0), {
      error: 'expected a whole number or auto',
    })
    .default(1),
  preemption: flag(true),
  queueLookahead: count(4),
});
