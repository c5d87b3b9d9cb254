import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { MAIN } from '../support/tools.js';
import { until } from '../support/until.js';

/** A `berth` command that runs until it is stopped, as with Ctrl-C. */
export function startCommand(...args: string[]) {
  const child = spawn(process.execPath, [MAIN, ...args], { stdio: ['ignore', 'pipe', 'inherit'] });
  const exit = once(child, 'exit').then(([code]) => code);
  let text = '';
  child.stdout.setEncoding('utf8').on('data', (chunk) => (text += chunk));
  const printed = (pattern) => until(`berth ${args[0]} prints ${pattern}`, () => pattern.exec(text)?.[0], 100_000);
  const signal = (name) => child.kill(name);
  const stop = () => (signal('SIGCONT'), signal('SIGINT'), exit);
  return { printed, signal, stop, url: () => printed(/http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}/) };
}
