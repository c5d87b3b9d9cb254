// The times by which the queue keeps room, each with its reason. `gpu.reserveAfter` is in the config.

/** How far a pod's end can be from that foreseen by another's run time. A pod's status cuts each time to the second. */
export const RUN_TIME_ERROR = { ms: 2000, share: 0.1 };
/** The room of a preemptor is kept this long after the grace period of its victims, for a slow kubelet or a restart. */
export const PREEMPTOR_MS = 60_000;
/** Before an entry is looked at again for which no end of a pod would make room. */
export const HOPELESS_MS = 30_000;
/** For a job to be bound and reach its kubelet, where its deadline begins, and for times being cut to the second. */
export const BACKFILL_MARGIN_MS = 5000;
export const USAGE = {
  /** Between two writes of the record while any GPU pod waits or runs. A crash loses no more than this of a deleted pod. */
  recordMs: 30_000,
  /** In its place once a pod has ended, since that pod's last use may be known to this process alone. */
  afterEndMs: 5000,
};
