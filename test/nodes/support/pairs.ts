import { expect } from '@jest/globals';
import type { PodOptions } from '../../support/manifests.js';
import { berth, conditionOf, isServing, pod, podTemplate, until, type Scenario } from './harness.js';

export const PARTNER_FAILED = 'berth.scheduler/PartnerFailed';

const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };

export const SERVER: PodOptions = { container: { readinessProbe } };

/** Prints its server's name. It turns Ready, and takes an exit code, only if that call has succeeded. */
export const CLIENT: PodOptions = {
  annotations: berth({ 'server-template': 'server' }),
  container: {
    command: ['sh', '-c', 'wget -qO- "http://$SERVER_IP:8080/" && exec app'],
    env: [
      { name: 'SERVER_IP', valueFrom: { fieldRef: { fieldPath: "metadata.annotations['berth.scheduler/peer-ip']" } } },
    ],
    readinessProbe,
  },
};

export const phaseOf = (s: Scenario, name: string) => s.pod(name)?.status.phase;
export const serverOf = (s: Scenario, client: string) =>
  s.pod(client)?.metadata.annotations?.['berth.scheduler/peer-name'];

/** Waits until the client has reached its server, and returns the server's name. */
export function running(s: Scenario, client: string): Promise<string> {
  return until(`${client} has reached its server`, () => isServing(s.pod(client)) && serverOf(s, client));
}

/** Creates a client and a template for its server. Returns the server's name once they have talked. */
export async function startPair(
  s: Scenario,
  { name = 'client', client, server }: { name?: string; client?: PodOptions; server?: PodOptions } = {},
): Promise<string> {
  const annotations = { ...berth({ 'server-template': name }), ...client?.annotations };
  await s.create(podTemplate(name, { ...SERVER, ...server }), pod(name, { ...CLIENT, ...client, annotations }));
  return running(s, name);
}

/** Berth has failed the pod for this reason, and kept it. */
export async function expectFailed(
  s: Scenario,
  name: string,
  reason: string,
  { disrupted = false } = {},
): Promise<void> {
  await until(`${name} has failed`, () => phaseOf(s, name) === 'Failed');
  const failed = s.pod(name);
  expect({
    name,
    condition: conditionOf(failed, PARTNER_FAILED),
    disrupted: conditionOf(failed, 'DisruptionTarget')?.status === 'True',
    deleted: !!failed?.metadata.deletionTimestamp,
  }).toMatchObject({ name, condition: { status: 'True', reason }, disrupted, deleted: false });
}
