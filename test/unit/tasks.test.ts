import { describe, expect, test } from '@jest/globals';
import { CONFIGURED, OF_WORKLOAD, RUN_ONCE, TASK, TASK_FOR } from '../../src/plugins/tasks/keys.js';
import type { Manifest, RawEvent, RawWorkload, Template } from '../../src/api/manifest.js';
import { checkManifests, manifestsOf } from '../../src/check/check.js';
import { parseFile } from '../../src/check/documents.js';
import { controllerRevisions, replicaSets } from '../../src/plugins/tasks/revisions.js';
import { statefulSets } from '../../src/plugins/tasks/stateful-sets.js';
import { jobs, runRecord, type Run } from '../../src/plugins/tasks/watches.js';
import { record } from '../support/records.js';
import { parseTask, type Task } from '../../src/plugins/tasks/task.js';
import type { Action, Plan } from '../../src/framework/actions.js';
import { withTaskPod } from '../../src/plugins/tasks/task-pod.js';
import { afterReadyJobName, runAfterReady } from '../../src/plugins/tasks/run-after-ready.js';
import { runOnce } from '../../src/plugins/tasks/run-once.js';
import { runOnceJobName } from '../../src/plugins/tasks/turns.js';
import { slimPodTemplate } from '../../src/cache/objects.js';
import { slimVolumeClaim } from '../../src/cache/storage.js';
import { berth, statefulSet } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const COMMAND = 'command: [./migrate]';
const metadata = { namespace: 'test', resourceVersion: '1' };
const owned = (kind: string, name: string) => ({ ownerReferences: [{ kind, name, uid: name, controller: true }] });
const met = (type: string, fields = {}) => ({ type, status: 'True', ...fields });

const FORBIDDEN = {};

/** The writes of a plan, with its reads answered from `objects` (by "Kind/name", or by "Kind" for a list) and `events`. */
function writes({ actions }: Plan, objects: Record<string, object> = {}, events: object[] = []): Action[] {
  const follow = (next: readonly Action[]) => writes({ actions: next }, objects, events);
  return actions.flatMap((action) => {
    if (action.kind === 'read')
      return follow(action.next(objects[`${action.ref.kind}/${action.ref.name}`] as Manifest));
    if (action.kind === 'list') {
      const items = objects[action.ref.kind] ?? [];
      return follow(items === FORBIDDEN ? action.refused!() : action.next(items as Manifest[]));
    }
    return action.kind === 'read-events' ? follow(action.next(events as RawEvent[])) : [action];
  });
}

function createdPod(actions: Action[]): Template | undefined {
  const creation = actions.find((action) => action.kind === 'create');
  return (creation?.manifest as RawWorkload | undefined)?.spec.template;
}

const marked = (actions: Action[]) => actions.find((action) => action.kind === 'mark')?.conditions?.[0];

function addJob(world: World, name: string, owner: string, status: object) {
  const creationTimestamp = new Date(world.now).toISOString();
  const raw = { metadata: { ...metadata, name, uid: name, creationTimestamp, ...owned('Any', owner) }, status };
  const job = jobs.slim(raw as unknown as RawWorkload);
  jobs(world.cluster).set(job);
  return job;
}

/** The pod of a task of the workload with this template, or else why it has none. */
function taskPod(text: string, own: object, objects = {}, world = new World()) {
  let pod: Template | undefined;
  let cause: string | undefined;
  const order = {
    kind: 'run-after-ready',
    task: parseTask(text) as Task,
    namespace: 'test',
    own: own as Template,
    blocked(words: string) {
      cause = words;
      return [];
    },
  } as const;
  const actions = withTaskPod(order, world.view, (made) => {
    pod = made;
    return [];
  });
  writes({ actions }, objects);
  return { ...pod!, cause };
}

const RUNNING = { state: { running: {} } };
const waitingFor = (reason: string) => ({ state: { waiting: { reason } } });
const exited = (exitCode: number) => ({ state: { terminated: { exitCode, finishedAt: '2030-01-01T00:00:00Z' } } });

/** A bound pod of a task's Job, whose containers are in these states. */
function addRunner(
  world: World,
  job: string,
  inits: Record<string, object>,
  mains: Record<string, object>,
  more: PodState = {},
) {
  const statuses = (states: Record<string, object>) =>
    Object.entries(states).map(([name, state]) => ({ name, ...state }));
  const initContainers = Object.keys(inits).map((name) => ({
    name,
    restartPolicy: name === 'proxy' ? 'Always' : undefined,
  }));
  const status = {
    startTime: new Date(world.now).toISOString(),
    initContainerStatuses: statuses(inits),
    containerStatuses: statuses(mains),
  };
  const labels = { [TASK]: 'run-once', 'batch.kubernetes.io/job-name': job };
  return world.addPod('runner', {
    node: 'node',
    labels,
    metadata: owned('Job', job),
    spec: { initContainers },
    status,
    ...more,
  });
}

