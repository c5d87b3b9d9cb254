import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { HAS_DRA } from '../support/gangs.js';
import { kubectl, MAIN, output, ROOT, run } from '../support/tools.js';
import { until } from '../support/until.js';

const LONG_MS = 420_000;
const EXAMPLES = readdirSync(join(ROOT, 'deploy/examples'), { recursive: HAS_DRA }).filter((file) =>
  file.endsWith('.yaml'),
);
const scratch = mkdtempSync(join(tmpdir(), 'demo-test-'));

let fromGit: Promise<string>;
let fromPack: Promise<string>;
let installed: Promise<unknown>;

// Installing takes a minute of CPU time, which the tests of the demo in the checkout can spare.
beforeAll(() => {
  [fromGit, fromPack] = [installFromGit(), installFromPack()];
  installed = Promise.allSettled([fromGit, fromPack]);
});

afterAll(async () => {
  await installed;
  rmSync(scratch, { recursive: true, force: true });
}, LONG_MS);

describe('berth demo', () => {
  test(
    'with --once plays every example and exits',
    async () => {
      const stdout = await output(process.execPath, [MAIN, 'demo', '--once'], { timeoutMs: LONG_MS });
      expect(stdout).toContain('The nodes are simulated');
      for (const file of EXAMPLES) expect(stdout).toContain(`deploy/examples/${file}`);
      expect(stdout).toContain(`${EXAMPLES.length} of ${EXAMPLES.length} examples did what they should`);
    },
    LONG_MS,
  );

  test.each([
    [['--example', 'gpus'], 'expected one of: gpu-queue'],
    [['--kubernetes-version', 'latest'], 'expected a Kubernetes version such as 1.34'],
  ])('refuses %j without a stack trace', async (args, message) => {
    const { code, stderr } = await run(process.execPath, [MAIN, 'demo', ...args]);
    expect(code).toBe(1);
    expect(stderr).toContain(message);
    expect(stderr).not.toMatch(/^\s+at /m);
  });

  test('stays up with a kubeconfig that works, and Ctrl-C leaves nothing behind', async () => {
    await withDemo(async (demo) => {
      const kubeconfig = await until('it prints a kubeconfig', () => /KUBECONFIG=(\S+)/.exec(demo.text())?.[1], 90_000);
      const cache = `--cache-dir=${join(scratch, 'kubectl')}`;
      expect(await output(await kubectl(), ['--kubeconfig', kubeconfig, cache, 'get', 'nodes'])).toContain('windows-1');
      const children = await childrenOf(demo.pid);
      expect(children.length).toBeGreaterThanOrEqual(5);

      // A terminal signals the whole foreground group.
      process.kill(-demo.pid, 'SIGINT');
      expect(await demo.exit).toBe(0);
      expect(await survivors(children)).toEqual([]);
      expect(existsSync(dirname(kubeconfig))).toBe(false);
    });
  });

  test.each(['SIGINT', 'SIGKILL'] as const)('leaves nothing behind after %s during start-up', async (signal) => {
    await withDemo(async (demo) => {
      await until('several programs run', async () => (await childrenOf(demo.pid)).length >= 3, 90_000);
      const children = await childrenOf(demo.pid);
      process.kill(demo.pid, signal);
      expect(await demo.exit).not.toBe(0);
      await until('they are gone', async () => (await survivors(children)).length === 0);
      expect(readdirSync(demo.temp)).toEqual([]);
    });
  });
});

