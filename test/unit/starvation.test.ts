// A large job behind a backlog that never ends, with the default config's times and jobs of many hours.
import { expect, test } from '@jest/globals';
import { Random } from '../chaos/random.js';
import { Lab, MINUTE, type LabJob } from '../support/lab.js';

const HOUR = 60 * MINUTE;
const MONTH = 30 * 24 * 60;
const on = (...values: string[]) => ({
  spec: {
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values }] }],
        },
      },
    },
  },
});

type Stream = [team: string, gpus: number, options?: Partial<LabJob>];

/** Two jobs of each stream, of 1 to 30 hours, are always waiting. Returns the hours that the large job waits, up to 200. */
function hoursWaited(lab: Lab, streams: Stream[], gpus = 8, each?: (hour: number) => void) {
  const random = new Random(1, 'starvation');
  const waiting = streams.map((): LabJob[] => []);
  let large: LabJob | undefined;
  for (let hour = 0; hour < 210 && !large?.started; hour++) {
    for (const [index, [team, size, options]] of streams.entries()) {
      waiting[index] = waiting[index].filter(({ started }) => !started);
      while (waiting[index].length < 2)
        waiting[index].push(lab.submit(team, size, { minutes: Math.round(random.between(60, 1800)), ...options }));
    }
    if (hour === 10) large = lab.submit('large', gpus, { minutes: 60 });
    each?.(hour);
    lab.pass(60);
  }
  return ((large.started ?? lab.now) - large.queued) / HOUR;
}

test('it starves without reservations', () => {
  expect(hoursWaited(new Lab(2, {}, { reserveAfter: 'off' }), [['a', 2]])).toBe(200);
});

test.each(['fifo', 'fair'])('under the order %s, it gives up waiting for a job that runs for months', (order) => {
  const lab = new Lab(2, {}, { order });
  lab.submit('a', 8, { minutes: 3 * MONTH });
  expect(hoursWaited(lab.pass(1), [['b', 2]])).toBeLessThan(120);
});

test.each([
  ['fifo', 8],
  ['fifo', 16],
  ['fair', 8],
  ['fair', 16],
])('under the order %s, younger jobs in two pools do not keep one of %d GPUs from reserving', (order, gpus) => {
  const streams = ['gpu-1', 'gpu-2'].map((node): Stream => ['a', 4, { ...on(node), minutes: 480 }]);
  const lab = new Lab(2, {}, { order });
  for (const [index, minutes] of [120, 240, 360, 480].entries())
    lab.submit('a', 4, { ...on(`gpu-${1 + (index % 2)}`), minutes });
  expect(hoursWaited(lab.pass(1), streams, gpus)).toBeLessThan(60);
});

test('a job that waits for one node does not keep it from reserving another', () => {
  const lab = new Lab(2, {});
  for (const minutes of [MONTH, 60]) lab.submit('a', 8, { ...on('gpu-1'), minutes });
  expect(hoursWaited(lab.pass(1), [['b', 4]])).toBeLessThan(120);
});

test("it keeps its reservation under its namespace's cap, while another namespace's jobs have theirs", () => {
  const lab = new Lab(2, { large: { 'gpu-max': '8' } });
  expect(
    hoursWaited(lab, [
      ['a', 4],
      ['large', 4],
    ]),
  ).toBeLessThan(150);
});

test('its patience goes on growing when urgent jobs take the reservation over now and then', () => {
  const lab = new Lab(2, {});
  const urgent = { minutes: 1, spec: { priority: 10, preemptionPolicy: 'Never' } };
  for (const [index, minutes] of [600, 1200, 1800, 2400].entries())
    lab.submit('a', 4, { ...on(`gpu-${1 + (index % 2)}`), minutes });
  const interrupt = (hour: number) => void (hour % 4 === 0 && lab.submit('b', 4, urgent));
  expect(hoursWaited(lab.pass(1), [['a', 4, { minutes: 2400 }]], 8, interrupt)).toBeLessThan(150);
});

test('it does not keep a node idle for a deadline that is weeks away', () => {
  const lab = new Lab(2, {});
  lab.submit('a', 1, {
    ...on('gpu-1'),
    minutes: MONTH,
    spec: { ...on('gpu-1').spec, activeDeadlineSeconds: 60 * MONTH },
  });
  expect(hoursWaited(lab.pass(1), [['b', 4, on('gpu-2')]])).toBeLessThan(120);
});

test("its own team's small jobs do not pass it for ever, although they are within the guarantee", () => {
  const lab = new Lab(1, { large: { 'gpu-guarantee': '8' } });
  expect(hoursWaited(lab, [['large', 2]])).toBeLessThan(120);
});

