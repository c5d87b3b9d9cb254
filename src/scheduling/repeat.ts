import { setTimeout as sleep } from 'node:timers/promises';
import { REPEAT } from '../api/timing.js';
import { hasCode } from '../kube/api.js';

/** Makes a call, and may make it again. */
export type Repeater = <T>(call: () => Promise<T>) => Promise<T>;

/** For a lone pod, whose next attempt by kube-scheduler costs no other pod anything. */
export const once: Repeater = (call) => call();

/** Repeats the call after an error that will pass, for as long as it is wanted. The call must be safe to make twice. */
export function whilePassing(isWanted: () => boolean): Repeater {
  return async (call) => {
    const deadline = performance.now() + REPEAT.throttledMs;
    for (let failures = 0; ;) {
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, 0, 429, 500, 502, 503, 504)) throw error;
        const retryAt = Math.max(error.retryAt, performance.now() + REPEAT.firstMs * 2 ** failures);
        if (error.code === 429 ? retryAt > deadline : ++failures === REPEAT.tries) throw error;
        await sleep(retryAt - performance.now());
        if (!isWanted()) throw error;
      }
    }
  };
}
