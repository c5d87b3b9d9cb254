// Packs the images from this machine's programs, so that none has to be pulled. Runs under isolate.sh.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { findBinaries } from '../../../src/sandbox/binaries.js';
import { onPath } from '../../../src/sandbox/cache.js';
import { output, ROOT, run } from '../../support/tools.js';
import { archiveOf, IMAGES, TAG, type Image } from './images.js';

const BASE = 'localhost/node';
const APP = join(ROOT, 'test/nodes/support/app.sh');
const THIS_FILE = join(ROOT, 'test/nodes/support/build.ts');
const busybox = onPath('busybox', process.env)!;
const scheduler = (await findBinaries())['kube-scheduler'];

const buildah = (...args: string[]) => output('buildah', ['--storage-driver=overlay', ...args], { timeoutMs: 480_000 });
const build = (tag: string, ...args: string[]) =>
  buildah('build', '--isolation=chroot', '--pull-never', '--format=docker', `--tag=${tag}`, ...args);
const npmSetting = async (key: string) => (await output('npm', ['config', 'get', key])).trim();

function copy(source: string, root: string, target = source): void {
  fs.cpSync(source, join(root, target), { recursive: true, dereference: true });
}

/** A folder with busybox and these programs in /bin, and the libraries that they load. */
async function rootWith(programs: Record<string, string> = {}): Promise<string> {
  const root = fs.mkdtempSync(join(tmpdir(), 'root-'));
  for (const [name, file] of Object.entries({ busybox, ...programs })) {
    copy(file, root, `bin/${name}`);
  }
  // The shell adds the dynamic loader, which ldd leaves out for a program that needs it and no library.
  const { stdout } = await run('ldd', ['/bin/sh', busybox, ...Object.values(programs)]);
  for (const [, library] of stdout.matchAll(/(\/\S+) \(0x/g)) copy(library!, root);
  const applets = (await output(busybox, ['--list'])).trim().split('\n');
  for (const applet of applets.filter((name) => name !== 'busybox')) {
    fs.symlinkSync('busybox', join(root, 'bin', applet));
  }
  for (const folder of ['tmp', 'usr']) fs.mkdirSync(join(root, folder), { recursive: true });
  fs.symlinkSync('../bin', join(root, 'usr/bin'));
  return root;
}

async function pack(tag: string, root: string, command: string[]): Promise<void> {
  const lines = ['FROM scratch', 'COPY . /', 'ENV PATH=/bin', `CMD ${JSON.stringify(command)}`];
  fs.writeFileSync(`${root}.Dockerfile`, lines.join('\n'));
  await build(tag, `--file=${root}.Dockerfile`, root);
}

/** The real Dockerfile, on a base image of this machine's Node and npm. npm reads this machine's cache. */
async function buildBerth(tag: string): Promise<void> {
  const root = await rootWith({ node: process.execPath });
  copy(dirname(dirname(fs.realpathSync(onPath('npm', process.env)!))), root, 'lib/npm');
  fs.symlinkSync('../lib/npm/bin/npm-cli.js', join(root, 'bin/npm'));
  await pack(BASE, root, ['node']);

  const [cache, registry, cafile] = await Promise.all(['cache', 'registry', 'cafile'].map(npmSetting));
  const settings = ['cache=/tmp/npm', `registry=${registry}`, 'prefer-offline=true', 'update-notifier=false'];
  const npmrc = join(tmpdir(), 'npmrc');
  const volumes = [`${cache}:/tmp/npm:O`, `${npmrc}:/etc/npmrc:ro`];
  const certificates = [cafile, process.env.NODE_EXTRA_CA_CERTS].find((file) => file && fs.existsSync(file));
  if (certificates) {
    settings.push('cafile=/etc/npm-ca.pem');
    volumes.push(`${certificates}:/etc/npm-ca.pem:ro`);
  }
  fs.writeFileSync(npmrc, settings.join('\n'));
  await build(tag, `--build-arg=BASE_IMAGE=${BASE}`, ...volumes.map((volume) => `--volume=${volume}`), ROOT);
}

function berthSources(): string[] {
  const included = fs.readFileSync(join(ROOT, '.dockerignore'), 'utf8').match(/(?<=^!).+/gm) ?? [];
  return ['Dockerfile', ...included].flatMap((name) => filesIn(join(ROOT, name)));
}

function filesIn(path: string): string[] {
  return fs.statSync(path).isDirectory() ? fs.readdirSync(path).flatMap((name) => filesIn(join(path, name))) : [path];
}

/** Makes the image's archive, unless the last one was made from the same files. */
async function refresh(image: Image, sources: string[], make: (tag: string) => Promise<void>): Promise<void> {
  const hash = createHash('sha256');
  for (const file of [THIS_FILE, busybox, ...sources]) hash.update(file).update(fs.readFileSync(file));
  const digest = hash.digest('hex');
  const [archive, stamp] = [archiveOf(image), `${archiveOf(image)}.sources`];
  if (fs.existsSync(archive) && fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === digest) return;

  const tag = `${IMAGES[image]}:${TAG}`;
  console.error(`Building ${tag}`);
  for (const file of [stamp, archive]) fs.rmSync(file, { force: true });
  await make(tag);
  await buildah('push', tag, `docker-archive:${archive}:${tag}`);
  fs.writeFileSync(stamp, digest);
}

await Promise.all([
  refresh('pause', [], async (tag) => pack(tag, await rootWith(), ['sleep', '86400'])),
  refresh('app', [APP], async (tag) => pack(tag, await rootWith({ app: APP }), ['app'])),
  refresh('scheduler', [scheduler], async (tag) =>
    pack(tag, await rootWith({ 'kube-scheduler': scheduler }), ['kube-scheduler']),
  ),
  refresh('berth', [process.execPath, ...berthSources()], buildBerth),
]);
