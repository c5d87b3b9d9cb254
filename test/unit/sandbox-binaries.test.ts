import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { findBinaries, findKubelet } from '../../src/sandbox/binaries.js';
import { onPath } from '../../src/sandbox/cache.js';

const KUBERNETES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];
const ALL = ['etcd', ...KUBERNETES];

let root: string;
let progress: string[];
let env: NodeJS.ProcessEnv;

const search = () => ({ env, progress: (line: string) => progress.push(line) });
const find = (version?: string) => findBinaries(version, search());
const cache = () => readdirSync(join(root, 'cache'));

/** Puts a micromamba on PATH that installs these programs. Each holds the arguments that it was installed with. */
function micromamba(programs: string[], then = ''): void {
  const install = `mkdir -p "$4/bin"; cd "$4/bin"; for p in ${programs.join(' ')}; do echo "$@" >$p; chmod +x $p; done`;
  writeFileSync(join(root, 'path', 'micromamba'), `#!/bin/sh\n${install}\n${then}`, { mode: 0o755 });
}

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'binaries-test-'));
  mkdirSync(join(root, 'path'));
  for (const name of ['mkdir', 'chmod']) symlinkSync(onPath(name, process.env)!, join(root, 'path', name));
  progress = [];
  env = { PATH: join(root, 'path'), BERTH_CACHE_DIR: join(root, 'cache') };
});

afterEach(() => {
  rmSync(root, { recursive: true, force: true });
});

test('the chosen version is installed from conda-forge alone', async () => {
  micromamba(ALL);
  env.BERTH_KUBERNETES_VERSION = '1.32';
  expect(readFileSync((await find()).kubectl, 'utf8')).toContain(
    '-c conda-forge --override-channels kubernetes-server=1.32 kubernetes-client=1.32 etcd',
  );
  expect(readFileSync((await find('v1.30')).kubectl, 'utf8')).toContain('kubernetes-server=1.30');
});

test('micromamba is asked for by name, and is needed only once', async () => {
  await expect(find()).rejects.toThrow(/cannot install kubernetes-1.34.*micromamba, which is not on PATH/);
  micromamba(ALL, 'echo Linking etcd');
  const binaries = await find();
  expect(progress).toContain('  Linking etcd');
  rmSync(join(root, 'path', 'micromamba'));
  expect(await find()).toEqual(binaries);
});

test('two callers can install at once', async () => {
  micromamba(ALL);
  const [first, second] = await Promise.all([find(), find()]);
  expect(first).toEqual(second);
  expect(cache()).toHaveLength(1);
});

test('a program that has gone from the cache is installed again', async () => {
  micromamba(ALL);
  rmSync((await find()).kubectl);
  expect(readFileSync((await find()).kubectl, 'utf8')).toContain('kubernetes-client');
});

test.each([
  ['fails', ALL, 'echo disk full >&2; exit 1', 'disk full'],
  ['leaves a program out', KUBERNETES, '', 'the install has no etcd'],
])('an install that %s says so, and leaves nothing in the cache', async (_, programs, then, message) => {
  micromamba(programs, then);
  await expect(find()).rejects.toThrow(message);
  expect(cache()).toEqual([]);
});

test('a kubelet is taken from beside the control plane', async () => {
  micromamba([...ALL, 'kubelet']);
  expect(await findKubelet(search())).toBe(join(dirname((await find()).etcd), 'kubelet'));
});

test('or else installed by itself', async () => {
  micromamba(ALL);
  await find();
  micromamba(['kubelet']);
  expect(readFileSync(await findKubelet(search()), 'utf8')).toContain('kubernetes-node=1.34');
});
