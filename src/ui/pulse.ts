// Signs of life that a watch does not give: a quiet watch may be a dead one, and Berth may stop while the cluster goes on.
import { timeOf } from '../api/conditions.js';
import type { RawLease } from '../api/manifest.js';
import { UI } from '../api/timing.js';
import { placesRecord } from '../cache/published-queue.js';
import { ApiError, type Api } from '../kube/api.js';
import { pause } from '../kube/reflector.js';

/** Asks the API server for its version each second. */
export class ServerPulse {
  /** Why it has not answered, if so. */
  fault: string | undefined;

  async run(api: Api, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const before = performance.eventLoopUtilization();
      try {
        await api.request('GET', '/version', undefined, { timeoutMs: UI.ping.timeoutMs, urgent: true, signal });
        this.fault = undefined;
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // While this process draws a very large cluster, it cannot read an answer in time.
        if (performance.eventLoopUtilization(before).active > UI.ping.timeoutMs / 2) continue;
        // A refusal is an answer too.
        this.fault = [403, 404].includes(error.code) ? undefined : error.message;
      }
      await pause(UI.ping.everyMs, signal);
    }
  }
}

/** Follows the Lease that Berth's leader renews. */
export class BerthPulse {
  /** Undefined if the caller may not read that Lease. */
  runs: boolean | undefined;
  private last: { readonly renewTime: string | undefined; readonly at: number } | undefined;

  /** `leases` is the answer of `readElections`. */
  observe(leases: readonly RawLease[] | undefined, schedulerName: string, now: number): void {
    const lease = leases?.find(({ metadata }) => metadata.name === `${schedulerName}-controller`);
    if (!lease) {
      const isHidden = !leases || leases.some(({ metadata }) => placesRecord.read(metadata.annotations));
      this.runs = isHidden ? undefined : false;
      return;
    }
    const { holderIdentity, leaseDurationSeconds = 0, renewTime } = { ...lease.spec } as Spec;
    // The time on the Lease is another machine's, so it counts only until a renewal has been seen from here.
    if (!this.last) this.last = { renewTime, at: Math.min(now, timeOf(renewTime)) };
    else if (this.last.renewTime !== renewTime) this.last = { renewTime, at: now };
    this.runs = now - this.last.at <= (holderIdentity ? leaseDurationSeconds * 1000 : UI.handoverMs);
  }
}

type Spec = NonNullable<RawLease['spec']> & { readonly renewTime?: string };
