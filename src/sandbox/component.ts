import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, UserError } from '../api/errors.js';
import { SANDBOX } from '../api/timing.js';
import { waitFor } from './wait.js';
import { isAlive, type Workspace } from './workspace.js';

export interface Program {
  readonly name: string;
  /** The executable and its arguments. Asked for at each start, so that a restart can change them. */
  command(): readonly [string, ...string[]];
  ready(): Promise<boolean>;
  readonly env?: NodeJS.ProcessEnv | undefined;
}

/** One long-running program of the sandbox, which can be stopped, killed, paused and started again. */
export class Component {
  readonly logFile: string;
  private child: ChildProcess | undefined;

  constructor(
    private readonly workspace: Workspace,
    private readonly program: Program,
  ) {
    this.logFile = join(workspace.root, `${program.name}.log`);
  }

  get name(): string {
    return this.program.name;
  }

  get running(): boolean {
    return this.child !== undefined && isAlive(this.child);
  }

  get pid(): number | undefined {
    return this.running ? this.child?.pid : undefined;
  }

  /** The exit code of the last run. Null while it runs, and if a signal ended it. */
  get exitCode(): number | null {
    return this.child?.exitCode ?? null;
  }

  /** The output of every run so far. */
  get logs(): string {
    return existsSync(this.logFile) ? readFileSync(this.logFile, 'utf8') : '';
  }

  tail(lines: number): string {
    return this.logs.trimEnd().split('\n').slice(-lines).join('\n');
  }

  /** Starts the program unless it runs, and waits until it is ready. */
  async start(): Promise<void> {
    await this.launch();
    const guard = (): void => {
      if (!this.running) throw new Error(`it ended with ${this.child?.signalCode ?? `code ${this.exitCode ?? 0}`}`);
    };
    try {
      await waitFor('it is ready', () => this.program.ready(), { timeoutMs: SANDBOX.slowMs, guard });
    } catch (error) {
      throw new UserError(`${this.name} did not start: ${messageOf(error)}\n${this.tail(15)}`);
    }
  }

  /** Starts the program without waiting until it is ready. */
  async launch(): Promise<void> {
    if (this.running) return;
    const [executable, ...args] = this.program.command();
    const log = openSync(this.logFile, 'a');
    try {
      this.child = this.workspace.spawn(executable, args, ['ignore', log, log], this.program.env);
      await once(this.child, 'spawn');
    } catch (error) {
      throw new UserError(`cannot run ${this.name}: ${messageOf(error)}`);
    } finally {
      closeSync(log);
    }
  }

  /** SIGTERM, then SIGKILL if that is ignored. */
  async stop(): Promise<void> {
    const { child } = this;
    const timer = setTimeout(() => child?.kill('SIGKILL'), SANDBOX.stopMs);
    this.resume();
    await this.end('SIGTERM');
    clearTimeout(timer);
  }

  kill(): Promise<void> {
    return this.end('SIGKILL');
  }

  /** SIGKILL and a fresh start on the same ports. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  pause(): void {
    this.child?.kill('SIGSTOP');
  }

  resume(): void {
    this.child?.kill('SIGCONT');
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    if (!this.child || !this.running) return;
    const ended = once(this.child, 'exit');
    this.child.kill(signal);
    await ended;
  }
}
