import { describe, expect, test } from '@jest/globals';
import type { RawWorkload } from '../../src/api/manifest.js';
import type { LivePod } from '../../src/sandbox/pod-watch.js';
import { conditionOf, hasEnded, isServing, throughout, until, useCluster } from '../support/harness.js';
import { berth, daemonSet, deployment, job, nodes, pod, podTemplate, statefulSet } from '../support/manifests.js';

const CONFIGURED = 'berth.scheduler/configured';
const TASK = 'berth.scheduler/task';
/** The simulated kubelet runs this until the test ends it. */
const MANUAL = 'command: [./migrate, --up]';
const QUICK = 'command: [sh, -c, sleep 0]';
const SAFE = { strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: '100%' } } };

const c = useCluster({ config: { scoring: 'pack' }, nodes: nodes('node', 3, { cpu: 4 }) });

const once = (task: string) => ({ annotations: berth({ 'run-once': task }) });
const afterReady = (task: string) => ({ annotations: berth({ 'run-after-ready': task }) });
const replicas = (app: string, namespace?: string) =>
  c.pods({ app }, namespace).filter(({ metadata }) => !metadata.deletionTimestamp);
const serving = (app: string, namespace?: string) => replicas(app, namespace).filter(isServing);
const jobOf = (runner: LivePod) => runner.metadata.ownerReferences![0]!.name;
const setImage = (name: string, image: string, kind = 'Deployment') =>
  c.patch(kind, name, { spec: { template: { spec: { containers: [{ name: 'main', image }] } } } });

/** Every task pod that ever existed for a workload, in order. */
function recordRuns(): (app: string) => LivePod[] {
  const seen = new Map<string, LivePod>();
  c.onPod((each) => {
    if (each.metadata.labels?.[TASK]) seen.set(each.metadata.uid, each);
  });
  return (app) => [...seen.values()].filter(({ metadata }) => metadata.name.startsWith(`${app}-`));
}

function running(runs: (app: string) => LivePod[], app: string, index: number): Promise<LivePod> {
  return until(`run ${index} of ${app} is under way`, () => {
    const runner = runs(app)[index];
    return runner?.status.phase === 'Running' && runner;
  });
}

function told(app: string, words: RegExp, namespace?: string) {
  return until(`the waiting pods of ${app} say ${String(words)}`, () => {
    const waiting = replicas(app, namespace).filter(({ spec }) => !spec.nodeName);
    return waiting.length > 0 && waiting.every((each) => words.test(conditionOf(each, 'PodScheduled')?.message ?? ''));
  });
}

async function eventOf(name: string, reason: string) {
  return (await c.events(name)).find((event) => event.reason === reason);
}

type Runs = ReturnType<typeof recordRuns>;

/** Waits until the pods of a StatefulSet serve these versions of the image, by ordinal. */
function serve(name: string, ...versions: number[]) {
  const versionOf = (each: LivePod | undefined) => isServing(each) && /app:(\d)/.exec(JSON.stringify(each?.spec))?.[1];
  return until(`${name} serves ${versions.join()}`, () =>
    versions.every((version, ordinal) => versionOf(c.pod(`${name}-${ordinal}`)) === String(version)),
  );
}

const roll = (name: string, version: number) => setImage(name, `example.com/app:${version}`, 'StatefulSet');

