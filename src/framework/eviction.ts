import { problemsOf, type Pod } from '../cache/pod.js';

/** How far past its grace period a terminating pod is still waited for. */
const OVERRUN_MS = 10_000;

/** Whether the pod is terminating and can be expected to go. */
export function isLeaving({ deletesAt }: Pod, now: number): boolean {
  return deletesAt !== undefined && now < deletesAt + OVERRUN_MS;
}

/** Why the pod may not be evicted for any cause, if so. */
export function shieldOf(pod: Pod): string | undefined {
  return pod.immunity ?? (problemsOf(pod).length > 0 ? 'it has a bad Berth key' : undefined);
}

/** Why the pod may not be evicted to move it, if so. */
export function anchorOf(pod: Pod): string | undefined {
  return shieldOf(pod) ?? (pod.controller ? undefined : 'no controller would replace it');
}
