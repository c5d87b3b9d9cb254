import { isServing, type LivePod } from '../pod-watch.js';
import type { Example, Stage } from './stage.js';

export const runOnce: Example = {
  name: 'run-once',
  title: 'A migration that runs once, before any replica',
  async play(stage) {
    await stage.apply();
    await replicas(stage, 'api', 3);
    stage.check(
      'no replica was placed until the task had succeeded',
      stage.inOrder(isDoneTask, (pod) => !isTask(pod) && pod.spec.nodeName),
    );
    await stage.scale('api', 5);
    await replicas(stage, 'api', 5);
    stage.check('five replicas needed one run', runs(stage) === 1);
  },
};

export const runAfterReady: Example = {
  name: 'run-after-ready',
  title: 'A configuration call beside each replica',
  async play(stage) {
    await stage.apply();
    const pods = await replicas(stage, 'search', 2);
    const served = (replica: LivePod): boolean =>
      stage.inOrder(
        (task) =>
          isDoneTask(task) &&
          task.spec.nodeName === replica.spec.nodeName &&
          task.metadata.annotations?.['berth.scheduler/peer-ip'] === replica.status.podIP,
        (pod) => pod.metadata.uid === replica.metadata.uid && isServing(pod),
      );
    stage.check('each replica became Ready only after a task on its node had succeeded', pods.every(served));
    stage.check('two replicas needed two runs', runs(stage) === 2);
  },
};

function replicas(stage: Stage, app: string, count: number): Promise<LivePod[]> {
  return stage.until(`${count} replicas are Ready`, () => {
    const ready = stage.pods({ app }).filter(isServing);
    return ready.length === count && ready;
  });
}

function isTask(pod: LivePod): boolean {
  return pod.metadata.ownerReferences?.[0]?.kind === 'Job';
}

function isDoneTask(pod: LivePod): boolean {
  return isTask(pod) && pod.status.phase === 'Succeeded';
}

function runs(stage: Stage): number {
  return new Set(stage.history.filter(isTask).map((pod) => pod.metadata.uid)).size;
}
