import { describe, expect, test } from '@jest/globals';
import { parseManifests } from '../../src/sandbox/client.js';
import { docsBlock } from '../support/deploy.js';
import {
  berth,
  conditionOf,
  daemonSet,
  deployment,
  disruptionBudget,
  isServing,
  job,
  pod,
  priorityClass,
  requiredTerm,
  statefulSet,
  throughout,
  until,
  useCluster,
  type LivePod,
  type PodOptions,
} from '../support/harness.js';
import { nameOf, nodeOf, play, Scene } from '../support/scenes.js';

const GRACE_MS = 1000;
/** Long enough for an eviction, if one were coming. */
const QUIET_MS = 2 * GRACE_MS;
const SSD = { labels: { disk: 'ssd' } };

const c = useCluster({ config: { evictor: { grace: `${GRACE_MS}ms` } } });

const enforced = (mode = 'true') => berth({ 'required-during-execution': mode });

/** A pod that has to stay on a node with the label disk=ssd. */
function onSsd(mode = 'true', { annotations, spec }: PodOptions = {}): PodOptions {
  return { annotations: { ...enforced(mode), ...annotations }, spec: { nodeSelector: SSD.labels, ...spec } };
}

const loseSsd = (s: Scene, node: string) => s.label('Node', node, { disk: 'hdd' });
const evictions = (reason: string, result: string) => c.berth.metric('berth_evictions_total', { reason, result });

/** Starts the replicas on one node, then takes its label away and offers another. */
async function misplace(s: Scene, replicas = 1) {
  const [wrong] = await s.addNodes(SSD);
  await s.create(deployment('app', onSsd(), { replicas }));
  const pods = await s.allServing('app', replicas);
  const [right] = await s.addNodes(SSD);
  return { pods, right: right!, violate: () => loseSsd(s, wrong!) };
}

async function addBudget(s: Scene, name: string, app: string, spec?: Record<string, unknown>): Promise<void> {
  await s.create(disruptionBudget(name, { app }, spec));
  await s.until('the budget is in force', async () => {
    const budget = await c.get<{ status: { currentHealthy: number } }>('PodDisruptionBudget', name, s.namespace);
    return budget?.status.currentHealthy;
  });
}

test('evicts through the Eviction API within a second after the grace, and not for a violation that passes', async () => {
  await play(c, {
    'a lasting violation': async (s) => {
      const { pods, right, violate } = await misplace(s);
      let evictedAt = 0;
      c.onPod((changed) => {
        const evicted = conditionOf(changed, 'DisruptionTarget')?.reason === 'EvictionByEvictionAPI';
        if (evicted && changed.metadata.uid === pods[0]!.metadata.uid) evictedAt ||= Date.now();
      });
      const before = Date.now();
      await violate();
      const after = Date.now();
      expect(nodeOf(await s.serving('app', pods[0]))).toBe(right);
      expect(evictedAt - before).toBeGreaterThanOrEqual(GRACE_MS);
      expect(evictedAt - after).toBeLessThan(GRACE_MS + 1000);
      await s.event('Evicted', 'no longer meets the node selector or affinity');
    },

    'a passing one': async (s) => {
      const { pods, violate } = await misplace(s);
      await violate();
      await s.label('Node', nodeOf(pods[0]!), SSD.labels);
      await throughout('the pod stays', () => s.keeps(...pods), QUIET_MS);
    },
  });
  expect(await evictions('node-affinity', 'evicted')).toBe(1);
  expect(await c.berth.metric('berth_repair_seconds_count')).toBeGreaterThanOrEqual(1);
  expect(await c.berth.metric('berth_violations')).toBe(0);
});

