import { describe, expect, test } from '@jest/globals';
import { CONFIGURED, RUN_ONCE, TASK_FOR } from '../../src/plugins/tasks/keys.js';
import type { Manifest, RawEvent, RawWorkload, Template } from '../../src/api/manifest.js';
import { jobs, revisions, runRecord, type Run } from '../../src/plugins/tasks/watches.js';
import { record } from '../support/records.js';
import { parseTask } from '../../src/plugins/tasks/task.js';
import type { Action, Plan } from '../../src/framework/actions.js';
import { copyForCommand } from '../../src/plugins/tasks/copy.js';
import { afterReadyJobName, runAfterReady } from '../../src/plugins/tasks/run-after-ready.js';
import { runOnce, runOnceJobName } from '../../src/plugins/tasks/run-once.js';
import { berth } from '../support/manifests.js';
import { World, type PodState } from '../support/world.js';

const COMMAND = 'command: [./migrate]';
const metadata = { namespace: 'test', resourceVersion: '1' };
const owned = (kind: string, name: string) => ({ ownerReferences: [{ kind, name, uid: name, controller: true }] });
const met = (type: string, fields = {}) => ({ type, status: 'True', ...fields });

/** The writes of a plan, with its reads answered from `objects` (by "Kind/name") and `events`. */
function writes({ actions }: Plan, objects: Record<string, object> = {}, events: object[] = []): Action[] {
  const follow = (next: readonly Action[]) => writes({ actions: next }, objects, events);
  return actions.flatMap((action) => {
    if (action.kind === 'read')
      return follow(action.next(objects[`${action.ref.kind}/${action.ref.name}`] as Manifest));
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
  ])('%j is refused: %s', (text, words) => {
    expect(parseTask(text)).toContain(words);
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
    },
  };
  const copy = (name?: string) => copyForCommand(original, name, ['./migrate'], new World().view);

  test('keeps what the command needs and drops what serves', () => {
    expect(copy()).toEqual({
      metadata: { annotations: { keep: 'me' } },
      spec: {
        containers: [
          {
            name: 'app',
            image: 'app:1',
            command: ['./migrate'],
            resources: { limits: { cpu: '1' } },
            volumeMounts: [{ name: 'config' }],
          },
        ],
        initContainers: [{ name: 'proxy', restartPolicy: 'Always', ports: [{ containerPort: 1 }], resources: {} }],
        volumes: [{ name: 'config' }],
        tolerations: [{ operator: 'Exists' }],
        nodeSelector: { disk: 'fast' },
        securityContext: { runAsNonRoot: true },
        affinity: { nodeAffinity: {} },
      },
    });
  });

  test('takes the named container', () => {
    expect(copy('logs').spec.containers).toMatchObject([{ image: 'logs:1', command: ['./migrate'] }]);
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
    const revision = revisions.slim(replicaSet)!;
    revisions(world.cluster).set(revision);
    world.addPod('replica', replica);
    const plan = (events?: object[]) =>
      writes(runOnce.reconcile('api-v1', world.view), { 'ReplicaSet/api-v1': replicaSet }, events);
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

  test('judges a Job that went unseen by its Events', () => {
    const message = `Waiting for the run-after-ready Job ${ready().job}`;
    const { plan } = ready([met('Ready'), { type: CONFIGURED, status: 'False', message }]);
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
    world.addPod('runner', { ...needs, labels: { [TASK_FOR]: 'web' }, metadata: owned('Job', job), status });
    expect(marked(plan())?.message).toMatch(words);
  });
});
