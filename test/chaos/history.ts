import { conditionOf, hasEnded, type LivePod } from '../../src/sandbox/pod-watch.js';

/** The longest that Berth may still act on something that has passed: a pause, a stale view and a late write. */
export const HINDSIGHT_MS = 12_000;

export interface Life {
  /** As last seen. */
  pod: LivePod;
  gone: boolean;
  wasReady: boolean;
  /** The partner that it named when it was bound. */
  partner?: string;
}

export function labelOf(pod: LivePod, key: string): string | undefined {
  return pod.metadata.labels?.[`berth.scheduler/${key}`];
}

export function annotationOf(pod: LivePod, key: string): string | undefined {
  return pod.metadata.annotations?.[`berth.scheduler/${key}`];
}

export function holds(pod: LivePod | undefined, condition: string): boolean {
  return conditionOf(pod, condition)?.status === 'True';
}

export function roleOf(pod: LivePod): string | undefined {
  if (annotationOf(pod, 'server-template')) return 'client';
  return labelOf(pod, 'server-of') ? 'server' : labelOf(pod, 'role');
}

/** Every pod that a run has had, and what the run itself did to pods and nodes. */
export class History {
  /** By name, which no run uses twice. */
  readonly lives = new Map<string, Life>();
  /** The UIDs of the pods that a fault deleted. */
  readonly removed = new Set<string>();
  /** When each node that was deleted or not Ready came back. */
  readonly lostUntil = new Map<string, number>();
  /** When each group last stopped being split or short of a member. */
  readonly apartUntil = new Map<string, number>();

  record(pod: LivePod, gone: boolean): void {
    const life = this.lives.get(pod.metadata.name) ?? { pod, gone, wasReady: false };
    this.lives.set(pod.metadata.name, Object.assign(life, { pod, gone }));
    life.wasReady ||= holds(pod, 'Ready');
    if (pod.spec.nodeName) life.partner ??= annotationOf(pod, 'peer-name');
    const group = pod.metadata.labels?.together;
    if (group === undefined) return;
    if (!this.isTogether(group)) this.apartUntil.set(group, Infinity);
    else if (this.apartUntil.get(group) === Infinity) this.apartUntil.set(group, performance.now());
  }

  all(): LivePod[] {
    return [...this.lives.values()].map(({ pod }) => pod);
  }

  /** Neither finished nor gone. A terminating pod is live. */
  live(): LivePod[] {
    return [...this.lives.values()].filter(({ pod, gone }) => !gone && !hasEnded(pod)).map(({ pod }) => pod);
  }

  /** Every group of a run has two members. */
  isTogether(group: string): boolean {
    const members = this.live().filter(
      ({ metadata }) => metadata.labels?.together === group && !metadata.deletionTimestamp,
    );
    return (
      members.length === 2 && members.every(({ spec }) => spec.nodeName && spec.nodeName === members[0]?.spec.nodeName)
    );
  }

  wasLost(node: string | undefined): boolean {
    return performance.now() < (this.lostUntil.get(node ?? '') ?? -Infinity) + HINDSIGHT_MS;
  }
}
