import { PREFIX } from '../../api/keys.js';
import type { Container, PodSpec, Template, Volume } from '../../api/manifest.js';
import { withoutPorts } from './references.js';
import type { Task } from './task.js';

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
  'setHostnameAsFQDN',
  'readinessGates',
  'schedulingGates',
  'topologySpreadConstraints',
  'resourceClaims',
  'ephemeralContainers',
  'activeDeadlineSeconds',
  // These would put the task in the replicas' gang.
  'workloadRef',
  'schedulingGroup',
  // Admission works these out again.
  'priority',
  'preemptionPolicy',
  'overhead',
];

type Choice = Pick<Task, 'container' | 'initContainers' | 'volumes'>;

export function without<T extends object>(object: T, drop: (key: string) => boolean): T {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !drop(key))) as T;
}

function keptContainers(
  spec: PodSpec,
  { container, initContainers }: Choice,
): { main: Container[]; init?: Container[] } {
  return {
    main: spec.containers.filter(({ name }, index) => (container === undefined ? index === 0 : name === container)),
    init: spec.initContainers?.filter(({ name }) => initContainers?.includes(name) ?? true),
  };
}

function isKept({ name, persistentVolumeClaim }: Volume, { volumes }: Choice): boolean {
  return !persistentVolumeClaim || volumes.includes(name);
}

/** The workload's own pod, cut down to run one command. It has no labels, which would put it behind a Service. */
export function copyForCommand({ metadata, spec }: Template, choice: Choice, command: readonly string[]): Template {
  const volumes = spec.volumes?.filter((volume) => isKept(volume, choice));
  const ofVolumes = <T extends { readonly name: string }>(items: readonly T[] | undefined): T[] | undefined =>
    items?.filter((item) => volumes?.some((volume) => volume.name === item.name));
  const trim = (container: Container): Container => ({
    // The API server refuses a resize policy that restarts a container in a pod that never restarts.
    ...without(container, (field) => field === 'resizePolicy'),
    ports: container.ports?.map((port) => ({ ...port, hostPort: undefined })),
    resources: { requests: container.resources?.requests, limits: container.resources?.limits },
    volumeMounts: ofVolumes(container.volumeMounts),
    volumeDevices: ofVolumes(container.volumeDevices),
  });
  const { main, init } = keptContainers(spec, choice);
  const copy: PodSpec = {
    ...without(spec, (field) => REPLICA_FIELDS.includes(field)),
    containers: main.map((container) => ({
      ...without(trim(container), (field) => SERVING_FIELDS.includes(field)),
      ports: undefined,
      command,
    })),
    // On the host's network, every port is a host port.
    initContainers: init?.map((container) => trim(spec.hostNetwork ? withoutPorts(container) : container)),
    volumes,
    affinity: spec.affinity?.nodeAffinity && { nodeAffinity: spec.affinity.nodeAffinity },
  };
  return { metadata: { annotations: without(metadata?.annotations ?? {}, (key) => key.includes(PREFIX)) }, spec: copy };
}

/** The claims that the copy drops although one of its containers mounts them. */
export function droppedClaims(
  { spec }: Template,
  choice: Choice,
): { volume: string; claim: string; container: string }[] {
  const { main, init = [] } = keptContainers(spec, choice);
  return (spec.volumes ?? []).flatMap((volume) => {
    const claim = volume.persistentVolumeClaim?.claimName;
    const user = [...main, ...init].find(({ volumeMounts = [], volumeDevices = [] }) =>
      [...volumeMounts, ...volumeDevices].some(({ name }) => name === volume.name),
    );
    return claim !== undefined && user && !isKept(volume, choice)
      ? { volume: volume.name, claim, container: user.name }
      : [];
  });
}
