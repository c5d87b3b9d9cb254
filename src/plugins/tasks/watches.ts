import { z } from 'zod';
import { conditionsOf, timeOf, type Conditions } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { keyOf } from '../../api/refs.js';
import { indexOf, watch } from '../../cache/extensions.js';
import { identify, type Versioned } from '../../cache/objects.js';
import { TASK } from './keys.js';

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

/**
 * The state of a revision's `run-once` task. It is in the message of a ReplicaSet's `run-once` condition, or in an
 * annotation of a ControllerRevision.
 */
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
