// The times by which the queue keeps room, each with its reason. `gpu.reserveAfter` is in the config.

/** The room of a preemptor is kept this long after the grace period of its victims, for a slow kubelet or a restart. */
export const PREEMPTOR_MS = 60_000;
/** Before an entry is looked at again for which no end of a pod would make room. */
export const HOPELESS_MS = 30_000;
/** For a job to be bound and reach its kubelet, where its deadline begins, and for times being cut to the second. */
export const BACKFILL_MARGIN_MS = 5000;
