import type { BoundContainer } from './bound-pod.js';

interface Run {
  readonly startedAt: number;
  readonly exit?: { readonly at: number; readonly code: number };
}

/** The runs of one container. Its pod decides when each thing happens. */
export class SimulatedContainer {
  /** Unset until it first starts. */
  run: Run | undefined;
  /** Set while it has exited and is to run again. */
  restartAt: number | undefined;
  probePassed = false;
  private lastRun: Run | undefined;
  private restartCount = 0;

  constructor(readonly spec: BoundContainer) {}

  get running(): boolean {
    return this.run !== undefined && !this.run.exit;
  }

  /** Its exit code, once it has exited for good. */
  get result(): number | undefined {
    return this.restartAt === undefined ? this.run?.exit?.code : undefined;
  }

  /** A kubelet calls an init container ready when it has succeeded. */
  get ready(): boolean {
    return this.spec.role === 'init' ? this.result === 0 : this.running && this.probePassed;
  }

  start(now: number): void {
    if (this.run) this.restartCount++;
    this.lastRun = this.run;
    this.run = { startedAt: now };
    this.restartAt = undefined;
  }

  /** Ends this run, if it has not ended. Without `restartAt`, no other follows. */
  exit(now: number, code: number, restartAt?: number): void {
    if (this.run && !this.run.exit) this.run = { ...this.run, exit: { at: now, code } };
    this.restartAt = restartAt;
  }

  restartsAfter(exitCode: number): boolean {
    return this.spec.restartPolicy === 'Always' || (this.spec.restartPolicy === 'OnFailure' && exitCode !== 0);
  }

  status(): object {
    return {
      name: this.spec.name,
      image: this.spec.image,
      imageID: '',
      restartCount: this.restartCount,
      ready: this.ready,
      started: this.running,
      state: this.run ? stateOf(this.run) : { waiting: { reason: 'PodInitializing' } },
      lastState: this.lastRun ? stateOf(this.lastRun) : {},
    };
  }
}

function stateOf({ startedAt, exit }: Run): object {
  if (!exit) return { running: { startedAt: timestamp(startedAt) } };
  const reason = exit.code === 0 ? 'Completed' : 'Error';
  return {
    terminated: { exitCode: exit.code, reason, startedAt: timestamp(startedAt), finishedAt: timestamp(exit.at) },
  };
}

export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}
