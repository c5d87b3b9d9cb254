import { condition, DISRUPTION } from '../../api/conditions.js';
import type { Pod } from '../../cache/pod.js';
import { warn, type Action } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import { pairConfig, pairOf, PARTNER_FAILED } from './keys.js';

/** The API server cuts a condition's time to whole seconds. A timeout counted from one adds this, so it is never early. */
export const WHOLE_SECOND_MS = 1000;

export interface Cause {
  readonly reason: string;
  readonly message: string;
  /** No fault of the workload's, so a Job may retry for free. */
  readonly disrupted?: boolean;
}

export function startTimeoutOf(client: Pod, { config }: View): number {
  return pairOf(client)?.startTimeout ?? pairConfig(config).startTimeout;
}

/** Fails the pod and keeps it, with its logs. The conditions come first, so that the Job sees them with the failure. */
export function fail(pod: Pod, { reason, message, disrupted }: Cause, { now }: View): Action[] {
  const conditions = [condition(PARTNER_FAILED, true, reason, message, now)];
  if (disrupted) conditions.push(condition(DISRUPTION, true, 'PartnerDisrupted', message, now));
  // No kubelet would act on the deadline of an unbound pod.
  if (pod.nodeName === undefined)
    return [{ kind: 'mark', target: pod, conditions, phase: 'Failed' }, warn(pod, 'PartnerFailed', message)];
  return [{ kind: 'mark', target: pod, conditions }, ...finishFailing(pod, message)];
}

/** What follows the conditions. The deadline is last, so that its absence tells a restarted Berth to do both again. */
export function finishFailing(pod: Pod, message: string): Action[] {
  return [warn(pod, 'PartnerFailed', message), { kind: 'expire', target: pod }];
}
