// Whom Berth wakes when one of its nominations ends. The end-to-end tests need this only before Kubernetes 1.33.
import { afterEach, expect, jest, test } from '@jest/globals';
import { Executor } from '../../src/controller/executor.js';
import { record } from '../support/records.js';
import { Nominations } from '../../src/scheduling/compat/nominations.js';
import { Store } from '../../src/scheduling/store.js';
import { Writer } from '../../src/scheduling/writer.js';
import { runtimeOf } from '../support/runtime.js';
import { World, type PodState } from '../support/world.js';

afterEach(() => void jest.useRealTimers());

const refused = (message: string, status = {}) => ({
  conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }],
  ...status,
});
const NOMINATED = { cpu: 3, status: refused('Berth: waiting', { nominatedNodeName: 'a' }) };
const STEERED = { ...NOMINATED, annotations: record('wake', { nonce: '1', node: 'a' }) };

/** Takes the pod `head` from one state to the next, or deletes it, and returns the other pods that are then woken. */
async function woken(before: PodState, after: PodState | undefined): Promise<string[]> {
  const world = new World().addNodes({ name: 'a', cpu: 4 });
  jest.useFakeTimers({ now: world.now });
  const paths: string[] = [];
  const runtime = runtimeOf(world, { api: { patch: (path: string) => Promise.resolve(paths.push(path)) } });
  const writer = new Writer(runtime, new Executor(runtime));
  new Nominations(runtime, new Store(runtime, writer), writer);
  const head = world.addPod('head', before);
  world.addPod('kept-out', { cpu: 1, status: refused('Insufficient cpu') });
  world.addPod('too-large', { cpu: 5, status: refused('Insufficient cpu') });
  world.addPod('parked', { cpu: 1, status: refused('Berth: waiting') });
  if (after) world.addPod('head', after);
  else world.cluster.pods.remove(head);
  await jest.advanceTimersByTimeAsync(60_000);
  return paths.map((path) => path.split('/').at(-2)!).filter((name) => name !== 'head');
}

test.each<[string, PodState, PodState | undefined, string[]]>([
  ['a nomination that is cleared wakes the pod that it kept out, once', STEERED, { cpu: 3 }, ['kept-out']],
  ['so does one whose pod is deleted', STEERED, undefined, ['kept-out']],
  ['so does one whose pod goes elsewhere', STEERED, { ...STEERED, node: 'b' }, ['kept-out']],
  ['one that stands wakes nobody', STEERED, STEERED, []],
  ['nor does one that is taken up', STEERED, { ...STEERED, node: 'a' }, []],
  ["nor does kube-scheduler's own", NOMINATED, { cpu: 3 }, []],
])('%s', async (_title, before, after, expected) => {
  expect(await woken(before, after)).toEqual(expected);
});
