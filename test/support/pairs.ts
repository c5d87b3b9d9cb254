// What the end-to-end tests of pairs have in common.
import { expect } from '@jest/globals';
import { berth, conditionOf, isServing, pod, until, type Cluster, type LivePod } from './harness.js';
import type { PodOptions } from './manifests.js';

export const PARTNER_FAILED = 'berth.scheduler/PartnerFailed';
export const HELD = 'berth.scheduler/held';

/** A server that becomes Ready only when the test says so. */
export const SLOW: PodOptions = { os: 'windows', readyAfter: 3600 };

export function using(template: string, options: PodOptions = {}): PodOptions {
  return { ...options, annotations: { ...berth({ 'server-template': template }), ...options.annotations } };
}

export function sharing(template: string, options: PodOptions = {}): PodOptions {
  return using(template, { ...options, annotations: { ...berth({ 'share-server': 'true' }), ...options.annotations } });
}

export function member(pair: string, role: 'client' | 'server', options: PodOptions = {}): PodOptions {
  return { os: role === 'server' ? 'windows' : 'linux', ...options, labels: berth({ pair, role }) };
}

export function peerOf(of: LivePod | undefined) {
  const annotations = of?.metadata.annotations ?? {};
  return { name: annotations['berth.scheduler/peer-name'], ip: annotations['berth.scheduler/peer-ip'] };
}

export function pairsIn(c: Cluster) {
  const serverOf = (client: string) => peerOf(c.pod(client)).name ?? '';
  const phaseOf = (name: string) => c.pod(name)?.status?.phase;
  const heldOn = (client: string) => {
    const held = conditionOf(c.pod(client), HELD);
    return held?.status === 'True' ? /has room on node ([^,]+)/.exec(held.message ?? '')?.[1] : undefined;
  };
  /** Waits until both run and know each other, and returns the server's name. */
  const running = async (client: string) => {
    const met = () => isServing(c.pod(client)) && peerOf(c.pod(serverOf(client))).ip;
    await until(`${client} and its server run`, met);
    return serverOf(client);
  };
  /** Waits until the server runs and the client has its room, and returns the server's name. */
  const starting = async (client: string) => {
    await until(`${client} is held`, () => heldOn(client) && phaseOf(serverOf(client)) === 'Running');
    return serverOf(client);
  };
  return {
    serverOf,
    phaseOf,
    heldOn,
    running,
    starting,
    servers: () => c.pods().filter(({ metadata }) => metadata.labels?.['berth.scheduler/server-of']),
    async run(client: string, template = 'server', options: PodOptions = {}) {
      await c.create(pod(client, using(template, options)));
      return running(client);
    },
    async hold(client: string, template = 'slow', options: PodOptions = {}) {
      await c.create(pod(client, using(template, options)));
      return starting(client);
    },
    says: (name: string, words: string) => until(`${name} says "${words}"`, () => c.whyPending(name).includes(words)),
    gone: (name: string) => until(`${name} is gone`, () => !c.pod(name)),
    event: (name: string, reason: string) =>
      until(`${name} has a ${reason} Event`, async () => (await c.events(name)).find((e) => e.reason === reason)),
    evict: (name: string) =>
      c.api.create(`/api/v1/namespaces/${c.namespace}/pods/${name}/eviction`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      }),
    jobIs: (name: string, type: 'Complete' | 'Failed', timeoutMs?: number) =>
      until(
        `the Job ${name} is ${type}`,
        async () => {
          type Status = { conditions?: { type: string }[]; succeeded?: number; failed?: number };
          const { status } = (await c.get<{ status: Status }>('Job', name))!;
          return status.conditions?.some((each) => each.type === type) && status;
        },
        timeoutMs,
      ),
    /** Berth has failed the pod and kept it, with a condition and an Event that name the partner. */
    async expectFailed(name: string, reason: string, partner: string, disrupted = false) {
      await until(`${name} has failed`, () => phaseOf(name) === 'Failed');
      const condition = conditionOf(c.pod(name), PARTNER_FAILED);
      expect({ name, ...condition }).toMatchObject({ name, status: 'True', reason });
      expect(condition?.message).toContain(partner);
      expect([name, conditionOf(c.pod(name), 'DisruptionTarget')?.status === 'True']).toEqual([name, disrupted]);
      expect(c.pod(name)?.metadata.deletionTimestamp).toBeUndefined();
      expect((await this.event(name, 'PartnerFailed')).message).toBe(condition?.message);
    },
    /** Checks, at each binding of a client, what must be true by then. */
    watchStarts() {
      const seen = new Map<string | undefined, LivePod>();
      c.onPod((now, _, before) => {
        seen.set(now.metadata.name, now);
        const { labels, annotations } = now.metadata;
        const isClient =
          annotations?.['berth.scheduler/server-template'] ?? labels?.['berth.scheduler/role'] === 'client';
        if (!isClient || !now.spec.nodeName || before?.spec.nodeName) return;
        const server = seen.get(peerOf(now).name);
        expect(isServing(server)).toBe(true);
        expect(peerOf(now).ip).toBe(server?.status?.podIP);
        expect(peerOf(server).name).toBe(annotations?.['berth.scheduler/share-server'] ? undefined : now.metadata.name);
        expect(now.spec.nodeName).not.toBe(server?.spec.nodeName);
      });
    },
  };
}