describe('a task', () => {
  test('reads every scalar as text', () => {
    expect(parseTask('command: [sleep, 010, true]\ntimeout: 1m30s\nlabels: {tier: 1}')).toMatchObject({
      source: { command: ['sleep', '010', 'true'] },
      timeout: 90_000,
      labels: { tier: '1' },
    });
  });

  test.each([
    ['command: [oops', 'is not valid YAML'],
    ['', 'expected a map'],
    ['command: ./migrate --up', 'expected a list'],
    ['command: []', 'expected a list'],
    ['comand: [x]', 'unknown field comand'],
    ['command: [x]\ntemplate: y', 'both command and template'],
    ['container: x', 'neither command nor template'],
    ['command: [x]\ntimeout: 10', 'timeout: expected a duration such as 10m'],
    ['command: [x]\nvolumes: data', 'volumes: expected a list of names'],
    ['template: y\nvolumes: [data]', 'has volumes, which works only with command'],
    ['template: y\ninitContainers: []', 'has initContainers, which works only with command'],
  ])('%j is refused: %s', (text, words) => {
    expect(parseTask(text)).toContain(words);
  });

  test.each([
    ['container: app', 'names the container "app"; use one of main'],
    ['volumes: [date]', 'names the volume "date"; use one of data'],
    ['initContainers: [certs]', 'names the init container "certs"; the pod has none'],
  ])('with %j keeps its pod waiting: %s', (field, words) => {
    const world = new World().addNodes({ name: 'node' });
    world.addPod('web', {
      annotations: berth({ 'run-after-ready': `${COMMAND}\n${field}` }),
      spec: { volumes: [{ name: 'data' }] },
    });
    expect(world.filter('web')).toContain(words);
  });
});

