import { expect } from '@jest/globals';
import { berth, deployment, isServing, requiredTerm, scenario, until, type Scenario } from './support/harness.js';

const serving = (s: Scenario, app: string, node: string) =>
  until(`${app} serves on ${node}`, () => s.pods({ app }).find((pod) => isServing(pod) && pod.spec.nodeName === node));

scenario('a pod whose affinity is broken is evicted, and its replacement follows', async (s) => {
  await s.create(
    deployment('web', { on: 'node-1' }),
    deployment('cache', {
      annotations: berth({ 'required-during-execution': 'true' }),
      spec: { affinity: { podAffinity: requiredTerm({ app: 'web' }) } },
    }),
  );
  const { name } = (await serving(s, 'cache', 'node-1')).metadata;

  await s.patch('Deployment', 'web', {
    spec: { template: { spec: { nodeSelector: { 'kubernetes.io/hostname': 'node-3' } } } },
  });
  await serving(s, 'cache', 'node-3');
  await until('the old pod is gone', () => !s.pod(name));
  expect(await s.events(name)).toContainEqual(expect.objectContaining({ reason: 'Evicted' }));
});
