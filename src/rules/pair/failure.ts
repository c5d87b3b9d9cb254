import { condition } from '../../model/conditions.js';
import { PARTNER_FAILED } from '../../model/keys.js';
import type { Pod } from '../../model/pod.js';
import { warn, type Action } from '../actions.js';
import type { View } from '../rule.js';

export const DISRUPTION = 'DisruptionTarget';

export interface Cause {
  readonly reason: string;
  readonly message: string;
  /** No fault of the workload's, so a Job may retry for free. */
  readonly disrupted?: boolean;
}

export function startTimeoutOf(client: Pod, { config }: View): number {
  return client.intent.startTimeout ?? config.pair.startTimeout;
}

/** Fails the pod and keeps it, with its logs. The conditions come first, so that the Job sees them with the failure. */
export function fail(pod: Pod, { reason, message, disrupted }: Cause, { now }: View): Action[] {
  const conditions = [condition(PARTNER_FAILED, true, reason, message, now)];
  if (disrupted) conditions.push(condition(DISRUPTION, true, 'PartnerDisrupted', message, now));
  const notice = warn(pod, 'PartnerFailed', message);
  // No kubelet would act on the deadline of an unbound pod.
  if (pod.nodeName === undefined) return [{ kind: 'mark', target: pod, conditions, phase: 'Failed' }, notice];
  return [{ kind: 'mark', target: pod, conditions }, { kind: 'expire', target: pod }, notice];
}
