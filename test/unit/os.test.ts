import { expect, test } from '@jest/globals';
import type { PodSpec } from '../../src/api/manifest.js';
import { OLD_OS_LABEL, OS_LABEL, systemOfNode, WINDOWS_BUILD_LABEL } from '../../src/cache/os.js';
import { podFrom } from '../../src/lifecycle/workloads.js';
import { World } from '../support/world.js';

const named = (name: string) => ({ os: { name } });
const selecting = (system: string) => ({ nodeSelector: { [OS_LABEL]: system } });
const rule = (operator: string, ...values: string[]) => ({ key: OS_LABEL, operator, values });
const ARCH = { key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] };
const OLD = { nodeSelector: { [OLD_OS_LABEL]: 'windows' } };
const BUILD = { nodeSelector: { [WINDOWS_BUILD_LABEL]: '10.0.20348' } };
const build = (operator: string, ...values: string[]) => ({ key: WINDOWS_BUILD_LABEL, operator, values });
const requiring = (...terms: object[][]) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: terms.map((matchExpressions) => ({ matchExpressions })),
      },
    },
  },
});

function filter(spec: object) {
  const world = new World().addNodes(
    { name: 'linux' },
    { name: 'windows', os: 'windows', labels: { ...OLD.nodeSelector, ...BUILD.nodeSelector } },
  );
  world.addPod('pod', { spec: { ...spec } });
  return world.filter('pod');
}

const preferring = {
  affinity: {
    nodeAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [
        { weight: 1, preference: { matchExpressions: [rule('In', 'windows')] } },
      ],
    },
  },
};

test.each<[string, object, string[]]>([
  ['nothing', {}, ['linux']],
  ['spec.os.name', named('windows'), ['windows']],
  ['a node selector', selecting('windows'), ['windows']],
  ['both, in agreement', { ...named('windows'), ...selecting('windows') }, ['windows']],
  ['affinity with In', requiring([rule('In', 'windows')]), ['windows']],
  ['affinity with NotIn', requiring([rule('NotIn', 'linux')]), ['windows']],
  ['affinity with Exists', requiring([rule('Exists')]), ['linux', 'windows']],
  ['two rules in one term', requiring([rule('Exists'), rule('NotIn', 'windows')]), ['linux']],
  ['affinity to something else', requiring([ARCH]), ['linux']],
  ['Windows, or a term that does not say', requiring([rule('In', 'windows')], [ARCH]), ['linux', 'windows']],
  ['spec.os.name within a wider affinity', { ...named('windows'), ...requiring([rule('Exists')]) }, ['windows']],
  ['spec.os.name and affinity to something else', { ...named('windows'), ...requiring([ARCH]) }, ['windows']],
  ['the old label', OLD, ['windows']],
  ['affinity on the old label', requiring([{ ...rule('NotIn', 'linux'), key: OLD_OS_LABEL }]), ['windows']],
  ['a Windows build', BUILD, ['windows']],
  ['affinity to a Windows build', requiring([build('In', '10.0.20348')]), ['windows']],
  ['only a build to avoid', requiring([build('NotIn', '10.0.17763')]), ['linux']],
  ['only a preference', preferring, ['linux']],
])('a pod that states %s', (_, spec, nodes) => {
  expect(filter(spec)).toEqual(nodes);
});

test.each<[object, string]>([
  [
    { ...named('linux'), ...selecting('windows') },
    `spec.os.name is linux but the node selector ${OS_LABEL} is windows`,
  ],
  [{ ...named('windows'), ...requiring([rule('In', 'linux')]) }, 'spec.os.name is windows but its node affinity'],
  [{ ...selecting('linux'), ...requiring([rule('NotIn', 'linux')]) }, `${OS_LABEL} is linux but its node affinity`],
  [requiring([rule('In', 'linux'), rule('In', 'windows')]), 'its node affinity allows no value'],
  [{ ...named('linux'), ...OLD }, `spec.os.name is linux but the node selector ${OLD_OS_LABEL} is windows`],
  [{ ...named('linux'), ...BUILD }, `but the node selector ${WINDOWS_BUILD_LABEL} means windows`],
  [
    { ...named('linux'), ...requiring([build('Exists')]) },
    `its node affinity on ${WINDOWS_BUILD_LABEL} rules that out`,
  ],
  [selecting('freebsd'), 'it needs a freebsd node, and the cluster has none'],
])('%j waits: %s', (spec, reason) => {
  expect(filter(spec)).toEqual(expect.stringContaining(reason));
});

test.each<[object, object | undefined]>([
  [{}, { [OS_LABEL]: 'linux' }],
  [
    { ...named('windows'), nodeSelector: { pool: 'a' } },
    { pool: 'a', [OS_LABEL]: 'windows' },
  ],
  [requiring([rule('NotIn', 'linux')]), { [OS_LABEL]: 'windows' }],
  [requiring([rule('Exists')]), undefined],
  [OLD, OLD.nodeSelector],
  [BUILD, { ...BUILD.nodeSelector, [OS_LABEL]: 'windows' }],
  [{ runtimeClassName: 'any' }, undefined],
  [{ runtimeClassName: 'any', ...named('windows') }, { [OS_LABEL]: 'windows' }],
])('a pod made from the template %j selects %j', (spec, nodeSelector) => {
  const made = podFrom({ spec: { containers: [], ...spec } as PodSpec }, {}, {}, new World().config);
  expect(made.spec.nodeSelector).toEqual(nodeSelector);
});

test.each<[Record<string, string>, string, string]>([
  [{ [OS_LABEL]: 'linux', ...OLD.nodeSelector }, 'windows', 'linux'],
  [OLD.nodeSelector, '', 'windows'],
  [BUILD.nodeSelector, '', 'windows'],
  [{}, 'windows', 'windows'],
  [{}, '', 'linux'],
])('a node with the labels %j that reports "%s" runs %s', (labels, operatingSystem, system) => {
  expect(systemOfNode({ metadata: { labels }, status: { nodeInfo: { operatingSystem } } })).toBe(system);
});
