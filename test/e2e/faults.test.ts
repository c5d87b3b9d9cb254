import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { CLAIM_LABEL } from '../../src/cache/objects.js';
import { readRecord } from '../support/records.js';
import { Api } from '../../src/kube/api.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { BERTH_NAMESPACE } from '../../src/sandbox/berth.js';
import { MOST_LISTED } from '../../src/scheduling/claims.js';
import { claiming, claimTemplate, deviceClass, gangJob, HAS_DRA, resourceSlice } from '../support/gangs.js';
import { FaultProxy, STARTING, type Injection } from '../support/fault-proxy.js';
import {
  berth,
  hasEnded,
  isServing,
  nodes,
  pod,
  podTemplate,
  throughout,
  until,
  useCluster,
} from '../support/harness.js';

const PODS = /^GET \/api\/v1\/pods$/;
const CLAIMS = /^(POST .*\/leases$|PUT .*\/leases\/gpu-)/;
const bindingOf = (name: string) => new RegExp(`/pods/${name}/binding$`);

let proxy: FaultProxy;
// Before the harness's own clean-up, which waits for Berth to be ready.
afterEach(() => proxy.heal());

const c = useCluster({
  config: { cache: { staleAfter: '3s' } },
  nodes: [...nodes('gpu', 1, { gpus: 8 }), ...nodes('cpu', 2)],
});

beforeAll(async () => {
  proxy = await FaultProxy.start(c.plane);
  proxy.kubeconfig(c.berth.name, c.sandbox.berthToken);
  await c.berth.restart();
});
afterAll(() => proxy.stop());

const gpuJob = (name: string) => c.create(pod(name, { gpus: 1 }));
const bound = (name: string) => until(`${name} is bound`, () => c.nodeOf(name), 20_000);
const turnedAway = (name: string) => until(`${name} is turned away`, () => c.whyPending(name), 20_000);
const hit = (fault: Injection) => until('the fault has hit', () => fault.hits > 0, 20_000);
const deleteAtOnce = (name: string) => c.delete('Pod', name, { gracePeriodSeconds: 0 });

/** The pods that any node's claim names. */
async function claimants(): Promise<string[]> {
  const leases = await c.list('Lease', { [CLAIM_LABEL]: 'gpu' }, BERTH_NAMESPACE);
  const holders = leases.flatMap(({ metadata }) => readRecord('claim', metadata.annotations)?.holders ?? []);
  return holders.filter(({ namespace }) => namespace === c.namespace).map(({ name }) => name);
}

const unclaimed = () => until('no claim is left', async () => (await claimants()).length === 0, 20_000);

async function holderAndWaiter(): Promise<void> {
  await gpuJob('holder');
  await bound('holder');
  await gpuJob('waiter');
  await turnedAway('waiter');
}

describe('the cache', () => {
  test('catches up on what happened while its connections were being reset', async () => {
    await holderAndWaiter();
    const stall = proxy.stallWatches();
    await c.kubelet.finish('holder');
    expect(proxy.resetConnections()).toBeGreaterThan(0);
    stall.lift();
    await bound('waiter');
  });

  test('lists again after 410 Gone, and tells a pod from a new one with its name', async () => {
    await holderAndWaiter();
    const stall = proxy.stallWatches(PODS);
    await deleteAtOnce('holder');
    await c.create(pod('holder', { spec: { nodeName: 'cpu-1' } }));
    const lists = proxy.inject({ on: 'read', match: PODS, effect: 500, times: 1 });
    await until('a watch has been expired', () => proxy.expireWatches(PODS));
    stall.lift();
    await bound('waiter');
    expect(lists.hits).toBe(1);
  });

  test('gives up a connection that has gone silent', async () => {
    await holderAndWaiter();
    await until('a watch has been silenced', () => proxy.silenceWatches(PODS));
    await c.kubelet.finish('holder');
    await bound('waiter');
  });
});

