import { wait, type Rule } from '../../framework/plugin.js';
import { templateFault } from './job.js';
import { runAfterReady } from './run-after-ready.js';
import { runOnce, runOnceObstacle } from './run-once.js';

export const tasksRule: Rule = {
  constrain(pod, view) {
    const { intent, namespace } = pod;
    const obstacle =
      templateFault(intent.runAfterReady, namespace, view) ?? (intent.runOnce && runOnceObstacle(pod, view));
    return obstacle === undefined ? undefined : wait(obstacle);
  },
  reconcilers: [runOnce, runAfterReady],
};
