// An administrator's keys, one case at a time, and what `status`, `explain`, `check` and the estimates say of them.
import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { timestamp } from '../../src/api/text.js';
import { budgets, slimBudget } from '../../src/cache/budgets.js';
import { slimNamespace } from '../../src/cache/objects.js';
import { checkManifests, manifestsOf } from '../../src/check/check.js';
import { parseFile } from '../../src/check/documents.js';
import { debtOf } from '../../src/plugins/preemption/record.js';
import { explainWorkload } from '../../src/report/explain-workload.js';
import { obstaclesOf } from '../../src/report/obstacles.js';
import { statusJson, statusOf, statusText } from '../../src/report/status.js';
import { Lab, MINUTE } from '../support/lab.js';
import { berth, job } from '../support/manifests.js';

const NO_EVICT = { annotations: berth({ 'no-evict': 'true' }) };
const lasting = (minutes: number) => ({ minutes, spec: { activeDeadlineSeconds: minutes * 60 } });
const statusIn = (lab: Lab) => statusOf(lab.playback.view, { gaps: new Map(), namespace: undefined });
const status = (lab: Lab) => statusJson(statusIn(lab));
const shares = (lab: Lab) => Object.fromEntries(status(lab).shares.map(({ namespace, share }) => [namespace, share]));
const fill = (lab: Lab, team: string, count: number, options = {}) =>
  Array.from({ length: count }, () => lab.submit(team, 1, options));
const close = (lab: Lab, node: string, minutes: number) =>
  lab.setNode(node, { 'closes-at': timestamp(lab.now + minutes * MINUTE) });

/** One node, all of it lent to guests that have just started. */
function lent(guarantee = 4) {
  const lab = new Lab(1, { owner: { 'gpu-guarantee': `${guarantee}` } });
  fill(lab, 'guest', 8);
  return lab.pass();
}

function check(lab: Lab, namespace: string, ...objects: object[]) {
  const text = objects.map((object) => stringify(object, { version: '1.1' })).join('---\n');
  const admit = (pod) => Promise.resolve({ pod });
  const live = { gaps: new Map(), waiting: [], claimTemplates: [], admit, refusalOf: () => Promise.resolve() };
  const manifests = manifestsOf([parseFile('a.yaml', text)], namespace);
  return checkManifests(manifests, lab.playback, lab.now, lab.cluster.nodes.size > 0 ? live : undefined);
}

describe('packing', () => {
  test('holds among reserved nodes too, for a job that may use them', () => {
    const lab = new Lab(2, {});
    lab.submit('a', 6, { on: 'gpu-1' });
    fill(lab, 'a', 2, { on: 'gpu-2' });
    lab.pass().submit('a', 16);
    expect(status(lab.pass(11)).reservations).toHaveLength(1);

    const urgent = lab.submit('a', 2, { spec: { priority: 9 } });
    expect(lab.pass().nodeOf(urgent)).toBe('gpu-1');
  });

  test('a job goes where it leaves the fewest GPUs over, so a whole node stays free', () => {
    const lab = new Lab(3, {});
    const [six, three] = [lab.submit('a', 6), lab.submit('a', 3)];
    const [two, five, eight] = [2, 5, 8].map((gpus) => lab.pass().submit('a', gpus));
    lab.pass();
    expect([two, five].map((each) => lab.nodeOf(each))).toEqual([six, three].map((each) => lab.nodeOf(each)));
    expect(eight.started).toBe(lab.now);
  });

  test('a job does not take the last CPU beside idle GPUs, where it could use up idle CPU', () => {
    const lab = new Lab(2, {});
    lab.submit('a', 4, { cpu: 6, on: 'gpu-1' });
    lab.submit('a', 4, { cpu: 1, on: 'gpu-2' });
    const hungry = lab.pass().submit('a', 1, { cpu: 2 });
    expect(lab.pass().nodeOf(hungry)).toBe('gpu-2');
  });
});

