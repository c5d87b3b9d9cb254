// Which of the workload's labels a task's copy keeps.
import type { Labels, RawService } from '../../api/manifest.js';
import { hasLabels } from '../../api/selectors.js';
import type { Config } from '../../config/schema.js';
import { tasksConfig } from './config.js';

export function labelsToKeep(labels: Labels | undefined, config: Config): Labels {
  const { keepLabels } = tasksConfig(config);
  const isListed = ([key, value]: [string, string]): boolean =>
    keepLabels.includes(key) || keepLabels.includes(`${key}=${value}`);
  return Object.fromEntries(Object.entries(labels ?? {}).filter(isListed));
}

/** The kept labels by which the Service would select the pod. `given` are those that the pod has in any case. */
export function selectedBy({ spec }: RawService, kept: Labels, given: Labels): string[] {
  const selector = spec?.selector ?? {};
  if (!hasLabels({ ...kept, ...given }, selector)) return [];
  return Object.keys(selector).filter((key) => !Object.hasOwn(given, key));
}
