// People mostly write `activeDeadlineSeconds` on the Job and not on its pods. It counts from the Job's start, so the time
// that its pods wait uses it up too.
import { timeOf } from '../../api/conditions.js';
import type { RawWorkload } from '../../api/manifest.js';
import type { Identity } from '../../api/refs.js';
import { podIndex, watch, type Amendments } from '../../cache/extensions.js';
import { identify } from '../../cache/objects.js';
import { isFinished } from '../../cache/pod.js';
import { isOfJob } from '../../lifecycle/job-tracking.js';

interface Deadline extends Identity {
  readonly endsAt: number | undefined;
}

export const deadlines = watch<Deadline>({
  kind: 'Job',
  scope: 'namespaced',
  keyOf: ({ uid }) => uid,
  slim(raw: RawWorkload) {
    const { activeDeadlineSeconds: seconds, suspend, managedBy = 'kubernetes.io/job-controller' } = raw.spec;
    const start = timeOf(raw.status?.startTime);
    const isEnforced = seconds !== undefined && start > 0 && !suspend && managedBy === 'kubernetes.io/job-controller';
    return { ...identify('Job', raw), endsAt: isEnforced ? start + seconds * 1000 : undefined };
  },
});

const unfinishedByJob = podIndex((pod) => (isOfJob(pod) && !isFinished(pod) ? pod.controller?.uid : undefined));

export const withDeadlines: Amendments = {
  pod(pod, cluster) {
    const jobEndsAt = isOfJob(pod) ? deadlines(cluster).get(pod.controller?.uid ?? '')?.endsAt : undefined;
    return jobEndsAt === undefined ? pod : { ...pod, jobEndsAt };
  },
  affected(change, cluster) {
    const uid = deadlines.changed(change)?.uid;
    if (uid === undefined) return undefined;
    const endsAt = deadlines(cluster).get(uid)?.endsAt;
    return { pods: [...unfinishedByJob(cluster).get(uid)].filter(({ jobEndsAt }) => jobEndsAt !== endsAt) };
  },
};
