// A pod as the admission webhook shows it to a plugin.
import { QUEUE_GATE } from '../api/keys.js';
import type { Labels, RawPod } from '../api/manifest.js';
import type { Pod } from '../cache/pod.js';
import type { Mutation, View } from './plugin.js';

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

/** Below this many waiters, their retries cost less than the write that lifts a gate. */
export const DEEP = 20;

/** Gives the queue gate to the pods that take a slot and join a queue that `isDeep`. */
export function gateIf(isDeep: (newcomer: Newcomer, view: View) => boolean): Mutation {
  return {
    name: 'gate',
    apply(newcomer, view) {
      const { raw, pod } = newcomer;
      const gates = raw.spec.schedulingGates ?? [];
      // The API server refuses a gate beside a node name. An anti-affinity may be there for an autoscaler, which skips gated pods.
      const exempt = pod.nodeName !== undefined || pod.needs.antiAffinity.length > 0;
      const isGated = gates.some(({ name }) => name === QUEUE_GATE);
      if (!view.config.admission.gate || !pod.takesSlot || exempt || isGated || !isDeep(newcomer, view))
        return undefined;
      return { ...raw, spec: { ...raw.spec, schedulingGates: [...gates, { name: QUEUE_GATE }] } };
    },
  };
}
