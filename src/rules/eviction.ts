import { problemsOf, type Pod } from '../model/pod.js';

/** Why the pod may not be evicted for any cause, if so. */
export function shieldOf(pod: Pod): string | undefined {
  return pod.immunity ?? (problemsOf(pod).length > 0 ? 'it has a bad Berth key' : undefined);
}

/** Why the pod may not be evicted to move it, if so. */
export function anchorOf(pod: Pod): string | undefined {
  return shieldOf(pod) ?? (pod.controller ? undefined : 'no controller would replace it');
}
