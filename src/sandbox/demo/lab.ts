import { PREFIX } from '../../api/keys.js';
import { timestamp } from '../../api/text.js';
import { isServing, type LivePod } from '../pod-watch.js';
import { allComplete } from './gpu.js';
import type { Example, Stage } from './stage.js';

const GUESTS = 'lab-guests';

/** Sets one of an administrator's keys, or takes it off. */
async function set(
  stage: Stage,
  verb: 'label' | 'annotate',
  kind: string,
  name: string,
  key: string,
  value: string | null,
): Promise<void> {
  stage.act(`kubectl ${verb} ${kind.toLowerCase()} ${name} ${PREFIX}${key}${value === null ? '-' : `=${value}`}`);
  const metadata = { [verb === 'label' ? 'labels' : 'annotations']: { [PREFIX + key]: value } };
  await stage.sandbox.plane.admin.patch({ kind, name }, { metadata });
}

export const lab: Example = {
  name: 'lab',
  title: 'Lent GPUs come back, and an administrator closes a node, expedites a job and limits turns',
  async play(stage) {
    const {
      namespace,
      sandbox: { plane },
    } = stage;
    const [borrow = stage.manifest('Job'), evaluate = borrow] = stage.manifests;
    const guests = (): Promise<LivePod[]> => plane.admin.list<LivePod>({ kind: 'Pod', namespace: GUESTS });
    const untilLent = (): Promise<unknown> =>
      stage.until('the guests hold both nodes', async () => (await guests()).filter(isServing).length === 2);

    await set(stage, 'label', 'Namespace', namespace, 'gpu-guarantee', '8');
    await plane.createNamespace(GUESTS);
    stage.act(`the Job borrow of deploy/examples/lab.yaml is applied in ${GUESTS}`);
    await plane.admin.create(borrow, GUESTS);
    await untilLent();
    stage.act(`the Job evaluate is applied in ${namespace}`);
    await stage.create(evaluate);
    await allComplete(stage);
    await untilLent();
    const evicted = stage.history.filter(({ metadata }) => metadata.namespace === GUESTS && metadata.deletionTimestamp);
    stage.check(
      'one guest gave its GPUs back, and its Job went on',
      new Set(evicted.map(({ metadata }) => metadata.uid)).size === 1,
    );

    await set(stage, 'label', 'Namespace', namespace, 'gpu-guarantee', null);
    await set(stage, 'annotate', 'Node', 'gpu-2', 'closes-at', timestamp(Date.now() + 3_600_000));
    for (const name of ['early', 'late']) {
      stage.act(`the Job evaluate is applied again, as ${name}`);
      await stage.create({ ...evaluate, metadata: { name } });
      await stage.until(`${name} waits`, () =>
        stage.pods({ 'job-name': name }).some(({ status }) => status.conditions?.length),
      );
    }
    await set(stage, 'annotate', 'Namespace', namespace, 'expedite', 'job/late');
    await set(stage, 'label', 'Namespace', GUESTS, 'max-runtime', '2s');
    await allComplete(stage);
    const runs = (name: string) => (pod: LivePod) =>
      pod.metadata.labels?.['job-name'] === name && pod.spec.nodeName === 'gpu-1';
    stage.check(
      'a guest whose time was up made way for late and then early, on the node that stays open',
      stage.inOrder(runs('late'), runs('early')),
    );

    await set(stage, 'annotate', 'Node', 'gpu-2', 'closes-at', null);
    stage.act(`kubectl delete job borrow -n ${GUESTS}`);
    await plane.admin.delete({ kind: 'Job', namespace: GUESTS });
    await stage.until('the guests have gone', async () => (await guests()).length === 0);
  },
};
