import { expect, test } from '@jest/globals';
import type { RawPod } from '../../src/api/manifest.js';
import { boundPod, SimulatedPod } from '../../src/sandbox/simulated-pod.js';
import { pod, type PodOptions } from '../support/manifests.js';

function bound(options: PodOptions, metadata: object = {}) {
  const raw = pod('p', { ...options, spec: { nodeName: 'n', ...options.spec } });
  return boundPod({ ...raw, metadata: { ...raw.metadata, ...metadata } } as unknown as RawPod)!;
}

const deleted = (grace: number) => ({ deletionTimestamp: '2030-01-01T00:00:00Z', deletionGracePeriodSeconds: grace });

test.each<[string, PodOptions, object, number, object]>([
  ['exits after a fraction of a second', { seconds: 0.25 }, {}, 250, { phase: 'Succeeded' }],
  ['fails with its exit code', { seconds: 2, exitCode: 7 }, {}, 2000, { phase: 'Failed' }],
  ['reads args too', { container: { command: ['sleep'], args: ['3'] } }, {}, 3000, { phase: 'Succeeded' }],
  [
    'meets its deadline first',
    { seconds: 9, spec: { activeDeadlineSeconds: 1 } },
    {},
    1000,
    { reason: 'DeadlineExceeded' },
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
  const life = new SimulatedPod(0, '10.128.0.2');
  expect(life.advance(subject, 0)).toBe(at);
  expect(life.status(subject, 0)).toMatchObject({ phase: 'Running' });
  life.advance(subject, at);
  expect(life.status(subject, at)).toMatchObject(status);
});

test('a simulated pod that always restarts runs on, whatever its command', () => {
  const subject = bound({ seconds: 1, spec: { restartPolicy: 'Always' } });
  expect(new SimulatedPod(0, '10.128.0.2').advance(subject, 0)).toBe(Infinity);
});
