import { useEffect, useState } from 'preact/hooks';
import { param } from './route.js';

/** A very large cluster takes the server long to draw. From this age on, an answer is no longer called live. */
export const LIVE_MS = 3000;
const OVERDUE_MS = 5000;
/** Longer than the server waits for the API server, so that it can name that as the cause. */
const TIMEOUT_MS = 60_000;
export const NO_ANSWER = 'berth ui does not answer. Is it still running?';

export interface Polled<T> {
  /** The last good answer, which stays after a failure. */
  readonly value?: T;
  /** When that answer was last known to be true. */
  readonly asOf: number;
  readonly error?: string;
  /** The next answer should have come by now. */
  readonly overdue?: boolean;
}

/** Asks the server again and again while the page is visible. An unchanged answer is not sent twice. */
export function usePoll<T>(route: string, query: Readonly<Record<string, string>>, pauseMs: number): Polled<T> {
  const url = `api/${route}?${new URLSearchParams({ ...query, token: param('token') }).toString()}`;
  const [polled, setPolled] = useState<Polled<T>>({ asOf: Date.now() });
  useEffect(() => {
    const ended = new AbortController();
    let tag = '';
    const ask = async (): Promise<Partial<Polled<T>>> => {
      const signal = AbortSignal.any([ended.signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const response = await fetch(url, { signal, headers: tag ? { 'If-None-Match': tag } : {} });
      const fresh = { asOf: Date.now() - 1000 * Number(response.headers.get('Age')), error: undefined };
      if (response.status === 304) return fresh;
      if (!response.ok) return { error: await response.text() };
      const value = (await response.json()) as T;
      tag = response.headers.get('ETag') ?? '';
      return { ...fresh, value };
    };
    const update = (news: Partial<Polled<T>>): void => {
      if (!ended.signal.aborted) setPolled((before) => ({ ...before, ...news }));
    };
    const loop = async (): Promise<void> => {
      while (!ended.signal.aborted) {
        // A server that hangs sends nothing that would have the page drawn again as its picture ages.
        const timers = [setTimeout(update, LIVE_MS - pauseMs, {}), setTimeout(update, OVERDUE_MS, { overdue: true })];
        const news = await ask().catch(() => ({ error: NO_ANSWER }));
        timers.forEach(clearTimeout);
        update({ ...news, overdue: false });
        // A hidden page gets no frames.
        await new Promise((resume) => setTimeout(() => requestAnimationFrame(resume), pauseMs));
      }
    };
    void loop();
    return () => {
      ended.abort();
    };
  }, [url, pauseMs]);
  return polled;
}