describe("the copy of a workload's pod", () => {
  const resizePolicy = [{ resourceName: 'memory', restartPolicy: 'RestartContainer' }];
  const mounts = ['claim', 'of-statefulset', 'config'].map((name) => ({ name }));
  const original = {
    metadata: {
      labels: { app: 'api' },
      annotations: {
        keep: 'me',
        ...berth({ 'run-once': COMMAND }),
        'container.apparmor.security.beta.kubernetes.io/logs': 'x',
      },
    },
    spec: {
      containers: [
        {
          name: 'app',
          image: 'app:1',
          args: ['serve'],
          ports: [{ containerPort: 80 }],
          readinessProbe: {},
          resizePolicy,
          resources: { limits: { cpu: '1', 'nvidia.com/gpu': '1' }, claims: [{ name: 'gpu' }] },
          volumeMounts: mounts,
        },
        { name: 'logs', image: 'logs:1' },
      ],
      initContainers: [
        { name: 'proxy', restartPolicy: 'Always', resizePolicy, ports: [{ containerPort: 1, hostPort: 1 }] },
      ],
      volumes: [{ name: 'claim', persistentVolumeClaim: { claimName: 'data' } }, { name: 'config' }],
      tolerations: [{ operator: 'Exists' }],
      nodeSelector: { disk: 'fast' },
      securityContext: { runAsNonRoot: true },
      affinity: { nodeAffinity: {}, podAffinity: {}, podAntiAffinity: {} },
      readinessGates: [{ conditionType: CONFIGURED }],
      resourceClaims: [{ name: 'gpu' }],
      workloadRef: { name: 'gang' },
      schedulingGroup: { podGroupName: 'gang' },
    },
  };
  const copy = (fields = '') => taskPod(`${COMMAND}\n${fields}`, original);

  test('keeps what the command needs and drops what serves', () => {
    expect(copy()).toEqual({
      metadata: { labels: berth({ task: 'run-after-ready', 'gpu-job': 'false' }), annotations: { keep: 'me' } },
      spec: {
        schedulerName: 'berth',
        restartPolicy: 'Never',
        containers: [
          {
            name: 'app',
            image: 'app:1',
            command: ['./migrate'],
            resources: { limits: { cpu: '1' } },
            volumeMounts: [{ name: 'claim' }, { name: 'config' }],
          },
        ],
        initContainers: [{ name: 'proxy', restartPolicy: 'Always', ports: [{ containerPort: 1 }], resources: {} }],
        volumes: original.spec.volumes,
        tolerations: [{ operator: 'Exists' }],
        nodeSelector: { disk: 'fast', 'kubernetes.io/os': 'linux' },
        securityContext: { runAsNonRoot: true },
        affinity: { nodeAffinity: {} },
      },
    });
  });

  test('takes the named container', () => {
    expect(copy('container: logs').spec.containers).toMatchObject([{ image: 'logs:1', command: ['./migrate'] }]);
  });

  test.each([
    ['volumes: []', ['config'], ['config']],
    ['volumes: [claim]', ['claim', 'config'], ['claim', 'config']],
    ['container: logs', ['config'], undefined],
  ])('with %j keeps the volumes %j', (field, names, mounted) => {
    const { volumes, containers } = copy(field).spec;
    expect(volumes?.map(({ name }) => name)).toEqual(names);
    expect(containers[0]?.volumeMounts?.map(({ name }) => name)).toEqual(mounted);
  });

  test('gets an empty ephemeral volume only if it names it', () => {
    const volumes = [{ name: 'temp', ephemeral: {} }];
    const own = {
      spec: { containers: [{ name: 'app' }], initContainers: [{ name: 'i', volumeMounts: volumes }], volumes },
    };
    expect(taskPod(COMMAND, own)).toEqual({ cause: expect.stringContaining('cannot share the ephemeral volume temp') });
    expect(taskPod(`${COMMAND}\nvolumes: [temp]`, own).spec.volumes).toEqual(volumes);
    expect(taskPod(`${COMMAND}\nvolumes: []`, own).spec.volumes).toEqual([]);
  });

  test.each<[string[], PodState, string[]]>([
    [['ReadWriteOnce'], {}, ['a']],
    [['ReadWriteOnce'], { status: { phase: 'Succeeded' } }, ['a', 'b']],
    [['ReadWriteOnce'], { node: undefined }, ['a', 'b']],
    [['ReadWriteOnce', 'ReadWriteMany'], {}, ['a', 'b']],
    [['ReadOnlyMany'], {}, ['a', 'b']],
  ])('with a claim for %j, whose user on node a is %j, may run on %j', (accessModes, user, allowed) => {
    const world = new World().addNodes({ name: 'a' }, { name: 'b' });
    world.cluster.volumeClaims.set(slimVolumeClaim({ metadata: { ...metadata, name: 'data' }, spec: { accessModes } }));
    const spec = { volumes: original.spec.volumes };
    world.addPod('user', { node: 'a', spec, ...user });
    world.addPod('runner', { labels: { [TASK]: 'run-once' }, spec });
    expect(['a', 'b'].filter((node) => Array.isArray(world.filter('runner', [node])))).toEqual(allowed);
  });

  test("beside a replica, runs no init container again that writes to the replica's claim, unless it is named", () => {
    const mounting = (name: string, readOnly?: boolean) => ({ name, volumeMounts: [{ name: 'data', readOnly }] });
    const initContainers = [mounting('restore'), mounting('verify', true), { name: 'keys' }];
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
    const own = { spec: { containers: [mounting('app')], initContainers, volumes } };
    const kept = (more: string) => taskPod(`${COMMAND}\n${more}`, own).spec.initContainers?.map(({ name }) => name);
    expect(['', 'initContainers: [restore]', 'volumes: []'].map(kept)).toEqual([
      ['verify', 'keys'],
      ['restore'],
      ['restore', 'verify', 'keys'],
    ]);
  });

  test("keeps the named init containers, in the pod's order", () => {
    const own = { spec: { containers: [{ name: 'app' }], initContainers: ['a', 'b', 'c'].map((name) => ({ name })) } };
    const kept = (names: string) =>
      taskPod(`${COMMAND}\ninitContainers: ${names}`, own).spec.initContainers?.map(({ name }) => name);
    expect([kept('[c, a]'), kept('[]')]).toEqual([['a', 'c'], []]);
  });

  test.each([
    ['logs', '', 'logs'],
    ['logs', 'container: app', 'app'],
    ['absent', '', 'app'],
  ])('with the default container %s and %j copies %s', (name, field, copied) => {
    const metadata = { annotations: { 'kubectl.kubernetes.io/default-container': name } };
    const { spec } = taskPod(`${COMMAND}\n${field}`, { ...original, metadata });
    expect(spec.containers).toMatchObject([{ name: copied }]);
  });

  test('refers to no dropped container, and still reads dropped labels', () => {
    const cpuOf = (containerName: string) => ({ resourceFieldRef: { containerName, resource: 'limits.cpu' } });
    const field = (fieldPath: string) => ({ fieldRef: { fieldPath } });
    const values = [
      cpuOf('app'),
      cpuOf('logs'),
      cpuOf('setup'),
      field("metadata.labels['app']"),
      field('metadata.name'),
    ];
    const annotations = {
      'kubectl.kubernetes.io/default-logs-container': 'logs',
      'container.apparmor.security.beta.kubernetes.io/setup': 'unconfined',
      'container.seccomp.security.alpha.kubernetes.io/logs': 'unconfined',
      'container.apparmor.security.beta.kubernetes.io/app': 'unconfined',
    };
    const env = values.map((valueFrom, index) => ({ name: `V${index}`, valueFrom }));
    const downwardAPI = { items: values };
    const { metadata, spec } = taskPod(`${COMMAND}\ninitContainers: []`, {
      metadata: { labels: { app: 'api' }, annotations },
      spec: {
        containers: [{ name: 'app', env }, { name: 'logs' }],
        initContainers: [{ name: 'setup' }],
        volumes: [
          { name: 'plain', downwardAPI },
          { name: 'mixed', projected: { sources: [{ secret: {} }, { downwardAPI }] } },
        ],
      },
    });
    const copied = (index: number) => `task.berth.scheduler/copied-${index}`;
    const files = (index: number) => ({
      downwardAPI: { items: [values[0], field(`metadata.annotations['${copied(index)}']`), values[4]] },
    });
    expect(spec.containers[0]?.env).toEqual([env[0], { name: 'V3', value: 'api' }, env[4]]);
    expect(spec.volumes).toEqual([
      { name: 'plain', ...files(0) },
      { name: 'mixed', projected: { sources: [{ secret: {} }, files(1)] } },
    ]);
    expect(metadata?.annotations).toEqual({
      'container.apparmor.security.beta.kubernetes.io/app': 'unconfined',
      [copied(0)]: 'api',
      [copied(1)]: 'api',
    });
  });

  test("gives a sidecar's probes the numbers of the ports that it loses on the host's network", () => {
    const calls = (port: string | number) => ({
      startupProbe: { tcpSocket: { port } },
      lifecycle: { preStop: { httpGet: { path: '/quit', port } } },
    });
    const proxy = { name: 'proxy', restartPolicy: 'Always', resources: {} };
    const initContainers = [{ ...proxy, ports: [{ name: 'admin', containerPort: 9000 }], ...calls('admin') }];
    const { spec } = taskPod(COMMAND, { spec: { hostNetwork: true, containers: [{ name: 'app' }], initContainers } });
    expect(spec.initContainers).toEqual([{ ...proxy, ...calls(9000) }]);
  });

  describe('labels', () => {
    const [MESH, IDENTITY] = ['sidecar.istio.io/inject', 'azure.workload.identity/use'];
    const labels = { app: 'api', [MESH]: 'false', [IDENTITY]: 'true', 'kuma.io/sidecar-injection': 'enabled' };
    const own = { metadata: { labels }, spec: { containers: [{ name: 'app' }] } };
    const keptBy = ({ metadata }: Template) => Object.keys(labels).filter((key) => metadata?.labels?.[key]);

    test.each<[object | undefined, string, string[]]>([
      [undefined, '', [MESH, IDENTITY]],
      [{ app: 'api', [MESH]: 'false' }, '', [MESH, IDENTITY]],
      [{ [MESH]: 'true' }, '', [MESH, IDENTITY]],
      [{ [MESH]: 'false' }, '', []],
      [{ role: 'db', [IDENTITY]: 'true' }, 'labels: {role: db}', []],
      [{ [MESH]: 'false' }, `labels: {${MESH}: false}`, [MESH, IDENTITY]],
    ])('beside a Service that selects %j, with %j, keeps %j', (selector, field, kept) => {
      const pod = taskPod(`${COMMAND}\n${field}`, own, {
        Service: [{ metadata: { name: 'front' }, spec: { selector } }],
      });
      expect(keptBy(pod)).toEqual(kept);
      expect(pod.cause).toEqual(kept.length > 0 ? undefined : expect.stringContaining('Service front would select it'));
    });

    test.each(['Service', 'LimitRange'])('waits while Berth may not list any %s', (kind) => {
      expect(taskPod(COMMAND, own, { [kind]: FORBIDDEN })).toEqual({
        cause: expect.stringContaining(`${kind}s, which Berth may not list`),
      });
    });

    test('follows tasks.keepLabels, which must hold labels', () => {
      const world = new World({ tasks: { keepLabels: ['app', `${MESH}=true`] } });
      expect(keptBy(taskPod(COMMAND, own, {}, world))).toEqual(['app']);
      expect(() => new World({ tasks: { keepLabels: ['team: a'] } })).toThrow('key or key=value');
    });
  });

  describe('under a LimitRange that adds a GPU', () => {
    const gpu = (count: string) => ({ 'nvidia.com/gpu': count });
    const own = { spec: { containers: [{ name: 'app' }], initContainers: [{ name: 'setup' }] } };
    const under = (limit: object) => taskPod(COMMAND, own, { LimitRange: [{ spec: { limits: [limit] } }] });

    test('asks for none', () => {
      const { spec } = under({ default: { cpu: '1', ...gpu('1') } });
      const none = { requests: gpu('0'), limits: gpu('0') };
      expect([spec.containers[0]?.resources, spec.initContainers?.[0]?.resources]).toEqual([none, none]);
    });

    test('takes the GPU that a minimum forces on it, but no slot', () => {
      const { metadata, spec } = under({ default: gpu('1'), min: gpu('1') });
      expect(spec.containers[0]?.resources).toEqual({});
      expect(new World().addPod('runner', { labels: metadata?.labels, gpus: 1 }).takesSlot).toBe(false);
    });

    test.each([
      [{}, false],
      [gpu('1'), true],
    ])('a PodTemplate with the limits %j takes a slot: %s', (limits, takesSlot) => {
      const world = new World();
      const template = { spec: { containers: [{ name: 'app', resources: { limits } }] } };
      world.cluster.templates.set(slimPodTemplate({ metadata: { ...metadata, name: 'call' }, template }));
      const labels = taskPod('template: call', own, {}, world).metadata?.labels;
      expect(world.addPod('runner', { labels, gpus: 1 }).takesSlot).toBe(takesSlot);
    });
  });
});