describe('Berth is not ready, binds no GPU job and ends no pod', () => {
  /** Gives Berth a job to bind and a client to fail while it cannot see, and lets it see again. */
  async function waitsAndResumes(blind: () => Promise<Pick<Injection, 'lift'>>): Promise<void> {
    await c.create(podTemplate('solver'));
    await c.create(pod('client', { annotations: berth({ 'server-template': 'solver' }) }));
    await until('the pair runs', () => isServing(c.pod('client')));
    const server = c.pod('client')?.metadata.annotations?.['berth.scheduler/peer-name'] ?? '';

    // Only the view of nodes is at fault, so Berth does see both pods' news and must choose not to act.
    const fault = await blind();
    await c.kubelet.finish(server, 1);
    await gpuJob('job');
    await until('the job says why it waits', () => c.whyPending('job').includes('not up to date'));
    await throughout(
      'Berth is not ready and does nothing',
      async () => !(await c.berth.isReady()) && !c.nodeOf('job') && !c.pod('client')?.spec.activeDeadlineSeconds,
      1000,
    );
    expect(isServing(c.pod('client'))).toBe(true);

    fault.lift();
    await until('all resumes', async () => (await c.berth.isReady()) && c.nodeOf('job') && hasEnded(c.pod('client')));
  }

  test('until it has synced', () =>
    waitsAndResumes(async () => {
      await c.berth.kill();
      const list = proxy.inject({ on: 'read', match: /\/nodes$/, effect: 'hold' });
      await c.berth.launch();
      await until('Berth leads', () => c.berth.metric('berth_leader'));
      return list;
    }));

  test('while its view is stale', () =>
    waitsAndResumes(async () => {
      const stall = proxy.stallWatches(/\/nodes$/);
      const age = () => c.berth.metric('berth_cache_age_seconds', { resource: 'nodes' });
      await until('the view is older than cache.staleAfter', async () => (await age()) > 3);
      return stall;
    }));
});

describe('the 403 of an API server that is starting', () => {
  const DRA = /resource\.k8s\.io/;
  const claimant = (name: string) => c.create(pod(name, claiming({ resourceClaimTemplateName: 'one' })));
  const publish = () => c.createAll([deviceClass(), resourceSlice('cpu-1', 4), claimTemplate('one')]);

  if (HAS_DRA) {
    test('makes the view stale, and not empty of claims', async () => {
      await publish();
      await claimant('holder');
      await bound('holder');
      const faults = (['read', 'watch'] as const).map((on) => proxy.inject({ on, match: DRA, ...STARTING }));
      await until('Berth is not ready', async () => !(await c.berth.isReady()));
      await claimant('waiter');
      await until('the waiter says why', () => c.whyPending('waiter').includes('not up to date'));
      for (const fault of faults) fault.lift();
      await until('the holder is still counted', () => c.whyPending('waiter').includes('a free GPU slot'));
    });

    test('is not a 404, with which Berth does without a kind', async () => {
      const faults = (['read', 'watch'] as const).map((on) => proxy.inject({ on, match: DRA, effect: 404 }));
      await until('each kind has been asked for again', () => faults[0].hits >= 3);
      await gpuJob('job');
      await bound('job');
    });
  }

  test('does not have a pod deleted that should only be stopped', async () => {
    await c.create(podTemplate('solver'));
    await c.create(pod('client', { annotations: berth({ 'server-template': 'solver' }) }));
    await until('the pair runs', () => isServing(c.pod('client')));
    const refusal = proxy.inject({ on: 'write', match: /^PATCH .*\/pods\/client$/, ...STARTING, times: 2 });
    await c.kubelet.finish(c.pod('client').metadata.annotations['berth.scheduler/peer-name'], 1);
    await until('the client has ended', () => hasEnded(c.pod('client')));
    expect([refusal.hits, c.pod('client').metadata.deletionTimestamp]).toEqual([2, undefined]);
  });
});

