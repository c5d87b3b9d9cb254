// The GPU queue as several teams use it. The blocks share one control plane.
import { describe, expect, test } from '@jest/globals';
import { timestamp } from '../../src/api/text.js';
import {
  claiming,
  claimTemplate,
  deviceClass,
  gangJob,
  HAS_DRA,
  member,
  resourceClaim,
  resourceSlice,
} from '../support/gangs.js';
import {
  berth,
  conditionOf,
  deployment,
  disruptionBudget,
  hasEnded,
  job,
  nodes,
  pod,
  priorityClass,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';
import { observeSlots } from '../support/slots.js';

const flags = HAS_DRA ? ['--feature-gates=DRAExtendedResource=true'] : [];
const c = useCluster({
  config: { gpu: { order: 'fair', reserveAfter: '2s' } },
  apiServerFlags: flags,
  scheduler: { flags },
});

const GPU = { gpus: 1 };
const URGENT = { priorityClassName: 'urgent' };
const range = (count) => Array.from({ length: count }, (_, index) => index);
const inside = (namespace, manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } });

const bound = (name) => until(`${name} is bound`, () => c.nodeOf(name), 15_000);
const says = (name, text) => until(`${name} says "${text}"`, () => c.whyPending(name).includes(text), 10_000);
const holding = (pods) => pods.filter((each) => each.spec.nodeName && !hasEnded(each));
const running = (app) => holding(c.pods({ app })).filter(({ metadata }) => !metadata.deletionTimestamp);
const placed = (app, count) => until(`${count} of ${app} are bound`, () => running(app).length === count, 15_000);
const refused = (app, count) =>
  until(
    `${count} of ${app} wait`,
    () => c.pods({ app }).filter((each) => conditionOf(each, 'PodScheduled')?.status === 'False').length === count,
  );
const reserved = (app) =>
  until(`${app} has a reservation`, () =>
    c.pods({ app }).some((each) => conditionOf(each, 'berth.scheduler/reserved')?.status === 'True'),
  );
const status = async () => JSON.parse((await c.cli('status', '-A', '-o', 'json')).stdout);

async function start(name, options = GPU) {
  await c.create(pod(name, options));
  return bound(name);
}

async function finish(name, exitCode = 0) {
  await until(`${name} runs`, () => c.pod(name).status.phase === 'Running');
  await c.kubelet.finish(name, exitCode);
}