test('evicts only what it may, and only where that helps', async () => {
  await play(c, {
    '"true" waits for a place, and "strict" does not': async (s) => {
      const [node] = await s.addNodes(SSD);
      await s.create(deployment('lenient', onSsd('true')), statefulSet('strict', onSsd('strict')));
      const [lenient, strict] = [await s.serving('lenient'), await s.serving('strict')];
      await loseSsd(s, node!);
      await s.event('CannotRepair', 'no node could take its replacement');
      await s.until('the strict pod is evicted', () => !s.keeps(strict));
      expect(s.keeps(lenient)).toBe(true);
      const [added] = await s.addNodes(SSD);
      expect(nodeOf(await s.serving('lenient', lenient))).toBe(added);
    },

    'protected pods stay': async (s) => {
      const [node] = await s.addNodes(SSD);
      const optOuts = Object.entries({
        'berth.scheduler/no-evict': 'true',
        'descheduler.alpha.kubernetes.io/prefer-no-eviction': 'true',
        'karpenter.sh/do-not-disrupt': 'true',
        'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
      });
      const ownerReferences = [
        {
          apiVersion: 'v1',
          kind: 'Node',
          name: node!,
          uid: (await c.get('Node', node!))!.metadata.uid!,
          controller: true,
        },
      ];
      const mirror = pod('static', onSsd('strict', { spec: { nodeName: node } }));
      const stayers = [
        ...optOuts.map(([key, value], n) =>
          deployment(`marked-${n}`, onSsd('strict', { annotations: { [key]: value } })),
        ),
        deployment('not-opted-in', { spec: { nodeSelector: SSD.labels } }),
        deployment('critical', onSsd('strict', { spec: { priorityClassName: 'system-cluster-critical' } })),
        pod('bare', onSsd('strict')),
        { ...mirror, metadata: { ...mirror.metadata, ownerReferences } },
      ];
      // A DaemonSet deletes its pod itself when the node stops matching, so this one gets another kind of violation.
      const affinity = { podAntiAffinity: requiredTerm({ app: 'intruder' }) };
      const daemon = daemonSet('daemon', { annotations: enforced('strict'), spec: { affinity } });
      await s.create(...stayers, daemon, deployment('control', onSsd('strict')));
      const pods = await Promise.all([...stayers, daemon].map(({ metadata }) => s.serving(metadata.name!)));
      const control = await s.serving('control');
      await s.create(pod('intruder', { labels: { app: 'intruder' }, spec: { nodeName: node } }));
      await loseSsd(s, node!);
      const causes = ['no controller', 'static pod', 'system-critical', 'DaemonSet', ...optOuts.map(([key]) => key)];
      for (const cause of causes) await s.event('CannotRepair', cause);
      await s.until('the unprotected pod is evicted', () => !s.keeps(control));
      await throughout('the others stay', () => s.keeps(...pods));
    },

    "of two pods that break each other's anti-affinity, one goes": async (s) => {
      const racks = await s.addNodes(...['a', 'b'].map((rack) => ({ labels: { rack: s.namespace + rack } })));
      const affinity = { podAntiAffinity: requiredTerm({ app: 'app' }, 'rack') };
      await s.create(deployment('app', { annotations: enforced('strict'), spec: { affinity } }, { replicas: 2 }));
      const pods = await s.allServing('app', 2);
      await s.label('Node', racks[1]!, { rack: `${s.namespace}a` });
      await s.event('Evicted', 'breaks the anti-affinity');
      await s.until('one is gone', () => !s.keeps(...pods));
      await throughout('the other stays', () => pods.some((one) => s.keeps(one)), QUIET_MS);
    },

    'a term that matches the pod itself holds while it is alone, and reunites it with another': async (s) => {
      const racks = await s.addNodes({ labels: { rack: s.namespace } }, { labels: { rack: s.namespace } });
      const affinity = { podAffinity: requiredTerm({ team: 'x' }, 'rack') };
      const options = { labels: { team: 'x' }, annotations: enforced(), spec: { affinity } };
      await s.create(deployment('old', { ...options, on: racks[0] }));
      const old = await s.serving('old');
      await throughout('it stays', () => s.keeps(old), QUIET_MS);
      await s.cordon(racks[0]!);
      await s.create(deployment('young', options));
      const young = await s.serving('young');
      await s.cordon(racks[0]!, false);
      await s.label('Node', racks[1]!, { rack: `${s.namespace}-other` });
      expect(nodeOf(await s.serving('young', young))).toBe(racks[0]);
      expect(s.keeps(old)).toBe(true);
    },

    'replicas do not wait for each other to terminate': async (s) => {
      const wrong = await s.addNodes(SSD, SSD);
      const affinity = { podAntiAffinity: requiredTerm({ app: 'app' }) };
      await s.create(deployment('app', { ...onSsd('true', { spec: { affinity } }), stopAfter: 29 }, { replicas: 2 }));
      await s.allServing('app', 2);
      const right = await s.addNodes(SSD, SSD);
      for (const node of wrong) await loseSsd(s, node);
      await s.until('both have moved', () => s.live('app').map(nodeOf).sort().join() === right.join());
    },

    "a namespace's labels count": async (s) => {
      const [node] = await s.addNodes({});
      const namespace = await c.addNamespace({ team: s.namespace });
      const anchor = pod('anchor', { labels: { app: 'anchor' }, spec: { nodeName: node } });
      await c.create({ ...anchor, metadata: { ...anchor.metadata, namespace } });
      const term = {
        topologyKey: 'kubernetes.io/hostname',
        labelSelector: { matchExpressions: [{ key: 'app', operator: 'Exists' }] },
        namespaceSelector: { matchLabels: { team: s.namespace } },
      };
      const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
      await s.create(deployment('app', { annotations: enforced('strict'), spec: { affinity } }));
      const app = await s.serving('app');
      await throughout('it stays', () => s.keeps(app), QUIET_MS);
      await s.label('Namespace', namespace, { team: null });
      await s.event('Evicted', 'meets the pod affinity');
    },

    "a budget's refusal is named, and the eviction is made once the budget allows it": async (s) => {
      const { pods, right, violate } = await misplace(s);
      await addBudget(s, 'keep-app', 'app');
      await violate();
      await s.event('EvictionBlocked', 'keep-app');
      await throughout('the pod stays', () => s.keeps(...pods));
      await s.patch('PodDisruptionBudget', 'keep-app', { spec: { maxUnavailable: 1 } });
      expect(nodeOf(await s.serving('app', pods[0]))).toBe(right);
    },

    'two budgets for one pod are a refusal too': async (s) => {
      const { pods, violate } = await misplace(s);
      for (const name of ['one', 'two']) await addBudget(s, name, 'app', { maxUnavailable: 1 });
      await violate();
      await s.event('EvictionBlocked', 'more than one PodDisruptionBudget');
      expect(s.keeps(...pods)).toBe(true);
    },

    "an admission policy's refusal is reported": async (s) => {
      const { pods, violate } = await misplace(s);
      const [apiVersion, name] = ['admissionregistration.k8s.io/v1', s.namespace];
      const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] };
      const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': s.namespace } };
      await c.create({
        apiVersion,
        kind: 'ValidatingAdmissionPolicy',
        metadata: { name },
        spec: {
          matchConstraints: { resourceRules: [rule], namespaceSelector },
          validations: [{ expression: 'false', message: 'change freeze' }],
        },
      });
      const binding = { policyName: name, validationActions: ['Deny'] };
      await c.create({ apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata: { name }, spec: binding });
      const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: nameOf(pods[0]!) } };
      const path = `/api/v1/namespaces/${s.namespace}/pods/${nameOf(pods[0]!)}/eviction?dryRun=All`;
      await s.until('the policy is in force', () =>
        c.api.create(path, eviction).then(
          () => false,
          () => true,
        ),
      );
      await violate();
      await s.event('EvictionBlocked', 'change freeze');
    },
  });
  expect(await evictions('pod-anti-affinity', 'evicted')).toBe(1);
  expect(await evictions('node-affinity', 'budget')).toBe(2);
  expect(await c.berth.metric('berth_violations', { reason: 'pod-anti-affinity' })).toBe(1);
});