const STATEFUL_SETS = {
  async 'a scale-up and a rollback get no run, and a fix replaces the pod of a failed one'(runs: Runs) {
    await c.create(statefulSet('db', once("command: [sh, -c, './check && ./migrate']"), { replicas: 2 }));
    const first = await running(runs, 'db', 0);
    await told('db', new RegExp(`waiting for the run-once Job ${jobOf(first)} to succeed`));
    await c.kubelet.finish(first);
    await serve('db', 1, 1);
    await c.delete('Job', jobOf(first));
    await c.patch('StatefulSet', 'db', { spec: { replicas: 3 } });
    await serve('db', 1, 1, 1);

    await roll('db', 2);
    const second = await running(runs, 'db', 1);
    await c.kubelet.finish(second, 3);
    await told('db', /exited with code 3/);
    expect((await c.cli('explain', 'db-2')).stdout).toContain(`Job ${jobOf(second)}, is in state failed`);
    expect((await eventOf('db', 'TaskFailed'))?.message).toContain(jobOf(second));
    await c.kubectl('rollout', 'undo', 'statefulset/db');
    await serve('db', 1, 1, 1);
    await roll('db', 3);
    await c.kubelet.finish(await running(runs, 'db', 2));
    await serve('db', 3, 3, 3);
    expect(runs('db')).toHaveLength(3);
    await c.delete('StatefulSet', 'db');
    await until('the Jobs go with their revisions', async () => !(await c.get('Job', jobOf(second))));
  },
  async 'under a partition, a pod that is made again at the old revision does not wait'(runs: Runs) {
    const spec = { replicas: 2, podManagementPolicy: 'Parallel', updateStrategy: { rollingUpdate: { partition: 1 } } };
    await c.create(statefulSet('canary', once(MANUAL), spec));
    await c.kubelet.finish(await running(runs, 'canary', 0));
    await serve('canary', 1, 1);
    await roll('canary', 2);
    const second = await running(runs, 'canary', 1);
    const { uid } = c.pod('canary-0')!.metadata;
    await c.delete('Pod', 'canary-0');
    await until('it is back', () => isServing(c.pod('canary-0')) && c.pod('canary-0')?.metadata.uid !== uid);
    const { tasks } = JSON.parse((await c.cli('status', '-o', 'json')).stdout);
    expect(tasks.filter(({ owner }: { owner: string }) => owner.startsWith('canary-'))).toMatchObject([
      { state: 'succeeded' },
      { state: 'running', job: jobOf(second) },
    ]);
    await c.kubelet.finish(second);
    await serve('canary', 1, 2);
    await c.patch('StatefulSet', 'canary', { spec: { updateStrategy: { rollingUpdate: { partition: 0 } } } });
    await serve('canary', 2, 2);
    expect(runs('canary')).toHaveLength(2);
  },
  async 'under OnDelete, a waiting pod keeps its revision, and the next runs for its first pod'(runs: Runs) {
    await c.create(statefulSet('manual', once(MANUAL), { updateStrategy: { type: 'OnDelete' } }));
    const first = await running(runs, 'manual', 0);
    await roll('manual', 2);
    await until('the controller has seen the change', async () =>
      JSON.stringify(await c.get('StatefulSet', 'manual')).includes('"observedGeneration":2'),
    );
    await c.kubelet.finish(first);
    await serve('manual', 1);
    expect(runs('manual')).toHaveLength(1);
    await c.delete('Pod', 'manual-0');
    await c.kubelet.finish(await running(runs, 'manual', 1));
    await serve('manual', 2);
  },
};

/** Each failure and each bad input is named, and lets other workloads go on. */
async function namesCauses(runs: Runs) {
  const failure = async () => {
    await c.create(deployment('fails', once(MANUAL), { replicas: 2 }));
    const first = await running(runs, 'fails', 0);
    await c.kubelet.finish(first, 3);
    await told('fails', new RegExp(`Job ${jobOf(first)} failed \\(container main exited with code 3\\); delete`));
    expect((await eventOf('fails', 'UnsafeStrategy'))?.message).toContain('maxUnavailable: 0');
    expect(runs('fails')).toHaveLength(1);
    await c.delete('Job', jobOf(first));
    await c.kubelet.finish(await running(runs, 'fails', 1));
    await until('the second try frees the replicas', () => serving('fails').length === 2);
  };
  const timeout = async () => {
    await c.create(deployment('slow', once(`${MANUAL}\ntimeout: 1s`)));
    await told('slow', /Job slow-\S+ timed out/);
  };
  const quota = async () => {
    const namespace = await c.addNamespace();
    const metadata = { name: 'pods', namespace };
    await c.create({ apiVersion: 'v1', kind: 'ResourceQuota', metadata, spec: { hard: { pods: '1' } } });
    await until('the quota counts', async () =>
      JSON.stringify(await c.get('ResourceQuota', 'pods', namespace)).includes('"used"'),
    );
    await c.create({ ...deployment('tight', once(QUICK)), metadata: { name: 'tight', namespace } });
    await told('tight', /Job tight-\S+ cannot create its pod: .*exceeded quota/, namespace);
    await c.plane.admin.delete({ kind: 'ResourceQuota', ...metadata });
    await until('it starts once there is quota', () => serving('tight', namespace).length === 1);
  };
  const missingTemplate = async () => {
    await c.create(deployment('late', once('template: schema')));
    await told('late', /the PodTemplate schema does not exist/);
    await c.create(podTemplate('schema', { image: 'example.com/schema', seconds: 0 }));
    await until('it starts once the template exists', () => serving('late').length === 1);
    expect(runs('late')).toMatchObject([{ spec: { containers: [{ image: 'example.com/schema' }] } }]);
  };
  const bad = async (name: string, task: string, words: RegExp, kind = deployment) => {
    await c.create(kind(name, once(task)));
    await told(name, words);
    expect(runs(name)).toEqual([]);
  };
  await Promise.all([
    failure(),
    timeout(),
    quota(),
    missingTemplate(),
    bad('torn', 'command: [oops', /run-once is not valid YAML/),
    bad('both', `${QUICK}\ntemplate: schema`, /has both command and template/),
    bad('neither', 'timeout: 1m', /has neither command nor template/),
    bad('label', `${QUICK}\nlabels: {a: not a value}`, /Job label-\S+ was refused: .*Invalid value/),
    bad('batch', QUICK, /works only in the pod template of a Deployment or StatefulSet/, job),
  ]);
}

