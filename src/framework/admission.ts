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
