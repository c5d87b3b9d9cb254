import { gpuConfig } from '../../config/gpu.js';
import type { PluginAdmission } from '../../framework/plugin.js';
import { affinityQuotas, autoscale } from './autoscale.js';
import { gate } from './gate.js';

export const gpuAdmission: PluginAdmission = {
  mutations: [gate, autoscale],
  slotResources: (config) => gpuConfig(config).resources,
  watches: (config) => (gpuConfig(config).autoscale ? [affinityQuotas] : []),
};