describe('no slot leaks', () => {
  test('when the claim and the Binding are refused with 429 and 500', async () => {
    const faults = [
      proxy.inject({ on: 'write', match: CLAIMS, effect: 429, times: 1 }),
      proxy.inject({ on: 'write', match: bindingOf('first'), effect: 500, times: 1 }),
    ];
    await gpuJob('first');
    await bound('first');
    expect(faults.map(({ hits }) => hits)).toEqual([1, 1]);
    expect(await claimants()).toEqual(['first']);
    await c.kubelet.finish('first');
    await unclaimed();
  });

  test("when the Binding of the queue's head always gets a 500: it backs off, and the next job passes", async () => {
    const failing = proxy.inject({ on: 'write', match: bindingOf('first'), effect: 500 });
    await gpuJob('first');
    await hit(failing);
    await gpuJob('second');
    await bound('second');
    await until('the head says why', async () =>
      (await c.events('first')).some(({ message }) => message.includes('its Binding failed')),
    );
    failing.lift();
    await c.kubelet.finish('second');
    await bound('first');
  });

  test('when the reply to a Binding is lost, and the slot stays taken although the watch lags', async () => {
    proxy.lagWatches(1000, PODS);
    const lost = proxy.inject({ on: 'write', match: bindingOf('first'), effect: 'lose-reply' });
    await gpuJob('first');
    await bound('first');
    await gpuJob('second');
    await turnedAway('second');
    await throughout('the second waits', () => !c.nodeOf('second'));
    expect(lost.replies).toEqual([201]);
    expect(await claimants()).toEqual(['first']);
    proxy.heal();
    await c.kubelet.finish('first');
    await bound('second');
  });

  test('when the pod is deleted between its claim and its Binding', async () => {
    const binding = proxy.inject({ on: 'write', match: bindingOf('first'), effect: 'hold' });
    await gpuJob('first');
    await hit(binding);
    expect(await claimants()).toEqual(['first']);
    await deleteAtOnce('first');
    binding.lift();
    await unclaimed();
    await gpuJob('second');
    await bound('second');
  });

  test('when the node is deleted between the claim and the Binding, and comes back', async () => {
    const binding = proxy.inject({ on: 'write', match: bindingOf('first'), effect: 'hold' });
    await gpuJob('first');
    await hit(binding);
    await c.delete('Node', 'gpu-1');
    binding.lift();
    // A Binding's node need not exist. The pod garbage collector removes such a pod, but only after 40 s.
    await bound('first');
    await deleteAtOnce('first');
    await unclaimed();
    await c.addNodes(nodes('gpu', 1, { gpus: 8 }));
    await gpuJob('second');
    await bound('second');
  });

  test('when a Binding arrives after its claim was released: it fails', async () => {
    const late = proxy.inject({ on: 'write', match: bindingOf('first'), effect: 'hold', times: 1 });
    await gpuJob('first');
    await hit(late);
    expect(await claimants()).toEqual(['first']);
    // kube-scheduler would write to the pod when its call fails, and that alone would make the Binding fail.
    await c.scheduler.kill();
    await c.berth.restart();
    await unclaimed();

    late.lift();
    await until('the Binding is answered', () => late.replies.length > 0);
    expect(late.replies).toEqual([409]);
    expect(c.nodeOf('first')).toBeUndefined();
    await c.scheduler.launch();
    await bound('first');
  });
});

test('gpu-max holds in a burst through two replicas, with more jobs than a claim lists', async () => {
  const labels = berth({ 'gpu-slots': 'auto' });
  await c.addNodes(nodes('wide', 3, { gpus: 120, labels }));
  await c.addScheduler(await c.addBerth());
  const allowed = MOST_LISTED + 7;
  await c.patch('Namespace', c.namespace, { metadata: { labels: berth({ 'gpu-max': `${2 * allowed + 1}` }) } });
  const running = () => c.pods().filter(({ spec }) => spec.nodeName);
  c.onPod(() => expect(running().length).toBeLessThanOrEqual(allowed));
  await c.createAll(Array.from({ length: allowed + 5 }, (_, n) => pod(`job-${n}`, { gpus: 2 })));
  await until('the cap is reached', () => running().length === allowed, 60_000);
  await throughout('no more start', () => running().length === allowed, 500);

  const claims = async () =>
    (await c.list('Lease', { [CLAIM_LABEL]: 'gpu' }, BERTH_NAMESPACE))
      .filter(({ metadata }) => metadata.name.startsWith(`namespace--${c.namespace}-`))
      .map(({ metadata }) => readRecord('claim', metadata.annotations));
  const [{ holders, unlisted }] = await claims();
  expect(holders.length).toBeLessThanOrEqual(MOST_LISTED);
  expect(unlisted).toBeDefined();
  await Promise.all(c.pods().map(({ metadata }) => deleteAtOnce(metadata.name)));
  await until("the namespace's claim is gone", async () => (await claims()).length === 0, 20_000);
});

