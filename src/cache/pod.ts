import type { Conditions } from '../api/conditions.js';
import { SIGNATURE } from '../api/hooks.js';
import { QUEUE_GATE } from '../api/keys.js';
import type { Labels, OwnerReference } from '../api/manifest.js';
import type { RecordOf, wakeRecord } from '../api/records.js';
import type { Identity } from '../api/refs.js';
import type { Needs } from './needs.js';

export interface Pod extends Identity {
  readonly kind: 'Pod';
  readonly version: string;
  readonly created: number;
  /** When the grace period of a terminating pod ends. */
  readonly deletesAt: number | undefined;
  /** The length of that grace period. */
  readonly graceMs: number;
  readonly labels: Labels;
  readonly controller: OwnerReference | undefined;
  /** It names Berth as its scheduler. */
  readonly ours: boolean;
  readonly nodeName: string | undefined;
  readonly nominatedNode: string | undefined;
  readonly phase: string;
  readonly ready: boolean;
  readonly priority: number;
  readonly mayPreempt: boolean;
  readonly gates: readonly string[];
  readonly needs: Needs;
  readonly volumeClaims: readonly string[];
  /** It has a volume whose data a replacement would not get: emptyDir, hostPath or ephemeral. */
  readonly hasLocalData: boolean;
  /** The names of its ResourceClaims. Undefined stands for one that is still to be made from its template. */
  readonly resourceClaims: readonly (string | undefined)[];
  /** It needs one of a node's slots, and queues for it. */
  readonly takesSlot: boolean;
  /** What it counts as in shares, caps and guarantees. It is 0 for a pod that takes no slot. */
  readonly gpus: number;
  /** Pods that have the same value here are one job, and take one slot between them on a node. */
  readonly sharedSlot?: string | undefined;
  /** What the plugins have read from it. See `podData`. */
  readonly data: Readonly<Record<string, unknown>>;
  /** Each names a bad key or record, and its fix. A pod with any is neither placed nor evicted. */
  readonly problems: readonly string[];
  /** One of its records is damaged or from a later release. Berth leaves such a pod alone. */
  readonly unreadable: boolean;
  /** Keys that do nothing because another scheduler has the pod. */
  readonly inert: readonly string[];
  /** The node whose room is on record for it while it is waiting on permit. */
  readonly heldNode: string | undefined;
  readonly wake: RecordOf<typeof wakeRecord> | undefined;
  /** Why it must never be evicted, if so. */
  readonly immunity: string | undefined;
  /** Someone has evicted it through the Eviction API. */
  readonly evicted: boolean;
  /** Empty for a bound pod that no plugin follows. */
  readonly conditions: Conditions;
  readonly ip: string | undefined;
  /** Of its main containers together. */
  readonly restarts: number;
  readonly deadlineSeconds: number | undefined;
  /** When its Job's own deadline passes. */
  readonly jobEndsAt?: number | undefined;
  /** The grace period that it will get when it is stopped. */
  readonly stopSeconds: number;
  /** Its containers are always restarted and it has no deadline, as in a Deployment. */
  readonly endless: boolean;
  /** When its Binding was made, to the second. */
  readonly boundAt: number | undefined;
  /** When a kubelet accepted it. Its deadline counts from then. */
  readonly startedAt: number | undefined;
  /** How long it ran, if it has ended and says when. */
  readonly ranMs: number | undefined;
}

export const NO_DATA: Pod['data'] = {};

/** Whether any plugin has read something from the pod. */
export function hasData(pod: Pod): boolean {
  return pod.data !== NO_DATA;
}

/** The same for pods that take one slot between them. */
export function slotKeyOf({ sharedSlot, uid }: Pick<Pod, 'sharedSlot' | 'uid'>): string {
  return sharedSlot ?? uid;
}

/** Whether it takes a slot that no other pod can share. Counting these gives the fewest slots that some pods need. */
export function takesOwnSlot(pod: Pod): boolean {
  return pod.takesSlot && pod.sharedSlot === undefined;
}

export function isFinished(pod: Pod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
}

