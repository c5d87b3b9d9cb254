// When a fault that had no cure is worth judging again: queueing hints, for searches that count on evictions.
import { idOf } from '../cache/indexes.js';
import type { Pod } from '../cache/pod.js';
import type { View } from '../framework/plugin.js';
import type { Work } from '../framework/work.js';
import { ask, keyOfQuestion } from './question.js';
import { footprintOf } from './signature.js';
import { Unfit, type Victims } from './unfit.js';

/** Differs once one of the pods has changed, has moved, or gets another answer from PreFilter. */
export function* stampOf(pods: readonly Pod[], view: View, except?: string): Work<string> {
  let stamp = '';
  for (const pod of pods) {
    const asked = yield* ask([pod], view, { except });
    const question = asked.kind === 'member' ? asked.reason : keyOfQuestion(asked, false);
    stamp += `${idOf(pod)} ${view.nodeOf(pod) ?? ''} ${question}\n`;
  }
  return stamp;
}

/**
 * Stands for all the searches that one judgement makes for these pods, so make it before the first. It counts on their
 * own room, on that of terminating pods, and on that of any victim.
 */
export function unfitFor(pods: readonly Pod[], view: View, victims?: Victims): Unfit {
  const own = new Set(pods.map(({ uid }) => uid));
  const mayGo = (other: Pod): boolean => own.has(other.uid) || other.deletesAt !== undefined || !!victims?.mayGo(other);

  const samples = [...new Map(pods.map((pod) => [`${footprintOf(pod)} ${idOf(pod.labels)}`, pod])).values()];
  // A node's labels decide its domain, so a change of topology counts even for pods without affinity.
  return Object.assign(new Unfit(samples, view.cluster, view.now, { ...victims, mayGo }), { dependsOnPods: true });
}

/** Undefined where a search reached its limit. */
export type Fits = boolean | undefined;

/** Remembers the searches that found no place, for as long as their first pod is unchanged. */
export class FailedSearches {
  private readonly last = new WeakMap<Pod, { stamp: string; unfit: Unfit; fits: Fits }>();

  /** Runs the search, unless it has failed and nothing has happened since that could help. */
  *run(pods: readonly Pod[], stamp: string, view: View, search: Work<Fits>): Work<Fits> {
    const [first] = pods;
    const last = first && this.last.get(first);
    if (last?.stamp === stamp && last.unfit.holds(view, view.now)) return last.fits;
    const unfit = unfitFor(pods, view);
    const fits = yield* search;
    if (first && fits) this.last.delete(first);
    else if (first) this.last.set(first, { stamp, unfit, fits });
    return fits;
  }
}
