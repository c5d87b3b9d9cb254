import type { Container, RawCondition, RawPod } from '../api/manifest.js';

/** What a kubelet reads of a bound pod. */
export interface BoundPod {
  readonly uid: string;
  readonly namespace: string;
  readonly name: string;
  readonly version: string;
  readonly node: string;
  readonly phase: string;
  readonly conditions: readonly Pick<RawCondition, 'type' | 'status'>[];
  readonly gates: readonly string[];
  readonly containers: readonly { readonly name: string; readonly image: string; readonly role: Role }[];
  /** What the command says it does. */
  readonly script: { readonly runMs: number; readonly exitCode: number; readonly retried: boolean } | undefined;
  readonly readyDelayMs: number;
  readonly preStopMs: number;
  readonly deadlineMs: number | undefined;
  /** Set once the pod is being deleted. */
  readonly graceMs: number | undefined;
}

type Role = 'main' | 'init' | 'sidecar';

interface Ending {
  readonly at: number;
  readonly exitCode: number;
  readonly reason?: string;
  readonly message?: string;
}

const SIGTERM_EXIT = 143;
const RESTART_BACKOFF_MS = 1000;

export function boundPod({ metadata, spec, status }: RawPod): BoundPod | undefined {
  if (!spec.nodeName) return undefined;
  const slim = (container: Container & { image?: string }, role: Role): BoundPod['containers'][number] => ({
    name: container.name,
    image: container.image ?? '',
    role,
  });
  const longest = (seconds: (container: Container) => number | undefined): number =>
    Math.max(0, ...spec.containers.map((container) => seconds(container) ?? 0)) * 1000;
  const { deletionGracePeriodSeconds = 0 } = metadata as { deletionGracePeriodSeconds?: number };
  return {
    uid: metadata.uid ?? '',
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    version: metadata.resourceVersion ?? '',
    node: spec.nodeName,
    phase: status?.phase ?? 'Pending',
    conditions: (status?.conditions ?? []).map((condition) => ({ type: condition.type, status: condition.status })),
    gates: (spec.readinessGates ?? []).map((gate) => gate.conditionType),
    containers: [
      ...(spec.initContainers ?? []).map((each) => slim(each, each.restartPolicy === 'Always' ? 'sidecar' : 'init')),
      ...spec.containers.map((each) => slim(each, 'main')),
    ],
    script: scriptOf(spec),
    readyDelayMs: longest((container) => container.readinessProbe?.initialDelaySeconds),
    preStopMs: longest((container) => container.lifecycle?.preStop?.sleep?.seconds),
    deadlineMs: spec.activeDeadlineSeconds === undefined ? undefined : spec.activeDeadlineSeconds * 1000,
    graceMs: metadata.deletionTimestamp === undefined ? undefined : deletionGracePeriodSeconds * 1000,
  };
}

export function isFinished(pod: BoundPod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
}

function scriptOf({ containers, restartPolicy = 'Always' }: RawPod['spec']): BoundPod['script'] {
  if (restartPolicy === 'Always') return undefined;
  for (const { command = [], args = [] } of containers) {
    const text = [...command, ...args].join(' ');
    const seconds = /\bsleep (\d*\.?\d+)/.exec(text)?.[1];
    if (seconds === undefined) continue;
    const exitCode = Number(/\bexit (\d+)/.exec(text)?.[1] ?? 0);
    return { runMs: Number(seconds) * 1000, exitCode, retried: exitCode !== 0 && restartPolicy === 'OnFailure' };
  }
  return undefined;
}

/** The life of one pod's containers, from the pod's own fields and a clock. It does no I/O. */
export class SimulatedPod {
  /** Overrides the readiness probe. */
  ready: boolean | undefined;
  private ending: Ending | undefined;
  private restartedAt: number;
  private stopAt = Infinity;
  private restarts: Readonly<Record<string, number>> = {};

  constructor(
    private readonly startedAt: number,
    private readonly ip: string,
  ) {
    this.restartedAt = startedAt;
  }

  end(ending: Ending): void {
    this.ending ??= ending;
  }

  restart(container: string, now: number): void {
    this.restarts = { ...this.restarts, [container]: (this.restarts[container] ?? 0) + 1 };
    this.restartedAt = now;
  }

