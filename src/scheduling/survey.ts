// Which waiting pods could move now. Pure: it reads a view and what is known of kube-scheduler's attempts.
import type { Needs } from '../cache/needs.js';
import { hasOtherGate, heldNodeOf, isQueueGated, type Pod } from '../cache/pod.js';
import { reasonOf, standingOf } from '../framework/decision.js';
import { isBehind, queueEntries, SlotDealer } from '../plugins/gpu/queue.js';
import type { View } from '../framework/plugin.js';
import { planUnit, takeSeats, type Seat } from '../framework/unit.js';
import { isParked, type Attempts } from './attempts.js';

export interface Target extends Seat {
  /** Try a plain retry before naming the node, which would leave kube-scheduler no choice. */
  readonly gently: boolean;
}

export interface Survey {
  readonly targets: Target[];
  readonly ungate: Pod[];
  /** Pods whose message is out of date, with the reason that they should show. */
  readonly retell: [Pod, string][];
}

/** The GPU queue: who has a free slot, and whose gate is near enough to the head to be lifted. */
export function surveyQueue(view: View, attempts: Attempts): Survey & { readonly awaited: Pod[] } {
  const survey = { targets: [] as Target[], ungate: [] as Pod[], retell: [], awaited: [] as Pod[] };
  const last = view.cluster.stalled.items.at(-1);
  if (!last) return survey;
  const dealer = new SlotDealer(view);
  const kinds = new Set<Needs>();
  let lookahead = view.config.gpu.queueLookahead;
  for (const unit of queueEntries(view)) {
    if (isBehind(unit, last) || (lookahead <= 0 && dealer.exhausted)) break;
    const [seat] = dealer.serve(unit) ?? [];
    // kube-scheduler can preempt only for a pod that it sees. One of a kind is enough.
    const preempts = !seat && !kinds.has(unit.lead.needs) && dealer.mayPreemptFor(unit.lead);
    if (!seat) kinds.add(unit.lead.needs);
    if (seat || lookahead-- > 0 || preempts) survey.ungate.push(...unit.members.filter(isQueueGated));
    if (!seat) continue;
    const untried = unit.members.filter((pod) => !attempts.needsWaking(pod));
    if (untried.length > 0) survey.awaited.push(...untried);
    else survey.targets.push({ ...seat, gently: seat.pod.needs.hasPreferences });
  }
  return survey;
}

/**
 * Every pod that Berth has parked or gated: whether it could be placed now, or at least has a new reason.
 * The queue places GPU jobs, so leaving them out only delays their messages.
 */
export function surveyParked(view: View, attempts: Attempts, withGpuJobs: boolean): Survey {
  const survey: Survey = { targets: [], ungate: [], retell: [] };
  const tried = new Set<Pod>();
  for (const pod of view.cluster.stalled.items) {
    if (pod.gpuJob && !withGpuJobs) continue;
    const gated = isQueueGated(pod);
    if ((gated ? pod.gpuJob : !isParked(pod)) || view.seatOf(pod) !== undefined || hasOtherGate(pod)) continue;
    const { admitted, unit } = standingOf(pod, view);
    const queued = unit.members.some(({ gpuJob }) => gpuJob);
    if (gated) {
      if (!queued) survey.ungate.push(pod);
      continue;
    }
    const seats =
      admitted.kind === 'wait' || queued || tried.has(pod) ? undefined : planUnit(unit, view, { best: true });
    for (const member of unit.members) tried.add(member);
    if (seats && admitted.kind === 'nodes') {
      takeSeats(seats, view);
      survey.targets.push({ ...seats[0], gently: !admitted.contested || seats[0].pod.needs.hasPreferences });
    } else if (!attempts.shows(pod, reasonOf(admitted, unit))) survey.retell.push([pod, reasonOf(admitted, unit)]);
  }
  return survey;
}

/** Pods whose room is on record, and which this replica has turned away from the other nodes. */
export function heldButParked(view: View, attempts: Attempts): Target[] {
  return view.cluster.stalledWithHold.items.flatMap((pod) => {
    const node = heldNodeOf(pod);
    return node !== undefined && attempts.rejectedAt(pod) > -Infinity ? [{ pod, node, gently: false }] : [];
  });
}
