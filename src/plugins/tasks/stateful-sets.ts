// Which revision a StatefulSet wants for each of its pods. Unlike a Deployment, it may want two for good.
import type { Manifest, RawStatefulSet } from '../../api/manifest.js';
import { watch } from '../../cache/extensions.js';
import type { Pod } from '../../cache/pod.js';
import { inform, type Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { waitingByRevision } from './keys.js';
import type { Revision } from './revisions.js';

interface Rollout {
  readonly uid: string;
  readonly scaledToZero: boolean;
  readonly onDelete: boolean;
  /** The controller makes a pod with a lower ordinal from `currentRevision`, and any other from `updateRevision`. */
  readonly firstUpdated: number;
  readonly currentRevision: string | undefined;
  readonly updateRevision: string | undefined;
}

function rolloutOf({ metadata, spec, status }: RawStatefulSet): Rollout {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const kept = rollingUpdate ? rollingUpdate.partition : status?.currentReplicas;
  return {
    uid: metadata.uid ?? '',
    scaledToZero: spec.replicas === 0,
    onDelete: type === 'OnDelete',
    firstUpdated: (spec.ordinals?.start ?? 0) + (kept ?? 0),
    currentRevision: status?.currentRevision,
    updateRevision: status?.updateRevision,
  };
}

export const statefulSets = watch<Rollout>({
  kind: 'StatefulSet',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim: rolloutOf,
});

/** Whether the rollout is to replace this pod of the revision with one of another. */
function isOutdated({ name }: Pod, revision: Revision, rollout: Rollout): boolean {
  const ordinal = Number(name.slice(name.lastIndexOf('-') + 1));
  const wanted = ordinal < rollout.firstUpdated ? rollout.currentRevision : rollout.updateRevision;
  return !rollout.onDelete && wanted !== undefined && wanted !== revision.name;
}

/** The revision's waiting pods, without those that its StatefulSet, if it has one, is to replace. */
export function podsAwaiting(revision: Revision, { cluster }: View): Pod[] {
  const rollout = statefulSets(cluster).get(revision.workload?.uid ?? '');
  return [...waitingByRevision(cluster).get(revision.key)].filter(
    (pod) => !rollout || !isOutdated(pod, revision, rollout),
  );
}

/** Under a partition or OnDelete, an earlier revision is still wanted for as long as a pod waits for it. */
export function isUnwanted(revision: Revision, view: View): boolean {
  const rollout = statefulSets(view.cluster).get(revision.workload?.uid ?? '');
  if (rollout?.updateRevision === undefined) return false;
  return (
    rollout.scaledToZero || (rollout.updateRevision !== revision.name && podsAwaiting(revision, view).length === 0)
  );
}

/**
 * A StatefulSet replaces no pod while one is not Ready, so a pod that waits for a failed task would hold up the very
 * rollout or rollback that fixes it. Such a pod has never had a node, and is deleted.
 */
export function deleteOutdated(revision: Revision, view: View): Action[] {
  const { workload } = revision;
  const outdatedIn = (pods: Iterable<Pod>, rollout: Rollout | undefined): Pod[] =>
    [...pods].filter((pod) => rollout && rollout.uid === workload?.uid && isOutdated(pod, revision, rollout));
  const waiting = waitingByRevision(view.cluster).get(revision.key);
  const suspects = outdatedIn(waiting, statefulSets(view.cluster).get(workload?.uid ?? ''));
  if (!workload || suspects.length === 0) return [];
  // The controller makes the first pod of a revision before it names that revision in its status.
  const next = (manifest: Manifest | undefined): Action[] => {
    const raw = manifest as RawStatefulSet | undefined;
    if (!raw || raw.status?.observedGeneration !== raw.metadata.generation) return [];
    return outdatedIn(suspects, rolloutOf(raw)).flatMap((pod) => [
      { kind: 'delete', target: pod },
      inform(workload, 'TaskSuperseded', `Deleted pod ${pod.name}, which waited for the task of an outdated revision`),
    ]);
  };
  return [{ kind: 'read', ref: workload, next }];
}