test('a namespace selector that only excludes causes no eviction in vain', async () => {
  /** A term for the pods labelled as `app` in every namespace but the scene's own. */
  const elsewhere = (s: Scene, app: string) => ({
    requiredDuringSchedulingIgnoredDuringExecution: [
      {
        topologyKey: 'kubernetes.io/hostname',
        labelSelector: { matchLabels: { app } },
        namespaceSelector: {
          matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: [s.namespace] }],
        },
      },
    ],
  });
  const before = await evictions('pod-affinity', 'evicted');
  /** An anchor that counts on a small node, and one that does not on a large node, which scores higher. */
  const anchors = async (s: Scene) => {
    const [wrong, right] = await s.addNodes({ cpu: 64 }, { cpu: 2 });
    const anchor = pod('anchor', { labels: { app: 'anchor' }, spec: { nodeName: right } });
    await c.create({ ...anchor, metadata: { ...anchor.metadata, namespace: await c.addNamespace() } });
    await s.create(pod('decoy', { labels: { app: 'anchor' }, spec: { nodeName: wrong } }));
    await s.serving('anchor');
    return { wrong, right, affinity: { podAffinity: elsewhere(s, 'anchor') } };
  };
  await play(c, {
    "Berth's pod goes where its affinity holds as written": async (s) => {
      const { right, affinity } = await anchors(s);
      await s.create(deployment('app', { annotations: enforced(), cpu: 1, spec: { affinity } }));
      expect(nodeOf(await s.serving('app'))).toBe(right);
    },

    "another scheduler's pod stays, since it could come back wrong": async (s) => {
      const { wrong, affinity } = await anchors(s);
      const spec = { affinity, schedulerName: 'default-scheduler', nodeName: wrong };
      await s.create(deployment('app', { annotations: enforced('strict'), spec }));
      await s.event('CannotRepair', 'add an Exists expression');
      expect(await s.messages('Evicted')).toEqual([]);
    },

    'a pod stays if kube-scheduler might refuse its replacement the only other node': async (s) => {
      const [node] = await s.addNodes(SSD);
      await s.create(
        deployment('app', onSsd('true', { spec: { affinity: { podAntiAffinity: elsewhere(s, 'rival') } } })),
      );
      const app = await s.serving('app');
      const [other] = await s.addNodes(SSD);
      await s.create(pod('rival', { labels: { app: 'rival' }, spec: { nodeName: other } }));
      await loseSsd(s, node!);
      await s.event('CannotRepair', 'no node could take its replacement');
      await s.delete('Pod', 'rival');
      expect(nodeOf(await s.serving('app', app))).toBe(other);
    },
  });
  expect(await evictions('pod-affinity', 'evicted')).toBe(before);
});

