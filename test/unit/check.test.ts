import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { CORDON } from '../../src/cache/node.js';
import { checkManifests, manifestsOf } from '../../src/check/check.js';
import { parseFile } from '../../src/check/documents.js';
import { reportText } from '../../src/check/text.js';
import {
  claiming,
  claimTemplate,
  deviceClass,
  gangJob,
  member,
  resourceClaim,
  resourceSlice,
} from '../support/gangs.js';
import { feedsOf } from '../../src/kube/sources.js';
import { PAGES } from '../support/docs.js';
import {
  berth,
  cronJob,
  daemonSet,
  deployment,
  job,
  nodes,
  pod,
  podTemplate,
  requiredTerm,
  statefulSet,
} from '../support/manifests.js';
import { QueueSimulation } from '../support/queue-simulation.js';
import { World } from '../support/world.js';

const yaml = (...objects: object[]) => objects.map((object) => stringify(object, { version: '1.1' })).join('---\n');
const read = (text: string) => manifestsOf([parseFile('a.yaml', text)], 'test');

function offline(text: string) {
  const world = new World();
  return checkManifests(read(text), world, world.now);
}

/** Each finding with the text of its line. */
async function findings(text: string) {
  const lines = text.split(/\r\n?|\n/);
  return (await offline(text)).findings.map(
    ({ severity, line, message, fix }) => `${severity} at "${lines[line - 1].trim()}": ${message} => ${fix}`,
  );
}

const client = (template: string) => ({ annotations: berth({ 'server-template': template }) });
const once = (task: string) => ({ annotations: berth({ 'run-once': task }) });
const namespace = (keys: Record<string, string>) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'test', labels: berth(keys) },
});
const SAFE = { strategy: { rollingUpdate: { maxUnavailable: 0 } } };
const MISSPELT = pod('a', { labels: berth({ colocat: 'shop' }) });
const group = (size: string) => ({
  labels: berth({ colocate: 'shop' }),
  annotations: berth({ 'colocate-size': size }),
});

/** It must be beside web, and apart from its own kind. */
function cache(spec = {}, term = {}) {
  const [apart] = requiredTerm({ app: 'cache' }).requiredDuringSchedulingIgnoredDuringExecution;
  const podAntiAffinity = { requiredDuringSchedulingIgnoredDuringExecution: [{ ...apart, ...term }] };
  const affinity = { podAffinity: requiredTerm({ app: 'web' }), podAntiAffinity };
  return deployment('cache', { spec: { affinity, schedulerName: undefined } }, spec);
}

