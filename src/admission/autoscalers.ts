// A node with one job and eight GPUs looks idle, so node autoscalers would evict the job to remove the node.
import { parseBoolean } from '../api/keys.js';
import type { RawPod } from '../api/manifest.js';
import { withDefaults } from '../framework/admission.js';

const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';

/** A pod that lets one autoscaler evict it, at once or after a time, gets no mark for the other either. */
export function keptFromAutoscalers(raw: RawPod): RawPod {
  const { [SAFE_TO_EVICT]: safe = 'false', [DO_NOT_DISRUPT]: kept = 'true' } = raw.metadata.annotations ?? {};
  if (parseBoolean(safe) === true || parseBoolean(kept) !== true) return raw;
  return withDefaults(raw, 'annotations', { [SAFE_TO_EVICT]: 'false', [DO_NOT_DISRUPT]: 'true' });
}
