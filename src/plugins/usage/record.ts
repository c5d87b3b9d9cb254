// Puts use on record. The totals and the time up to which they count are one record, written by compare-and-swap. So
// each moment is counted once, whichever writes are lost and however many replicas think that they lead.
import { DAY_MS } from '../../api/duration.js';
import type { Labels } from '../../api/manifest.js';
import { USAGE } from '../../api/timing.js';
import { identify, type Versioned } from '../../cache/objects.js';
import type { Config } from '../../config/schema.js';
import { NOTHING, type Action, type Plan } from '../../framework/actions.js';
import type { View } from '../../framework/plugin.js';
import {
  dayOf,
  DAYS_KEPT,
  daysOn,
  halfLifeOf,
  LATEST_LABEL,
  USAGE_LABEL,
  usageLeaseName,
  usageLeases,
  usageRecord,
  type Usage,
} from '../../queue/usage.js';
import { Meter } from './meter.js';
import { advance, withHalfLife } from './totals.js';

const createMeter = (): Meter => new Meter();

export function recordUsage({ cluster, config, now }: View): Plan {
  const lease = usageLeases(cluster).get(usageLeaseName(config));
  const last: Usage = lease?.usage ?? { at: now - USAGE.recordMs, namespaces: [] };
  const meter = cluster.pods.index(createMeter);
  meter.look(now, last.at);
  if (meter.restMs === Infinity) return NOTHING;
  const recheckAt = now + meter.restMs;
  if (now < last.at + meter.restMs) return { actions: [], recheckAt: last.at + meter.restMs };

  const stays = meter.stays();
  const earliest = stays.reduce((least, { since }) => Math.min(least, since), Infinity);
  const from = Math.max(last.at, earliest);
  if (from >= now) return { actions: [], recheckAt };
  // One write counts no further than midnight. The watch then shows it, which asks for the next.
  const at = Math.min(now, (Math.floor(from / DAY_MS) + 1) * DAY_MS);
  const write = (base: Usage): Action[] => [
    store(usageLeaseName(config), lease, advance(base, stays, from, at), config, { [LATEST_LABEL]: 'true' }),
  ];
  const actions = lease?.usage && dayOf(last) < dayOf({ at }) ? [archive(last, config)] : [];
  return { actions: [...actions, ...underHalfLife(last, config, write)], recheckAt };
}

/** Goes on with a record whose past use is that of the config's half-life. */
function underHalfLife(last: Usage, config: Config, next: (usage: Usage) => Action[]): Action[] {
  const halfLife = halfLifeOf(config);
  if (halfLife === undefined || halfLife === last.halfLife) return next({ ...last, halfLife });
  return [
    {
      kind: 'list',
      ref: { kind: 'Lease', namespace: config.namespace },
      labelSelector: `${USAGE_LABEL}=${config.schedulerName}`,
      next: (leases) => next(withHalfLife(last, daysOn(leases), halfLife)),
    },
  ];
}

/**
 * Copies the record to its day's Lease, which it takes over from the day `DAYS_KEPT` days before. A replica with a stale
 * view leaves a later copy as it is.
 */
function archive(usage: Usage, config: Config): Action {
  const name = `${usageLeaseName(config)}-${(dayOf(usage) / DAY_MS) % DAYS_KEPT}`;
  return {
    kind: 'read',
    ref: { kind: 'Lease', namespace: config.namespace, name },
    next(lease) {
      const isCopied = (usageRecord.read(lease?.metadata.annotations)?.at ?? 0) >= usage.at;
      return isCopied ? [] : [store(name, lease && identify('Lease', lease), usage, config)];
    },
  };
}

function store(name: string, read: Versioned | undefined, usage: Usage, config: Config, more?: Labels): Action {
  const labels = { [USAGE_LABEL]: config.schedulerName, ...more };
  return { kind: 'store', name, read, labels, annotations: usageRecord.write(usage) };
}
