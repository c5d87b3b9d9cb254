// Gangs, and GPUs that DRA serves, as users write them.
import type { KubeObject } from '../../src/sandbox/client.js';
import { DRIVER } from '../../src/sandbox/devices.js';
import { berth, job, type PodOptions } from './manifests.js';
import { MINOR } from './minor.js';

/** A pod with one GPU, in the gang of this name. */
export function member(gang: string, size: number, options: PodOptions = {}): PodOptions {
  const labels = { ...berth({ gang }), ...options.labels };
  return { gpus: 1, ...options, labels, annotations: { ...berth({ 'gang-size': `${size}` }), ...options.annotations } };
}

/** An Indexed Job with one GPU for each pod. */
export function gangJob(name: string, size: number, options: PodOptions = {}, spec: object = {}): KubeObject {
  const annotations = { ...berth({ 'gang-size': `${size}` }), ...options.annotations };
  const counts = { completionMode: 'Indexed', completions: size, parallelism: size };
  return job(name, { gpus: 1, ...options, annotations }, { ...counts, ...spec });
}

export function resourceQuota(name: string, gpus: number, spec: object = {}): KubeObject {
  const hard = { 'requests.nvidia.com/gpu': `${gpus}` };
  return { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name }, spec: { hard, ...spec } };
}

/** The DRA API is served from 1.34. The tests that need it do not exist for older versions. */
export const HAS_DRA = MINOR >= 34;

const apiVersion = 'resource.k8s.io/v1';
export { deviceClass, DRIVER, resourceSlice } from '../../src/sandbox/devices.js';

export function resourceClaim(name: string, request: object = {}): KubeObject {
  const spec = { devices: { requests: [{ name: 'gpu', exactly: { deviceClassName: DRIVER, ...request } }] } };
  return { apiVersion, kind: 'ResourceClaim', metadata: { name }, spec };
}

export function claimTemplate(name: string, request: object = {}): KubeObject {
  const { spec } = resourceClaim(name, request);
  return { apiVersion, kind: 'ResourceClaimTemplate', metadata: { name }, spec: { spec } };
}

/** `source` has a resourceClaimName or a resourceClaimTemplateName. */
export function claiming(source: object, spec: object = {}): PodOptions {
  const container = { resources: { claims: [{ name: 'gpu' }] } };
  return { container, spec: { resourceClaims: [{ name: 'gpu', ...source }], ...spec } };
}
