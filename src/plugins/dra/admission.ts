// A claim from a template is made after its pod. So the webhook reads the template to tell whether the pod is a GPU job.
import type { RawClaimTemplate } from '../../api/manifest.js';
import { keyOf } from '../../api/refs.js';
import { watch } from '../../cache/extensions.js';
import { identify, slimResourceClaim, type Versioned } from '../../cache/objects.js';
import { gpuConfig } from '../../config/gpu.js';
import type { Config } from '../../config/schema.js';
import type { PluginAdmission } from '../../framework/plugin.js';
import { optsOut } from './amend.js';

const claimTemplates = watch<Versioned & { readonly classes: readonly string[] }>({
  kind: 'ResourceClaimTemplate',
  scope: 'namespaced',
  optional: true,
  keyOf,
  slim(raw: RawClaimTemplate) {
    const { requests } = slimResourceClaim({ ...raw.spec, metadata: raw.metadata });
    return {
      ...identify('ResourceClaimTemplate', raw),
      classes: requests.flat().map(({ deviceClass }) => deviceClass),
    };
  },
});

/** A pod can ask for a device of any class by such a name. */
function slotResources(config: Config): string[] {
  return gpuConfig(config).deviceClasses.map((name) => `deviceclass.resource.kubernetes.io/${name}`);
}

export const draAdmission: PluginAdmission = {
  watches: (config) => (gpuConfig(config).deviceClasses.length > 0 ? [claimTemplates] : []),

  slotResources,

  // A claim, its template or its class may be applied after the pod, or just before it.
  mayTakeSlot(pod, { spec }, { cluster, config }) {
    const gpuClasses = gpuConfig(config).deviceClasses;
    if (gpuClasses.length === 0 || optsOut(pod)) return false;
    const claimed = (spec.resourceClaims ?? []).map(({ resourceClaimName, resourceClaimTemplateName = '' }) =>
      resourceClaimName === undefined
        ? claimTemplates(cluster).get(`${pod.namespace}/${resourceClaimTemplateName}`)?.classes
        : cluster.resourceClaims
            .get(`${pod.namespace}/${resourceClaimName}`)
            ?.requests.flat()
            .map(({ deviceClass }) => deviceClass),
    );
    return (
      claimed.some((classes) => classes?.some((name) => gpuClasses.includes(name)) ?? true) ||
      slotResources(config).some((name) => name in pod.needs.requests)
    );
  },

  foresee(pod, { spec }, { cluster, config }) {
    const claimsGpu = spec.resourceClaims?.some(({ resourceClaimTemplateName = '' }) =>
      claimTemplates(cluster)
        .get(`${pod.namespace}/${resourceClaimTemplateName}`)
        ?.classes.some((name) => gpuConfig(config).deviceClasses.includes(name)),
    );
    return claimsGpu && !optsOut(pod) ? { ...pod, takesSlot: true } : pod;
  },
};