describe('run-once', () => {
  const annotations = berth({ 'run-once': COMMAND });
  const replica = { annotations, labels: { 'pod-template-hash': 'v1' }, metadata: owned('ReplicaSet', 'api-v1') };

  function rollout(run?: Run) {
    const world = new World().addNodes({ name: 'node' });
    const replicaSet = {
      metadata: { ...metadata, name: 'api-v1', uid: 'api-v1', ...owned('Deployment', 'api') },
      spec: { template: { metadata: { annotations }, spec: { containers: [{ name: 'main' }] } } },
      status: { conditions: run ? [met(RUN_ONCE, { message: runRecord.encode(run) })] : [] },
    };
    const revision = replicaSets.slim(replicaSet)!;
    replicaSets(world.cluster).set(revision);
    world.addPod('replica', replica);
    const plan = (events?: object[]) =>
      writes(runOnce.reconcile('api', world.view), { 'ReplicaSet/api-v1': replicaSet }, events);
    return { world, plan, job: runOnceJobName(revision) };
  }

  test('writes its record before it creates the Job, and holds the replicas until it has succeeded', () => {
    const { world, plan, job } = rollout();
    expect(plan().map(({ kind }) => kind)).toEqual(['mark', 'create']);
    expect(world.filter('replica')).toBe(`waiting for the run-once Job ${job} to succeed`);
    const done = rollout({ state: 'succeeded' });
    expect([done.plan(), done.world.filter('replica')]).toEqual([[], ['node']]);
  });

  test('does not blame the manifest when the pod is seen before its ReplicaSet', () => {
    const world = new World().addNodes({ name: 'node' });
    world.addPod('replica', replica);
    world.addPod('bare', { annotations });
    expect(world.filter('replica')).toMatch(/^waiting to see .* ReplicaSet api-v1$/);
    expect(world.filter('bare')).toContain('works only in the pod template of a Deployment');
  });

  test.each([
    [['SuccessfulCreate', 'Completed'], 'succeeded', false],
    [['SuccessfulCreate'], 'starting', true],
    [[], 'lost', false],
  ])('judges a Job that went unseen by its Events %j: %s', (reasons, state, runsAgain) => {
    const actions = rollout({ state: 'started' }).plan(reasons.map((reason) => ({ reason })));
    expect(marked(actions)?.message).toContain(`"state":"${state}"`);
    expect(createdPod(actions) !== undefined).toBe(runsAgain);
  });

  test('starts no second run while the pod of a deleted Job is still stopping', () => {
    const { world, plan, job } = rollout({ state: 'started' });
    jobs(world.cluster).remove(addJob(world, job, 'api-v1', { active: 1 }));
    const runner = { node: 'node', labels: { 'batch.kubernetes.io/job-name': job } };
    world.addPod('runner', runner);
    expect(plan()).toEqual([]);
    world.addPod('runner', { ...runner, status: { phase: 'Failed' } });
    expect(createdPod(plan())).toBeDefined();
  });

  test("does not report an earlier try's refusal", () => {
    const { world, plan, job } = rollout({ state: 'started' });
    addJob(world, job, 'api-v1', {});
    const refusal = (ms: number) => [
      { reason: 'FailedCreate', message: 'exceeded quota', lastTimestamp: new Date(world.now + ms).toISOString() },
    ];
    expect(plan(refusal(-1000))).toEqual([]);
    expect(marked(plan(refusal(0)))?.message).toContain('cannot create its pod: exceeded quota');
  });
});

