// The built command, against an API server that is not there.
import { spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { MOST_CALLS } from '../../src/admission/app.js';
import { inParallel } from '../../src/sandbox/wait.js';
import { certify } from '../support/certificates.js';
import { pod } from '../support/manifests.js';
import { MAIN, run } from '../support/tools.js';
import { until } from '../support/until.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-serve-'));
const file = (name) => join(folder, name);
const deadEnd = createServer((socket) => socket.destroy());
const address = () => `127.0.0.1:${deadEnd.address().port}`;
const serve = (...args) => [
  MAIN,
  'serve',
  '--kubeconfig',
  file('kubeconfig'),
  '--listen',
  '127.0.0.1:0',
  '--metrics-listen',
  '127.0.0.1:0',
  ...args,
];

beforeAll(async () => {
  await once(deadEnd.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { server: `https://${address()}` } }],
    users: [{ name: 'c', user: { token: 't' } }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
  };
  writeFileSync(file('kubeconfig'), JSON.stringify({ apiVersion: 'v1', ...kubeconfig }));
  writeFileSync(file('bad.yaml'), 'gpu: {slot: 1}');
});

afterAll(() => {
  deadEnd.close();
  rmSync(folder, { recursive: true });
});

test.each([
  ['a missing config file', () => ['--config', file('none')], /cannot read the config file .*none/],
  ['an unknown key', () => ['--config', file('bad.yaml')], /bad\.yaml: gpu\.slot: unknown key/],
  ['a missing kubeconfig', () => ['--kubeconfig', file('none')], /cannot read the kubeconfig .*none/],
  ['a port in use', () => ['--listen', address()], /--listen: .* the port is in use/],
  ['a metrics port in use', () => ['--metrics-listen', address()], /--metrics-listen: .* the port is in use/],
  ['a Secret without a registration', () => ['--admission-secret', 'a'], /need each other/],
  ['a webhook without a certificate', () => ['--admission-listen', '127.0.0.1:0'], /needs admission\.certFile/],
  ['an address without a port', () => ['--listen', 'localhost'], /--listen: expected HOST:PORT/],
  ['an open address without client certificates', () => ['--listen', '0.0.0.0:0'], /needs client certificates/],
])('%s stops start-up with one line', async (_name, args, message) => {
  const { code, stderr } = await run(process.execPath, serve(...args()));
  expect([code, stderr.trim().split('\n')]).toEqual([1, [expect.stringMatching(message)]]);
});

function start(...args) {
  const child = spawn(process.execPath, serve(...args));
  let text = '';
  child.stdout.on('data', (chunk) => (text += chunk));
  const logs = () =>
    text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  return { child, logs };
}

test('it is alive but not ready before it has synced, logs JSON, and stops cleanly on SIGTERM', async () => {
  const { child, logs } = start();
  try {
    const { metricsPort } = await until('it has started', () => logs().find(({ msg }) => msg === 'started'));
    const statusOf = async (path) => (await fetch(`http://127.0.0.1:${metricsPort}/${path}`)).status;
    expect([await statusOf('healthz'), await statusOf('readyz')]).toEqual([200, 503]);
  } finally {
    child.kill('SIGTERM');
  }
  expect(await once(child, 'close')).toEqual([0, null]);
  expect(logs().at(-1)).toMatchObject({ level: 'info', msg: 'stopped' });
});

