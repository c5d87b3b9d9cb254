import { expect, test } from '@jest/globals';
import { meetsSelectors } from '../../src/plugins/dra/selectors.js';

const DEVICE = {
  name: 'gpu-0',
  attributes: {
    productName: { string: 'NVIDIA A100-SXM4-80GB' },
    index: { int: 3 },
    cudaComputeCapability: { version: '8.0.0' },
    'resource.kubernetes.io/pcieRoot': { string: 'pci0000:00' },
  },
  capacity: { memory: { value: '80Gi' } },
};
const OWN = "device.attributes['gpu.nvidia.com']";
const MEMORY = "device.capacity['gpu.nvidia.com'].memory";

test.each([
  ["device.driver == 'gpu.nvidia.com'", true],
  [`${OWN}.productName.lowerAscii().matches('^.*a100.*$')`, true],
  [`${OWN}.productName.contains('H100')`, false],
  [`${OWN}.index in [1, 3]`, true],
  [`'profile' in ${OWN} && ${OWN}.profile == '1g.5gb'`, false],
  [`cel.bind(gpu, ${OWN}, gpu.index > 3)`, false],
  [`${OWN}.cudaComputeCapability.isGreaterThan(semver('7.10.0'))`, true],
  [`${MEMORY}.compareTo(quantity('81920Mi')) >= 0`, true],
  [`${MEMORY}.isLessThan(quantity('80G'))`, false],
  [`${MEMORY} == quantity('80Gi')`, true],
  ["device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'", true],
  // A backtracking engine would not finish this.
  [`'${'a'.repeat(60)}!'.matches('^(a+)+$')`, false],
  [`${OWN}.profile == '1g.5gb'`, undefined],
  [`${OWN}.cudaComputeCapability.isLessThan(semver('8.0.0-rc1'))`, undefined],
  [`${MEMORY}.isInteger()`, undefined],
  ['[1, 2].all(n, n > 0)', undefined],
  ['device.driver ==', undefined],
])('the selector %s gives %s', (expression, expected) => {
  expect(meetsSelectors([expression], 'gpu.nvidia.com', DEVICE)).toBe(expected);
});
