import { conditionOf, hasEnded, type LivePod } from '../../src/sandbox/pod-watch.js';
import { DRA_NODE } from './shared-work.js';
import { NODES } from './work.js';

/** The longest that Berth may still act on something that has passed: a pause, a stale view and a late write. */
export const HINDSIGHT_MS = 12_000;

export interface Life {
  /** As last seen. */
  pod: LivePod;
  gone: boolean;
  wasReady: boolean;
  /** One of kube-scheduler's attempts at it ended in an error. */
  hadError?: boolean;
  /** How many GPU jobs of its namespace and priority were created after it, and bound while it waited. */
  passedBy: number;
  /** If it is expedited, the pods that were bound while it waited. */
  overtakers?: readonly LivePod[];
  /** The partner that it named when it was bound. */
  partner?: string;
}

export interface Change {
  readonly pod: LivePod;
  readonly before: LivePod | undefined;
  /** False after a gap in the watch, when states in between may have been missed. */
  readonly exact: boolean;
}

/** Yields each way in which the change breaks the promise. */
export type Check = (change: Change, history: History) => Iterable<string>;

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

export function isBinding({ pod, before }: Omit<Change, 'exact'>): boolean {
  return pod.spec.nodeName !== undefined && before?.spec.nodeName === undefined;
}

export function isEvicted(pod: LivePod | undefined): boolean {
  return conditionOf(pod, 'DisruptionTarget')?.reason === 'EvictionByEvictionAPI';
}

export function isGpuJob(pod: LivePod): boolean {
  const requests = pod.spec.containers.some(({ resources }) => resources?.limits?.['nvidia.com/gpu']);
  return requests || 'resourceClaims' in pod.spec || labelOf(pod, 'gpu-job') === 'true';
}

export function names(pods: readonly LivePod[]): string {
  return pods.map(({ metadata }) => metadata.name).join(', ');
}

export function slotsOf(name: string | undefined): number {
  const node = NODES.find((each) => each.name === name);
  const slots = node?.labels?.['berth.scheduler/gpu-slots'] ?? (node?.gpus || name === DRA_NODE ? 1 : 0);
  return Number(slots === 'auto' ? node?.gpus : slots);
}

/** The nodes that gangs can use. */
const GANG_NODES = NODES.filter(({ gpus, os, taints }) => gpus && os !== 'windows' && !taints).map(({ name }) => name);

/** Every pod that a run has had, and what the run itself did to pods and nodes. */
export class History {
  /** By name, which no run uses twice. */
  readonly lives = new Map<string, Life>();
  /** The UIDs of the pods that a fault deleted. */
  readonly removed = new Set<string>();
  /** Set once the run has deleted the workloads that never end. */
  isEnding = false;
  /** When each node that was deleted or not Ready came back. */
  readonly lostUntil = new Map<string, number>();
  /** When each group last stopped being split or short of a member. */
  readonly apartUntil = new Map<string, number>();

  /** For each number of slots, when so many were last free for a gang. */
  readonly roomUntil = new Map<number, number>();

  record(pod: LivePod, gone: boolean): void {
    const taken = this.holders().filter(({ spec }) => GANG_NODES.includes(spec.nodeName ?? '')).length;
    const free = GANG_NODES.reduce((sum, name) => sum + slotsOf(name), -taken);
    for (let slots = 1; slots <= free; slots++) this.roomUntil.set(slots, performance.now());
    if (isBinding({ pod, before: this.lives.get(pod.metadata.name)?.pod })) this.countPasses(pod);
    const life = this.lives.get(pod.metadata.name) ?? { pod, gone, wasReady: false, passedBy: 0 };
    this.lives.set(pod.metadata.name, Object.assign(life, { pod, gone }));
    life.wasReady ||= holds(pod, 'Ready');
    life.hadError ||= conditionOf(pod, 'PodScheduled')?.reason === 'SchedulerError';
    if (pod.spec.nodeName) life.partner ??= annotationOf(pod, 'peer-name');
    const group = pod.metadata.labels?.together;
    if (group === undefined) return;
    if (!this.isTogether(group)) this.apartUntil.set(group, Infinity);
    else if (this.apartUntil.get(group) === Infinity) this.apartUntil.set(group, performance.now());
  }

  /** A client also waits for its server, so it is left out. */
  private countPasses(bound: LivePod): void {
    for (const life of this.lives.values()) {
      const { metadata, spec } = life.pod;
      if (spec.nodeName || roleOf(life.pod) || !isGpuJob(life.pod) || !isGpuJob(bound)) continue;
      if (metadata.namespace !== bound.metadata.namespace || spec.priority !== bound.spec.priority) continue;
      if ((metadata.creationTimestamp ?? '') < (bound.metadata.creationTimestamp ?? '')) life.passedBy++;
    }
  }

  all(): LivePod[] {
    return [...this.lives.values()].map(({ pod }) => pod);
  }

  /** Neither finished nor gone. A terminating pod is live. */
  live(): LivePod[] {
    return [...this.lives.values()].filter(({ pod, gone }) => !gone && !hasEnded(pod)).map(({ pod }) => pod);
  }

  holders(): LivePod[] {
    return this.live().filter((pod) => pod.spec.nodeName && isGpuJob(pod));
  }

  /** All the pods that its workload has had, itself too. */
  siblingsOf({ metadata: { labels } }: LivePod): LivePod[] {
    return this.all().filter(({ metadata }) => metadata.labels?.app === labels?.app);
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
