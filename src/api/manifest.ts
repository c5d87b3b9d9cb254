// The fields of Kubernetes objects that Berth reads, as they are on the wire. Objects carry more than is listed.

export type Labels = Readonly<Record<string, string>>;
export type Quantities = Readonly<Record<string, string | number>>;

export interface OwnerReference {
  readonly apiVersion?: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
}

export interface Metadata {
  readonly name?: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly creationTimestamp?: string | null;
  readonly deletionTimestamp?: string;
  readonly deletionGracePeriodSeconds?: number;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly OwnerReference[];
  readonly finalizers?: readonly string[];
}

export interface Manifest {
  readonly metadata: Metadata;
}

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export interface LabelSelector {
  readonly matchLabels?: Labels;
  readonly matchExpressions?: readonly Requirement[];
}

export interface NodeSelectorTerm {
  readonly matchExpressions?: readonly Requirement[];
  readonly matchFields?: readonly Requirement[];
}

export interface NodeSelector {
  readonly nodeSelectorTerms: readonly NodeSelectorTerm[];
}

export interface PreferredNodeTerm {
  readonly weight: number;
  readonly preference: NodeSelectorTerm;
}

/** The API server merges `matchLabelKeys` and `mismatchLabelKeys` into the selector when it creates a pod. */
export interface AffinityTerm {
  readonly labelSelector?: LabelSelector;
  readonly namespaces?: readonly string[];
  readonly namespaceSelector?: LabelSelector;
  readonly topologyKey: string;
}

export interface PodAffinity {
  readonly requiredDuringSchedulingIgnoredDuringExecution?: readonly AffinityTerm[];
  readonly preferredDuringSchedulingIgnoredDuringExecution?: readonly unknown[];
}

export interface Affinity {
  readonly nodeAffinity?: {
    readonly requiredDuringSchedulingIgnoredDuringExecution?: NodeSelector;
    readonly preferredDuringSchedulingIgnoredDuringExecution?: readonly PreferredNodeTerm[];
  };
  readonly podAffinity?: PodAffinity;
  readonly podAntiAffinity?: PodAffinity;
}

export interface SpreadConstraint {
  readonly maxSkew: number;
  readonly topologyKey: string;
  readonly whenUnsatisfiable: string;
  readonly labelSelector?: LabelSelector;
  readonly matchLabelKeys?: readonly string[];
  readonly minDomains?: number;
  readonly nodeAffinityPolicy?: string;
  readonly nodeTaintsPolicy?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
}

export interface Port {
  readonly name?: string;
  readonly containerPort?: number;
  readonly hostPort?: number;
  readonly hostIP?: string;
  readonly protocol?: string;
}

export interface Resources {
  readonly requests?: Quantities;
  readonly limits?: Quantities;
}

/** A field of the pod, as a variable or a file gets it through the downward API. */
export interface DownwardValue {
  readonly fieldRef?: { readonly fieldPath: string };
  readonly resourceFieldRef?: { readonly containerName?: string };
}

export interface Container {
  readonly name: string;
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value?: string; readonly valueFrom?: DownwardValue }[];
  readonly resources?: Resources;
  readonly ports?: readonly Port[];
  readonly restartPolicy?: string;
  readonly restartPolicyRules?: readonly {
    readonly exitCodes?: { readonly operator: string; readonly values?: readonly number[] };
  }[];
  readonly volumeMounts?: readonly { readonly name: string; readonly readOnly?: boolean }[];
  readonly volumeDevices?: readonly { readonly name: string }[];
  readonly readinessProbe?: { readonly initialDelaySeconds?: number };
  readonly lifecycle?: { readonly preStop?: { readonly sleep?: { readonly seconds: number } } };
}

export interface Volume {
  readonly name: string;
  readonly persistentVolumeClaim?: { readonly claimName: string };
  readonly ephemeral?: unknown;
  readonly emptyDir?: { readonly medium?: string };
  readonly hostPath?: unknown;
  readonly downwardAPI?: { readonly items?: readonly DownwardValue[] };
  readonly projected?: { readonly sources?: readonly Pick<Volume, 'downwardAPI'>[] };
}

export interface PodSpec {
  readonly containers: readonly Container[];
  readonly initContainers?: readonly Container[];
  readonly schedulerName?: string;
  readonly nodeName?: string;
  readonly hostNetwork?: boolean;
  readonly os?: { readonly name: string };
  readonly runtimeClassName?: string;
  readonly nodeSelector?: Labels;
  readonly affinity?: Affinity;
  readonly tolerations?: readonly Toleration[];
  readonly topologySpreadConstraints?: readonly SpreadConstraint[];
  readonly overhead?: Quantities;
  readonly resources?: Resources;
  readonly volumes?: readonly Volume[];
  readonly priority?: number;
  readonly priorityClassName?: string;
  /** Kubernetes' own pod groups: in 1.35, and from 1.36. */
  readonly workloadRef?: object;
  readonly schedulingGroup?: { readonly podGroupName?: string };
  readonly preemptionPolicy?: string;
  readonly restartPolicy?: string;
  readonly activeDeadlineSeconds?: number;
  readonly terminationGracePeriodSeconds?: number;
  readonly schedulingGates?: readonly { readonly name: string }[];
  readonly readinessGates?: readonly { readonly conditionType: string }[];
  readonly resourceClaims?: readonly {
    readonly name: string;
    readonly resourceClaimName?: string;
    readonly resourceClaimTemplateName?: string;
  }[];
}

