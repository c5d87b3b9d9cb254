// A Scheduler on a World, with fake timers and a stub for the API server.
import { jest } from '@jest/globals';
import { Executor } from '../../src/controller/executor.js';
import { Scheduler } from '../../src/scheduling/scheduler.js';
import { GIVE_WAY_MS } from '../../src/api/timing.js';
import { probed } from './probe.js';
import { runtimeOf } from './runtime.js';
import { World, type PodState } from './world.js';

export function startScheduler(fleet, morePlugins = []) {
  const { plugins, take } = probed();
  const world = new World({ evictor: { grace: '0s' } }, [...plugins, ...morePlugins]).addNodes(fleet);
  jest.useFakeTimers({ now: world.now });
  const accept = () => Promise.resolve({ metadata: {} });
  const [create, patch] = [jest.fn(accept), jest.fn(accept)];
  const stopping = new AbortController();
  const runtime = runtimeOf(world, { api: { patch, create } }, stopping.signal);
  const executor = new Executor(runtime);
  const scheduler = new Scheduler(runtime, world.slimmer, executor);
  const raws = new Map();
  const add = (name: string, state: PodState) => {
    raws.set(name, world.rawPod(name, state));
    world.cluster.pods.set(world.slimmer.pod(raws.get(name)));
  };
  const filter = async (name: string, offered = [...world.cluster.nodeInfos.keys()]) => {
    const result = await scheduler.filter(raws.get(name), offered);
    return result.kind === 'pass' ? result.nodes : result.reason;
  };
  const preempt = async (name: string, node: string, victim: string) =>
    (await scheduler.preempt(raws.get(name), [{ node, victims: [victim], budgetViolations: 0 }])).length > 0;
  const rejected = async (name: string, offered: string[]) => {
    const answer = scheduler.filter(raws.get(name), offered);
    await jest.advanceTimersByTimeAsync(GIVE_WAY_MS);
    const { resolvable, unresolvable } = await answer;
    return [...resolvable, ...unresolvable];
  };
  return { world, runtime, stopping, executor, scheduler, create, patch, take, add, filter, preempt, rejected };
}
