// The API server calls again when a later webhook has changed the pod. So what the webhook gives a pod for being Berth's is
// put on record, and a second call starts from the pod without it.
import { isDeepStrictEqual } from 'node:util';
import { QUEUE_GATE } from '../api/keys.js';
import type { AffinityTerm, Labels, RawPod } from '../api/manifest.js';
import { addedRecord } from '../api/review.js';
import { withAnnotations } from '../framework/admission.js';

function termsOf({ spec }: RawPod): readonly AffinityTerm[] {
  return spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
}

/** The entries that `others` lacks or has with another value. Undefined if there are none. */
function except(entries: Labels = {}, others: Labels = {}): Labels | undefined {
  const left = Object.entries(entries).filter(([key, value]) => others[key] !== value);
  return left.length > 0 ? Object.fromEntries(left) : undefined;
}

/** `after` with the record of what it has more than `before`. */
export function withAddedRecord(before: RawPod, after: RawPod, scheduler: string): RawPod {
  // A gate that the user wrote is on record too, since no other scheduler would lift it.
  if (after === before && !after.spec.schedulingGates?.some(({ name }) => name === QUEUE_GATE)) return after;
  const terms = termsOf(after).slice(termsOf(before).length);
  const record = addedRecord.write({
    scheduler,
    labels: except(after.metadata.labels, before.metadata.labels),
    annotations: except(after.metadata.annotations, before.metadata.annotations),
    antiAffinity: terms.length > 0 ? terms : undefined,
  });
  // Annotations that are not on record would pass for the user's.
  const unrecorded = { ...after, metadata: { ...after.metadata, annotations: before.metadata.annotations } };
  return withAnnotations(after, record) ?? unrecorded;
}

/** The same object if this scheduler's webhook has added nothing. The gate stays while Berth is still to place the pod. */
export function withoutAdded(raw: RawPod, scheduler: string): RawPod {
  const { metadata, spec } = raw;
  const added = addedRecord.read(metadata.annotations);
  if (added?.scheduler !== scheduler) return raw;
  const record = { [addedRecord.annotation]: metadata.annotations?.[addedRecord.annotation] ?? '' };
  const labels = except(metadata.labels, added.labels);
  const annotations = except(metadata.annotations, { ...added.annotations, ...record });
  const isWaiting = spec.schedulerName === scheduler && !spec.nodeName;
  const schedulingGates = spec.schedulingGates?.filter(({ name }) => isWaiting || name !== QUEUE_GATE);
  const terms = termsOf(raw).filter((term) => !added.antiAffinity?.some((own) => isDeepStrictEqual(own, term)));
  const podAntiAffinity = { ...spec.affinity?.podAntiAffinity, requiredDuringSchedulingIgnoredDuringExecution: terms };
  const affinity = added.antiAffinity ? { ...spec.affinity, podAntiAffinity } : spec.affinity;
  return { ...raw, metadata: { ...metadata, labels, annotations }, spec: { ...spec, schedulingGates, affinity } };
}
