import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import { policiesRecord } from '../../src/admission/policies.js';
import { derivedName } from '../../src/api/names.js';
import { parseQuantity } from '../../src/api/quantity.js';
import { claimRecord, heldRecord, RecordFormat, wakeRecord } from '../../src/api/records.js';
import { addedRecord, noGpuRecord, unreachableRecord } from '../../src/api/review.js';
import { configRecord } from '../../src/config/published.js';
import { ledgerRecord } from '../../src/cache/ledger.js';
import { reservationRecord } from '../../src/plugins/backfill/record.js';
import { moveRecord } from '../../src/plugins/colocation/keys.js';
import { roomRecord } from '../../src/plugins/defragment/record.js';
import { preemptedRecord } from '../../src/plugins/preemption/record.js';
import { matchRecord } from '../../src/plugins/pair/keys.js';
import { configuredRecord } from '../../src/plugins/tasks/keys.js';
import { untrackedRecord } from '../../src/lifecycle/job-tracking.js';
import { turnsRecord } from '../../src/queue/turns.js';
import { usageRecord } from '../../src/queue/usage.js';
import { runRecord } from '../../src/plugins/tasks/watches.js';
import { berth } from '../support/manifests.js';
import { World } from '../support/world.js';

test.each([
  ['1.5Gi', 0, 1_610_612_736],
  ['100m', 3, 100],
  ['0.1', 3, 100],
  ['1.1', 3, 1100],
  ['1k', 0, 1000],
  ['12e6', 0, 12_000_000],
  ['1E', 0, 1e18],
  ['1u', 3, 1],
  ['1 Gi', 0, undefined],
])('the quantity %s', (text, scale, value) => {
  expect(parseQuantity(text, scale)).toBe(value);
});

test('any valid name gives a valid derived name that is distinct for each identity', () => {
  const names = fc.stringMatching(/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/, { size: 'max' });
  const property = fc.property(names, (name) => {
    expect(derivedName(name, 'server', 'a')).toMatch(/^[a-z0-9][-a-z0-9]{0,61}[a-z0-9]$/);
    expect(derivedName(name, 'server', 'a')).not.toBe(derivedName(name, 'server', 'b'));
  });
  fc.assert(property, { seed: 1 });
});

describe('a bad key names its fix', () => {
  test.each([
    [
      { labels: berth({ colocated: 'x' }) },
      'the label berth.scheduler/colocated is unknown; did you mean berth.scheduler/colocate?',
    ],
    [{ labels: berth({ constructor: 'x' }) }, 'is unknown; remove it'],
    [
      { labels: berth({ 'no-evict': 'true' }) },
      'the label berth.scheduler/no-evict belongs in the annotations; move it',
    ],
    [{ labels: berth({ 'gpu-slots': '2' }) }, 'belongs in the node labels'],
    [{ annotations: berth({ queue: 'true' }) }, 'belongs in the scheduling gates'],
    [{ spec: { schedulingGates: [{ name: 'berth.scheduler/queu' }] } }, 'did you mean berth.scheduler/queue?'],
    [{ annotations: berth({ 'required-during-execution': 'always' }) }, 'set it to "true", "strict" or "false"'],
    [{ annotations: berth({ 'colocate-size': '2' }) }, 'needs the label berth.scheduler/colocate'],
    [{ labels: berth({ colocate: 'x' }), annotations: berth({ 'colocate-size': '0' }) }, 'a whole number from 1'],
    [{ annotations: berth({ 'run-once': `command: [${'x,'.repeat(5000)}]` }) }, 'put the task in a PodTemplate'],
    [{ annotations: berth({ 'required-during-execution': ' '.repeat(250_000) }) }, 'is longer than 512 characters'],
    [{ annotations: { 'record.berth.scheduler/match': '{"v":2}' } }, 'from a later release'],
  ])('case %#', (options, text) => {
    expect(new World().addPod('p', options).problems).toEqual([expect.stringContaining(text)]);
  });
});

