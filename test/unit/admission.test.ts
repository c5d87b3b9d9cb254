import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Reviewer } from '../../src/admission/reviewer.js';
import { withPrefixCorrected } from '../../src/api/keys.js';
import type { Adoption } from '../../src/api/review.js';
import { keysOf } from '../../src/cache/extensions.js';
import { Slimmer } from '../../src/cache/slim.js';
import { parseConfig } from '../../src/config/load.js';
import { NEAR_PREFIX } from '../../src/config/webhook-config.js';
import { affinityQuotas } from '../../src/plugins/gpu/autoscale.js';
import { PLUGINS } from '../../src/plugins/registry.js';
import { member } from '../support/gangs.js';
import { berth, deployment, nodes, pod, requiredTerm, type PodOptions } from '../support/manifests.js';
import { World } from '../support/world.js';

const STOCK = { schedulerName: 'default-scheduler' };
const PROBE = { httpGet: { port: 4040 } };
const DRIVER = { name: 'driver', selector: { matchLabels: { role: 'driver' } }, livenessProbe: PROBE };
const GATE = [{ name: 'berth.scheduler/queue' }];
const RECORD = 'record.berth.scheduler/policies';

interface Call {
  readonly adoption?: Adoption;
  readonly dryRun?: boolean;
  readonly namespace?: string;
}

/** As the API server does it, where the parent of each path must exist. */
function patched(object, patch) {
  const copy = structuredClone(object);
  for (const { op, path, value } of patch) {
    const keys = path.split('/').map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
    const parent = keys.slice(1, -1).reduce((each, key) => each[key], copy);
    if (op === 'remove') Reflect.deleteProperty(parent, keys.at(-1));
    else parent[keys.at(-1)] = value;
  }
  return copy;
}

function setUp(config: object = {}) {
  const world = new World(config);
  const state = { fresh: true };
  const reviewer = new Reviewer({ ...world, now: () => world.now, isFresh: () => state.fresh });
  const review = (manifest, call: Call = {}) => {
    const object = JSON.parse(JSON.stringify(manifest));
    const outcome = reviewer.review({ kind: object.kind, namespace: 'test', dryRun: false, object, ...call });
    return { ...outcome, result: patched(object, outcome.patch) };
  };
  const admit = (options: PodOptions, call?: Call) => review(pod('new', options), call).result;
  return { world, state, review, admit };
}

const withPolicies = (...policies: object[]) => setUp({ admission: { policies } });
const driver = (options: PodOptions = {}) =>
  pod('new', { ...options, labels: { role: 'driver', ...options.labels }, spec: { ...STOCK, ...options.spec } });
const withMetadata = (manifest, more) => ({ ...manifest, metadata: { ...manifest.metadata, ...more } });