export interface RawCondition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string | null;
}

export interface ContainerExit {
  readonly exitCode: number;
  readonly finishedAt?: string | null;
}

export interface ContainerState {
  readonly waiting?: { readonly reason?: string };
  readonly running?: object;
  readonly terminated?: ContainerExit;
}

/** What a kubelet has put in force for a container or a whole pod, and what it has set aside. */
export interface Allocation {
  readonly resources?: Resources;
  readonly allocatedResources?: Quantities;
}

export interface ContainerStatus extends Allocation {
  readonly name: string;
  readonly restartCount?: number;
  readonly started?: boolean;
  readonly state?: ContainerState;
  readonly lastState?: ContainerState;
}

export interface RawPod extends Manifest {
  readonly spec: PodSpec;
  readonly status?: Allocation & {
    readonly phase?: string;
    /** From 1.33, the condition PodResizePending says this. */
    readonly resize?: string;
    readonly reason?: string;
    readonly podIP?: string;
    readonly startTime?: string;
    readonly nominatedNodeName?: string;
    readonly conditions?: readonly RawCondition[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly resourceClaimStatuses?: readonly { readonly name: string; readonly resourceClaimName?: string }[];
  };
}

export interface RawNode extends Manifest {
  readonly spec?: { readonly unschedulable?: boolean; readonly taints?: readonly Taint[] };
  readonly status?: {
    readonly allocatable?: Quantities;
    readonly conditions?: readonly RawCondition[];
    readonly nodeInfo?: { readonly operatingSystem?: string };
  };
}

export interface Template {
  readonly metadata?: Metadata;
  readonly spec: PodSpec;
}

export interface RawPodTemplate extends Manifest {
  readonly template: Template;
}

export interface RawLease extends Manifest {
  readonly spec?: { readonly holderIdentity?: string; readonly leaseDurationSeconds?: number };
}

/** A ReplicaSet, Job or any other kind that makes pods from `spec.template`. */
export interface RawWorkload extends Manifest {
  readonly spec: {
    readonly template: Template;
    readonly replicas?: number;
    readonly podReplacementPolicy?: string;
    readonly podFailurePolicy?: {
      readonly rules: readonly {
        readonly action: string;
        readonly onPodConditions?: readonly RawCondition[] | null;
        readonly onExitCodes?: { readonly operator: string; readonly values: readonly number[] } | null;
      }[];
    };
    readonly strategy?: { readonly type?: string; readonly rollingUpdate?: { maxUnavailable?: number | string } };
  };
  readonly status?: {
    readonly conditions?: readonly RawCondition[];
    readonly active?: number;
    readonly succeeded?: number;
    readonly failed?: number;
  };
}

export interface RawVolumeClaim extends Manifest {
  readonly spec: {
    readonly volumeName?: string;
    readonly storageClassName?: string;
    readonly accessModes?: readonly string[];
    readonly resources?: Resources;
  };
  readonly status?: { readonly accessModes?: readonly string[] };
}

export interface RawVolume extends Manifest {
  readonly spec: {
    readonly nodeAffinity?: { readonly required?: NodeSelector };
    readonly csi?: { readonly driver: string };
  };
}

export interface RawStorageClass extends Manifest {
  readonly provisioner?: string;
  readonly volumeBindingMode?: string;
  readonly allowedTopologies?: readonly {
    readonly matchLabelExpressions?: readonly { readonly key: string; readonly values: readonly string[] }[];
  }[];
}

export interface RawCsiDriver extends Manifest {
  readonly spec: { readonly storageCapacity?: boolean };
}

export interface RawCsiNode extends Manifest {
  readonly spec: {
    readonly drivers?: readonly { readonly name: string; readonly allocatable?: { readonly count?: number } }[] | null;
  };
}

export interface RawStorageCapacity extends Manifest {
  readonly storageClassName: string;
  readonly nodeTopology?: LabelSelector;
  readonly capacity?: string;
  readonly maximumVolumeSize?: string;
}

export interface RawService extends Manifest {
  readonly spec?: { readonly selector?: Labels };
}

export interface RawLimitRange extends Manifest {
  readonly spec?: {
    readonly limits?: readonly Partial<
      Record<'default' | 'defaultRequest' | 'min' | 'maxLimitRequestRatio', Quantities>
    >[];
  };
}

export interface RawEvent extends Manifest {
  readonly reason?: string;
  readonly message?: string;
  readonly lastTimestamp?: string | null;
}
