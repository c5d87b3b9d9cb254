// Obeys Retry-After. Nothing is queued: callers have their own retries, and a write must never be sent late.
import { LRUCache } from 'lru-cache';
import { API } from '../api/timing.js';
import type { Call } from './transport.js';

/** The kinds of call that are paused, each with the answer that paused it. */
export class Pauses {
  private readonly answers = new LRUCache<string, { readonly error: Error; readonly until: number }>({ max: 10_000 });

  constructor(private readonly now: () => number = () => performance.now()) {}

  /** What to fail the call with, if it may not be sent yet. */
  answerFor(call: Call): Error | undefined {
    const answers = [laneOf(call), resourceOf(call)].map((key) => this.answers.get(key));
    return answers.find((answer) => answer && this.now() < answer.until)?.error;
  }

  /** Takes note of a 429. A disruption budget's refusal is about one pod, so it pauses only that pod's eviction. Returns when the pause ends. */
  start(call: Call, error: Error, retryAfter: string, byBudget: boolean): number {
    const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
    if (!(ms > 0)) return 0;
    const key = byBudget ? resourceOf(call) : laneOf(call);
    const until = Math.max(this.now() + Math.min(ms, API.longestRetryAfterMs), this.answers.get(key)?.until ?? 0);
    this.answers.set(key, { error, until });
    return until;
  }
}

function resourceOf({ path }: Call): string {
  return path.split('?', 1)[0] ?? path;
}

/**
 * Names the kind of calls that pause together. A flood of writes must cost neither the view of the cluster nor the
 * leadership, and a throttled list of one kind must hold up no Binding.
 */
function laneOf(call: Call): string {
  if (call.urgent) return call.path.includes('watch=true') ? `watch ${resourceOf(call)}` : 'election';
  if (/[?&]limit=/.test(call.path)) return `list ${resourceOf(call)}`;
  return call.method === 'POST' && resourceOf(call).endsWith('/eviction') ? 'evictions' : 'others';
}
