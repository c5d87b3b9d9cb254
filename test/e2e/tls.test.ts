import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import type { Settings } from '../../src/sandbox/berth.js';
import type { SchedulerSettings } from '../../src/sandbox/scheduler.js';
import { certify, type Certificate } from '../support/certificates.js';
import { docsBlock } from '../support/deploy.js';
import { nodes, pod, throughout, until, useCluster } from '../support/harness.js';

const c = useCluster({ berth: false, nodes: nodes('gpu', 1, { gpus: 8 }) });

/** Writes name.crt and name.key. */
async function issue(...[name, ...rest]: Parameters<typeof certify>): Promise<Certificate> {
  const made = await certify(name, ...rest);
  c.plane.workspace.write(`${name}.crt`, made.cert);
  c.plane.workspace.write(`${name}.key`, made.key);
  return made;
}

const file = (name: string): string => `${c.plane.workspace.root}/${name}`;

/** Follows the recipe, with the sandbox's folder as /etc/berth. */
async function startBerth(): Promise<void> {
  const ca = await issue('ca');
  await issue('server', ca, 'serverAuth');
  await issue('client', ca, 'clientAuth');
  await issue('stranger', await issue('other-ca'), 'clientAuth');
  const config = docsBlock('install.md', '/etc/berth/berth.yaml').replaceAll('/etc/berth/', file(''));
  await c.berth.start(parse(config) as Settings);
}

/** An operator's own config: the default profile and the default backoff. */
function asOperator(settings: SchedulerSettings): void {
  settings.profiles.unshift({ schedulerName: 'default-scheduler' });
  delete settings.podMaxBackoffSeconds;
}

function filterAs(name?: string): Promise<number | undefined> {
  const identity = name ? { cert: readFileSync(file(`${name}.crt`)), key: readFileSync(file(`${name}.key`)) } : {};
  const headers = { 'content-type': 'application/json' };
  const options = { method: 'POST', headers, agent: false, ca: readFileSync(file('ca.crt')), ...identity };
  const plain = { ...pod('plain'), metadata: { name: 'plain', namespace: c.namespace, uid: 'plain' } };
  return new Promise((resolve, reject) => {
    request(`${c.berth.url}/filter`, options, (reply) => resolve(reply.resume().statusCode))
      .on('error', reject)
      .end(JSON.stringify({ Pod: plain, NodeNames: ['gpu-1'] }));
  });
}

describe("the recipe for an operator's own kube-scheduler", () => {
  test("applies the rules over mutual TLS, and passes the default profile's pods through", async () => {
    await startBerth();
    await c.addScheduler(c.berth, { edit: asOperator });
    await c.create(pod('first', { gpus: 1 }));
    await until('the first job is bound', () => c.nodeOf('first'));
    await c.create(pod('second', { gpus: 1 }));
    await until('the second job is turned away', () => c.whyPending('second'));
    await c.kubelet.finish('first');
    await until('the second job is bound', () => c.nodeOf('second'));

    await c.create(pod('other', { gpus: 1, spec: { schedulerName: 'default-scheduler' } }));
    await until("the default profile's pod is bound, although the slot is taken", () => c.nodeOf('other'));
    expect(c.pod('other')?.metadata.annotations).toBeUndefined();
  });

  test('serves only a caller whose certificate is from the client CA', async () => {
    await startBerth();
    expect(await filterAs('client')).toBe(200);
    await expect(filterAs()).rejects.toMatchObject({ code: expect.stringMatching(/ERR_SSL|ECONNRESET|EPIPE/) });
    await expect(filterAs('stranger')).rejects.toMatchObject({
      code: expect.stringMatching(/ERR_SSL|ECONNRESET|EPIPE/),
    });
  });

  test('has kube-scheduler verify Berth too', async () => {
    await startBerth();
    const edit = (settings: SchedulerSettings): void => {
      for (const extender of settings.extenders) {
        extender.tlsConfig = { ...(extender.tlsConfig as object), caFile: file('other-ca.crt') };
      }
    };
    await c.addScheduler(c.berth, { edit });
    await c.create(pod('plain'));
    await until('the pod names the certificate', () => c.whyPending('plain').includes('unknown authority'));
    expect(c.nodeOf('plain')).toBeUndefined();
  });

  test("holds the default profile's pods while Berth is down, which is why Berth's own is a static pod", async () => {
    await startBerth();
    await c.addScheduler(c.berth, { edit: asOperator });
    await c.berth.kill();
    await c.create(pod('other', { spec: { schedulerName: 'default-scheduler' } }));
    await until('the pod says that Berth is down', () => c.whyPending('other').includes('connection refused'));
    await throughout('it waits', () => !c.nodeOf('other'), 500);
    await c.berth.start();
    await until('it is bound', () => c.nodeOf('other'));

    const manifest = docsBlock('install.md', '/etc/kubernetes/manifests/berth.yaml');
    const path = c.plane.workspace.write('static-pod.yaml', manifest);
    expect(await c.kubectl('create', '--dry-run=server', '-n', 'kube-system', '-f', path)).toContain(
      'pod/berth created',
    );
  });
});