test("nor do they under a fair order, where the other team's jobs are always first in line to reserve", () => {
  const lab = new Lab(2, { large: { 'gpu-guarantee': '12' } }, { order: 'fair' });
  expect(
    hoursWaited(lab, [
      ['large', 2],
      ['b', 2],
    ]),
  ).toBeLessThan(120);
});

test('jobs that may pass it leave its node alone while they fit another', () => {
  const lab = new Lab(2, { a: { 'gpu-guarantee': '4' } });
  lab.submit('b', 1, { ...on('gpu-2'), spec: { ...on('gpu-2').spec, restartPolicy: 'Always' } });
  lab.submit('a', 2, { ...on('gpu-1'), minutes: 12 * 60 });
  const next = () => void lab.submit('a', 1, { minutes: 150 });
  expect(hoursWaited(lab.pass(1), [], 8, next)).toBeLessThan(12);
});

test("it does not wait for a node that another team's guaranteed jobs fill again and again", () => {
  const lab = new Lab(2, { owner: { 'gpu-guarantee': '8' } });
  lab.submit('owner', 8, { minutes: 240 });
  expect(
    hoursWaited(lab.pass(1), [
      ['owner', 8, { ...on('gpu-1'), minutes: 240 }],
      ['b', 4],
    ]),
  ).toBeLessThan(120);
});

test.each([undefined, 60 * MONTH])(
  'under a fair order, it does not wait for ever for the team that holds the most, with the deadline %s',
  (activeDeadlineSeconds) => {
    const lab = new Lab(3, {}, { order: 'fair' });
    for (const node of ['gpu-1', 'gpu-2'])
      lab.submit('a', 8, { spec: { ...on(node).spec, activeDeadlineSeconds }, minutes: MONTH });
    expect(hoursWaited(lab.pass(1), [['b', 4]])).toBeLessThan(120);
  },
);

test('a gang that cannot have its reservation yet does not keep it from one', () => {
  const lab = new Lab(2, {});
  for (const minutes of [MONTH, 60]) lab.submit('a', 8, { ...on('gpu-1'), minutes });
  lab.pass(1).submit('gang', 16);
  expect(hoursWaited(lab.pass(1), [['b', 4]])).toBeLessThan(120);
});

test('it does not wait for a job that stays on past its deadline', () => {
  const lab = new Lab(2, {});
  lab.submit('a', 8, { minutes: MONTH, spec: { activeDeadlineSeconds: 3600 } });
  expect(hoursWaited(lab.pass(1), [['b', 4]])).toBeLessThan(120);
});

test("on nodes of one slot, its team's jobs in another pool do not keep the cap full for ever", () => {
  const lab = new Lab(2, { capped: { 'gpu-max': '8' } }, { defaultSlots: 1 });
  const submit = (team: string, node: string, minutes = 480) => lab.submit(team, 8, { ...on(node), minutes });
  submit('a', 'gpu-1', 240);
  submit('capped', 'gpu-2');
  lab.pass(1);
  const oldest = submit('capped', 'gpu-1');
  for (let turn = 0; turn < 8; turn++) {
    lab.pass(1);
    submit('a', 'gpu-1');
    submit('capped', 'gpu-2');
    lab.pass(479);
  }
  expect(oldest.started).toBeDefined();
});

test("if it is larger than its team's guarantee, it does not keep the team's small jobs from that", () => {
  const lab = new Lab(2, { team: { 'gpu-guarantee': '4', 'gpu-max': '8' } });
  for (const node of ['gpu-1', 'gpu-2']) lab.submit('a', 8, on(node));
  lab.pass(60).submit('team', 8);
  const small = lab.pass(20).submit('team', 1);
  expect(lab.pass().nodeOf(small)).toBeDefined();
});

test("under a fair order, a small job's reservation does not take the only node of a team of large jobs", () => {
  const lab = new Lab(2, {}, { order: 'fair' });
  lab.submit('large', 8, { minutes: 100 });
  for (let job = 0; job < 12; job++) lab.pass().submit('small', 2);
  lab.pass(5).submit('large', 8);
  expect([lab.pass(100).held('large'), lab.held('small')]).toEqual([8, 8]);
});

test("under a fair order on nodes of one slot, a gang is not passed for ever by its own team's jobs", () => {
  const lab = new Lab(2, {}, { order: 'fair', defaultSlots: 1 });
  expect(
    hoursWaited(
      lab,
      [
        ['a', 2],
        ['large', 8],
      ],
      16,
    ),
  ).toBeLessThan(120);
});