async function retriesAfterReady(runs: Runs) {
  const configured = () => conditionOf(c.pod('flaky'), CONFIGURED)?.status === 'True';
  await c.create(pod('flaky', afterReady(MANUAL)));
  await c.kubelet.finish(await running(runs, 'flaky', 0), 1);
  const retry = await running(runs, 'flaky', 1);
  expect(configured()).toBe(false);
  await c.kubelet.finish(retry);
  await until('the retry configures it', configured);
}

describe('run-once', () => {
  test('runs once for each revision, through scaling, cleaning, kill -9, a second Berth and a rollback', async () => {
    const runs = recordRuns();
    await c.create(deployment('api', once(MANUAL), { replicas: 5, ...SAFE }));
    const first = await running(runs, 'api', 0);
    await told('api', new RegExp(`waiting for the run-once Job ${jobOf(first)} to succeed`));
    expect(replicas('api').filter(({ spec }) => spec.nodeName)).toEqual([]);
    expect(await c.berth.metric('berth_task_waiting_pods', { kind: 'run-once' })).toBe(5);
    await c.kubelet.finish(first);
    await until('5 replicas serve', () => serving('api').length === 5, 10_000);
    expect(await c.berth.metric('berth_task_runs_total', { kind: 'run-once', result: 'succeeded' })).toBe(1);

    // These go on beside the rest, and so meet the same faults. The retry alone takes 10 s of its Job's back-off.
    const beside = Promise.allSettled([...Object.values(STATEFUL_SETS), retriesAfterReady].map((each) => each(runs)));
    await c.delete('Job', jobOf(first));
    await c.berth.kill();
    await c.patch('Deployment', 'api', { spec: { replicas: 8 } });
    await c.delete('Pod', serving('api')[0]!.metadata.name);
    await c.berth.start();
    await until('8 replicas serve', () => serving('api').length === 8);
    expect(runs('api')).toHaveLength(1);

    // The next Job succeeds and is cleaned away while no Berth is watching.
    await setImage('api', 'example.com/app:2');
    const second = await running(runs, 'api', 1);
    expect(second.spec.containers).toMatchObject([{ image: 'example.com/app:2', command: ['./migrate', '--up'] }]);
    await told('api', new RegExp(jobOf(second)));
    expect(serving('api')).toHaveLength(8);
    await c.berth.kill();
    await c.kubelet.finish(second);
    await until('the Job has completed', () => eventOf(jobOf(second), 'Completed'));
    await c.delete('Job', jobOf(second));
    const [, other] = await Promise.all([c.berth.start(), c.addBerth()]);
    await c.addScheduler(other);
    const allServe = (image: string) =>
      until(`all replicas serve ${image}`, () => {
        const upToDate = serving('api').filter(({ spec }) => JSON.stringify(spec).includes(image));
        return upToDate.length === 8 && replicas('api').length === 8;
      });
    await allServe('app:2');

    await c.kubectl('rollout', 'undo', 'deployment/api');
    await allServe('app:1');
    expect(runs('api')).toHaveLength(2);

    // A rollback must not hand its record on to the revision after it.
    await setImage('api', 'example.com/app:3');
    await c.kubelet.finish(await running(runs, 'api', 2));
    await allServe('app:3');
    expect(runs('api')).toHaveLength(3);
    expect(await eventOf('api', 'UnsafeStrategy')).toBeUndefined();

    await c.delete('Deployment', 'api');
    await until('the Job goes with its ReplicaSet', async () =>
      (await c.list('Job')).every(({ metadata }) => !metadata.name?.startsWith('api-')),
    );
    for (const result of await beside) if (result.status === 'rejected') throw result.reason;
  });

  test('copies what the command needs and nothing that serves, under restricted Pod Security', async () => {
    const runs = recordRuns();
    const namespace = await c.addNamespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
    const container = (name: string, more = {}) => ({ name, image: `example.com/${name}`, securityContext, ...more });
    const app = container('app', {
      args: ['serve'],
      ports: [{ containerPort: 80 }],
      livenessProbe: { tcpSocket: { port: 80 } },
      resizePolicy: [{ resourceName: 'memory', restartPolicy: 'RestartContainer' }],
      resources: { limits: { cpu: '1', 'nvidia.com/gpu': '1' } },
      volumeMounts: [
        { name: 'data', mountPath: '/data' },
        { name: 'scratch', mountPath: '/tmp' },
      ],
    });
    const spec = {
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [container('logs'), app],
      initContainers: [container('setup'), container('proxy', { restartPolicy: 'Always' })],
      nodeSelector: { 'kubernetes.io/hostname': 'node-2' },
      volumes: [
        { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
        { name: 'scratch', emptyDir: {} },
      ],
    };
    const manifest = deployment('rich', { ...once(`${MANUAL}\ncontainer: app\nvolumes: []`), spec });
    await c.create({ ...manifest, metadata: { name: 'rich', namespace } });
    const runner = await running(runs, 'rich', 0);
    expect(runner.spec).toMatchObject({ nodeName: 'node-2', initContainers: [{ name: 'setup' }, { name: 'proxy' }] });
    expect(runner.spec.containers).toMatchObject([{ name: 'app', command: ['./migrate', '--up'] }]);
    expect(JSON.stringify(runner.spec)).not.toMatch(/serve"|Probe|containerPort|nvidia|"data"/);
    expect(runner.metadata.labels).not.toHaveProperty('app');
  });
});

describe('tasks of workloads in the shape of public charts', () => {
  const container = (name: string, more = {}) => ({ name, image: `example.com/${name}`, ...more });
  const forever = (name: string) => container(name, { command: ['sleep', 'infinity'] });
  const warning = (name: string, reason: string) => until(`${name} gets ${reason}`, () => eventOf(name, reason));
  /** kube-scheduler may refuse the replicas for their claims before it asks Berth, so their own reason need not say it. */
  const isBlocked = async (app: string, words: string) => {
    const replicaSet = await until(`${app} has a pod`, () => replicas(app)[0]?.metadata.ownerReferences?.[0]?.name);
    expect((await warning(replicaSet, 'TaskBlocked')).message).toContain(words);
  };
  const configured = (name: string) => conditionOf(c.pod(name), CONFIGURED);

  test('get the claims, labels and containers that they need, and say what they lack or why they fail', async () => {
    const runs = recordRuns();
    const claim = async (name: string, mode = 'ReadWriteOnce') => {
      const spec = { accessModes: [mode], storageClassName: 'manual' };
      const [volumeName, size] = [`${c.namespace}-${name}`, { storage: '1Gi' }];
      await c.create({
        apiVersion: 'v1',
        kind: 'PersistentVolume',
        metadata: { name: volumeName },
        spec: { ...spec, capacity: size, hostPath: { path: '/srv' } },
      });
      await until(`the volume of ${name} is known`, async () =>
        JSON.stringify(await c.get('PersistentVolume', volumeName)).includes('"phase":"Available"'),
      );
      // It is made as bound, since the controller often binds a claim only at its next sweep, 15 s later.
      await c.create({
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { name, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
        spec: { ...spec, volumeName, resources: { requests: size } },
      });
      return { name: 'data', persistentVolumeClaim: { claimName: name } };
    };
    const mount = { name: 'data', mountPath: '/data' };
    const mounting = (volume: object) => ({ container: { volumeMounts: [mount] }, spec: { volumes: [volume] } });
    const request = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const volumes = async () => {
      const volume = await claim('wiki-files');
      // The node where the claim is in use has no room for the task, and all others have.
      const taints = [{ key: 'wiki', effect: 'NoSchedule' as const }];
      await c.addNodes({ name: 'wiki-node', cpu: 1, taints });
      const { container, spec } = mounting(volume);
      const files = { container, spec: { ...spec, tolerations: [{ key: 'wiki', operator: 'Exists' }] } };
      await c.createAll([
        pod('reader', { ...files, on: 'wiki-node' }),
        pod('crowd', { cpu: 1, on: 'wiki-node', spec: { tolerations: files.spec.tolerations } }),
      ]);
      await until('the claim is in use', () => isServing(c.pod('reader')) && isServing(c.pod('crowd')));
      await c.createAll([
        deployment('wiki', { ...once(MANUAL), ...files, cpu: '100m' }),
        deployment('blind', { ...once(`${MANUAL}\nvolumes: []`), ...files }),
      ]);
      expect(JSON.stringify((await running(runs, 'blind', 0)).spec)).not.toContain('"data"');
      await until('the task says where it has to run', () =>
        c
          .whyPending(runs('wiki')[0]?.metadata.name ?? '')
          .includes('node wiki-node, where its ReadWriteOnce claim wiki-files is in use'),
      );
      await c.kubelet.finish('crowd');
      const runner = await running(runs, 'wiki', 0);
      expect(runner.spec).toMatchObject({ nodeName: 'wiki-node', volumes: expect.arrayContaining([volume]) });
      expect(runner.spec.containers[0]?.volumeMounts).toContainEqual(mount);
    };
    const exclusive = async () => {
      const files = mounting(await claim('ledger', 'ReadWriteOncePod'));
      await c.create(pod('keeper', { ...afterReady(QUICK), ...files }));
      const words = 'cannot run: it needs the ReadWriteOncePod claim ledger, which pod keeper uses';
      expect((await warning('keeper', 'TaskBlocked')).message).toContain(words);
      await c.create(deployment('books', { ...once(MANUAL), ...files }));
      await isBlocked('books', words);
      expect([...runs('keeper'), ...runs('books')]).toEqual([]);
      await c.delete('Pod', 'keeper');
      expect((await running(runs, 'books', 0)).spec.volumes).toContainEqual(files.spec.volumes[0]);
    };
    const ephemeral = async () => {
      const files = mounting({ name: 'data', ephemeral: { volumeClaimTemplate: { spec: request } } });
      await c.createAll([
        deployment('temp', { ...once(QUICK), ...files }),
        pod('cache', { ...afterReady(QUICK), ...files, spec: { ...files.spec, nodeName: 'node-1' } }),
      ]);
      await isBlocked('temp', 'cannot run: it cannot share the ephemeral volume data');
      expect(runs('temp')).toEqual([]);
      const { spec } = await until('the task beside the replica has a pod', () => runs('cache')[0]);
      expect(spec.volumes).toContainEqual({ name: 'data', persistentVolumeClaim: { claimName: 'cache-data' } });
    };
    const firstUse = async () => {
      const name = `${c.namespace}-local`;
      const storageClass = { provisioner: 'example.com/disk', volumeBindingMode: 'WaitForFirstConsumer' };
      await c.create({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name }, ...storageClass });
      const spec = { ...request, storageClassName: name };
      await c.create({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'weights' }, spec });
      const files = mounting({ name: 'data', persistentVolumeClaim: { claimName: 'weights' } });
      await c.create(deployment('infer', { ...once(MANUAL), ...files, gpus: 2 }));
      await until('the task waits for a node that could take a replica', () =>
        c.whyPending(runs('infer')[0]?.metadata.name ?? '').includes('large enough for its replicas'),
      );
      await c.addNodes({ name: 'gpu-2', gpus: 2, taints: [{ key: 'infer', effect: 'PreferNoSchedule' }] });
      const selected = async () =>
        (await c.get('PersistentVolumeClaim', 'weights'))?.metadata.annotations?.['volume.kubernetes.io/selected-node'];
      expect(await until('the volume has its node', selected)).toBe('gpu-2');
    };
    const claimTemplates = async () => {
      const volume = await claim('data-store-0');
      const options = { ...afterReady(MANUAL), container: { volumeMounts: [mount] } };
      await c.create(
        statefulSet('store', options, { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: request }] }),
      );
      expect((await running(runs, 'store', 0)).spec.volumes).toContainEqual(volume);
    };
    const claimsOfFirstPod = async () => {
      const volume = await claim('data-vault-0');
      const options = { ...once(MANUAL), container: { volumeMounts: [mount] } };
      await c.create(
        statefulSet('vault', options, { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: request }] }),
      );
      const { spec } = await running(runs, 'vault', 0);
      expect([spec.volumes, spec.containers[0]?.volumeMounts]).toEqual([
        expect.arrayContaining([volume]),
        expect.arrayContaining([mount]),
      ]);
    };
    const labels = async () => {
      const kept = { 'sidecar.istio.io/inject': 'false' };
      const identity = { aadpodidbinding: 'mail' };
      const service = (name: string, selector: object) => ({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name },
        spec: { selector, ports: [{ port: 80 }] },
      });
      await c.createAll([service('narrow', { app: 'mail', ...kept }), service('wide', identity)]);
      await c.create(deployment('mail', { ...once(MANUAL), labels: { ...kept, ...identity, tier: 'front' } }));
      await told('mail', /cannot run: it needs the label aadpodidbinding, by which Service wide would select it/);
      expect(runs('mail')).toEqual([]);
      await c.patch('Service', 'wide', { spec: { selector: { app: 'mail' } } });
      const { metadata } = await running(runs, 'mail', 0);
      expect(metadata.labels).toMatchObject({ ...kept, ...identity });
      expect(['app', 'tier'].filter((key) => metadata.labels?.[key])).toEqual([]);
    };
    const initContainers = async () => {
      const spec = { initContainers: [container('keys'), forever('await-schema')] };
      await c.createAll([
        deployment('chosen', { ...once(`${MANUAL}\ninitContainers: [keys]`), spec }),
        deployment('stuck', { ...once(QUICK), spec }),
      ]);
      expect((await running(runs, 'chosen', 0)).spec.initContainers).toMatchObject([{ name: 'keys' }]);
      await told('stuck', /Job stuck-\S+ to succeed; its pod is still in the init container await-schema/);
      const { stdout } = await c.cli('explain', replicas('stuck')[0]!.metadata.name, '-n', c.namespace);
      expect(stdout).toContain('is in state running: its pod is still in the init container await-schema');

      // The fix is a new rollout, which must not wait for the task that is stuck.
      const template = { metadata: once(`${MANUAL}\ninitContainers: []`) };
      await c.patch('Deployment', 'stuck', { spec: { template } });
      await running(runs, 'stuck', 1);
      expect(await c.get('Job', jobOf(runs('stuck')[0]!))).toBeUndefined();
    };
    const references = async () => {
      const limitOf = (containerName: string) => ({
        path: containerName,
        resourceFieldRef: { containerName, resource: 'limits.cpu' },
      });
      const env = [{ name: 'APP', valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } }];
      const annotations = {
        ...once(MANUAL).annotations,
        'kubectl.kubernetes.io/default-container': 'server',
        'container.apparmor.security.beta.kubernetes.io/proxy': 'runtime/default',
      };
      const spec = {
        containers: [container('proxy'), container('server', { env })],
        volumes: [{ name: 'info', downwardAPI: { items: [limitOf('proxy'), limitOf('server')] } }],
      };
      await c.create(deployment('duo', { annotations, spec }));
      const runner = await running(runs, 'duo', 0);
      expect(JSON.stringify([runner.metadata.annotations, runner.spec])).not.toContain('proxy');
      expect(runner.spec.containers).toMatchObject([{ name: 'server', env: [{ name: 'APP', value: 'duo' }] }]);
    };
    const limitRange = async () => {
      const namespace = await c.addNamespace();
      const limits = [{ type: 'Container', default: { 'nvidia.com/gpu': '1' } }];
      await c.addNodes({ name: 'gpu-1', gpus: 1 });
      await c.create({ apiVersion: 'v1', kind: 'LimitRange', metadata: { name: 'gpu', namespace }, spec: { limits } });
      const spec = { readinessGates: [{ conditionType: CONFIGURED }] };
      await c.create({
        ...deployment('model', { ...afterReady(QUICK), spec }),
        metadata: { name: 'model', namespace },
      });
      const replica = await until('the replica is configured', () => serving('model', namespace)[0]);
      expect(replica.spec.containers[0]?.resources?.limits).toEqual({ 'nvidia.com/gpu': '1' });
      expect(runs('model')).toMatchObject([{ spec: { nodeName: replica.spec.nodeName } }]);
    };
    const inTurn = async () => {
      const overlaps: string[] = [];
      c.onPod(() => {
        const live = c
          .pods({ [TASK]: 'run-once' })
          .filter((each) => each.metadata.name.startsWith('quick-') && !hasEnded(each));
        if (live.length > 1) overlaps.push(live.map(jobOf).join(' and '));
      });
      await c.create(deployment('quick', once(MANUAL), SAFE));
      const first = await running(runs, 'quick', 0);
      const waitsForFirst = (image: string) =>
        until(`the pod of ${image} names the Job ahead`, () =>
          replicas('quick').some(
            (each) =>
              JSON.stringify(each.spec).includes(image) &&
              c.whyPending(each.metadata.name).includes(`Job ${jobOf(first)} of another revision`),
          ),
        );
      await setImage('quick', 'example.com/app:2');
      await waitsForFirst('app:2');
      await setImage('quick', 'example.com/app:3');
      await waitsForFirst('app:3');
      await c.kubelet.finish(first);
      const next = await running(runs, 'quick', 1);
      expect(next.spec.containers).toMatchObject([{ image: 'example.com/app:3' }]);
      await c.kubelet.finish(next);
      await until('the last revision serves', () => JSON.stringify(serving('quick')).includes('app:3'));
      expect([runs('quick').length, overlaps]).toEqual([2, []]);
    };
    const withdrawn = async () => {
      await c.create(deployment('undone', { ...once(MANUAL), on: 'late-node' }, SAFE));
      const unplaced = await until('the first task has a pod', () => runs('undone')[0]);
      await c.patch('Deployment', 'undone', { spec: { template: { spec: { nodeSelector: null } } } });
      await c.kubelet.finish(await running(runs, 'undone', 1));
      expect(await c.get('Job', jobOf(unplaced))).toBeUndefined();
      await until('the second revision serves', () => serving('undone').length === 1);
      await c.addNodes({ name: 'late-node' });
      await c.kubectl('rollout', 'undo', 'deployment/undone');
      expect(jobOf(await running(runs, 'undone', 2))).toBe(jobOf(unplaced));
    };
    const exited = async () => {
      const spec = { restartPolicy: 'Always', readinessGates: [{ conditionType: CONFIGURED }] };
      await c.create(pod('crashes', { ...afterReady(MANUAL), spec }));
      await c.kubelet.finish(await running(runs, 'crashes', 0));
      await until('the replica gets traffic', () => isServing(c.pod('crashes')));
      await c.kubelet.holdBack('crashes');
      await c.kubelet.exitContainer('crashes', 'main', 1);
      await until('the exit resets the condition', () => configured('crashes')?.reason === 'Restarted');
      await c.kubelet.release('crashes');
      await running(runs, 'crashes', 1);
      expect(isServing(c.pod('crashes'))).toBe(false);
    };
    const scenarios = [
      volumes,
      exclusive,
      ephemeral,
      firstUse,
      claimTemplates,
      claimsOfFirstPod,
      labels,
      initContainers,
      references,
      limitRange,
      inTurn,
      withdrawn,
      exited,
    ];
    await Promise.all([namesCauses(runs), ...scenarios.map((scenario) => scenario())]);
  });
});

