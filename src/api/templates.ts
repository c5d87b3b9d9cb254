import type { Manifest, RawPod, Template } from './manifest.js';

export const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';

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

/** The name of the container that kubectl would pick: the one that the annotation names, or else the first. */
export function defaultContainerOf({ metadata, spec: { containers } }: Template): string | undefined {
  return (containers.find(({ name }) => name === metadata?.annotations?.[DEFAULT_CONTAINER]) ?? containers[0])?.name;
}