describe('a guarantee', () => {
  test('is taken back from whoever is furthest above its own', () => {
    const lab = new Lab(2, { owner: { 'gpu-guarantee': '4' }, near: { 'gpu-guarantee': '8' } });
    fill(lab, 'near', 10);
    fill(lab, 'far', 6);
    fill(lab.pass(11), 'owner', 4);
    lab.pass();
    expect(['owner', 'near', 'far'].map((team) => lab.held(team))).toEqual([4, 10, 2]);
  });

  test('takes the fewest GPUs, although other jobs would lose less work', () => {
    const lab = new Lab(2, { owner: { 'gpu-guarantee': '8' } });
    const old = lab.submit('guest', 4, { on: 'gpu-1' });
    fill(lab.pass(60), 'guest', 8, { on: 'gpu-2' });
    lab.pass(11).submit('owner', 8);
    expect(lab.pass().victims).toEqual([old.name]);
  });

  test('is taken back again if its owner has missed the room that was made for it', () => {
    const lab = lent();
    const waiter = lab.pass(11).submit('owner', 4);
    lab.onEvicted = () => lab.setTeam('owner', { 'gpu-max': '0' });
    expect(lab.pass(5).held('guest')).toBe(8);
    lab.onEvicted = undefined;
    lab.setTeam('owner', { 'gpu-guarantee': '4' });
    expect(lab.pass(11).nodeOf(waiter)).toBe('gpu-1');
  });

  test.each([
    ['cordoned', (lab, node) => lab.setNode(node, {}, { unschedulable: true })],
    ['closed', (lab, node) => close(lab, node, 60)],
  ])('is taken back on another node if the first is %s while its victim stops', (_, spoil) => {
    const lab = new Lab(2, { owner: { 'gpu-guarantee': '4' } });
    for (let count = 0; count < 4; count++) lab.submit('guest', 4);
    lab.onEvicted = ({ victims }) => lab.evictions.length === 1 && spoil(lab, victims[0].nodeName);
    const waiter = lab.pass(11).submit('owner', 4);
    lab.pass();
    expect([waiter.started, lab.victims.length]).toEqual([lab.now, 2]);
  });

  test('has its room kept on another node if the first is cordoned before the time has come', () => {
    const lab = new Lab(2, { owner: { 'gpu-guarantee': '4' } });
    fill(lab, 'guest', 16);
    const { pods } = lab.pass(1).submit('owner', 4);
    const kept = () => debtOf(lab.pass().cluster.pods.get(pods[0].uid)).nodes;
    const first = kept();
    lab.setNode(first[0], {}, { unschedulable: true });
    expect(kept()).not.toEqual(first);
  });

  test('is met although an expedited workload takes each GPU that comes free, for a short job', () => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '8' } });
    const names = Array.from({ length: 64 }, (_, index) => `trial-${index}`);
    lab.setTeam('guest', {}, { expedite: names.map((name) => `job/${name}`).join() });
    for (const name of names) lab.submit('guest', 1, { name, minutes: 6 });
    const waiter = lab.pass(1).submit('owner', 1);
    expect(lab.pass(20).nodeOf(waiter)).toBe('gpu-1');
  });

  test('counts for a small job behind a large one of the same team', () => {
    const lab = lent(2);
    const [guest] = lab.jobs.values();
    lab.submit('guest', 1);
    lab.pass(1).submit('owner', 2, { on: 'absent' });
    lab.submit('owner', 8);
    const small = lab.pass(1).submit('owner', 1, { spec: { priority: -1 } });
    lab.setTeam('owner', { 'gpu-guarantee': '1' });
    lab.end(guest);
    lab.pass();
    expect([small.started, lab.victims]).toEqual([lab.now, []]);
  });

  test('that is lowered frees its GPUs for another at once', () => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '2' }, guest: { 'gpu-guarantee': '6' } });
    fill(lab, 'guest', 6);
    lab.pass().submit('guest', 2, { name: 'pair' });
    lab.pass(11).setTeam('owner', { 'gpu-guarantee': '8' });
    const large = lab.submit('owner', 4);
    lab.setTeam('guest', { 'gpu-guarantee': '8' });
    expect(lab.pass().held('guest')).toBe(4);
    const second = lab.submit('owner', 4);
    expect([large.started, lab.pass().held('owner')]).toEqual([lab.now, 4]);
    lab.setTeam('guest', {});
    lab.pass();
    expect(second.started).toBe(lab.now);
  });

  test('tells its owner when the GPUs come back, and a guest why idle ones are kept', () => {
    const lab = lent();
    const [guest] = lab.jobs.values();
    const waiter = lab.pass(4).submit('owner', 4);
    expect(lab.pass().explain(waiter)).toMatchObject({
      startsIn: 6,
      causes: { reclaim: expect.stringMatching(/takes lent GPUs back at 2030-01-01T00:10:01Z.*reclaimAfter \(10m\)/) },
    });
    expect(Object.keys(lab.explain(waiter).causes)).not.toContain('nodes');
    lab.end(guest);
    const next = lab.submit('guest', 1);
    expect(lab.pass().explain(next).causes.nodes).toContain("not kept for a namespace's guarantee");
    expect(lab.pass(7).victims).toHaveLength(3);
  });

  test('gives an estimate only to the jobs that are within it', () => {
    const lab = lent(2);
    const jobs = fill(lab.pass(3), 'owner', 3);
    expect(jobs.map((each) => lab.pass().explain(each).startsIn)).toEqual([7, 7, undefined]);
  });

  test('takes no job that straddles another, and says so', () => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '4' }, guest: { 'gpu-guarantee': '4' } });
    lab.submit('guest', 3);
    lab.submit('guest', 3);
    const waiter = lab.pass(11).submit('owner', 4);
    expect(lab.pass(30).victims).toEqual([]);
    expect(lab.explain(waiter).causes.reclaim).toContain('no jobs that Berth may evict would leave room');
  });

  test('does not count a job that is stuck on a lost node, neither as met nor as exceeded', () => {
    const lab = new Lab(4, { a: { 'gpu-guarantee': '8' }, b: { 'gpu-guarantee': '8' } });
    const [{ uid }] = lab.submit('a', 8, { on: 'gpu-1' }).pods;
    const guests = Array.from({ length: 3 }, () => lab.pass().submit('guest', 8));
    const { nodes, pods } = lab.pass().pass(20).cluster;
    nodes.set({ ...nodes.get('gpu-1'), notReadySince: lab.now - 6 * MINUTE });
    pods.set({ ...pods.get(uid), deletesAt: lab.now - MINUTE });
    const replacement = lab.submit('a', 8);
    lab.pass();
    expect(replacement.started).toBe(lab.now);
    expect(status(lab).shares[0]).toMatchObject({ namespace: 'a', held: 8, heldSlots: 1 });
    lab.pass(20).submit('b', 8);
    expect(guests.map(({ name }) => name)).toEqual(expect.arrayContaining(lab.pass().victims));
    expect(lab.victims).toHaveLength(2);
  });

  test.each([
    [20, 0],
    [40, 1],
  ])('for a Job that has %i s left, with a grace period of 30 s, evicts %i', (activeDeadlineSeconds, count) => {
    const lab = lent().pass(20);
    lab.addJob(lab.submit('owner', 1), { activeDeadlineSeconds });
    expect(lab.pass().victims).toHaveLength(count);
  });

  test('is not lent to a small job that cannot be evicted and would take the only slot of a node', () => {
    const lab = new Lab(2, { owner: { 'gpu-guarantee': '8' } }, { defaultSlots: 1 });
    fill(lab, 'guest', 2, NO_EVICT);
    expect(lab.pass().held('guest')).toBe(1);
    lab.submit('owner', 8);
    expect(lab.pass().held('owner')).toBe(8);
  });

  test('is not lent to jobs that cannot be evicted', () => {
    const lab = lent();
    for (const each of lab.jobs.values()) lab.end(each);
    const firm = fill(lab, 'guest', 5, NO_EVICT).at(-1);
    expect(lab.pass().held('guest')).toBe(4);
    expect(lab.explain(firm).causes.guaranteed).toContain('it is marked berth.scheduler/no-evict');
    lab.setTeam('owner', { 'gpu-guarantee': '3' });
    expect(lab.pass().held('guest')).toBe(5);
  });

  test.each([
    [{ maxUnavailable: 0 }, {}, 4],
    [{ maxUnavailable: 1 }, { desiredHealthy: 0, expectedPods: 0 }, 4],
    [{ maxUnavailable: 1 }, { desiredHealthy: 7, expectedPods: 8 }, 4],
    [{ minAvailable: 4 }, { desiredHealthy: 4, expectedPods: 8 }, 8],
  ])('is lent only as far as the budget %j, with %j, would let pods go', (spec, status, held) => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '4' } });
    const metadata = { namespace: 'guest', name: 'all', uid: 'all' };
    budgets(lab.cluster).set(slimBudget({ metadata, spec: { selector: {}, ...spec }, status }));
    fill(lab, 'guest', 8);
    expect(lab.pass().held('guest')).toBe(held);
  });

  test('takes one small job, and not a whole gang that is further above its own', () => {
    const lab = new Lab(3, { owner: { 'gpu-guarantee': '4' } });
    lab.submit('far', 16);
    fill(lab.pass(), 'near', 8);
    lab.pass(11).submit('owner', 1);
    expect(['owner', 'near', 'far'].map((team) => lab.pass().held(team))).toEqual([1, 7, 16]);
  });

  test('is taken back on a closing node only if its owner would still end in time after the grace period', () => {
    const victimsWith = (terminationGracePeriodSeconds: number) => {
      const lab = new Lab(1, { owner: { 'gpu-guarantee': '8' } });
      lab.submit('guest', 8, { spec: { terminationGracePeriodSeconds } });
      close(lab.pass(11), 'gpu-1', 60);
      lab.submit('owner', 8, lasting(50));
      return lab.pass().victims.length;
    };
    expect([victimsWith(30), victimsWith(900)]).toEqual([1, 0]);
  });

  test('tells a job that is larger than it what to ask for, and advises no priority or deadline', () => {
    const lab = new Lab(2, { students: { 'gpu-guarantee': '4' }, vision: { 'gpu-guarantee': '12' } });
    lab.submit('vision', 16);
    const six = lab.pass(1).submit('students', 6);
    const { causes, fixes, noEstimate } = lab.pass().explain(six);
    expect(noEstimate.fix).toMatch(/^remove its other causes/);
    expect(causes.guaranteed).toMatch(/asks for 6 GPUs.*guarantee of 4/);
    expect(fixes).toMatchObject({ queue: null, guaranteed: expect.stringMatching(/^ask for at most 4/) });
  });

  test("is not filled by two jobs that are each larger than their own team's", () => {
    const one = { 'gpu-guarantee': '1' };
    const lab = new Lab(2, { a: one, b: one, owner: { 'gpu-guarantee': '7' } });
    for (const team of ['a', 'b', 'owner']) lab.pass(11).submit(team, team === 'owner' ? 7 : 8);
    expect(['a', 'b', 'owner'].map((team) => lab.pass().held(team))).toEqual([8, 0, 7]);
  });

  test('shrinks in proportion if the usable nodes have too few GPUs', () => {
    const lab = new Lab(3, { a: { 'gpu-guarantee': '18' }, b: { 'gpu-guarantee': '6' } });
    const guarantees = () => status(lab).shares.map(({ guarantee }) => guarantee);
    close(lab, 'gpu-1', 5);
    expect([guarantees(), status(lab).notes]).toEqual([[18, 6], []]);
    lab.pass(5).setNode('gpu-2', {}, { unschedulable: true });
    expect(guarantees()).toEqual([6, 2]);
    expect(status(lab).notes).toEqual([expect.stringContaining('add up to 24 GPUs, and the usable nodes have 8')]);
  });

  test('ends when its namespace is deleted, however long that takes', () => {
    const lab = new Lab(1, { a: { 'gpu-guarantee': '8' }, b: { 'gpu-guarantee': '8' } });
    const metadata = { name: 'b', uid: 'b', labels: berth({ 'gpu-guarantee': '8' }), deletionTimestamp: 'now' };
    lab.cluster.namespaces.set(slimNamespace({ metadata }));
    expect(status(lab).shares).toMatchObject([{ namespace: 'a', guarantee: 8 }]);
  });
});

