import { expect, test } from '@jest/globals';
import { pino } from 'pino';
import request from 'supertest';
import { Refusal } from '../../src/api/hooks.js';
import { extenderApp } from '../../src/extender/app.js';
import { close, listen } from '../../src/extender/listen.js';
import { ApiError } from '../../src/kube/api.js';
import { Election } from '../../src/kube/election.js';
import { Metrics } from '../../src/telemetry/metrics.js';

const BIND = { PodName: 'p', PodNamespace: 'n', PodUID: 'u', Node: 'a' };

function recordedLog() {
  const lines = [];
  return { lines, log: pino({ level: 'debug' }, { write: (line) => lines.push(JSON.parse(line)) }) };
}

test.each([
  ['a bug', new TypeError('oops'), BIND, 'oops', true],
  ['a refusal', new Refusal('no room'), BIND, 'no room', false],
  ['an answer of the API server', new ApiError(500, 'etcd is down'), BIND, 'etcd is down', false],
  ['a bad request', undefined, {}, 'PodName', false],
  ['broken JSON', undefined, '{', 'not valid JSON', false],
])('the extender logs %s, with a stack only if it is unexpected', async (_name, error, body, text, stack) => {
  const { lines, log } = recordedLog();
  const app = extenderApp({ bind: () => Promise.reject(error) }, new Metrics(), log);
  const server = await listen(app, { flag: '--listen', host: '127.0.0.1', port: 0 });
  await request(server).post('/bind').type('json').send(body);
  await close(server, 0);
  expect(lines).toMatchObject([{ hook: 'bind', error: expect.stringContaining(text) }]);
  expect(lines[0].err?.stack).toEqual(stack ? expect.stringContaining('errors.test.ts') : undefined);
});

test.each([
  ['a bug', new TypeError('oops'), true],
  ['an answer of the API server', new ApiError(500, 'etcd is down'), false],
])('the election logs %s, with a stack only if it is unexpected', async (_name, error, stack) => {
  const { lines, log } = recordedLog();
  const stop = new AbortController();
  const read = () => {
    stop.abort();
    return Promise.reject(error);
  };
  await new Election({ read }, { lease: 'l', identity: 'i', duration: 1000, annotations: {} }, log).run(stop.signal);
  expect(lines).toMatchObject([{ error: error.message }]);
  expect(lines[0].err?.stack).toEqual(stack ? expect.stringContaining('errors.test.ts') : undefined);
});
