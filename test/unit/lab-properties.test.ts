// What weights, guarantees and maximums promise, on random work through the real queue.
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { debtOf } from '../../src/plugins/preemption/record.js';
import { Lab, MINUTE } from '../support/lab.js';

/** Shrinking would take minutes. */
const RUNS = { seed: 24, numRuns: 15, endOnFailure: true };
/** `gpu.reclaimAfter`, and the second to which a start is rounded. */
const RECLAIM_MS = 10 * MINUTE + 1000;
const TEAMS = ['a', 'b', 'c'];

const upTo = (max: number, min = 0) => fc.integer({ min, max });
const three = <T>(each: fc.Arbitrary<T>) => fc.tuple(each, each, each);
const order = fc.constantFrom('fifo', 'fair');
const sum = (amounts: readonly number[]) => amounts.reduce((a, b) => a + b, 0);
const guaranteed = (amounts: readonly number[], more?: (index: number) => object) =>
  Object.fromEntries(TEAMS.map((team, index) => [team, { 'gpu-guarantee': `${amounts[index]}`, ...more?.(index) }]));
const arrivals = (gpus: fc.Arbitrary<number>) =>
  fc.array(
    fc.record({ team: fc.constantFrom(...TEAMS), gpus, minutes: upTo(90, 1), priority: upTo(2), pause: upTo(4) }),
    { minLength: 20, maxLength: 35 },
  );
const SIZES = fc.constantFrom(1, 1, 2, 3, 4, 8, 16);

test('shares converge to the weights in GPUs, whatever the size of the jobs', () => {
  const property = fc.property(three(upTo(3, 1)), three(fc.constantFrom(1, 2, 4)), (weights, sizes) => {
    const teams = Object.fromEntries(TEAMS.map((team, index) => [team, { 'gpu-weight': `${weights[index]}` }]));
    const lab = new Lab(12, teams, { order: 'fair' });
    const used = [0, 0, 0];
    for (let [step, serial] = [0, 0]; step < 120; step++) {
      for (const [index, team] of TEAMS.entries()) {
        const waiting = [...lab.jobs.values()].filter((job) => job.team === team && !job.started).length;
        // The first team begins with the cluster to itself.
        for (let n = waiting; n < (step > 0 ? 32 : index ? 0 : 96) / sizes[index]; n++)
          lab.submit(team, sizes[index], { minutes: 5 * (4 + ((serial++ * 7) % 9)) });
        if (step >= 80) used[index] += lab.held(team);
      }
      lab.pass(5);
    }
    for (const [index, weight] of weights.entries())
      expect(Math.abs((96 * used[index]) / sum(used) - (96 * weight) / sum(weights))).toBeLessThan(4);
    expect(lab.evictions).toEqual([]);
  });
  fc.assert(property, {
    ...RUNS,
    numRuns: 3,
    examples: [
      [
        [1, 1, 1],
        [1, 4, 1],
      ],
    ],
  });
});

test('with jobs of one GPU, no team waits below its guarantee for longer than reclaimAfter', () => {
  const property = fc.property(three(upTo(2)), arrivals(fc.constant(1)), order, (guarantees, jobs, order) => {
    const lab = new Lab(1, guaranteed(guarantees), { order });
    const shortSince = new Map<string, number>();
    const check = () => {
      for (const [index, team] of TEAMS.entries()) {
        const waits = [...lab.jobs.values()].some((job) => job.team === team && !job.started);
        if (!waits || lab.held(team) >= guarantees[index]) shortSince.delete(team);
        else if (!shortSince.has(team)) shortSince.set(team, lab.now);
        expect(lab.now - (shortSince.get(team) ?? lab.now)).toBeLessThanOrEqual(RECLAIM_MS);
      }
    };
    lab.onBound = ({ namespace }) => shortSince.delete(namespace);
    for (const { team, minutes, priority, pause } of jobs) {
      lab.submit(team, 1, { minutes, spec: { priority } });
      for (let minute = 0; minute < pause; minute++) check(lab.pass(1));
    }
    for (let minute = 0; minute < 30; minute++) check(lab.pass(1));
  });
  fc.assert(property, RUNS);
});

test('a job of any size gets its guarantee within reclaimAfter, while short jobs keep taking every GPU', () => {
  const lengths = fc.array(upTo(25, 2), { minLength: 60, maxLength: 60 });
  const wanted = fc.constantFrom([16], [8, 8], [8, 4, 2, 1], [4, 4, 4], [2, 8]);
  const property = fc.property(lengths, wanted, upTo(30), order, (lengths, sizes, later, order) => {
    const lab = new Lab(3, { owner: { 'gpu-guarantee': '16' } }, { order });
    for (const minutes of [...lengths, ...lengths]) lab.submit('guest', 1, { minutes, spec: { priority: 5 } });
    lab.pass(later);
    const jobs = sizes.map((gpus) => lab.submit('owner', gpus));
    lab.pass(RECLAIM_MS / MINUTE);
    expect(jobs.filter(({ started }) => !started).map(({ gpus }) => gpus)).toEqual([]);
  });
  fc.assert(property, { ...RUNS, numRuns: 10 });
});

