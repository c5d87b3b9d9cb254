import { adopted } from '../admission/adoption.js';
import { applyPolicies } from '../admission/policies.js';
import type { RawPod } from '../api/manifest.js';
import { ADOPTIONS } from '../api/review.js';
import type { Config } from '../config/schema.js';

/**
 * A pod template with the scheduler that the webhook would give it, by its namespace's `adoption` or by a policy. Under
 * `gpu` that holds only for the pods that need Berth, but the scheduler of the others is no mistake either.
 */
export function asAdopted(raw: RawPod, adoption: string | undefined, { admission, schedulerName }: Config): RawPod {
  const adopts = ADOPTIONS.some((each) => each === adoption);
  const { spec } = applyPolicies(raw, admission.policies, schedulerName, () => []).raw;
  return adopts || spec.schedulerName === schedulerName ? adopted(raw, schedulerName) : raw;
}
