// What the queue for GPU slots must keep to at every change to a pod.
import type { LivePod } from '../../src/sandbox/pod-watch.js';
import { annotationOf, HINDSIGHT_MS, isBinding, isGpuJob, names, slotsOf, type Check } from './history.js';
import { TEAM_CAP } from './shared-work.js';

/** As many jobs as there are slots can be on their way to a node at once, and arrive in any order. Twice, across a restart. */
const MOST_PLACES = 10;

/** A gang is passed until it has a reservation, which a fault can put off. A run has about twice as many GPU jobs. */
export const MOST_PASSES = 20;

const placeOf = ({ metadata }: LivePod): number => Number(metadata.labels?.place);

export const QUEUE_PROMISES: Readonly<Record<string, Check>> = {
  *'a node runs no more GPU jobs than it has slots'(change, history) {
    if (!isBinding(change) || !isGpuJob(change.pod)) return;
    const node = change.pod.spec.nodeName;
    const holders = history.holders().filter(({ spec }) => spec.nodeName === node);
    if (holders.length > slotsOf(node)) yield `${node} has ${slotsOf(node)} and runs ${names(holders)}`;
  },

  *'a namespace holds no more slots than its cap'(change, history) {
    if (!isBinding(change) || !change.pod.metadata.labels?.team) return;
    const holders = history.holders().filter(({ metadata }) => metadata.labels?.team);
    if (holders.length > TEAM_CAP) yield `the cap is ${TEAM_CAP}, and ${names(holders)} run`;
  },

  *'a gang starts whole'(change, history) {
    const size = Number(change.pod.metadata.labels?.size ?? annotationOf(change.pod, 'gang-size'));
    if (!size || !isBinding(change) || !change.exact) return;
    const members = history.siblingsOf(change.pod);
    if (members.length < size) yield `it was bound while its gang had ${members.length} of ${size} pods`;
    const isFirst = isGpuJob(change.pod) && members.filter(({ spec }) => spec.nodeName).length === 1;
    if (isFirst && performance.now() > (history.roomUntil.get(size) ?? -Infinity) + HINDSIGHT_MS)
      yield `it was bound while there was no room for ${size}`;
  },

  *'alike jobs start in the order of the queue'(change, history) {
    if (!isBinding(change) || !change.exact) return;
    const passed = history
      .live()
      .filter((pod) => !pod.spec.nodeName && placeOf(pod) + MOST_PLACES <= placeOf(change.pod))
      // The Job controller may have made its pod late, and one whose Binding has failed sits out a pause.
      .filter(({ metadata }) => (metadata.creationTimestamp ?? '') <= (change.pod.metadata.creationTimestamp ?? ''))
      .filter(({ metadata }) => !history.lives.get(metadata.name)?.hadError);
    if (passed.length > 0) yield `it passed ${names(passed)}`;
  },

  *'nobody starves'(change, history) {
    if (!isBinding(change) || !change.exact || !isGpuJob(change.pod)) return;
    const passed = history.live().filter((pod) => {
      const { passedBy, hadError } = history.lives.get(pod.metadata.name)!;
      return passedBy > MOST_PASSES && !pod.spec.nodeName && !hadError && !pod.metadata.labels?.hopeless;
    });
    if (passed.length > 0) yield `more than ${MOST_PASSES} later jobs have passed ${names(passed)}`;
  },

  *'what can never fit is not placed'(change) {
    if (isBinding(change) && change.pod.metadata.labels?.hopeless) yield 'it was bound';
  },
};
