// What the server tells the page. The lists of `status` are those of `berth status -o json`.

export interface Named {
  readonly namespace: string;
  readonly name: string;
}

/** With a UID, that very pod, although another may have its name by now. */
export interface PodRef extends Named {
  readonly uid?: string | undefined;
}

export interface Advice {
  readonly message: string;
  readonly fix: string | null;
}

export interface Cause extends Advice {
  readonly code: string;
}

export interface GpuNode {
  readonly name: string;
  readonly slots: number | null;
  readonly freeSlots: number | null;
  readonly gpus: number | null;
  readonly idleGpus: number | null;
  readonly holders: readonly Named[];
}

export interface ClosingNode {
  readonly name: string;
  readonly closesAt: string;
  readonly overrunning: readonly Named[] | null;
}

export interface Holder extends Named {
  readonly workload: string;
  readonly node: string;
  readonly gpus: number;
  readonly since: string | null;
  readonly expectedEnd: string | null;
}

export interface QueueEntry extends Named {
  readonly position: number | null;
  readonly with: readonly string[];
  readonly gpus: number;
  readonly priority: number;
  readonly expedited: boolean;
  readonly since: string;
  readonly gated: boolean;
  readonly message: string | null;
  readonly estimatedStart?: string;
}

/** It is named after one pod of its queue entry, which need not be the first. */
export interface Reservation extends Named {
  readonly slots: number;
  readonly keptSlots: number;
  readonly nodes: readonly string[];
  readonly due: string | null;
}

/** Amounts are in GPUs, unless their name says slots. */
export interface Share {
  readonly namespace: string;
  readonly weight: number;
  readonly maxSlots: number | null;
  readonly maxGpus: number | null;
  readonly maxRuntimeSeconds: number | null;
  readonly guarantee: number;
  readonly held: number;
  readonly waitingGpus: number;
  readonly share: number | null;
}

export interface Pair {
  readonly namespace: string;
  readonly state: string;
  readonly client: string | null;
  readonly clientNode: string | null;
  readonly server: string | null;
  readonly serverNode: string | null;
  /** The Event on one of its pods, if it has failed. `berth status` lists no such pair. */
  readonly failure?: { readonly name: string; readonly uid: string; readonly message: string };
}

export interface Group extends Named {
  readonly state: string;
  readonly members: number;
  readonly placed: number;
  readonly pods: readonly string[];
  readonly nodes: readonly string[];
}

export interface Gang extends Group {
  readonly size: number;
  readonly note: string | null;
}

export interface Task {
  readonly namespace: string;
  readonly kind: 'run-once' | 'run-after-ready';
  readonly owner: string;
  readonly job: string;
  readonly state: string;
  readonly message: string | null;
}

export interface Violation {
  readonly namespace: string;
  readonly pod: string;
  readonly reason: string;
  readonly message: string;
}

/** It is named after the pod that the moves make room for. */
export interface Moves extends Named {
  readonly node: string;
  readonly moves: number;
  readonly done: number | null;
  readonly to: readonly string[];
}

export interface Status {
  readonly gpuNodes: readonly GpuNode[];
  readonly closingNodes: readonly ClosingNode[];
  readonly holders: readonly Holder[];
  readonly queue: readonly QueueEntry[];
  readonly reservations: readonly Reservation[];
  readonly shares: readonly Share[];
  readonly pairs: readonly Pair[];
  readonly groups: readonly Group[];
  readonly gangs: readonly Gang[];
  readonly tasks: readonly Task[];
  readonly moves: readonly Moves[];
  readonly violations: readonly Violation[];
  readonly notes: readonly string[];
}

export interface NodeSummary {
  readonly name: string;
  readonly os: string;
  readonly state: 'ready' | 'cordoned' | 'not ready' | 'unhealthy';
  /** Null if the caller may not list all pods. */
  readonly pods: number | null;
  /** How much of its CPU the pods request, in percent. */
  readonly cpu: number | null;
}

export interface PodSummary extends Named {
  readonly state: string;
  readonly node: string | null;
  /** The name of its controller or, in a StatefulSet, of its revision. */
  readonly owner: string | null;
}

/** One of Berth's pods that has no node, and is not in the queue for slots. */
export interface WaitingPod extends Named {
  readonly since: string;
  readonly message: string | null;
}

export interface Eviction extends Named {
  readonly uid: string;
  readonly time: string;
  /** The component that reported it. */
  readonly by: string;
  readonly message: string;
}

export interface Picture {
  readonly kind: 'picture';
  readonly status: Status;
  /** The first entry of the queue that has no estimate, and why. */
  readonly noEstimate: (Named & Advice) | null;
  /** Null if the caller may not list them. */
  readonly nodes: readonly NodeSummary[] | null;
  /** All of Berth's. */
  readonly pods: readonly PodSummary[];
  readonly waiting: readonly WaitingPod[];
  /** Newest first. Null if the caller may not list Events. */
  readonly evictions: readonly Eviction[] | null;
  /** Why nothing is being scheduled, if so. */
  readonly outage: string | null;
  /** Why it has stopped following the cluster, if it has. */
  readonly fault: string | null;
}

/** Why there is no picture yet. */
export type NoPicture =
  { readonly kind: 'loading' } | { readonly kind: 'forbidden' | 'unreachable'; readonly message: string };

/** The answer of `api/cluster`. */
export type ClusterReply = (Picture | NoPicture) & { readonly server: string };

/** The answer of `api/node`. */
export interface NodeReply {
  /** Why it is unhealthy. */
  readonly causes: readonly Cause[];
  readonly pods: readonly (Named & { readonly phase: string })[];
}

/** The answer of `api/explain`, which is that of `berth explain -o json`. */
export interface ExplainReply extends Named, Pick<QueueEntry, 'position' | 'estimatedStart'> {
  readonly state: string;
  readonly node: string | null;
  readonly causes: readonly Cause[];
  readonly noEstimate?: Advice;
  readonly events: readonly { readonly time: string | null; readonly reason: string; readonly message: string }[];
  readonly notes: readonly string[];
}
