import { expect } from '@jest/globals';
import { conditionOf, containerOf, hasEnded, ON_ADDED_NODE, pod, scenario, until } from './support/harness.js';

scenario('GPU jobs run one at a time and in order, on a node that advertises eight GPUs', async (s) => {
  await s.addNode('gpu');
  const gpus = { 'nvidia.com/gpu': '8' };
  await s.patch('Node', 'gpu', { status: { capacity: gpus, allocatable: gpus } }, 'status');
  type Node = { status: { allocatable: Record<string, string> } };
  await until('it has the GPUs', async () => (await s.get<Node>('Node', 'gpu'))?.status.allocatable['nvidia.com/gpu']);

  const placed = new Set<string>();
  s.onPod(({ metadata, spec }) => {
    if (spec.nodeName) placed.add(metadata.name);
    expect(s.pods().filter((each) => each.spec.nodeName && !hasEnded(each)).length).toBeLessThanOrEqual(1);
  });
  const names = ['a', 'b', 'c', 'd'];
  await s.create(...names.map((name) => pod(name, { gpus: 1, stopAfter: 2, spec: ON_ADDED_NODE })));
  const runs = (name: string) => until(`${name} runs`, () => containerOf(s.pod(name))?.state.running);

  await runs('a');
  await until('the others wait', () =>
    names.slice(1).every((name) => conditionOf(s.pod(name), 'PodScheduled')?.status === 'False'),
  );
  await s.exit('a', 0);
  await runs('b');
  await s.exit('b', 1);
  await runs('c');
  // It holds the slot while it stops.
  await s.delete('Pod', 'c');
  await runs('d');
  expect([...placed]).toEqual(names);
});
