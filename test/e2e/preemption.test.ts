// What preemption costs its victims, and whom it picks.
import { beforeEach, describe, expect, test } from '@jest/globals';
import {
  claiming,
  claimTemplate,
  deviceClass,
  DRIVER,
  gangJob,
  HAS_DRA,
  resourceClaim,
  resourceSlice,
} from '../support/gangs.js';
import {
  berth,
  deployment,
  disruptionBudget,
  hasEnded,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  until,
  useCluster,
} from '../support/harness.js';
import { record } from '../support/records.js';

const c = useCluster();
beforeEach(() => c.create(priorityClass('urgent', 1000)));

const URGENT = { priorityClassName: 'urgent' };
const TRACKING = 'batch.kubernetes.io/job-tracking';
const isRunning = (each) => each.status.phase === 'Running' && !each.metadata.deletionTimestamp;
const running = (app) => c.pods({ app }).filter(isRunning);
const runs = (app, count) => until(`${count} of ${app} run`, () => running(app).length === count && running(app));
const says = (name, text) => until(`${name} says "${text}"`, () => c.whyPending(name).includes(text));
const statusOf = async (name) => (await c.get('Job', name)).status;
const finishAll = (pods) => Promise.all(pods.map(({ metadata }) => c.kubelet.finish(metadata.name)));
const uids = (pods) => pods.map(({ metadata }) => metadata.uid);

async function start(name, options) {
  await c.create(pod(name, { labels: { app: name }, ...options }));
  return (await runs(name, 1))[0];
}

describe('a Job whose pods are preempted', () => {
  test('loses only those trials to a gang, and completes', async () => {
    await c.addNodes(nodes('gpu', 12, { gpus: 1 }));
    await c.create(job('sweep', { gpus: 1 }, { parallelism: 12, completions: 12 }));
    const trials = uids(await runs('sweep', 12));
    await c.create(gangJob('train', 8, { spec: URGENT }));
    const gang = await runs('train', 8);
    expect(uids(running('sweep')).filter((uid) => trials.includes(uid))).toHaveLength(4);
    await finishAll(gang);
    await finishAll(await runs('sweep', 12));
    await until('the sweep is complete', async () => (await statusOf('sweep')).succeeded === 12);
    expect((await statusOf('sweep')).failed).toBeUndefined();
  });

  const ignoring = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  test.each([
    ['a gang of 8', gangJob('low', 8), 8],
    // The Job controller would wait for minutes after eight failures, even ignored ones.
    ['a gang that ignores disruptions', gangJob('low', 8, {}, { podFailurePolicy: ignoring }), 8],
    ['one with no retry for each index', gangJob('low', 8, {}, { backoffLimitPerIndex: 0 }), 8],
  ])('runs again at once: %s', async (_, manifest, size) => {
    await c.addNodes(nodes('gpu', size, { gpus: 1 }));
    await c.create(manifest);
    await runs('low', size);
    await finishAll([await start('urgent', { gpus: 1, spec: URGENT })]);
    await runs('low', size);
    expect((await statusOf('low')).failed).toBeUndefined();
  });

  test('by kube-scheduler does not fail, and its other pod is still counted', async () => {
    await c.addNodes(nodes('cpu', 2));
    const options = { cpu: 6, spec: { restartPolicy: 'OnFailure' } };
    await c.create(job('low', options, { parallelism: 2, completions: 2, backoffLimit: 0 }));
    await runs('low', 2);
    const urgent = await start('urgent', { cpu: 6, spec: URGENT });
    expect(running('low').map(({ metadata }) => metadata.finalizers)).toEqual([[TRACKING]]);
    expect((await c.events()).map(({ reason }) => reason)).toContain('Preempted');
    await finishAll([urgent]);
    await finishAll(await runs('low', 2));
    await until('it is complete', async () => (await statusOf('low')).succeeded === 2);
  });

  test('fails if its own policy says so', async () => {
    await c.addNodes({ name: 'gpu', gpus: 8 });
    const rules = [{ action: 'FailJob', onPodConditions: [{ type: 'DisruptionTarget' }] }];
    await c.create(job('low', { gpus: 1 }, { podFailurePolicy: { rules } }));
    await runs('low', 1);
    await start('urgent', { gpus: 1, spec: URGENT });
    const failed = async () => (await statusOf('low')).conditions?.find(({ type }) => type === 'Failed');
    expect((await until('it has failed', failed)).reason).toBe('PodFailurePolicy');
  });

  test('counts a pod again that Berth was killed before evicting', async () => {
    await c.addNodes({ name: 'gpu', gpus: 8 });
    await c.create(job('low', { gpus: 1 }));
    const [{ metadata }] = await runs('low', 1);
    await c.berth.kill();
    const annotations = record('untracked', { at: Date.now() - 60_000 });
    await c.patch('Pod', metadata.name, { metadata: { finalizers: null, annotations } });
    await c.kubelet.finish(metadata.name);
    await c.berth.start();
    await until('its success counts', async () => (await statusOf('low')).succeeded === 1);
  });
});

