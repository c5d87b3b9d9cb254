// Which config to reason with, when the caller names none.
import { timeOf } from '../api/conditions.js';
import type { RawLease } from '../api/manifest.js';
import { unreachableRecord } from '../api/review.js';
import { age } from '../api/text.js';
import { LEASE_SILENCE_MS } from '../api/timing.js';
import { placesRecord } from '../cache/published-queue.js';
import { readPublishedConfig } from '../config/published.js';
import { configSchema, type Config, type Configurable } from '../config/schema.js';

export const MAY_BE_DOWN = 'Berth may be down';

export interface Settings {
  readonly config: Config;
  readonly notes: readonly string[];
}

/** `leases` is undefined if the caller may not read them. Of several Berths, the one named `wanted` is taken. */
export function runningSettings(
  leases: readonly RawLease[] | undefined,
  wanted: string,
  plugins: readonly Configurable[],
  now: number,
): Settings {
  const running = (leases ?? []).flatMap((lease) => {
    const config = readPublishedConfig(lease.metadata.annotations, plugins);
    return config ? [{ config, lease }] : [];
  });
  const chosen = running.find(({ config }) => config.schedulerName === wanted) ?? running[0];
  if (!chosen) {
    const cause = !leases
      ? "You may not read Berth's own Lease, and it has published no settings in your namespace"
      : leases.length > 0
        ? "The config on Berth's Lease is from another release"
        : 'No Lease of a running Berth was found';
    const note = `${cause}, so the default config is assumed; pass --config to use another.`;
    return { config: configSchema(plugins).parse({}), notes: [note] };
  }
  const { config, lease } = chosen;
  const { holderIdentity, renewTime } = (lease.spec ?? {}) as { holderIdentity?: string; renewTime?: string };
  const silence = now - timeOf(renewTime);
  const unreachable = unreachableRecord.read(lease.metadata.annotations);
  const notes = [
    !!unreachable &&
      `The API server cannot reach Berth's webhook, so adopted GPU jobs are refused and other pods are created unchanged: ${unreachable.cause}`,
    running.length > 1 && `Several Berths run here. This is the view of "${config.schedulerName}".`,
    // Nobody holds or renews a Lease of the published queue.
    !placesRecord.read(lease.metadata.annotations) &&
      (!holderIdentity || silence > LEASE_SILENCE_MS) &&
      `${MAY_BE_DOWN}: its Lease in namespace ${config.namespace} was last renewed ${age(silence)} ago${holderIdentity ? '' : ' and has no holder'}.`,
  ];
  return { config, notes: notes.filter((note) => note !== false) };
}
