// Everything that asks the queue must get the same answer from it, on random clusters with every feature on.
import { afterEach, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { WALK_MS } from '../../src/api/timing.js';
import { slimNamespace } from '../../src/cache/objects.js';
import { place } from '../../src/check/forecast.js';
import { finish } from '../../src/framework/work.js';
import { plan, SHORTLIST } from '../../src/planner/planner.js';
import { estimateStarts } from '../../src/queue/estimates.js';
import { queueEntries } from '../../src/queue/order.js';
import { schedule } from '../../src/queue/schedule.js';
import { obstaclesOf } from '../../src/report/obstacles.js';
import { Queue } from '../../src/scheduling/queue.js';
import { Store } from '../../src/scheduling/store.js';
import { UNSCHEDULABLE } from '../support/findings.js';
import { member } from '../support/gangs.js';
import { berth } from '../support/manifests.js';
import { QueueSimulation } from '../support/queue-simulation.js';
import { runtimeOf } from '../support/runtime.js';

const between = (min, max) => fc.integer({ min, max });
const maybe = (arbitrary) => fc.oneof(fc.constant(undefined), arbitrary);
const TEAMS = ['a', 'b', 'c'];

const node = fc.record({
  gpus: fc.constantFrom(2, 4),
  slots: fc.constantFrom('1', 'auto', 'auto'),
  closes: between(0, 5),
});
const terms = fc.record({
  'gpu-weight': maybe(between(1, 3)),
  'gpu-max': maybe(between(3, 8)),
  'gpu-max-slots': maybe(between(2, 5)),
  'gpu-guarantee': maybe(between(1, 5)),
  'max-runtime': maybe(fc.constant('40s')),
});
const job = fc.record({
  namespace: fc.constantFrom(...TEAMS),
  gpus: fc.constantFrom(1, 1, 2, 4),
  cpu: fc.constantFrom(1, 1, 5),
  size: fc.constantFrom(1, 1, 1, 2, 3),
  priority: fc.constantFrom(0, 0, 0, 5),
  deadline: fc.constantFrom(undefined, 10, 600),
  protects: between(0, 7),
});
const step = fc.record({
  jobs: fc.array(job, { maxLength: 5 }),
  ends: fc.array(fc.nat(), { maxLength: 3 }),
  expedite: maybe(fc.nat()),
});

/** One cluster, and a process that has watched it from the beginning. */
class Story extends QueueSimulation {
  readonly states = new Map();
  readonly stop = new AbortController();
  readonly runtime = runtimeOf(this, { now: () => this.now }, this.stop.signal);
  readonly writer = { wake() {}, ungate() {} };
  readonly store = new Store(this.runtime, this.writer);
  readonly queue = new Queue(this.runtime, this.store, this.writer);

  put(name, changes) {
    this.states.set(name, { ...this.states.get(name), ...changes });
    this.addPod(name, this.states.get(name));
  }

  setTerms(name, labels, expedite = '') {
    const set = Object.entries(labels).flatMap(([key, value]) => (value === undefined ? [] : [[key, `${value}`]]));
    const metadata = { name, uid: name, labels: berth(Object.fromEntries(set)), annotations: berth({ expedite }) };
    this.cluster.namespaces.set(slimNamespace({ metadata }));
  }

  /** A new process, with the same objects in another order. */
  restarted() {
    const fresh = Object.assign(new QueueSimulation(), { now: this.now, config: this.config });
    for (const table of ['nodes', 'namespaces']) fresh.cluster[table].replace([...this.cluster[table].values()]);
    fresh.cluster.pods.replace([...this.cluster.pods.values()].reverse());
    return fresh;
  }
}

const namesOf = (pods) => [...pods].map(({ name }) => name).sort();

/**
 * With no lines and no memory: the first entry that can start does, again and again. `atOnce` leaves out those that
 * had to wait for another's start.
 */
function naively(view) {
  const [started, passed] = [[], new Set()];
  const next = () => {
    for (const { unplaced } of queueEntries(view)) {
      const { assignments } = finish(plan(unplaced, view, { shortlist: SHORTLIST }));
      if (assignments) return assignments;
      for (const pod of unplaced) passed.add(pod);
    }
  };
  for (let assignments = next(); assignments; assignments = next()) {
    for (const { pod, node } of assignments) view.assume(pod, node);
    started.push(...assignments.map(({ pod }) => pod));
  }
  return { expected: namesOf(started), atOnce: namesOf(started.filter((pod) => !passed.has(pod))) };
}

afterEach(() => delete performance.now);

test('placement, explain, check, the estimates and a new process agree on who starts', () => {
  const seen = { starts: 0, waits: 0, reservations: 0 };
  let lateStarts = 0;
  const scenario = [
    fc.constantFrom('fifo', 'fair'),
    fc.array(node, { minLength: 2, maxLength: 4 }),
    fc.array(terms, { minLength: 3, maxLength: 3 }),
    fc.array(step, { minLength: 5, maxLength: 8 }),
    // Placement makes its pass in one go, or its time runs out after each entry.
    fc.constantFrom(0, 2 * WALK_MS),
  ];
  const property = fc.property(...scenario, (order, nodes, allTerms, steps, msPerLook) => {
    let clock = 0;
    performance.now = () => (clock += msPerLook);
    const story = new Story({ gpu: { order, reserveAfter: '10s' } });
    const { cluster } = story;
    const closing = { 'closes-at': new Date(story.now + 100_000).toISOString() };
    nodes.forEach(({ gpus, slots, closes }, n) =>
      // Nodes differ in size, so that the best one does not depend on the order in which they are looked at.
      story.addNodes({
        name: `gpu-${n}`,
        gpus,
        cpu: 8 + n,
        labels: berth({ 'gpu-slots': slots }),
        annotations: berth(closes ? {} : closing),
      }),
    );
    TEAMS.forEach((team, n) => story.setTerms(team, allTerms[n]));

    steps.forEach(({ jobs, ends, expedite }, round) => {
      story.now += 10_000;
      const time = new Date(story.now).toISOString();
      for (const pick of ends) {
        const running = namesOf([...cluster.pods.values()].filter(({ nodeName }) => nodeName));
        const [prefix] = running[pick % running.length]?.split('-') ?? [];
        for (const name of running) if (name.startsWith(`${prefix}-`)) cluster.pods.remove(cluster.pods.get(name));
      }
      jobs.forEach(({ namespace, gpus, cpu, size, priority, deadline, protects }, n) => {
        const gang = size > 1 ? member(`j${round}x${n}`, size) : {};
        for (let index = 0; index < size; index++)
          story.put(`j${round}x${n}-${index}`, {
            ...gang,
            gpus,
            cpu,
            annotations: { ...gang.annotations, ...berth(protects ? {} : { 'no-evict': 'true' }) },
            spec: {
              priority,
              activeDeadlineSeconds: deadline,
              terminationGracePeriodSeconds: 0,
              preemptionPolicy: 'Never',
            },
            metadata: { namespace, creationTimestamp: time },
            status: UNSCHEDULABLE,
          });
      });
      const urgent = cluster.waiting.items[expedite % cluster.waiting.items.length];
      if (urgent) story.setTerms(urgent.namespace, allTerms[TEAMS.indexOf(urgent.namespace)], `pod/${urgent.name}`);

      const waiting = [...cluster.waiting.items];
      const { expected, atOnce } = naively(story.view);
      const started = (view) =>
        namesOf(
          [...schedule(view, { shortlist: SHORTLIST })].flatMap(
            (each) => each?.assignments?.map(({ pod }) => pod) ?? [],
          ),
        );
      const estimates = finish(estimateStarts(story.view));
      const checked = story.restarted();
      const answers = {
        schedule: started(story.view),
        restarted: started(story.restarted().view),
        explain: namesOf(waiting.filter((pod) => obstaclesOf(pod, story.view).length === 0)),
        estimates: namesOf(waiting.filter(({ uid }) => estimates.get(uid) === story.now)),
      };
      const preemptors = place(waiting, checked.view);
      // Each slice settles an entry, and a start can have the others judged again.
      for (let slices = 0; !story.queue.serve(story.store.view()); slices++)
        expect(slices).toBeLessThan(waiting.length ** 2);
      const nominated = waiting.filter(({ uid }) => cluster.nodeOf(uid) !== undefined);
      const mayEvict = allTerms.some((each) => each['gpu-guarantee'] ?? each['max-runtime']);
      const hasOverdue =
        allTerms.some((each) => each['max-runtime']) ||
        [...cluster.pods.values()].some((pod) => pod.startedAt + pod.deadlineSeconds * 1000 <= story.now);
      expect({ ...answers, live: namesOf(nominated) }).toEqual({
        schedule: expected,
        restarted: expected,
        explain: atOnce,
        // A job whose time is up is expected to end at once.
        estimates: hasOverdue ? expect.arrayContaining(expected) : expected,
        live: expected,
      });

      const bound = namesOf(waiting.filter(({ uid }) => checked.cluster.nodeOf(uid) !== undefined));
      if (preemptors.size === 0) expect(bound).toEqual(mayEvict ? expect.arrayContaining(expected) : expected);

      const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: time }];
      for (const { name, uid } of nominated)
        story.put(name, { node: cluster.nodeOf(uid), status: { conditions, startTime: time } });
      for (const { target, annotations, conditions: marks } of story
        .leaderActions()
        .filter(({ kind }) => kind === 'mark')) {
        const all = Object.entries({ ...story.states.get(target.name).annotations, ...annotations });
        story.put(target.name, {
          annotations: Object.fromEntries(all.filter(([, value]) => value)),
          status: { conditions: [...UNSCHEDULABLE.conditions, ...marks] },
        });
        seen.reservations++;
      }
      seen.starts += expected.length;
      lateStarts += expected.length - atOnce.length;
      seen.waits += waiting.length - expected.length;
    });
    story.stop.abort();
  });
  fc.assert(property, { seed: 22, numRuns: 60, endOnFailure: true });
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(100);
  expect(lateStarts).toBeGreaterThan(0);
});
