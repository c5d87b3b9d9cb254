// Tests the way from the API server to the webhook, with the dry run of a Lease that only the entry `probe` matches.
import type { Manifest } from '../api/manifest.js';
import { pathOf } from '../api/refs.js';
import { PROBE } from '../api/review.js';
import { WEBHOOK } from '../api/timing.js';
import type { Log } from '../telemetry/log.js';
import { hasCode, withQuery, type Api } from './api.js';
import { pause } from './reflector.js';

export class WebhookProbe {
  /** Why the webhook is not reached. One failure is not enough, since a replica may just be starting or stopping. */
  fault: string | undefined;

  constructor(
    private readonly api: Pick<Api, 'request'>,
    private readonly config: { readonly namespace: string; readonly schedulerName: string },
    private readonly log: Log,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    let last: string | undefined;
    while (!signal.aborted) {
      const cause = await this.test(signal);
      const fault = last && cause;
      if (fault && !this.fault) this.log.warn({ error: fault }, 'the API server cannot reach the webhook');
      [this.fault, last] = [fault, cause];
      await pause(WEBHOOK.recheckMs, signal);
    }
  }

  private async test(signal: AbortSignal): Promise<string | undefined> {
    const { namespace, schedulerName } = this.config;
    const path = withQuery(pathOf({ kind: 'Lease', namespace }), { dryRun: 'All' });
    const lease = { metadata: { name: `${schedulerName}-webhook-probe`, labels: { [PROBE]: schedulerName } } };
    try {
      const { metadata } = await this.api.request<Manifest>('POST', path, lease, { signal });
      return metadata.annotations?.[PROBE] ? undefined : 'it is not registered, or its registration is out of date';
    } catch (error) {
      // Any other failure is the API server's own, and says nothing new about the webhook.
      return hasCode(error, 500) && error.message.includes('failed calling webhook') ? error.message : this.fault;
    }
  }
}
