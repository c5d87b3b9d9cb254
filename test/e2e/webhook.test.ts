// What the real API server makes of the webhook. webhook-load.test.ts has the slow cases.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { freePort, LOOPBACK } from '../../src/sandbox/ports.js';
import { dryRun, hasQueueGate, STOCK, webhookMetric } from '../support/admission.js';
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
  priorityClass,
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
    pod('member', { labels: berth({ colocate: 'a' }), spec: STOCK }),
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
    ['job', 'labelled', 'member'],
    ['plain', 'job', 'labelled', 'member'],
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
    await until('another device does not', async () => !(await isAdopted({ resourceClaimTemplateName: 'nic' })));
    expect(await isAdopted({ resourceClaimTemplateName: 'applied-later' })).toBe(true);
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
  const calls = async () => {
    const entries = ['workloads', 'adopt-', 'namespaces'];
    const counts = entries.map((name) => webhookMetric(c, 'admission_duration_seconds_count', `name="${name}`));
    return (await Promise.all(counts)).reduce((sum, count) => sum + count);
  };
  const before = await calls();
  await Promise.all([
    dryRun(c, pod('a', { spec: STOCK })),
    dryRun(c, pod('a', { gpus: 1, spec: STOCK })),
    dryRun(c, pod('a', { ...WEB, labels: { tier: 'web', stage: 'dev' } })),
    dryRun(c, pod('a', { ...WEB, labels: { tier: 'web', 'opt-out': '' } })),
    dryRun(c, pod('a', { spec: { schedulerName: 'other' } }), gpu),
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

/** Runs `use` while a webhook that comes after Berth's applies the JSON Patch in each pod's annotation `later`. */
async function withLaterWebhook(use: (later: (...patch: object[]) => object) => Promise<void>): Promise<void> {
  const [cert, key] = [c.plane.certFile, c.plane.keyFile].map((file) => readFileSync(file));
  const server = createServer({ cert, key }, (request, reply) => {
    void json(request).then(({ request: { uid, object }, apiVersion, kind }) => {
      const patch = btoa(object.metadata.annotations?.later ?? '[]');
      reply.setHeader('content-type', 'application/json');
      reply.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true, patchType: 'JSONPatch', patch } }));
    });
  });
  const port = await freePort();
  server.listen(port, LOOPBACK);
  const later = (...patch: object[]) => ({ later: JSON.stringify(patch) });
  try {
    const entry = {
      name: 'later.example.com',
      clientConfig: { url: `https://${LOOPBACK}:${port}`, caBundle: cert.toString('base64') },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      failurePolicy: 'Ignore',
    };
    const kind = 'MutatingWebhookConfiguration';
    await c.create({ apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name: 'z' }, webhooks: [entry] });
    const annotations = later({ op: 'add', path: '/spec/hostname', value: 'seen' });
    await until('it is called', async () => (await dryRun(c, pod('a', { annotations }))).spec.hostname);
    await use(later);
  } finally {
    server.close().closeAllConnections();
  }
}

