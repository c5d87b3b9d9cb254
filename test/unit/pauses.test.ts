import { expect, test } from '@jest/globals';
import { API } from '../../src/api/timing.js';
import { Pauses } from '../../src/kube/pauses.js';

const CALLS = {
  binding: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/binding' },
  claim: { method: 'PUT', path: '/apis/coordination.k8s.io/v1/namespaces/n/leases/gpu-a' },
  election: { method: 'PUT', path: '/apis/coordination.k8s.io/v1/namespaces/n/leases/controller', urgent: true },
  podWatch: { method: 'GET', path: '/api/v1/pods?watch=true', urgent: true },
  nodeWatch: { method: 'GET', path: '/api/v1/nodes?watch=true', urgent: true },
  tryA: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/eviction?dryRun=All' },
  evictA: { method: 'POST', path: '/api/v1/namespaces/n/pods/a/eviction' },
  evictB: { method: 'POST', path: '/api/v1/namespaces/n/pods/b/eviction' },
};
const ANSWER = new Error('too many requests');

test.each([
  ['binding', false, ['binding', 'claim']],
  ['election', false, ['election']],
  ['podWatch', false, ['podWatch']],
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
