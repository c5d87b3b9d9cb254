import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { findBinaries, findKubelet } from '../../src/sandbox/binaries.js';
import { onPath } from '../../src/sandbox/cache.js';
import { ETCD_VERSION } from '../../src/sandbox/releases.js';
import { output } from '../support/tools.js';

const KUBERNETES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];
const ARCH = process.arch === 'x64' ? 'amd64' : process.arch;
const ETCD = `etcd-${ETCD_VERSION}-linux-${ARCH}`;
const SCHEDULER = `/kubernetes/v1.34.9/bin/linux/${ARCH}/kube-scheduler`;
const ETCD_SUMS = `/etcd/${ETCD_VERSION}/SHA256SUMS`;
const realPlatform = process.platform;

let root: string;
let server: Server;
let files: Map<string, string | Buffer>;
let cutShort: string | undefined;
let requests: string[];
let progress: string[];
let env: NodeJS.ProcessEnv;

const find = (version?: string) => findBinaries(version, { env, progress: (line) => progress.push(line) });
const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
const pretendPlatform = (value: string) => Object.defineProperty(process, 'platform', { value });

function executable(folder: string, name: string, script = ''): void {
  mkdirSync(join(root, folder), { recursive: true });
  writeFileSync(join(root, folder, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
}

// A PATH with no package manager on it, and both projects' releases on a local server.
beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), 'binaries-test-'));
  mkdirSync(join(root, 'path'));
  for (const name of ['tar', 'gzip', 'mkdir', 'chmod'])
    symlinkSync(onPath(name, process.env)!, join(root, 'path', name));

  files = new Map([['/kubernetes/stable-1.34.txt', 'v1.34.9\n']]);
  for (const name of KUBERNETES) {
    const path = `/kubernetes/v1.34.9/bin/linux/${ARCH}/${name}`;
    files.set(path, `the real ${name}`).set(`${path}.sha256`, sha256(`the real ${name}`));
  }
  executable(ETCD, 'etcd', 'echo the real etcd');
  await output('tar', ['-czf', 'etcd.tar.gz', ETCD], { cwd: root });
  const archive = readFileSync(join(root, 'etcd.tar.gz'));
  files.set(`/etcd/${ETCD_VERSION}/${ETCD}.tar.gz`, archive);
  files.set(ETCD_SUMS, `${sha256('other')}  etcd-other.zip\n${sha256(archive)}  ${ETCD}.tar.gz\n`);

  [requests, progress, cutShort] = [[], [], undefined];
  server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const content = files.get(url);
    if (url === cutShort) response.writeHead(200, { 'content-length': 1000 }).write('half', () => response.destroy());
    else response.writeHead(content === undefined ? 404 : 200).end(content);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  env = {
    PATH: join(root, 'path'),
    BERTH_CACHE_DIR: join(root, 'cache'),
    BERTH_KUBERNETES_MIRROR: `${url}/kubernetes`,
    BERTH_ETCD_MIRROR: `${url}/etcd`,
  };
  pretendPlatform('linux');
});

afterEach(() => {
  pretendPlatform(realPlatform);
  server.close().closeAllConnections();
  rmSync(root, { recursive: true, force: true });
});

describe('BERTH_BIN_DIR', () => {
  test('comes before a package manager', async () => {
    for (const name of ['etcd', ...KUBERNETES]) executable('own', name);
    executable('path', 'micromamba', 'exit 1');
    env.BERTH_BIN_DIR = join(root, 'own');
    expect((await find()).etcd).toBe(join(root, 'own', 'etcd'));
  });

  test('names what it lacks, and nothing is fetched in its place', async () => {
    for (const name of KUBERNETES) executable('own', name);
    env.BERTH_BIN_DIR = join(root, 'own');
    await expect(find()).rejects.toThrow(/BERTH_BIN_DIR: .* has no executable etcd$/);
    expect(requests).toEqual([]);
  });
});