describe('the victims', () => {
  test('are one pod for its slot and another for its CPU, and no third', async () => {
    await c.addNodes({ name: 'gpu', gpus: 8, cpu: 8 });
    await Promise.all([start('holder', { gpus: 1, cpu: 1 }), start('etl', { cpu: 6 }), start('small', { cpu: 1 })]);
    await start('urgent', { gpus: 1, cpu: 4, spec: URGENT });
    expect(['holder', 'etl', 'small'].map((app) => running(app).length)).toEqual([0, 0, 1]);
  });

  test('go without a pause where each waiter lacks a device, as under stock kube-scheduler', async () => {
    await c.addNodes(nodes('gpu', 14, { gpus: 1 }));
    await c.create(job('low', { gpus: 1 }, { parallelism: 14, completions: 14 }));
    await runs('low', 14);
    await c.create(job('high', { gpus: 1, spec: URGENT }, { parallelism: 12, completions: 12 }));
    await runs('high', 12);
    expect(running('low')).toHaveLength(2);
  });

  test('can be a whole gang without GPUs, which then runs again', async () => {
    await c.addNodes(nodes('cpu', 2));
    await c.create(gangJob('low', 2, { gpus: undefined, cpu: 6 }, { backoffLimit: 0 }));
    await runs('low', 2);
    const urgent = await start('urgent', { cpu: 4, spec: URGENT });
    await runs('low', 0);
    await finishAll([urgent]);
    await runs('low', 2);
  });

  test('include the client of a preempted server, whose Job then does not fail', async () => {
    await c.addNodes({ name: 'linux' }, { name: 'windows', os: 'windows', gpus: 1 });
    await c.create(podTemplate('server', { os: 'windows', gpus: 1 }));
    await c.create(job('client', { annotations: berth({ 'server-template': 'server' }) }, { backoffLimit: 0 }));
    const [first] = await runs('client', 1);
    await finishAll([await start('urgent', { os: 'windows', gpus: 1, spec: URGENT })]);
    await until('another client runs', () => uids(running('client')).some((uid) => uid !== first.metadata.uid));
    expect((await statusOf('client')).failed).toBeUndefined();
  });

  test('are those that their budget allows together', async () => {
    await c.addNodes(nodes('gpu', 5, { gpus: 1 }));
    await c.create(priorityClass('middle', 500));
    await c.createAll([
      deployment('serve', { gpus: 1 }, { replicas: 3 }),
      disruptionBudget('serve', { app: 'serve' }, { maxUnavailable: 1 }),
    ]);
    await c.create(deployment('dear', { gpus: 1, spec: { priorityClassName: 'middle' } }, { replicas: 2 }));
    const [servers] = await Promise.all([runs('serve', 3), runs('dear', 2)]);
    await until(
      'one may go',
      async () => (await c.get('PodDisruptionBudget', 'serve')).status.disruptionsAllowed === 1,
    );
    await c.create(gangJob('train', 3, { spec: URGENT }));
    await runs('train', 3);
    expect(uids(running('serve')).filter((uid) => uids(servers).includes(uid))).toHaveLength(2);
  });
});

