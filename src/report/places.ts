// Where pods stand in the queue: worked out here if the caller sees the whole cluster, else as Berth has published it.
import { age, timestamp } from '../api/text.js';
import type { Pod } from '../cache/pod.js';
import { slotsOf } from '../cache/extensions.js';
import { PAGE_LENGTH, PAGES, publishedQueues } from '../cache/published-queue.js';
import { estimateStarts } from '../framework/estimates.js';
import type { View } from '../framework/plugin.js';
import { listedEntries } from '../framework/queue.js';
import { cause, type Cause, type Gaps } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { seesAllNodesAndPods } from './sight.js';

export interface QueuePlace {
  /** Null outside the queue, and where the caller cannot know it. */
  readonly position: number | null;
  /** Absent when it is unknown. */
  readonly estimatedStart?: string;
}

export function placeOf({ uid }: Pod, view: View, gaps: Gaps): QueuePlace {
  return view.memo('places', () => placesOf(view, gaps)).get(uid) ?? { position: null };
}

function placesOf(view: View, gaps: Gaps): Map<string, QueuePlace> {
  const starts = seesAllNodesAndPods(gaps) ? finish(estimateStarts(view)) : undefined;
  const published = starts ? undefined : publishedQueues(view.cluster).get('');
  const places = new Map<string, QueuePlace>();
  for (const [index, { lead, unplaced }] of [...listedEntries(view)].entries()) {
    const told = published?.placeOf(lead.uid, view.now);
    const position = told?.position ?? (gaps.has('Pod') ? null : index + 1);
    const start = starts?.get(lead.uid) ?? told?.start;
    const place = start === undefined ? { position } : { position, estimatedStart: timestamp(start) };
    for (const { uid } of unplaced) places.set(uid, place);
  }
  return places;
}

/** For a caller who cannot see who is ahead. */
export function publishedPlace(pod: Pod, view: View, gaps: Gaps): Cause[] {
  const published = publishedQueues(view.cluster).get('');
  if (!published || !pod.ours || !view.memo('places', () => placesOf(view, gaps)).has(pod.uid)) return [];
  const { position } = placeOf(pod, view, gaps);
  const queue = `the ${slotsOf(view.plugins)?.noun ?? ''} queue`;
  if (position !== null) {
    const length = Math.max(position, published.length);
    return [cause('queue', `It is number ${position} of ${length} in ${queue}, after ${age(view.now - pod.created)}`)];
  }
  const most = PAGES * PAGE_LENGTH;
  const why = published.length > most ? `Berth publishes only the first ${most} places` : 'ask again in a moment';
  return [cause('queue', `Its place in ${queue} is not published yet; ${why}`)];
}

/** An estimate as people read it. */
export function startText(estimatedStart: string | undefined, now: number): string {
  if (estimatedStart === undefined) return 'unknown';
  const wait = Date.parse(estimatedStart) - now;
  return wait < 1000 ? 'now' : `in ${age(wait)}`;
}
