import type { Manifest, RawPod, Template } from './manifest.js';

/** A pod, a PodTemplate or a workload. */
export interface Workload extends Manifest {
  readonly template?: Template;
  readonly spec?: { readonly template?: Template; readonly jobTemplate?: Workload };
}

/** The pod itself, or the template from which the object makes pods. */
export function templateOf(kind: string, object: Workload): Template | undefined {
  if (kind === 'Pod') return object as RawPod;
  return object.template ?? (object.spec?.jobTemplate ?? object).spec?.template;
}
