import { expect } from '@jest/globals';
import type { RawLease } from '../../src/api/manifest.js';
import {
  BERTH_NAMESPACE,
  containerOf,
  isServing,
  pidIn,
  pod,
  scenario,
  until,
  type LivePod,
  type Scenario,
} from './support/harness.js';
import { expectFailed, startPair } from './support/pairs.js';

const SCHEDULER_LEASE = 'berth-scheduler';
const RECONCILER_LEASE = 'berth-controller';

const replicas = (s: Scenario) => s.pods({ 'app.kubernetes.io/name': 'berth' }, BERTH_NAMESPACE);
const bothReady = (s: Scenario) => until('two replicas are Ready', () => replicas(s).filter(isServing).length === 2);

function holderOf(s: Scenario, lease: string): Promise<LivePod> {
  return until(`a replica holds the Lease ${lease}`, async () => {
    const identity = (await s.get<RawLease>('Lease', lease, BERTH_NAMESPACE))?.spec?.holderIdentity;
    return replicas(s).find(({ metadata }) => identity?.startsWith(`${metadata.name}_`));
  });
}

scenario.alone('when the leaders are deleted, new pairs start and old ones still end', async (s) => {
  const server = await startPair(s, { name: 'old' });
  const leaders = await Promise.all([SCHEDULER_LEASE, RECONCILER_LEASE].map((lease) => holderOf(s, lease)));
  for (const name of new Set(leaders.map(({ metadata }) => metadata.name))) {
    await s.delete('Pod', name, BERTH_NAMESPACE);
    await until(`${name} is gone`, () => replicas(s).every(({ metadata }) => metadata.name !== name));
    await bothReady(s);
  }
  await startPair(s, { name: 'new' });
  await s.exit(server, 1);
  await expectFailed(s, 'old', 'ServerFailed');
});

scenario.alone(
  'when the Berth of the leading kube-scheduler hangs, the other replica places pods within 30 s',
  async (s) => {
    await bothReady(s);
    const leader = await holderOf(s, SCHEDULER_LEASE);
    const hung = pidIn(leader, 'berth');
    process.kill(hung, 'SIGSTOP');
    const stoppedAt = performance.now();
    await s.create(pod('waiter'));
    await until('the pod is placed', () => s.pod('waiter')?.spec.nodeName);
    const seconds = (performance.now() - stoppedAt) / 1000;

    process.stderr.write(`Placement stopped for ${seconds.toFixed(1)} s\n`);
    expect((await holderOf(s, SCHEDULER_LEASE)).metadata.name).not.toBe(leader.metadata.name);
    expect(seconds).toBeLessThan(30);
    // The other replica may have won by luck. It is sure to win only if its rival is kept down.
    const now = () => replicas(s).find(({ metadata }) => metadata.uid === leader.metadata.uid);
    const isKeptDown = () => containerOf(now(), 'kube-scheduler')?.state?.waiting?.reason === 'CrashLoopBackOff';
    await until("the hung Berth's kube-scheduler is kept down", isKeptDown);
    process.stderr.write(`Kept down after ${((performance.now() - stoppedAt) / 1000).toFixed(1)} s\n`);
    await until('the hung Berth has been restarted', () => isServing(now()) && pidIn(now(), 'berth') !== hung, 60_000);
  },
);
