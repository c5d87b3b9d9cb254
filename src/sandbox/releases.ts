import { createHash } from 'node:crypto';
import { createWriteStream, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../api/errors.js';
import type { Installer, Search } from './cache.js';

export const ETCD_VERSION = 'v3.5.21';

const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';
const ETCD_RELEASES = 'https://github.com/etcd-io/etcd/releases/download';
const ARCHITECTURES: Readonly<Record<string, string>> = { x64: 'amd64', ppc64: 'ppc64le' };
const SILENCE_MS = 60_000;

/** Installs from the Kubernetes and etcd projects' own releases, or from mirrors with the same layout. */
export function releaseInstaller(version: string, programs: readonly string[], search: Search): Installer {
  const kubernetes = search.env.BERTH_KUBERNETES_MIRROR || KUBERNETES_RELEASES;
  const etcd = `${search.env.BERTH_ETCD_MIRROR || ETCD_RELEASES}/${ETCD_VERSION}`;
  const arch = ARCHITECTURES[process.arch] ?? process.arch;

  return async (folder, run) => {
    if (process.platform !== 'linux') {
      throw new Error('Kubernetes releases its servers for Linux only. Install micromamba to get other builds.');
    }
    const bin = join(folder, 'bin');
    mkdirSync(bin, { recursive: true });

    const tag = version.split('.').length === 3 ? `v${version}` : await read(`${kubernetes}/stable-${version}.txt`);
    if (!/^v\d+\.\d+\.\d+$/.test(tag)) throw new Error(`${kubernetes} names no release of Kubernetes ${version}`);
    for (const program of programs.filter((name) => name !== 'etcd')) {
      const url = `${kubernetes}/${tag}/bin/linux/${arch}/${program}`;
      await download(url, (await read(`${url}.sha256`)).split(/\s/)[0], join(bin, program), search);
    }

    if (!programs.includes('etcd')) return;
    const name = `etcd-${ETCD_VERSION}-linux-${arch}`;
    const archive = join(folder, `${name}.tar.gz`);
    const sums = (await read(`${etcd}/SHA256SUMS`)).split('\n').map((line) => line.trim().split(/[\s*]+/));
    await download(`${etcd}/${name}.tar.gz`, sums.find(([, file]) => file === basename(archive))?.[0], archive, search);
    await run('tar', '-xzf', archive, '-C', bin, '--no-same-owner', '--strip-components=1', `${name}/etcd`);
    rmSync(archive);
  };
}

async function get(url: string, signal: AbortSignal): Promise<Response> {
  let response: Response;
  try {
    response = await fetch(url, { signal });
  } catch (error) {
    throw new Error(`cannot reach ${url}: ${messageOf((error as Error).cause ?? error)}`, { cause: error });
  }
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

async function read(url: string): Promise<string> {
  return (await (await get(url, AbortSignal.timeout(SILENCE_MS))).text()).trim();
}

async function download(url: string, sha256: string | undefined, file: string, search: Search): Promise<void> {
  if (!sha256) throw new Error(`no checksum is published for ${url}`);
  const stalled = new AbortController();
  const timer = setTimeout(() => {
    stalled.abort(new Error(`${url} stopped sending`));
  }, SILENCE_MS);
  const hash = createHash('sha256');
  try {
    const response = await get(url, stalled.signal);
    const total = Number(response.headers.get('content-length'));
    search.progress(`  Downloading ${basename(file)}${total ? ` (${Math.ceil(total / 1e6)} MB)` : ''}`);
    const chunks = async function* (): AsyncGenerator<Uint8Array> {
      let received = 0;
      let reportedAt = performance.now();
      for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
        timer.refresh();
        hash.update(chunk);
        received += chunk.length;
        if (performance.now() - reportedAt > 3000) {
          reportedAt = performance.now();
          search.progress(`    ${Math.floor(received / 1e6)} MB so far`);
        }
        yield chunk;
      }
    };
    await pipeline(chunks(), createWriteStream(file, { mode: 0o755 }));
  } finally {
    clearTimeout(timer);
  }
  const found = hash.digest('hex');
  if (found !== sha256.toLowerCase()) throw new Error(`the checksum of ${url} is ${found}, expected ${sha256}`);
}
