// Kubernetes objects as they are on the wire, from the client library's types. Nothing of the library is loaded here.
import type * as k8s from '@kubernetes/client-node';

/** The library's type as read-only JSON: a time is text, and `default` and `int` have their real names. */
type Wire<T> = T extends Date
  ? string | null
  : T extends (infer Item)[]
    ? readonly Wire<Item>[]
    : T extends object
      ? Fields<Omit<T, MayLack> & Partial<Pick<T, keyof T & MayLack>>>
      : T;

type Fields<T> = {
  readonly [Key in keyof T as Key extends `_${infer Name}` ? Name : Key]: Key extends
    'requests' | 'limits' | 'overhead' | 'allocatedResources'
    ? T[Key] extends Labels | undefined
      ? Quantities
      : Wire<T[Key]>
    : Wire<T[Key]>;
};

/** Fields that the library requires, but that can be null on the wire or missing from an object that Berth has made up. */
type MayLack =
  | 'action'
  | 'apiVersion'
  | 'containerPort'
  | 'drivers'
  | 'image'
  | 'imageID'
  | 'involvedObject'
  | 'provisioner'
  | 'ready'
  | 'restartCount';

/** An object with the fields that the API server always sets, which the library's types leave optional. */
type Stored<T, Always extends keyof Wire<T> = never> = Wire<T> & Manifest & Required<Pick<Wire<T>, Always>>;

export type Labels = Readonly<Record<string, string>>;
/** A manifest that a person wrote may have a number where the API server has text. */
export type Quantities = Readonly<Record<string, string | number>>;

export type Metadata = Wire<k8s.V1ObjectMeta>;
export type OwnerReference = Wire<k8s.V1OwnerReference>;
export type Requirement = Wire<k8s.V1LabelSelectorRequirement>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type NodeSelectorTerm = Wire<k8s.V1NodeSelectorTerm>;
export type NodeSelector = Wire<k8s.V1NodeSelector>;
export type PreferredNodeTerm = Wire<k8s.V1PreferredSchedulingTerm>;
/** The API server merges `matchLabelKeys` and `mismatchLabelKeys` into the selector when it creates a pod. */
export type AffinityTerm = Wire<k8s.V1PodAffinityTerm>;
export type PreferredPodTerm = Wire<k8s.V1WeightedPodAffinityTerm>;
export type PodAffinity = Wire<k8s.V1PodAffinity>;
export type Affinity = Wire<k8s.V1Affinity>;
export type SpreadConstraint = Wire<k8s.V1TopologySpreadConstraint>;
export type Toleration = Wire<k8s.V1Toleration>;
export type Taint = Wire<k8s.V1Taint>;
export type Port = Wire<k8s.V1ContainerPort>;
export type Resources = Wire<k8s.V1ResourceRequirements>;
/** A field of the pod, as a variable or a file gets it through the downward API. */
export type DownwardValue = Pick<Wire<k8s.V1EnvVarSource>, 'fieldRef' | 'resourceFieldRef'>;
export type Container = Wire<k8s.V1Container>;
export type Volume = Wire<k8s.V1Volume>;
export type PodSpec = Wire<k8s.V1PodSpec> & {
  /** Kubernetes' own pod groups, which are newer than the client library: in 1.35, and from 1.36. */
  readonly workloadRef?: object;
  readonly schedulingGroup?: { readonly podGroupName?: string };
};
export type RawCondition = Wire<k8s.V1PodCondition>;
export type ContainerExit = Wire<k8s.V1ContainerStateTerminated>;
export type ContainerState = Wire<k8s.V1ContainerState>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
/** What a kubelet has put in force for a container or a whole pod, and what it has set aside. */
export type Allocation = Pick<ContainerStatus, 'resources' | 'allocatedResources'>;

export interface Manifest {
  readonly metadata: Metadata;
}

export interface Template {
  readonly metadata?: Metadata;
  readonly spec: PodSpec;
}

/** A ReplicaSet, Job or any other kind that makes pods from `spec.template`. */
export interface RawWorkload extends Manifest {
  readonly spec: Partial<Wire<k8s.V1JobSpec & k8s.V1DeploymentSpec>> & { readonly template: Template };
  readonly status?: Wire<k8s.V1JobStatus>;
}

export type RawPod = Stored<k8s.V1Pod, 'spec'> & { readonly status?: Allocation };
export type RawNode = Stored<k8s.V1Node>;
export type RawPodTemplate = Manifest & { readonly template: Template };
export type RawLease = Stored<k8s.V1Lease>;
export type RawVolumeClaim = Stored<k8s.V1PersistentVolumeClaim, 'spec'>;
export type RawVolume = Stored<k8s.V1PersistentVolume, 'spec'>;
export type RawStorageClass = Stored<k8s.V1StorageClass>;
export type RawCsiDriver = Stored<k8s.V1CSIDriver>;
export type RawCsiNode = Stored<k8s.V1CSINode>;
export type RawStorageCapacity = Stored<k8s.V1CSIStorageCapacity>;
export type RawSecret = Stored<k8s.V1Secret>;
export type RawRegistration = Stored<k8s.V1MutatingWebhookConfiguration, 'webhooks'>;
export type RawService = Stored<k8s.V1Service>;
export type RawLimitRange = Stored<k8s.V1LimitRange>;
export type RawEvent = Stored<k8s.CoreV1Event>;
export type RawStatefulSet = Stored<k8s.V1StatefulSet, 'spec'>;
export type RawBudget = Stored<k8s.V1PodDisruptionBudget>;
export type RawQuota = Stored<k8s.V1ResourceQuota>;
export type RawResourceClaim = Stored<Partial<k8s.ResourceV1ResourceClaim>>;
export type RawClaimTemplate = Stored<k8s.V1ResourceClaimTemplate>;
export type RawDeviceClass = Stored<Partial<k8s.V1DeviceClass>>;
export type RawSlice = Stored<k8s.V1ResourceSlice>;
export type RawDevice = Wire<k8s.V1Device>;
export type DeviceAttribute = Wire<k8s.V1DeviceAttribute>;
export type DeviceSelector = Wire<k8s.V1DeviceSelector>;
export type QuotaScope = Wire<k8s.V1ScopedResourceSelectorRequirement>;
export type Handler = Wire<k8s.V1LifecycleHandler>;
