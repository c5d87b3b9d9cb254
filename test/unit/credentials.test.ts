import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, test } from '@jest/globals';
import { Api } from '../../src/kube/api.js';
import { loadCredentials } from '../../src/kube/credentials.js';
import { proxyFor } from '../../src/kube/proxy.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-credentials-'));
afterAll(() => rmSync(folder, { recursive: true }));

const kubeconfig = join(folder, 'kubeconfig');
writeFileSync(join(folder, 'token'), 'secret');
writeFileSync(
  kubeconfig,
  `current-context: c
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]
users: [{name: c, user: {tokenFile: token}}]
contexts: [{name: c, context: {cluster: c, user: c}}]`,
);

test('a tokenFile is read from beside its kubeconfig', async () => {
  expect((await loadCredentials({ kubeconfig }).resolve()).headers).toMatchObject({ Authorization: 'Bearer secret' });
});

test('an unknown context is refused with the known ones', () => {
  expect(() => loadCredentials({ kubeconfig, context: 'other' })).toThrow('no context "other"; its contexts are: c');
});

function credentialsOf(user, script = '') {
  const home = mkdtempSync(join(folder, 'user-'));
  writeFileSync(join(home, 'plugin'), `#!/bin/sh\necho run >> "$0.log"\n${script}`, { mode: 0o700 });
  writeFileSync(
    join(home, 'config'),
    readFileSync(kubeconfig, 'utf8').replace('{tokenFile: token}', JSON.stringify(user)),
  );
  const runs = () => readFileSync(join(home, 'plugin.log'), 'utf8').trim().split('\n').length;
  return Object.assign(loadCredentials({ kubeconfig: join(home, 'config') }), { runs });
}

const exec = (more = {}) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: './plugin', args: null, env: null, ...more },
});
const prints = (status) => `echo '${JSON.stringify({ status })}'`;

test.each([
  ['never expires', undefined, 1],
  ['expires later', '2999-01-01T00:00:00+02:00', 1],
  ['has expired', '2001-01-01T00:00:00Z', 2],
])(
  "a plugin's answer that %s is kept for as long as it holds, or until it is rejected",
  async (_name, expirationTimestamp, runs) => {
    const credentials = credentialsOf(
      exec(),
      prints({ clientCertificateData: 'c', clientKeyData: 'k', expirationTimestamp }),
    );
    await credentials.resolve();
    expect((await credentials.resolve()).agent.options).toMatchObject({ cert: 'c', key: 'k' });
    expect(credentials.runs()).toBe(runs);
    credentials.forget();
    await credentials.resolve();
    expect(credentials.runs()).toBe(runs + 1);
  },
);

test.each([
  [exec(), 'exit 3', './plugin failed with exit code 3'],
  [exec(), 'echo secret', /plugin printed no ExecCredential with a token, or with a certificate and its key$/],
  [exec(), prints({}), 'printed no ExecCredential'],
  [exec({ command: './none', installHint: 'Install it.' }), '', './none was not found. Install it.'],
  [{ 'as-groups': ['dev'] }, '', 'need "as"'],
  [{ as: 'me', 'as-groups': 'dev' }, '', 'user "c": as-groups'],
])('a faulty user is named: %j, %s', async (user, script, message) => {
  await expect(async () => credentialsOf(user, script).resolve()).rejects.toThrow(message);
});

test('credentials are renewed after a 401 and when they expire, and a write does not go out late for them', async () => {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(`${request.method} ${request.headers.authorization}`);
    response.writeHead(request.url === '/rejects' ? 401 : 200).end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  let [token, expires] = ['first', undefined];
  const api = new Api({
    server: new URL(`http://127.0.0.1:${server.address().port}`),
    resolve: () => sleep(20, { agent: new Agent(), headers: { authorization: token }, expires }),
    forget: () => ([token, expires] = ['second', 0]),
  });
  try {
    await expect(api.request('POST', '/', {}, { timeoutMs: 1 })).rejects.toThrow('no credentials within');
    await expect(api.find('/rejects')).rejects.toMatchObject({ code: 401 });
    await api.find('/');
    token = 'third';
    await api.find('/');
    expect(seen).toEqual(['GET first', 'GET second', 'GET third']);
  } finally {
    api.close();
    server.close();
  }
});

test.each([
  ['api.example.com', '', true],
  ['localhost:6443', '', false],
  ['127.0.0.2', '', false],
  ['[::1]:6443', '', false],
  ['api.example.com', 'other, *', false],
  ['api.example.com', 'other, Example.COM', false],
  ['example.com', 'example.com', false],
  ['example.com', '.example.com', true],
  ['api.example.com', '*.example.com', false],
  ['badexample.com', 'example.com', true],
  ['example.com', 'example.com:443', false],
  ['example.com:6443', 'example.com:443', true],
  ['192.0.2.1', '192.0.2.0/24', false],
  ['192.0.2.1', '192.0.2.128/25,2.1,192.0.2.0/99,::/0', true],
  ['192.0.2.1:6443', '192.0.2.1:6443', false],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['[2001:db8::1]', '[2001:db8:0::1]:443', false],
])('%s with NO_PROXY=%s is proxied: %s', (host, NO_PROXY, proxied) => {
  const proxy = proxyFor(new URL(`https://${host}`), undefined, { HTTPS_PROXY: 'proxy.invalid:3128', NO_PROXY });
  expect(proxy?.href).toBe(proxied ? 'http://proxy.invalid:3128/' : undefined);
});

test('proxy-url wins over the environment, and upper case over lower', () => {
  const server = new URL('https://example.com');
  const env = { HTTPS_PROXY: 'upper', https_proxy: 'lower', HTTP_PROXY: 'plain' };
  expect(proxyFor(server, 'socks5://own', { ...env, NO_PROXY: '*' }).host).toBe('own');
  expect(proxyFor(server, undefined, env).host).toBe('upper');
  expect(proxyFor(server, undefined, { ...env, HTTPS_PROXY: '' }).host).toBe('lower');
  expect(() => proxyFor(server, 'ftp://me:secret@own', env)).toThrow(
    /^the kubeconfig's proxy-url is not an http, https or socks5 URL$/,
  );
});