describe('max-runtime', () => {
  const limited = (labels = {}) => new Lab(1, { a: { 'max-runtime': '1h', ...labels } });

  test('evicts the oldest job once another waits, and its replacement evicts nobody', () => {
    const lab = limited();
    const oldest = lab.submit('a', 4);
    lab.pass(1).submit('a', 4);
    expect(lab.pass(120).victims).toEqual([]);
    expect(status(lab).holders.map(({ expectedEnd }) => expectedEnd)).toEqual([null, null]);
    lab.submit('b', 4, lasting(600));
    expect(lab.pass(20).victims).toEqual([oldest.name]);
    expect(lab.explain(oldest)).toMatchObject({ startsIn: 40, causes: { resting: expect.stringContaining('03:01') } });
    expect(lab.pass(41).nodeOf(oldest)).toBe('gpu-1');
  });

  test('counts as the expected end', () => {
    const lab = limited();
    const holder = lab.submit('a', 8);
    expect(status(lab.pass(15)).holders).toMatchObject([{ gpus: 8, expectedEnd: '2030-01-01T01:00:00Z' }]);
    expect(lab.explain(lab.submit('b', 1)).startsIn).toBe(45);
    expect(lab.explain(holder).causes['max-runtime']).toMatch(/is 1h, so from 2030-01-01T01:00:00Z/);
    expect(statusText(statusIn(lab))).toMatch(/MAX-RUNTIME.*\na .* 1h +8 +0\n/);
  });

  test('evicts for a job that waits behind a like one whose workload rests', () => {
    const lab = limited();
    const [first, second] = [lab.submit('a', 4), lab.pass(1).submit('a', 4)];
    lab.pass(70).submit('a', 4);
    lab.pass(1).submit('a', 4);
    expect(lab.pass().victims).toEqual([first.name, second.name]);
  });

  test("spares a job within its team's guarantee from other teams, and promises them no start", () => {
    const lab = limited({ 'gpu-guarantee': '8' });
    const own = lab.submit('a', 8);
    const guest = lab.pass(30).submit('b', 1);
    expect([lab.explain(guest).startsIn, lab.pass(120).victims]).toEqual([undefined, []]);
    lab.submit('a', 1);
    expect(lab.pass().victims).toEqual([own.name]);
  });

  test('does not keep a resting workload from its guarantee', () => {
    const lab = limited();
    const own = lab.submit('a', 8);
    lab.pass(61).submit('b', 8);
    lab.pass().setTeam('a', { 'max-runtime': '1h', 'gpu-guarantee': '8' });
    expect(lab.pass(11).nodeOf(own)).toBe('gpu-1');
  });

  test.each([
    ['max-runtime', 61, false, 'second'],
    ['priority', 5, true, 'gang'],
  ])(
    'a gang that is evicted for %s after %d minutes, with preemption %s, leaves the head of the queue to %s',
    (_, minutes, preempts, head) => {
      const lab = new Lab(2, { a: { 'max-runtime': '1h' } });
      const gang = lab.submit('a', 16, { name: 'gang' });
      lab.addJob(gang);
      lab.pass(1).submit('b', 16, { name: 'second' });
      lab.pass(minutes - 2);
      lab.submit('b', 16, {
        name: 'first',
        minutes: 200,
        spec: { priority: 1, preemptionPolicy: preempts ? undefined : 'Never' },
      });
      expect(lab.pass(3).victims).toEqual([gang.name]);
      // Its rest is over by then, which must not give it its old place back.
      expect(status(lab.pass(120)).queue[0].workload).toBe(`job/${head}`);
    },
  );

  test('takes a borrower, and not a job of the same team that would evict that borrower in turn', () => {
    const lab = limited({ 'gpu-guarantee': '8' });
    lab.submit('a', 1);
    fill(lab.pass(), 'guest', 7);
    lab.pass(61).submit('a', 1);
    expect(lab.pass().evictions).toMatchObject([{ reason: 'reclaim' }]);
  });

  test('takes a small job for a small waiter, although a gang has run for longer', () => {
    const lab = new Lab(3, { a: { 'max-runtime': '1h' } });
    lab.submit('a', 16);
    const [small] = fill(lab.pass(1), 'a', 8);
    lab.pass(61).submit('b', 1);
    expect(lab.pass().evictions).toMatchObject([{ victims: [{ gpus: small.gpus }] }]);
  });

  test.each([
    ["another team's cap", 'b'],
    ['its own paused team', 'a'],
  ])('is no expected end for a job that waits only for %s', (_, team) => {
    const lab = limited();
    lab.submit('a', 1);
    lab.pass(90).setTeam(team, { 'max-runtime': '1h', 'gpu-max': team === 'a' ? '0' : '1' });
    fill(lab, team, 2);
    expect(status(lab.pass()).holders[0]).toMatchObject({ namespace: 'a', expectedEnd: null });
  });

  test.each([
    [0, 'gpu-1'],
    [1, undefined],
  ])('lets a job into reserved room only if its budget, of minAvailable %i, lets it go', (minAvailable, node) => {
    const lab = limited();
    const metadata = { namespace: 'a', name: 'all', uid: 'all' };
    budgets(lab.cluster).set(
      slimBudget({ metadata, spec: { selector: {}, minAvailable }, status: { expectedPods: 1 } }),
    );
    lab.submit('b', 4, lasting(600));
    lab.pass().submit('b', 8);
    const notebook = lab.pass(11).submit('a', 1);
    expect(lab.pass().nodeOf(notebook)).toBe(node);
  });

  test('spares a job that has opted out', () => {
    const lab = limited();
    lab.submit('a', 8, NO_EVICT);
    lab.pass().submit('b', 1);
    expect(statusText(statusIn(lab))).not.toContain('may not evict');
    expect(lab.pass(200).victims).toEqual([]);
    expect(statusText(statusIn(lab))).toMatch(/Past .*max-runtime, but Berth may not evict: a\/job-0001.*no-evict/);
  });

  test('is no expected end if no waiter could use the node', () => {
    const lab = new Lab(2, { a: { 'max-runtime': '1h' } });
    lab.submit('a', 8, { on: 'gpu-1' });
    lab.submit('b', 8, { on: 'gpu-2' });
    lab.pass(90).submit('b', 8, { on: 'gpu-2' });
    expect(status(lab.pass()).holders.map(({ expectedEnd }) => expectedEnd)).toEqual([null, null]);
  });

  test('may be written in days', () => {
    const lab = limited({ 'max-runtime': '2d' });
    lab.submit('a', 8);
    expect(status(lab.pass()).holders).toMatchObject([{ expectedEnd: '2030-01-03T00:00:00Z' }]);
  });
});