describe('a gang', () => {
  test('starts whole, and holds up nobody while it is short of pods or too large', async () => {
    await c.addNodes(nodes('gpu', 4, GPU));
    const order = observeSlots(c);
    await c.createAll([pod('lonely', member('pair', 2)), gangJob('huge', 5)]);
    await says('lonely', 'waiting for gang pair to have the 2 pods');
    await refused('huge', 5);
    expect(c.whyPending(c.pods({ app: 'huge' })[0].metadata.name)).toContain('too few or too small');

    // Placed one pod at a time, each of these would get two nodes and wait for ever.
    await c.createAll([gangJob('a', 3), gangJob('b', 3)]);
    await until('one gang is bound', () => order.length === 3);
    const [first, second] = order[0].metadata.labels.app === 'a' ? ['a', 'b'] : ['b', 'a'];
    await refused(second, 3);
    const { gangs, queue } = await status();
    expect(Object.fromEntries(gangs.map(({ name, state }) => [name, state]))).toEqual({
      pair: 'short',
      huge: 'too-large',
      [first]: 'running',
      [second]: 'waiting',
    });
    expect(queue.filter(({ name }) => name.startsWith(`${second}-`))).toHaveLength(1);
    expect(await c.berth.metric('berth_gangs', { state: 'short' })).toBe(1);

    for (const { metadata } of running(first)) await finish(metadata.name);
    await placed(second, 3);
    expect(order.map(({ metadata }) => metadata.labels.app).join('')).toBe(first.repeat(3) + second.repeat(3));
  });

  test('of a launcher and workers starts in one zone', async () => {
    const zone = (name) => ({ gpus: 1, labels: { 'topology.kubernetes.io/zone': name } });
    await c.addNodes(nodes('east', 1, zone('east')), nodes('west', 2, zone('west')));
    const together = {
      labels: berth({ colocate: 'mpi' }),
      annotations: berth({ 'colocate-topology-key': 'topology.kubernetes.io/zone' }),
    };
    await start('holder', { ...GPU, on: 'west-1' });
    await c.create(job('launcher', member('mpi', 3, { ...together, gpus: undefined })));
    await c.create(job('workers', member('mpi', 3, together), { parallelism: 2, completions: 2 }));
    await Promise.all([refused('launcher', 1), refused('workers', 2)]);
    await finish('holder');
    await Promise.all([placed('launcher', 1), placed('workers', 2)]);
    for (const { spec } of c.pods(berth({ gang: 'mpi' }))) expect(spec.nodeName).toMatch(/^west/);
  });

  test('keeps its place for a replacement, and its pods beyond the size queue singly', async () => {
    await c.addNodes(nodes('gpu', 3, { gpus: 8 }));
    await c.create(gangJob('train', 2, {}, { completions: 4, parallelism: 4 }));
    await placed('train', 3);
    await c.delete('Job', 'train', { propagationPolicy: 'Background' });
    await until('its pods are gone', () => c.pods().length === 0);

    await c.createAll(range(3).map((n) => pod(`old-${n}`, member('old', 3))));
    for (const n of range(3)) await bound(`old-${n}`);
    await c.create(pod('other', GPU));
    await says('other', 'a free GPU slot');
    await c.create(pod('replacement', member('old', 3)));
    await says('replacement', 'GPU slot');
    await finish('old-1', 1);
    expect(await bound('replacement')).toBe(c.nodeOf('old-1'));
    expect(c.nodeOf('other')).toBeUndefined();
  });

  test('that is partly bound keeps the rest of its room through a kill -9', async () => {
    await c.addNodes(nodes('gpu', 3, GPU));
    await c.create(priorityClass('polite', 1000, { preemptionPolicy: 'Never' }));
    // As if Berth had died after the second Binding.
    await Promise.all([c.berth.kill(), c.scheduler.kill()]);
    await c.createAll(range(3).map((n) => pod(`m-${n}`, member('cut', 3))));
    for (const n of range(2)) {
      const binding = { metadata: { name: `m-${n}` }, target: { name: `gpu-${n + 1}` } };
      await c.api.create(`/api/v1/namespaces/${c.namespace}/pods/m-${n}/binding`, binding);
    }
    await c.create(pod('rival', { ...GPU, spec: { priorityClassName: 'polite' } }));
    await c.berth.start();
    await c.scheduler.start();
    await bound('m-2');
    expect(c.nodeOf('rival')).toBeUndefined();
  });

  test('starts whole and within its cap through two replicas and a kill -9', async () => {
    await c.addNodes(nodes('gpu', 7, GPU));
    const second = await c.addBerth();
    await c.addScheduler(second);
    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max-slots': '4' }) } });
    const order = observeSlots(c, (holders) => expect(holders.length).toBeLessThanOrEqual(4));
    for (const n of range(4)) {
      await c.create(gangJob(`gang-${n}`, 3));
      await (n === 0 ? placed : refused)(`gang-${n}`, 3);
    }
    for (const round of range(4)) {
      await until('another gang is bound', () => order.length >= 3 * (round + 1), 60_000);
      const members = order.slice(3 * round);
      expect(members.map(({ metadata }) => metadata.labels.app)).toEqual(Array(3).fill(members[0].metadata.labels.app));
      for (const { metadata } of members) await finish(metadata.name);
      if (round === 1) await c.berth.restart();
    }
    expect(await second.metric('berth_hook_requests_total', { hook: 'filter' })).toBeGreaterThan(0);
  });
});

