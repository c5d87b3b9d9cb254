import { hasEnded, type LivePod } from '../pod-watch.js';
import type { Example, Stage } from './stage.js';

export const gpuQueue: Example = {
  name: 'gpu-queue',
  title: 'One GPU job per node, although each node advertises eight GPUs',
  async play(stage) {
    await stage.apply();
    const cronJob = stage.manifest('CronJob');
    const name = `${cronJob.metadata.name ?? ''}-now`;
    stage.act(`kubectl create job ${name} --from cronjob/${cronJob.metadata.name ?? ''}`);
    const { spec } = (cronJob.spec as { jobTemplate: { spec: unknown } }).jobTemplate;
    await stage.create({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec });

    await allComplete(stage);
    const nodes = stage.history.flatMap((pod) => pod.spec.nodeName ?? []);
    stage.check(
      'every job ran on a GPU node',
      nodes.every((node) => node.startsWith('gpu-')),
    );
    const most = [...new Set(nodes)].map((node) =>
      mostAtOnce(stage.history.filter(({ spec }) => spec.nodeName === node)),
    );
    stage.check('no node ever had two at once', Math.max(...most) === 1);
  },
};

export const gang: Example = {
  name: 'gang',
  title: 'Two gangs that each need both GPU nodes take turns',
  async play(stage) {
    await stage.apply();
    await allComplete(stage);
    const bound = new Map(
      stage.history.filter(({ spec }) => spec.nodeName).map(({ metadata }) => [metadata.uid, metadata.labels]),
    );
    const [first, second] = [...bound.values()].map((labels) => labels?.['job-name']);
    stage.check('one gang got both nodes before the other got any', first !== undefined && first === second);
  },
};

export function allComplete(stage: Stage): Promise<unknown> {
  return stage.until('every Job is complete', async () =>
    (await stage.list('Job')).every(({ status }) => (status as { completionTime?: string }).completionTime),
  );
}

export function mostAtOnce(history: readonly LivePod[]): number {
  const running = new Set<string>();
  let most = 0;
  for (const pod of history) {
    if (hasEnded(pod)) running.delete(pod.metadata.uid);
    else if (pod.spec.nodeName) running.add(pod.metadata.uid);
    most = Math.max(most, running.size);
  }
  return most;
}
