import { describe, expect, test } from '@jest/globals';
import type { RawWorkload } from '../../src/api/manifest.js';
import {
  conditionOf,
  deployment,
  isServing,
  job,
  nodes,
  pod,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';
import { containersOf, play, STORIES } from '../support/kubelet-stories.js';
import type { PodOptions } from '../support/manifests.js';

// Every other end-to-end test trusts the sandbox, so it is tested here without Berth.
const c = useCluster({ berth: false, stockScheduler: true, nodes: nodes('node', 2) });

const stock = (options: PodOptions = {}): PodOptions => ({
  ...options,
  spec: { schedulerName: 'default-scheduler', ...options.spec },
});
const phase = (name: string) => c.pod(name)?.status.phase;
const serving = (name: string) => until(`${name} is Ready`, () => isServing(c.pod(name)));

describe('the simulated kubelets', () => {
  test('start the pods of a Deployment, each with its own address', async () => {
    await c.create(deployment('web', stock(), { replicas: 5 }));
    await c.kubectl('rollout', 'status', 'deployment/web', '--timeout=30s');
    await until('five are Ready', () => c.pods({ app: 'web' }).filter(isServing).length === 5);
    expect(new Set(c.pods().map(({ status }) => status.podIP)).size).toBe(5);
  });

  test('end a pod as its command says, which its Job counts', async () => {
    await c.create(job('good', stock({ seconds: 0.2 })));
    await c.create(job('bad', stock({ seconds: 0.2, exitCode: 3 }), { backoffLimit: 0 }));
    await until('one succeeded', async () => (await c.get<RawWorkload>('Job', 'good'))?.status?.succeeded);
    await until('one failed', async () => (await c.get<RawWorkload>('Job', 'bad'))?.status?.failed);
    expect(c.pods({ app: 'bad' })[0]?.status.containerStatuses).toMatchObject([
      { state: { terminated: { exitCode: 3 } } },
    ]);
  });

  test("hold Ready back for a gate, and leave the gate's condition alone", async () => {
    await c.create(pod('gated', stock({ spec: { readinessGates: [{ conditionType: 'example.com/open' }] } })));
    await until('its containers are ready', () => conditionOf(c.pod('gated'), 'ContainersReady')?.status === 'True');
    expect(isServing(c.pod('gated'))).toBe(false);

    await c.patch('Pod', 'gated', { status: { conditions: [{ type: 'example.com/open', status: 'True' }] } }, 'status');
    await serving('gated');
    await c.kubelet.finish('gated');
    await until('it has succeeded', () => phase('gated') === 'Succeeded');
    expect(conditionOf(c.pod('gated'), 'example.com/open')?.status).toBe('True');
  });

  test('run a preStop sleep and set a terminal phase before a deleted pod goes', async () => {
    await c.create(pod('slow', stock({ stopAfter: 1 })));
    await serving('slow');
    const phases: unknown[] = [];
    c.onPod(({ status }) => phases.push(status.phase));
    const started = Date.now();
    await c.delete('Pod', 'slow');
    await until('it is gone', () => !c.pod('slow'));
    expect(Date.now() - started).toBeGreaterThanOrEqual(1000);
    expect([phases[0], phases.at(-1)]).toEqual(['Running', 'Failed']);
  });

  test('fail a running pod that is given a deadline', async () => {
    await c.create(pod('late', stock()));
    await serving('late');
    await c.patch('Pod', 'late', { spec: { activeDeadlineSeconds: 1 } });
    await until('it has failed', () => phase('late') === 'Failed');
    expect(c.pod('late')?.status.reason).toBe('DeadlineExceeded');
  });

  test('restart a container and change its readiness when told to', async () => {
    await c.create(pod('app', stock({ readyAfter: 600 })));
    await c.kubelet.setReady('app', true);
    await serving('app');
    await c.kubelet.restartContainer('app');
    await c.kubelet.setReady('app', false);
    await until('it is not Ready', () => !isServing(c.pod('app')));
    expect(c.pod('app')?.status.containerStatuses).toMatchObject([{ restartCount: 1, ready: false }]);
  });

  test('report what a real kubelet does, in the same order', async () => {
    await Promise.all(
      STORIES.map((story, index) =>
        play(story, `story-${index}`, c, (container, code) =>
          c.kubelet.exitContainer(`story-${index}`, container, code),
        ),
      ),
    );
  });

  test('hold back the phase and the restart that follow an exit when told to', async () => {
    await c.createAll([pod('ends', stock()), pod('restarts', stock({ spec: { restartPolicy: 'Always' } }))]);
    const both = (act: (name: string) => Promise<unknown>) => Promise.all(['ends', 'restarts'].map(act));
    const exited = (name: string) => containersOf(c.pod(name))[0]?.state.terminated?.exitCode === 4;
    await both((name) => c.kubelet.holdBack(name));
    await both((name) => c.kubelet.exitContainer(name, 'main', 4));
    await both((name) => until(`${name} shows the exit`, () => exited(name)));
    await both((name) => throughout('nothing follows', () => exited(name) && phase(name) === 'Running', 300));

    await both((name) => c.kubelet.release(name));
    await until('one has failed', () => phase('ends') === 'Failed');
    await until('one has restarted', () => containersOf(c.pod('restarts'))[0]?.restartCount === 1);
  });

  test('do nothing on a node that is not Ready, and bring back no pod that failed meanwhile', async () => {
    await c.kubelet.setNodeReady('node-1', false);
    await c.createAll(['waits', 'fails'].map((name) => pod(name, { spec: { nodeName: 'node-1' } })));
    await throughout('neither starts', () => c.pods().every(({ status }) => status.phase === 'Pending'), 300);
    await c.patch('Pod', 'fails', { status: { phase: 'Failed' } }, 'status');

    await c.kubelet.setNodeReady('node-1', true);
    await serving('waits');
    expect(phase('fails')).toBe('Failed');
  });

  test('write what happened while the API server was down', async () => {
    await c.create(pod('short', stock({ seconds: 1 })));
    await serving('short');
    await c.plane.apiServer.restart();
    await until('it has succeeded', () => phase('short') === 'Succeeded');
  });
});

describe('the control plane', () => {
  test('gives a plain user no rights but those granted', async () => {
    const asAlice = (...args: string[]) => c.kubectl('--kubeconfig', c.kubeconfig('alice'), ...args);
    await expect(asAlice('get', 'pods')).rejects.toThrow('forbidden');
    await c.grant('alice', 'view');
    await until('she may list pods', () => asAlice('get', 'pods', '-o', 'json'));
    await expect(asAlice('get', 'nodes')).rejects.toThrow('forbidden');
  });

  test('places nothing while its scheduler is paused', async () => {
    c.stockScheduler.pause();
    await c.create(pod('patient', stock()));
    await throughout('it has no node', () => !c.nodeOf('patient'), 300);
    c.stockScheduler.resume();
    await serving('patient');
  });

  test('is described when a wait fails', async () => {
    await c.create(pod('huge', stock({ cpu: 1000 })));
    await until('it is refused', () => c.whyPending('huge'));
    await expect(until('it runs', () => c.nodeOf('huge'), 50)).rejects.toThrow(
      /until it runs[^]*huge[^]*Insufficient cpu/,
    );
  });
});
