import { constants } from 'node:os';
import { UserError } from '../api/errors.js';
import { findBinaries } from '../sandbox/binaries.js';
import { chooseExamples, Demo } from '../sandbox/demo/demo.js';
import { Sandbox } from '../sandbox/sandbox.js';
import { serveUi } from './ui.js';

export interface DemoOptions {
  readonly once?: boolean;
  readonly example?: readonly string[];
  readonly kubernetesVersion?: string;
}

export async function runDemo(options: DemoOptions): Promise<void> {
  if (process.platform === 'win32') throw new UserError('the demo needs Linux or macOS; on Windows, run it in WSL');
  const chosen = chooseExamples(options.example);
  const sandbox = await Sandbox.create(await findBinaries(options.kubernetesVersion));
  let state: 'playing' | 'open' | 'stopping' = 'playing';
  // What fails because the cluster is being stopped is no news.
  const print = (line: string): void => {
    if (state !== 'stopping') process.stdout.write(`${line}\n`);
  };
  const demo = new Demo(sandbox, print);

  const interrupt = (signal: NodeJS.Signals): void => {
    if (state === 'stopping') return;
    const code = state === 'open' ? 0 : 128 + constants.signals[signal];
    print('\nStopping.');
    state = 'stopping';
    void demo.stop().finally(() => process.exit(code));
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, interrupt);
  process.stdout.on('error', () => {
    interrupt('SIGPIPE');
  });
  const interrupted = (): boolean => state === 'stopping';

  try {
    const berth = await demo.start();
    const page = options.once ? '' : await servePage(sandbox, demo.stopped);
    if (page) print(`Watch it live at ${page}`);
    const examples = demo.playable(chosen);
    if (examples.length === 0)
      throw new UserError('no chosen example runs on this version; raise --kubernetes-version');
    const failed: string[] = [];
    for (const example of examples) if (!(await demo.play(example))) failed.push(example.name);
    print(`\n${examples.length - failed.length} of ${examples.length} examples did what they should.`);
    if (options.once && failed.length > 0) {
      throw new UserError(`failed: ${failed.join(', ')}. The end of Berth's log:\n${berth.tail(20)}`);
    }
    if (!options.once) {
      await demo.open(berth, page);
      state = 'open';
      return;
    }
  } catch (error) {
    if (interrupted()) return;
    await demo.stop();
    throw error;
  }
  await demo.stop();
}

/** Resolves to the address of the sandbox's web page. */
function servePage({ plane }: Sandbox, signal: AbortSignal): Promise<string> {
  const options = { kubeconfig: plane.kubeconfig('ui', plane.tokens.admin), listen: '127.0.0.1:0' };
  return new Promise((announce, fail) => {
    serveUi(options, signal, announce).catch(fail);
  });
}
