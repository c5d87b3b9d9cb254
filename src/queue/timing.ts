// The times by which the queue keeps room, each with its reason. `gpu.reserveAfter` is in the config.

/** A gang that is short of pods keeps its turn this long from its first pod. Creation times are cut to whole seconds. */
export const GANG_FORMING_MS = 3000;
/**
 * A slot that a gang's member has freed is kept for the next gang this long. Once the whole gang has ended, only another
 * gang that started at the same time could add to the room.
 */
export const GANG_ENDING_MS = { whileOthersRun: 2000, afterAll: 500 };
/** A partly bound gang keeps the rest of its room this long from its first Binding. It outlasts a restart of Berth. */
export const GANG_RESUMING_MS = 300_000;
/** The room of a preemptor is kept this long after the grace period of its victims, for a slow kubelet or a restart. */
export const PREEMPTOR_MS = 60_000;
/** Before an entry is looked at again for which no end of a pod would make room. */
export const HOPELESS_MS = 30_000;
/** For a job to be bound and reach its kubelet, where its deadline begins, and for times being cut to the second. */
export const BACKFILL_MARGIN_MS = 5000;
