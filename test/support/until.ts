import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/api/errors.js';
import { waitFor, type Truthy } from '../../src/sandbox/wait.js';

/** Each running cluster adds one, so that a failed wait can show what was going on. */
export const witnesses = new Set<() => Promise<string>>();

/** Polls until the check returns something truthy, and returns that. A check that throws is tried again. */
export async function until<T>(
  description: string,
  check: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<Truthy<T>> {
  try {
    return await waitFor(description, check, { timeoutMs });
  } catch (error) {
    throw await failure(messageOf(error));
  }
}

/** For showing that something does not happen: fails as soon as the check is falsy within the time. */
export async function throughout(description: string, check: () => unknown, durationMs = 1500): Promise<void> {
  const end = performance.now() + durationMs;
  for (;;) {
    if (!(await check())) throw await failure(`it did not stay true that ${description}`);
    if (performance.now() >= end) return;
    await sleep(25);
  }
}

async function failure(message: string): Promise<Error> {
  const reports = await Promise.all([...witnesses].map((witness) => witness().catch(messageOf)));
  return new Error([message, ...reports].join('\n\n'));
}