const PRIORITIES = { low: 10, middle: 20, high: 30 };

/** Two devices to a node and one to a job, so that only Berth's slot is in the way. */
const GPU_NODE = { gpus: 2 };

function gpuJob(priority: keyof typeof PRIORITIES | 'patient', options: PodOptions = {}): PodOptions {
  return { gpus: 1, ...options, spec: { priorityClassName: priority, ...options.spec } };
}

async function addPriorities(): Promise<void> {
  const classes = Object.entries(PRIORITIES).map(([name, value]) => priorityClass(name, value));
  await c.createAll([...classes, priorityClass('patient', 40, { preemptionPolicy: 'Never' })]);
  const probe = (priorityClassName: string) => pod('probe', { spec: { priorityClassName } });
  const path = `/api/v1/namespaces/${c.namespace}/pods?dryRun=All`;
  for (const name of [...Object.keys(PRIORITIES), 'patient'])
    await until(`the API server knows ${name}`, () => c.api.create(path, probe(name)));
}

async function expectNoPreemption(s: Scene, holder: PodOptions, waiter = gpuJob('high')): Promise<void> {
  const [nodeName] = await s.addNodes(GPU_NODE);
  await s.create(pod('holder', { ...holder, spec: { nodeName, ...holder.spec } }));
  const running = await s.serving('holder');
  await s.create(pod('waiter', waiter));
  await s.pending('waiter', 'a free GPU slot');
  await throughout('the holder stays', () => s.keeps(running));
}