describe('after a 429 with Retry-After', () => {
  test('Berth sends no Binding until the time has passed, says why, and stays ready and the leader', async () => {
    const arrivals: number[] = [];
    const when = () => arrivals.push(performance.now()) === 1;
    proxy.inject({ on: 'write', match: /\/binding$/, effect: 429, retryAfter: 3, when });
    await c.create(pod('first'));
    await until('the pod has the answer', () => c.whyPending('first').includes('answered 429'));
    const names = Array.from({ length: 10 }, (_, n) => `next-${n}`);
    await c.createAll(names.map((name) => pod(name)));
    await until('Berth tries again', () => arrivals.length > 1);
    expect(arrivals[1]! - arrivals[0]!).toBeGreaterThanOrEqual(3000);
    expect([await c.berth.isReady(), await c.berth.metric('berth_leader')]).toEqual([true, 1]);
    await until('all are bound', () => ['first', ...names].every((name) => c.nodeOf(name)));
  });

  test('on the list of a kind that is not served, pods are still bound', async () => {
    await hit(proxy.inject({ on: 'read', match: /\/jobsets$/, effect: 429, retryAfter: 30 }));
    await gpuJob('job');
    await bound('job');
  });

  test('a gang of 128 is planned once and starts whole, although every 100th write is throttled', async () => {
    await c.addNodes(nodes('big', 128, { gpus: 1 }));
    let writes = 0;
    const when = () => ++writes % 100 === 0;
    const throttled = proxy.inject({ on: 'write', match: /\/binding$|\/leases$/, effect: 429, retryAfter: 1, when });
    const refusals = () => c.berth.metric('berth_hook_requests_total', { hook: 'bind', result: 'error' });
    const before = await refusals();
    await c.create(gangJob('train', 128));
    await until('all are bound', () => c.pods().filter(({ spec }) => spec.nodeName).length === 128, 60_000);
    expect(throttled.hits).toBeGreaterThanOrEqual(3);
    expect(await refusals()).toBe(before);
  });

  test('from a disruption budget, only the eviction of that pod waits', async () => {
    const codes: number[] = [];
    const kubeconfig = proxy.kubeconfig('throttled', c.plane.tokens.admin);
    const api = new Api(loadCredentials({ kubeconfig }), (_method, _path, code) => codes.push(code));
    const pods = `/api/v1/namespaces/${c.namespace}/pods`;
    const evict = (name: string) =>
      api.create(`${pods}/${name}/eviction?dryRun=All`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      });
    const spec = { nodeName: 'cpu-1' };
    await c.createAll([pod('guarded', { labels: { app: 'guarded' }, spec }), pod('free', { spec })]);
    await until('it runs', () => isServing(c.pod('guarded')));
    // The API server sends Retry-After for a budget that its controller has not yet seen.
    c.plane.controllerManager.pause();
    await c.create({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'guarded' },
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'guarded' } } },
    });
    try {
      const refusal = { code: 429, causes: [expect.stringContaining('still being processed')] };
      await expect(evict('guarded')).rejects.toMatchObject(refusal);
      await expect(evict('guarded')).rejects.toMatchObject(refusal);
      await evict('free');
      await api.find(`${pods}/guarded`);
      expect(codes).toEqual([429, 201, 200]);
    } finally {
      api.close();
    }
  });
});

// Last, because the controller manager is slow to reconnect.
test('the cache survives a restart of the API server', async () => {
  await gpuJob('holder');
  await bound('holder');
  const { pid } = c.berth;
  // kube-scheduler is started afresh, so that the test does not wait out its own back-off.
  await Promise.all([c.plane.apiServer.kill(), c.scheduler.kill()]);
  await until('Berth is not ready', async () => !(await c.berth.isReady()));
  await c.plane.apiServer.start();
  await c.scheduler.launch();
  await gpuJob('waiter');
  await until('the holder is still counted', () => c.whyPending('waiter').includes('GPU'));
  await deleteAtOnce('holder');
  await bound('waiter');
  expect(c.berth.pid).toBe(pid);
});
