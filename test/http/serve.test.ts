// The built command, against an API server that is not there.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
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
  ['an address without a port', () => ['--listen', 'localhost'], /--listen: expected HOST:PORT/],
  ['an open address without client certificates', () => ['--listen', '0.0.0.0:0'], /needs client certificates/],
])('%s stops start-up with one line', async (_name, args, message) => {
  const { code, stderr } = await run(process.execPath, serve(...args()));
  expect([code, stderr.trim().split('\n')]).toEqual([1, [expect.stringMatching(message)]]);
});

test('it is alive but not ready before it has synced, logs JSON, and stops cleanly on SIGTERM', async () => {
  const child = spawn(process.execPath, serve());
  let text = '';
  child.stdout.on('data', (chunk) => (text += chunk));
  const logs = () =>
    text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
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
