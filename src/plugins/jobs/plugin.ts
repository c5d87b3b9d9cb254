import { SPARED_AFTER_MS } from '../../api/timing.js';
import { act, NOTHING } from '../../framework/actions.js';
import type { Plugin, Reconciler } from '../../framework/plugin.js';
import { isOfJob, trackAgain, untrackedOf } from '../../lifecycle/job-tracking.js';
import { deadlines, withDeadlines } from './deadlines.js';

const sparedVictims: Reconciler = {
  name: 'spared-victims',
  keys: (change) => (change.kind === 'pod' && untrackedOf(change.pod) ? [change.pod.uid] : []),
  reconcile(uid, { cluster, now }) {
    const pod = cluster.pods.get(uid);
    const record = pod && untrackedOf(pod);
    if (!pod || !record || !isOfJob(pod) || pod.deletesAt !== undefined) return NOTHING;
    const due = record.at + SPARED_AFTER_MS;
    return now < due ? { actions: [], recheckAt: due } : act(trackAgain(pod));
  },
};

/** Gives pods their Job's deadline. Has a Job count its pod again if the pod's eviction did not happen, as when Berth was killed just before it. */
export const jobsPlugin: Plugin = {
  name: 'jobs',
  inputs: { podData: [untrackedOf], watches: [deadlines], amendments: withDeadlines },
  reconcilers: [sparedVictims],
};
