import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { describe, expect, test } from '@jest/globals';
import * as x509 from '@peculiar/x509';
import { parse } from 'yaml';
import type { Settings } from '../../src/sandbox/berth.js';
import { LOOPBACK } from '../../src/sandbox/ports.js';
import type { SchedulerSettings } from '../../src/sandbox/scheduler.js';
import { docsBlock } from '../support/deploy.js';
import { nodes, pod, throughout, until, useCluster } from '../support/harness.js';

const c = useCluster({ berth: false, nodes: nodes('gpu', 1, { gpus: 8 }) });

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

interface Issuer {
  readonly name: string;
  readonly key: webcrypto.CryptoKey;
}

/** Writes name.crt and name.key. Without an issuer, it is a CA. */
async function certify(name: string, issuer?: Issuer, ...extensions: x509.Extension[]): Promise<Issuer> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const own = { name: `CN=${name}`, key: keys.privateKey };
  const certificate = await x509.X509CertificateGenerator.create({
    subject: own.name,
    issuer: (issuer ?? own).name,
    notBefore: new Date(Date.now() - 60_000),
    notAfter: new Date(Date.now() + 3_600_000),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: (issuer ?? own).key,
    extensions: [new x509.BasicConstraintsExtension(!issuer, undefined, true), ...extensions],
  });
  c.plane.workspace.write(`${name}.crt`, certificate.toString('pem'));
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  c.plane.workspace.write(`${name}.key`, key.toString());
  return own;
}

const file = (name: string): string => `${c.plane.workspace.root}/${name}`;

/** Follows the recipe, with the sandbox's folder as /etc/berth. */
async function startBerth(): Promise<void> {
  const usage = (purpose: string) => new x509.ExtendedKeyUsageExtension([purpose]);
  const address = new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: LOOPBACK }]);
  const ca = await certify('ca');
  await certify('server', ca, usage(x509.ExtendedKeyUsage.serverAuth), address);
  await certify('client', ca, usage(x509.ExtendedKeyUsage.clientAuth));
  await certify('stranger', await certify('other-ca'), usage(x509.ExtendedKeyUsage.clientAuth));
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
