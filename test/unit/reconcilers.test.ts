// When the reconcilers run, on a fake clock.
import { afterEach, expect, jest, test } from '@jest/globals';
import type { Executor } from '../../src/controller/executor.js';
import { Reconcilers } from '../../src/controller/reconcilers.js';
import { NOTHING } from '../../src/framework/actions.js';
import { runtimeOf } from '../support/runtime.js';
import { World } from '../support/world.js';

afterEach(() => void jest.useRealTimers());

test('a reconciler of the whole cluster is told since when the view has been fresh', async () => {
  const told: number[] = [];
  function* reconcileAll(_view, since: number) {
    yield;
    told.push(since);
    return NOTHING;
  }
  const world = new World();
  jest.useFakeTimers({ now: world.now });
  let fresh = true;
  const plugins = [{ name: 'probe', reconcilers: [{ reconcileAll }] }];
  const executor = { perform: () => Promise.resolve() } as unknown as Executor;
  const reconcilers = new Reconcilers(runtimeOf(world, { plugins, isFresh: () => fresh }), executor);
  for (fresh of [true, true, false, true]) {
    reconcilers.tick();
    await jest.advanceTimersByTimeAsync(100_000);
  }
  expect(told.map((since) => Math.round((since - world.now) / 1000))).toEqual([0, 0, 300]);
});
