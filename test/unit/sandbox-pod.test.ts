import { expect, test } from '@jest/globals';
import type { RawPod } from '../../src/api/manifest.js';
import { boundPod } from '../../src/sandbox/bound-pod.js';
import { SIMULATED_KUBELET } from '../../src/api/timing.js';
import { SimulatedPod } from '../../src/sandbox/simulated-pod.js';
import { pod, type PodOptions } from '../support/manifests.js';

function bound(options: PodOptions, metadata: object = {}) {
  const raw = pod('p', { ...options, spec: { nodeName: 'n', ...options.spec } });
  return boundPod({ ...raw, metadata: { ...raw.metadata, ...metadata } } as unknown as RawPod)!;
}

const deleted = (grace: number) => ({ deletionTimestamp: '2030-01-01T00:00:00Z', deletionGracePeriodSeconds: grace });

const init = (name: string, script: string) => ({ name, command: ['sh', '-c', script] });

test.each<[string, PodOptions, object, number, object]>([
  ['exits after a fraction of a second', { seconds: 0.25 }, {}, 250 + SIMULATED_KUBELET.lagMs, { phase: 'Succeeded' }],
  ['fails with its exit code', { seconds: 2, exitCode: 7 }, {}, 2000 + SIMULATED_KUBELET.lagMs, { phase: 'Failed' }],
  [
    'reads args too',
    { container: { command: ['sleep'], args: ['3'] } },
    {},
    3000 + SIMULATED_KUBELET.lagMs,
    { phase: 'Succeeded' },
  ],
  [
    'meets its deadline first',
    { seconds: 9, spec: { activeDeadlineSeconds: 1 } },
    {},
    1000 + SIMULATED_KUBELET.lagMs,
    { reason: 'DeadlineExceeded' },
  ],
  [
    'takes its time to stop after a deadline',
    { stopAfter: 5, spec: { activeDeadlineSeconds: 1 } },
    {},
    6000,
    { reason: 'DeadlineExceeded' },
  ],
  [
    'is killed when the grace after a deadline ends',
    { container: { command: ['sh', '-c', "trap '' TERM; serve"] }, spec: { activeDeadlineSeconds: 1 } },
    {},
    31_000,
    { containerStatuses: [{ state: { terminated: { exitCode: 137 } } }] },
  ],
  [
    'starts when its init containers have run in turn',
    { spec: { initContainers: [init('a', 'sleep 1'), init('b', 'true'), init('c', 'sleep 2')] } },
    {},
    3000,
    { phase: 'Running' },
  ],
  [
    'meets its deadline while stuck in an init container',
    { spec: { activeDeadlineSeconds: 2, initContainers: [init('a', 'sleep infinity')] } },
    {},
    2000 + SIMULATED_KUBELET.lagMs,
    { phase: 'Failed', containerStatuses: [{ state: { waiting: { reason: 'PodInitializing' } } }] },
  ],
  ['stops after its preStop sleep', { stopAfter: 5 }, deleted(30), 5000, { phase: 'Failed' }],
  ['stops when its grace period ends first', { stopAfter: 20 }, deleted(2), 2000, { phase: 'Failed' }],
  ['turns ready after its delay', { readyAfter: 4 }, {}, 4000, { containerStatuses: [{ ready: true }] }],
  [
    'is restarted in place under OnFailure',
    { seconds: 1, exitCode: 1, spec: { restartPolicy: 'OnFailure' } },
    {},
    2000,
    { phase: 'Running', containerStatuses: [{ restartCount: 1 }] },
  ],
])('a simulated pod %s', (_, options, metadata, at, status) => {
  const subject = bound(options, metadata);
  const life = new SimulatedPod(subject, 0, '10.128.0.2');
  let next = life.advance(subject, 0);
  expect(life.status(subject, 0)).toMatchObject({ phase: options.spec?.initContainers ? 'Pending' : 'Running' });
  while (next < at) next = life.advance(subject, next);
  expect(next).toBe(at);
  expect(life.status(subject, at - 1)).not.toMatchObject(status);
  life.advance(subject, at);
  expect(life.status(subject, at)).toMatchObject(status);
});

test('a simulated pod that always restarts runs on, whatever its command', () => {
  const subject = bound({ seconds: 1, spec: { restartPolicy: 'Always' } });
  expect(new SimulatedPod(subject, 0, '10.128.0.2').advance(subject, 0)).toBe(Infinity);
});
