// Oversized requests against the built command, with the heap that Node takes in the chart's 1 GiB container.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { MAX_WAITING } from '../../src/extender/body.js';
import { MAX_ENTRIES } from '../../src/extender/limits.js';
import { MAIN } from '../support/tools.js';
import { until } from '../support/until.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-limits-'));
const deadEnd = createServer((socket) => socket.destroy());
let child, port;

beforeAll(async () => {
  await once(deadEnd.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = join(folder, 'kubeconfig');
  writeFileSync(
    kubeconfig,
    `current-context: c
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:${deadEnd.address().port}'}}]
contexts: [{name: c, context: {cluster: c}}]`,
  );
  const flags = [`--kubeconfig=${kubeconfig}`, '--listen=127.0.0.1:0', '--metrics-listen=127.0.0.1:0'];
  child = spawn(process.execPath, ['--max-old-space-size=512', MAIN, 'serve', ...flags]);
  let log = '';
  child.stdout.on('data', (chunk) => (log += chunk));
  port = await until('it has started', () => /"port":(\d+)/.exec(log)?.[1]);
});

afterEach(async () => expect(await post('filter', SMALL)).toEqual([200, { NodeNames: ['a'] }]));

afterAll(() => {
  child.kill('SIGKILL');
  deadEnd.close();
  rmSync(folder, { recursive: true });
});

function open(verb, headers = {}) {
  const call = request(`http://127.0.0.1:${port}/${verb}`, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', connection: 'keep-alive', ...headers },
  });
  return { call, reply: once(call, 'response').then(async ([reply]) => [reply.statusCode, await json(reply)]) };
}

function post(verb, body) {
  const { call, reply } = open(verb);
  call.end(body);
  return reply.finally(() => call.destroy());
}

const refused = (status, text) => [status, { Error: expect.stringContaining(text) }];
const list = (count, item = '{}') => `[${`${item},`.repeat(count - 1)}${item}]`;
const map = (count, value) => `{${Array.from({ length: count }, (_, n) => `"k${n}":${value}`).join()}}`;
/** Of another scheduler's profile, so that it is served without a view of the cluster. */
const pod = (spec = '"priority":0') => `"Pod":{"metadata":{"name":"p"},"spec":{"schedulerName":"other",${spec}}}`;
const withNodes = (items) => `{${pod()},"Nodes":{"items":${items}}}`;
const withSpec = (spec) => `{${pod(spec)},"NodeNames":["a"]}`;
const withVictims = (victims) => `{${pod()},"NodeNameToMetaVictims":${victims}}`;
const SMALL = withSpec();
const OTHERS = '300,000 JSON values outside nodes and victims';
const ENTRIES = 'limit of 50,000 nodes or other entries';

test.each([
  ['19 million empty nodes', 'filter', () => withNodes(list(19e6)), 413, ENTRIES],
  ['one name too many', 'prioritize', () => `{${pod()},"NodeNames":${list(MAX_ENTRIES + 1, '"a"')}}`, 413, ENTRIES],
  ['too many candidates', 'preempt', () => withVictims(map(MAX_ENTRIES + 1, '{}')), 413, ENTRIES],
  ['too many tolerations', 'filter', () => withSpec(`"tolerations":${list(1e6)}`), 413, ENTRIES],
  [
    'many lists of a legal length',
    'filter',
    () => withNodes(list(400, `{"x":${list(45_000)}}`)),
    413,
    '3,000,000 JSON values',
  ],
  ['deep nesting', 'filter', () => withNodes('['.repeat(1e6) + ']'.repeat(1e6)), 413, '100 levels'],
  [
    'deep nesting in a small body',
    'filter',
    () => withNodes(`[{"metadata":{"name":"a"},"x":${'['.repeat(2e4) + ']'.repeat(2e4)}}]`),
    413,
    '100 levels',
  ],
  ['a huge node', 'filter', () => withNodes(`[{"x":${list(3, list(45_000))}}]`), 413, 'a node or victim is'],
  ['a huge pod', 'preempt', () => withSpec(`"containers":${list(3, `{"ports":${list(45_000)}}`)}`), 413, 'the pod is'],
  ['a huge bind', 'bind', () => `{"PodName":"${'x'.repeat(20_000)}"}`, 413, '16 KiB'],
  ['a huge name', 'filter', () => `{${pod()},"NodeNames":["${'x'.repeat(254)}"]}`, 400, 'node names'],
  ['as many empty nodes as are allowed', 'filter', () => withNodes(list(MAX_ENTRIES)), 400, 'Nodes.items.0.metadata'],
  ['millions of victims', 'preempt', () => withVictims(map(59, `{"Pods":${list(MAX_ENTRIES)}}`)), 413, OTHERS],
  [
    'as many bad victims as are allowed',
    'preempt',
    () => withVictims(map(5, `{"Pods":${list(MAX_ENTRIES)}}`)),
    400,
    'Pods.0.UID',
  ],
  [
    'a pod full of bad values',
    'filter',
    () => withSpec(`"containers":${list(2, `{"resources":{"limits":${map(45_000, '[]')}}}`)}`),
    400,
    'limits.k0',
  ],
])('%s: refused, and the process lives', async (_name, verb, body, status, text) => {
  expect(await post(verb, body())).toEqual(refused(status, text));
});

test('punctuation inside a string is not counted', async () => {
  const text = JSON.stringify(`\\"${'[{,'.repeat(MAX_ENTRIES)}\\`);
  expect(await post('filter', withSpec(`"hostname":${text}`))).toEqual([200, { NodeNames: ['a'] }]);
  expect(await post('filter', withSpec(`"hostname":${text},"x":${list(1e5)}`))).toEqual(refused(413, ENTRIES));
});

test('5,000 full Node objects, near the limit in bytes, come back whole', async () => {
  const node = {
    metadata: { name: 'n', managedFields: [{ fieldsV1: JSON.parse(map(300, '{}')) }] },
    status: { images: Array(50).fill({ names: ['x'.repeat(100), 'y'.repeat(60)], sizeBytes: 1e9 }) },
  };
  const body = withNodes(list(5000, JSON.stringify(node)));
  expect(body.length).toBeGreaterThan(60e6);
  const [status, { Nodes }] = await post('filter', body);
  expect([status, Nodes.items.length, Nodes.items[4999]]).toEqual([200, 5000, node]);
});

test('several bodies at once, each of which would fill the heap if it were parsed whole, are all answered', async () => {
  // V8 gives a map with such a key room for all the indexes below it.
  const node = `{"metadata":{"name":"a"},"x":${list(1000, `${'{"34":'.repeat(9)}0${'}'.repeat(9)}`)}}`;
  const body = Buffer.from(withNodes(list(200, node)));
  const replies = await Promise.all([1, 2, 3].map(() => post('prioritize', body)));
  expect(replies).toEqual(Array(3).fill([200, []]));
});

test('large bodies queue behind a stalled one, up to a limit; small calls pass; senders that leave free the queue', async () => {
  const large = SMALL.padEnd(300_000);
  const calls = Array.from({ length: MAX_WAITING + 2 }, () => open('filter', { 'content-length': large.length }));
  for (const { call } of calls) call.write('{');
  expect(await Promise.any(calls.map(({ reply }) => reply))).toEqual(refused(429, '64 large requests'));
  expect((await post('filter', SMALL))[0]).toBe(200);
  for (const { call } of calls) call.destroy();
  await until('a large body is served', async () => (await post('filter', large))[0] === 200, 10_000);
});