describe('installed outside the checkout', () => {
  test(
    'the package has the bundle of the page',
    async () => {
      for (const home of await Promise.all([fromGit, fromPack])) {
        const files = readdirSync(join(home, 'node_modules/berth-scheduler/dist/ui/page'));
        expect(files).toEqual(['icon.svg', 'main.css', 'main.js', 'preact-license']);
      }
    },
    LONG_MS,
  );

  test(
    'from a git URL, the demo runs',
    async () => {
      const home = await fromGit;
      expect(await demoIn(home, 'colocate')).toMatchObject({ code: 0, stdout: expect.stringContaining('1 of 1') });
    },
    LONG_MS,
  );

  test(
    'from npm pack, the demo runs, and fails once an example is broken',
    async () => {
      const home = await fromPack;
      const examples = join(home, 'node_modules/berth-scheduler/deploy/examples');
      expect(readdirSync(examples, { recursive: true })).toEqual(expect.arrayContaining(EXAMPLES));
      expect(await demoIn(home, 'gpu-queue')).toMatchObject({ code: 0, stdout: expect.stringContaining('1 of 1') });

      const file = join(examples, 'gpu-queue.yaml');
      writeFileSync(file, readFileSync(file, 'utf8').replace("gpu-job: 'true'", "gpu-job: 'false'"));
      expect(await demoIn(home, 'gpu-queue')).toMatchObject({ code: 1, stdout: expect.stringContaining('FAILED') });
    },
    LONG_MS,
  );
});

/** A copy, so that packing neither rebuilds the dist/ that other tests run nor depends on what is committed. */
function copyOfSource(name: string): string {
  const left = ['.git', 'node_modules', 'dist', 'coverage'];
  cpSync(ROOT, join(scratch, name), { recursive: true, filter: (file) => !left.includes(relative(ROOT, file)) });
  return join(scratch, name);
}

const npm = (cwd: string, ...args: string[]) =>
  output('nice', ['-n', '19', 'npm', ...args], { cwd, timeoutMs: LONG_MS });

async function installFromGit(): Promise<string> {
  const source = copyOfSource('repository');
  const git = (...args: string[]) => output('git', ['-C', source, ...args]);
  await git('init', '--quiet');
  await git('add', '--all');
  await git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '--no-gpg-sign', '-qm', 'Test');
  return install('from-git', `git+file://${source}`);
}

async function installFromPack(): Promise<string> {
  const source = copyOfSource('package');
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  await npm(source, 'pack', '--pack-destination', scratch);
  return install(
    'from-pack',
    join(
      scratch,
      readdirSync(scratch).find((file) => file.endsWith('.tgz'))!,
    ),
  );
}

async function install(name: string, spec: string): Promise<string> {
  const home = join(scratch, name);
  mkdirSync(home);
  writeFileSync(join(home, 'package.json'), '{ "private": true }');
  const flags = ['--prefer-offline', '--no-audit', '--no-fund', '--loglevel=warn'];
  await npm(home, 'install', ...flags, spec);
  return home;
}

function demoIn(home: string, example: string) {
  return run(join(home, 'node_modules/.bin/berth'), ['demo', '--once', '--example', example], { cwd: home });
}

interface RunningDemo {
  readonly pid: number;
  /** Its temporary folder. */
  readonly temp: string;
  readonly exit: Promise<unknown>;
  text(): string;
}

async function withDemo(steps: (demo: RunningDemo) => Promise<void>): Promise<void> {
  const temp = mkdtempSync(join(scratch, 'temp-'));
  const child = spawn(process.execPath, [MAIN, 'demo', '--example', 'colocate'], {
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, TMPDIR: temp },
  });
  let text = '';
  child.stdout.setEncoding('utf8').on('data', (chunk) => (text += chunk));
  try {
    await steps({ pid: child.pid!, temp, exit: once(child, 'exit').then(([code]) => code), text: () => text });
  } finally {
    child.kill('SIGKILL');
  }
}

/** Without zombies, which some containers never collect. */
async function processes(): Promise<{ pid: number; parent: number }[]> {
  const rows = (await output('ps', ['-A', '-o', 'pid=,ppid=,stat='])).trim().split('\n');
  return rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([, , state]) => !state?.startsWith('Z'))
    .map(([pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
}

async function childrenOf(pid: number): Promise<number[]> {
  return (await processes()).filter(({ parent }) => parent === pid).map((child) => child.pid);
}

async function survivors(pids: number[]): Promise<number[]> {
  return (await processes()).map(({ pid }) => pid).filter((pid) => pids.includes(pid));
}
