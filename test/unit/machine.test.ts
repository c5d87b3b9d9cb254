import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { transition } from '../../src/scheduling/machine.js';
import { INITIAL } from '../../src/scheduling/state.js';
import { record } from '../support/records.js';
import { World } from '../support/world.js';

const world = new World();
const refused = (message, more = {}) => ({
  conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }],
  ...more,
});
/** What the watch can show of a waiting pod. */
const SIGHTS = Object.fromEntries(
  Object.entries({
    new: {},
    gated: { spec: { schedulingGates: [{ name: 'berth.scheduler/queue' }] } },
    parked: { status: refused('Berth: waiting') },
    'refused by a built-in filter': { status: refused('Insufficient cpu') },
    nominated: {
      status: refused('Berth: waiting', { nominatedNodeName: 'a' }),
      annotations: record('wake', { nonce: 'n', node: 'a' }),
    },
    'nomination cleared': { status: refused('Berth: waiting'), annotations: record('wake', { nonce: 'n', node: 'a' }) },
    'unable to preempt': { status: refused('Berth: waiting'), spec: { preemptionPolicy: 'Never' } },
  }).map(([name, state]) => [name, world.slimmer.pod(world.rawPod('pod', state))]),
);

const plan = { members: [SIGHTS.new] };
const node = fc.constantFrom('a', 'b');
const of = (type, fields = {}) => fc.record({ type: fc.constant(type), ...fields });
const planned = of('planned', {
  node,
  plan: fc.constant(plan),
  gently: fc.boolean(),
  delay: fc.constantFrom(0, 100),
  patience: fc.constant(35_000),
});
const event = fc.oneof(
  ...['changed', 'timeout', 'timeout', 'unfit', 'reconnected', 'passed-freely', 'permitted', 'permitted', 'bound'].map(
    (type) => of(type),
  ),
  planned,
  planned,
  of('regrouped', { plan: fc.constant(plan) }),
  of('tried', { nodes: fc.subarray(['a', 'b']), unboundVolume: fc.boolean() }),
  of('passed', { node, plan: fc.constant(plan), patience: fc.constant(5000) }),
  of('rejected', { reason: fc.constant('no') }),
  of('told', { reason: fc.constant('why') }),
  of('wake-failed', { nonce: fc.constant('n'), conflict: fc.boolean() }),
  of('released', { reason: fc.constant('gone'), keepRecord: fc.boolean() }),
  of('bind-called', { node, plan: fc.constant(plan) }),
  of('bind-failed', { cause: fc.constant('500'), lasting: fc.boolean() }),
);
const steps = fc.array(
  fc.record({ event, sight: fc.constantFrom(...Object.keys(SIGHTS)), after: fc.constantFrom(0, 0, 30, 2000, 40_000) }),
  { maxLength: 25, size: 'max' },
);

const taken = new Set();

/** One pod, with the bind calls that are open for it. */
class Life {
  state = INITIAL;
  now = 0;
  openCalls = 0;
  pod = SIGHTS.new;

  constructor(readonly machine = transition) {}

  send(event) {
    const context = { pod: this.pod, now: this.now, offerTimeout: 5000, staleAfter: 30_000, nonce: () => 'n' };
    const { state, effects } = this.machine(this.state, event, context);
    if (state && state.phase.name !== this.state.phase.name && this.machine === transition)
      taken.add(`${this.state.phase.name} --> ${state.phase.name}`);
    this.state = state;
    this.openCalls +=
      Number(event.type === 'bind-called') -
      effects.filter(({ type }) => type === 'permit' || type === 'refuse').length;
    return effects;
  }
}

const visited = new Set();

function neverLostOrStuck(machine = transition) {
  return fc.property(steps, fc.boolean(), (sequence, deleted) => {
    const life = Object.assign(new Life(machine), { pod: SIGHTS.gated });
    const check = () => {
      if (!life.state) throw new Error('the pod is lost');
      visited.add(life.state.phase.name);
      if (life.openCalls !== Number(life.state.phase.name === 'WaitingOnPermit'))
        throw new Error('a bind call is lost');
    };
    for (const { event, sight, after } of sequence) {
      // A gate is never put back.
      Object.assign(life, { now: life.now + after, pod: sight === 'gated' ? life.pod : SIGHTS[sight] });
      life.send(event);
      check();
    }
    if (deleted) {
      life.send({ type: 'gone' });
      expect([life.state, life.openCalls]).toEqual([undefined, 0]);
      return;
    }
    // From here on nothing happens but time. The pod must end up with no node, where the queue looks at it again.
    for (let timeouts = 0; !['Pending', 'Unschedulable'].includes(life.state.phase.name); timeouts++) {
      if (timeouts > 50 || !Number.isFinite(life.state.phase.until)) throw new Error('the pod is stuck');
      life.now = Math.max(life.now, life.state.phase.until);
      const effects = life.send({ type: 'timeout' });
      // A gate that has cost the pod its node comes off in the end.
      if (life.state?.phase.name === 'Backoff' && effects.some(({ type }) => type === 'ungate')) life.pod = SIGHTS.new;
      check();
    }
  });
}

