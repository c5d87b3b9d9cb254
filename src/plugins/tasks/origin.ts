// The template that a running pod was made from. The pod itself has since gained injected containers, and
// annotations that belong to it alone, such as a network plugin's record of its address.
import type { Manifest, RawPod, RawWorkload, Template } from '../../api/manifest.js';
import type { Ref } from '../../api/refs.js';
import { DEFAULT_CONTAINER } from '../../api/templates.js';
import type { Pod } from '../../cache/pod.js';
import type { Action } from '../../framework/actions.js';
import { without } from './copy.js';

interface Keeper extends Manifest {
  readonly spec?: RawWorkload['spec'];
  /** Of a ControllerRevision. */
  readonly data?: { readonly spec?: RawWorkload['spec'] };
}

/** The pod template of a ReplicaSet, Job or ControllerRevision. */
export function templateIn(keeper: Keeper | undefined): Template | undefined {
  return (keeper?.data?.spec ?? keeper?.spec)?.template;
}

/** A StatefulSet's or DaemonSet's own template may be newer than the pod, so its revision is read instead. */
function keeperOf({ controller, labels, namespace }: Pod): Ref | undefined {
  if (!controller) return undefined;
  const { kind, name } = controller;
  if (kind === 'ReplicaSet' || kind === 'Job') return { kind, namespace, name };
  const hash = labels['controller-revision-hash'];
  if (hash === undefined || (kind !== 'StatefulSet' && kind !== 'DaemonSet')) return undefined;
  return { kind: 'ControllerRevision', namespace, name: kind === 'DaemonSet' ? `${name}-${hash}` : hash };
}

/** Where no template is kept, the pod's own spec and labels stand in, with no annotation but its default container. */
export function withOrigin(pod: Pod, live: RawPod, next: (origin: Template) => Action[]): Action[] {
  const ref = keeperOf(pod);
  const annotations = without(live.metadata.annotations ?? {}, (key) => key !== DEFAULT_CONTAINER);
  const standIn = { metadata: { labels: pod.labels, annotations }, spec: live.spec };
  const use = (keeper: Keeper | undefined): Action[] => next(withClaimsOf(live, templateIn(keeper) ?? standIn, true));
  return ref ? [{ kind: 'read', ref, next: use }] : use(undefined);
}

/** The template with this very pod's claims. Those of a StatefulSet and of ephemeral volumes are made for each pod. */
export function withClaimsOf(live: RawPod, { metadata, spec }: Template, withEphemeral: boolean): Template {
  const claims = (live.spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
    const claim =
      ephemeral && withEphemeral ? { claimName: `${live.metadata.name ?? ''}-${name}` } : persistentVolumeClaim;
    return claim ? { name, persistentVolumeClaim: claim } : [];
  });
  const others = (spec.volumes ?? []).filter(({ name }) => !claims.some((claim) => claim.name === name));
  return { metadata, spec: { ...spec, volumes: [...others, ...claims] } };
}