const ADD_GPU = { op: 'add', path: '/spec/containers/0/resources', value: { limits: { 'nvidia.com/gpu': '1' } } };
const KEPT = { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false', 'karpenter.sh/do-not-disrupt': 'true' };

test('a pod that a later webhook gives a GPU is adopted, and one that it takes from Berth keeps nothing of it', () =>
  withLaterWebhook(async (later) => {
    const namespace = await c.addNamespace(berth({ adopt: 'gpu' }));
    const given = await dryRun(c, pod('a', { annotations: later(ADD_GPU), spec: STOCK }), namespace);
    expect(given).toMatchObject({ metadata: { annotations: KEPT }, spec: { schedulerName: 'berth' } });

    const gang = { gpus: 1, labels: berth({ gang: 'a' }) };
    const size = berth({ 'gang-size': '200' });
    const admit = (path: string, value: string) =>
      dryRun(c, pod('a', { ...gang, annotations: { ...size, ...later({ op: 'add', path, value }) } }));
    const stays = await admit('/spec/hostname', 'a');
    expect([hasQueueGate(stays), stays.metadata.annotations]).toMatchObject([true, KEPT]);
    expect(stays.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution).toHaveLength(1);

    const { metadata, spec } = await admit('/spec/schedulerName', 'other');
    expect([metadata.labels, metadata.annotations]).toEqual([gang.labels, { ...size, later: expect.any(String) }]);
    expect([spec.schedulingGates, spec.affinity]).toEqual([undefined, { podAntiAffinity: {} }]);
    expect(hasQueueGate(await admit('/spec/nodeName', 'gpu-1'))).toBe(false);
  }));

test('while Berth is down, adopted GPU jobs are refused and run in turn afterwards, and other pods go on', async () => {
  const [gpu, all] = [await c.addNamespace(berth({ adopt: 'gpu' })), await c.addNamespace(berth({ adopt: 'all' }))];
  const limited = (name: string, count: string) => ({ container: { resources: { limits: { [name]: count } } } });
  const refused = [
    { gpus: 1 },
    limited('nvidia.com/mig-1g.5gb', '1'),
    { labels: berth({ 'gpu-job': 'true' }) },
    { annotations: berth({ 'server-template': 'solver' }) },
    ...(HAS_DRA ? [claiming({ resourceClaimTemplateName: 'gpu' })] : []),
  ];
  const allowed = [
    {},
    limited('example.com/nic', '1'),
    limited('nvidia.com/gpu', '0'),
    { gpus: 1, labels: berth({ 'gpu-job': 'false' }) },
    { annotations: berth({ 'no-evict': 'true' }) },
    { gpus: 1, spec: { schedulerName: 'berth' } },
    { gpus: 1, spec: { schedulerName: 'other' } },
    { gpus: 1, spec: { nodeName: 'gpu-1' } },
  ];
  const admit = (options, namespace: string) =>
    dryRun(c, pod('a', { ...options, spec: { ...STOCK, ...options.spec } }), namespace);
  const REFUSAL = "Berth's webhook did not answer";
  await Promise.all([...refused, ...allowed].map((options) => admit(options, gpu)));

  await c.berth.kill();
  for (const namespace of [gpu, all]) {
    for (const options of refused) await expect(admit(options, namespace)).rejects.toThrow(REFUSAL);
    await Promise.all(allowed.map((options) => admit(options, namespace)));
  }
  await Promise.all(refused.map((options) => admit(options, c.namespace)));
  const executor = { labels: { 'spark-role': 'executor' } };
  await admit(executor, c.namespace);
  await expect(admit({ ...executor, gpus: 1 }, c.namespace)).rejects.toThrow(REFUSAL);
  await withLaterWebhook((later) => expect(admit({ annotations: later(ADD_GPU) }, gpu)).rejects.toThrow(REFUSAL));

  await c.plane.admin.create(job('sweep', { gpus: 1, spec: STOCK }, { parallelism: 3, completions: 3 }), gpu);
  await until('the Job is told', async () =>
    (await c.events('sweep', gpu)).some(({ message }) => message.includes(REFUSAL)),
  );
  expect(c.pods({}, gpu)).toEqual([]);
  await c.berth.start();
  const pods = () => c.pods({}, gpu);
  await until('each has been tried', () => pods().filter(({ status }) => status.conditions?.length).length === 3);
  await until('one has the slot', () => pods().filter(({ spec }) => spec.nodeName).length === 1);
  expect(pods().map(({ spec }) => spec.schedulerName)).toEqual(['berth', 'berth', 'berth']);
});

test("Berth preempts a job that it has marked for autoscalers, at no cost to its Job, but not one with the user's mark", async () => {
  // Under gpu.autoscale, kube-scheduler itself would preempt for the anti-affinity.
  await c.configure({ gpu: { autoscale: false } });
  await c.addNodes(nodes('spare', 1, { gpus: 8 }));
  await c.create(priorityClass('urgent', 1000));
  await c.create(job('train', { gpus: 1, on: 'gpu-1' }, { backoffLimit: 0 }));
  await c.create(pod('marked', { gpus: 1, on: 'spare-1', annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }));
  const runs = () => c.pods({ app: 'train' }).find(({ status }) => status.phase === 'Running');
  const first = await until('both run', () => c.nodeOf('marked') && runs());
  expect(first.metadata.annotations).toMatchObject(KEPT);

  const urgent = { gpus: 1, spec: { priorityClassName: 'urgent' } };
  await c.create(pod('waits', { ...urgent, on: 'spare-1' }));
  await c.create(pod('preempts', { ...urgent, on: 'gpu-1' }));
  await until('the urgent job runs', () => c.pod('preempts').status.phase === 'Running');
  await until('the Job has replaced its pod', () => c.pods({ app: 'train' }).some(({ spec }) => !spec.nodeName));
  const { failed, uncountedTerminatedPods, conditions } = (await c.get('Job', 'train')).status;
  expect([failed, uncountedTerminatedPods.failed, conditions]).toEqual([undefined, undefined, undefined]);
  expect([c.pod('marked').metadata.deletionTimestamp, c.nodeOf('waits')]).toEqual([undefined, undefined]);
});