test('a waiting GPU job preempts a holder of lower priority', async () => {
  await addPriorities();
  await play(c, {
    'the lowest on a node that it can use, and only that one': async (s) => {
      const [usable, , unusable] = await s.addNodes({ ...GPU_NODE, ...SSD }, { ...GPU_NODE, ...SSD }, GPU_NODE);
      await s.create(pod('lowest', { gpus: 1, on: unusable }), pod('low', gpuJob('low', { on: usable, stopAfter: 2 })));
      const lowest = await s.serving('lowest');
      await s.serving('low');
      await s.create(pod('middle', gpuJob('middle')));
      const middle = await s.serving('middle');
      await s.create(pod('waiter', gpuJob('high', { spec: { nodeSelector: SSD.labels } })));
      expect(nodeOf(await s.serving('waiter'))).toBe(usable);
      expect(s.keeps(lowest, middle)).toBe(true);
      expect(await s.messages('Evicted')).toEqual([expect.stringContaining('waiter, of higher priority')]);
    },

    "the slot is the waiter's, not that of a job ahead of it or of the victim's replacement": async (s) => {
      await s.addNodes(GPU_NODE);
      await s.create(job('holder', gpuJob('low')));
      await s.serving('holder');
      await s.create(pod('ahead', gpuJob('patient')));
      await s.pending('ahead', 'a free GPU slot');
      await s.create(pod('waiter', gpuJob('high')));
      await s.serving('waiter');
      expect([...s.live('ahead'), ...s.live('holder')].filter(nodeOf)).toEqual([]);
    },

    'two waiters, one of them gated, evict two of three holders': async (s) => {
      await s.addNodes(GPU_NODE, GPU_NODE, GPU_NODE);
      await s.create(deployment('holder', gpuJob('low', { stopAfter: 1 }), { replicas: 3 }));
      const holders = await s.allServing('holder', 3);
      const schedulingGates = [{ name: 'berth.scheduler/queue' }];
      await s.create(pod('a', gpuJob('high')), pod('b', gpuJob('high', { spec: { schedulingGates } })));
      await Promise.all([s.serving('a'), s.serving('b')]);
      expect(holders.filter((holder) => s.keeps(holder))).toHaveLength(1);
    },

    'a budget sends it to the next holder': async (s) => {
      await s.addNodes(GPU_NODE, GPU_NODE);
      await s.create(deployment('low', gpuJob('low')), pod('middle', gpuJob('middle')));
      const [low, middle] = [await s.serving('low'), await s.serving('middle')];
      await addBudget(s, 'keep-low', 'low');
      await s.create(pod('waiter', gpuJob('high')));
      expect(nodeOf(await s.serving('waiter'))).toBe(nodeOf(middle));
      await s.create(pod('second', gpuJob('high')));
      await s.pending('second', 'a free GPU slot');
      await s.event('EvictionBlocked', 'keep-low');
      await throughout('the protected holder stays', () => s.keeps(low));
    },

    'not an equal': (s) => expectNoPreemption(s, gpuJob('high')),
    'not with preemptionPolicy: Never': (s) => expectNoPreemption(s, gpuJob('low'), gpuJob('patient')),
    'not one marked no-evict': (s) =>
      expectNoPreemption(s, gpuJob('low', { annotations: berth({ 'no-evict': 'true' }) })),
    "not one with Karpenter's opt-out": (s) =>
      expectNoPreemption(s, gpuJob('low', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } })),
    "not another scheduler's": (s) => expectNoPreemption(s, gpuJob('low', { spec: { schedulerName: 'other' } })),
  });
  expect(await evictions('preemption', 'evicted')).toBe(5);
});