describe('a package manager', () => {
  const install = (programs: string[]) =>
    `mkdir -p "$4/bin"; cd "$4/bin"; for p in ${programs.join(' ')}; do echo "$@" >$p; chmod +x $p; done\n`;

  test.each(['micromamba', 'mamba', 'conda'])('%s installs the chosen version from conda-forge alone', async (name) => {
    executable('path', name, install(['etcd', ...KUBERNETES]));
    env.BERTH_KUBERNETES_VERSION = '1.32';
    expect(readFileSync((await find()).kubectl, 'utf8')).toContain(
      '-c conda-forge --override-channels kubernetes-server=1.32 kubernetes-client=1.32 etcd',
    );
    expect(readFileSync((await find('v1.30')).kubectl, 'utf8')).toContain('kubernetes-server=1.30');
    expect(requests).toEqual([]);
  });

  test('that fails is quoted, and what it had installed is not kept', async () => {
    executable('path', 'micromamba', `${install(['etcd', ...KUBERNETES])}echo disk full >&2; exit 1`);
    await expect(find()).rejects.toThrow(/disk full[^]*BERTH_BIN_DIR/);
    expect(readdirSync(join(root, 'cache'))).toEqual([]);
  });

  test('that leaves a program out has failed', async () => {
    executable('path', 'micromamba', install(KUBERNETES));
    await expect(find()).rejects.toThrow('the install has no etcd');
  });
});

describe('a kubelet', () => {
  const kubelet = () => findKubelet({ env, progress: () => undefined });

  test('is taken from beside the control plane, and asked for if BERTH_BIN_DIR has none', async () => {
    for (const name of ['etcd', ...KUBERNETES]) executable('own', name);
    env.BERTH_BIN_DIR = join(root, 'own');
    await expect(kubelet()).rejects.toThrow(/BERTH_BIN_DIR: .* has no executable kubelet$/);
    executable('own', 'kubelet');
    expect(await kubelet()).toBe(join(root, 'own', 'kubelet'));
  });

  test('is otherwise fetched by itself', async () => {
    await find();
    const path = `/kubernetes/v1.34.9/bin/linux/${ARCH}/kubelet`;
    files.set(path, 'the real kubelet').set(`${path}.sha256`, sha256('the real kubelet'));
    requests.length = 0;
    expect(readFileSync(await kubelet(), 'utf8')).toBe('the real kubelet');
    expect(requests).toEqual(['/kubernetes/stable-1.34.txt', `${path}.sha256`, path]);
  });
});

describe("the projects' releases", () => {
  test('are downloaded once, with progress', async () => {
    const binaries = await find();
    expect(readFileSync(binaries['kube-scheduler'], 'utf8')).toBe('the real kube-scheduler');
    expect(await output(binaries.etcd, [])).toBe('the real etcd\n');
    expect(progress.join('\n')).toContain('Downloading kube-apiserver');

    requests.length = 0;
    expect(await find()).toEqual(binaries);
    expect(requests).toEqual([]);
  });

  test('can be fetched by two callers at once', async () => {
    const [first, second] = await Promise.all([find('1.34.9'), find('1.34.9')]);
    expect(first).toEqual(second);
    expect(readdirSync(join(root, 'cache'))).toHaveLength(1);
  });

  test('are fetched again if a program has gone from the cache', async () => {
    rmSync((await find()).kubectl);
    expect(readFileSync((await find()).kubectl, 'utf8')).toBe('the real kubectl');
  });

  test.each<[string, () => unknown, RegExp]>([
    ['a program was altered', () => files.set(SCHEDULER, 'altered'), /checksum of .*kube-scheduler is/],
    ["etcd's checksum differs", () => files.set(ETCD_SUMS, `${sha256('')}  ${ETCD}.tar.gz`), /checksum of .*etcd/],
    ['a checksum is not listed', () => files.set(ETCD_SUMS, ''), /no checksum is published/],
    ['a file is missing', () => files.delete(SCHEDULER), /kube-scheduler answered 404/],
    ['a download is cut short', () => (cutShort = SCHEDULER), /cannot install kubernetes-1.34/],
    ['the system is not Linux', () => pretendPlatform('darwin'), /Linux only/],
  ])('leave nothing in the cache when %s', async (_, spoil, message) => {
    spoil();
    await expect(find()).rejects.toThrow(message);
    expect(readdirSync(join(root, 'cache'))).toEqual([]);
  });
});
