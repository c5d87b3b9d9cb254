import { afterEach, expect, jest, test } from '@jest/globals';
import { wakeRecord } from '../../src/api/records.js';
import { NOTICE_GAP_MS, ORPHAN_MS, SETTLE_MS } from '../../src/api/timing.js';
import { startScheduler } from '../support/scheduler.js';

afterEach(() => void jest.useRealTimers());

const refused = (message: string) => [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];

test.each([
  ['is retried when that goes, although the node is still planned for the other', 3, true],
  ['is left alone if it would not fit anyway', 5, false],
])('a pod that a nomination may have kept out %s', async (_name, cpu, isRetried) => {
  const { world, add, patch } = startScheduler([{ name: 'gpu', cpu: 4, gpus: 8 }]);
  const annotations = wakeRecord.write({ nonce: 'n', node: 'gpu' });
  const head = { gpus: 1, cpu: 3, age: 9, annotations };
  add('head', { ...head, status: { nominatedNodeName: 'gpu', conditions: refused('Berth: waiting') } });
  add('next', { gpus: 1, cpu, status: { conditions: refused('Insufficient cpu') } });
  await jest.advanceTimersByTimeAsync(10);
  add('head', { ...head, status: { conditions: refused('its volume is in use') } });
  await jest.advanceTimersByTimeAsync(SETTLE_MS + 10);
  expect([...world.cluster.podsOn('gpu')].map(({ name }) => name)).toEqual(['head']);
  expect(patch.mock.calls.some(([path]) => path.includes('/pods/next/'))).toBe(isRetried);
});

test.each([
  ['stays while its node is kept for the pod', 'free', []],
  ['is taken back once another node is', 'taken', [null]],
])("Berth's own nomination %s", async (_name, node, written) => {
  const { world, add, patch } = startScheduler(['free', 'taken'].map((name) => ({ name, gpus: 1 })));
  add('holder', { gpus: 1, node: 'taken' });
  const annotations = wakeRecord.write({ nonce: 'n', node });
  const status = { nominatedNodeName: node, conditions: refused('its volume is in use') };
  add('waiter', { gpus: 1, annotations, status });
  await jest.advanceTimersByTimeAsync(ORPHAN_MS + 10);
  expect(world.cluster.nodeOf('waiter')).toBe('free');
  expect(patch.mock.calls.map(([, body]) => body.status.nominatedNodeName)).toEqual(written);
});

test('parked pods whose messages are out of date are woken one at a time, and all in the end', async () => {
  const { add, patch } = startScheduler([{ name: 'gpu', gpus: 8 }]);
  add('holder', { gpus: 1, node: 'gpu' });
  for (let n = 0; n < 50; n++) add(`waiter-${n}`, { gpus: 1, status: { conditions: refused('Berth: an old reason') } });
  await jest.advanceTimersByTimeAsync(5 * NOTICE_GAP_MS.quiet);
  expect(patch.mock.calls.length).toBeGreaterThan(0);
  expect(patch.mock.calls.length).toBeLessThanOrEqual(6);
  await jest.advanceTimersByTimeAsync(50 * NOTICE_GAP_MS.quiet);
  expect(patch).toHaveBeenCalledTimes(50);
});
