// The revisions that have a run-once task: a Deployment's ReplicaSets, and a StatefulSet's ControllerRevisions.
import { condition, conditionsOf } from '../../api/conditions.js';
import type { Manifest, RawWorkload } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import type { Cluster } from '../../cache/cluster.js';
import { indexOf, watch } from '../../cache/extensions.js';
import { identify, type Versioned } from '../../cache/objects.js';
import type { Pod } from '../../cache/pod.js';
import type { Mark } from '../../framework/actions.js';
import { OF_WORKLOAD, revisionKeyOf, RUN_ONCE, TASK_LIMIT } from './keys.js';
import { templateIn } from './origin.js';
import { parseTask } from './task.js';
import { runRecord, type Run } from './watches.js';

export interface Revision extends Versioned {
  /** What `revisionKeyOf` gives for its pods. */
  readonly key: string;
  readonly workload: (Identity & { readonly kind: keyof typeof OF_WORKLOAD }) | undefined;
  /** The workload's latest rollout or rollback has the highest. */
  readonly number: number;
  readonly scaledToZero: boolean;
  /** Its task is a `command`. */
  readonly copies: boolean;
  readonly run: Run | 'unreadable' | undefined;
}

export const replicaSets = watch<Revision>({
  kind: 'ReplicaSet',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim(raw: RawWorkload) {
    const common = slimRevision(raw, 'Deployment', conditionsOf(raw.status?.conditions)[RUN_ONCE]?.message);
    return (
      common && {
        ...identify('ReplicaSet', raw),
        ...common,
        key: raw.metadata.uid ?? '',
        number: Number(raw.metadata.annotations?.['deployment.kubernetes.io/revision'] ?? 0),
        scaledToZero: raw.spec.replicas === 0,
      }
    );
  },
});

export const controllerRevisions = watch<Revision>({
  kind: 'ControllerRevision',
  scope: 'namespaced',
  // A DaemonSet's revisions lack this label.
  labelSelector: 'controller.kubernetes.io/hash',
  keyOf: ({ uid }) => uid,
  slim(raw: Manifest & { readonly revision?: number }) {
    const common = slimRevision(raw, 'StatefulSet', raw.metadata.annotations?.[runRecord.annotation]);
    return (
      common && {
        ...identify('ControllerRevision', raw),
        ...common,
        key: `${common.workload?.uid ?? ''}/${raw.metadata.name ?? ''}`,
        number: raw.revision ?? 0,
        scaledToZero: false,
      }
    );
  },
});

function slimRevision(
  raw: Manifest,
  kind: keyof typeof OF_WORKLOAD,
  stored: string | undefined,
): Pick<Revision, 'workload' | 'copies' | 'run'> | undefined {
  const text = templateIn(raw)?.metadata?.annotations?.[RUN_ONCE];
  if (text === undefined) return undefined;
  const task = text.length > TASK_LIMIT.length ? undefined : parseTask(text);
  const { namespace = '', ownerReferences } = raw.metadata;
  const owner = ownerReferences?.find((each) => each.controller && each.kind === kind);
  return {
    workload: owner && { kind, namespace, name: owner.name, uid: owner.uid },
    copies: typeof task === 'object' && task.source.kind === 'command',
    run: stored === undefined ? undefined : (runRecord.decode(stored) ?? 'unreadable'),
  };
}

const BY_WORKLOAD = [replicaSets, controllerRevisions].map((table) => indexOf(table, ({ workload }) => workload?.uid));
const controllerRevisionsByKey = indexOf(controllerRevisions, ({ key }) => key);

export function revisionsOf(workloadUid: string | undefined, cluster: Cluster): Revision[] {
  return BY_WORKLOAD.flatMap((index) => [...index(cluster).get(workloadUid ?? '')]);
}

export function revisionByUid(uid: string | undefined, cluster: Cluster): Revision | undefined {
  return replicaSets(cluster).get(uid ?? '') ?? controllerRevisions(cluster).get(uid ?? '');
}

export function revisionOf(pod: Pod, cluster: Cluster): Revision | undefined {
  const key = revisionKeyOf(pod) ?? '';
  const [ofStatefulSet] = controllerRevisionsByKey(cluster).get(key);
  return ofStatefulSet ?? replicaSets(cluster).get(key);
}

/**
 * On a ReplicaSet the record is a status condition. An annotation would not do there: a rollback copies those to the
 * Deployment, and from there to every later revision. A ControllerRevision has no status, and nothing copies from it.
 */
export function recordOn(revision: Revision, run: Run, now: number): Pick<Mark, 'annotations' | 'conditions'> {
  if (revision.kind === 'ControllerRevision') return { annotations: runRecord.write(run) };
  return { conditions: [condition(RUN_ONCE, run.state === 'succeeded', 'Recorded', runRecord.encode(run), now)] };
}

/** Where users look for the Events of its task. Few have heard of a ControllerRevision. */
export function eventTargetOf(revision: Revision): Identity {
  return revision.workload?.kind === 'StatefulSet' ? revision.workload : revision;
}
