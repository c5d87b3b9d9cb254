import { spawn, type ChildProcess, type ChildProcessByStdio, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Writable } from 'node:stream';

// Kills the process groups and removes the folders named on its input, once that input ends. The kernel ends it even after a
// SIGKILL or a crash of this process, when no handler runs, and so no library's clean-up either.
const REAPER = `
trap '' INT TERM HUP
while IFS= read -r line; do
  case $line in
    /*) set -- "$@" "$line" ;;
    *) groups=$line ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$@" || { sleep 1; rm -rf -- "$@"; }
`;

/** Temporary folders and child processes that do not outlive this process, however it ends. */
export class Workspace {
  readonly root: string;
  private readonly reaper: ChildProcessByStdio<Writable, null, null>;
  private readonly children = new Set<ChildProcess>();
  private closing: Promise<void> | undefined;

  constructor(parent: string = tmpdir()) {
    this.reaper = spawn('/bin/sh', ['-c', REAPER, 'berth-reaper'], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    this.reaper.unref();
    this.reaper.stdin.on('error', () => undefined);
    if (this.reaper.stdin instanceof Socket) this.reaper.stdin.unref();
    this.root = this.folder(parent);
  }

  /** A new folder that only this user can read. */
  folder(parent: string): string {
    const folder = mkdtempSync(join(resolve(parent), 'berth-'));
    this.reaper.stdin.write(`${folder}\n`);
    return folder;
  }

  write(name: string, content: string | object): string {
    const file = join(this.root, name);
    // A process may be reading the file that this replaces.
    writeFileSync(`${file}.new`, typeof content === 'string' ? content : JSON.stringify(content, null, 2), {
      mode: 0o600,
    });
    renameSync(`${file}.new`, file);
    return file;
  }

  /** The child leads a process group of its own, so Ctrl-C reaches us alone and we choose what stops when. */
  spawn(command: string, args: readonly string[], stdio: StdioOptions, env: NodeJS.ProcessEnv = {}): ChildProcess {
    if (this.closing) throw new Error('the sandbox has been stopped');
    const child = spawn(command, args, { stdio, detached: true, env: { ...process.env, ...env } });
    if (child.pid === undefined) return child;
    this.children.add(child);
    this.report();
    return child.on('exit', () => {
      // The system may give the id to a stranger from now on.
      this.children.delete(child);
      this.report();
    });
  }

  close(): Promise<void> {
    return (this.closing ??= this.reap());
  }

  private async reap(): Promise<void> {
    const ended = [this.reaper, ...this.children].filter(isAlive).map((child) => {
      child.ref();
      return once(child, 'exit');
    });
    this.reaper.stdin.end();
    await Promise.all(ended);
  }

  private report(): void {
    if (!this.closing) this.reaper.stdin.write(`${[...this.children].map(({ pid }) => pid).join(' ')}\n`);
  }
}

export function isAlive(child: ChildProcess): boolean {
  return child.pid !== undefined && child.exitCode === null && child.signalCode === null;
}
