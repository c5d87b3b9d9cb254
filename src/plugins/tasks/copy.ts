import { PREFIX } from '../../api/keys.js';
import type { Container, PodSpec, Template, Volume } from '../../api/manifest.js';
import { defaultContainerOf } from '../../api/templates.js';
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
  own: Template,
  { container = defaultContainerOf(own), initContainers }: Choice,
): { main: Container[]; init?: Container[] } {
  return {
    main: own.spec.containers.filter(({ name }) => name === container),
    init: own.spec.initContainers?.filter(({ name }) => initContainers?.includes(name) ?? true),
  };
}

/** The init containers that cannot write to a claim. Any other would prepare the volume again, under the running replica. */
export function harmlessInitContainers({ spec }: Template): string[] {
  const isClaim = (name: string): boolean =>
    !!spec.volumes?.some((volume) => volume.name === name && volume.persistentVolumeClaim);
  const writes = ({ volumeMounts = [], volumeDevices = [] }: Container): boolean =>
    [...volumeMounts.filter(({ readOnly }) => !readOnly), ...volumeDevices].some(({ name }) => isClaim(name));
  return (spec.initContainers ?? []).filter((container) => !writes(container)).map(({ name }) => name);
}

/** A claim can tie the task to a node, so one that none of its containers mounts is left out. */
function keptVolumes(own: Template, choice: Choice): Volume[] | undefined {
  const { main, init = [] } = keptContainers(own, choice);
  const mounts = [...main, ...init].flatMap(({ volumeMounts = [], volumeDevices = [] }) => [
    ...volumeMounts,
    ...volumeDevices,
  ]);
  const wanted = choice.volumes ?? mounts.map(({ name }) => name);
  return own.spec.volumes?.filter(
    ({ name, persistentVolumeClaim, ephemeral }) => !(persistentVolumeClaim ?? ephemeral) || wanted.includes(name),
  );
}

/** Why the copy would run on an empty volume in place of a replica's, if it would and its author has not asked for that. */
export function ephemeralFault(own: Template, choice: Choice): string | undefined {
  const name = choice.volumes ? undefined : keptVolumes(own, choice)?.find(({ ephemeral }) => ephemeral)?.name;
  return (
    name &&
    `it cannot share the ephemeral volume ${name}, since each replica gets its own; name it in the task's volumes for an empty one, or leave it out there`
  );
}

/** The workload's own pod, cut down to run one command. It has no labels, which would put it behind a Service. */
export function copyForCommand(own: Template, choice: Choice, command: readonly string[]): Template {
  const { metadata, spec } = own;
  const volumes = keptVolumes(own, choice);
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
  const { main, init } = keptContainers(own, choice);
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