describe('policies', () => {
  const FULL = { ...DRIVER, labels: { team: 'a' }, annotations: { 'example.com/note': 'a' }, adopt: true };

  test('add what the pod lacks, and record their names', () => {
    const { result } = withPolicies(FULL, { ...FULL, name: 'same' }).review(driver());
    expect(result.metadata.labels).toEqual({ role: 'driver', team: 'a' });
    expect(result.metadata.annotations).toEqual({ 'example.com/note': 'a', [RECORD]: '{"v":1,"names":["driver"]}' });
    expect(result.spec).toMatchObject({ schedulerName: 'berth', containers: [{ livenessProbe: PROBE }] });
  });

  test.each<[string, object, object, Call?]>([
    [
      'a pod that has all of it',
      FULL,
      driver({
        labels: { team: '' },
        annotations: { 'example.com/note': 'b' },
        container: { livenessProbe: { exec: { command: ['true'] } } },
        spec: { schedulerName: 'other' },
      }),
    ],
    ['a pod that is not selected', FULL, driver({ labels: { role: 'executor' } })],
    ['another namespace', { ...FULL, namespaces: ['analytics'] }, driver()],
    ["Berth's task", FULL, driver({ labels: berth({ task: 'run-once' }) })],
    ["Berth's server", FULL, driver({ labels: berth({ 'server-of': 'uid' }) })],
    ['a static pod', FULL, driver({ annotations: { 'kubernetes.io/config.mirror': 'x' } })],
    ['kube-system', FULL, driver(), { namespace: 'kube-system' }],
    ["Berth's namespace", FULL, driver(), { namespace: new World().config.namespace }],
    ['a workload', FULL, deployment('a', { labels: { role: 'driver' } })],
  ])('leave alone %s', (_name, policy, manifest, call = {}) => {
    expect(withPolicies(policy).review(manifest, call).patch).toEqual([]);
  });

  test('probe the named container, and otherwise the first', () => {
    const two = driver({ spec: { containers: [{ name: 'a' }, { name: 'b' }] } });
    const probed = (policy) =>
      withPolicies(policy)
        .review(two)
        .result.spec.containers.map((c) => !!c.livenessProbe);
    expect([probed(DRIVER), probed({ ...DRIVER, container: 'b' })]).toEqual([
      [true, false],
      [false, true],
    ]);
  });

  test.each<[object, object, string]>([
    [{ ...DRIVER, container: 'spark' }, driver(), 'the pod has no container spark'],
    [{ ...DRIVER, livenessProbe: { tcpSocket: { port: 'ui' } } }, driver(), 'has no port named ui'],
    [FULL, driver({ annotations: { big: 'x'.repeat(256 * 1024 - 10) } }), 'would pass 256 KiB'],
    [{ ...FULL, labels: berth({ role: 'client' }) }, driver(), 'needs the label berth.scheduler/pair'],
  ])('leave out what would do harm, and say so (%#)', (policy, manifest, words) => {
    const { patch, warnings } = withPolicies(policy).review(manifest);
    expect([patch, warnings]).toEqual([[], [expect.stringContaining(words)]]);
  });

  test('give the same pod when applied twice, also where one adds the label that another selects', () => {
    const labels = fc.dictionary(fc.constantFrom('a', 'b', 'c', 'x.io/d'), fc.constantFrom('1', '2'), { maxKeys: 2 });
    const policy = fc.record({ selector: fc.record({ matchLabels: labels }), labels, adopt: fc.boolean() });
    fc.assert(
      fc.property(fc.array(policy, { maxLength: 4 }), labels, fc.nat(1), (some, own, gpus) => {
        const policies = some.map((each, index) => ({ ...each, name: `p${index}`, readinessProbe: PROBE }));
        const { world, review } = setUp({ admission: { policies }, gpu: { autoscale: true } });
        world.addNodes(nodes('gpu', 1, { gpus: 1 }));
        const { result } = review(pod('new', { labels: own, gpus, spec: STOCK }));
        expect(result.metadata.labels).toMatchObject(own);
        expect(review(result).patch).toEqual([]);
      }),
    );
  });

  test.each([
    ['{name: a, labels: {a: b}}', '0.selector: expected a label selector'],
    ['{name: a, selector: {}}', '0: it adds nothing'],
    ['{name: a, selector: {}, adopt: true}, {name: a, selector: {}, adopt: true}', '1.name: another policy'],
    ['{name: a, selector: {app: web}, adopt: true}', '0.selector.app: unknown key'],
    ['{name: a, selector: {}, labels: {a: 1}}', '0.labels.a: expected a label value'],
    ['{name: a, selector: {}, labels: {a b: c}}', '0.labels.a b: expected a key'],
    ['{name: a, selector: {}, labels: {berth.scheduler/colocat: a}}', 'did you mean berth.scheduler/colocate?'],
    ['{name: a, selector: {}, annotations: {kubernetes.io/config.mirror: a}}', 'may not set this key'],
    ['{name: a, selector: {}, livenessProbe: {periodSeconds: 1}}', '0.livenessProbe: expected exactly one of'],
    ['{name: a, selector: {}, livenessProbe: {tcpSocket: {port: 0}}}', '0.livenessProbe.tcpSocket.port: expected'],
    ['{name: a, selector: {}, startupProbe: {grpc: {port: 1}, successThreshold: 2}}', 'successThreshold: expected 1'],
    ['{name: a, selector: {matchExpressions: [{key: a, operator: In}]}, adopt: true}', 'expected values with In'],
  ])('%s is refused, with its place', (policies, words) => {
    const load = () => parseConfig(`admission: {policies: [${policies}]}`, 'berth.yaml', PLUGINS);
    expect(load).toThrow(/^berth\.yaml: admission\.policies\.\d/);
    expect(load).toThrow(words);
  });
});

