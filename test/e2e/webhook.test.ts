// What the real API server makes of the webhook. webhook-load.test.ts has the slow cases.
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { dryRun, STOCK, webhookMetric } from '../support/admission.js';
import { docsBlock } from '../support/deploy.js';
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
  until,
  useCluster,
} from '../support/harness.js';
import { claiming, claimTemplate, deviceClass, HAS_DRA, resourceClaim } from '../support/gangs.js';
import { MINOR } from '../support/minor.js';
import { run } from '../support/tools.js';

const SPARK = parse(docsBlock('webhook.md', 'spark.yaml')).config.admission.policies;
const EVERYTHING = {
  name: 'everything',
  selector: {
    matchExpressions: [
      { key: 'tier', operator: 'In', values: ['web'] },
      { key: 'stage', operator: 'NotIn', values: ['dev'] },
      { key: 'opt-out', operator: 'DoesNotExist' },
    ],
  },
  livenessProbe: { grpc: { port: 9000, service: 'health' }, terminationGracePeriodSeconds: 5 },
  readinessProbe: { httpGet: { port: 'http', httpHeaders: [{ name: 'X-Probe', value: '1' }] }, successThreshold: 2 },
  startupProbe: { exec: { command: ['true'] }, failureThreshold: 30 },
  labels: { 'example.com/team': 'a' },
  annotations: { 'example.com/note': 'a' },
};

const c = useCluster({
  webhook: true,
  nodes: nodes('gpu', 1, { gpus: 8 }),
  config: { admission: { policies: [...SPARK, EVERYTHING] }, gpu: { autoscale: true } },
});

const RECORD = 'record.berth.scheduler/policies';
const WEB = { labels: { tier: 'web' }, spec: STOCK };

/** Gives what kubectl prints as warnings. */
async function warningsOf(...manifests: object[]): Promise<string[]> {
  const args = ['apply', '--dry-run=server', `--cache-dir=${c.plane.workspace.root}/kubectl-cache`, '-f', '-'];
  const input = manifests.map((each) => stringify(each)).join('---\n');
  const { code, stderr } = await run(c.plane.binaries.kubectl, args, { env: { KUBECONFIG: c.kubeconfig() }, input });
  if (code !== 0) throw new Error(stderr);
  return stderr.split('\n').filter((line) => line.startsWith('Warning: Berth:'));
}

test("the manual's policy gives Spark's driver a probe and has Berth place it, and changes nothing the second time", async () => {
  const driver = { labels: { 'spark-role': 'driver' }, container: { name: 'spark-kubernetes-driver' }, spec: STOCK };
  const { metadata, spec } = await c.create(pod('driver', driver));
  expect(spec.containers[0].livenessProbe.httpGet).toMatchObject({ path: '/api/v1/applications', port: 4040 });
  expect(JSON.parse(metadata.annotations[RECORD]).names).toEqual(['spark-driver']);
  await until('Berth, the only scheduler here, has placed it', () => c.nodeOf('driver'));

  const { labels, annotations } = metadata;
  const again = await dryRun(c, { ...pod('again'), metadata: { name: 'again', labels, annotations }, spec });
  expect([again.metadata.labels, again.metadata.annotations, again.spec]).toEqual([labels, annotations, spec]);
});

