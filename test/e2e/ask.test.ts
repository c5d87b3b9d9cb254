import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import type { Explanation } from '../../src/report/explain.js';
import type { User } from '../../src/sandbox/control-plane.js';
import { conditionOf, hasEnded, isServing, until, useCluster } from '../support/harness.js';
import { describeKubeconfigs } from '../support/kubeconfigs.js';
import { berth, deployment, nodes, pod, podTemplate } from '../support/manifests.js';
import { kubectl, MAIN, output, ROOT, run } from '../support/tools.js';

// The device's name is known only from the running Berth's Lease.
const DEVICE = 'example.com/accelerator';
const c = useCluster({
  config: { gpu: { resources: [DEVICE] }, evictor: { grace: '0s' } },
  nodes: [{ name: 'gpu-1', cpu: 4, resources: { [DEVICE]: '4' } }, ...nodes('cpu', 2, { cpu: 4 })],
});

const gpuJob = (name: string, spec = {}) => pod(name, { container: { resources: { limits: { [DEVICE]: 1 } } }, spec });

async function text(user: User, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await c.cliAs(user, ...args);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

const json = async <T>(user: User, ...args: string[]) => JSON.parse(await text(user, ...args, '-o', 'json')) as T;

async function fillQueue(): Promise<void> {
  await c.create(gpuJob('holder'));
  await until('the holder runs', () => isServing(c.pod('holder')));
  await c.create(gpuJob('wait-1'));
  await until('the waiter is refused', () => c.whyPending('wait-1').includes('a free GPU slot'));
}

describe('berth status', () => {
  test('shows holders, the queue, pairs, groups, violations and tasks, also as kubectl berth', async () => {
    await fillQueue();
    const gated = { schedulingGates: [{ name: 'berth.scheduler/queue' }] };
    for (const n of [2, 3, 4, 5, 6]) await c.create(gpuJob(`wait-${n}`, gated));
    const elsewhere = await c.addNamespace();
    await c.create({ ...gpuJob('wait-7'), metadata: { name: 'wait-7', namespace: elsewhere } });
    await c.createAll([
      podTemplate('solver', { readyAfter: 600 }),
      pod('client', { annotations: berth({ 'server-template': 'solver' }) }),
      pod('shop-a', { labels: berth({ colocate: 'shop' }), spec: { nodeName: 'cpu-1' } }),
      pod('shop-b', { labels: berth({ colocate: 'shop' }), spec: { nodeName: 'cpu-2' } }),
      deployment('api', { annotations: berth({ 'run-once': 'command: [./migrate]' }) }),
    ]);
    await until(
      'the client is held',
      () => conditionOf(c.pod('client'), 'berth.scheduler/held')?.reason === 'Reserved',
    );
    await until('the task runs', () => c.pods({ 'berth.scheduler/task': 'run-once' }).some(isServing));

    const bin = join(c.plane.workspace.root, 'plugins');
    mkdirSync(bin);
    // As npm does when it installs a package's commands.
    chmodSync(MAIN, 0o755);
    symlinkSync(MAIN, join(bin, 'kubectl-berth'));
    const env = { PATH: [bin, dirname(process.execPath)].join(delimiter), KUBECONFIG: c.kubeconfig() };
    const [status, all, help, held] = await Promise.all([
      json('admin', 'status'),
      output(await kubectl(), ['berth', 'status', '-A'], { env }),
      output(await kubectl(), ['berth', '--help'], { env }),
      text('admin', 'explain', 'client'),
    ]);
    const holders = [{ namespace: c.namespace, name: 'holder' }];
    expect(status.gpuNodes).toEqual([{ name: 'gpu-1', slots: 1, freeSlots: 0, gpus: 4, idleGpus: 3, holders }]);
    expect(status.queue).toMatchObject([1, 2, 3, 4, 5, 6].map((n) => ({ position: n, name: `wait-${n}` })));
    expect(status).toMatchObject({
      pairs: [{ client: 'client', state: 'starting', clientNode: expect.any(String), serverNode: expect.any(String) }],
      groups: [{ name: 'shop', state: 'split', nodes: ['cpu-1', 'cpu-2'] }],
      violations: [{ reason: 'group-split' }],
      tasks: [{ kind: 'run-once', state: 'running' }],
      notes: ['The queue also has 1 job of other namespaces; -A shows them.'],
    });
    expect(all).toMatch(
      new RegExp(`^6 +${c.namespace} +wait-6 +0 +\\d+s +unknown +yes +waiting for a free GPU slot$`, 'm'),
    );
    expect(all).toMatch(new RegExp(`^7 +${elsewhere} +wait-7 `, 'm'));
    expect(help).toContain('Usage: kubectl berth');
    expect(held).toMatch(/is held.*waiting for its server client-\S+ to be Ready/s);
  });

  test('follows changes with --watch, given --kubeconfig and --context, and stops on Ctrl-C', async () => {
    await fillQueue();
    const args = ['status', '--watch', '-o', 'json', '--kubeconfig', c.kubeconfig(), '--context', 'sandbox'];
    const child = spawn(process.execPath, [MAIN, ...args], { env: { KUBECONFIG: '/nonexistent' } });
    const exit = once(child, 'exit');
    let printed = '';
    child.stdout.on('data', (chunk: Buffer) => (printed += chunk.toString()));
    const holder = () => JSON.parse(printed.trimEnd().split('\n').at(-1)!).gpuNodes[0]?.holders[0]?.name;
    try {
      await until('it shows the first holder', () => holder() === 'holder');
      await c.kubelet.finish('holder');
      await until('it shows the next', () => holder() === 'wait-1');
    } finally {
      child.kill('SIGINT');
    }
    expect(await exit).toEqual([0, null]);
  });
});

describe('berth explain', () => {
  test('says why a pod waits or was ended, and what would fix it', async () => {
    await fillQueue();
    await c.patch('Node', 'cpu-1', { metadata: { labels: { disk: 'fast' } } });
    const strict = {
      annotations: berth({ 'required-during-execution': 'strict' }),
      spec: { nodeSelector: { disk: 'fast' } },
    };
    const half = (name: string) => ({ name, image: 'example.com/app', resources: { requests: { cpu: 3 } } });
    await c.createAll([
      pod('large', { spec: { containers: [half('a'), half('b')] } }),
      pod('stray', { labels: berth({ colocate: 'shop' }), spec: { schedulerName: undefined } }),
      { ...deployment('web'), metadata: { name: 'web', annotations: berth({ 'run-once': 'command: [x]' }) } },
      pod('hostile', { annotations: berth({ 'run-once': '"\\e[2J\\u009b": x' }) }),
      podTemplate('solver'),
      pod('client', { annotations: berth({ 'server-template': 'solver' }) }),
      deployment('picky', strict),
    ]);
    const named = (app: string) => until(`${app} runs`, () => c.pods({ app }).find(isServing)?.metadata.name);
    const [web, picky] = [await named('web'), await named('picky')];
    await until('the client runs', () => isServing(c.pod('client')));
    await c.kubelet.finish(c.pod('client')!.metadata.annotations!['berth.scheduler/peer-name']!, 1);
    await c.patch('Node', 'cpu-1', { metadata: { labels: { disk: null } } });
    await until('both have been ended', () => hasEnded(c.pod('client')) && !c.pod(picky));
    await until('the eviction is on record', async () =>
      (await c.events(picky)).some(({ reason }) => reason === 'Evicted'),
    );

    const explain = (name: string) => text('admin', 'explain', name);
    const [waiter, large, stray, misplaced, hostile, client, evicted, unknown] = await Promise.all([
      json<Explanation>('admin', 'explain', 'pod/wait-1'),
      explain('large'),
      explain('stray'),
      explain(web),
      explain('hostile'),
      explain('client'),
      explain(picky),
      c.cli('explain', 'nobody'),
    ]);
    expect(waiter.causes.map(({ code }) => code)).toEqual([
      'rule',
      'queue',
      'slots-taken',
      'idle-gpus',
      'nodes',
      'nodes',
    ]);
    expect(large).toMatch(
      /request 6 cpu, and a pod cannot span nodes\. The largest free node, \S+, has 4 cpu free, of 12/,
    );
    expect(stray).toMatch(/colocate has no effect\n {2}Fix: set "schedulerName: berth"/);
    expect(misplaced).toContain('run-once is on the Deployment web instead of its pod template');
    expect(hostile).toContain('\\u001b[2J\\u009b');
    expect(hostile.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
    expect(client).toMatch(/failed.*Its server \S+ failed: its container main exited with code 1 \(ServerFailed\)/s);
    expect(evicted).toMatch(/no longer exists.*Evicted by Berth: Node cpu-1 no longer meets/s);
    expect(unknown).toEqual({
      code: 1,
      stdout: '',
      stderr: `berth: there is no pod nobody in namespace ${c.namespace}\n`,
    });
  });
});

test('a user who may read one namespace gets what is there, and is told what is missing', async () => {
  await c.grant('alice', 'view');
  await fillQueue();
  const config = c.plane.workspace.write('asked.json', { gpu: { resources: [DEVICE] } });
  const [status, explanation, stranger, context] = await Promise.all([
    json('alice', 'status', '-A', '--config', config),
    text('alice', 'explain', 'wait-1'),
    c.cliAs('alice', 'status', '-n', 'kube-system'),
    c.cli('status', '--context', 'other'),
  ]);
  expect(status).toMatchObject({
    gpuNodes: [{ name: 'gpu-1', slots: null, holders: [{ name: 'holder' }] }],
    queue: [{ name: 'wait-1', position: null, message: expect.stringContaining('a free GPU slot') }],
  });
  expect(status.notes.join('\n')).toMatch(
    new RegExp(`may not list .*nodes.*only those of namespace ${c.namespace}`, 's'),
  );
  expect(explanation).toMatch(/a free GPU slot.*the default config is assumed.*may not list .*nodes/s);
  expect(explanation).not.toContain('the cluster has none');
  expect(stranger).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('may not list pods in namespace kube-system'),
  });
  expect(context).toMatchObject({ code: 1, stderr: expect.stringContaining('no context "other"') });
});