test('closes-at lets only the jobs that end in time onto a node, until it is taken off', () => {
  const lab = new Lab(1, {});
  close(lab, 'gpu-1', 60);
  const jobs = [lasting(59), lasting(60), {}].map((options) => lab.submit('a', 1, options));
  expect(jobs.map((each) => lab.pass().nodeOf(each))).toEqual(['gpu-1', undefined, undefined]);
  expect(lab.explain(jobs[1])).toMatchObject({
    startsIn: undefined,
    causes: { closing: expect.stringMatching('gpu-1') },
  });
  expect(status(lab).closingNodes).toEqual([{ name: 'gpu-1', closesAt: '2030-01-01T01:00:00Z', overrunning: [] }]);
  expect(status(lab.pass(61)).gpuNodes).toMatchObject([{ freeSlots: 0, holders: [] }]);
  lab.setNode('gpu-1');
  expect(lab.pass().held('a')).toBe(2);
});

test('a reservation leaves out a node that would close before its job has ended', () => {
  const lab = new Lab(2, {});
  lab.submit('a', 8, { on: 'gpu-1', ...lasting(60) });
  lab.submit('a', 4, { on: 'gpu-2', ...lasting(70) });
  close(lab.pass(), 'gpu-1', 100);
  const large = lab.submit('b', 8, lasting(50));
  lab.pass(11).submit('a', 4, lasting(600));
  expect(lab.pass(59).nodeOf(large)).toBe('gpu-2');
});

