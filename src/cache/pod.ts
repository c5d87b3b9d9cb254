import type { Conditions } from '../api/conditions.js';
import type { Intent } from './intent.js';
import { HELD, QUEUE_GATE } from '../api/keys.js';
import type { Labels, OwnerReference } from '../api/manifest.js';
import type { Needs } from './needs.js';
import type { PodRecords } from '../api/records.js';
import type { Identity } from '../api/refs.js';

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
  readonly priority: number;
  readonly mayPreempt: boolean;
  readonly gates: readonly string[];
  readonly needs: Needs;
  readonly volumeClaims: readonly string[];
  readonly gpuJob: boolean;
  readonly intent: Intent;
  readonly records: PodRecords;
  /** Why it must never be evicted, if so. */
  readonly immunity: string | undefined;
  /** Empty for a bound pod that uses no rule. */
  readonly conditions: Conditions;
  readonly ip: string | undefined;
  readonly peerIp: string | undefined;
  /** Of its main containers together. */
  readonly restarts: number;
  readonly deadlineSeconds: number | undefined;
  /** It lists Berth's condition as a readiness gate. */
  readonly awaitsConfiguration: boolean;
}

export function isFinished(pod: Pod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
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

/** The node that the pod is nominated for, if that was Berth's doing and not kube-scheduler's. */
export function steeredNodeOf({ nominatedNode, records }: Pod): string | undefined {
  return nominatedNode === records.wake?.node ? nominatedNode : undefined;
}

export function isQueueGated(pod: Pod): boolean {
  return pod.gates.includes(QUEUE_GATE);
}

/** Someone else's gate keeps it from kube-scheduler. */
export function hasOtherGate(pod: Pod): boolean {
  return pod.gates.some((gate) => gate !== QUEUE_GATE);
}

export function problemsOf({ intent, records }: Pod): readonly string[] {
  if (records.unreadable === undefined) return intent.problems;
  return [...intent.problems, `the annotation ${records.unreadable} is damaged or from a later release of Berth`];
}

/** The record counts only beside the condition, which users cannot write. */
export function heldNodeOf(pod: Pod): string | undefined {
  return pod.conditions[HELD]?.met && isWaiting(pod) ? pod.records.held?.node : undefined;
}

export function deploymentOf({ controller, labels }: Pod): string | undefined {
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
