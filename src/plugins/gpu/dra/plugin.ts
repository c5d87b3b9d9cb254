import { missingClaim } from '../../../fit/volumes.js';
import type { Plugin } from '../../../framework/plugin.js';
import { draAdmission } from './admission.js';
import { amendments, UNSEEN } from './amend.js';
import { deviceClasses, slices } from './watches.js';

/** GPUs that are published and claimed through Dynamic Resource Allocation count like any other. */
export const draPlugin: Plugin = {
  name: 'gpu-dra',
  watches: [deviceClasses, slices],
  amendments,
  admission: draAdmission,

  // Until Berth has seen its claims, it cannot tell whether the pod is a GPU job.
  preFilter(pod, { cluster }) {
    if (!pod.data[UNSEEN] || !cluster.resourceClaims.available || !deviceClasses(cluster).available) return undefined;
    const reason = missingClaim(pod, cluster) ?? 'waiting for the DeviceClass that its ResourceClaim names';
    return { kind: 'wait', reason, brief: true };
  },

  report: {
    reads: ({ resourceClaims }) =>
      resourceClaims.length > 0 ? ['ResourceClaim', 'ResourceClaimTemplate', 'ResourceSlice', 'DeviceClass'] : [],
  },
};
