// kube-scheduler never looks at a gated pod, so it gives it no message. Berth does, in an Event.
import type { Needs } from '../cache/needs.js';
import { NodeInfo } from '../cache/node-info.js';
import { isQueueGated, workloadOf, type Pod } from '../cache/pod.js';
import { shortage } from '../fit/node-fit.js';
import { inform, type Notice } from './actions.js';
import { whyWaiting } from './decision.js';
import { suitableNodes } from './filter.js';
import type { View } from './plugin.js';
import { listedEntries } from './queue.js';
import type { Work } from './work.js';

/** One for each gated pod in the queue. The first pod of each workload comes before any second one. */
export function* gatedNotices(view: View): Work<Notice[]> {
  const [firsts, others]: [Notice[], Notice[]] = [[], []];
  const workloads = new Set<string>();
  const fitting = new Map<Needs, boolean>();
  for (const { lead, unplaced } of listedEntries(view)) {
    let shared: string | undefined;
    for (const pod of unplaced.filter(isQueueGated)) {
      // Asking costs as much as the group is large. Only the two pods of a pair have reasons of their own.
      const reason = unplaced.length > 2 ? (shared ??= whyWaiting(lead, view)) : whyWaiting(pod, view);
      const fits = fitting.get(pod.needs) ?? fitsAnEmptyNode(pod, view);
      fitting.set(pod.needs, fits);
      const warning = fits
        ? ''
        : '. No node could take it even when empty: check its requests, selectors and tolerations';
      const notice = inform(pod, 'Gated', `Gated until it nears the head of the queue: ${reason}${warning}`);
      (workloads.size < workloads.add(workloadOf(pod)).size ? firsts : others).push(notice);
      yield;
    }
    yield;
  }
  return [...firsts, ...others];
}

function fitsAnEmptyNode(pod: Pod, view: View): boolean {
  return suitableNodes(pod, view).some(({ node }) => !shortage(pod.needs, new NodeInfo(node)));
}