describe('run-once over several rollouts', () => {
  const NOT_STARTED = { main: waitingFor('PodInitializing') };

  /** The first revision has a Job with a pod, and a second has come. Each has a waiting replica. */
  function rollouts({ task = COMMAND, second = true } = {}) {
    const world = new World().addNodes({ name: 'node' });
    const objects: Record<string, object> = {};
    const set = (number: number, run?: Run, { name = `api-v${number}`, replicas = 1 } = {}) => {
      const annotations = berth({ 'run-once': number === 1 ? task : COMMAND });
      const raw = {
        metadata: {
          ...metadata,
          name,
          uid: name,
          annotations: { 'deployment.kubernetes.io/revision': String(number) },
          ...owned('Deployment', 'api'),
        },
        spec: { replicas, template: { metadata: { annotations }, spec: { containers: [{ name: 'main' }] } } },
        status: { conditions: run ? [met(RUN_ONCE, { message: runRecord.encode(run) })] : [] },
      };
      objects[`ReplicaSet/${name}`] = raw;
      const revision = replicaSets.slim(raw)!;
      replicaSets(world.cluster).set(revision);
      world.addPod(name, { annotations, metadata: owned('ReplicaSet', name) });
      return runOnceJobName(revision);
    };
    const first = addJob(world, set(1, { state: 'started' }), 'api-v1', { active: 1 });
    if (second) set(2);
    const plan = (more = {}) => writes(runOnce.reconcile('api', world.view), { ...objects, ...more });
    const created = (more = {}) =>
      plan(more).flatMap((each) =>
        each.kind === 'create' ? (each.manifest as Manifest).metadata.ownerReferences![0]!.name : [],
      );
    const deletes = () => plan().some(({ kind }) => kind === 'delete');
    /** Stores what the plan records for the first revision. */
    const record = () => set(1, runRecord.decode(marked(plan())?.message) ?? { state: 'started' });
    return { world, set, first, plan, created, deletes, record };
  }

  test('a later revision waits for a running task by name, and then for its pod to stop', () => {
    const { world, first, plan, created } = rollouts();
    const runner = addRunner(world, first.name, {}, { main: RUNNING });
    expect(plan()).toEqual([]);
    expect(world.filter('api-v2')).toBe(`waiting for the run-once Job ${first.name} of another revision to end`);
    addJob(world, first.name, 'api-v1', { conditions: [met('Failed', { reason: 'DeadlineExceeded' })] });
    expect(created()).toEqual([]);
    world.cluster.pods.remove(runner);
    expect(created()).toEqual(['api-v2']);
  });

  test('it also waits for a pod whose ReplicaSet is gone, and for a Job that the cache does not show yet', () => {
    const { world, first, created } = rollouts();
    jobs(world.cluster).remove(first);
    expect(created({ Job: [{ metadata: { name: first.name, ...owned('ReplicaSet', 'api-v1') } }] })).toEqual([]);
    expect(created()).toEqual(['api-v2']);
    world.addPod('orphan', {
      node: 'node',
      labels: { [OF_WORKLOAD.Deployment]: 'api', 'batch.kubernetes.io/job-name': 'gone' },
    });
    expect(created()).toEqual([]);
  });

  test.each<[string, boolean, string, Record<string, object>, Record<string, object>, PodState?]>([
    ['has no node', true, COMMAND, {}, {}, { node: undefined }],
    ['cannot pull its image', true, COMMAND, {}, { main: waitingFor('ErrImagePull') }],
    ["is in the workload's init container", true, COMMAND, { setup: RUNNING }, NOT_STARTED],
    ["is in a PodTemplate's init container", false, 'template: steps', { setup: RUNNING }, NOT_STARTED],
    ['runs its command', false, COMMAND, {}, { main: RUNNING }],
    ['has just succeeded', false, COMMAND, {}, { main: exited(0) }],
  ])('a superseded task that %s is deleted: %s', (_what, deleted, task, inits, mains, more = {}) => {
    const { world, first, deletes, created } = rollouts({ task });
    expect(deletes()).toBe(false);
    addRunner(world, first.name, inits, mains, more);
    expect([deletes(), created()]).toEqual([deleted, []]);
  });

  test('a task is superseded too when its ReplicaSet is scaled to zero', () => {
    const { world, set, first, deletes } = rollouts({ second: false });
    addRunner(world, first.name, { setup: RUNNING }, NOT_STARTED);
    expect(deletes()).toBe(false);
    set(1, { state: 'started' }, { replicas: 0 });
    expect(deletes()).toBe(true);
  });

  test('a deleted task runs only after a rollback, even if Berth has forgotten its Job', () => {
    const { world, set, first, created, plan } = rollouts();
    const runner = addRunner(world, first.name, {}, NOT_STARTED);
    const run = runRecord.decode(marked(plan())?.message);
    set(1, run);
    jobs(world.cluster).replace([]);
    world.cluster.pods.remove(runner);
    expect(created()).toEqual(['api-v2']);
    expect(world.filter('api-v1')).toContain('a later rollout has superseded this revision');
    set(3, run, { name: 'api-v1' });
    expect(created()).toEqual(['api-v1']);
  });

  test.each<[Record<string, object>, Record<string, object>, string, boolean]>([
    [{ certs: exited(0), schema: RUNNING }, NOT_STARTED, 'its pod is still in the init container schema', false],
    [{ proxy: { ...RUNNING, started: false } }, NOT_STARTED, 'is still in the init container proxy', false],
    [{ proxy: { ...RUNNING, started: true }, schema: RUNNING }, NOT_STARTED, 'init container schema', false],
    [{ proxy: { ...exited(1), restartCount: 2 } }, NOT_STARTED, 'init container proxy, which keeps restarting', true],
    [{ certs: waitingFor('ImagePullBackOff') }, NOT_STARTED, 'container certs, which cannot pull its image', true],
    [{}, { main: waitingFor('ContainerCreating') }, 'has not started the container main', false],
    [{}, { main: waitingFor('CreateContainerConfigError') }, 'container main, which cannot be created', true],
    [{}, { main: exited(0), mesh: RUNNING }, 'still runs the container mesh, although main has exited', false],
  ])('the replicas name where a task with %j and %j is stuck: %s', (inits, mains, words, atOnce) => {
    const { world, first, record } = rollouts({ second: false });
    addRunner(world, first.name, inits, mains);
    expect(runOnce.reconcile('api', world.view).recheckAt).toBe(atOnce ? undefined : world.now + 5000);
    if (!atOnce) world.now += 5000;
    record();
    expect(world.filter('api-v1')).toContain(words);
    addRunner(world, first.name, {}, { main: RUNNING });
    record();
    expect(world.filter('api-v1')).toBe(`waiting for the run-once Job ${first.name} to succeed`);
  });
});

