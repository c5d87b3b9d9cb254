// A scheduler without Berth breaks only some of the promises. This shows that the observer can fail on the others too.
import { expect, test } from '@jest/globals';
import type { LivePod } from '../../src/sandbox/pod-watch.js';
import { JOB_FINALIZER } from '../../src/lifecycle/job-tracking.js';
import { History } from '../chaos/history.js';
import { miscounted, MOST_OVERTAKERS } from '../chaos/lab-promises.js';
import { PROMISES } from '../chaos/promises.js';
import { MOST_PASSES } from '../chaos/queue-promises.js';
import { berth, pod, type PodOptions } from '../support/manifests.js';

function seen(name: string, nodeName: string | undefined, options: PodOptions = {}, status: object = {}): LivePod {
  const { metadata, spec } = pod(name, { ...options, spec: { nodeName, ...options.spec } });
  return { metadata: { ...metadata, uid: name }, spec, status: { phase: 'Running', ...status } } as LivePod;
}

const having = (type: string, reason?: string) => ({ conditions: [{ type, status: 'True', reason }] });
const EVICTED = having('DisruptionTarget', 'EvictionByEvictionAPI');
const READY = { ...having('Ready'), podIP: '10.0.0.1' };
const FAILED_BY_BERTH = having('berth.scheduler/PartnerFailed');
const GPU = { gpus: 1 };