test('a valid pod stays valid, whatever it has already', async () => {
  const own = { tcpSocket: { port: 1 } };
  const merging = { labelSelector: { matchLabels: {} }, topologyKey: 'zone', matchLabelKeys: ['example.com/team'] };
  const excluding = { matchExpressions: [{ key: 'example.com/team', operator: 'NotIn', values: ['b'] }] };
  // Before 1.34 the API server refuses a key that is in both.
  const labelSelector = MINOR >= 34 ? excluding : merging.labelSelector;
  const spread = { ...merging, labelSelector, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' };
  const admit = ({ spec, ...options }: Record<string, object | number>) =>
    dryRun(c, pod('a', { ...WEB, gpus: 1, ...options, spec: { ...(spec as object) } }));

  const bare = await admit({ container: { ports: [{ name: 'http', containerPort: 80 }] } });
  const { livenessProbe, readinessProbe, startupProbe, labels, annotations } = EVERYTHING;
  expect(bare).toMatchObject({
    metadata: { labels, annotations },
    spec: { containers: [{ livenessProbe, readinessProbe, startupProbe }] },
  });
  const probed = await admit({ container: { livenessProbe: own } });
  expect(probed.spec.containers[0]).toMatchObject({ livenessProbe: own, startupProbe });
  const others = await Promise.all([
    admit({ annotations: { big: 'x'.repeat(256 * 1024 - 3) } }),
    admit({ spec: { nodeName: 'gpu-1' } }),
    admit({ spec: { os: { name: 'windows' }, schedulingGates: [{ name: 'own' }] } }),
    admit({ spec: { affinity: { podAntiAffinity: requiredTerm({ a: 'b' }) } } }),
    admit({ spec: { topologySpreadConstraints: [spread] } }),
  ]);
  // The label of gpu.autoscale shows that the webhook has answered for each.
  for (const { metadata } of others) expect(metadata.labels).toMatchObject(berth({ 'gpu-job': 'true' }));
});

test('a namespace adopts GPU jobs or all pods, but none that has a scheduler, a node or a DaemonSet', async () => {
  const mirror = { annotations: { 'kubernetes.io/config.mirror': 'x' }, spec: { ...STOCK, nodeName: 'gpu-1' } };
  const pods = [
    pod('plain', { spec: STOCK }),
    pod('job', { gpus: 1, spec: STOCK }),
    pod('labelled', { labels: berth({ 'gpu-job': 'true' }), spec: STOCK }),
    pod('other', { gpus: 1, spec: { schedulerName: 'other' } }),
    pod('bound', { gpus: 1, spec: { ...STOCK, nodeName: 'gpu-1' } }),
    pod('static', { gpus: 1, ...mirror }),
  ];
  const adoptedIn = async (namespace: string) =>
    (await Promise.all(pods.map((each) => dryRun(c, each, namespace))))
      .filter(({ spec }) => spec.schedulerName === 'berth')
      .map(({ metadata }) => metadata.name);
  const [gpu, all] = [await c.addNamespace(berth({ adopt: 'gpu' })), await c.addNamespace(berth({ adopt: 'all' }))];
  expect(await Promise.all([c.namespace, gpu, all].map(adoptedIn))).toEqual([
    [],
    ['job', 'labelled'],
    ['plain', 'job', 'labelled'],
  ]);

  for (const workload of [job('train', { gpus: 1, spec: STOCK }), daemonSet('agent', { spec: STOCK })])
    await c.plane.admin.create(workload, all);
  await until("the Job's pod is placed", () => c.pods({ app: 'train' }, all)[0]?.spec.nodeName);
  const agent = await until('the DaemonSet has a pod', () => c.pods({ app: 'agent' }, all)[0]);
  expect(agent.spec).toMatchObject(STOCK);
});

if (HAS_DRA)
  test('a pod that claims a GPU through DRA is adopted as a GPU job, and one that claims another device is not', async () => {
    const namespace = await c.addNamespace(berth({ adopt: 'gpu' }));
    await c.create(deviceClass());
    for (const object of [claimTemplate('nic', { deviceClassName: 'nic' }), claimTemplate('gpu'), resourceClaim('gpu')])
      await c.plane.admin.create(object, namespace);
    const isAdopted = async (source: object) =>
      (await dryRun(c, pod('a', claiming(source, STOCK)), namespace)).spec.schedulerName === 'berth';
    await until('a template counts', () => isAdopted({ resourceClaimTemplateName: 'gpu' }));
    await until('a claim counts', () => isAdopted({ resourceClaimName: 'gpu' }));
    expect(await isAdopted({ resourceClaimTemplateName: 'nic' })).toBe(false);
  });

test('kubectl apply prints the mistakes of a pod, of each kind of workload and of a namespace, and refuses none', async () => {
  const typo = { labels: berth({ colocat: 'a' }) };
  const kinds = [pod, podTemplate, job, cronJob, deployment, statefulSet, daemonSet];
  // kubectl prints equal warnings once.
  const typos = await warningsOf(...kinds.map((make, n) => make('a', { labels: berth({ [`colocate${n}`]: 'a' }) })));
  expect(typos).toEqual(kinds.map((_, n) => expect.stringMatching(`colocate${n}.*berth.scheduler/colocate\\b`)));

  const onTop = { ...deployment('top'), metadata: { name: 'top', labels: berth({ colocate: 'a' }) } };
  expect(
    await warningsOf(
      deployment('sound', { labels: berth({ colocate: 'a' }) }),
      onTop,
      deployment('stock', { labels: berth({ colocate: 'a' }), spec: STOCK }),
      job('prefix', { labels: { 'berth.schedular/colocate': 'a' }, spec: STOCK }),
      job('task', { annotations: berth({ 'run-once': '{"command": ["migrate"]}' }) }),
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team', labels: berth({ adopt: 'gpus' }) } },
    ),
  ).toEqual(
    [
      'instead of its pod template',
      'set "schedulerName: berth"',
      'write berth.scheduler/colocate',
      'Deployment',
      'gpu or all',
    ].map((words) => expect.stringContaining(words)),
  );

  await c.create(deployment('later', {}, { replicas: 0 }));
  expect(await warningsOf(deployment('later', typo, { replicas: 0 }))).toHaveLength(1);
});

test("the API server calls only for what concerns Berth, and never for kube-system or Berth's namespace", async () => {
  const gpu = await c.addNamespace(berth({ adopt: 'gpu' }));
  await c.create(pod('ours'));
  const calls = () => webhookMetric(c, 'admission_duration_seconds_count');
  const before = await calls();
  await Promise.all([
    dryRun(c, pod('a', { spec: STOCK })),
    dryRun(c, pod('a', { gpus: 1, spec: STOCK })),
    dryRun(c, pod('a', { ...WEB, labels: { tier: 'web', stage: 'dev' } })),
    dryRun(c, pod('a', { ...WEB, labels: { tier: 'web', 'opt-out': '' } })),
    dryRun(c, pod('a', { spec: STOCK }), gpu),
    dryRun(c, pod('a', { labels: WEB.labels }), 'kube-system'),
    expect(dryRun(c, pod('a', { labels: WEB.labels }), BERTH_NAMESPACE)).rejects.toThrow('violates PodSecurity'),
    c.create(deployment('plain', { spec: STOCK })),
    c.patch('Pod', 'ours', { metadata: { labels: WEB.labels } }),
    c.addNamespace(),
  ]);
  await until('the Deployment has its pod', () => c.pods({ app: 'plain' })[0]);
  await dryRun(c, pod('a', WEB));
  expect((await calls()) - before).toBe(1);
});

test('dry runs do not lengthen the queue, and count as no change', async () => {
  const changes = () => c.berth.metric('berth_admission_changes_total');
  const before = await changes();
  const tried = await Promise.all(Array.from({ length: 120 }, () => dryRun(c, pod('a', { gpus: 1 }))));
  expect(tried.filter(({ spec }) => spec.affinity && !spec.schedulingGates)).toHaveLength(120);
  expect(await changes()).toBe(before);
});

test("with gpu.autoscale kube-scheduler's own filters refuse a taken node, and a quota on affinities refuses no pod", async () => {
  const limited = await c.addNamespace();
  const scopeSelector = { matchExpressions: [{ scopeName: 'CrossNamespacePodAffinity', operator: 'Exists' }] };
  const quota = { hard: { pods: '0' }, scopeSelector };
  await c.plane.admin.create(
    { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'q' }, spec: quota },
    limited,
  );
  const inForce = async () => (await c.get('ResourceQuota', 'q', limited)).status.hard;
  await until('the quota is in force', inForce);

  await c.create(pod('first', { gpus: 1 }));
  await until('the first job runs', () => c.pod('first').status.phase === 'Running');
  const other = await c.addNamespace();
  await c.plane.admin.create(pod('second', { gpus: 1 }), other);
  await c.plane.admin.create(pod('third', { gpus: 1 }), limited);
  for (const namespace of [other, limited]) {
    const message = await until('it waits', () => c.pods({}, namespace)[0]?.status.conditions?.[0]?.message);
    expect(message).toMatch(/anti-affinity/);
    expect(message).not.toContain('Berth:');
  }
  await c.kubelet.finish('first');
  await until('the second job is placed', () => c.pods({}, other)[0].spec.nodeName);
  expect(c.pods({}, limited)[0].spec.nodeName).toBeUndefined();
});
