/** The kinds that Berth reads or writes, with the API group that serves each. */
export const KINDS = {
  Pod: ['v1', 'pods'],
  Node: ['v1', 'nodes'],
  Namespace: ['v1', 'namespaces'],
  Event: ['v1', 'events'],
  PodTemplate: ['v1', 'podtemplates'],
  PersistentVolume: ['v1', 'persistentvolumes'],
  PersistentVolumeClaim: ['v1', 'persistentvolumeclaims'],
  Service: ['v1', 'services'],
  LimitRange: ['v1', 'limitranges'],
  ResourceQuota: ['v1', 'resourcequotas'],
  ServiceAccount: ['v1', 'serviceaccounts'],
  StorageClass: ['storage.k8s.io/v1', 'storageclasses'],
  CSIDriver: ['storage.k8s.io/v1', 'csidrivers'],
  CSINode: ['storage.k8s.io/v1', 'csinodes'],
  CSIStorageCapacity: ['storage.k8s.io/v1', 'csistoragecapacities'],
  Lease: ['coordination.k8s.io/v1', 'leases'],
  Job: ['batch/v1', 'jobs'],
  CronJob: ['batch/v1', 'cronjobs'],
  ReplicaSet: ['apps/v1', 'replicasets'],
  Deployment: ['apps/v1', 'deployments'],
  StatefulSet: ['apps/v1', 'statefulsets'],
  ControllerRevision: ['apps/v1', 'controllerrevisions'],
  DaemonSet: ['apps/v1', 'daemonsets'],
  PodDisruptionBudget: ['policy/v1', 'poddisruptionbudgets'],
  ResourceClaimTemplate: ['resource.k8s.io/v1', 'resourceclaimtemplates'],
  ResourceClaim: ['resource.k8s.io/v1', 'resourceclaims'],
  ResourceSlice: ['resource.k8s.io/v1', 'resourceslices'],
  DeviceClass: ['resource.k8s.io/v1', 'deviceclasses'],
  PodGroup: ['scheduling.k8s.io/v1beta1', 'podgroups'],
  JobSet: ['jobset.x-k8s.io/v1alpha2', 'jobsets'],
  PyTorchJob: ['kubeflow.org/v1', 'pytorchjobs'],
  MPIJob: ['kubeflow.org/v2beta1', 'mpijobs'],
  RayCluster: ['ray.io/v1', 'rayclusters'],
  LeaderWorkerSet: ['leaderworkerset.x-k8s.io/v1', 'leaderworkersets'],
} as const;

export type Kind = keyof typeof KINDS;

/** One object, or without a name all of its kind. */
export interface Ref {
  readonly kind: Kind;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

/** One object in one lifetime: names are reused, UIDs are not. */
export interface Identity extends Ref {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export function pathOf({ kind, namespace, name }: Ref, subresource?: string): string {
  const [version, plural] = KINDS[kind];
  const parts = [version === 'v1' ? '/api/v1' : `/apis/${version}`];
  if (namespace) parts.push('namespaces', encodeURIComponent(namespace));
  parts.push(plural);
  if (name !== undefined) parts.push(encodeURIComponent(name));
  if (subresource) parts.push(subresource);
  return parts.join('/');
}

export function keyOf(object: { readonly namespace: string; readonly name: string }): string {
  return `${object.namespace}/${object.name}`;
}
