import type { Runtime } from '../controller/runtime.js';
import { isWaiting, type Pod } from '../cache/pod.js';

/**
 * expected: kept for a companion that kube-scheduler has not brought yet. offered: passed in filter.
 * held: its bind call is open. binding: the Binding is under way, or done but not yet seen in the watch.
 */
export type Stage = 'expected' | 'offered' | 'held' | 'binding';

export interface Flight {
  readonly pod: Pod;
  readonly node: string;
  readonly stage: Stage;
  /** When the seat is given up if nothing more has happened. */
  readonly deadline?: number | undefined;
  /** For an expected pod, the UID of the one that it was planned with. */
  readonly lead?: string;
}

/** The seats that this process has promised and the watch does not show yet. The rules count them as taken. */
export class Flights {
  private readonly flights = new Map<string, Flight>();
  private readonly listeners: ((uid: string) => void)[] = [];

  /** `missed` is told of each companion whose seat was kept in vain. */
  constructor(
    private readonly runtime: Pick<Runtime, 'cluster' | 'now'>,
    private readonly missed: (pod: Pod) => void = () => undefined,
  ) {
    runtime.cluster.subscribe((change) => {
      if (change.kind === 'pod' && this.isOver(change.pod.uid, true)) this.flights.delete(change.pod.uid);
    });
  }

  onChange(listener: (uid: string) => void): void {
    this.listeners.push(listener);
  }

  get(uid: string): Flight | undefined {
    return this.flights.get(uid);
  }

  values(): Iterable<Flight> {
    return this.flights.values();
  }

  set(flight: Flight): void {
    const { pod, node } = flight;
    if (this.isOver(pod.uid, this.runtime.cluster.pods.lastSeen(pod.uid) !== undefined)) return;
    this.flights.set(pod.uid, flight);
    this.runtime.cluster.reserve(pod, node);
    for (const listener of this.listeners) listener(pod.uid);
  }

  drop(uid: string): void {
    if (!this.flights.delete(uid)) return;
    this.runtime.cluster.release(uid);
    for (const flight of this.flights.values())
      if (flight.stage === 'expected' && flight.lead === uid) this.drop(flight.pod.uid);
    for (const listener of this.listeners) listener(uid);
  }

  /** Call often. kube-scheduler has no call to say that it has given up on a pod. */
  tick(): void {
    const { cluster } = this.runtime;
    for (const { pod, stage, deadline = Infinity, lead } of this.flights.values()) {
      const leaderless = stage === 'expected' && cluster.seatOf(lead ?? '') === undefined;
      const overdue = this.runtime.now() > deadline;
      if (overdue && stage === 'expected') this.missed(pod);
      if (leaderless || overdue) this.drop(pod.uid);
    }
  }

  private isOver(uid: string, ifAbsent: boolean): boolean {
    const pod = this.runtime.cluster.pods.get(uid);
    return pod ? !isWaiting(pod) : ifAbsent;
  }
}