describe('preemption', () => {
  test('takes all that a gang needs or nothing, by the budgets of all victims', async () => {
    await c.addNodes(nodes('gpu', 3, { gpus: 8 }));
    await c.create(priorityClass('urgent', 1000));
    await c.create(deployment('serve', GPU, { replicas: 3 }));
    await c.create(disruptionBudget('serve', { app: 'serve' }, { maxUnavailable: 1 }));
    await until(
      'one may go',
      async () => (await c.get('PodDisruptionBudget', 'serve')).status.disruptionsAllowed === 1,
    );
    const servers = running('serve').map(({ metadata }) => metadata.name);
    const left = () => running('serve').filter(({ metadata }) => servers.includes(metadata.name)).length;

    await c.create(gangJob('train', 2, { spec: URGENT }));
    await until('the budget is named', async () =>
      (await c.events()).some(({ message }) => message.includes('2 pods must go together')),
    );
    expect(left()).toBe(3);
    await c.patch('PodDisruptionBudget', 'serve', { spec: { maxUnavailable: 2 } });
    await until('the gang is bound', () => running('train').length === 2, 60_000);
    expect(left()).toBe(1);
  });

  test('takes for a group the two jobs that lose the least work', async () => {
    await c.addNodes(nodes('gpu', 3, { gpus: 8, labels: { rack: 'a' } }));
    await c.create(priorityClass('urgent', 1000));
    await start('old');
    const boundAt = Date.parse(conditionOf(c.pod('old'), 'PodScheduled').lastTransitionTime);
    await until('it has run for longer than the others will have', () => Date.now() > boundAt + 2000);
    await Promise.all([start('young-1'), start('young-2')]);
    const annotations = berth({ 'colocate-topology-key': 'rack', 'colocate-size': '2' });
    const options = { ...GPU, labels: { app: 'group', ...berth({ colocate: 'g' }) }, annotations, spec: URGENT };
    await c.createAll([pod('a', options), pod('b', options)]);
    await placed('group', 2);
    expect(
      c
        .pods()
        .map(({ metadata }) => metadata.name)
        .sort(),
    ).toEqual(['a', 'b', 'old']);
  });

  test.each([
    ['Berth', 8],
    ['kube-scheduler', 1],
  ])('ends a victim gang whole where %s would preempt, and names no other namespace', async (_, gpus) => {
    await c.addNodes(nodes('gpu', 2, { gpus }));
    await c.create(priorityClass('urgent', 1000));
    await c.createAll(range(2).map((n) => pod(`low-${n}`, member('low', 2))));
    await until('the gang runs', () => c.pods().filter(({ status }) => status.phase === 'Running').length === 2);
    const other = await c.addNamespace();
    await c.create(inside(other, pod('secret', { ...GPU, spec: URGENT })));
    await until('the urgent job is bound', () => holding(c.pods({}, other)).length === 1);
    await until('both victims are gone', () => c.pods().length === 0);
    const told = await until('both are told why', async () => {
      // kube-scheduler may also preempt the last victim while it terminates. Its own Event always names the preemptor.
      const events = (await c.events()).filter(({ reason }) => reason !== 'Preempted');
      const evictions = events.filter(({ message }) => message.includes('a job in another namespace'));
      return evictions.length === 2 && JSON.stringify(events);
    });
    expect(told).not.toContain('secret');
  });
});

describe('a reservation', () => {
  test('keeps freed slots for a gang through a kill -9, and lets in only what ends in time', async () => {
    await c.addNodes(nodes('gpu', 2, GPU), { name: 'other', gpus: 1, labels: { pool: 'other' } });
    const timed = (seconds, spec) => ({
      ...GPU,
      spec: { activeDeadlineSeconds: seconds, terminationGracePeriodSeconds: 30, ...spec },
    });
    await c.create(deployment('endless', { ...GPU, on: 'other' }));
    await placed('endless', 1);
    await Promise.all([start('short', timed(300)), start('long', timed(600))]);
    await c.create(gangJob('train', 2));
    await reserved('train');
    await c.berth.restart();

    await c.createAll([pod('open-ended', GPU), pod('too-long', timed(600))]);
    await finish('short');
    expect(await start('filler', timed(60))).toBe(c.nodeOf('short'));
    await finish('filler');
    await c.create(job('brief', GPU, { activeDeadlineSeconds: 60 }));
    await placed('brief', 1);
    const [{ metadata }] = running('brief');
    const { expectedEnd } = (await status()).holders.find(({ name }) => name === metadata.name);
    expect(Date.parse(expectedEnd) - Date.parse((await c.get('Job', 'brief')).status.startTime)).toBe(60_000);
    await finish(metadata.name);
    await until('the slot is kept', async () => (await c.berth.metric('berth_gpu_reserved_slots')) === 1);
    expect((await status()).reservations).toMatchObject([{ slots: 2, keptSlots: 1, due: expect.any(String) }]);
    expect((await c.cli('explain', 'too-long')).stdout).toContain('reserved for a job that has waited longer');

    await finish('long');
    await placed('train', 2);
    expect([c.nodeOf('open-ended'), c.nodeOf('too-long')]).toEqual([undefined, undefined]);
  });

  test('keeps CPU from small pods, for a gang that has no GPU', async () => {
    await c.addNodes(nodes('cpu', 2));
    await Promise.all(['cpu-1', 'cpu-2'].map((on) => start(on, { on, cpu: 4 })));
    await c.create(gangJob('solve', 2, { gpus: undefined, cpu: 8 }));
    await reserved('solve');
    await finish('cpu-1');
    await c.create(pod('small', { cpu: 1 }));
    await says('small', 'not reserved');
    await finish('cpu-2');
    await placed('solve', 2);
    expect(c.nodeOf('small')).toBeUndefined();
  });

  test('waits for the node that one job fills, and leaves idle GPUs elsewhere in use', async () => {
    await c.addNodes(nodes('gpu', 2, { gpus: 8, labels: berth({ 'gpu-slots': 'auto' }) }));
    await start('small', { ...GPU, on: 'gpu-1' });
    await start('whole', { gpus: 8 });
    await c.create(job('large', { gpus: 8 }));
    await reserved('large');
    expect(await start('passing')).toBe('gpu-1');
    await finish('whole');
    await placed('large', 1);
  });

  test('allows no backfill while its start is unknown, and is given up if nothing ends', async () => {
    await c.addNodes(nodes('gpu', 2, GPU));
    await start('stuck');
    await c.create(gangJob('train', 2));
    await reserved('train');
    await c.create(pod('brief', { ...GPU, spec: { activeDeadlineSeconds: 1, terminationGracePeriodSeconds: 1 } }));
    await says('brief', 'not reserved');
    await bound('brief');
    await until('the gang says so', () =>
      c.pods({ app: 'train' }).some((each) => conditionOf(each, 'berth.scheduler/reserved')?.reason === 'GivenUp'),
    );
  });
});

