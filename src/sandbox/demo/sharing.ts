import { hasEnded, type LivePod } from '../pod-watch.js';
import { allComplete, mostAtOnce } from './gpu.js';
import type { Example } from './stage.js';

const GUESTS = 'fair-share-guests';

const isBound = ({ spec }: LivePod): boolean => spec.nodeName !== undefined;
const isOfGuests = ({ metadata }: LivePod): boolean => metadata.namespace === GUESTS;
const isOfJob = (name: string, { metadata }: LivePod): boolean => metadata.labels?.['job-name'] === name;

/** The latest state of each pod that has a node, in the order of binding. */
function starts(history: readonly LivePod[]): LivePod[] {
  return [...new Map(history.filter(isBound).map((pod) => [pod.metadata.uid, pod])).values()];
}

export const fairShare: Example = {
  name: 'fair-share',
  title: 'A second team gets its turn beside a sweep, up to its cap',
  async play(stage) {
    const { plane } = stage.sandbox;
    stage.act(`the namespace ${GUESTS} is created, with the label berth.scheduler/gpu-max-slots=1`);
    await plane.createNamespace(GUESTS, { 'berth.scheduler/gpu-max-slots': '1' });
    await stage.apply();
    await stage.until('the sweep holds both slots', () => starts(stage.history).length >= 2);
    stage.act(`kubectl apply -n ${GUESTS} -f deploy/examples/fair-share.yaml`);
    await plane.admin.create(stage.manifest('Job'), GUESTS);

    await allComplete(stage);
    await stage.until(
      'the guests are done',
      () => starts(stage.history).filter((pod) => isOfGuests(pod) && hasEnded(pod)).length === 5,
    );
    const order = starts(stage.history).map(isOfGuests);
    stage.check(
      'a guest started while the sweep still had pods waiting',
      order.indexOf(true) < order.lastIndexOf(false),
    );
    stage.check('the guests never held more than one slot', mostAtOnce(stage.history.filter(isOfGuests)) === 1);
  },
};

export const reservation: Example = {
  name: 'reservation',
  title: 'Short jobs cannot starve a gang',
  async play(stage) {
    for (const [index, manifest] of stage.manifests.entries()) {
      const { name = '' } = manifest.metadata;
      stage.act(`Job ${index + 1} of deploy/examples/reservation.yaml is applied: ${name}`);
      await stage.create(manifest);
      await stage.until(`a pod of ${name} has been tried`, () =>
        stage.pods({ 'job-name': name }).some(({ status }) => status.conditions?.length),
      );
    }
    await allComplete(stage);
    stage.check(
      'slots were kept for the gang',
      stage.history.some(({ status }) => status.conditions?.some(({ reason }) => reason === 'SlotsKept')),
    );
    const order = starts(stage.history);
    stage.check(
      'it started before the last short job',
      order.findIndex((pod) => isOfJob('gang', pod)) < order.findLastIndex((pod) => isOfJob('short', pod)),
    );
  },
};