describe('adoption', () => {
  const daemon = { ownerReferences: [{ kind: 'DaemonSet', name: 'a', uid: 'a', controller: true }] };
  const mirror = { annotations: { 'kubernetes.io/config.mirror': 'x' } };

  test.each<[string, object, string[]]>([
    ['a plain pod', pod('a', { spec: STOCK }), ['all']],
    ['a GPU job', pod('a', { gpus: 1, spec: STOCK }), ['gpu', 'all']],
    ['a GPU job by its label', pod('a', { labels: berth({ 'gpu-job': 'true' }), spec: STOCK }), ['gpu', 'all']],
    ["a gang's member without a GPU", pod('a', member('a', 2, { gpus: undefined, spec: STOCK })), ['gpu', 'all']],
    ['a pod of another scheduler', pod('a', { gpus: 1, spec: { schedulerName: 'other' } }), []],
    ['a pod with a node', pod('a', { gpus: 1, spec: { ...STOCK, nodeName: 'a' } }), []],
    ["a DaemonSet's pod", withMetadata(pod('a', { gpus: 1, spec: STOCK }), daemon), []],
    ['a static pod', pod('a', { gpus: 1, spec: STOCK, ...mirror }), []],
  ])('%s', (_name, manifest, under) => {
    const adopts = (adoption) => setUp().review(manifest, { adoption }).result.spec.schedulerName === 'berth';
    expect([undefined, 'gpu', 'all'].filter(adopts)).toEqual(under);
  });

  test('a workload whose pods will be adopted is not told to name the scheduler', () => {
    const manifest = deployment('a', { labels: berth({ colocate: 'a' }), spec: STOCK });
    expect(setUp().review(manifest).warnings).toEqual([expect.stringContaining('schedulerName: berth')]);
    expect(setUp().review(manifest, { adoption: 'all' }).warnings).toEqual([]);
  });
});