test('a job is not told of the reservations and cordons of nodes that it does not select', () => {
  const lab = new Lab(3, {});
  for (const on of ['gpu-1', 'gpu-1', 'gpu-2']) lab.submit('a', on === 'gpu-1' ? 5 : 8, { on });
  lab.setNode(
    'gpu-3',
    {},
    { unschedulable: true, taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }] },
  );
  const waiter = lab.pass(11).submit('b', 1, { on: 'gpu-2' });
  expect(status(lab).reservations).toMatchObject([{ nodes: ['gpu-1'] }]);
  expect(JSON.stringify(lab.pass().explain(waiter))).not.toMatch(/reserved|cordon/);
});

test('closes-at is no reason for a job that could not use the node anyway', () => {
  const lab = new Lab(2, {});
  close(lab, 'gpu-1', 60);
  fill(lab, 'a', 9, { on: 'gpu-2' });
  expect(status(lab.pass()).queue[0].message).toBe('waiting for a free GPU slot');
});

describe("a Job's own deadline", () => {
  const withDeadline = (lab: Lab, gpus: number, minutes: number, spec = {}) => {
    const made = lab.submit('a', gpus, { minutes });
    lab.addJob(made, { activeDeadlineSeconds: minutes * 60, ...spec });
    return made;
  };

  test.each([
    [{}, 50],
    [{ suspend: true }, undefined],
    [{ managedBy: 'kueue.x-k8s.io/multikueue' }, undefined],
  ])('with %j gives the next job a start in %s minutes', (spec, startsIn) => {
    const lab = new Lab(1, {});
    withDeadline(lab, 8, 60, spec);
    expect(lab.explain(lab.pass(10).submit('b', 1)).startsIn).toBe(startsIn);
  });

  test('counts from the start of the Job, and no longer once it is taken off', () => {
    const lab = new Lab(1, {});
    lab.submit('b', 8, { minutes: 20 });
    const late = withDeadline(lab.pass(), 8, 60);
    expect(status(lab.pass(30)).holders).toMatchObject([{ expectedEnd: '2030-01-01T01:00:00Z' }]);
    lab.addJob(late);
    expect(status(lab).holders).toMatchObject([{ expectedEnd: null }]);
  });

  test('lets a job onto a closing node', () => {
    const lab = new Lab(1, {});
    close(lab, 'gpu-1', 60);
    const jobs = [61, 59].map((minutes) => withDeadline(lab, 1, minutes));
    expect(jobs.map((each) => lab.pass().nodeOf(each))).toEqual([undefined, 'gpu-1']);
  });

  test('lets a job use room that is reserved, if it ends in time', () => {
    const lab = new Lab(1, {});
    withDeadline(lab, 4, 120);
    const large = lab.pass().submit('b', 8);
    lab.pass(11);
    const jobs = [115, 30].map((minutes) => withDeadline(lab, 1, minutes));
    expect(jobs.map((each) => lab.pass().nodeOf(each))).toEqual([undefined, 'gpu-1']);
    expect(lab.pass(109).nodeOf(large)).toBe('gpu-1');
  });
});

