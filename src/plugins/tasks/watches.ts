import { z } from 'zod';
import { conditionsOf, timeOf, type Conditions } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { keyOf } from '../../api/refs.js';
import { indexOf, watch } from '../../cache/extensions.js';
import { identify, type Versioned } from '../../cache/objects.js';
import { RUN_ONCE, TASK, TASK_LIMIT } from './keys.js';
import { parseTask } from './task.js';

/** A Job that Berth made for a task. */
export interface TaskJob extends Versioned {
  readonly owner: string;
  readonly created: number;
  readonly deleting: boolean;
  readonly hasPod: boolean;
  readonly conditions: Conditions;
}

export const jobs = watch<TaskJob>({
  kind: 'Job',
  scope: 'namespaced',
  labelSelector: TASK,
  keyOf,
  slim(raw: RawWorkload) {
    const { active = 0, succeeded = 0, failed = 0, conditions } = raw.status ?? {};
    return {
      ...identify('Job', raw),
      owner: raw.metadata.ownerReferences?.[0]?.uid ?? '',
      created: timeOf(raw.metadata.creationTimestamp),
      deleting: raw.metadata.deletionTimestamp !== undefined,
      hasPod: active + succeeded + failed > 0,
      conditions: conditionsOf(conditions),
    };
  },
});

export const jobsByOwner = indexOf(jobs, ({ owner }) => owner);

/** In the message of a ReplicaSet's run-once condition. */
export const runRecord = new RecordFormat(
  'run',
  z.object({
    state: z.enum(['starting', 'started', 'failed', 'succeeded', 'lost']),
    /** What stops the task. */
    note: z.string().optional(),
    /** Where its pod is taking long. */
    progress: z.string().optional(),
    /** Berth deleted its Job before it started, because the revision was superseded. */
    withdrawn: z.boolean().optional(),
  }),
);

export type Run = RecordOf<typeof runRecord>;

/** A ReplicaSet whose pods have a run-once task. */
export interface Revision extends Versioned {
  readonly deployment: { readonly name: string; readonly uid: string } | undefined;
  /** The Deployment's latest rollout or rollback has the highest. */
  readonly number: number;
  readonly scaledToZero: boolean;
  /** Its task is a `command`. */
  readonly copies: boolean;
  readonly run: Run | 'unreadable' | undefined;
}

export const revisions = watch<Revision>({
  kind: 'ReplicaSet',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim(raw: RawWorkload) {
    const text = raw.spec.template.metadata?.annotations?.[RUN_ONCE];
    if (text === undefined) return undefined;
    const task = text.length > TASK_LIMIT.length ? undefined : parseTask(text);
    const stored = conditionsOf(raw.status?.conditions)[RUN_ONCE];
    const owner = raw.metadata.ownerReferences?.find(({ kind, controller }) => controller && kind === 'Deployment');
    return {
      ...identify('ReplicaSet', raw),
      deployment: owner && { name: owner.name, uid: owner.uid },
      number: Number(raw.metadata.annotations?.['deployment.kubernetes.io/revision'] ?? 0),
      scaledToZero: raw.spec.replicas === 0,
      copies: typeof task === 'object' && task.source.kind === 'command',
      run: stored && (runRecord.decode(stored.message) ?? 'unreadable'),
    };
  },
});

export const byDeployment = indexOf(revisions, ({ deployment }) => deployment?.uid);