// These texts and names are in clusters. A later release must go on reading them.
describe('stored formats, version 1', () => {
  test.each([
    ['match', matchRecord, '{"v":1,"uid":"u","name":"n","role":"client","node":"w","done":true}'],
    ['match', matchRecord, '{"v":1,"uid":"u","name":"n","role":"server","disrupted":true}'],
    ['reservation', reservationRecord, '{"v":1,"nodes":["n"],"due":3,"awaited":2,"since":1,"round":0}'],
    ['run', runRecord, '{"v":1,"state":"starting","progress":"pulling","withdrawn":true}'],
    ['held', heldRecord, '{"v":1,"node":"n"}'],
    ['wake', wakeRecord, '{"v":1,"nonce":"x","node":"n"}'],
    ['preempted', preemptedRecord, '{"v":1,"node":"n","victim":"u"}'],
    ['preempted', preemptedRecord, '{"v":1,"node":"n","victim":"u","kept":{"nodes":["n","m"],"until":1}}'],
    ['turns', turnsRecord, '{"v":1,"at":1,"counted":["u"],"behind":[["a",0.5]]}'],
    ['usage', usageRecord, '{"v":1,"at":1,"namespaces":[["a",8000,500,0]]}'],
    ['usage', usageRecord, '{"v":1,"at":1,"halfLife":1000,"namespaces":[["a",8000,500,0.25],["(others)",1,0,0]]}'],
    ['untracked', untrackedRecord, '{"v":1,"at":1}'],
    ['move', moveRecord, '{"v":1,"domain":"n","sequence":2}'],
    ['configured', configuredRecord, '{"v":1,"restarts":0}'],
    ['claim', claimRecord, '{"v":1,"nonce":"x","holders":[{"uid":"u","name":"n","namespace":"s"}]}'],
    [
      'claim',
      claimRecord,
      '{"v":1,"nonce":"x","holders":[{"uid":"u","name":"n","namespace":"s","gpus":2}],"unlisted":{"version":"7","lease":"l"}}',
    ],
    ['run', runRecord, '{"v":1,"state":"failed","note":"timed out"}'],
    ['ledger', ledgerRecord, '{"v":1,"recent":[{"at":1,"node":"n","workload":"w"}],"rounds":{"w":{"at":1,"count":2}}}'],
    ['added', addedRecord, '{"v":1,"scheduler":"s","labels":{"a":"b"},"annotations":{"c":"d"},"antiAffinity":[{}]}'],
    ['checked', noGpuRecord, '{"v":1}'],
    ['unreachable', unreachableRecord, '{"v":1,"cause":"c"}'],
    ['policies', policiesRecord, '{"v":1,"names":["spark-driver"]}'],
    ['ledger', ledgerRecord, '{"v":1,"recent":[],"rounds":{},"cooldowns":{"0b3adeaa64":1}}'],
    [
      'room',
      roomRecord,
      '{"v":1,"node":"n","until":1,"moves":[{"pod":"u","owner":"o","to":"m","there":1,"placed":2}]}',
    ],
    ['config', configRecord, '{"v":1,"settings":{"scoring":"pack"}}'],
  ])('%s is read whole', (name, format, text) => {
    expect([format.annotation, format.encode(format.decode(text))]).toEqual([`record.berth.scheduler/${name}`, text]);
  });

  test('a claim keeps its name', () => {
    expect(derivedName('node.example.com', 'gpu', 'node.example.com')).toBe('node-example-com-gpu-0b3adeaa64');
  });
});

test('a kind of record that has a new version reads its earlier ones, and leaves the other kinds as they are', () => {
  const first = z.object({ node: z.string() }).transform(({ node }) => ({ nodes: [node] }));
  const format = new RecordFormat('example', z.object({ nodes: z.array(z.string()) }), [first]);
  expect(format.encode(format.decode('{"v":1,"node":"n"}'))).toBe('{"v":2,"nodes":["n"]}');
  expect(format.decode('{"v":2,"nodes":["n"]}')).toEqual({ nodes: ['n'] });
  for (const v of [0, 1, '2', 3]) expect(format.decode(JSON.stringify({ v, nodes: ['n'] }))).toBeUndefined();
  expect(heldRecord.encode({ node: 'n' })).toBe('{"v":1,"node":"n"}');
});

test('the indexes follow from the objects, whatever the order of events', () => {
  const name = fc.constantFrom('a', 'b', 'c');
  const event = fc.record({
    kind: fc.constantFrom('bind', 'wait', 'finish', 'delete', 'add node', 'delete node'),
    pod: name,
    node: name,
  });
  const summary = ({ cluster }) => ({
    waiting: cluster.waiting.items.map(({ uid }) => uid),
    open: [...cluster.openNodes].map((info) => info.name).sort(),
    nodes: [...cluster.nodeInfos.values()]
      .map((info) => [info.name, info.free('cpu'), ...[...info.slots.keys()].sort()].join())
      .sort(),
  });
  const property = fc.property(fc.array(event, { maxLength: 30, size: 'max' }), (events) => {
    const world = new World();
    const { pods, nodes } = world.cluster;
    for (const { kind, pod, node } of events) {
      const status = kind === 'finish' ? { phase: 'Succeeded' } : {};
      if (kind === 'add node') world.addNodes({ name: node, gpus: 1 });
      else if (kind === 'delete node') nodes.replace([...nodes.values()].filter((other) => other.name !== node));
      else if (kind === 'delete') pods.replace([...pods.values()].filter(({ uid }) => uid !== pod));
      else world.addPod(pod, { gpus: 1, cpu: 1, node: kind === 'wait' ? undefined : node, status });
    }
    const fresh = new World();
    fresh.cluster.nodes.replace([...nodes.values()]);
    fresh.cluster.pods.replace([...pods.values()]);
    expect(summary(world)).toEqual(summary(fresh));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
