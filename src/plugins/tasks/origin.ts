// The template that a running pod was made from. The pod itself has since gained injected containers, and
// annotations that belong to it alone, such as a network plugin's record of its address.
import type { Manifest, RawPod, RawWorkload, Template } from '../../api/manifest.js';
import type { Pod } from '../../cache/pod.js';
import type { Ref } from '../../api/refs.js';
import type { Action } from '../../framework/actions.js';
import type { Task } from './task.js';

interface Keeper extends Manifest {
  readonly spec?: RawWorkload['spec'];
  /** Of a ControllerRevision. */
  readonly data?: { readonly spec?: RawWorkload['spec'] };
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

/** Where no template is kept, the pod's own spec and labels stand in, without its annotations. */
export function withOrigin(pod: Pod, live: RawPod, task: Task, next: (origin: Template) => Action[]): Action[] {
  const ref = keeperOf(pod);
  const use = (keeper: Keeper | undefined): Action[] => {
    const template = (keeper?.data?.spec ?? keeper?.spec)?.template;
    return next(template ? withClaimsOf(live, template, task) : { metadata: { labels: pod.labels }, spec: live.spec });
  };
  return ref ? [{ kind: 'read', ref, next: use }] : use(undefined);
}

/** A StatefulSet's claims are among the volumes of its pods, but not of its template. */
function withClaimsOf(live: RawPod, { metadata, spec }: Template, task: Task): Template {
  const own = spec.volumes ?? [];
  const claims = (live.spec.volumes ?? []).filter(
    ({ name, persistentVolumeClaim }) =>
      persistentVolumeClaim && (task.volumes.includes(name) || !own.some((volume) => volume.name === name)),
  );
  const others = own.filter(({ name }) => !claims.some((claim) => claim.name === name));
  return { metadata, spec: { ...spec, volumes: [...others, ...claims] } };
}