test('a job takes the smallest node that fits it', async () => {
  await c.addNodes({ name: 'large', gpus: 8 }, { name: 'medium', gpus: 4 }, { name: 'small', gpus: 1 });
  expect([await start('two', { gpus: 2 }), await start('one'), await start('eight', { gpus: 8 })]).toEqual([
    'medium',
    'small',
    'large',
  ]);
});

describe('namespaces', () => {
  const sweep = (namespace, count, options) =>
    c.create(inside(namespace, job('sweep', { ...GPU, ...options }, { parallelism: count, completions: count })));
  const held = (namespace) => holding(c.pods({}, namespace));

  test('borrow idle slots, and then share them by weight', async () => {
    await c.addNodes(nodes('gpu', 4, GPU));
    const heavy = await c.addNamespace(berth({ 'gpu-weight': '3' }));
    await sweep(c.namespace, 12);
    await placed('sweep', 4);
    await sweep(heavy, 6);
    await until('all wait', () => c.pods({}, heavy).length === 6);
    await until('three are lent', async () => (await c.berth.metric('berth_gpu_lent_slots')) === 3);
    for (const { metadata } of held(c.namespace)) await finish(metadata.name);
    await until('they hold 3 and 1', () => held(heavy).length === 3 && held(c.namespace).length === 1);
    expect((await status()).shares).toContainEqual(expect.objectContaining({ namespace: heavy, share: 3, held: 3 }));
  });

  test('take turns on a single slot', async () => {
    const other = await c.addNamespace();
    const order = observeSlots(c);
    for (const namespace of [c.namespace, other]) await sweep(namespace, 3, { seconds: 0.1 });
    await until('all wait', () => c.pods().length + c.pods({}, other).length === 6);
    await c.addNodes({ name: 'gpu', gpus: 1 });
    await until('all have started', () => order.length === 6);
    for (const n of range(5)) expect(order[n + 1].metadata.namespace).not.toBe(order[n].metadata.namespace);
  });

  test('take turns although Berth is killed after each job, and its pod is deleted', async () => {
    await c.addNodes({ name: 'gpu', gpus: 1 });
    const other = await c.addNamespace();
    const order = observeSlots(c);
    await start('a-0');
    await c.createAll([pod('a-1', GPU), pod('a-2', GPU)]);
    await c.create(inside(other, pod('b-0', GPU)));
    await until('the turn is on record', async () => {
      const lease = await c.get('Lease', 'berth-turns', 'berth-system');
      return JSON.stringify(lease).includes(c.pod('a-0').metadata.uid);
    });
    await c.berth.kill();
    await c.delete('Pod', 'a-0', { gracePeriodSeconds: 0 });
    await c.berth.start();
    await until('the next has started', () => order.length === 2);
    expect(order[1].metadata.name).toBe('b-0');
  });

  test('stay within their caps in a burst through two replicas and a kill -9, and block nobody', async () => {
    await c.addNodes(nodes('gpu', 6, GPU));
    await c.addScheduler(await c.addBerth());
    const capped = await c.addNamespace(berth({ 'gpu-max-slots': '2' }));
    const order = observeSlots(c, (holders) =>
      expect(holders.filter(({ metadata }) => metadata.namespace === capped).length).toBeLessThanOrEqual(2),
    );
    await sweep(capped, 12, { seconds: 0.2 });
    await until('some have started', () => order.length >= 4);
    await c.berth.restart();
    await start('free');
    await until('all have started', () => order.length === 13, 60_000);
  });

  test('get back the place under their cap of a pod that is stuck on a lost node', async () => {
    await c.addNodes(nodes('gpu', 2, GPU));
    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max-slots': '1' }) } });
    await start('stuck', { ...GPU, on: 'gpu-1' });
    await until('it runs', () => c.pod('stuck').status.phase === 'Running');
    await c.kubelet.setNodeReady('gpu-1', false);
    await c.delete('Pod', 'stuck', { gracePeriodSeconds: 1 });
    expect(await start('next')).toBe('gpu-2');
    expect(c.pod('stuck').metadata.deletionTimestamp).toBeDefined();
  });

  test('cannot preempt their way past a cap, and are warned of a bad label', async () => {
    await c.addNodes(nodes('gpu', 2, { gpus: 8 }));
    await c.create(priorityClass('urgent', 1000));
    const other = await c.addNamespace(berth({ 'gpu-weight': 'high' }));
    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max-slots': '1' }) } });
    await c.create(inside(other, pod('theirs', GPU)));
    await start('first', { ...GPU, spec: URGENT });
    await c.create(pod('second', { ...GPU, spec: URGENT }));
    await says('second', 'gpu-max-slots of 1');
    await throughout('theirs runs', () => held(other).some(({ metadata }) => !metadata.deletionTimestamp), 1000);
    expect(await c.berth.metric('berth_gpu_queue_capped')).toBe(1);
    expect((await c.cli('explain', 'second')).stdout).toContain('holds 1 GPU slot, and may hold 1');
    const { message } = await until('the namespace is warned', async () => (await c.events(other, 'default'))[0]);
    expect(message).toContain(`gpu-weight of namespace ${other} is "high"`);
  });

  test('are told of a mistyped key on a namespace or a node, in an Event and in status', async () => {
    await c.addNodes({ name: 'typo', gpus: 8, labels: { 'berth.schedular/gpu-slots': '2' } });
    const metadata = { labels: berth({ 'gpu-max-slot': '1' }), annotations: berth({ 'gpu-weight': '2' }) };
    await c.patch('Namespace', c.namespace, { metadata });
    const told = async () => [...(await c.events('typo', 'default')), ...(await c.events(c.namespace, 'default'))];
    await until('all three have an Event', async () => (await told()).length === 3);
    const expected = [
      /label berth.schedular\/gpu-slots has no effect; write berth.scheduler\/gpu-slots/,
      /label berth.scheduler\/gpu-max-slot of namespace .*; write berth.scheduler\/gpu-max-slots/,
      /annotation berth.scheduler\/gpu-weight of namespace .*; write the label/,
    ].map((words) => expect.stringMatching(words));
    expect((await told()).map(({ message }) => message)).toEqual(expected);
    expect(JSON.parse((await c.cli('status', '-o', 'json')).stdout).notes).toEqual(expected);
  });

  test('see no free slot on a node whose GPUs are all taken', async () => {
    await c.addNodes({ name: 'big', gpus: 8, labels: berth({ 'gpu-slots': 'auto' }) });
    const free = () => c.berth.metric('berth_gpu_slots', { state: 'free' });
    await start('six', { gpus: 6 });
    await until('two are free', async () => (await free()) === 2);
    await start('two', { gpus: 2 });
    await until('none is free', async () => (await free()) === 0);
    expect((await c.cli('status')).stdout).toMatch(/^big +8 +0 +8 +0 /m);
  });
});