describe('without a cluster', () => {
  test.each<[string, object[], RegExp]>([
    [
      'a misspelt key',
      [MISSPELT],
      /^error at "berth.scheduler\/colocat: shop".* => did you mean berth.scheduler\/colocate\?/,
    ],
    [
      'a key on the workload',
      [{ ...deployment('a'), metadata: { name: 'a', ...once('command: [x]') } }],
      /^error at "berth.scheduler\/run-once.* => move it to spec.template.metadata.annotations/,
    ],
    [
      'a missing schedulerName',
      [cronJob('a', { ...group('1'), spec: { schedulerName: undefined } })],
      /^error at "spec:".* => set "schedulerName: berth"/,
    ],
    [
      'a GPU job of another scheduler',
      [job('a', { gpus: 1, spec: { schedulerName: 'other' } })],
      /^warning at "schedulerName: other".*does not queue/,
    ],
    [
      'a server template that is not there',
      [podTemplate('solver'), job('a', client('solvr'))],
      /^error at "berth.scheduler\/server-template: solvr".*solvr is not in these manifests.* => add it/,
    ],
    [
      'a server template in another namespace',
      [{ ...podTemplate('solver'), metadata: { name: 'solver', namespace: 'other' } }, job('a', client('solver'))],
      /^error at "berth.scheduler\/server-template: solver".*namespace test/,
    ],
    [
      'a template that cannot be a server',
      [job('a', client('solver')), podTemplate('solver', { spec: { nodeName: 'n' } })],
      /^error at "berth.scheduler\/server-template: solver".*sets nodeName => use a node selector/,
    ],
    [
      "a task's template that is not there",
      [deployment('a', { ...once('template: migrate\ntimeout: 1m'), labels: berth({ colocate: 'shop' }) }, SAFE)],
      /^error at "berth.scheduler\/run-once: .*migrate is not in these manifests/,
    ],
    ['run-once in a Job', [job('a', once('command: [x]'))], /^error at "berth.scheduler\/run-once.*Deployment/],
    [
      'a group that lacks pods',
      [deployment('a', group('3'), { replicas: 2 })],
      /^warning at "berth.scheduler\/colocate-size: "3"".* => raise spec.replicas, or apply the other pods too/,
    ],
    [
      'a group whose pods come one by one',
      [statefulSet('a', group('3'), { replicas: 3 })],
      / => set podManagementPolicy: Parallel/,
    ],
    [
      "a gang larger than its Job's parallelism",
      [gangJob('a', 4, {}, { parallelism: 2 })],
      /^error at "berth.scheduler\/gang-size: "4"".* => raise spec.parallelism, or ask for fewer/,
    ],
    [
      'a gang of several workloads that lacks one',
      [job('workers', member('run', 3), { parallelism: 2 })],
      /^warning at "berth.scheduler\/gang: run".*3 pods.*apply the other pods too/,
    ],
    [
      'a gang of one bare pod',
      [pod('a', { annotations: berth({ 'gang-size': '2' }) })],
      /^error at "berth.scheduler\/gang-size.*no controller => give the gang's pods/,
    ],
    [
      'a client without a server',
      [pod('a', { labels: berth({ pair: 'p', role: 'client' }) })],
      /^warning at "berth.scheduler\/pair: p".*would wait for a partner/,
    ],
    [
      'a bad node label',
      [{ apiVersion: 'v1', kind: 'Node', metadata: { name: 'n', labels: berth({ 'gpu-slots': 'two' }) } }],
      /^error at "berth.scheduler\/gpu-slots: two".* => set it to a whole number/,
    ],
    [
      'a bad namespace label',
      [namespace({ 'gpu-weight': 'high' })],
      /^error at "berth.scheduler\/gpu-weight: high".* => set it to a number/,
    ],
    [
      'a misspelt namespace label',
      [namespace({ 'gpu-wieght': '2' })],
      /^error at "berth.scheduler\/gpu-wieght.* => write berth.scheduler\/gpu-weight/,
    ],
    ...[
      ['Namespace', 'gpu-max-slots'],
      ['Node', 'gpu-slots'],
    ].flatMap(([kind, key]) =>
      [
        ['labels', `berth.scheduler/${key.slice(0, -1)}`],
        ['labels', `berth.schedular/${key}`],
        ['labels', `berth.io/${key.slice(0, -1)}`],
        ['annotations', `berth.scheduler/${key}`],
      ].map(([field, written]) => [
        `${written} in the ${field} of a ${kind}`,
        [
          {
            apiVersion: 'v1',
            kind,
            metadata: { name: 'a', [field]: { [written]: '2', 'example.com/gpu-slots': 'x' } },
          },
        ],
        new RegExp(`^error at "${written}: .* => write (the label )?berth.scheduler/${key}`),
      ]),
    ),
    ['a bad adoption', [namespace({ adopt: 'true' })], /^error at "berth.scheduler\/adopt.* => set it to gpu or all/],
    ...['Berth', 'breth', 'berth-scheduler'].map((schedulerName) => [
      `the scheduler ${schedulerName}`,
      [job('a', { spec: { schedulerName } })],
      new RegExp(`^error at "schedulerName: ${schedulerName}".* => set "schedulerName: berth"`),
    ]),
    [
      'a task in a system namespace',
      [{ ...deployment('a', once('command: [x]'), SAFE), metadata: { name: 'a', namespace: 'kube-system' } }],
      /^warning .*may not create its server or task in namespace kube-system => use another/,
    ],
    ['a malformed claim', [claimTemplate('one', { count: 'two' })], /^error at "count: two"/],
    ['a kind in lower case', [{ ...job('a'), kind: 'job' }], /^error at "kind: job".* => write Job/],
    ['a bad quantity', [pod('a', { memory: '1GB' })], /^error at "memory: 1GB".*expected a quantity/],
    [
      'one in an init container',
      [
        pod('a', {
          spec: { initContainers: [{ name: 'init', image: 'a', resources: { requests: { memory: '2GB' } } }] },
        }),
      ],
      /^error at "memory: 2GB".*expected a quantity/,
    ],
    [
      'a Job that restarts',
      [job('a', { spec: { restartPolicy: undefined } })],
      /refuse the Job.* => set restartPolicy/,
    ],
    ['no selector', [statefulSet('a', {}, { selector: undefined })], /^error .*spec.selector.* => add it/],
    [
      'a selector that misses',
      [statefulSet('a', {}, { selector: { matchLabels: { app: 'b' } } })],
      /^error at "selector:"/,
    ],
    [
      'a StatefulSet that ends',
      [statefulSet('a', { spec: { restartPolicy: 'Never' } })],
      /^error at "restartPolicy: Never"/,
    ],
    [
      'a StatefulSet with a deadline',
      [statefulSet('a', { spec: { activeDeadlineSeconds: 9 } })],
      /^error at "activeDeadlineSeconds: 9"/,
    ],
    [
      'a rollout that would hang',
      [deployment('web'), cache()],
      /^warning .*beside Deployment web.* => set maxSurge: 0/,
    ],
    ['a negative count', [job('a', {}, { parallelism: -1 })], /^error at "parallelism: -1"/],
    ['no template', [job('a', {}, { template: undefined })], /^error at "spec: {}".*spec.template.* => add it/],
    ['no containers', [pod('a', { spec: { containers: undefined } })], /^error at "spec:".*spec.containers/],
  ])('%s is one finding, with its line and its fix', async (_name, objects, expected) => {
    expect(await findings(yaml(...objects))).toEqual([expect.stringMatching(expected)]);
  });

  test.each([
    ['no surge', [deployment('web'), cache({ strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } })]],
    ['Recreate', [deployment('web'), cache({ strategy: { type: 'Recreate' } })]],
    ['a spare place', [deployment('web', {}, { replicas: 2 }), cache()]],
    ['enough replicas for one to go', [deployment('web', {}, { replicas: 4 }), cache({ replicas: 4 })]],
    ['a term for its own revision', [deployment('web'), cache({}, { matchLabelKeys: ['pod-template-hash'] })]],
  ])('a rollout with %s passes', async (_name, objects) => {
    expect(await findings(yaml(...objects))).toEqual([]);
  });

  test('a namespace that adopts pods makes up for a missing schedulerName', async () => {
    const adoptee = job('a', { ...group('1'), spec: { schedulerName: undefined } });
    expect(await findings(yaml(adoptee, namespace({ adopt: 'gpu' })))).toEqual([]);
  });

  test('a warning does not fail the check, and an error does', async () => {
    expect((await offline(yaml(deployment('a', once('command: [x]'))))).ok).toBe(true);
    expect((await offline(yaml(MISSPELT))).ok).toBe(false);
  });

  test('objects that complete one another, and unknown kinds, pass', async () => {
    const text = yaml(
      deployment('web', group('3'), { replicas: 2 }),
      statefulSet('db', group('3')),
      job('clients', { labels: berth({ pair: 'p', role: 'client' }), os: 'windows' }, { parallelism: 2 }),
      deployment('servers', { labels: berth({ pair: 'p', role: 'server' }), gpus: 1 }, { replicas: 2 }),
      { apiVersion: 'batch.volcano.sh/v1alpha1', kind: 'Job', metadata: { name: 7 }, spec: { template: 1 } },
      { apiVersion: 'example.com/v1', kind: 'AllowList', spec: {} },
      pod('launcher', member('run', 3)),
      claimTemplate('one'),
      pod('dra', claiming({ resourceClaimTemplateName: 'one' })),
      job('workers', member('run', 3), { parallelism: 4 }),
    );
    expect(await offline(text)).toMatchObject({ ok: true, objects: 10, findings: [] });
  });

  const json = JSON.stringify(MISSPELT, null, '\t');
  const sound = JSON.stringify(pod('b', { annotations: { note: '"} {' } }), null, 2);
  test.each([
    ['several documents', `---\n# nothing\n---\n${yaml(pod('b'), MISSPELT)}...\n`],
    ['a List', yaml({ apiVersion: 'v1', kind: 'List', items: [pod('b'), MISSPELT] })],
    [
      'a PodList',
      yaml({ apiVersion: 'v1', kind: 'PodList', items: [{ ...MISSPELT, kind: undefined, apiVersion: undefined }] }),
    ],
    ['JSON', json],
    ['a stream of JSON', `${sound}\n${sound}${json}\n`],
    ["Windows's line ends", yaml(pod('b'), MISSPELT).replaceAll('\n', '\r\n')],
    [
      'anchors and merges',
      `x: &keys\n  berth.scheduler/colocat: shop\n${yaml(pod('a', { labels: { KEYS: '' } })).replace(/labels:\n.*/, 'labels: *keys\n  <<: {namespace: ml}')}`,
    ],
    [
      'nulls, dates and times',
      yaml(MISSPELT).replace(
        '  name: a',
        '  name: a\n  creationTimestamp: null\n  annotations: {a: 2030-01-01, b: 12:30, c: }',
      ),
    ],
  ])('it reads %s', async (_name, text) => {
    expect(await findings(text)).toEqual([
      expect.stringMatching(/^error at ""?berth.scheduler\/colocat\b.*is unknown/),
    ]);
  });

  test.each([
    [
      'an unquoted boolean',
      yaml(pod('a', { labels: berth({ 'gpu-job': 'X' }) })).replace('X', 'yes'),
      /gpu-job: yes".*=> put the value in quotes/,
    ],
    ['a tab', `${yaml(pod('a'))}---\nkind: Pod\nmetadata:\n\tname: b\n`, /at "name: b": Not valid YAML/],
    ['a chart that is not rendered', 'kind: Pod\n{{- if .Values.a }}\nx: 1\n', /helm template/],
    ['a file of values', 'replicas: 2\n', /not a Kubernetes object/],
    [
      'an explosion of aliases',
      `a0: &a0 [x, x]\n${Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('')}`,
      /Not valid YAML.*alias/,
    ],
    ['endless nesting', '['.repeat(20_000), /Not valid YAML/],
  ])('%s gets a clear error', async (_name, text, expected) => {
    expect(await findings(text)).toEqual([expect.stringMatching(expected)]);
  });

  test('too many pods are refused before they are made', async () => {
    await expect(offline(yaml(job('a', {}, { parallelism: 1e9 })))).rejects.toThrow('more than 20000 pods');
  });

  test('text from a manifest stays text', async () => {
    const text = reportText(await offline(yaml(pod('a', { labels: berth({ '\u001b[2J': '' }) }))), 0);
    expect(text).toMatch(
      /^a.yaml:7: error: The label berth.scheduler\/\\u001b\[2J is unknown\n {2}Fix: remove it\n\nChecked 1 object: 1 error, 0 warnings.$/,
    );
  });

  const blocksOf = (page: string) =>
    [...readFileSync(page, 'utf8').matchAll(/^( *)```yaml\n(.*?)^\1```/gms)].flatMap(([, indent, text]) =>
      /^\s*kind:/m.test(text) ? text.replace(new RegExp(`^${indent}`, 'gm'), '') : [],
    );
  test.each([
    ...PAGES.map((page) => [page, blocksOf(page).join('---\n')]).filter(([, text]) => text),
    ...readdirSync('deploy/examples', { recursive: true })
      .filter((file) => file.endsWith('.yaml'))
      .map((file) => [file, readFileSync(`deploy/examples/${file}`, 'utf8')]),
  ])('the examples of %s pass', async (_name, text) => {
    expect(await findings(text)).toEqual([]);
  });
});

describe('with a cluster', () => {
  async function outcomes(world: World, objects: object[], known = {}) {
    const live = {
      gaps: new Map(),
      waiting: [],
      claimTemplates: [],
      admit: (raw) => Promise.resolve({ pod: raw }),
      refusalOf: () => Promise.resolve(undefined),
      ...known,
    };
    const report = await checkManifests(read(yaml(...objects)), world, world.now, live);
    expect(report.findings).toEqual([]);
    expect(report.ok).toBe(!report.outcomes.some(({ outcome }) => outcome === 'never'));
    return report.outcomes;
  }
  const brief = (rows) =>
    rows.map(({ name, pods, role, outcome, nodes, victims }) =>
      [name, pods, role, outcome, ...nodes, ...victims.map(({ name }) => name)].join(' '),
    );

  test('a cordon is a wait, and a pod without a GPU is said to go where it would', async () => {
    const [free, world] = [1, 2].map(() => new World().addNodes({ name: 'a-gpu', gpus: 1 }, { name: 'b-cpu' }));
    expect(brief(await outcomes(free, [pod('web')]))).toEqual(['web 1 pod runs b-cpu']);
    world.cluster.nodes.update(world.cluster.nodes.get('a-gpu'), { cordoned: true, taints: [CORDON] });
    const [row] = await outcomes(world, [pod('train', { gpus: 1 })]);
    expect([row.outcome, JSON.stringify(row.causes)]).toEqual(['waits', expect.stringContaining('cordoned')]);
  });

  const near = (labels) => ({ spec: { affinity: { podAffinity: requiredTerm(labels) } } });

  test('affinities see what controllers add to their pods', async () => {
    const [term] = requiredTerm({ app: 'apart' }).requiredDuringSchedulingIgnoredDuringExecution;
    const byIndex = { ...term, mismatchLabelKeys: ['apps.kubernetes.io/pod-index'] };
    const byName = { ...term, labelSelector: {}, matchLabelKeys: ['job-name'] };
    const avoiding = (each) => ({
      spec: { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [each] } } },
    });
    const rows = await outcomes(new World().addNodes(nodes('n', 2)), [
      job('train', near({ 'job-name': 'train' }), { parallelism: 2 }),
      statefulSet('db', { on: 'n-2' }),
      pod('backup', near({ 'statefulset.kubernetes.io/pod-name': 'db-0' })),
      daemonSet('agent', { on: 'n-2' }),
      pod('user', near({ app: 'agent' })),
      statefulSet('apart', avoiding(byIndex), { replicas: 2 }),
      job('alone', avoiding(byName), { parallelism: 2 }),
    ]);
    expect(brief(rows)).toEqual([
      expect.stringMatching(/^train 2 pod runs n-\d$/),
      'db 1 pod runs n-2',
      'backup 1 pod runs n-2',
      'user 1 pod runs n-2',
      'apart 2 pod runs n-1 n-2',
      'alone 2 pod runs n-1 n-2',
    ]);
  });

  test('the name of another scheduler, or of a second Berth, is no mistake', async () => {
    const pods = ['volcano', 'berth-2', 'default-scheduler'].map((name) =>
      pod(name, { spec: { schedulerName: name } }),
    );
    expect(await outcomes(new World().addNodes(nodes('n', 1)), pods)).toHaveLength(3);
  });

  test('pods take the slots that the queue leaves, and the rest get a place and an estimate', async () => {
    const world = new World().addNodes(nodes('gpu', 2, { gpus: 1 }));
    world.addPod('earlier', { gpus: 1, age: 5, on: 'gpu-1', spec: { activeDeadlineSeconds: 60 } });
    const rows = await outcomes(world, [
      job('a', { gpus: 1, spec: { activeDeadlineSeconds: 600 } }, { parallelism: 3 }),
    ]);
    expect(brief(rows)).toEqual(['a 1 pod runs gpu-2', 'a 2 pod waits']);
    expect(rows[1]).toMatchObject({ position: 1, estimatedStart: '2030-01-01T00:01:00Z' });
    expect(rows[1].causes.map(({ code }) => code)).toContain('slots-taken');
  });

  test('a pod never starts only if it would not on empty nodes either', async () => {
    const world = new World().addNodes({ name: 'n', cpu: 4 });
    world.addPod('db', { cpu: 3, node: 'n', labels: { app: 'db' } });
    world.addPod('filler', { cpu: 1, node: 'n' });
    const near = (app: string) => ({ cpu: 1, spec: { affinity: { podAffinity: requiredTerm({ app }) } } });
    const rows = await outcomes(world, [
      pod('busy', { cpu: 4 }),
      pod('large', { cpu: 5 }),
      pod('gpu', { gpus: 1 }),
      pod('near', near('db')),
      pod('lonely', near('nobody')),
      deployment('group', { ...group('2'), cpu: 3 }, { replicas: 2 }),
    ]);
    expect(rows.map(({ name, outcome, causes }) => `${name} ${outcome} ${causes[0].code}`)).toEqual([
      expect.stringMatching(/^busy waits/),
      'large never too-large',
      'gpu never rule',
      expect.stringMatching(/^near waits/),
      'lonely never nodes',
      'group never rule',
    ]);
  });

  test('it names whom Berth would evict for a slot, and whom kube-scheduler would for room', async () => {
    const world = new World().addNodes(nodes('gpu', 2, { gpus: 8, cpu: 1 }), { name: 'cpu', cpu: 4 });
    world.addPod('low', { gpus: 1, node: 'gpu-1', spec: { priority: 1 } });
    world.addPod('safe', { gpus: 1, node: 'gpu-2', annotations: berth({ 'no-evict': 'true' }) });
    world.addPod('least', { cpu: 2, node: 'cpu' });
    world.addPod('spared', { cpu: 2, node: 'cpu', spec: { priority: 5 } });
    const rows = await outcomes(world, [
      job('train', { gpus: 1, spec: { priority: 9 } }, { parallelism: 2 }),
      pod('polite', { cpu: 2, spec: { priority: 9, preemptionPolicy: 'Never' } }),
      pod('rude', { cpu: 2, spec: { priority: 9 } }),
    ]);
    expect(brief(rows)).toEqual([
      'train 1 pod preempts gpu-1 low',
      'train 1 pod waits',
      'polite 1 pod waits',
      'rude 1 pod preempts cpu least',
    ]);
  });

  test('servers and tasks are placed too', async () => {
    const world = new World().addNodes({ name: 'linux', cpu: 4 }, { name: 'windows', os: 'windows' });
    const rows = await outcomes(world, [
      podTemplate('solver', { os: 'windows' }),
      job('pair', client('solver'), { parallelism: 2 }),
      deployment('web', { ...once('command: [x]'), cpu: 4 }, SAFE),
      podTemplate('huge', { cpu: 9 }),
      deployment('stuck', once('template: huge'), SAFE),
    ]);
    expect(brief(rows)).toEqual([
      'pair 2 pod runs linux',
      'pair 2 server runs windows',
      'web 1 task runs linux',
      'web 1 pod runs linux',
      'stuck 1 task never',
    ]);
  });

  test('a client finds a server that waits in the cluster', async () => {
    const world = new World().addNodes(nodes('n', 2));
    const server = { labels: berth({ pair: 'p', role: 'server' }) };
    world.addPod('server', server);
    const objects = [pod('a', { labels: berth({ pair: 'p', role: 'client' }) })];
    expect(await outcomes(world, objects, { waiting: [world.rawPod('server', server)] })).toMatchObject([
      { outcome: 'runs' },
    ]);
  });

  test('a workload that exists gives up its room, and a claim that comes with it holds nothing up', async () => {
    const world = new World().addNodes({ name: 'n', cpu: 4 });
    world.addPod('db-0', {
      cpu: 4,
      node: 'n',
      metadata: { ownerReferences: [{ kind: 'StatefulSet', name: 'db', uid: 'db', controller: true }] },
    });
    const volumes = (claimName: string) => ({ volumes: [{ name: 'v', persistentVolumeClaim: { claimName } }] });
    const rows = await outcomes(world, [
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'new' } },
      statefulSet('db', { cpu: 4, spec: volumes('new') }, { volumeClaimTemplates: [{ metadata: { name: 'data' } }] }),
      pod('a', { spec: volumes('missing') }),
    ]);
    expect(brief(rows)).toEqual(['db 1 pod runs n', 'a 1 pod never']);
  });

  test('a gang starts whole or waits whole, and its pods beyond the size follow singly', async () => {
    const rows = await outcomes(new World().addNodes(nodes('gpu', 3, { gpus: 1 })), [
      gangJob('huge', 4),
      gangJob('first', 2, {}, { completions: 4, parallelism: 4 }),
      job('workers', member('run', 2), { parallelism: 2 }),
      pod('extra', member('run', 2)),
    ]);
    expect(brief(rows)).toEqual([
      'huge 4 pod never',
      'first 3 pod runs gpu-1 gpu-2 gpu-3',
      'first 1 pod waits',
      'workers 2 pod waits',
      'extra 1 pod waits',
    ]);
  });

  test('a gang preempts another whole', async () => {
    const world = new World().addNodes(nodes('gpu', 3, { gpus: 8 }));
    for (const n of [1, 2, 3]) world.addPod(`low-${n}`, { ...member('low', 3), node: `gpu-${n}` });
    const [row, ...rest] = await outcomes(world, [gangJob('high', 2, { spec: { priority: 9 } })]);
    expect([row.outcome, row.pods, row.victims.length, rest]).toEqual(['preempts', 2, 3, []]);
  });

  test('a cap holds pods back, also one that comes with the manifests', async () => {
    const rows = await outcomes(new World().addNodes(nodes('gpu', 4, { gpus: 1 })), [
      job('sweep', { gpus: 1, spec: { activeDeadlineSeconds: 60 } }, { parallelism: 3 }),
      gangJob('wide', 3),
      namespace({ 'gpu-max-slots': '2' }),
    ]);
    expect(rows).toMatchObject([
      { pods: 2, outcome: 'runs' },
      { pods: 1, outcome: 'waits', estimatedStart: '2030-01-01T00:01:00Z' },
      { outcome: 'never', causes: [{ message: expect.stringContaining('gpu-max-slots of 2') }] },
    ]);
    expect(rows[1].causes.map(({ code }) => code)).toContain('capped');
  });

  test('a slot that is reserved for a gang makes a job wait, but not for ever', async () => {
    const world = new QueueSimulation().addNodes(nodes('gpu', 2, { gpus: 1 }));
    world.submit({ name: 'holder', size: 1, seconds: 3000 });
    world.tick(1);
    world.submit({ name: 'gang', size: 2, seconds: 60 });
    world.tick(700);
    const [row] = await outcomes(world, [pod('a', { gpus: 1 })]);
    expect([row.outcome, ...row.causes.map(({ code }) => code)]).toEqual(expect.arrayContaining(['waits', 'reserved']));
  });

  test('the claims of DRA count, from a template of the cluster or of the manifests', async () => {
    const world = new World().addNodes({ name: 'dra', labels: berth({ 'gpu-slots': '9' }) }, { name: 'plain' });
    const feeds = feedsOf(world.cluster, world.slimmer, world.plugins);
    for (const object of [deviceClass(), resourceSlice('dra', 4)]) {
      const { sink } = feeds.find(({ kind }) => kind === object.kind);
      sink.set(sink.slim(object));
    }
    const known = { ...claimTemplate('one'), metadata: { name: 'one', namespace: 'test' } };
    const manifests = [
      job('a', claiming({ resourceClaimTemplateName: 'one' }), { parallelism: 2 }),
      job('b', claiming({ resourceClaimTemplateName: 'two' }), { parallelism: 2 }),
      pod('c', claiming({ resourceClaimName: 'five' })),
      claimTemplate('two', { count: 2 }),
      resourceClaim('five', { count: 5 }),
    ];
    const rows = await outcomes(world, manifests, { claimTemplates: [known] });
    expect(brief(rows)).toEqual(['a 2 pod runs dra', 'b 1 pod runs dra', 'b 1 pod waits', 'c 1 pod never']);
  });

  test('a shared claim counts in full under gpu-max, whichever of its pods would start first', async () => {
    const world = new World().addNodes({ name: 'dra', labels: berth({ 'gpu-slots': '9' }) });
    const feeds = feedsOf(world.cluster, world.slimmer, world.plugins);
    for (const object of [deviceClass(), resourceSlice('dra', 4)]) {
      const { sink } = feeds.find(({ kind }) => kind === object.kind);
      sink.set(sink.slim(object));
    }
    const sharers = ['a', 'b'].map((name) => pod(name, claiming({ resourceClaimName: 'four' })));
    const rows = await outcomes(world, [
      ...sharers,
      resourceClaim('four', { count: 4 }),
      namespace({ 'gpu-max': '2' }),
    ]);
    expect(brief(rows)).toEqual(['a 1 pod never', 'b 1 pod never']);
  });

  test('who cannot see the nodes is told so, and not that the pod would never start', async () => {
    const gaps = new Map([['Node', 'everywhere']]);
    expect(brief(await outcomes(new World(), [pod('a', { gpus: 1 })], { gaps }))).toEqual(['a 1 pod unknown']);
  });
});