test('a preemption takes one victim, and only where the waiter could start', async () => {
  await addPriorities();
  const storage = (kind: string, name: string, fields: object) => ({
    apiVersion: 'storage.k8s.io/v1',
    kind,
    metadata: { name },
    ...fields,
  });
  const claim = (name: string, storageClassName: string) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name },
    spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '500Gi' } } },
  });
  const mounting = (...names: string[]) => ({
    spec: { volumes: names.map((name) => ({ name, persistentVolumeClaim: { claimName: name } })) },
  });
  /** A node without a GPU has what the GPU node lacks, so kube-scheduler does ask Berth. */
  async function spares(
    s: Scene,
    storageCapacity: boolean,
    provide: (node: string, enough: boolean) => Promise<unknown>,
  ) {
    const [gpu, plain] = await s.addNodes({ labels: berth({ 'gpu-node': 'true' }) }, {});
    await c.create(storage('CSIDriver', s.namespace, { spec: { storageCapacity } }));
    await c.create(
      storage('StorageClass', s.namespace, { provisioner: s.namespace, volumeBindingMode: 'WaitForFirstConsumer' }),
    );
    await Promise.all([provide(gpu!, false), provide(plain!, true)]);
    const labelled = { gpus: undefined, labels: berth({ 'gpu-job': 'true' }) };
    await s.create(claim('a', s.namespace), claim('b', s.namespace), pod('holder', gpuJob('low', labelled)));
    const holder = await s.serving('holder');
    await s.create(pod('urgent', gpuJob('high', { ...labelled, ...mounting('a', 'b') })));
    await s.pending('urgent', 'a free GPU slot');
    await throughout('the holder stays', () => s.keeps(holder), QUIET_MS);
    await provide(gpu!, true);
    await s.event('Evicted', 'urgent, of higher priority');
  }
  await play(c, {
    'not where its storage driver has no capacity': (s) =>
      spares(s, true, (node, enough) => {
        const nodeTopology = { matchLabels: { 'kubernetes.io/hostname': node } };
        return s.create(
          storage('CSIStorageCapacity', `${node}-${enough}`, {
            storageClassName: s.namespace,
            nodeTopology,
            capacity: enough ? '1Ti' : '1Gi',
          }),
        );
      }),

    'not where the node is at its limit of volumes': (s) =>
      spares(s, false, async (node, enough) => {
        if (await c.get('CSINode', node)) await c.delete('CSINode', node);
        await c.create(
          storage('CSINode', node, {
            spec: { drivers: [{ name: s.namespace, nodeID: node, allocatable: { count: enough ? 2 : 1 } }] },
          }),
        );
      }),

    'one of two holders, when kube-scheduler preempts for the device itself': async (s) => {
      await s.addNodes({ gpus: 1 }, { gpus: 1 });
      await s.create(deployment('holder', gpuJob('low'), { replicas: 2 }));
      for (let round = 0; round < Number(process.env.BERTH_ROUNDS ?? 5); round++) {
        const holders = await s.allServing('holder', 2);
        await s.create(pod('urgent', gpuJob('high')));
        await s.serving('urgent');
        expect(holders.filter((holder) => s.keeps(holder))).toHaveLength(1);
        await s.delete('Pod', 'urgent');
        await s.until('urgent is gone', () => !c.pods({}, s.namespace).some((each) => nameOf(each) === 'urgent'));
      }
    },

    "the manual's sweep goes on when a trial is preempted": async (s) => {
      await s.addNodes(GPU_NODE);
      const [sweep] = parseManifests(docsBlock('gpu.md', 'sweep.yaml'));
      await s.create({ ...sweep, spec: { ...sweep.spec, completions: 1, parallelism: 1, backoffLimit: 0 } });
      const trial = () =>
        c
          .pods({ 'job-name': 'sweep' }, s.namespace)
          .find((each) => isServing(each) && !each.metadata.deletionTimestamp);
      const first = await s.until('a trial runs', trial);
      await s.create(pod('urgent', gpuJob('high', { seconds: 0 })));
      await s.until('it runs again', () => trial() && nameOf(trial()!) !== nameOf(first));
    },
  });
});

test('a dry run reports what would be evicted, budgets included, and evicts nothing', async () => {
  await Promise.all([c.configure({ evictor: { dryRun: true } }), addPriorities()]);
  await play(c, {
    'a violation': async (s) => {
      const { pods, violate } = await misplace(s);
      await violate();
      await s.event('WouldEvict', 'node selector');
      await throughout('the pod stays', () => s.keeps(...pods));
    },

    'under a budget': async (s) => {
      const { violate } = await misplace(s);
      await addBudget(s, 'keep-app', 'app');
      await violate();
      await s.event('EvictionBlocked', 'keep-app');
      expect(await s.messages('WouldEvict')).toEqual([]);
    },

    'only one of two that conflict': async (s) => {
      const [nodeName] = await s.addNodes({});
      const spec = { nodeName, affinity: { podAntiAffinity: requiredTerm({ app: 'app' }) } };
      await s.create(deployment('app', { annotations: enforced('strict'), spec }, { replicas: 2 }));
      await s.event('WouldEvict', 'anti-affinity');
      await throughout('there is one report', async () => (await s.messages('WouldEvict')).length === 1);
    },

    'a preemption': async (s) => {
      await expectNoPreemption(s, gpuJob('low'));
      await s.event('WouldEvict', 'needs its GPU slot');
    },
  });
  expect(await c.berth.metric('berth_evictions_total', { result: 'dry-run' })).toBe(3);
  expect(await c.berth.metric('berth_evictions_total', { result: 'evicted' })).toBe(0);
});

