import { errorFields } from '../api/failures.js';
import { PREFIX } from '../api/keys.js';
import type { Labels, RawLease } from '../api/manifest.js';
import { ELECTION } from '../api/timing.js';
import type { Log } from '../telemetry/log.js';
import { hasCode } from './api.js';
import type { Leases } from './leases.js';
import { pause } from './reflector.js';

export const ELECTION_LABEL = `${PREFIX}election`;

export interface Candidacy {
  readonly lease: string;
  /** Unique among running processes. A restarted process with the same identity resumes at once. */
  readonly identity: string;
  readonly duration: number;
  readonly annotations: Labels;
}

/** Leader election that reads no timestamp: a Lease has lapsed when this process has seen it unchanged for its duration. */
export class Election {
  private seen: { readonly lease: RawLease; readonly at: number } | undefined;
  private leadsUntil = 0;

  constructor(
    private readonly leases: Leases,
    private readonly candidacy: Candidacy,
    private readonly log: Log,
  ) {}

  get leading(): boolean {
    return performance.now() < this.leadsUntil;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.campaign().catch((error: unknown) => {
        if (hasCode(error, 409)) this.leadsUntil = 0;
        else this.log.warn({ lease: this.candidacy.lease, ...errorFields(error) }, 'cannot take or renew the Lease');
      });
      await pause(Math.min(this.candidacy.duration / 5, this.leading ? ELECTION.leaderMs : ELECTION.standbyMs), signal);
    }
    if (!this.leading) return;
    this.leadsUntil = 0;
    await this.write(this.seen?.lease, '').catch((error: unknown) => {
      this.log.warn({ lease: this.candidacy.lease, ...errorFields(error) }, 'cannot give up the Lease');
    });
  }

  private async campaign(): Promise<void> {
    const { identity, duration } = this.candidacy;
    const lease = await this.leases.read(this.candidacy.lease, this.options);
    const started = performance.now();
    if (lease && lease.metadata.resourceVersion !== this.seen?.lease.metadata.resourceVersion)
      this.seen = { lease, at: started };
    const { holderIdentity = '', leaseDurationSeconds = 0 } = lease?.spec ?? {};
    const taken = holderIdentity !== '' && holderIdentity !== identity;
    if (taken) this.leadsUntil = 0;
    if (taken && started - (this.seen?.at ?? started) < leaseDurationSeconds * 1000) return;
    this.seen = { lease: await this.write(lease, identity), at: started };
    // This process stops acting as the leader well before a rival may take the Lease.
    this.leadsUntil = started + duration * 0.8;
  }

  private write(read: RawLease | undefined, holderIdentity: string): Promise<RawLease> {
    const { lease, duration, annotations } = this.candidacy;
    // A Lease's times must have microseconds.
    const renewTime = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity, leaseDurationSeconds: Math.ceil(duration / 1000), renewTime };
    return this.leases.swap(
      lease,
      read?.metadata,
      { labels: { [ELECTION_LABEL]: 'true' }, annotations, spec },
      this.options,
    );
  }

  private get options(): { urgent: true; timeoutMs: number } {
    return { urgent: true, timeoutMs: this.candidacy.duration / 3 };
  }
}
