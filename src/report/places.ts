// Where pods stand in the queue: worked out here if the caller sees the whole cluster, else as Berth has published it.
import { age, timestamp } from '../api/text.js';
import { hasData, type Pod } from '../cache/pod.js';
import { MOST_PLACES, publishedQueues, type Place } from '../cache/published-queue.js';
import type { View } from '../framework/plugin.js';
import { cause, type Cause, type Gaps } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { estimateStarts } from '../queue/estimates.js';
import { placesIn } from '../queue/places.js';
import { seesAllNodesAndPods } from './sight.js';

export interface QueuePlace {
  /** Null outside the queue, and where the caller cannot know it. */
  readonly position: number | null;
  /** Absent when it is unknown. */
  readonly estimatedStart?: string;
}

export interface PlacedEntry {
  readonly entry: PodGroup;
  readonly place: QueuePlace;
}

export function placeOf({ uid }: Pod, view: View, gaps: Gaps): QueuePlace {
  return placesOf(view, gaps).get(uid) ?? { position: null };
}

function placesOf(view: View, gaps: Gaps): Map<string, QueuePlace> {
  return view.memo(
    'places',
    () => new Map(queueOf(view, gaps).flatMap(({ entry, place }) => entry.unplaced.map(({ uid }) => [uid, place]))),
  );
}

/** The entries that the caller can see, in their order. */
export function queueOf(view: View, gaps: Gaps): readonly PlacedEntry[] {
  return view.memo('queue', () => placeEntries(view, gaps));
}

function placeEntries(view: View, gaps: Gaps): PlacedEntry[] {
  const published = publishedQueues(view.cluster);
  const told = ({ unplaced }: PodGroup): Place | undefined =>
    unplaced.map(({ uid, namespace }) => published.get(namespace)?.placeOf(uid, view.now)).find(Boolean);
  const starts = seesAllNodesAndPods(gaps) ? finish(estimateStarts(view)) : undefined;
  const { placed: inOrder, stuck } = finish(placesIn(view));
  const entries = [...inOrder, ...stuck];
  const seen = new Set(entries.flatMap(({ unplaced }) => unplaced.map(({ uid }) => uid)));
  // To a caller who cannot read its claims, a GPU job may look like any other pod.
  for (const pod of published.size > 0 ? view.cluster.waiting.items : []) {
    const entry = pod.resourceClaims.length > 0 && !seen.has(pod.uid) ? podGroupOf(pod, view) : undefined;
    for (const { uid } of entry?.unplaced ?? []) seen.add(uid);
    if (entry && told(entry)) entries.push(entry);
  }
  const placed = entries.map((entry, index) => {
    const { position, start } = told(entry) ?? {
      position: gaps.has('Pod') || index >= inOrder.length ? null : index + 1,
      start: starts?.get(entry.lead.uid),
    };
    return { entry, place: start === undefined ? { position } : { position, estimatedStart: timestamp(start) } };
  });
  const rank = ({ place }: PlacedEntry): number => place.position ?? Number.MAX_SAFE_INTEGER;
  return placed.sort((a, b) => rank(a) - rank(b));
}

/** For a caller who cannot see who is ahead. */
export function publishedPlace(pod: Pod, view: View, gaps: Gaps): Cause[] {
  const published = publishedQueues(view.cluster).get(pod.namespace);
  if (!published || !pod.ours || !placesOf(view, gaps).has(pod.uid)) return [];
  const { position } = placeOf(pod, view, gaps);
  if (position === null && hasData(pod) && pod.conditions.PodScheduled) return [];
  if (position !== null) {
    const length = Math.max(position, published.length ?? 0);
    return [
      cause('queue', `It is number ${position} of ${length} in the GPU queue, after ${age(view.now - pod.created)}`),
    ];
  }
  const why = published.isFull
    ? `Berth publishes only a namespace's first ${MOST_PLACES}`
    : 'ask again in a moment. A job that no free slot would start gets none';
  return [cause('queue', `Its place in the GPU queue is not published yet; ${why}`)];
}

/** An estimate as people read it. */
export function startText(estimatedStart: string | undefined, now: number): string {
  if (estimatedStart === undefined) return 'unknown';
  const wait = Date.parse(estimatedStart) - now;
  return wait < 1000 ? 'now' : `in ${age(wait)}`;
}
