// Caps that are larger than a Lease could list.
import { expect, test } from '@jest/globals';
import { berth, conditionOf, nodes, pod, until, useCluster } from '../support/harness.js';

const c = useCluster({ config: { gpu: { defaultSlots: 'auto' } }, nodes: nodes('gpu', 12, { gpus: 100 }) });

const CAP = 1010;
const LONG = 'x'.repeat(240);

test('a cap of over 1,000 is reached and not passed, in a burst through two replicas', async () => {
  const label = (labels) => c.patch('Namespace', c.namespace, { metadata: { labels: berth(labels) } });
  const bound = () => c.pods().filter(({ spec }) => spec.nodeName).length;
  const capped = (key) => c.pods().filter((each) => conditionOf(each, 'PodScheduled')?.message?.includes(key)).length;
  const second = await c.addBerth();
  await c.addScheduler(second);
  await label({ 'gpu-max-slots': `${CAP}`, 'gpu-max': `${CAP + 10}` });
  await c.createAll(Array.from({ length: CAP + 30 }, (_, index) => pod(`${LONG}-${index}`, { gpus: 1 })));
  await until('the rest wait for a slot', () => bound() >= CAP && capped('gpu-max-slots') === 30, 180_000);
  expect(bound()).toBe(CAP);
  await label({ 'gpu-max-slots': null });
  await until('the rest wait for GPUs', () => bound() >= CAP + 10 && capped('gpu-max') === 20, 60_000);
  expect(bound()).toBe(CAP + 10);
  expect(await second.metric('berth_hook_requests_total', { hook: 'bind' })).toBeGreaterThan(0);
}, 300_000);
