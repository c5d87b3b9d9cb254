import { SIMULATED_KUBELET } from '../api/timing.js';
import type { BoundPod } from './bound-pod.js';
import { SimulatedContainer, timestamp } from './simulated-container.js';

/** Whether this time has come. If not, the pod is looked at again then. */
type Reached = (time: number) => boolean;

/**
 * The life of one pod's containers, from the pod's own fields and a clock. It does no I/O.
 * Its statuses come in the order of a real kubelet's, which test/nodes/kubelet.test.ts checks.
 */
export class SimulatedPod {
  /** Overrides the readiness probes. */
  ready: boolean | undefined;
  /** While set, exits show but nothing follows from them. */
  held = false;
  private readonly containers: readonly SimulatedContainer[];
  private readonly mains: readonly SimulatedContainer[];
  /** Set once the pod is being stopped: when its last container will have gone, and when its grace ends. */
  private stop: { readonly at: number; readonly graceEnd: number; readonly since: number } | undefined;
  private expired = false;
  private nextStepAt: number | undefined;
  private ended = false;

  constructor(
    pod: BoundPod,
    private readonly startedAt: number,
    private readonly ip: string,
  ) {
    this.containers = pod.containers.map((spec) => new SimulatedContainer(spec));
    this.mains = this.containers.filter(({ spec }) => spec.role === 'main');
  }

  /** Its init containers are done. */
  get initialized(): boolean {
    return this.mains.some(({ run }) => run);
  }

  /** Something is about to follow from an exit. */
  get lagging(): boolean {
    if (this.ended || this.held) return false;
    return this.over || this.containers.some(({ restartAt }) => restartAt !== undefined);
  }

  /** The named container, by default the first main one. */
  container(name?: string): SimulatedContainer {
    const found = name === undefined ? this.mains[0] : this.containers.find(({ spec }) => spec.name === name);
    if (!found) throw new Error(`the pod has no container ${name ?? ''}`);
    return found;
  }

  /** Every main container exits, and none restarts. */
  finish(exitCode: number, now: number): void {
    for (const container of this.mains) container.exit(now, exitCode);
  }

  /** One container exits. Its restart policy decides whether it runs again. */
  exit(container: SimulatedContainer, code: number, now: number): void {
    container.exit(
      now,
      code,
      container.restartsAfter(code) && !this.stop && !this.over ? now + SIMULATED_KUBELET.lagMs : undefined,
    );
  }

  /** Under the policy Never, the API server refuses a start after an exit, so there the exit is not shown. */
  restart(container: SimulatedContainer, now: number): void {
    this.exit(container, 1, now);
    if (!container.restartsAfter(1)) container.start(now);
  }

  /** Lets happen what is due, and returns when the next thing will be. */
  advance(pod: BoundPod, now: number): number {
    let next = Infinity;
    const reached: Reached = (time) => {
      if (time > now) next = Math.min(next, time);
      return time <= now;
    };
    const deadline = this.startedAt + (pod.deadlineMs ?? Infinity);
    if (!this.over) this.runContainers(now, this.stop?.at ?? deadline, reached);
    if (!this.over) this.stopIfAsked(pod, now, deadline, reached);
    if (this.over && !this.ended && !this.held) this.windDown(now, reached);
    return this.ended ? Infinity : next;
  }

  /** Changes whenever the status has to be written again, apart from its conditions. */
  fingerprint(): string {
    return JSON.stringify([this.phase, this.expired, this.containers.map((container) => container.status())]);
  }

  /** The kubelet's own conditions that differ from the pod's. A patch merges them by type and leaves the rest. */
  changedConditions(pod: BoundPod, now: number): object[] {
    const current = (type: string): string | undefined => pod.conditions.find((each) => each.type === type)?.status;
    const containersReady = !this.expired && this.containers.every(({ ready }) => ready);
    const gatesOpen = pod.gates.every((gate) => current(gate) === 'True');
    const unready = this.over || this.expired ? (this.failed ? 'PodFailed' : 'PodCompleted') : 'ContainersNotReady';
    const wanted: [string, boolean, string?][] = [
      ['PodScheduled', true],
      ['Initialized', this.initialized, 'ContainersNotInitialized'],
      ['ContainersReady', containersReady, unready],
      ['Ready', containersReady && gatesOpen, containersReady ? 'ReadinessGatesNotReady' : unready],
    ];
    return wanted
      .map(([type, holds, reason]) => ({ type, status: holds ? 'True' : 'False', reason: holds ? null : reason }))
      .filter(({ type, status }) => current(type) !== status)
      .map((condition) => ({ ...condition, lastTransitionTime: timestamp(now) }));
  }

