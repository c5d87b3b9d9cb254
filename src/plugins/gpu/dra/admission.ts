// A claim from a template is made after its pod. So the webhook reads the template to tell whether the pod is a GPU job.
import type { Manifest } from '../../../api/manifest.js';
import { keyOf } from '../../../api/refs.js';
import { watch } from '../../../cache/extensions.js';
import { identify, slimResourceClaim, type RawResourceClaim, type Versioned } from '../../../cache/objects.js';
import type { PluginAdmission } from '../../../framework/plugin.js';
import { gpuConfig } from '../config.js';
import { optsOut } from './amend.js';

interface RawTemplate extends Manifest {
  readonly spec?: Pick<RawResourceClaim, 'spec'>;
}

const claimTemplates = watch<Versioned & { readonly classes: readonly string[] }>({
  kind: 'ResourceClaimTemplate',
  scope: 'namespaced',
  optional: true,
  keyOf,
  slim(raw: RawTemplate) {
    const { requests } = slimResourceClaim({ ...raw.spec, metadata: raw.metadata });
    return {
      ...identify('ResourceClaimTemplate', raw),
      classes: requests.flat().map(({ deviceClass }) => deviceClass),
    };
  },
});

export const draAdmission: PluginAdmission = {
  watches: (config) => (gpuConfig(config).deviceClasses.length > 0 ? [claimTemplates] : []),

  foresee(pod, { spec }, { cluster, config }) {
    const claimsGpu = spec.resourceClaims?.some(({ resourceClaimTemplateName = '' }) =>
      claimTemplates(cluster)
        .get(`${pod.namespace}/${resourceClaimTemplateName}`)
        ?.classes.some((name) => gpuConfig(config).deviceClasses.includes(name)),
    );
    return claimsGpu && !optsOut(pod) ? { ...pod, takesSlot: true } : pod;
  },
};
