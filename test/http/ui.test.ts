import { afterAll, beforeAll, expect, test } from '@jest/globals';
import request from 'supertest';
import { MAIN, run } from '../support/tools.js';
import { serveWorld, TOKEN } from '../support/ui.js';
import { until } from '../support/until.js';
import { World } from '../support/world.js';

const world = new World().addNodes({ name: 'gpu-1', gpus: 1 });
let ui;
beforeAll(async () => {
  ui = await serveWorld(world);
});
afterAll(() => ui.stop());

const get = (path) => request(ui.origin).get(path).query({ token: TOKEN });
const ROUTES = ['/', '/main.js', '/main.css', '/api/cluster', '/api/node?name=gpu-1'];

test.each(ROUTES)('%s is served only with the token, to its own host and origin', async (path) => {
  const { headers } = await get(path).set('Origin', ui.origin).expect(200);
  expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';/);
  expect(headers['content-security-policy']).not.toContain('unsafe');
  expect(headers).toMatchObject({ 'referrer-policy': 'no-referrer', 'cache-control': 'no-store' });
  await get(path).set('Host', 'localhost:8080').expect(200);

  await request(ui.origin).get(path).expect(401);
  for (const token of ['', TOKEN.toUpperCase(), `${TOKEN}é`, [TOKEN, TOKEN]])
    await request(ui.origin).get(path).query({ token }).expect(401);
  for (const host of ['example.com', 'localhost.example.com', '127.0.0.1.example.com:80'])
    await get(path).set('Host', host).expect(403);
  for (const origin of ['https://example.com', 'null', 'http://127.0.0.1:1'])
    await get(path).set('Origin', origin).expect(403);
});

test('it takes no writes', async () => {
  await request(ui.origin).post('/api/cluster').query({ token: TOKEN }).expect(405, 'berth ui only reads.');
});

test.each([
  ['namespace=test', 'name: expected the name of a Kubernetes object'],
  ['namespace=test&name=a/log', 'name: expected the name of a Kubernetes object'],
  ['namespace=..&name=a', 'namespace: expected the name of a Kubernetes object'],
  ['namespace=test&name=absent', 'there is no pod absent in namespace test'],
])('explain refuses %s', async (query, message) => {
  await get(`/api/explain?${query}`).expect(400, message);
});

test('the cluster is sent again only after a change', async () => {
  const { headers } = await get('/api/cluster');
  const again = () => get('/api/cluster').set('If-None-Match', headers.etag);
  await again().expect(304);
  world.addPod('train', { gpus: 1, node: 'gpu-1' });
  const { body } = await until('it has changed', () => again().expect(200));
  expect(body.status.gpuNodes[0].holders).toEqual([{ namespace: 'test', name: 'train' }]);
});

test.each(['0.0.0.0:0', ':0'])('the command refuses to listen on %s', async (address) => {
  const result = await run(process.execPath, [MAIN, 'ui', '--listen', address], {
    env: { KUBECONFIG: '/nonexistent' },
  });
  expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('only on loopback') });
});