describe('run-after-ready', () => {
  const annotations = berth({ 'run-after-ready': COMMAND });

  function ready(conditions: object[] = [met('Ready')], state: PodState = {}) {
    const world = new World().addNodes({ name: 'node', cpu: 2 });
    const status = { podIP: '10.0.0.7', conditions, ...state.status };
    const raw = world.rawPod('web', { node: 'node', annotations, ...state, status });
    const pod = world.slimmer.pod(raw);
    world.cluster.pods.set(pod);
    const plan = (objects = {}, events: object[] = []) =>
      writes(runAfterReady.reconcile('web', world.view), { 'Pod/web': raw, ...objects }, events);
    return { world, plan, job: afterReadyJobName(pod) };
  }

  test('waits for Ready, or with the readiness gate for the containers', () => {
    const gate = { spec: { readinessGates: [{ conditionType: CONFIGURED }] } };
    expect(ready([met('ContainersReady')]).plan()).toEqual([]);
    expect(createdPod(ready([met('ContainersReady')], gate).plan())).toBeDefined();
  });

  const template = { spec: { containers: [{ name: 'from-template' }] } };
  test.each([
    ['ReplicaSet', 'ReplicaSet/web', { spec: { template } }],
    ['Job', 'Job/web', { spec: { template } }],
    ['StatefulSet', 'ControllerRevision/hash', { data: { spec: { template } } }],
    ['DaemonSet', 'ControllerRevision/web-hash', { data: { spec: { template } } }],
  ])("copies a %s's pod from before any injection", (kind, key, keeper) => {
    const { plan } = ready(undefined, {
      metadata: owned(kind, 'web'),
      labels: { 'controller-revision-hash': 'hash' },
      spec: { initContainers: [{ name: 'injected' }] },
    });
    const { spec } = createdPod(plan({ [key]: keeper }))!;
    expect([spec.containers[0]?.name, spec.initContainers]).toEqual(['from-template', undefined]);
  });

  test("never copies a live pod's annotations", () => {
    const { plan } = ready(undefined, { annotations: { ...annotations, 'cni.example.com/ip': '10.0.0.7' } });
    expect(createdPod(plan())?.metadata?.annotations).toEqual(berth({ 'peer-ip': '10.0.0.7', 'peer-name': 'web' }));
  });

  test("runs in a bare pod's default container", () => {
    const { plan } = ready(undefined, {
      annotations: { ...annotations, 'kubectl.kubernetes.io/default-container': 'app' },
      spec: { containers: [{ name: 'proxy' }, { name: 'app' }] },
    });
    expect(createdPod(plan())?.spec.containers).toMatchObject([{ name: 'app' }]);
  });

  test('resets the condition after a restart', () => {
    const done = { annotations: { ...annotations, ...record('configured', { restarts: 0 }) } };
    const conditions = [met('Ready'), met(CONFIGURED)];
    const status = { containerStatuses: [{ name: 'main', restartCount: 1 }] };
    expect(ready(conditions, done).plan()).toEqual([]);
    expect(marked(ready(conditions, { ...done, status }).plan())).toMatchObject({
      status: 'False',
      reason: 'Restarted',
    });
  });

  test.each<[string, object, boolean]>([
    ['Always', exited(0), true],
    ['Always', { ...waitingFor('CrashLoopBackOff'), lastState: exited(1).state }, true],
    ['Always', { ...RUNNING, lastState: exited(1).state }, false],
    ['OnFailure', exited(1), true],
    ['OnFailure', exited(0), false],
    ['Never', exited(1), false],
  ])('under the policy %s, a container in %j resets the condition: %s', (restartPolicy, state, resets) => {
    const { plan } = ready([met(CONFIGURED)], {
      annotations: { ...annotations, ...record('configured', { restarts: 0 }) },
      spec: { restartPolicy },
      status: { containerStatuses: [{ name: 'main', ...state }] },
    });
    expect(marked(plan())?.reason).toBe(resets ? 'Restarted' : undefined);
  });

  test.each([
    [42, 'Restarted'],
    [1, undefined],
  ])("under a container's restart rule for code 42, the exit code %d gives %s", (code, reason) => {
    const restartPolicyRules = [{ action: 'Restart', exitCodes: { operator: 'In', values: [42] } }];
    const { plan } = ready([met(CONFIGURED)], {
      annotations: { ...annotations, ...record('configured', { restarts: 0 }) },
      spec: { containers: [{ name: 'main', restartPolicy: 'Never', restartPolicyRules }] },
      status: { containerStatuses: [{ name: 'main', ...exited(code) }] },
    });
    expect(marked(plan())?.reason).toBe(reason);
  });

  test('does not count a success for a container that has exited since', () => {
    const state = {
      spec: { restartPolicy: 'Always' },
      status: { containerStatuses: [{ name: 'main', ...exited(1) }] },
    };
    const { world, plan, job } = ready([], state);
    addJob(world, job, 'web', { conditions: [met('Complete')] });
    expect(plan()).toEqual([]);
  });

  test('names the container in which its task is stuck', () => {
    const { world, plan, job } = ready();
    addJob(world, job, 'web', { active: 1 });
    addRunner(world, job, { schema: RUNNING }, {});
    world.now += 5000;
    expect(marked(plan())).toMatchObject({
      reason: 'Running',
      message: expect.stringContaining('init container schema'),
    });
    addRunner(world, job, { schema: waitingFor('ErrImagePull') }, {});
    expect(marked(plan())).toMatchObject({ reason: 'Blocked', message: expect.stringContaining('cannot pull') });
  });

  test.each([
    ['Running', (job: string) => `Waiting for the run-after-ready Job ${job}`],
    ['Failed', (job: string) => `The run-after-ready Job ${job} timed out, and will be run again`],
    ['Blocked', () => 'in any words'],
  ])('judges a Job that went unseen in the state %s by its Events', (reason, message) => {
    const { plan } = ready([
      met('Ready'),
      { type: CONFIGURED, status: 'False', reason, message: message(ready().job) },
    ]);
    expect(marked(plan({}, [{ reason: 'Completed' }]))?.status).toBe('True');
    expect(createdPod(plan())).toBeDefined();
  });

  test('keeps a Job that has used up its retries for a minute, then replaces it', () => {
    const { world, plan, job } = ready();
    const failed = met('Failed', {
      reason: 'BackoffLimitExceeded',
      lastTransitionTime: new Date(world.now).toISOString(),
    });
    const slim = addJob(world, job, 'web', { failed: 7, conditions: [failed] });
    expect(plan().map(({ kind }) => kind)).toEqual(['mark', 'sample', 'event']);
    world.now += 60_000;
    expect(plan().at(-1)).toEqual({ kind: 'delete', target: slim });
    jobs(world.cluster).remove(slim);
    expect(createdPod(plan())).toBeDefined();
  });

  test.each<[PodState, RegExp]>([
    [{ cpu: 3 }, /has no room for the pod of Job \S+ \(not enough cpu\)/],
    [{ on: 'other' }, /cannot take the pod of Job \S+ \(node selector/],
    [{}, /^Waiting for/],
  ])('tells why the unschedulable task pod %j does not fit', (needs, words) => {
    const { world, plan, job } = ready();
    addJob(world, job, 'web', { active: 1 });
    const status = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
    world.addPod('runner', {
      ...needs,
      labels: { [TASK]: 'run-after-ready', [TASK_FOR]: 'web' },
      metadata: owned('Job', job),
      status,
    });
    expect(marked(plan())?.message).toMatch(words);
  });
});

describe('run-once on a StatefulSet', () => {
  const annotations = berth({ 'run-once': COMMAND });
  const status = { observedGeneration: 2, currentRevision: 'db-v1', updateRevision: 'db-v2', currentReplicas: 0 };
  const rolling = (partition: number) => ({ updateStrategy: { rollingUpdate: { partition } } });

  test.each<[string, object, object, object, string]>([
    ['is to be updated', rolling(0), {}, {}, 'delete event'],
    ['is below the partition', rolling(4), {}, {}, 'mark create'],
    ['is below the partition, by its first ordinal', { ...rolling(1), ordinals: { start: 3 } }, {}, {}, 'mark create'],
    ['would be made again at the same revision', {}, { currentReplicas: 4 }, {}, 'mark create'],
    ['is for its user to delete', { updateStrategy: { type: 'OnDelete' } }, {}, {}, 'mark create'],
    ['is newer than the cached status', rolling(0), {}, { updateRevision: 'db-v1' }, ''],
    ["is newer than the controller's status", rolling(0), {}, { observedGeneration: 1 }, ''],
  ])('a waiting pod of another revision than the latest, which %s', (_, spec, cached, live, expected) => {
    const world = new World();
    const set = { metadata: { ...metadata, uid: 'db', generation: 2 }, spec, status: { ...status, ...cached } };
    const revision = {
      metadata: { ...metadata, name: 'db-v1', uid: 'v1', ...owned('StatefulSet', 'db') },
      data: { spec: { template: { metadata: { annotations }, spec: { containers: [{ name: 'main' }] } } } },
    };
    statefulSets(world.cluster).set(statefulSets.slim(set as never)!);
    controllerRevisions(world.cluster).set(controllerRevisions.slim(revision as never)!);
    const pod = { annotations, labels: { 'controller-revision-hash': 'db-v1' }, metadata: owned('StatefulSet', 'db') };
    world.addPod('db-3', pod);
    const actions = writes(runOnce.reconcile('db', world.view), {
      'ControllerRevision/db-v1': revision,
      'StatefulSet/db': { ...set, status: { ...set.status, ...live } },
      'Pod/db-3': world.rawPod('db-3', pod),
    });
    expect(actions.map(({ kind }) => kind).join(' ')).toBe(expected);
  });

  test('berth check runs its task once, and then its pods', async () => {
    const world = new World().addNodes({ name: 'node' });
    const text = JSON.stringify(statefulSet('db', { annotations }, { replicas: 3 }));
    const live = {
      gaps: new Map(),
      waiting: [],
      claimTemplates: [],
      admit: (pod) => Promise.resolve({ pod }),
      refusalOf: () => undefined,
    };
    expect(
      await checkManifests(manifestsOf([parseFile('a.json', text)], 'test'), world, world.now, live),
    ).toMatchObject({
      findings: [],
      outcomes: [
        { role: 'task', pods: 1, outcome: 'runs' },
        { role: 'pod', pods: 3, outcome: 'runs' },
      ],
    });
  });
});