test('a paused team keeps its running jobs, says why no other starts, and lends its guarantee', () => {
  const lab = new Lab(1, { a: { 'gpu-guarantee': '8' } });
  lab.submit('a', 1);
  lab.pass().setTeam('a', { 'gpu-guarantee': '8', 'gpu-max': '0' });
  const next = lab.submit('a', 1);
  lab.submit('b', 6, NO_EVICT);
  expect([lab.pass(30).held('a'), lab.held('b')]).toEqual([1, 6]);
  expect(lab.explain(next).causes.rule).toContain('its namespace is paused');
  lab.setTeam('a', {});
  expect(lab.pass().held('a')).toBe(2);
});

test('a pod that is larger than every node has no place and no share, and is told only that', () => {
  const lab = new Lab(1, {}, { order: 'fair' });
  fill(lab, 'b', 8);
  const huge = lab.pass().submit('a', 1, { cpu: 99 });
  const next = lab.pass(1).submit('b', 1);
  expect([lab.explain(huge).position, lab.explain(next).position, shares(lab).a]).toEqual([null, 1, 0]);
  expect(Object.keys(lab.explain(huge).causes)).toEqual(['rule', 'too-large', 'nodes']);
  expect(status(lab).queue[1].message).toBe('waiting for a GPU node with more cpu than any has');
});

test("a job that waits for its namespace's cap is told of that alone", () => {
  const lab = new Lab(1, { a: { 'gpu-max': '1' } });
  lab.submit('a', 1);
  fill(lab, 'b', 8);
  const capped = lab.pass().submit('a', 1);
  const { causes, fixes } = lab.explain(capped);
  expect([Object.keys(causes), fixes.queue]).toEqual([['rule', 'queue', 'capped'], null]);
});

test('explain advises neither packing nor a priority where they would not help', () => {
  const lab = new Lab(2, { owner: { 'gpu-guarantee': '4' } }, { reclaimAfter: '1h' });
  for (const on of ['gpu-1', 'gpu-2']) lab.submit('guest', 6, { on });
  lab.pass().submit('owner', 4);
  const { causes, fixes } = lab.explain(lab.submit('guest', 4));
  expect(causes.queue).toContain('No priority passes');
  expect(fixes).toMatchObject({ queue: null, 'too-large': expect.not.stringContaining('scoring') });
});

test.each(['job/late', 'jobs/late', 'job.batch/late', 'pod/other, Job/late', 'pod/late-1-0'])(
  'expedite: %s goes before priorities and guarantees, and preempts nobody',
  (expedite) => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '8' } }, { reclaimAfter: '1h', preemption: false });
    lab.submit('a', 8, { minutes: 5, spec: { priority: 9 } });
    lab.pass().submit('a', 8, { spec: { priority: 9 } });
    const late = lab.pass(1).submit('a', 1, { name: 'late' });
    fill(lab, 'owner', 8);
    lab.setTeam('a', {}, { expedite });
    expect(lab.pass().explain(late)).toMatchObject({
      position: 1,
      causes: { queue: expect.stringMatching('expedited') },
    });
    expect(statusText(statusIn(lab))).toMatch(/^1 +a +job\/late +1 +1 +0, expedited /m);
    expect([lab.pass(4).nodeOf(late), lab.victims]).toEqual(['gpu-1', []]);
  },
);

test('expedite keeps room for a large job at once', () => {
  const lab = new Lab(1, {});
  for (const minutes of [1, 2, 3, 4, 9, 9]) lab.submit('a', 2, { minutes });
  const large = lab.pass().submit('b', 8, { name: 'large' });
  lab.setTeam('b', {}, { expedite: 'job/large' });
  expect(lab.pass(4).nodeOf(large)).toBe('gpu-1');
});

