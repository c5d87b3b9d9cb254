import { hasData } from '../cache/pod.js';
import { oversizeIn } from '../fit/oversize.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { preFilter } from '../planner/filter.js';
import type { PodGroup } from '../planner/pod-group.js';
import { capInTheWay, capTooLow, hasCap, takersOf, type Takers } from './caps.js';
import { listedEntries } from './order.js';

export interface Places {
  /** In the order of their places. Those that wait for their namespace's cap come last, since they hold up nobody. */
  readonly placed: readonly PodGroup[];
  /** The groups that no free slot would start, such as a job that is too large or a gang that is short of pods. They have no place. */
  readonly stuck: readonly PodGroup[];
}

/** The queue as it is shown to users. */
export function* placesIn(view: View): Work<Places> {
  const [open, capped, stuck]: [PodGroup[], PodGroup[], PodGroup[]] = [[], [], []];
  /** For each namespace with a cap, the takers of its entries that have a place so far. */
  const ahead = new Map<string, Takers>();
  for (const entry of listedEntries(view)) {
    const { lead, unplaced } = entry;
    const verdict = hasData(lead) ? preFilter(lead, view) : undefined;
    const { namespace } = lead;
    const takers =
      hasCap(namespace, view.cluster) && new Map([...(ahead.get(namespace) ?? []), ...takersOf(unplaced, view)]);
    const isStuck =
      (verdict?.kind === 'wait' && !verdict.brief) ||
      unplaced.some((pod) => oversizeIn(pod, view.cluster)) ||
      (takers && capTooLow(namespace, takersOf(unplaced, view), view.cluster));
    const list = isStuck ? stuck : takers && capInTheWay(namespace, takers, view) ? capped : open;
    list.push(entry);
    if (takers && list === open) ahead.set(namespace, takers);
    yield;
  }
  return { placed: [...open, ...capped], stuck };
}