const RUNS = { seed: 3, numRuns: 1500, endOnFailure: true };

test('under any order of events no pod or bind call is lost, and no pod keeps a node for ever', () => {
  fc.assert(neverLostOrStuck(), RUNS);
  const diagram = /```mermaid\n(.*?)```/s.exec(readFileSync('docs/architecture.md', 'utf8'))[1];
  const drawn = new Set([...diagram.matchAll(/(\w+) --> (\w+)/g)].flatMap(([, from, to]) => [from, to]));
  expect([...visited].sort()).toEqual([...drawn].sort());
  const bindCalls = [...drawn]
    .filter((from) => from !== 'WaitingOnPermit')
    .map((from) => `${from} --> WaitingOnPermit`);
  expect([...taken].sort()).toEqual([...new Set([...diagram.match(/\w+ --> \w+/g), ...bindCalls])].sort());
});

test.each([
  [
    'Assumed has no deadline',
    'the pod is stuck',
    (state, event) => state.phase.name === 'Assumed' && event.type === 'timeout' && { state, effects: [] },
  ],
  [
    'a release answers no call',
    'a bind call is lost',
    (_state, event) => event.type === 'released' && { state: INITIAL, effects: [] },
  ],
  [
    'a failure drops the pod',
    'the pod is lost',
    (_state, event) => event.type === 'bind-failed' && { state: undefined, effects: [] },
  ],
])('the same search fails a machine in which %s', (_name, fault, tamper) => {
  const machine = (state, event, context) => tamper(state, event) || transition(state, event, context);
  expect(String(fc.check(neverLostOrStuck(machine), RUNS).errorInstance)).toContain(fault);
});

test('a Binding that keeps failing gets one more try at once, and then ever longer pauses', () => {
  const life = new Life();
  const pauses = [1, 2, 3].map(() => {
    for (const type of ['bind-called', 'permitted', 'bind-failed'])
      life.send({ type, node: 'a', plan, cause: '500', lasting: false });
    return life.state.phase.until;
  });
  expect(pauses).toEqual([undefined, 6000, 12_000]);
});

test('a nomination that kube-scheduler keeps clearing lapses after four tries', () => {
  const life = Object.assign(new Life(), { pod: SIGHTS['nomination cleared'] });
  const effects = life.send({ type: 'planned', node: 'a', plan, gently: false, delay: 0, patience: 35_000 }).slice();
  while (life.state.phase.name === 'Nominated') {
    life.now = life.state.phase.until;
    effects.push(...life.send({ type: 'timeout' }));
  }
  expect(effects.map(({ type }) => type)).toEqual(['wake', 'wake', 'wake', 'wake', 'lapsed']);
  expect(life.state.refusals.nodes).toEqual(['a']);
});

test('a lapse is forgotten when kube-scheduler connects anew, but only once between two attempts', () => {
  const life = Object.assign(new Life(), { pod: SIGHTS['refused by a built-in filter'] });
  const refusedAfterReconnect = () => {
    life.send({ type: 'planned', node: 'a', plan, gently: false, delay: 0, patience: 35_000 });
    while (life.state.phase.name === 'Nominated') {
      life.now = life.state.phase.until;
      life.send({ type: 'timeout' });
    }
    life.send({ type: 'reconnected' });
    return life.state.refusals?.nodes;
  };
  expect([refusedAfterReconnect(), refusedAfterReconnect()]).toEqual([undefined, ['a']]);
  life.send({ type: 'tried', nodes: ['b'], unboundVolume: false });
  expect(refusedAfterReconnect()).toBeUndefined();
});

test.each([{ type: 'changed' }, { type: 'timeout' }, { type: 'tried', nodes: ['a'], unboundVolume: false }])(
  'a pod whose gate stays on keeps no node while the write is repeated, and is in the queue again after it: $type',
  (event) => {
    const life = Object.assign(new Life(), { pod: SIGHTS.gated });
    const offer = () => life.send({ type: 'planned', node: 'a', plan, gently: false, delay: 0, patience: 35_000 });
    const wait = () => ((life.now = life.state.phase.until), life.send({ type: 'timeout' }));
    offer();
    while (life.state.phase.name === 'Nominated') wait();
    for (let round = 0; round < 20; round++)
      expect([wait(), offer(), life.state.phase.name]).toEqual([[{ type: 'ungate' }], [], 'Backoff']);
    life.pod = SIGHTS.new;
    life.send(event);
    expect(life.state).toEqual(INITIAL);
  },
);
