// The leader puts the settings that decide placement on its Lease, so that `status` and `explain` reason as it does.
import { formatDuration } from '../api/duration.js';
import type { Labels } from '../api/manifest.js';
import { readRecord, record } from '../api/records.js';
import { configSchema, type Config } from './schema.js';

export function publishedConfig({ schedulerName, namespace, scoring, gpu, pair, evictor }: Config): Labels {
  const settings = {
    schedulerName,
    namespace,
    scoring,
    gpu,
    pair: { startTimeout: formatDuration(pair.startTimeout), nodeLossTimeout: formatDuration(pair.nodeLossTimeout) },
    evictor: { grace: formatDuration(evictor.grace), dryRun: evictor.dryRun },
  };
  return record('config', { settings });
}

export function readPublishedConfig(annotations: Labels | undefined): Config | undefined {
  const published = readRecord('config', annotations);
  return published && configSchema.safeParse(published.settings).data;
}