describe('making room for a pod that fits no node', () => {
  const ON = { defragment: { enabled: true, after: '0s' } };
  const big = (name = 'big') => pod(name, { cpu: 4 });
  const gone = (s: Scene, pods: LivePod[]) => pods.filter((each) => !s.keeps(each));
  const ended = (s: Scene, name = 'big') =>
    s.until(
      'the plan has ended',
      () => conditionOf(s.live(name)[0], 'berth.scheduler/making-room')?.reason === 'Placed',
    );

  /** Two 1-CPU pods on each of three 4-CPU nodes. */
  async function scatter(s: Scene, options: PodOptions = {}): Promise<LivePod[]> {
    await s.addNodes({ cpu: 4 }, { cpu: 4 }, { cpu: 4 });
    const topologySpreadConstraints = [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: { matchLabels: { app: 'web' } },
      },
    ];
    await s.create(deployment('web', { cpu: 1, spec: { topologySpreadConstraints }, ...options }, { replicas: 6 }));
    return s.allServing('web', 6);
  }

  /** Berth is killed when it has evicted two pods, and before any replacement has a node. */
  async function restartHalfWay(s: Scene): Promise<void> {
    const pods = await scatter(s, { stopAfter: 25 });
    await s.create(big());
    await s.pending('big', 'Insufficient cpu');
    const manifest = c.plane.workspace.write('big.json', JSON.stringify(big('another')));
    for (const { stdout } of await Promise.all([c.cli('explain', 'big'), c.cli('check', '-f', manifest)]))
      expect(stdout).toMatch(/Moving 2 pods would make room on node .*web-.*web-[^]*set defragment.enabled/);
    expect(gone(s, pods)).toEqual([]);

    await c.scheduler.kill();
    await c.berth.start(ON);
    await s.until('two pods leave', async () => (await s.messages('Evicted')).length === 2);
    await s.event('Evicted', `to make room for ${s.namespace}/big`);
    await s.until('the metric shows both', async () => (await c.berth.metric('berth_defragment_moves')) === 2);
    const node = nodeOf(gone(s, pods)[0]!);
    await c.berth.kill();
    await s.create(pod('newcomer', { cpu: 1, on: node }));
    const [status] = await Promise.all([c.cli('status'), c.berth.start(ON)]);
    expect(status.stdout).toMatch(new RegExp(`Making room:\\n.*\\nbig +${node} +0/2`));

    // The node has two CPUs free all this time, and the waiter cannot use them until the two pods have stopped.
    await c.scheduler.start();
    await s.pending('newcomer', 'kept while pods are moved');
    expect((await s.allServing('web', 6)).map(nodeOf)).not.toContain(node);
    for (const each of gone(s, pods)) await c.delete('Pod', nameOf(each), { gracePeriodSeconds: 0 });
    expect(nodeOf(await s.serving('big'))).toBe(node);
    await ended(s);
    expect([gone(s, pods).length, c.nodeOf('newcomer')]).toEqual([2, undefined]);
    expect(await c.berth.metric('berth_evictions_total')).toBe(0);
    expect(await c.berth.metric('berth_defragment_plans_total', { result: 'placed' })).toBe(1);
  }

  test('is advised while it is off, survives a restart, and keeps to budgets and cooldowns', async () => {
    const first = new Scene(c, 'a restart', c.namespace);
    await restartHalfWay(first);
    await play(c, {
      'a workload that has moved stays': async () => {
        const pods = first.live('web');
        await first.addNodes({ cpu: 3 });
        await first.create(big('second'));
        await first.pending('second', 'Insufficient cpu');
        expect((await c.cli('explain', 'second')).stdout).toContain('its workload was moved not long ago');
        await throughout('all stay', () => first.keeps(...pods), GRACE_MS);
      },

      'a budget that allows one of two evictions': async (s) => {
        const pods = await scatter(s);
        await addBudget(s, 'one', 'web', { maxUnavailable: 1 });
        await s.create(big());
        await s.event('EvictionBlocked', '2 pods must go together');
        expect(gone(s, pods)).toEqual([]);
        await s.delete('PodDisruptionBudget', 'one');
        await Promise.all([s.serving('big'), s.allServing('web', 6)]);
        expect(gone(s, pods)).toHaveLength(2);
      },

      "a StatefulSet's slot, for a job of another namespace": async (s) => {
        const [large] = await s.addNodes({ gpus: 8 }, { gpus: 1 });
        const sharedMemory = {
          container: { volumeMounts: [{ name: 'shm', mountPath: '/dev/shm' }] },
          spec: { volumes: [{ name: 'shm', emptyDir: { medium: 'Memory' } }] },
        };
        await s.create(
          statefulSet('model', { gpus: 1, ...sharedMemory }, { replicas: 2, podManagementPolicy: 'Parallel' }),
        );
        const pods = await s.allServing('model', 2);
        const [spare] = await s.addNodes({ gpus: 1 });
        const other = new Scene(c, 'the waiter', await c.addNamespace());
        await c.create({ ...pod('train', { gpus: 4 }), metadata: { name: 'train', namespace: other.namespace } });
        expect(nodeOf(await other.serving('train'))).toBe(large);
        expect((await s.allServing('model', 2)).map(nodeOf)).toContain(spare);
        await ended(other, 'train');
        expect(gone(s, pods)).toHaveLength(1);
        expect(await s.event('Evicted')).toMatch(/to make room for a waiting pod$/);
        expect(JSON.stringify(await c.events(undefined, other.namespace))).not.toContain('model');
      },
    });
    expect(await evictions('defragment', 'evicted')).toBe(3);
  });
});

