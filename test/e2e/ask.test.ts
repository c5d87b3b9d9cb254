import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { timestamp } from '../../src/api/text.js';
import { manifestsOf, type Report } from '../../src/check/check.js';
import { lineageOf } from '../../src/check/controllers.js';
import { parseFile } from '../../src/check/documents.js';
import type { WorkloadExplanation } from '../../src/report/explain-workload.js';
import type { Explanation } from '../../src/report/explain.js';
import type { User } from '../../src/sandbox/control-plane.js';
import { conditionOf, hasEnded, isServing, until, useCluster } from '../support/harness.js';
import { describeKubeconfigs } from '../support/kubeconfigs.js';
import {
  berth,
  cronJob,
  daemonSet,
  deployment,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  requiredTerm,
  statefulSet,
} from '../support/manifests.js';
import { readRecord } from '../support/records.js';
import { kubectl, MAIN, output, run } from '../support/tools.js';

// The device's name is known only from the running Berth's Lease.
const DEVICE = 'example.com/accelerator';
const c = useCluster({
  config: { gpu: { resources: [DEVICE], queueLookahead: 1 }, evictor: { grace: '0s' } },
  nodes: [{ name: 'gpu-1', cpu: 4, resources: { [DEVICE]: '4' } }, ...nodes('cpu', 2, { cpu: 4 })],
});

const GATE = [{ name: 'berth.scheduler/queue' }];
const DEVICES = { container: { resources: { limits: { [DEVICE]: 1 } } } };
const gpuJob = (name: string, spec = {}) => pod(name, { ...DEVICES, spec });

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
    const gated = { schedulingGates: GATE };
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
      new RegExp(`^6 +${c.namespace} +pod/wait-6 +1 +1 +0 +\\d+s +unknown +yes +waiting for a free GPU slot$`, 'm'),
    );
    expect(all).toMatch(new RegExp(`^7 +${elsewhere} +pod/wait-7 `, 'm'));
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