if (HAS_DRA) describe('GPUs that DRA serves', describeDra);

function describeDra() {
  const BY_TEMPLATE = { resourceClaimTemplateName: 'one' };

  async function publish() {
    await c.addNodes({ name: 'g' });
    const served = deviceClass(undefined, { extendedResourceName: 'example.com/gpu' });
    await c.createAll([served, resourceSlice('g', 4), claimTemplate('one')]);
  }

  test('go to one job at a time, in order, however it asks', async () => {
    await publish();
    const order = observeSlots(c);
    await c.create(resourceClaim('own'));
    await start('a', claiming(BY_TEMPLATE));
    const waiters = {
      b: claiming({ resourceClaimName: 'own' }),
      c: { container: { resources: { limits: { 'example.com/gpu': 1 } } } },
      d: claiming(BY_TEMPLATE),
    };
    for (const [name, options] of Object.entries(waiters)) {
      await c.create(pod(name, options));
      await says(name, 'a free GPU slot');
    }
    for (const name of 'abc') await finish(name);
    await bound('d');
    expect(order.map(({ metadata }) => metadata.name).join('')).toBe('abcd');
  });

  test('are foreseen by check, and explained to a tenant with its share and its cap', async () => {
    await publish();
    await c.grant('alice', 'view');
    await c.patch('Node', 'g', { metadata: { labels: berth({ 'gpu-slots': '2' }) } });
    await start('holder', claiming(BY_TEMPLATE, { activeDeadlineSeconds: 600 }));
    const { startTime } = await until(
      'the holder runs',
      () => c.pod('holder').status.startTime && c.pod('holder').status,
    );
    const place = { position: 1, estimatedStart: timestamp(Date.parse(startTime) + 600_000) };
    const gang = (name, size) => gangJob(name, size, { gpus: undefined, ...claiming(BY_TEMPLATE) });
    const ask = async (user, ...args) => JSON.parse((await c.cliAs(user, ...args, '-o', 'json')).stdout);
    const file = c.plane.workspace.write('gangs.json', {
      apiVersion: 'v1',
      kind: 'List',
      items: [gang('two', 2), gang('three', 3)],
    });
    expect((await ask('admin', 'check', '-f', file)).outcomes).toMatchObject([
      { name: 'two', pods: 2, outcome: 'waits', ...place },
      { name: 'three', pods: 3, outcome: 'never' },
    ]);

    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-weight': '3' }) } });
    await c.create(gang('two', 2));
    await refused('two', 2);
    const told = (code) =>
      until(`the tenant is told of its ${code}`, async () => {
        const { summaries } = await ask('alice', 'explain', 'job/two');
        return summaries[0].first.causes.some((cause) => cause.code === code) && summaries;
      });
    const [{ pods, first }] = await told('share');
    expect({ pods: pods.length, ...first }).toMatchObject({ pods: 2, ...place });
    expect(first.causes.find(({ code }) => code === 'share').message).toBe(
      'Its namespace holds 1 GPU, and its weight of 3 gives it a share of 2',
    );
    await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max-slots': '1' }) } });
    await told('capped');
  });

  test('are preempted for, and are not kept for a claim that cannot be served', async () => {
    await publish();
    const selectors = [{ cel: { expression: 'device.driver == "none.example.com"' } }];
    await c.createAll([
      priorityClass('urgent', 1000),
      claimTemplate('many', { count: 5 }),
      claimTemplate('odd', { selectors }),
    ]);
    await start('low', claiming(BY_TEMPLATE));
    await c.create(pod('a-missing', claiming({ resourceClaimName: 'missing' })));
    await c.create(pod('b-many', claiming({ resourceClaimTemplateName: 'many' })));
    await c.create(pod('c-odd', claiming({ resourceClaimTemplateName: 'odd' })));
    await c.create(pod('next', claiming(BY_TEMPLATE)));
    await says('next', 'a free GPU slot');
    await start('urgent', claiming(BY_TEMPLATE, URGENT));
    expect(c.pod('low')).toBeUndefined();
    await finish('urgent');
    await bound('next');
  });

  test('are ordinary devices when gpu.deviceClasses is empty', async () => {
    await Promise.all([publish(), c.configure({ gpu: { deviceClasses: [] } })]);
    expect([await start('a', claiming(BY_TEMPLATE)), await start('b', claiming(BY_TEMPLATE))]).toEqual(['g', 'g']);
  });
}
