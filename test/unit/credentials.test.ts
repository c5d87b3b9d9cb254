import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { loadCredentials } from '../../src/kube/credentials.js';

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
