import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findBinaries } from '../../src/sandbox/binaries.js';
import { cached, condaInstaller, defaultSearch, isExecutable, onPath } from '../../src/sandbox/cache.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The built CLI that tests run. BERTH_DIST names another build than dist/. */
export const MAIN = join(resolve(process.env.BERTH_DIST || join(ROOT, 'dist')), 'cli', 'main.js');

export async function kubectl(): Promise<string> {
  return (await findBinaries()).kubectl;
}

export async function helm(): Promise<string> {
  const install = condaInstaller(['kubernetes-helm=3.19']);
  return join(await cached(`helm-3.19-${process.arch}`, ['helm'], defaultSearch(), install), 'helm');
}

export function prometheus(): Promise<string> {
  return fromPrometheus('prometheus');
}

export function promtool(): Promise<string> {
  return fromPrometheus('promtool');
}

/** conda-forge's Prometheus has no promtool. Unpacking Debian's needs no root and starts no service. */
async function fromPrometheus(program: string): Promise<string> {
  const found = onPath(program, process.env);
  if (found) return found;
  if (!onPath('apt-get', process.env))
    throw new Error(`The tests need ${program} on PATH. Install Prometheus with its promtool.`);
  const programs = ['prometheus', 'promtool'];
  const bin = await cached(`prometheus-${process.arch}`, programs, defaultSearch(), async (folder, exec) => {
    const lists = join(folder, '..', 'lists');
    mkdirSync(join(lists, 'partial'), { recursive: true });
    mkdirSync(join(folder, 'bin'), { recursive: true });
    // Package lists of our own, because the system's may be stale and only root can refresh them.
    const apt = ['apt-get', '-o', `Dir::State::Lists=${lists}`, '-o', `Dir::Cache=${lists}`];
    await exec('sh', '-c', 'cd "$0" && "$@" update && "$@" download prometheus', lists, ...apt);
    const unpacked = join(folder, '..', 'unpacked');
    for (const file of readdirSync(lists).filter((name) => name.endsWith('.deb'))) {
      await exec('dpkg-deb', '--extract', join(lists, file), unpacked);
    }
    // Newer releases of Debian have promtool in a package of its own.
    if (!isExecutable(join(unpacked, 'usr/bin/promtool'))) {
      const script = 'cd "$0" && "$@" download promtool && dpkg-deb --extract promtool_*.deb ../unpacked';
      await exec('sh', '-c', script, lists, ...apt);
    }
    for (const name of programs) renameSync(join(unpacked, 'usr/bin', name), join(folder, 'bin', name));
  });
  return join(bin, program);
}

export interface Result {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunOptions {
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly input?: string;
  readonly timeoutMs?: number;
}

/** Runs a program to its end. A non-zero exit is a result, not an error. */
export function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<Result> {
  const { env, cwd, input, timeoutMs = 110_000 } = options;
  return new Promise((done, fail) => {
    const settings = { env: { ...process.env, ...env }, cwd, timeout: timeoutMs, maxBuffer: 2 ** 28 };
    const child = execFile(command, args, { ...settings, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (error && typeof error.code !== 'number') fail(new Error(`${error.message}\n${stdout}`));
      else done({ code: Number(error?.code ?? 0), stdout, stderr });
    });
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** The standard output of a program that must succeed. */
export async function output(command: string, args: readonly string[], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with code ${code}:\n${stderr}${stdout}`);
  return stdout;
}
