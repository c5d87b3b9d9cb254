// A Job counts an evicted pod as failed, and a few of those fail the whole Job. The Job controller counts only pods that
// have its finalizer, and takes that off the pods which it deletes itself, as when a Job is suspended. Berth does the same
// for its victims, so the Job replaces them at once and its other pods run on.
import { z } from 'zod';
import { DISRUPTION } from '../api/conditions.js';
import type { Manifest, RawPod, RawWorkload } from '../api/manifest.js';
import { RecordFormat } from '../api/records.js';
import { podData } from '../cache/extensions.js';
import { groupBy } from '../cache/indexes.js';
import { identify } from '../cache/objects.js';
import { isAlive, type Pod } from '../cache/pod.js';
import type { Action } from '../framework/actions.js';

export const JOB_FINALIZER = 'batch.kubernetes.io/job-tracking';
/** The exit code of a process that SIGTERM has ended. */
const TERMINATED = 143;
const EVICTED = { [DISRUPTION]: { met: true } };

/** On a pod whose finalizer Berth took off, written in the same patch. It lets any Berth put the finalizer back. */
export const untrackedRecord = new RecordFormat('untracked', z.object({ at: z.number() }));

/** A victim can be another scheduler's pod, whose records `keys.record` would not read. */
export const untrackedOf = podData('untracked', ({ raw: { metadata } }) =>
  untrackedRecord.annotation in (metadata.annotations ?? {}) ? untrackedRecord.read(metadata.annotations) : undefined,
);

/**
 * What the Job's own `podFailurePolicy` says of a pod that is stopped with these conditions: whether it counts, or fails
 * the Job. Undefined if no rule speaks of it. The first rule that matches decides, as in the Job controller.
 */
export function isCountedByRule(
  job: RawWorkload,
  conditions: Readonly<Partial<Record<string, { readonly met: boolean }>>>,
): boolean | undefined {
  const rule = job.spec.podFailurePolicy?.rules.find(
    ({ onPodConditions, onExitCodes }) =>
      onPodConditions?.some(({ type, status }) => conditions[type]?.met === (status === 'True')) ||
      (conditions[DISRUPTION]?.met && onExitCodes?.operator === 'In' && onExitCodes.values.includes(TERMINATED)),
  );
  return rule && rule.action !== 'Ignore';
}

export function isOfJob(pod: Pod): boolean {
  return pod.controller?.kind === 'Job';
}

/** Keeps the victims' Jobs from counting them. Do it for all before the first is ended, since its peers may fail with it. */
export function untrack(victims: readonly Pod[], now: number): Action[] {
  const byJob = groupBy(
    victims.filter((pod) => isOfJob(pod) && isAlive(pod)),
    ({ controller }) => controller?.uid,
  );
  return [...byJob.values()].map((pods) => ({
    kind: 'read',
    ref: { kind: 'Job', namespace: pods[0].namespace, name: pods[0].controller?.name },
    next: (job) =>
      !job || isCountedByRule(job as RawWorkload, EVICTED) ? [] : pods.map((pod) => untrackOne(pod, now)),
  }));
}

/** The pod is read afresh, because one that has just finished must still be counted. */
function untrackOne(pod: Pod, now: number): Action {
  const next = (manifest: Manifest | undefined): Action[] => {
    const raw = manifest as RawPod | undefined;
    if (raw?.metadata.uid !== pod.uid || ['Succeeded', 'Failed'].includes(raw.status?.phase ?? '')) return [];
    const { finalizers = [], annotations } = raw.metadata;
    if (!finalizers.includes(JOB_FINALIZER) && !untrackedRecord.read(annotations)) return [];
    return [
      {
        kind: 'mark',
        target: identify('Pod', raw),
        jobTracking: false,
        annotations: untrackedRecord.write({ at: now }),
      },
    ];
  };
  return { kind: 'read', ref: pod, next };
}

export function trackAgain(pod: Pod): Action {
  return { kind: 'mark', target: pod, jobTracking: true, annotations: untrackedRecord.erase() };
}
