// Each released format of the records, written by the release itself. It is built from the git history.
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import {
  berth,
  deployment,
  hasEnded,
  isServing,
  job,
  nodes,
  pod,
  podTemplate,
  priorityClass,
  until,
  useCluster,
} from '../support/harness.js';
import { pairsIn, SLOW } from '../support/pairs.js';
import { observeSlots } from '../support/slots.js';
import { output, ROOT } from '../support/tools.js';

const RELEASES = {
  'the first release': '8b9f6ba0b3fadb58f9c09b1866252ff37d2309bf',
  'the latest release': 'dad9bccf8d90b72f0f880cfb1184faa213ada3b7',
};

const c = useCluster({ berth: false });
const pairs = pairsIn(c);

describe.each(Object.entries(RELEASES))('from %s', (_, commit) => {
  const folder = mkdtempSync(join(tmpdir(), 'berth-release-'));

  beforeAll(async () => {
    const archive = join(folder, 'source.tar');
    await output('git', ['-C', ROOT, 'archive', '--output', archive, commit]);
    await output('tar', ['-xf', archive, '-C', folder]);
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    await output(join(ROOT, 'node_modules/.bin/tsc'), ['--noCheck', '-p', folder], { timeoutMs: 120_000 });
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  async function replica(options = {}) {
    const extender = await c.addBerth(options);
    const scheduler = await c.addScheduler(extender);
    return { extender, kill: () => Promise.all([extender.kill(), scheduler.kill()]) };
  }
  const released = () => replica({ main: join(folder, 'dist/cli/main.js') });

  test('jobs, pairs and tasks that are under way go on', async () => {
    await c.addNodes({ name: 'gpu', gpus: 8 }, { name: 'linux' }, { name: 'windows', os: 'windows' });
    const old = await released();
    await c.createAll([podTemplate('server', { os: 'windows' }), podTemplate('slow', SLOW)]);
    await c.create(pod('holder', { gpus: 1 }));
    await until('the holder runs', () => isServing(c.pod('holder')));
    await c.create(pod('waiter', { gpus: 1 }));
    await pairs.says('waiter', 'a free GPU slot');
    const [server, slowServer] = await Promise.all([pairs.run('running'), pairs.hold('held')]);
    const heldOn = pairs.heldOn('held');
    await c.create(deployment('api', { annotations: berth({ 'run-once': 'command: [sh, -c, sleep 0]' }) }));
    await until('the task has run', () => c.pods({ app: 'api' }).some(isServing));
    await c.plane.admin.delete({ kind: 'Job', namespace: c.namespace });
    await old.kill();

    const { extender } = await replica();
    const status = JSON.parse((await c.cli('status', '-o', 'json')).stdout);
    expect(status).toMatchObject({
      gpuNodes: [{ holders: [{ name: 'holder' }] }],
      queue: [{ name: 'waiter' }],
      pairs: [
        { client: 'held', server: slowServer, state: 'starting' },
        { client: 'running', server, state: 'running' },
      ],
      tasks: [{ state: 'succeeded' }],
    });
    expect(await extender.metric('berth_gpu_damaged_claims')).toBe(0);

    await c.patch('Deployment', 'api', { spec: { replicas: 2 } });
    await until('a second replica serves', () => c.pods({ app: 'api' }).filter(isServing).length === 2);
    expect(await c.list('Job')).toEqual([]);
    await c.kubelet.setReady(slowServer, true);
    expect([await pairs.running('held'), c.nodeOf('held')]).toEqual([slowServer, heldOn]);
    await c.kubelet.finish(server, 1);
    await until('the client ends with its server', () => hasEnded(c.pod('running')));
    expect(c.nodeOf('waiter')).toBeUndefined();
    await c.kubelet.finish('holder');
    await until('the waiter is bound', () => c.nodeOf('waiter'));
  });

  test('a job for which a holder was evicted gets that slot, and no second victim', async () => {
    await c.addNodes(nodes('gpu', 2, { gpus: 8 }));
    await c.createAll([priorityClass('high', 100), priorityClass('patient', 200, { preemptionPolicy: 'Never' })]);
    const old = await released();
    await c.createAll(['a', 'b'].map((name) => pod(name, { gpus: 1, stopAfter: 25 })));
    await until('both run', () => c.pods().filter(isServing).length === 2);
    await c.create(pod('urgent', { gpus: 1, spec: { priorityClassName: 'high' } }));
    const victim = await until('one is evicted', () => c.pods().find(({ metadata }) => metadata.deletionTimestamp));
    await old.kill();
    await replica();
    await c.create(pod('patient', { gpus: 1, spec: { priorityClassName: 'patient' } }));
    await pairs.says('patient', 'a free GPU slot');
    await c.delete('Pod', victim.metadata.name, { gracePeriodSeconds: 0 });
    expect(await until('it is bound', () => c.nodeOf('urgent'))).toBe(victim.spec.nodeName);
    expect(c.pods().filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
  });

  test('an old and a new replica that both take calls never share a slot', async () => {
    await c.addNodes(nodes('gpu', 4, { gpus: 8 }));
    const order = observeSlots(c);
    const old = await released();
    await c.create(job('sweep', { gpus: 1, seconds: 0.2 }, { parallelism: 20, completions: 100 }));
    await until('the old one has started some', () => order.length >= 8);
    const { extender } = await replica();
    await until('both have been at it', () => order.length >= 80, 90_000);
    for (const each of [old.extender, extender])
      expect(await each.metric('berth_hook_requests_total', { hook: 'bind', result: 'ok' })).toBeGreaterThan(0);
    await old.kill();
    await until('all have started', () => order.length === 100, 60_000);
  });
});
