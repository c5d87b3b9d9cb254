import { condition, DISRUPTION } from '../../api/conditions.js';
import { PAIR } from '../../api/timing.js';
import type { Pod } from '../../cache/pod.js';
import { act, warn, type Action, type Mark, type Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { matchOf, matchRecord, pairConfig, pairOf, PARTNER_FAILED } from './keys.js';

export const START_TIMEOUT = 'StartTimeout';

export interface Cause {
  readonly reason: string;
  readonly message: string;
  /** No fault of the workload's, so a Job may retry for free. */
  readonly disrupted?: boolean | undefined;
}

export function startTimeoutOf(client: Pod, { config }: View): number {
  return pairOf(client)?.startTimeout ?? pairConfig(config).startTimeout;
}

/** Fails the pod and keeps it, with its logs. The conditions come first, so that the Job sees them with the failure. */
export function fail(pod: Pod, { reason, message, disrupted }: Cause, { now }: View): Action[] {
  const disruption: Mark = disrupted ? markDisrupted(pod, message, now) : { kind: 'mark', target: pod };
  const conditions = [condition(PARTNER_FAILED, true, reason, message, now), ...(disruption.conditions ?? [])];
  // No kubelet would act on the deadline of an unbound pod.
  if (pod.nodeName === undefined)
    return [{ ...disruption, conditions, phase: 'Failed' }, warn(pod, 'PartnerFailed', message)];
  return [{ ...disruption, conditions }, ...finishFailing(pod, message)];
}

/** For a pod that has its condition and has not ended yet, which can take its whole grace period. */
export function keepFailing(pod: Pod, message: string, partner: Pod | undefined, { now }: View): Plan {
  const rest = pod.deadlineSeconds === 1 ? [] : finishFailing(pod, message);
  // A kubelet that evicts a pod may show the exits of its containers before it says why.
  const evicted = partner?.conditions[DISRUPTION]?.reason === 'TerminationByKubelet';
  if (!matchOf(pod)?.disrupted && !evicted) return act(...rest);
  const known = pod.conditions[DISRUPTION];
  const due = known?.met ? known.since + PAIR.renewDisruptionMs : now;
  return now < due ? { actions: rest, recheckAt: due } : act(markDisrupted(pod, message, now), ...rest);
}

/** Stops the pod's containers and keeps the pod. If the API server refuses that, only a deletion can stop them. */
export function stop(pod: Pod): Action {
  return {
    kind: 'expire',
    target: pod,
    refused: (words) => [
      warn(pod, 'DeadlineRefused', `Berth deletes this pod, since it may not stop it with a deadline: ${words}`),
      { kind: 'delete', target: pod },
    ],
  };
}

/** What follows the conditions. The deadline is last, so that its absence tells a restarted Berth to do both again. */
function finishFailing(pod: Pod, message: string): Action[] {
  return [warn(pod, 'PartnerFailed', message), ...(pairOf(pod)?.windingDown ? [] : [stop(pod)])];
}

function markDisrupted(pod: Pod, message: string, now: number): Mark {
  const match = matchOf(pod);
  return {
    kind: 'mark',
    target: pod,
    annotations: match && matchRecord.write({ ...match, disrupted: true }),
    conditions: [condition(DISRUPTION, true, 'PartnerDisrupted', message, now)],
  };
}
