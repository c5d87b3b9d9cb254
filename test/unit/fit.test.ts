import { expect, test } from '@jest/globals';
import { tolerates } from '../../src/api/selectors.js';
import { World } from '../support/world.js';

test.each([
  ['Gt', '950', true],
  ['Gt', '900', false],
  ['Gt', '1000', true],
  ['Lt', '850', true],
  ['Lt', '-5', true],
  ['Lt', '900', false],
  ['Gt', 'gold', false],
  ['Gt', '0950', false],
  ['Lt', undefined, false],
])('a toleration of %s 900 tolerates the value %s: %s', (operator, value, tolerated) => {
  const taint = { key: 'sla', value, effect: 'NoSchedule' };
  expect(tolerates([{ key: 'sla', operator, value: '900' }], taint)).toBe(tolerated);
  expect(tolerates([{ key: 'other', operator, value: '900' }], taint)).toBe(false);
});

const pending = (reason: string) => ({ conditions: [{ type: 'PodResizePending', status: 'True', reason }] });

test.each([
  ['is growing', 4, 1, 1, pending('Deferred'), 4],
  ['is shrinking', 1, 3, 1, {}, 3],
  ['can never grow', 64, 1, 1, pending('Infeasible'), 1],
  ['can never grow, by the field of older versions', 64, 1, 1, { resize: 'Infeasible' }, 1],
  ['can never grow beyond an earlier resize', 64, 1, 2, pending('Infeasible'), 2],
])('a pod that %s counts as it does for kube-scheduler', (_, wanted, inForce, allocated, more, counted) => {
  const allocation = { resources: { requests: { cpu: inForce } }, allocatedResources: { cpu: allocated } };
  const resources = { requests: { cpu: wanted } };
  const ways = [
    { cpu: wanted, status: { containerStatuses: [{ name: 'main', ...allocation }], ...more } },
    {
      spec: { initContainers: [{ name: 'side', restartPolicy: 'Always', resources }] },
      status: { initContainerStatuses: [{ name: 'side', ...allocation }], ...more },
    },
    { spec: { resources }, status: { ...allocation, ...more } },
  ];
  const cpus = ways.map((state) => new World().addPod('pod', { node: 'node', ...state }).needs.requests.cpu);
  expect(cpus).toEqual(ways.map(() => counted * 1000));
});
