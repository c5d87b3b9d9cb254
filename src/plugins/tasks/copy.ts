import { PREFIX } from '../../api/keys.js';
import type { Container, PodSpec, Quantities, Template } from '../../api/manifest.js';
import { slotsOf } from '../../cache/extensions.js';
import type { View } from '../../framework/plugin.js';

const SERVING_FIELDS = [
  'args',
  'livenessProbe',
  'readinessProbe',
  'startupProbe',
  'lifecycle',
  'restartPolicy',
  'restartPolicyRules',
];
const REPLICA_FIELDS = [
  'nodeName',
  'hostname',
  'hostnameOverride',
  'subdomain',
  'readinessGates',
  'schedulingGates',
  'topologySpreadConstraints',
  'resourceClaims',
  'ephemeralContainers',
  'activeDeadlineSeconds',
  // Admission works these out again.
  'priority',
  'preemptionPolicy',
  'overhead',
];
const APPARMOR = 'container.apparmor.security.beta.kubernetes.io/';

function without<T extends object>(object: T, drop: (key: string) => boolean): T {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !drop(key))) as T;
}

/** The workload's own pod, cut down to run one command. It has no labels, which would put it behind a Service. */
export function copyForCommand(
  { metadata, spec }: Template,
  name: string | undefined,
  command: readonly string[],
  { config, plugins }: View,
): Template {
  const isDevice = (resource: string): boolean => slotsOf(plugins)?.isResource(resource, config) ?? false;
  const volumes = spec.volumes?.filter((volume) => !volume.persistentVolumeClaim);
  // A StatefulSet's template also mounts claims that are not among its volumes.
  const unclaimed = <T extends { readonly name: string }>(items: readonly T[] | undefined): T[] | undefined =>
    items?.filter((item) => volumes?.some((volume) => volume.name === item.name));
  const noDevices = (quantities: Quantities | undefined): Quantities | undefined =>
    quantities && without(quantities, isDevice);
  const trim = (container: Container): Container => ({
    // The API server refuses a resize policy that restarts a container in a pod that never restarts.
    ...without(container, (field) => field === 'resizePolicy'),
    // A sidecar's probe may name one of its ports, so only the claim on the node's port goes.
    ports: spec.hostNetwork ? undefined : container.ports?.map((port) => ({ ...port, hostPort: undefined })),
    resources: { requests: noDevices(container.resources?.requests), limits: noDevices(container.resources?.limits) },
    volumeMounts: unclaimed(container.volumeMounts),
    volumeDevices: unclaimed(container.volumeDevices),
  });
  const containers = spec.containers
    .filter((container, index) => (name === undefined ? index === 0 : container.name === name))
    .map((container) => ({
      ...without(trim(container), (field) => SERVING_FIELDS.includes(field)),
      ports: undefined,
      command,
    }));
  const dropped = spec.containers.filter((container) => container.name !== containers[0]?.name);
  const copy: PodSpec = {
    ...without(spec, (field) => REPLICA_FIELDS.includes(field)),
    containers,
    initContainers: spec.initContainers?.map(trim),
    volumes,
    affinity: spec.affinity?.nodeAffinity && { nodeAffinity: spec.affinity.nodeAffinity },
  };
  const annotations = without(
    metadata?.annotations ?? {},
    (key) => key.includes(PREFIX) || dropped.some((container) => key === APPARMOR + container.name),
  );
  return { metadata: { annotations }, spec: copy };
}