describe('the gate', () => {
  function withQueue(waiters: number, config: object = {}) {
    const rig = setUp(config);
    rig.world.addNodes(nodes('gpu', 1, { gpus: 8 })).addPod('holder', { gpus: 1, node: 'gpu-1' });
    for (let index = 0; index < waiters; index++) rig.world.addPod(`waiter-${index}`, { gpus: 1 });
    return rig;
  }
  const gated = (pods) => pods.filter(({ spec }) => spec.schedulingGates).length;
  const burst = ({ admit }, count: number, call?: Call) =>
    Array.from({ length: count }, () => admit({ gpus: 1 }, call));

  test('goes to a job that joins 20 waiters, and not to one that joins 19', () => {
    expect([19, 20].map((count) => withQueue(count).admit({ gpus: 1 }).spec.schedulingGates)).toEqual([
      undefined,
      GATE,
    ]);
  });

  test("is added once, after the pod's own gates", () => {
    const { admit, review } = withQueue(20);
    const result = admit({ gpus: 1, spec: { schedulingGates: [{ name: 'own' }] } });
    expect([result.spec.schedulingGates, review(result).patch]).toEqual([[{ name: 'own' }, ...GATE], []]);
  });

  test.each<[string, PodOptions, object?]>([
    ['a pod without a GPU', {}],
    ['a job of another scheduler', { gpus: 1, spec: STOCK }],
    ['a job with a node', { gpus: 1, spec: { nodeName: 'gpu-1' } }],
    ['a job with an anti-affinity', { gpus: 1, spec: { affinity: { podAntiAffinity: requiredTerm({ a: 'b' }) } } }],
    ['any job, with admission.gate off', { gpus: 1 }, { admission: { gate: false } }],
  ])('is not for %s', (_name, options, config = {}) => {
    expect(withQueue(50, config).admit(options).spec.schedulingGates).toBeUndefined();
  });

  test('counts a burst that the watch has not shown yet, less what the free slots will take', () => {
    const rig = withQueue(0);
    rig.world.addNodes(nodes('free', 30, { gpus: 1 }));
    expect(gated(burst(rig, 2000))).toBe(2000 - 20 - 30);
  });

  test('counts no pod twice, no dry run, and no pod that was refused later', () => {
    const rig = withQueue(0);
    burst(rig, 100, { dryRun: true });
    burst(rig, 10);
    for (let index = 0; index < 10; index++) rig.world.addPod(`seen-${index}`, { gpus: 1 });
    expect(gated(burst(rig, 11))).toBe(1);
    rig.world.now += 6000;
    expect(gated(burst(rig, 10))).toBe(0);
  });

  test.each([
    ['Berth added', {}],
    ['the user wrote', { schedulingGates: GATE }],
  ])('that %s goes when a later webhook changes the scheduler', (_name, own) => {
    const { admit, review } = withQueue(20);
    const first = admit({ gpus: 1, spec: own });
    const moved = { ...first, spec: { ...first.spec, schedulerName: 'other' } };
    const { metadata, spec } = review(moved).result;
    expect([metadata.annotations, spec.schedulingGates]).toEqual([undefined, []]);
    // Another Berth's webhook sees that pod too.
    expect(setUp({ schedulerName: 'second' }).review(first).patch).toEqual([]);
  });

  test('is left off while the view is stale, when adoption still works', () => {
    const { state, admit } = withQueue(50);
    state.fresh = false;
    const { spec } = admit({ gpus: 1, spec: STOCK }, { adoption: 'gpu' });
    expect([spec.schedulerName, spec.schedulingGates]).toEqual(['berth', undefined]);
  });

  test('counts a gang at its full size, also before its pods have come, until it starts', () => {
    const rig = withQueue(0);
    const isGated = (options) => gated([rig.admit(options, { dryRun: true })]) === 1;
    expect([19, 20].map((size) => isGated(member('new', size)))).toEqual([false, true]);
    rig.world.addPod('first', member('forming', 15));
    expect([member('new', 4), member('new', 5), member('forming', 15)].map(isGated)).toEqual([false, true, false]);
    rig.world.addPod('second', { ...member('forming', 15), node: 'gpu-1' });
    expect(isGated(member('new', 5))).toBe(false);
  });

  test('is added once to the member of a large gang in a deep queue', () => {
    expect(withQueue(50).admit(member('new', 20)).spec.schedulingGates).toEqual(GATE);
  });

  test('leaves 100 waiters for an autoscaler to see', () => {
    expect(gated(burst(withQueue(0, { gpu: { autoscale: true } }), 150))).toBe(50);
  });
});

