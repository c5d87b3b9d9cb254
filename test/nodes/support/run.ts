// `npm run test:nodes`. Builds the images that are out of date, then runs a cluster and jest in namespaces of their own.
import { spawnSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../../src/api/errors.js';
import { findKubelet } from '../../../src/sandbox/binaries.js';
import { helm, kubectl } from '../../support/tools.js';
import { checkMachine, OUTPUT } from './machine.js';

const here = (file: string) => fileURLToPath(new URL(file, import.meta.url));

/** Runs a script in new namespaces, which end with this process however it ends. Exits if the script fails. */
function isolated(namespaces: string[], script: string, args: string[] = []): void {
  const unshare = ['unshare', '--mount', '--pid', '--ipc', '--uts', ...namespaces, '--mount-proc', '--kill-child'];
  const command = [here('isolate.sh'), OUTPUT, process.execPath, '--import=tsx', here(script), ...args];
  const { status, error } = spawnSync('setpriv', ['--pdeathsig=KILL', ...unshare, ...command], { stdio: 'inherit' });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

try {
  checkMachine();
  for (const tool of [kubectl, findKubelet, helm]) await tool();
  mkdirSync(OUTPUT, { recursive: true });
  const args = process.argv.slice(2);
  const forJest = args.filter((arg) => arg !== '--no-build');
  // The build keeps the machine's network, for npm.
  if (!args.includes('--no-build')) isolated([], 'build.ts');
  if (!args.includes('--build-only')) isolated(['--net'], 'cluster.ts', forJest);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
