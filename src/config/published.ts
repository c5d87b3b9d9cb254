// The leader puts the settings that decide placement on its Lease, so that `status` and `explain` reason as it does.
import { z } from 'zod';
import { formatDuration } from '../api/duration.js';
import type { Labels } from '../api/manifest.js';
import { RecordFormat } from '../api/records.js';
import { configSchema, sectionsOf, type Config, type Configurable } from './schema.js';

/** On the Leases `<schedulerName>-controller` and `-queue`: the settings that `status` and `explain` need. */
export const configRecord = new RecordFormat('config', z.object({ settings: z.unknown() }));

export function publishedConfig(config: Config, plugins: readonly Configurable[]): Labels {
  const { schedulerName, namespace, scoring, evictor } = config;
  const settings = {
    schedulerName,
    namespace,
    scoring,
    ...Object.fromEntries(sectionsOf(plugins).map((section) => [section.key, section.written(config)])),
    evictor: { grace: formatDuration(evictor.grace), dryRun: evictor.dryRun },
  };
  return configRecord.write({ settings });
}

export function readPublishedConfig(
  annotations: Labels | undefined,
  plugins: readonly Configurable[],
): Config | undefined {
  const published = configRecord.read(annotations);
  return published && configSchema(plugins).safeParse(published.settings).data;
}