test('keeps to its limits, gives up on a workload that comes back wrong, and remembers both after a restart', async () => {
  const evictor = { grace: '200ms', giveUpAfter: 2, maxPerNodePerMinute: 4, maxPerWorkloadPerMinute: 3 };
  await Promise.all([c.configure({ evictor, gpu: { preemption: false } }), addPriorities()]);
  const counts = new Map<Scene, number>();
  const expectEvictions = async (s: Scene, count: number) => {
    counts.set(s, count);
    expect(await s.messages('Evicted')).toHaveLength(count);
  };
  await play(c, {
    'per workload': async (s) => {
      await (await misplace(s, 4)).violate();
      await s.event('EvictionBlocked', 'evictor.maxPerWorkloadPerMinute');
      await expectEvictions(s, 3);
    },

    'per node': async (s) => {
      const [node] = await s.addNodes(SSD);
      const apps = ['a', 'b', 'c', 'd', 'e'];
      await s.create(...apps.map((app) => deployment(app, onSsd('strict'))));
      await Promise.all(apps.map((app) => s.serving(app)));
      await loseSsd(s, node!);
      await s.event('EvictionBlocked', 'evictor.maxPerNodePerMinute');
      await expectEvictions(s, 4);
    },

    'a template that names a wrong node': async (s) => {
      const [nodeName] = await s.addNodes({});
      await s.create(deployment('app', onSsd('strict', { spec: { nodeName } })));
      await s.event('GaveUp', 'Deployment/app was evicted 2 times');
      await expectEvictions(s, 2);
    },

    'gpu.preemption: false': (s) => expectNoPreemption(s, gpuJob('low')),
  });

  // The nine evictions above use up the cluster's limit only if the new process knows of them.
  await c.configure({ evictor: { ...evictor, maxPerMinute: 9 }, gpu: { preemption: false } });
  await play(c, {
    'for the cluster': async (s) => {
      await (await misplace(s)).violate();
      await s.event('EvictionBlocked', 'evictor.maxPerMinute');
      await expectEvictions(s, 0);
    },
  });
  await until('the workload is still given up on', () => evictions('node-affinity', 'gave-up'));
  for (const [scene, count] of counts) await expectEvictions(scene, count);
});
