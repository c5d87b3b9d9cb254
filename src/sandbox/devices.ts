// What a DRA driver publishes. No driver runs in the sandbox, so these objects stand in for it.
import type { KubeObject } from './client.js';

const apiVersion = 'resource.k8s.io/v1';
export const DRIVER = 'gpu.nvidia.com';

export function deviceClass(name = DRIVER, spec: object = {}): KubeObject {
  const selectors = [{ cel: { expression: `device.driver == "${name}"` } }];
  return { apiVersion, kind: 'DeviceClass', metadata: { name }, spec: { selectors, ...spec } };
}

export function resourceSlice(node: string, count: number, driver = DRIVER): KubeObject {
  const devices = Array.from({ length: count }, (_, index) => ({ name: `device-${index}` }));
  const spec = { driver, nodeName: node, pool: { name: node, generation: 1, resourceSliceCount: 1 }, devices };
  return { apiVersion, kind: 'ResourceSlice', metadata: { name: `${node}-${driver}` }, spec };
}
