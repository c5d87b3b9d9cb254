// The steps between a group's plan and its Bindings. The API server here is a stub.
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { ApiError } from '../../src/kube/api.js';
import { DryRuns } from '../../src/scheduling/dry-runs.js';
import { STARTING_AT_ONCE } from '../../src/api/timing.js';
import { Turns } from '../../src/scheduling/turns.js';
import { UNSCHEDULABLE } from '../support/findings.js';
import { runtimeOf } from '../support/runtime.js';
import { World } from '../support/world.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

const planOf = (name, size) => ({
  members: Array.from({ length: size }, (_, n) => ({
    uid: `${name}${n}`,
    name: `${name}${n}`,
    namespace: 'default',
    volumeClaims: [],
    resourceClaims: [],
  })),
});

describe('gated groups', () => {
  function start(...plans) {
    const lifted = [];
    const world = new World();
    const turns = new Turns(runtimeOf(world), ({ name }) => lifted.push(name));
    for (const plan of plans) for (const pod of plan.members) turns.request(pod, plan);
    return { world, turns, lifted, groups: () => [...new Set(lifted.map((name) => name[0]))].join('') };
  }

  test('start in turn, and a single pod waits for none', () => {
    const plans = [...'abc'].map((name) => planOf(name, STARTING_AT_ONCE));
    const { turns, lifted, groups } = start(...plans, planOf('s', 1));
    expect([groups(), lifted.length]).toEqual(['as', STARTING_AT_ONCE + 1]);
    for (const pod of plans[0].members) turns.done(pod);
    expect([groups(), lifted.length]).toEqual(['asb', 2 * STARTING_AT_ONCE + 1]);
  });

  test('do not wait for a group that kube-scheduler has turned away', () => {
    const { world, groups } = start(...[...'ab'].map((name) => planOf(name, STARTING_AT_ONCE)));
    expect(groups()).toBe('a');
    world.addPod('a0', { status: UNSCHEDULABLE });
    expect(groups()).toBe('ab');
  });

  test('keep their gates if they lose their nodes meanwhile', () => {
    const lost = planOf('b', 2);
    const first = planOf('a', 10);
    const { turns, groups } = start(first, lost, { members: lost.members });
    for (const pod of [...lost.members, ...first.members]) turns.done(pod);
    expect(groups()).toBe('a');
  });
});

describe('dry runs', () => {
  const plan = planOf('m', 3);
  const on = (node, members = plan.members) => members.map((pod) => ({ pod, node }));

  function start(refused = () => false) {
    const create = jest.fn((path) =>
      refused(path) ? Promise.reject(new ApiError(403, 'denied')) : Promise.resolve({}),
    );
    const ended = jest.fn();
    return { create, ended, dryRuns: new DryRuns({ create }, ended) };
  }

  test('are made once for each member and node, as the members come', async () => {
    const { create, dryRuns } = start();
    const passes = [];
    for (const assignments of [on('x', plan.members.slice(0, 1)), on('x'), on('x'), on('y'), on('y')]) {
      passes.push(dryRuns.check(plan, assignments));
      await jest.advanceTimersByTimeAsync(0);
    }
    expect(passes).toEqual([false, false, true, false, true]);
    expect(create.mock.calls.map(([path]) => path)).toEqual(Array(6).fill(expect.stringContaining('dryRun=All')));
  });

  test('name the member that is refused, and never count as passed', async () => {
    const { ended, dryRuns } = start((path) => path.includes('/m1/'));
    dryRuns.check(plan, on('x'));
    await jest.advanceTimersByTimeAsync(0);
    expect(ended.mock.calls).toEqual([[plan, expect.objectContaining({ cause: expect.stringContaining('of m1') })]]);
    expect(dryRuns.check(plan, on('x'))).toBe(false);
  });
});