describe('run-after-ready', () => {
  test('configures each replica of any controller from its own node, again after a restart', async () => {
    const runs = recordRuns();
    const configured = (each: LivePod | undefined) => conditionOf(each, CONFIGURED)?.status === 'True';
    const gated = async () => {
      const spec = { readinessGates: [{ conditionType: CONFIGURED }] };
      await c.create(deployment('gated', { ...afterReady(MANUAL), spec, readyAfter: 1 }));
      const first = await running(runs, 'gated', 0);
      const replica = replicas('gated')[0]!;
      const { name } = replica.metadata;
      expect(conditionOf(replica, 'ContainersReady')?.status).toBe('True');
      expect(isServing(replica)).toBe(false);
      expect(first.spec.nodeName).toBe(replica.spec.nodeName);
      expect(first.metadata.annotations).toMatchObject(berth({ 'peer-ip': replica.status.podIP!, 'peer-name': name }));
      expect(first.spec.containers[0]?.env).toEqual([
        { name: 'BERTH_PEER_IP', value: replica.status.podIP },
        { name: 'BERTH_PEER_NAME', value: name },
      ]);
      await c.kubelet.finish(first);
      await until('the replica gets traffic', () => isServing(c.pod(name)));

      await c.kubelet.restartContainer(name);
      const second = await running(runs, 'gated', 1);
      expect([configured(c.pod(name)), isServing(c.pod(name))]).toEqual([false, false]);
      await c.kubelet.finish(second);
      await until('the replica gets traffic again', () => isServing(c.pod(name)));
      await c.delete('Deployment', 'gated');
      await until('the Jobs go with the replica', async () =>
        (await c.list('Job')).every(({ metadata }) => !metadata.name?.startsWith('gated-')),
      );
    };
    const crowded = async () => {
      await c.createAll([
        pod('filler', { cpu: 2, on: 'node-3' }),
        pod('big', { ...afterReady(QUICK), cpu: 2, on: 'node-3' }),
      ]);
      const event = await until('the replica is told', () => eventOf('big', 'TaskBlocked'));
      expect(event.message).toMatch(/node node-3 has no room for the pod of Job big-\S+ \(not enough cpu\)/);
      await c.kubelet.finish('filler');
      await until('the task runs once there is room', () => configured(c.pod('big')));
    };
    const controlled = async (app: string, kind: typeof job, count: number, spec = {}) => {
      const annotations = { ...afterReady(QUICK).annotations, 'example.com/from-template': 'yes' };
      await c.create(kind(app, { annotations }, spec));
      await until(`every pod of ${app} is configured`, () => replicas(app).filter(configured).length === count);
      const nodesOf = (pods: LivePod[]) => pods.map((each) => each.spec.nodeName).sort();
      expect(nodesOf(runs(app))).toEqual(nodesOf(replicas(app)));
      expect(runs(app)[0]?.metadata.annotations).toMatchObject({ 'example.com/from-template': 'yes' });
    };
    await Promise.all([
      gated(),
      crowded(),
      controlled('web', deployment, 3, { replicas: 3 }),
      controlled('db', statefulSet, 2, { replicas: 2 }),
      controlled('agent', daemonSet, 3),
      controlled('batch', job, 1),
    ]);

    // Neither a restart of Berth nor a Job cleaner runs it again, even for a success that Berth did not see.
    await c.create(pod('unseen', afterReady(MANUAL)));
    const runner = await running(runs, 'unseen', 0);
    await until('the Job is noted', () => conditionOf(c.pod('unseen'), CONFIGURED)?.reason === 'Running');
    await c.berth.kill();
    await c.kubelet.finish(runner);
    await until('the Job has completed', () => eventOf(jobOf(runner), 'Completed'));
    const tasks = () => c.list<RawWorkload>('Job', { [TASK]: 'run-after-ready' });
    await Promise.all((await tasks()).map(({ metadata }) => c.delete('Job', metadata.name!)));
    await c.berth.start();
    await until('it is configured', () => configured(c.pod('unseen')));
    await throughout('no task runs again', async () => (await tasks()).length === 0, 500);
  });
});

describe('scoring: pack', () => {
  test('leaves a whole node for a large pod, after single pods and after a Deployment', async () => {
    const thenLarge = async (name: string) => {
      await until('the six small pods run', () => serving('small').length === 6);
      await c.create(pod(name, { cpu: 4 }));
      await until('the large pod runs', () => isServing(c.pod(name)), 10_000);
    };
    await c.createAll([1, 2, 3, 4, 5, 6].map((n) => pod(`small-${n}`, { cpu: 1, labels: { app: 'small' } })));
    await thenLarge('large');
    await Promise.all(c.pods().map(({ metadata }) => c.delete('Pod', metadata.name, { gracePeriodSeconds: 0 })));
    await until('the nodes are empty', () => c.pods().length === 0);
    await c.create(deployment('small', { cpu: 1 }, { replicas: 6 }));
    await thenLarge('large-again');
  });
});