test('a tenant with the view role gets its place, its cause and an estimate, and no name of another namespace', async () => {
  await c.grant('alice', 'view');
  const hidden = await c.addNamespace();
  const timed = (seconds: number) => ({ activeDeadlineSeconds: seconds });
  const foreign = (name: string) => ({ ...gpuJob(name, timed(600)), metadata: { name, namespace: hidden } });
  await c.create(foreign('secret-holder'));
  const holder = await until('the holder runs', () => c.pods({}, hidden).find(isServing));
  await c.create({ ...foreign('secret-waiter'), spec: { ...foreign('').spec, schedulingGates: GATE } });
  await c.create(job('sweep', { ...DEVICES, spec: { ...timed(60), schedulingGates: GATE } }, { parallelism: 6 }));

  const told = await until('a gated pod has an Event', async () =>
    (await c.events()).find(
      ({ reason, involvedObject }) => reason === 'Gated' && c.pod(involvedObject.name)?.spec.schedulingGates?.length,
    ),
  );
  expect(told.message).toContain('waiting for a free GPU slot');
  const published = () => c.get('Lease', 'berth-queue');
  await until(
    'the queue is published',
    async () => readRecord('places', (await published())?.metadata.annotations)?.queue?.length === 7,
  );

  const [mine, admins, words, status, names, checked, stranger, context] = await Promise.all([
    json<WorkloadExplanation>('alice', 'explain', 'job/sweep'),
    json<WorkloadExplanation>('admin', 'explain', 'jobs.batch/sweep'),
    text('alice', 'explain', 'job/sweep'),
    json('alice', 'status', '-A'),
    c.cliAs('alice', 'complete', '--', 'explain', 'j'),
    c.cliAs('alice', 'check', '-f', c.plane.workspace.write('tenant.json', gpuJob('next'))),
    c.cliAs('alice', 'status', '-n', 'kube-system'),
    c.cli('status', '--context', 'other'),
  ]);
  const after = (seconds: number) => timestamp(Date.parse(holder.status!.startTime!) + seconds * 1000);
  const first = { position: 2, estimatedStart: after(1200) };
  for (const { summaries } of [mine, admins]) {
    expect(summaries).toMatchObject([{ first, last: { position: 7, estimatedStart: after(1500) } }]);
    expect(summaries[0].pods).toHaveLength(6);
  }
  expect(words).toMatch(
    /6 pods are waiting.*a free GPU slot.*number 2 of 7.*Estimated start: in (19|20)m.*may not list .*nodes/s,
  );
  expect(status.queue.map(({ position }) => position)).toEqual([2, 3, 4, 5, 6, 7]);
  expect(names.stdout).toMatch(/^job\/sweep\t\n:\d+\n$/);
  expect(checked).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/may not read enough.*queue is 7.*may not create pods/s),
  });
  const foreignNames = new RegExp(`secret|${hidden}\\b`);
  expect(JSON.stringify(admins)).toMatch(foreignNames);
  expect(JSON.stringify([mine, words, status, checked, await published(), await c.events()])).not.toMatch(foreignNames);
  expect(stranger).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('may not list pods in namespace kube-system'),
  });
  expect(context).toMatchObject({ code: 1, stderr: expect.stringContaining('no context "other"') });

  const alice = c.plane.connect(c.plane.tokens.alice);
  const leases = (namespace: string) => `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  for (const path of [
    `${leases('berth-system')}/berth-controller`,
    `${leases(hidden)}/berth-queue`,
    leases(c.namespace),
  ])
    await expect(alice.find(path)).rejects.toMatchObject({ code: 403 });
  await expect(alice.delete(`${leases(c.namespace)}/berth-queue`)).rejects.toMatchObject({ code: 403 });
  alice.close();

  // The page and --watch follow the Lease with the same rights.
  const args = ['status', '--watch', '-o', 'json', '--kubeconfig', c.kubeconfig('alice')];
  const child = spawn(process.execPath, [MAIN, ...args]);
  const exit = once(child, 'exit');
  let printed = '';
  child.stdout.on('data', (chunk: Buffer) => (printed += chunk.toString()));
  const head = () => JSON.parse(printed.trimEnd().split('\n').at(-1)!).queue[0].position;
  try {
    await until('it shows the place', () => head() === 2);
    await c.plane.admin.delete({ kind: 'Pod', namespace: hidden, name: 'secret-waiter' });
    await until('it shows the step forward', () => head() === 1);
  } finally {
    child.kill('SIGINT');
  }
  expect(await exit).toEqual([0, null]);
});

test('berth check imagines the pods that the real controllers make', async () => {
  const options = { on: 'cpu-1', annotations: { note: 'kept' } };
  const indexed = { completionMode: 'Indexed', completions: 2, parallelism: 2, backoffLimitPerIndex: 1 };
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const controller = deployment('rc', options, { selector: { app: 'rc' } });
  const manifests = [
    pod('bare', { ...options, labels: { app: 'bare' } }),
    job('plain', options, { parallelism: 2 }),
    job('indexed', options, indexed),
    job('manual', options, { manualSelector: true, selector: { matchLabels: { app: 'manual' } } }),
    cronJob('cron', options),
    deployment('web', options),
    { ...deployment('rs', options), kind: 'ReplicaSet' },
    { ...controller, apiVersion: 'v1', kind: 'ReplicationController' },
    statefulSet('db', options, {
      replicas: 2,
      podManagementPolicy: 'Parallel',
      ordinals: { start: 3 },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }],
    }),
    daemonSet('agent', { ...options, spec: { hostNetwork: true } }),
  ];
  await c.createAll(manifests);
  // The CronJob's controller then takes a run to be overdue, and starts it at once.
  await c.patch('CronJob', 'cron', { status: { lastScheduleTime: timestamp(Date.now() - 120_000) } }, 'status');
  /** Without what differs from one creation to the next, and what admission adds. */
  const shapeOf = ({ metadata: { name, labels, annotations, ownerReferences = [] }, spec }) => {
    const [owner] = ownerReferences;
    const hash = labels['pod-template-hash'] ?? labels['controller-revision-hash']?.replace(/^db-/, '');
    const shape = {
      name: owner && owner.kind !== 'StatefulSet' ? name.slice(0, -5) : name,
      owner: owner && [owner.kind, owner.name],
      labels: Object.entries(labels).sort(),
      annotations: Object.entries(annotations)
        .filter(([key]) => !key.includes('berth'))
        .sort(),
      host: [spec.hostname, spec.subdomain],
      claims: spec.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []) ?? [],
      tolerations:
        spec.tolerations?.filter((each) => !each.tolerationSeconds).map(({ key, effect }) => key + effect) ?? [],
    };
    const text = JSON.stringify(shape).replace(/cron-\d{8}/g, 'cron-MINUTE');
    return [owner?.uid, hash].reduce((all, value) => (value ? all.replaceAll(value, 'VARIES') : all), text);
  };
  const imagined = manifestsOf(
    [parseFile('all.json', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests }))],
    c.namespace,
  ).workloads.flatMap(({ object, template, count }) => {
    const lineage = lineageOf({ ...object, metadata: { ...object.metadata, uid: 'its-uid' } }, template, Date.now());
    return Array.from({ length: count }, (_, index) => shapeOf(lineage.podAt(index, lineage.shared)));
  });
  await until('the controllers have made their pods', () => c.pods().length >= imagined.length);
  expect([...new Set(c.pods().map(shapeOf))].sort()).toEqual([...new Set(imagined)].sort());
  await c.delete('ReplicationController', 'rc');
});

test('the pods of a Deployment, a StatefulSet and a CronJob are found and summed up', async () => {
  const large = { cpu: 64 };
  await c.createAll([
    deployment('web', large, { replicas: 3 }),
    statefulSet('db', large, { replicas: 2, podManagementPolicy: 'Parallel' }),
    cronJob('nightly', large, { suspend: true }),
  ]);
  await c.kubectl('create', 'job', 'tonight', '--from=cronjob/nightly');
  await until('all wait', () => c.pods().filter(({ metadata }) => c.whyPending(metadata.name)).length === 6);
  const explained = await Promise.all(
    ['deploy/web', 'statefulset/db', 'cronjob/nightly'].map((name) =>
      json<WorkloadExplanation>('admin', 'explain', name),
    ),
  );
  expect(explained.map(({ summaries }) => summaries.map(({ pods }) => pods.length))).toEqual([[3], [2], [1]]);
});

test('berth check foretells what then happens, and creates nothing', async () => {
  await c.create(priorityClass('urgent', 100));
  await c.create({
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata: { name: 'defaults' },
    spec: { limits: [{ type: 'Container', defaultRequest: { cpu: 1 } }] },
  });
  await c.create(gpuJob('holder'));
  await until('the holder runs', () => isServing(c.pod('holder')));
  const sound = [
    gpuJob('train', { priorityClassName: 'urgent' }),
    gpuJob('later'),
    podTemplate('solver', { on: 'cpu-2' }),
    pod('client', { on: 'cpu-1', annotations: berth({ 'server-template': 'solver' }) }),
    job('close', { spec: { affinity: { podAffinity: requiredTerm({ 'job-name': 'close' }) } } }, { parallelism: 2 }),
  ];
  // Only the LimitRange makes it too large.
  const five = ['a', 'b', 'c', 'd', 'e'].map((name) => ({ name, image: 'example.com/app' }));
  const unsound = [
    pod('large', { spec: { containers: five } }),
    job('refused', { spec: { priorityClassName: 'unheard-of' } }),
    priorityClass('new', 5),
    pod('early', { spec: { priorityClassName: 'new' } }),
  ];
  const file = (name: string, items: object[]) =>
    c.plane.workspace.write(name, { apiVersion: 'v1', kind: 'List', items });
  const [good, bad] = await Promise.all([
    json<Report>('admin', 'check', '-f', file('sound.json', sound)),
    c.cli('check', '-f', file('unsound.json', unsound)),
  ]);
  expect(good.outcomes).toMatchObject([
    { name: 'train', outcome: 'preempts', nodes: ['gpu-1'], victims: [{ namespace: c.namespace, name: 'holder' }] },
    { name: 'later', outcome: 'waits', position: 1 },
    { name: 'client', role: 'pod', outcome: 'runs', nodes: ['cpu-1'] },
    { name: 'client', role: 'server', outcome: 'runs', nodes: ['cpu-2'] },
    { name: 'close', pods: 2, outcome: 'runs' },
  ]);
  expect(bad.code).toBe(1);
  expect(bad.stdout).toMatch(/error: The API server would refuse its pods: no PriorityClass with name unheard-of/);
  expect(bad.stdout).toMatch(
    /large: 1 pod would never start.*request 5 cpu.*early: 1 pod would run.*new does not exist yet.* 1 error/s,
  );
  expect([...(await c.list('Pod')), ...(await c.list('PodTemplate'))].map(({ metadata }) => metadata.name)).toEqual([
    'holder',
  ]);

  for (const manifest of sound) await c.create(manifest);
  await until('it has come true', () => c.nodeOf('train') === 'gpu-1' && c.nodeOf('client') === 'cpu-1');
  await until('the Job runs', () => c.pods({ app: 'close' }).filter(isServing).length === 2);
  expect([c.pod('holder'), c.nodeOf('later')]).toEqual([undefined, undefined]);
});

test('check and explain give the fix for a rollout that hangs, and check asks the API server about workloads', async () => {
  const affinity = { podAffinity: requiredTerm({ app: 'web' }), podAntiAffinity: requiredTerm({ app: 'cache' }) };
  const cache = deployment('cache', {
    annotations: berth({ 'required-during-execution': 'true' }),
    spec: { affinity },
  });
  await c.createAll([deployment('web'), cache, statefulSet('db')]);
  await until('they run', () => c.pods().filter(isServing).length === 3);
  await c.kubectl('rollout', 'restart', 'deploy/cache');
  await until('the new pod waits', () => c.pods().some(({ metadata }) => c.whyPending(metadata.name)));
  const items = [
    cache,
    statefulSet('db', {}, { podManagementPolicy: 'Parallel' }),
    statefulSet('new', {}, { podManagementPolicy: 'parallel' }),
    statefulSet('sound'),
  ];
  const file = c.plane.workspace.write('workloads.json', { apiVersion: 'v1', kind: 'List', items });
  const [explained, checked] = await Promise.all([
    text('admin', 'explain', 'deploy/cache'),
    c.cli('check', '-f', file, '-o', 'json'),
  ]);
  expect(explained).toMatch(/Fix: set maxSurge: 0/);
  expect(
    JSON.parse(checked.stdout)
      .findings.map(({ message, fix }) => `${message} => ${fix}`)
      .sort(),
  ).toEqual([
    expect.stringMatching(/^A rollout cannot go on.* => set maxSurge: 0/),
    expect.stringMatching(/refuse the StatefulSet: spec.podManagementPolicy: Invalid value: "parallel"/),
    expect.stringMatching(/refuse the StatefulSet: spec.* => delete the one that exists first/),
  ]);
  expect((await c.list('StatefulSet')).map(({ spec }) => spec.podManagementPolicy)).toEqual(['OrderedReady']);

  await c.patch('Deployment', 'cache', { spec: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } } });
  await c.kubectl('rollout', 'status', 'deploy/cache', '--timeout=30s');
});

test('a Job without pods is not blamed for its scheduler in a namespace that adopts them', async () => {
  const options = { ...DEVICES, spec: { schedulerName: undefined } };
  const adopting = await c.addNamespace(berth({ adopt: 'gpu' }));
  for (const namespace of [adopting, c.namespace])
    await c.create({ ...job('a', options, { suspend: true }), metadata: { name: 'a', namespace } });
  const codesIn = async (namespace: string) =>
    (await json<WorkloadExplanation>('admin', 'explain', 'job/a', '-n', namespace)).causes.map(({ code }) => code);
  expect(await Promise.all([adopting, c.namespace].map(codesIn))).toEqual([
    ['workload'],
    ['workload', 'other-scheduler'],
  ]);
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