describe('the webhook', () => {
  let [berth, ports, ca, agent] = [] as never[];
  const install = ({ cert, key }) => [writeFileSync(file('tls.crt'), cert), writeFileSync(file('tls.key'), key)];
  const review = (object, fields = {}) =>
    JSON.stringify({
      request: { uid: 'u', kind: { kind: 'Pod' }, operation: 'CREATE', namespace: 'test', object, ...fields },
    });

  /** Without a body, the call stays open. */
  function call(body?: string, options = {}) {
    const headers = { 'content-type': 'application/json', 'content-length': body?.length ?? 10 };
    const target = { host: '127.0.0.1', port: ports.admissionPort, path: '/admit?timeout=2s', method: 'POST' };
    const sent = request({ ...target, ca: ca.cert, agent, headers, ...options });
    if (body === undefined) sent.flushHeaders();
    else sent.end(body);
    return new Promise((resolve, reject) => {
      sent.on('error', reject).on('response', (response) => {
        const subject = response.socket.getPeerCertificate().subject?.CN;
        json(response).then((reply) => resolve({ status: response.statusCode, subject, ...reply }), reject);
      });
    });
  }

  beforeAll(async () => {
    ca = await certify('ca');
    agent = new Agent({ keepAlive: true });
    install(await certify('first', ca));
    const policies = [{ name: 'all', selector: {}, labels: { team: 'a' } }];
    const admission = { certFile: file('tls.crt'), keyFile: file('tls.key'), policies };
    writeFileSync(file('webhook.json'), JSON.stringify({ admission }));
    berth = start('--config', file('webhook.json'), '--admission-listen', '127.0.0.1:0');
    ports = await until('it has started', () => berth.logs().find(({ msg }) => msg === 'started'));
  });

  afterAll(async () => {
    berth.child.kill('SIGTERM');
    expect(await once(berth.child, 'close')).toEqual([0, null]);
    agent.destroy();
  });

  test('applies policies in a replica that neither leads nor has synced', async () => {
    const { response } = await call(review(pod('a')));
    expect(response).toMatchObject({ uid: 'u', allowed: true, patchType: 'JSONPatch' });
    expect(JSON.parse(atob(response.patch))).toContainEqual({
      op: 'add',
      path: '/metadata/labels',
      value: { team: 'a' },
    });
  });

  test.each([
    ['no object', review(null)],
    ['a pod without a spec', review({ metadata: {} })],
    ['containers that are no list', review({ metadata: {}, spec: { containers: 1 } })],
    ['an update', review(pod('a'), { operation: 'UPDATE' })],
    ['another kind', review({ metadata: {} }, { kind: { kind: 'Secret' } })],
  ])('allows %s as it is', async (_name, body) => {
    expect((await call(body)).response).toEqual({ uid: 'u', allowed: true });
  });

  test.each([
    ['broken JSON', '{"request', {}, 400, /JSON/],
    ['no review', '{}', {}, 400, /expected an AdmissionReview: request/],
    ['a body over 8 MiB', review(pod('a')).padEnd(8 * 2 ** 20 + 1), {}, 413, /limit of 8 MiB/],
    ["the extender's route", '{}', { path: '/bind' }, 404, /expected POST \/admit/],
  ])('refuses %s', async (_name, body, options, status, words) => {
    expect(await call(body, options)).toMatchObject({ status, message: expect.stringMatching(words) });
  });

  test('takes a body of exactly 8 MiB', async () => {
    expect((await call(review(pod('a')).padEnd(8 * 2 ** 20))).status).toBe(200);
  });

  test('turns calls away while too many are open, and the other ports go on', async () => {
    const secureContext = createSecureContext({ ca: ca.cert });
    const crowd = Array.from({ length: MOST_CALLS + 1 }, () => new Agent({ secureContext, keepAlive: true }));
    // The server ends a call whose body is 5 s late, and this many handshakes can take longer. So they are made first.
    await inParallel(crowd, (each) => call('{}', { agent: each }), 8);
    const open = crowd.map((each) => call(undefined, { agent: each }));
    expect(await Promise.any(open)).toMatchObject({ status: 429 });
    expect((await fetch(`http://127.0.0.1:${ports.metricsPort}/healthz`)).status).toBe(200);
    for (const each of crowd) each.destroy();
    await until('it answers again', async () => (await call(review(pod('a')))).status === 200);
  });

  test('loads a renewed certificate, and keeps the last one while the files do not match', async () => {
    const served = async () => (await call('{}', { agent: false })).subject;
    const second = await certify('second', ca);
    writeFileSync(file('tls.crt'), second.cert);
    await until('it warns', () => berth.logs().find(({ error }) => error?.includes?.("not the certificate's")));
    expect(await served()).toBe('first');
    install(second);
    await until('the new one is served', async () => (await served()) === 'second');
    expect(await (await fetch(`http://127.0.0.1:${ports.metricsPort}/metrics`)).text()).toContain(
      `\nberth_admission_certificate_expiry_timestamp_seconds ${Date.parse(new X509Certificate(second.cert).validTo) / 1000}`,
    );
  });

  test('webhook-config prints no key from the CA file, and names a bad flag', async () => {
    const print = (url, name) => run(process.execPath, [MAIN, 'webhook-config', '--url', url, '--ca-file', file(name)]);
    writeFileSync(file('ca.pem'), `\ufeff${ca.key}${ca.cert}`.replaceAll('\n', '\r\n'), 'utf16le');
    const [good, ...bad] = await Promise.all([
      print('https://hook.berth.svc', 'ca.pem'),
      print('http://hook.berth.svc', 'ca.pem'),
      print('https://hook.berth.svc', 'tls.key'),
    ]);
    expect(parse(good.stdout).items[0].webhooks[0].clientConfig).toEqual({
      service: { namespace: 'berth', name: 'hook', path: '/admit', port: 443 },
      caBundle: btoa(new X509Certificate(ca.cert).toString()),
    });
    expect(bad).toMatchObject([
      { code: 1, stderr: expect.stringContaining('--url: expected an https address') },
      { code: 1, stderr: expect.stringContaining('holds no certificate') },
    ]);
  });
});
