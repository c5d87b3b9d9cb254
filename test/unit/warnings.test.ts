import { expect, test } from '@jest/globals';
import type { KubeObject } from '../../src/sandbox/client.js';
import { draftOf, warningsOf } from '../../src/report/warnings.js';
import { berth, cronJob, deployment, job, pod, podTemplate, statefulSet } from '../support/manifests.js';
import { World } from '../support/world.js';

const world = new World();
const STOCK = { schedulerName: undefined };
const ONCE = { annotations: berth({ 'run-once': 'command: [migrate]' }) };
const SAFE = { strategy: { rollingUpdate: { maxUnavailable: 0 } } };

function warnings(manifest: KubeObject): string[] {
  const draft = draftOf(manifest.kind, JSON.parse(JSON.stringify(manifest)), 'test', world)!;
  return warningsOf({ ...draft, pod: world.slimmer.pod(draft.raw) }, world.view).map(
    ({ advice, message, fix }) => `${advice ? 'advice' : 'mistake'}: ${message}; ${fix}`,
  );
}

const labelled = (object: KubeObject): KubeObject => ({
  ...object,
  metadata: { ...object.metadata, labels: berth({ colocate: 'shop' }) },
});

test.each([pod, podTemplate, job, cronJob, deployment, statefulSet])('a misspelt key is found by way of %p', (make) => {
  expect(warnings(make('a', { labels: berth({ colocat: 'shop' }) }))).toEqual([
    expect.stringContaining('did you mean berth.scheduler/colocate?'),
  ]);
  expect(warnings(make('a', { labels: berth({ colocate: 'shop' }) }))).toEqual([]);
});

test.each<[string, KubeObject, RegExp]>([
  ['a key without the scheduler', job('a', { labels: berth({ colocate: 'a' }), spec: STOCK }), /schedulerName: berth/],
  ['a key on the workload', labelled(deployment('a')), /^mistake: .* move it to spec\.template\.metadata\.labels/],
  ['a key on a CronJob', labelled(cronJob('a')), /spec\.jobTemplate\.spec\.template\.metadata\.labels/],
  [
    'two operating systems',
    pod('a', { os: 'linux', spec: { nodeSelector: { 'kubernetes.io/os': 'windows' } } }),
    /^mistake: .*make them agree/,
  ],
  ['run-once in a Job', job('a', ONCE), /^mistake: .*only in the pod template of a Deployment/],
  ['run-once in a bare pod', pod('a', ONCE), /^mistake: .*only in the pod template of a Deployment/],
  ['run-once with the default strategy', deployment('a', ONCE), /^advice: .*maxUnavailable: 0/],
  [
    'a volume that the task cannot share',
    deployment(
      'a',
      {
        ...ONCE,
        container: { volumeMounts: [{ name: 'data', mountPath: '/data' }] },
        spec: { volumes: [{ name: 'data', ephemeral: {} }] },
      },
      SAFE,
    ),
    /^mistake: Its run-once task cannot run: it cannot share the ephemeral volume data/,
  ],
])('%s gets one warning', (_name, manifest, words) => {
  expect(warnings(manifest)).toEqual([expect.stringMatching(words)]);
});

test.each<[string, KubeObject]>([
  ['a GPU job of another scheduler', job('a', { gpus: 1, spec: STOCK })],
  ['run-once in a Deployment', deployment('a', ONCE, SAFE)],
  [
    "run-once in a ReplicaSet's pod",
    {
      ...pod('a', ONCE),
      metadata: { ...ONCE, ownerReferences: [{ kind: 'ReplicaSet', name: 'a', uid: 'a', controller: true }] },
    },
  ],
  ["a server's key in a PodTemplate", podTemplate('a', { annotations: berth({ 'main-container': 'main' }) })],
  ['a template that may be applied later', pod('a', { annotations: berth({ 'server-template': 'later' }) })],
])('%s gets none', (_name, manifest) => {
  expect(warnings(manifest)).toEqual([]);
});