const member = (role: string, peer: string): PodOptions => ({
  labels: berth({ role }),
  annotations: berth({ 'peer-name': peer, 'peer-ip': READY.podIP }),
});
const ofGang = (size: number): PodOptions => ({ ...GPU, annotations: berth({ 'gang-size': `${size}` }) });
const task = (labels: Record<string, string>, job: string): PodOptions => ({
  labels: { ...berth(labels), 'batch.kubernetes.io/controller-uid': job },
});
const later = (each) => ({ ...each, metadata: { ...each.metadata, creationTimestamp: '2026-01-01T00:00:00Z' } });
const ofLab = (app: string, gpus: number): PodOptions => ({ gpus, labels: { app, lab: 'true' } });
const evictedAfter = (seconds: number) => ({
  conditions: [
    { type: 'PodScheduled', status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z' },
    { ...EVICTED.conditions[0], lastTransitionTime: `2026-01-01T00:00:0${seconds}Z` },
  ],
});
const borrower = (seconds: number) => seen('b', 'lab-1', ofLab('borrower', 2), evictedAfter(seconds));
const notebook = (seconds: number) => seen('n', 'lab-2', ofLab('notebook', 8), evictedAfter(seconds));
const server = seen('s', 'win-1', member('server', 'c'), READY);
const client = seen('c', 'cpu-1', member('client', 's'));

function complaints(changes: readonly LivePod[]): string[] {
  const history = new History();
  return changes.flatMap((now) => {
    const before = history.lives.get(now.metadata.name)?.pod;
    history.record(now, false);
    return Object.values(PROMISES).flatMap((check) => [...check({ pod: now, before, exact: true }, history)]);
  });
}

test.each<[string, LivePod[], string]>([
  ['two GPU jobs in one slot', [seen('a', 'gpu-1', GPU), seen('b', 'gpu-1', GPU)], 'gpu-1 has 1 and runs a, b'],
  [
    'a namespace over its cap',
    ['gpu-1', 'gpu-2', 'gpu-3'].map((node) => seen(`on-${node}`, node, { ...GPU, labels: { team: 'capped' } })),
    'the cap is 2',
  ],
  ['a gang that is short', [seen('a', 'gpu-1', ofGang(2))], 'its gang had 1 of 2 pods'],
  [
    'a gang without room',
    [...[...'abcd'].map((name) => seen(name, undefined, ofGang(5))), seen('e', 'gpu-1', ofGang(5))],
    'no room for 5',
  ],
  [
    'a job that passes the queue',
    [seen('a', undefined, { labels: { place: '0' } }), seen('b', 'gpu-1', { labels: { place: '10' } })],
    'it passed a',
  ],
  [
    'a gang that starves',
    [
      seen('a', undefined, ofGang(2)),
      ...Array.from({ length: MOST_PASSES + 1 }, (_, n) => later(seen(`b${n}`, 'gpu-1', GPU, { phase: 'Succeeded' }))),
    ],
    'later jobs have passed a',
  ],
  ['a reclaim for nobody', [borrower(9)], 'no owner has asked'],
  ['an early reclaim', [borrower(1)], 'it had run for only 1s'],
  ['a reclaim below a guarantee', [borrower(9)], 'is left with 0 of the 2 GPUs'],
  ['a turn that ends for nobody', [notebook(9)], 'nobody has waited'],
  ['a turn that ends early', [notebook(2)], 'it had run for only 2s'],
  [
    'a notebook that comes straight back',
    [seen('t', undefined, ofLab('turn', 8)), notebook(9), seen('m', 'lab-2', ofLab('notebook', 8))],
    'taken its room back',
  ],
  [
    'an expedited job that is passed',
    [
      seen('r', undefined, ofLab('rush', 1)),
      ...Array.from({ length: MOST_OVERTAKERS + 1 }, (_, n) => seen(`b${n}`, 'lab-3', { labels: { brief: 'true' } })),
    ],
    'have all passed r',
  ],
  ['a move for nobody', [seen('a', 'small-1', { labels: { app: 'scattered' } }, EVICTED)], 'no pod needed its room'],
  ['an early client', [seen('s', 'win-1', member('server', 'c')), client], 'before its server was Ready'],
  ['a pair on one node', [server, seen('c', 'win-1', member('client', 's'))], "its server's node"],
  ['a change of server', [server, client, seen('c', 'cpu-1', member('client', 't'))], 'no longer names s'],
  ['a shared server', [server, client, seen('d', 'cpu-1', member('client', 's'))], 'c, d all have s'],
  [
    'a client failed beside a sound server',
    [server, client, seen('c', 'cpu-1', member('client', 's'), FAILED_BY_BERTH)],
    'it was failed',
  ],
  [
    'a server deleted under its client',
    [server, client, { ...server, metadata: { ...server.metadata, deletionTimestamp: '2026-01-01T00:00:00Z' } }],
    'deleted while it ran',
  ],
  ['the eviction of a bystander', [seen('a', 'cpu-1', {}, EVICTED)], 'neither in a group'],
  [
    'the eviction of a pod that opted out',
    [seen('a', 'gpu-1', { ...GPU, annotations: berth({ 'no-evict': 'true' }) }, EVICTED)],
    'marked no-evict',
  ],
  [
    'an eviction that a Job counts',
    [seen('a', 'gpu-1', GPU, EVICTED)].map((pod) => ({
      ...pod,
      metadata: { ...pod.metadata, finalizers: [JOB_FINALIZER] },
    })),
    'its Job counts it',
  ],
  [
    'evictions in a loop',
    [...'abcdef'].map((name) => seen(name, 'cpu-1', { labels: { app: 'x', together: 'x' } }, EVICTED)),
    'were all evicted',
  ],
  [
    'a second run of a run-once task',
    ['a', 'b'].map((name) => seen(name, 'cpu-1', task({ task: 'run-once' }, name))),
    'a, b are of different Jobs',
  ],
  [
    'a task away from its replica',
    [seen('a', 'cpu-1'), seen('t', 'cpu-2', task({ 'task-for': 'a' }, 'job'))],
    'its replica is on cpu-1',
  ],
  [
    'a replica configured by no task',
    [seen('a', 'cpu-1', {}, having('berth.scheduler/configured'))],
    'configured before its task',
  ],
])('the observer notices %s', (_, changes, words) => {
  expect(complaints(changes).join('\n')).toContain(words);
});

test('the observer accepts a hand-over of a slot, and a client that is failed after its server', () => {
  const changes = [
    seen('a', 'gpu-1', GPU),
    seen('a', 'gpu-1', GPU, { phase: 'Succeeded' }),
    seen('b', 'gpu-1', GPU),
    server,
    client,
    { ...server, status: { ...server.status, phase: 'Failed' } },
    seen('c', 'cpu-1', member('client', 's'), FAILED_BY_BERTH),
  ];
  expect(complaints(changes as LivePod[])).toEqual([]);
});

test.each([
  ['accepts usage that is counted once', 9000, 9000, 0],
  ['notices usage that is counted twice', 9000, 14_000, 1],
  ['notices usage that is lost', 9000, 4000, 1],
  ['notices a record of usage that stands still', 1000, 1000, 1],
])('the observer %s', (_, at, waitMs, count) => {
  const days = (time, ms) => [{ at: time, namespaces: [['team', 0, ms, 0]] }];
  expect(miscounted('team', days(1000, 1000), days(at, waitMs))).toHaveLength(count);
});