  status(pod: BoundPod, now: number): object {
    const statuses = this.containers.map((container) => container.status());
    const firstMain = statuses.length - this.mains.length;
    const expiry = {
      reason: 'DeadlineExceeded',
      message: 'Pod was active on the node longer than the specified deadline',
    };
    return {
      phase: this.phase,
      ...(this.ended && this.expired ? expiry : {}),
      podIP: this.ip,
      podIPs: [{ ip: this.ip }],
      startTime: timestamp(this.startedAt),
      conditions: this.changedConditions(pod, now),
      initContainerStatuses: statuses.slice(0, firstMain),
      containerStatuses: statuses.slice(firstMain),
    };
  }

  /** No main container runs, and none ever will. */
  private get over(): boolean {
    if (this.initialized) return this.mains.every(({ result }) => result !== undefined);
    const inits = this.containers.filter(({ spec }) => spec.role === 'init');
    return this.stop ? !inits.some(({ running }) => running) : inits.some(({ result }) => result);
  }

  private get failed(): boolean {
    return this.expired || this.mains.some(({ result }) => result !== 0);
  }

  private get phase(): string {
    if (this.ended) return this.failed ? 'Failed' : 'Succeeded';
    return this.initialized ? 'Running' : 'Pending';
  }

  /** Starts them in order, and lets each follow its script unless that ends after `cutOff`. */
  private runContainers(now: number, cutOff: number, reached: Reached): void {
    for (const container of this.containers) {
      const { script, role, readyDelayMs } = container.spec;
      if (container.restartAt !== undefined && !this.held && reached(container.restartAt)) container.start(now);
      if (!container.run && !this.stop) container.start(now);
      if (container.run && container.running) {
        const { startedAt } = container.run;
        container.probePassed = this.ready ?? reached(startedAt + readyDelayMs);
        if (script && startedAt + script.runMs <= cutOff && reached(startedAt + script.runMs)) {
          const restarts = container.restartsAfter(script.exitCode) && !this.stop;
          container.exit(now, script.exitCode, restarts ? now + SIMULATED_KUBELET.restartMs : undefined);
          if (restarts) reached(now + SIMULATED_KUBELET.restartMs);
        }
      }
      if (role === 'init' && container.result !== 0) return;
    }
  }

  /** After a deletion or a deadline, the containers get their grace. Their ends then show together with the phase. */
  private stopIfAsked(pod: BoundPod, now: number, deadline: number, reached: Reached): void {
    if (!this.stop && reached(deadline)) this.expired = true;
    if (!this.expired && pod.graceMs === undefined) return;

    const since = this.stop?.since ?? now;
    const graceEnd = Math.min(this.stop?.graceEnd ?? Infinity, now + (pod.graceMs ?? pod.terminationGraceMs));
    const slowest = Math.max(0, ...this.containers.filter(({ running }) => running).map(({ spec }) => spec.stopMs));
    // After a deadline, the pod first shows as not Ready.
    const at = Math.max(Math.min(since + slowest, graceEnd), since + (this.expired ? SIMULATED_KUBELET.lagMs : 0));
    this.stop = { at, graceEnd, since };
    for (const container of this.containers) container.restartAt = undefined;
    if (!reached(at)) return;
    for (const each of this.containers) each.exit(now, each.spec.stopCode);
    this.nextStepAt = now;
  }

  /** First the sidecars stop, then the phase follows. */
  private windDown(now: number, reached: Reached): void {
    if (!reached((this.nextStepAt ??= now + SIMULATED_KUBELET.lagMs))) return;
    this.ended = !this.containers.some(({ running }) => running);
    for (const container of this.containers) container.exit(now, container.spec.stopCode);
    reached((this.nextStepAt = now + SIMULATED_KUBELET.lagMs));
  }
}