if (HAS_DRA) describe('with DRA', describeDra);

function describeDra() {
  const selecting = (expression) => ({ selectors: [{ cel: { expression } }] });
  const from = (template, spec) => claiming({ resourceClaimTemplateName: template }, spec);

  function slice(node, count, type, memory) {
    const { spec, ...rest } = resourceSlice(node, count);
    const traits = { attributes: { type: { string: type } }, capacity: { memory: { value: memory } } };
    return { ...rest, spec: { ...spec, devices: spec.devices.map((device) => ({ ...device, ...traits })) } };
  }

  const ofType = (type) => `device.driver == '${DRIVER}' && device.attributes['${DRIVER}'].type == '${type}'`;
  test.each([
    ['a selector', selecting(`device.capacity['${DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0`), 'gpu'],
    ['a MIG profile', { deviceClassName: 'mig.nvidia.com' }, 'mig'],
    ['all devices', { allocationMode: 'All' }, 'gpu'],
  ])('a waiter that asks for %s evicts only where it can then run', async (_, request, type) => {
    await c.addNodes({ name: 'wrong' }, { name: 'right' });
    await c.createAll([
      priorityClass('middle', 500),
      deviceClass(),
      deviceClass('mig.nvidia.com', selecting(ofType('mig'))),
      slice('wrong', 2, 'gpu', '16Gi'),
      slice('right', 2, type, '80Gi'),
      claimTemplate('any'),
      claimTemplate('wanted', request),
    ]);
    // The cheapest victim is on the wrong node, where a pod that is no GPU job keeps one device.
    await Promise.all([
      start('cheap', { ...from('any'), on: 'wrong' }),
      start('monitor', {
        ...from('any', URGENT),
        on: 'wrong',
        labels: { app: 'monitor', ...berth({ 'gpu-job': 'false' }) },
      }),
      start('dear', { ...from('any', { priorityClassName: 'middle' }), on: 'right' }),
    ]);
    expect((await start('urgent', from('wanted', URGENT))).spec.nodeName).toBe('right');
    expect(running('cheap')).toHaveLength(1);
  });

  test('pods that share a claim are one job: in the slot, under the cap, and as victims', async () => {
    await c.addNodes({ name: 'g' });
    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max-slots': '1' }) } });
    await c.createAll([deviceClass(), resourceSlice('g', 2), claimTemplate('any'), resourceClaim('shared')]);
    const sharing = claiming({ resourceClaimName: 'shared' });
    const first = await start('first', sharing);
    await c.create(pod('other', from('any')));
    await says('other', 'gpu-max-slots of 1');
    await c.create(deployment('more', sharing, { replicas: 2 }));
    await runs('more', 2);
    await finishAll([first]);
    await until('the first has ended', () => hasEnded(c.pod('first')));
    expect(await c.berth.metric('berth_gpu_slots', { state: 'used' })).toBe(1);

    await start('urgent', from('any', URGENT));
    expect([running('more'), c.nodeOf('other')]).toEqual([[], undefined]);
  });

  test('a gang that shares the only device of a node starts', async () => {
    await c.addNodes(nodes('g', 2));
    await c.createAll([deviceClass(), resourceSlice('g-1', 1), resourceSlice('g-2', 1), resourceClaim('shared')]);
    await c.create(gangJob('both', 2, { gpus: undefined, ...claiming({ resourceClaimName: 'shared' }) }));
    const [a, b] = await runs('both', 2);
    expect(a.spec.nodeName).toBe(b.spec.nodeName);
  });
}
