import { expect, test } from '@jest/globals';
import { API } from '../../src/api/timing.js';
import { ApiError } from '../../src/kube/api.js';
import { Pauses } from '../../src/kube/pauses.js';
import { Reflector } from '../../src/kube/reflector.js';
import { createLog } from '../../src/telemetry/log.js';

const CALLS = {
  binding: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/binding' },
  claim: { method: 'PUT', path: '/apis/coordination.k8s.io/v1/namespaces/n/leases/gpu-a' },
  election: { method: 'PUT', path: '/apis/coordination.k8s.io/v1/namespaces/n/leases/controller', urgent: true },
  podWatch: { method: 'GET', path: '/api/v1/pods?watch=true', urgent: true },
  nodeWatch: { method: 'GET', path: '/api/v1/nodes?watch=true', urgent: true },
  podList: { method: 'GET', path: '/api/v1/pods?limit=500' },
  jobSetList: { method: 'GET', path: '/apis/jobset.x-k8s.io/v1alpha2/jobsets?limit=500' },
  tryA: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/eviction?dryRun=All' },
  evictA: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/eviction' },
  evictB: { method: 'POST', path: '/api/v1/namespaces/n/pods/b/eviction' },
};
const ANSWER = new Error('too many requests');

test.each([
  ['binding', false, ['binding', 'claim']],
  ['election', false, ['election']],
  ['podWatch', false, ['podWatch']],
  ['jobSetList', false, ['jobSetList']],
  ['tryA', false, ['tryA', 'evictA', 'evictB']],
  ['tryA', true, ['tryA', 'evictA']],
])('a 429 for %s (by a budget: %s) pauses %j', (refused, byBudget, paused) => {
  const pauses = new Pauses(() => 0);
  pauses.start(CALLS[refused], ANSWER, '1', byBudget);
  expect(Object.keys(CALLS).filter((name) => pauses.answerFor(CALLS[name]) === ANSWER)).toEqual(paused);
});

test.each([
  [['2'], 2000],
  [['5', '1'], 5000],
  [['86400'], API.longestRetryAfterMs],
  [['Fri, 01 Jan 2999 00:00:00 GMT'], API.longestRetryAfterMs],
  [['Mon, 01 Jan 2001 00:00:00 GMT'], 0],
  [['0'], 0],
  [['soon'], 0],
  [[''], 0],
])('Retry-After %j pauses for %d ms', (headers, ms) => {
  let now = 0;
  const pauses = new Pauses(() => now);
  for (const header of headers) pauses.start(CALLS.binding, ANSWER, header, false);
  now = ms - 1;
  expect(pauses.answerFor(CALLS.binding)).toBe(ms > 0 ? ANSWER : undefined);
  now = ms;
  expect(pauses.answerFor(CALLS.binding)).toBeUndefined();
});

// Each call gets the next answer. 200 is a list, or a watch that ends in good order.
test.each([
  ['a kind that is not served stays so', false, [404, 429], 0, { live: true, emptied: 1, failures: 0 }],
  ['a kind that is served and needed is stale', false, [200, 200, 429], 0, { live: false, emptied: 0, failures: 1 }],
  ["an operator's kind is kept", true, [200, 200, 429], 0, { live: true, emptied: 0, failures: 0 }],
  ["an operator's kind is done without at last", true, [200, 200, 429], 200, { live: true, emptied: 1, failures: 0 }],
])('after a 429, %s', async (_, mayBeRefused, codes, ageMs, expected) => {
  const stop = new AbortController();
  const [left, counts] = [[...codes], { emptied: 0, failures: 0 }];
  let seen;
  const answer = (reply) => async () => {
    const code = left.shift();
    if (code === undefined) {
      seen = { ...counts, live: reflector.live };
      stop.abort();
    }
    if (code === 429) reflector.confirmedAt = Date.now() - ageMs;
    if (code !== 200) throw new ApiError(code, 'refused');
    return reply;
  };
  const api = { listPages: answer('1'), open: answer({ setEncoding: () => [] }) };
  const sink = { replace() {}, unavailable: () => counts.emptied++, mayBeRefused };
  const source = { path: '/things', watchSeconds: 0.1 };
  const reflector = new Reflector(api, source, sink, createLog('silent'), () => counts.failures++);
  await reflector.run(stop.signal);
  expect(seen).toEqual(expected);
});
