import { expect, test } from '@jest/globals';
import type { Berth } from '../../src/sandbox/berth.js';
import { berth, isServing, nodes, pod, podTemplate, throughout, until, useCluster } from '../support/harness.js';

/** Berth's default, and kube-scheduler's. */
const LEASE_MS = 15_000;
/** kube-scheduler looks at its Lease at most every 2.2 s, so it can be that late twice: to see it, and to take it. */
const SLACK_MS = 12_000;

const c = useCluster({
  config: { election: { leaseDuration: '15s' } },
  scheduler: { leaderElect: true },
  nodes: [{ name: 'gpu', gpus: 8 }, ...nodes('cpu', 2)],
});

const leads = async (replica: Berth): Promise<boolean> => (await replica.metric('berth_leader')) === 1;

/** Starts the second pod once the first holds both Leases and has placed a GPU job. */
async function addStandby(): Promise<Berth> {
  await c.create(pod('holder', { gpus: 1 }));
  await until('the first pod does both kinds of work', async () => c.nodeOf('holder') && (await leads(c.berth)));
  const standby = await c.addBerth();
  await c.addScheduler(standby, { leaderElect: true });
  expect(await leads(standby)).toBe(false);
  return standby;
}

/** A reconciler must create the server, and placement must bind both pods. */
async function startPair(): Promise<void> {
  await c.create(podTemplate('solver'));
  await c.create(pod('client', { annotations: berth({ 'server-template': 'solver' }) }));
  await until('the pair runs', () => isServing(c.pod('client')), 60_000);
}

test('when the leading pod dies, the other takes over both kinds of work and honours its claims', async () => {
  const standby = await addStandby();
  await Promise.all([c.berth.kill(), c.scheduler.kill()]);
  const died = performance.now();
  await c.create(pod('waiter', { gpus: 1 }));
  await startPair();
  expect(performance.now() - died).toBeLessThan(LEASE_MS + SLACK_MS);
  expect(await leads(standby)).toBe(true);

  await until('the waiter has been turned away', () => c.whyPending('waiter'));
  await throughout('the slot stays with its holder', () => !c.nodeOf('waiter'));
  await c.kubelet.finish('holder');
  await until('the waiter has the slot', () => c.nodeOf('waiter'));
});

test('a pod that is told to stop hands over before its Leases run out', async () => {
  const standby = await addStandby();
  const stopped = performance.now();
  await Promise.all([c.berth.stop(), c.scheduler.stop()]);
  await startPair();
  // Unreleased, a Lease that was renewed a third of its duration ago would still last this long.
  expect(performance.now() - stopped).toBeLessThan((LEASE_MS * 2) / 3);
  expect(await leads(standby)).toBe(true);
});

test('when Berth hangs, stopping its kube-scheduler in the middle of a call hands placement over at once', async () => {
  await addStandby();
  c.berth.pause();
  await c.create(pod('plain'));
  await throughout('nothing is placed', () => !c.nodeOf('plain'));
  // As the kubelet does when the liveness probe fails.
  const stopped = performance.now();
  await c.scheduler.stop();
  await until('the other pod places it', () => c.nodeOf('plain'));
  expect(performance.now() - stopped).toBeLessThan((LEASE_MS * 2) / 3);
});