  /** Lets happen what is due, and returns when the next thing will be. */
  advance(pod: BoundPod, now: number): number {
    const { script, graceMs } = pod;
    if (graceMs !== undefined) this.stopAt = Math.min(this.stopAt, now + Math.min(pod.preStopMs, graceMs));
    const exitAt = (): number =>
      script ? this.restartedAt + script.runMs + (script.retried ? RESTART_BACKOFF_MS : 0) : Infinity;
    const deadline = this.startedAt + (pod.deadlineMs ?? Infinity);
    if (script && exitAt() <= Math.min(now, deadline, this.stopAt)) {
      if (!script.retried) this.end({ at: now, exitCode: script.exitCode });
      else if (!this.ending) this.restart(mainContainer(pod), now);
    }
    if (deadline <= now) {
      const message = 'Pod was active on the node longer than the specified deadline';
      this.end({ at: now, exitCode: SIGTERM_EXIT, reason: 'DeadlineExceeded', message });
    }
    if (this.stopAt <= now) this.end({ at: now, exitCode: SIGTERM_EXIT });
    if (this.ending) return Infinity;
    const readyAt = this.restartedAt + pod.readyDelayMs;
    return Math.min(exitAt(), deadline, this.stopAt, readyAt > now ? readyAt : Infinity);
  }

  /** Changes whenever the status has to be written again, apart from its conditions. */
  fingerprint(): string {
    return JSON.stringify([this.ending, this.restarts]);
  }

  /** The kubelet's own conditions that differ from the pod's. A patch merges them by type and leaves the rest. */
  changedConditions(pod: BoundPod, now: number): object[] {
    const current = (type: string): string | undefined => pod.conditions.find((each) => each.type === type)?.status;
    const containersReady = this.containersReady(pod, now);
    const gatesOpen = pod.gates.every((gate) => current(gate) === 'True');
    const unready = this.ending ? (this.ending.exitCode === 0 ? 'PodCompleted' : 'PodFailed') : 'ContainersNotReady';
    const wanted: [string, boolean, string?][] = [
      ['PodScheduled', true],
      ['Initialized', true],
      ['ContainersReady', containersReady, unready],
      ['Ready', containersReady && gatesOpen, containersReady ? 'ReadinessGatesNotReady' : unready],
    ];
    return wanted
      .map(([type, holds, reason]) => ({ type, status: holds ? 'True' : 'False', reason: holds ? null : reason }))
      .filter(({ type, status }) => current(type) !== status)
      .map((condition) => ({ ...condition, lastTransitionTime: time(now) }));
  }

  status(pod: BoundPod, now: number): object {
    const { ending } = this;
    const statuses = pod.containers.map((container) => this.containerStatus(pod, container, now));
    const firstMain = pod.containers.findIndex(({ role }) => role === 'main');
    return {
      phase: ending ? (ending.exitCode === 0 ? 'Succeeded' : 'Failed') : 'Running',
      reason: ending?.reason,
      message: ending?.message,
      podIP: this.ip,
      podIPs: [{ ip: this.ip }],
      startTime: time(this.startedAt),
      conditions: this.changedConditions(pod, now),
      initContainerStatuses: statuses.slice(0, firstMain),
      containerStatuses: statuses.slice(firstMain),
    };
  }

  private containersReady(pod: BoundPod, now: number): boolean {
    return !this.ending && (this.ready ?? now >= this.restartedAt + pod.readyDelayMs);
  }

  private containerStatus(pod: BoundPod, { name, image, role }: BoundPod['containers'][number], now: number): object {
    const restartCount = this.restarts[name] ?? 0;
    const startedAt = time(restartCount > 0 ? this.restartedAt : this.startedAt);
    const terminated = ({ at, exitCode }: Ending): object => ({
      terminated: { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', startedAt, finishedAt: time(at) },
    });
    const ending = role === 'init' ? { at: this.startedAt, exitCode: 0 } : this.ending;
    return {
      name,
      image,
      imageID: '',
      restartCount,
      ready: role === 'init' || this.containersReady(pod, now),
      started: !ending,
      state: ending ? terminated(ending) : { running: { startedAt } },
      lastState: restartCount > 0 ? terminated({ at: this.restartedAt, exitCode: 1 }) : {},
    };
  }
}

export function mainContainer(pod: BoundPod): string {
  return pod.containers.find(({ role }) => role === 'main')?.name ?? '';
}

function time(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}
