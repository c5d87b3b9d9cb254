import { describe, expect, test } from '@jest/globals';
import type { Ledger } from '../../src/cache/ledger.js';
import {
  charge,
  cooldownRefusal,
  EMPTY_LEDGER,
  givenUp,
  spentLimit,
  startCooldowns,
} from '../../src/controller/limits.js';
import type { Pod } from '../../src/cache/pod.js';
import { ofDeployment } from '../support/findings.js';
import { World } from '../support/world.js';

const SECOND = 1000;
const evictor = { maxPerMinute: 4, maxPerNodePerMinute: 3, maxPerWorkloadPerMinute: 2, giveUpAfter: 3 };

/** A ledger with a clock. */
class Book {
  readonly world = new World({ evictor });
  readonly limits = this.world.config.evictor;
  ledger: Ledger = EMPTY_LEDGER;

  pod(app = 'app', node = 'a', revision = 'v1'): Pod {
    return this.world.addPod(app, ofDeployment(app, { node }, revision));
  }

  wait(seconds: number): void {
    this.world.now += seconds * SECOND;
  }

  /** For a violation that was seen just now. */
  evict(victims: Pod[], inherited = false): void {
    this.ledger = charge(this.ledger, victims, { since: this.world.now, inherited }, this.limits, this.world.now);
  }

  hasGivenUp(): boolean {
    return givenUp(this.ledger, [this.pod()], this.limits, this.world.now) !== undefined;
  }
}

test.each<[string, string[], number, string | undefined]>([
  ['none is reached', ['app@a', 'x@a', 'y@b'], 0, undefined],
  ["the workload's, on any node", ['app@b', 'app@c'], 59, 'evictor.maxPerWorkloadPerMinute'],
  ["the node's, for any workload", ['x@a', 'y@a', 'z@a'], 59, 'evictor.maxPerNodePerMinute'],
  ["the cluster's", ['w@b', 'x@c', 'y@d', 'z@e'], 59, 'evictor.maxPerMinute'],
  ['all have lapsed after a minute', ['app@a', 'app@a', 'app@a', 'app@a'], 60, undefined],
])('limits for a pod of app on node a: %s', (_title, earlier, seconds, limit) => {
  const book = new Book();
  for (const entry of earlier) book.evict([book.pod(...(entry.split('@') as [string, string]))]);
  book.wait(seconds);
  expect(spentLimit(book.ledger, { victims: [book.pod()] }, book.limits, book.world.now)).toBe(limit);
});

test('a group that is larger than a limit can still move, but no such plan to make room is begun', () => {
  const book = new Book();
  const group = Array.from({ length: 9 }, () => book.pod());
  const limitFor = (cooldown?) => spentLimit(book.ledger, { victims: group, cooldown }, book.limits, book.world.now);
  const move = { ms: 1000, also: [] };
  expect([limitFor(), limitFor({ ...move, resumed: true })]).toEqual([undefined, undefined]);
  expect(limitFor({ ...move, resumed: false })).toMatch(/^evictor.maxPer/);
});

describe('after three evictions of a workload', () => {
  test.each<[string, { lasted: number; inherited?: boolean; revisions?: boolean }, boolean]>([
    ['it is given up on if each replacement was wrong at once', { lasted: 5 }, true],
    ['also across revisions', { lasted: 5, revisions: true }, true],
    ['not if each had settled', { lasted: 121 }, false],
    ['unless the violation may be older than the process that saw it', { lasted: 121, inherited: true }, true],
  ])('%s', (_title, { lasted, inherited, revisions }, expected) => {
    const book = new Book();
    for (let round = 0; round < 3; round++) {
      expect(book.hasGivenUp()).toBe(false);
      const pod = book.pod('app', 'a', revisions ? `v${round}` : 'v1');
      book.wait(lasted);
      book.evict([pod], inherited);
    }
    expect(book.hasGivenUp()).toBe(expected);
    book.wait(3600);
    expect(book.hasGivenUp()).toBe(false);
  });

  test('replicas that were wrong together count as one round', () => {
    const book = new Book();
    for (const pod of [book.pod(), book.pod(), book.pod()]) {
      book.wait(5);
      book.evict([pod]);
    }
    expect(Object.values(book.ledger.rounds)).toMatchObject([{ count: 1 }]);
  });

  test('preemptions use up the limits, but are not held against it', () => {
    const book = new Book();
    for (let round = 0; round < 3; round++) {
      book.wait(5);
      book.ledger = charge(book.ledger, [book.pod()], undefined, book.limits, book.world.now);
    }
    expect([book.ledger.recent.length, book.hasGivenUp()]).toEqual([3, false]);
  });
});

test('the ledger stays small, and forgets a workload that was given up on last', () => {
  const book = new Book();
  for (let round = 0; round < 3; round++) {
    book.wait(5);
    book.evict([book.pod()]);
  }
  book.evict(Array.from({ length: 2000 }, (_, index) => book.pod(`other-${index}`)));
  expect(JSON.stringify(book.ledger).length).toBeLessThan(100_000);
  expect(book.hasGivenUp()).toBe(true);
});

describe('a cooldown', () => {
  const book = new Book();
  const { now } = book.world;
  const moving = (app: string, resumed = false) => ({
    victims: [book.pod(app)],
    why: '',
    cooldown: { ms: 60 * SECOND, also: [book.pod('waiter')], resumed },
  });
  const ledger = charge(startCooldowns(EMPTY_LEDGER, moving('app'), now), [book.pod()], undefined, book.limits, now);

  test.each([
    ['refuses the same workload', moving('app'), 59, true],
    ['refuses the workload that was made room for', moving('waiter'), 59, true],
    ['ends', moving('app'), 60, false],
    ['lets another workload move', moving('other'), 0, false],
    ['lets a move finish that was cut short', moving('app', true), 0, false],
    ['does not delay a repair', { victims: [book.pod()], why: '' }, 0, false],
  ])('%s', (_name, eviction, seconds, refused) => {
    expect(cooldownRefusal(ledger, eviction, now + seconds * SECOND) !== undefined).toBe(refused);
  });

  test('is never forgotten to make space for another', () => {
    const cooldowns = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [index, now + SECOND]));
    const full = { ...EMPTY_LEDGER, cooldowns };
    expect(cooldownRefusal(full, moving('app'), now)).toContain('2000 workloads');
    expect(Object.keys(startCooldowns(full, moving('app'), now + SECOND).cooldowns!)).toHaveLength(2);
  });
});
