// Why an entry of the queue has no estimated start.
import { keyOf } from '../api/refs.js';
import { some } from '../api/text.js';
import { isService, type Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import type { Gaps } from '../framework/report.js';
import { isBarred, suitableNodes } from '../planner/filter.js';
import { isCapped } from '../queue/caps.js';
import { guaranteedNamespaces } from '../queue/guarantees.js';
import { RunTimes } from '../queue/run-times.js';
import { placeOf, queueOf, type QueuePlace } from './places.js';
import { seesAllNodesAndPods } from './sight.js';

type Advice = readonly [message: string, fix: string];

const DEADLINE =
  'set activeDeadlineSeconds on the Job or in the pod spec of GPU jobs; a Job or pod that exists accepts it too';

const NO_ROOM: Advice = [
  'No end that Berth foresees leaves room for it',
  'remove its other causes or, if the queue is very long, ask again when it is nearer the head',
];

export interface Start extends QueuePlace {
  /** Present if it has a position and no estimated start. */
  readonly noEstimate?: { readonly message: string; readonly fix: string };
}

export function startOf(pod: Pod, view: View, gaps: Gaps): Start {
  const place = placeOf(pod, view, gaps);
  if (place.position === null || place.estimatedStart !== undefined) return place;
  const [message, fix] = whyNoEstimate(pod, place.position, view, gaps);
  return { ...place, noEstimate: { message, fix } };
}

function whyNoEstimate(pod: Pod, position: number, view: View, gaps: Gaps): Advice {
  if (!seesAllNodesAndPods(gaps))
    return ['Berth has published none that still holds, as when jobs before it have no known end', DEADLINE];
  // `berth check` asks for each of thousands of waiters.
  const withoutEnd = view.memo('pods without a known end', () => {
    const runTimes = new RunTimes(view);
    const running = [...view.cluster.slotHolders.entries()].flatMap(([, own]) => [...own].map((holder) => holder.pod));
    const pods = [...running, ...queueOf(view, gaps).flatMap(({ entry }) => entry.unplaced)];
    return new Set(pods.filter((each) => runTimes.endOf(each, each.startedAt ?? view.now) === undefined));
  });
  const names = (pods: readonly Pod[]): string => some(pods.map(keyOf));
  // Only its own namespace's jobs leave room under a cap.
  const waitsForCap = isCapped(pod, view);
  // Ends do not help one that may not borrow the GPUs which they leave.
  if (!waitsForCap && guaranteedNamespaces(view.cluster).size > 0 && isBarred(pod, view)) return NO_ROOM;
  const holders = waitsForCap
    ? [...view.cluster.slotHolders.get(pod.namespace)].map((holder) => holder.pod)
    : suitableNodes(pod, view).flatMap((info) => [...info.slotHolders()]);
  const ahead = queueOf(view, gaps)
    .slice(0, position - 1)
    .flatMap(({ entry }) => entry.unplaced);
  const unknown = [...holders, ...ahead].filter(
    (other) => withoutEnd.has(other) && (!waitsForCap || other.namespace === pod.namespace),
  );
  const jobs = unknown.filter((other) => !isService(other));
  if (jobs.length > 0) return [`No deadline or earlier run tells the end of ${names(jobs)}`, DEADLINE];
  if (unknown.length > 0)
    return [
      `It waits behind pods that are not meant to end: ${names(unknown)}`,
      waitsForCap ? 'scale one down' : 'scale one down, or add a GPU node',
    ];
  return NO_ROOM;
}