/** The latest time at which the pod leaves its node by itself, if it has a deadline. One that has not started is taken to start now. */
export function endsBy(
  { deletesAt, deadlineSeconds = Infinity, jobEndsAt = Infinity, stopSeconds, startedAt }: Pod,
  now: number,
): number | undefined {
  const end = deletesAt ?? Math.min((startedAt ?? now) + deadlineSeconds * 1000, jobEndsAt) + stopSeconds * 1000;
  return end < Infinity ? end : undefined;
}

/** Neither finished nor terminating. */
export function isAlive(pod: Pod): boolean {
  return !isFinished(pod) && pod.deletesAt === undefined;
}

export function isWaiting(pod: Pod): boolean {
  return pod.nodeName === undefined && isAlive(pod);
}

/** kube-scheduler's last attempt found no node. */
export function isUnschedulable(pod: Pod): boolean {
  return pod.conditions.PodScheduled?.reason === 'Unschedulable';
}

/**
 * Whether Berth's answer had a part in parking the pod. Only such a pod wakes when its annotations change: from 1.32
 * on, one that the built-in filters alone refused is retried just for the events that they name.
 */
export function isParked(pod: Pod): boolean {
  return isUnschedulable(pod) && !!pod.conditions.PodScheduled?.message.includes(SIGNATURE);
}

/** The node that the pod is nominated for, if that was Berth's doing and not kube-scheduler's. */
export function ownNominationOf({ nominatedNode, wake }: Pod): string | undefined {
  return nominatedNode === wake?.node ? nominatedNode : undefined;
}

export function isQueueGated(pod: Pod): boolean {
  return pod.gates.includes(QUEUE_GATE);
}

/** kube-scheduler will not get to it by itself. */
export function isStalled(pod: Pod): boolean {
  return isQueueGated(pod) || isUnschedulable(pod);
}

/** It takes a slot, or may be in a pod group with one that does. */
export function mayQueue(pod: Pod): boolean {
  return pod.takesSlot || hasData(pod);
}

/** Someone else's gate keeps it from kube-scheduler. */
export function hasOtherGate(pod: Pod): boolean {
  return pod.gates.some((gate) => gate !== QUEUE_GATE);
}

/** These replace a pod that ends, so their pods are meant to run for ever. */
const SERVICES = ['ReplicaSet', 'ReplicationController', 'StatefulSet', 'DaemonSet'];

export function isService({ controller }: Pod): boolean {
  return SERVICES.includes(controller?.kind ?? '');
}

export function deploymentOf({ controller, labels }: Pick<Pod, 'controller' | 'labels'>): string | undefined {
  const hash = labels['pod-template-hash'];
  if (controller?.kind !== 'ReplicaSet' || hash === undefined || !controller.name.endsWith(`-${hash}`))
    return undefined;
  return controller.name.slice(0, -hash.length - 1);
}

/** The same for all revisions of a Deployment, and for a pod and its replacement. */
export function workloadOf(pod: Pod): string {
  const deployment = deploymentOf(pod);
  if (deployment !== undefined) return `${pod.namespace}/Deployment/${deployment}`;
  return `${pod.namespace}/${pod.controller?.kind ?? 'Pod'}/${pod.controller?.name ?? pod.name}`;
}

/** As kubectl names it, such as `job/train`. */
export function workloadNameOf(pod: Pod): string {
  const [, kind = '', name = ''] = workloadOf(pod).split('/');
  return `${kind.toLowerCase()}/${name}`;
}

/** Whether the two belong to different revisions of one Deployment. */
export function isOtherRevision(pod: Pod, other: Pod): boolean {
  return (
    pod.controller?.uid !== other.controller?.uid &&
    deploymentOf(pod) !== undefined &&
    workloadOf(pod) === workloadOf(other)
  );
}

export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

export function byAge(a: Pod, b: Pod): number {
  return (
    a.created - b.created ||
    compareText(a.name, b.name) ||
    compareText(a.namespace, b.namespace) ||
    compareText(a.uid, b.uid)
  );
}

export function byQueueOrder(a: Pod, b: Pod): number {
  return b.priority - a.priority || byAge(a, b);
}
