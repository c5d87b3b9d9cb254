import { z } from 'zod';
import { conditionsOf, timeOf, type Conditions } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { keyOf } from '../../api/refs.js';
import { indexOf, watch } from '../../cache/extensions.js';
import { identify, type Versioned } from '../../cache/objects.js';
import { RUN_ONCE, TASK } from './keys.js';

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
  z.object({ state: z.enum(['starting', 'started', 'failed', 'succeeded', 'lost']), note: z.string().optional() }),
);

export type Run = RecordOf<typeof runRecord>;

/** A ReplicaSet whose pods have a run-once task. */
export interface Revision extends Versioned {
  readonly deployment: string | undefined;
  readonly run: Run | 'unreadable' | undefined;
}

export const revisions = watch<Revision>({
  kind: 'ReplicaSet',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim(raw: RawWorkload) {
    if (raw.spec.template.metadata?.annotations?.[RUN_ONCE] === undefined) return undefined;
    const stored = conditionsOf(raw.status?.conditions)[RUN_ONCE];
    return {
      ...identify('ReplicaSet', raw),
      deployment: raw.metadata.ownerReferences?.find(({ kind, controller }) => controller && kind === 'Deployment')
        ?.name,
      run: stored && (runRecord.decode(stored.message) ?? 'unreadable'),
    };
  },
});