describe('gpu.autoscale', () => {
  const JOB = berth({ 'gpu-job': 'true' });
  const [TERM] = requiredTerm(JOB).requiredDuringSchedulingIgnoredDuringExecution as object[];
  const termsOf = ({ spec }) => spec.affinity?.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
  const scaling = (gpu: object = {}) => setUp({ gpu: { autoscale: true, ...gpu } });

  test('keeps jobs apart in a pool with no node yet, and keeps their own terms', () => {
    const own = requiredTerm({ a: 'b' });
    const result = scaling().admit({ gpus: 1, spec: { affinity: { podAntiAffinity: own } } });
    expect(result.metadata.labels).toEqual(JOB);
    expect(termsOf(result)).toMatchObject([{ labelSelector: { matchLabels: { a: 'b' } } }, TERM]);
  });

  test('gives no term to a job that could use a node of several slots', () => {
    const { world, admit } = scaling();
    world.addNodes(nodes('small', 1, { gpus: 1 }), nodes('big', 1, { gpus: 8, labels: berth({ 'gpu-slots': '8' }) }));
    expect([admit({ gpus: 1 }), admit({ gpus: 1, on: 'small-1' })].map((each) => termsOf(each)?.length)).toEqual([
      undefined,
      1,
    ]);
    world.addNodes(nodes('huge', 1, { gpus: 16 }));
    expect(termsOf(admit({ gpus: 16 }))).toHaveLength(1);
    expect(termsOf(scaling({ defaultSlots: 'auto' }).admit({ gpus: 1 }))).toBeUndefined();
  });

  test('stays within the namespace when the quotas cannot be read', () => {
    const { world, admit } = scaling();
    affinityQuotas(world.cluster).available = true;
    expect(termsOf(admit({ gpus: 1 }))).toEqual([{ ...TERM, namespaceSelector: {} }]);
    affinityQuotas(world.cluster).available = false;
    expect(termsOf(admit({ gpus: 1 }))).toEqual([TERM]);
  });
});

describe('the marks for node autoscalers', () => {
  const [SAFE, KEEP] = ['cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt'];
  const ALWAYS = { restartPolicy: 'Always' };
  const NONE = [undefined, undefined];

  test.each<[string, PodOptions, unknown[], boolean]>([
    ['a GPU job', { gpus: 1 }, ['false', 'true'], false],
    ['a member of a pair', { labels: berth({ pair: 'a', role: 'server' }), spec: ALWAYS }, ['false', 'true'], false],
    ['a model server', { gpus: 1, spec: ALWAYS }, NONE, false],
    ['a pod without a GPU', {}, NONE, false],
    ['a job of another scheduler', { gpus: 1, spec: STOCK }, NONE, false],
    ['a job that is safe to evict', { gpus: 1, annotations: { [SAFE]: 'true' } }, ['true', undefined], false],
    ['a job that may be disrupted', { gpus: 1, annotations: { [KEEP]: 'false' } }, [undefined, 'false'], false],
    ["a job with its user's mark", { gpus: 1, annotations: { [SAFE]: 'false' } }, ['false', 'true'], true],
  ])('%s, also while the view is stale', (_name, options, marks, isImmune) => {
    const { world, state, admit } = setUp();
    state.fresh = false;
    const result = admit(options);
    expect([SAFE, KEEP].map((key) => result.metadata.annotations?.[key])).toEqual(marks);
    expect(new Slimmer(world.config, PLUGINS).pod(result).immunity !== undefined).toBe(isImmune);
  });
});

describe('warnings', () => {
  test('are few, short and free of control characters', () => {
    const annotations = berth({ 'no-evict': '\u009b[31m', 'run-once': `{${'x'.repeat(900)}: 1}` });
    const labels = Object.fromEntries(Object.keys(keysOf(PLUGINS)).map((key) => [`berth.schedular/${key}`, 'a']));
    const all = [{ annotations }, { labels }].map((options) => setUp().review(pod('a', options)).warnings);
    expect(all.map(({ length }) => length)).toEqual([2, 8]);
    for (const text of all.flat()) expect(text).toMatch(/^[ -~…]{1,500}$/);
  });

  test('the API server is told to call for every prefix that Berth would correct', () => {
    const edit = fc.tuple(fc.nat(14), fc.nat(1), fc.constantFrom('', 'x', '.', 'e'));
    fc.assert(
      fc.property(fc.array(edit, { maxLength: 2 }), (edits) => {
        const prefix = edits.reduce(
          (text, [at, dropped, added]) => text.slice(0, at) + added + text.slice(at + dropped),
          'berth.scheduler',
        );
        fc.pre(withPrefixCorrected(`${prefix}/pair`, keysOf(PLUGINS)) !== undefined);
        expect(`${prefix}/pair`).toMatch(new RegExp(NEAR_PREFIX));
      }),
      { numRuns: 1000 },
    );
  });
});
