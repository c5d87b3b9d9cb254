import { once } from 'node:events';
import { accessSync, constants, mkdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { messageOf, UserError } from '../api/errors.js';
import { SANDBOX } from '../api/timing.js';
import { Workspace } from './workspace.js';

/** Where to look for programs, and whom to tell about the wait. */
export interface Search {
  readonly env: NodeJS.ProcessEnv;
  progress(line: string): void;
}

/** Runs a program to its end, passing its output on as progress. */
export type Run = (command: string, ...args: string[]) => Promise<void>;

/** Fills the folder, which does not exist yet, so that the programs are in its `bin`. */
export type Installer = (folder: string, run: Run) => Promise<void>;

export function defaultSearch(): Search {
  return { env: process.env, progress: (line) => process.stderr.write(`${line}\n`) };
}

export function cacheFolder(env: NodeJS.ProcessEnv): string {
  return resolve(env.BERTH_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'berth'));
}

export function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

export function onPath(name: string, env: NodeJS.ProcessEnv): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

function missingFrom(folder: string, programs: readonly string[]): string[] {
  return programs.filter((program) => !isExecutable(join(folder, program)));
}

/**
 * The cache's folder of these programs, installed first if need be.
 * An install gets its final name by a rename, so one that was interrupted is never taken for complete.
 */
export async function cached(
  name: string,
  programs: readonly string[],
  search: Search,
  install: Installer,
): Promise<string> {
  const cache = cacheFolder(search.env);
  const bin = join(cache, name, 'bin');
  const complete = (): boolean => missingFrom(bin, programs).length === 0;
  if (complete()) return bin;
  search.progress(`Installing ${programs.join(', ')} in ${join(cache, name)}. This is done once.`);
  let workspace: Workspace | undefined;
  try {
    mkdirSync(cache, { recursive: true });
    workspace = new Workspace(cache);
    const staging = join(workspace.root, name);
    await install(staging, runner(workspace, search));
    const missing = missingFrom(join(staging, 'bin'), programs);
    if (missing.length > 0) throw new Error(`the install has no ${missing.join(', ')}`);
    // Another process may have been quicker, and be running its copy by now.
    if (complete()) return bin;
    rmSync(join(cache, name), { recursive: true, force: true });
    renameSync(staging, join(cache, name));
    return bin;
  } catch (error) {
    if (complete()) return bin;
    throw new UserError(`cannot install ${name}: ${messageOf(error)}`);
  } finally {
    await workspace?.close();
  }
}

/** Installs from conda-forge. */
export function condaInstaller(packages: readonly string[]): Installer {
  return (folder, run) =>
    run('micromamba', 'create', '--yes', '--prefix', folder, '-c', 'conda-forge', '--override-channels', ...packages);
}

function runner(workspace: Workspace, search: Search): Run {
  return async (command, ...args) => {
    if (!onPath(command, search.env)) throw new Error(`it takes ${command}, which is not on PATH. Install that first.`);
    const child = workspace.spawn(command, args, ['ignore', 'pipe', 'pipe'], search.env);
    const recent: string[] = [];
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (chunk: string) => {
        const lines = chunk.split(/[\r\n]+/).filter((line) => line.trim() !== '');
        recent.push(...lines);
        // The rest is tables, and advice to activate a folder that is about to be renamed.
        const steps = lines.filter((line) => /^\s*(Downloading|Linking|Get:|Fetched|Total download)/.test(line));
        for (const line of steps) search.progress(`  ${line.trim()}`);
      });
    }
    const started = performance.now();
    const ticker = setInterval(() => {
      search.progress(`  still working (${Math.round((performance.now() - started) / 1000)}s)`);
    }, SANDBOX.progressMs);
    try {
      const [code] = (await once(child, 'close')) as [number | null];
      if (code !== 0) throw new Error(`${command} failed:\n${recent.slice(-15).join('\n')}`);
    } finally {
      clearInterval(ticker);
    }
  };
}
