import { gauge, sample } from '../../api/metrics.js';
import { isWaiting } from '../../cache/pod.js';
import { wait, type Plugin } from '../../framework/plugin.js';
import { claimFilter, isTaskWithClaims } from './claims.js';
import { tasksConfig } from './config.js';
import { TASK_RUNS, templateFault } from './job.js';
import { KEYS, runAfterReadyOf, runOnceOf, tasksOf, withTasks } from './keys.js';
import { progressOf } from './progress.js';
import { tasksReport } from './report.js';
import { controllerRevisions, replicaSets } from './revisions.js';
import { isConfigured, runAfterReady } from './run-after-ready.js';
import { runOnce, runOnceObstacle } from './run-once.js';
import { statefulSets } from './stateful-sets.js';
import { jobs } from './watches.js';

const WAITING = gauge('task_waiting_pods', 'Pods whose task has not succeeded yet.', 'kind');

/** Tasks that run once for each rollout, or once beside each replica. */
export const tasksPlugin: Plugin = {
  name: 'tasks',
  inputs: {
    keys: KEYS,
    config: tasksConfig,
    podData: [tasksOf, progressOf],
    watches: [jobs, replicaSets, controllerRevisions, statefulSets],
    otherPods: isTaskWithClaims,
  },

  preFilter(pod, view) {
    if (isTaskWithClaims(pod)) return claimFilter(pod, view);
    const obstacle =
      templateFault(runAfterReadyOf(pod), pod.namespace, view) ?? (runOnceOf(pod) && runOnceObstacle(pod, view));
    return obstacle === undefined ? undefined : wait(obstacle);
  },

  reconcilers: [runOnce, runAfterReady],
  metrics: {
    specs: [TASK_RUNS, WAITING],
    scrape(view) {
      const pods = [...withTasks(view.cluster).get('')];
      const before = pods.filter((pod) => runOnceOf(pod) && isWaiting(pod) && runOnceObstacle(pod, view));
      const after = pods.filter((pod) => runAfterReadyOf(pod) && !isConfigured(pod));
      return [
        sample(WAITING, before.length, { kind: 'run-once' }),
        sample(WAITING, after.length, { kind: 'run-after-ready' }),
      ];
    },
  },
  report: tasksReport,
};