describe('kubeconfigs', () => describeKubeconfigs(c));

test('--help and --version load neither a kubeconfig nor the Kubernetes client', async () => {
  const env = { KUBECONFIG: '/nonexistent', NODE_DEBUG: 'esm' };
  for (const args of [['--version'], ['status', '--help'], ['explain', '--help']]) {
    const { code, stdout, stderr } = await run(process.execPath, [MAIN, ...args], { env });
    expect(code).toBe(0);
    expect(stdout).toMatch(/^(\d+\.\d+\.\d+|Usage: berth)/);
    expect(stderr).toContain('commander');
    expect(stderr).not.toContain('client-node');
  }
});

test('the manual has every flag of every command', async () => {
  const manual = readFileSync(join(ROOT, 'docs', 'cli.md'), 'utf8');
  const help = (...args: string[]) => output(process.execPath, [MAIN, ...args, '--help']);
  const commands = (await help()).match(/(?<=^ {2})[a-z-]+(?= \[options\])/gm) ?? [];
  const flags = (await Promise.all(commands.map((command) => help(command)))).join().match(/--[a-z-]+/g) ?? [];
  expect(flags).toContain('--watch');
  const names = [...commands.map((command) => `berth ${command}`), ...flags];
  expect(names.filter((name) => !manual.includes(`\`${name}`))).toEqual([]);
});
