// A kubelet gives a deleted pod the phase Succeeded if its containers exit 0 when they are stopped. A Job that waits for
// that phase, as each with a podFailurePolicy does, would then count a pair that was cut short as a success.
import type { Manifest, RawWorkload } from '../../api/manifest.js';
import { isFinished, type Pod } from '../../cache/pod.js';
import { act, inform, NOTHING, type Action, type Plan } from '../../framework/actions.js';
import { isCountedByRule } from '../../lifecycle/job-tracking.js';
import { pairOf, type Match } from './keys.js';
import { hasSucceeded, isFailedByBerth } from './state.js';

/** For a member that is no longer alive. `partner` is what was last seen of the other. */
export function preventFalseSuccess(pod: Pod, { role }: Match, partner: Pod | undefined): Plan {
  const { controller, namespace } = pod;
  if (pod.deletesAt === undefined || pod.nodeName === undefined) return NOTHING;
  if (controller?.kind !== 'Job' || !pairOf(pod)?.tracked) return NOTHING;
  const cutShort = isFailedByBerth(pod) ? !isFinished(pod) : !pairOf(pod)?.end;
  // A server's work is done when its client's is.
  const served = role === 'server' && !isFailedByBerth(pod) && (!partner || hasSucceeded(partner));
  if (!cutShort || served) return NOTHING;
  const next = (job: Manifest | undefined): Action[] => {
    const raw = job as RawWorkload | undefined;
    // Any other Job counts a failure as soon as the deletion begins.
    if (raw?.spec.podReplacementPolicy !== 'Failed') return [];
    // This phase gives the pod's room away, so it is a last resort, and a slot goes only once the containers have exited.
    const mayFail = !isFinished(pod) && (!pod.takesSlot || pairOf(pod)?.windingDown);
    const counted = isCountedByRule(raw, pod.conditions);
    if (mayFail && (counted ?? isFailedByBerth(pod))) return [{ kind: 'mark', target: pod, phase: 'Failed' }];
    if (counted && !isFinished(pod)) return [];
    // The Job controller does the same to the pods that it deletes itself.
    const message = `It was removed before its pair had ended, so Job ${controller.name} does not count it`;
    return [{ kind: 'mark', target: pod, jobTracking: false }, inform(pod, 'PairInterrupted', message)];
  };
  return act({ kind: 'read', ref: { kind: 'Job', namespace, name: controller.name }, next });
}