test.each(['gang-1-0', 'gang-1-1'])('expedite of the member %s counts for its whole gang', (member) => {
  const lab = new Lab(2, {});
  const holder = lab.submit('a', 4, { minutes: 20 });
  lab.submit('a', 8, { minutes: 20 });
  lab.pass().submit('a', 16, { name: 'older' });
  const gang = lab.pass(11).submit('b', 16, { name: 'gang' });
  lab.setTeam('b', {}, { expedite: `pod/${member}` });

  const reserving = () => status(lab).reservations.map(({ namespace }) => namespace);
  expect([lab.pass().nodeOf(holder), reserving()]).toEqual([expect.any(String), ['b']]);
  expect(lab.pass(9).nodeOf(gang)).toBeDefined();
});

test('of two level teams, the estimates name the one that placement picks after an expedited start', () => {
  const lab = new Lab(1, {}, { order: 'fair' });
  lab.submit('b', 2).pods.forEach((pod) => lab.cluster.pods.update(pod, { nodeName: 'gpu-1' }));
  lab.submit('a', 2, { name: 'urgent' });
  const rivals = [lab.submit('a', 4), lab.submit('b', 4)];
  lab.setTeam('a', {}, { expedite: 'job/urgent' });

  const placed = rivals.map(({ pods }) => obstaclesOf(pods[0], lab.playback.view).length === 0);
  expect(placed).toEqual([true, false]);
  expect(rivals.map((job) => lab.explain(job).startsIn === 0)).toEqual(placed);
});

test('expedite with a mistyped name gets a note', () => {
  const lab = new Lab(1, {});
  lab.submit('a', 1, { name: 'train' });
  const notesFor = (expedite) => (lab.setTeam('a', {}, { expedite }), status(lab).notes);
  expect(notesFor('job/trian')).toEqual([expect.stringContaining('matches no pod: job/trian')]);
  expect(notesFor('job/train')).toEqual([]);
});

describe('a share', () => {
  const fair = (teams) => new Lab(4, teams, { order: 'fair' });

  test('counts GPUs, not jobs', () => {
    const lab = fair({});
    for (let n = 0; n < 32; n++) for (const gpus of [4, 1]) lab.submit(`by-${gpus}`, gpus);
    expect(status(lab.pass()).shares).toMatchObject([
      { held: 16, heldSlots: 16, share: 16 },
      { held: 16, heldSlots: 4, share: 16 },
    ]);
  });

  test('gives others what a team may not hold, cannot use or does not want', () => {
    const lab = fair({ capped: { 'gpu-max': '2' }, heavy: { 'gpu-weight': '2' } });
    for (const team of ['capped', 'heavy', 'light']) fill(lab, team, 32);
    fill(lab, 'modest', 3);
    const huge = lab.submit('hopeless', 1, { cpu: 99 });
    expect(shares(lab.pass())).toEqual({ capped: 2, heavy: 18, light: 9, modest: 3, hopeless: 0 });
    expect(['capped', 'heavy', 'light'].map((team) => lab.held(team))).toEqual([2, 18, 9]);
    lab.end(huge);
    lab.setNode('gpu-1', {}, { unschedulable: true });
    expect(shares(lab)).toEqual({ capped: 2, heavy: 12.7, light: 6.3, modest: 3 });
  });

  test("is nothing for a job that is larger than its team's maximum", () => {
    const lab = fair({ capped: { 'gpu-max': '4' } });
    lab.submit('capped', 8);
    fill(lab, 'other', 32);
    expect(shares(lab.pass())).toEqual({ capped: 0, other: 32 });
  });
});

test('status has one row for each workload, and no empty section', () => {
  const lab = new Lab(2, {});
  for (const name of ['first', 'second']) lab.submit('a', 16, { name, ...lasting(90) });
  const text = statusText(statusIn(lab.pass(30)));
  expect(text.match(/^\S.*:$/gm)).toEqual([
    'GPU nodes:',
    'GPU jobs:',
    'GPU queue:',
    'Reservations:',
    'Shares:',
    'Gangs:',
  ]);
  expect(text).toMatch(/^a +job\/first +2 +16 +30m +in 1h +gpu-\d, gpu-\d\n\n/m);
  expect(text).toMatch(/^1 +a +job\/second +2 +16 +0 +30m +in 1h .*\n\n/m);
});

test.each([
  [{ 'gpu-max': '-1' }, {}, 'gpu-max of namespace a is "-1"; set it to a whole number'],
  [{ 'gpu-guarantee': '1.5' }, {}, 'gpu-guarantee of namespace a is "1.5"; set it to a whole number'],
  [{ 'max-runtime': '8' }, {}, 'max-runtime of namespace a is "8"; set it to a duration such as 8h'],
  [{ 'max-runtime': '0s' }, {}, 'max-runtime of namespace a is "0s"'],
  [{}, { expedite: 'train' }, 'has "train"; write each workload as kind/name'],
  [{}, { 'gpu-max': '1' }, 'gpu-max'],
])('the bad key %j %j is named and ignored', async (labels, annotations, words) => {
  const lab = new Lab(1, {});
  lab.setTeam('a', labels, annotations);
  lab.submit('a', 8);
  expect(status(lab.pass()).notes).toEqual([expect.stringContaining(words)]);
  expect(lab.held('a')).toBe(8);
  const metadata = { name: 'b', labels: berth(labels), annotations: berth(annotations) };
  const { findings } = await check(new Lab(0, {}), 'b', { apiVersion: 'v1', kind: 'Namespace', metadata });
  expect(findings).toMatchObject([{ severity: 'error', code: 'bad-key' }]);
});

