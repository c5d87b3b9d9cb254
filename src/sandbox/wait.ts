import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { messageOf } from '../api/errors.js';
import { SANDBOX } from '../api/timing.js';

export type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

export interface WaitOptions {
  readonly timeoutMs?: number | undefined;
  /** Throws to end the wait early, when the condition can no longer come true. */
  readonly guard?: () => void;
}

/** Polls until the check returns something truthy, and returns that. A check that throws is tried again. */
export async function waitFor<T>(
  description: string,
  check: () => T | Promise<T>,
  { timeoutMs = SANDBOX.waitMs, guard }: WaitOptions = {},
): Promise<Truthy<T>> {
  const deadline = performance.now() + timeoutMs;
  for (let delay = SANDBOX.firstPollMs; ; delay = Math.min(delay * 1.5, SANDBOX.longestPollMs)) {
    guard?.();
    let cause = '';
    try {
      const value = await check();
      if (value) return value as Truthy<T>;
    } catch (error) {
      cause = `: ${messageOf(error)}`;
    }
    if (performance.now() > deadline) throw new Error(`waited ${timeoutMs / 1000}s until ${description}${cause}`);
    await sleep(delay);
  }
}

/** Like Promise.all over a map, but a long list does not queue up behind the connection pool and time out. */
export function inParallel<T, R>(items: readonly T[], work: (item: T) => Promise<R>, width = 24): Promise<R[]> {
  return pLimit(width).map(items, (item) => work(item));
}