test('GPUs are taken back exactly if some jobs could go and leave every team its guarantee', () => {
  const running = fc.array(fc.tuple(fc.constantFrom('b', 'c'), fc.constantFrom(1, 1, 2, 3, 4)), {
    minLength: 40,
    maxLength: 40,
  });
  const property = fc.property(running, upTo(8), upTo(8), upTo(8, 1), (jobs, fromB, fromC, gpus) => {
    const lab = new Lab(8, {});
    for (const [team, size] of jobs) lab.submit(team, size);
    lab.pass(11);
    for (const job of lab.jobs.values()) if (!job.started) lab.end(job);
    const surplus = { b: Math.min(fromB, lab.held('b')), c: Math.min(fromC, lab.held('c')) };
    const others = TEAMS.slice(1).map((team) => lab.held(team) - surplus[team]);
    fc.pre(gpus + sum(others) <= 64);
    for (const [team, labels] of Object.entries(guaranteed([gpus, ...others]))) lab.setTeam(team, labels);
    const canFree = (pods, need: number, left): boolean =>
      need <= 0 ||
      pods.some(
        ({ namespace, gpus }, index) =>
          gpus <= left[namespace] &&
          canFree(pods.slice(index + 1), need - gpus, { ...left, [namespace]: left[namespace] - gpus }),
      );
    const isPossible = [...lab.cluster.nodeInfos.values()].some((info) =>
      canFree([...info.pods.values()], gpus - (8 - info.gpus), surplus),
    );
    const job = lab.submit('a', gpus);
    lab.pass();
    expect(job.started !== undefined).toBe(isPossible);
    if (!isPossible) expect(lab.evictions).toEqual([]);
  });
  fc.assert(property, { ...RUNS, numRuns: 50 });
});

test('no maximum is passed, nobody is pushed below a guarantee, no victim could have stayed, and evictions end', () => {
  const maximums = three(fc.constantFrom(5, 16, 24));
  let evictions = 0;
  const property = fc.property(three(upTo(8)), maximums, arrivals(SIZES), order, (guarantees, most, jobs, order) => {
    const teams = guaranteed(guarantees, (index) => ({ 'gpu-max': `${most[index]}` }));
    const lab = new Lab(3, teams, { order });
    lab.onBound = ({ namespace }) => expect(lab.held(namespace)).toBeLessThanOrEqual(most[TEAMS.indexOf(namespace)]);
    lab.onEvicted = ({ victims, reason }) => {
      evictions++;
      const waiters = lab.cluster.waiting.items.filter(debtOf);
      const waiter = waiters.find((pod) => debtOf(pod).victim === victims.at(-1).uid);
      for (const { namespace, startedAt, priority } of victims.filter((pod) => pod.namespace !== waiter.namespace)) {
        const index = TEAMS.indexOf(namespace);
        expect(lab.held(namespace)).toBeGreaterThanOrEqual(Math.min(guarantees[index], most[index]));
        if (priority >= waiter.priority) expect([reason, lab.now - startedAt > 10 * MINUTE]).toEqual(['reclaim', true]);
      }
      // A victim of the waiter's own team may have gone for its maximum, and kept room counts as taken.
      const isKept = lab.cluster.waiting.items.some((pod) => pod !== waiter && Object.keys(pod.data).length > 0);
      if (isKept || victims.some(({ namespace }) => namespace === waiter.namespace)) return;
      const { node } = lab.cluster.nodeInfos.get(debtOf(waiter).nodes[0]);
      const spare = 8 - lab.cluster.nodeInfos.get(node.name).gpus - waiter.gpus;
      for (const job of new Set(victims.map((victim) => lab.jobOf(victim)))) {
        const here = victims.filter((victim) => lab.jobOf(victim) === job && victim.nodeName === node.name);
        expect(sum(here.map(({ gpus }) => gpus))).toBeGreaterThan(spare);
      }
    };
    for (const { team, gpus, minutes, priority, pause } of jobs) {
      // Half of them never end, so that nothing but the rules can stop the evictions.
      lab.submit(team, gpus, { minutes: minutes % 2 ? minutes : undefined, spec: { priority } });
      lab.pass(pause);
    }
    for (const job of lab.pass(30).jobs.values()) if (job.minutes) lab.end(job);
    const { length } = lab.pass(90).evictions;
    expect(lab.pass(60).evictions).toHaveLength(length);
  });
  fc.assert(property, { ...RUNS, numRuns: 6 });
  expect(evictions).toBeGreaterThan(10);
});

test('under max-runtime every notebook gets a turn, and none is evicted before its time or for nobody', () => {
  const property = fc.property(upTo(20, 9), order, (count, order) => {
    const lab = new Lab(1, { a: { 'max-runtime': '1h' } }, { order });
    const notebooks = Array.from({ length: count }, () => lab.submit('a', 1));
    const [served, lengths] = [new Set(), []];
    lab.onBound = (pod) => served.add(lab.jobOf(pod));
    lab.onEvicted = ({ victims }) => lengths.push(...victims.map(({ startedAt }) => lab.now - startedAt));
    lab.pass(5 * 60);
    expect(served.size).toBe(notebooks.length);
    expect(Math.min(...lengths)).toBeGreaterThan(60 * MINUTE);
    expect(lengths.length).toBeLessThanOrEqual(5 * (count - 8));
    expect(lab.held('a')).toBe(8);
  });
  fc.assert(property, { ...RUNS, numRuns: 4 });
});