test.each(['tomorrow', '2030-01-01', '2030-01-01T08:00:00', '2030-02-30T08:00:00Z'])(
  'closes-at: %s is named and ignored',
  (text) => {
    const lab = new Lab(1, {});
    lab.setNode('gpu-1', { 'closes-at': text });
    lab.submit('a', 1);
    expect(status(lab.pass()).notes).toEqual([expect.stringContaining(`closes-at is "${text}"; set it to a time`)]);
    expect(lab.held('a')).toBe(1);
  },
);

describe('check', () => {
  const outcomeOf = async (lab: Lab, team: string, options) =>
    (await check(lab, team, job('new', options))).outcomes.map((row) => ({
      ...row,
      codes: row.causes.map(({ code }) => code),
    }))[0];

  test('names the jobs that a guarantee would take back, or says when it would', async () => {
    const now = await outcomeOf(lent().pass(11), 'owner', { gpus: 3 });
    expect([now.outcome, now.victims.length]).toEqual(['preempts', 3]);
    expect(await outcomeOf(lent().pass(2), 'owner', { gpus: 3 })).toMatchObject({
      outcome: 'waits',
      estimatedStart: '2030-01-01T00:10:01Z',
      codes: expect.arrayContaining(['reclaim']),
    });
    expect(await outcomeOf(lent().pass(11), 'owner', { gpus: 5 })).toMatchObject({ outcome: 'waits' });
  });

  test.each([
    [1, 'waits'],
    [9, 'never'],
  ])("says of a paused team's job of %d GPUs: %s", async (gpus, outcome) => {
    const row = await outcomeOf(new Lab(1, { a: { 'gpu-max': '0' } }), 'a', { gpus });
    expect(row).toMatchObject({ outcome, position: null });
    expect(JSON.stringify(row.causes)).toContain(gpus === 1 ? 'paused' : 'too-large');
  });

  test.each([
    [{ minAvailable: 1 }, 'never'],
    [{ minAvailable: 0 }, 'runs'],
    [{ maxUnavailable: 1 }, 'never'],
  ])('counts the new pods for a budget of %j in the file, and says: %s', async (spec, outcome) => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '8' } });
    const budget = {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'all' },
      spec: { selector: {}, ...spec },
    };
    expect((await check(lab, 'guest', budget, job('new', { gpus: 2 }))).outcomes).toMatchObject([{ outcome }]);
  });

  test('says that a job may not borrow', async () => {
    const lab = new Lab(1, { owner: { 'gpu-guarantee': '6' } });
    expect(await outcomeOf(lab, 'guest', { gpus: 3, ...NO_EVICT })).toMatchObject({
      outcome: 'never',
      codes: expect.arrayContaining(['guaranteed']),
    });
  });

  test.each([
    [{ gpus: 1, ...lasting(30) }, 'runs', []],
    [{ gpus: 1 }, 'waits', ['closing']],
    [{ gpus: 9 }, 'never', ['too-large']],
  ])('on a closing node, says of %j: %s', async (options, outcome, codes) => {
    const lab = new Lab(1, {});
    close(lab, 'gpu-1', 60);
    expect(await outcomeOf(lab, 'a', options)).toMatchObject({ outcome, codes: expect.arrayContaining(codes) });
  });

  test("counts a Job's own deadline", async () => {
    const lab = new Lab(1, {});
    close(lab, 'gpu-1', 60);
    const { outcomes } = await check(lab, 'a', job('new', { gpus: 1 }, { activeDeadlineSeconds: 1800 }));
    expect(outcomes).toMatchObject([{ outcome: 'runs' }]);
  });

  test('takes a guarantee offline, and only warns of one that the cluster cannot honour', async () => {
    const team = {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'a', labels: berth({ 'gpu-guarantee': '9' }) },
    };
    expect((await check(new Lab(0, {}), 'a', team)).findings).toEqual([]);
    expect(await check(new Lab(1, {}), 'a', team)).toMatchObject({ ok: true, findings: [{ severity: 'warning' }] });
  });
});

test.each([
  ['Job', {}, 'sweep-x7k2p'],
  ['Job', { completionMode: 'Indexed' }, 'sweep-2-x7k2p'],
  ['StatefulSet', {}, 'sweep-0'],
])('explain tells the owner of a %s %j why a pod that is gone had to stop', (kind, spec, victim) => {
  const events = ['sweep-x7k2p', 'sweep-2-x7k2p', 'sweep-0', 'other-x7k2p'].map((name) => ({
    reason: 'Evicted',
    message: 'Evicted by Berth: its time was up',
    involvedObject: { name, uid: name },
  }));
  const workload = { kind, metadata: { name: 'sweep', namespace: 'a' }, spec };
  const dossier = { workload, children: [], members: [], events, admitted: (raw) => raw };
  expect(explainWorkload(dossier, new Lab(1, {}).playback.view, new Map()).causes).toMatchObject([
    { code: 'evicted', message: `Earlier, ${victim} had to stop. Evicted by Berth: its time was up` },
  ]);
});
