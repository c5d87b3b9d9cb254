// A pod as the admission webhook shows it to a plugin.
import type { Labels, RawPod } from '../api/manifest.js';
import type { Pod } from '../cache/pod.js';

/** A pod of Berth's that is being created. It has no UID yet, and may have no name. */
export interface Newcomer {
  readonly raw: RawPod;
  /** As the plugins read it before any mutation of theirs. */
  readonly pod: Pod;
  /** How many pods that take a slot were admitted just before it, and are not in the view yet. */
  readonly unseen: number;
}

/** The pod with those of the entries whose keys it lacks. It is the same object if there are none. */
export function withDefaults(raw: RawPod, field: 'labels' | 'annotations', entries: Labels): RawPod {
  const own = raw.metadata[field] ?? {};
  if (Object.keys(entries).every((key) => Object.hasOwn(own, key))) return raw;
  return { ...raw, metadata: { ...raw.metadata, [field]: { ...entries, ...own } } };
}

/** The API server's limit for a pod's annotations together. */
const ANNOTATION_BYTES = 256 * 2 ** 10;

/** The pod with these annotations set, or undefined if the API server would refuse so many bytes of them. */
export function withAnnotations(raw: RawPod, entries: Labels): RawPod | undefined {
  const annotations = { ...raw.metadata.annotations, ...entries };
  const encoder = new TextEncoder();
  const size = Object.entries(annotations).reduce((sum, [key, value]) => sum + encoder.encode(key + value).length, 0);
  return size > ANNOTATION_BYTES ? undefined : { ...raw, metadata: { ...raw.metadata, annotations } };
}
