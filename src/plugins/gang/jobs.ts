// What the Jobs behind gangs say of their pods: how many are done, and how many are still to come.
import { z } from 'zod';
import { conditionsOf, timeOf } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import { RecordFormat, type RecordOf } from '../../api/records.js';
import { watch } from '../../cache/extensions.js';
import { identify, type Versioned } from '../../cache/objects.js';
import { isAlive, type Pod } from '../../cache/pod.js';
import { declaredBy, type Membership } from './keys.js';

/** On a Job that Berth has suspended: the key of the gang that gets its quota, and since when. */
export const yieldRecord = new RecordFormat('yield', z.object({ to: z.string(), at: z.number() }));

/** A Job whose pod template declares a gang. */
export interface GangJob extends Versioned {
  readonly membership: Membership;
  readonly created: number;
  readonly parallelism: number;
  readonly completions: number | undefined;
  /** The pods that its controller saw waiting or running when it last looked. */
  readonly active: number;
  readonly succeeded: number;
  readonly hasFailures: boolean;
  /** The indexes that have failed for good. */
  readonly failedIndexes: number;
  readonly isComplete: boolean;
  readonly completedAt: number;
  readonly isSuspended: boolean;
  /** It is suspended, has failed or is being deleted, so it replaces no pod. */
  readonly isStopped: boolean;
  /** No other controller, such as Kueue or JobSet, decides whether it is suspended. */
  readonly isStandalone: boolean;
  readonly yielded: RecordOf<typeof yieldRecord> | undefined;
}

/** How many numbers a list such as "1,3-5" has. */
function countIndexes(list: string | undefined): number {
  return (list ? list.split(',') : []).reduce((sum, range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return sum + last - first + 1;
  }, 0);
}

export const gangJobs = watch<GangJob>({
  kind: 'Job',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim(raw: RawWorkload) {
    const { metadata, spec, status = {} } = raw;
    const job = identify('Job', raw);
    const own = { namespace: job.namespace, ownerReferences: [{ ...job, controller: true }] };
    const membership = declaredBy({ ...spec.template, metadata: { ...spec.template.metadata, ...own } });
    if (!membership) return undefined;
    const { Complete, SuccessCriteriaMet, Failed, FailureTarget } = conditionsOf(status.conditions);
    const isSuspended = spec.suspend ?? false;
    return {
      ...job,
      membership,
      created: timeOf(metadata.creationTimestamp),
      parallelism: spec.parallelism ?? 1,
      completions: spec.completions,
      active: status.active ?? 0,
      succeeded: (status.succeeded ?? 0) + (status.uncountedTerminatedPods?.succeeded?.length ?? 0),
      hasFailures: !!status.failed,
      failedIndexes: countIndexes(status.failedIndexes),
      isComplete: !!(Complete ?? SuccessCriteriaMet)?.met,
      completedAt: timeOf(status.completionTime),
      isSuspended,
      isStopped: isSuspended || !!(Failed ?? FailureTarget)?.met || metadata.deletionTimestamp !== undefined,
      isStandalone:
        spec.managedBy === undefined &&
        metadata.labels?.['kueue.x-k8s.io/queue-name'] === undefined &&
        !metadata.ownerReferences?.some(({ controller, kind }) => controller && kind !== 'CronJob'),
      yielded: yieldRecord.read(metadata.annotations),
    };
  },
});

/** The most pods that the Job runs at once. */
export function widthOf({ parallelism, completions = Infinity }: GangJob): number {
  return Math.min(parallelism, completions);
}

/** A server, or a pod that was told to stop, can exit with 0 too. Its controller makes it again. */
export function isDone({ phase, endless, deletesAt }: Pod): boolean {
  return phase === 'Succeeded' && !endless && deletesAt === undefined;
}

/** How many pods the Job wants now. Its status lags behind its pods, and outlasts them, so both are read. */
export function wantedBy(job: GangJob, pods: readonly Pod[]): number {
  const succeeded = Math.max(job.succeeded, pods.filter(isDone).length);
  // A Job without `completions` makes no more pods after its first success.
  if (job.isComplete || (job.completions === undefined && succeeded > 0)) return pods.filter(isAlive).length;
  return Math.max(0, Math.min(job.parallelism, (job.completions ?? Infinity) - succeeded - job.failedIndexes));
}
