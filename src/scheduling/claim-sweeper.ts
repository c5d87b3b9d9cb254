import { mayReconcile, type Runtime } from '../controller/runtime.js';
import { Ticker } from '../controller/ticker.js';
import { messageOf } from '../api/errors.js';
import { isFinished } from '../cache/pod.js';
import { isLostRace, releaseHolders } from './claims.js';
import type { Flights } from './flights.js';

/** Long enough for most binds to end, and for the next job to take a finished one's place in a single write. */
const INTERVAL_MS = 750;
const AT_ONCE = 8;

/** Frees the claims of pods that have ended or were never bound. Time only decides when to look; it frees nothing. */
export class ClaimSweeper {
  /** The holders that the last pass did not find running on their node. */
  private suspected = new Set<string>();
  private readonly ticker: Ticker;

  constructor(
    private readonly runtime: Runtime,
    private readonly flights: Flights,
  ) {
    this.ticker = new Ticker('claims', () => this.pass(), runtime, INTERVAL_MS);
  }

  /** Call often. */
  tick(): void {
    if (this.runtime.cluster.claims.size > 0) this.ticker.poke();
  }

  private async pass(): Promise<void> {
    const due = [...this.findSuspects()];
    const work = async (): Promise<void> => {
      for (let next = due.pop(); next && mayReconcile(this.runtime); next = due.pop()) {
        const [node, suspects] = next;
        await releaseHolders(node, suspects, this.runtime).catch((error: unknown) => {
          if (!isLostRace(error)) this.runtime.log.warn({ node, error: messageOf(error) }, 'cannot release a claim');
        });
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
  }

  private findSuspects(): Map<string, Set<string>> {
    const { cluster } = this.runtime;
    const due = new Map<string, Set<string>>();
    const suspected = new Set<string>();
    for (const { node, holders = [], version } of mayReconcile(this.runtime) ? cluster.claims.values() : []) {
      for (const { uid } of holders) {
        const pod = cluster.pods.get(uid);
        if ((pod?.nodeName === node && !isFinished(pod)) || this.flights.get(uid)?.node === node) continue;
        const key = `${uid}@${version}`;
        suspected.add(key);
        if (this.suspected.has(key)) due.set(node, (due.get(node) ?? new Set<string>()).add(uid));
      }
    }
    this.suspected = suspected;
    return due;
  }
}
