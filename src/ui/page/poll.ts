import { useEffect, useState } from 'preact/hooks';
import { param } from './route.js';

const TIMEOUT_MS = 15_000;
const NO_ANSWER = 'berth ui does not answer. Is it still running?';

export interface Polled<T> {
  /** The last good answer, which stays after a failure. */
  readonly value?: T;
  /** When that answer was last known to be true. */
  readonly asOf: number;
  readonly error?: string;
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
    const loop = async (): Promise<void> => {
      for (;;) {
        const news = await ask().catch(() => ({ error: NO_ANSWER }));
        if (ended.signal.aborted) return;
        setPolled((before) => ({ ...before, ...news }));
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
