import { PREFIX, specOf, type Keys } from '../api/keys.js';
import type { Labels, RawPod } from '../api/manifest.js';
import { ADOPT, ADOPTIONS } from '../api/review.js';

/** The API server fills this in before any webhook sees the pod, so it cannot be told from a choice. */
const DEFAULT_SCHEDULER = 'default-scheduler';

/** The API's copy of a pod that a kubelet runs from a file. Changing it changes nothing on the node. */
export function isMirror({ metadata }: RawPod): boolean {
  return metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
}

/** The pod with Berth as its scheduler, or the same object if it is not Berth's to take. */
export function adopted(raw: RawPod, schedulerName: string): RawPod {
  const { metadata, spec } = raw;
  const isDaemon = metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === 'DaemonSet');
  const isFree = (spec.schedulerName || DEFAULT_SCHEDULER) === DEFAULT_SCHEDULER && !spec.nodeName;
  if (!isFree || isDaemon || spec.schedulerName === schedulerName) return raw;
  return { ...raw, spec: { ...spec, schedulerName } };
}

/** Whether the pod has a key that means nothing under another scheduler, such as that of a gang. */
export function hasRule({ metadata }: RawPod, keys: Keys): boolean {
  return Object.keys({ ...metadata.labels, ...metadata.annotations }).some(
    (key) => key.startsWith(PREFIX) && !specOf(key.slice(PREFIX.length), keys)?.anyScheduler,
  );
}

export function namespaceWarnings(labels: Labels | undefined): string[] {
  const value = labels?.[ADOPT];
  if (value === undefined || ADOPTIONS.some((adoption) => adoption === value)) return [];
  return [`the label ${ADOPT} is ${JSON.stringify(value)}, so no pod is adopted; set it to ${ADOPTIONS.join(' or ')}`];
}
