// Every time and count that scheduling goes by, each with its reason. `placement.offerTimeout` is in the config.

// Calls. Filter calls are serial, so whatever one waits for holds up every pod behind it.

/** For Berth's own watch to show the pod that kube-scheduler asks about. */
export const CATCH_UP_MS = 200;
/** To learn which node kube-scheduler chose for the pod before. Nothing says so until its bind call. */
export const CHOICE_MS = 200;
/** The longest that a repeated rejection is held, to leave the CPU to other pods. */
export const GIVE_WAY_MS = 20;
/** Only a pod this young is worth waiting for a reconciler. Its age is known to the second. */
export const YOUNG_MS = 2500;
/** For planning the queue ahead of the pod. After this the pod is parked, and woken when its turn has come. */
export const QUEUE_AHEAD_MS = 40;
/** A count of the nodes that a job fits is kept no longer, since a reservation or an anti-affinity can take many at once. */
export const PLENTY_MS = 1000;
/** For judging the nodes of one preempt call. The rest are vetoed. */
export const PREEMPT_MS = 60;
/** A gap in the view that a preempt call sits out. It is within kube-scheduler's timeout for a call. */
export const GAP_MS = 8000;
/** For kube-scheduler to take in a nomination that its watch brings at the same time as Berth's. */
export const NOMINATION_LAG_MS = 2;
/** With more groups than this waiting for a member, a call does not wait for the nominations that it writes. */
export const GROUPS_WAITING = 4;
/** The nodes that a kind of pod does not fit are listed once for this long. A pod whose message has changed needs a newer list. */
export const MISFITS_MS = { steady: 10_000, changed: 500 };
/** A replica that has had no call for this long is a standby. It equals kube-scheduler's own sweep of parked pods. */
export const IN_USE_MS = 300_000;

// Nominated

/** kube-scheduler retries most parked pods by itself, and a write would make their Binding start again. */
export const HEAD_START_MS = 100;
/** The leader stands in when no kube-scheduler calls it, as after a restart. The replica in use goes first. */
export const STAND_IN_MS = 1500;
/** A nomination can be lost to a rejection that was already under way, or come before kube-scheduler sees the room. */
export const WAKE_DELAYS_MS: readonly number[] = [0, 20, 150, 600];
/** A retry without a nomination may first have to wait out a second of backoff. */
export const PLAIN_RETRY_MS = 1500;
/** Times `offerTimeout`. kube-scheduler clears a nomination that it refuses, so silence mostly means that it is busy. */
export const SILENCE_FACTOR = 6;
/** For the devices of a job that has ended to be released. If the next has not come by then, its claim cannot be served. */
export const DEVICES_MS = 2000;
/** kube-scheduler takes the members of a pod group one by one, so each adds this to the time that their room is kept. */
export const PER_MEMBER_MS = 50;
/** A group keeps its queue gates while this many pods of other groups are on their way to a node. */
export const STARTING_AT_ONCE = 4;
/** After a write that failed. A conflict is over as soon as the watch has brought the newer pod. */
export const WRITE_RETRY_MS = { conflict: 10, other: 500 };
/** The same write to the same version of a pod is not repeated sooner. */
export const REWRITE_MS = 1000;

// Assumed, waiting on permit, and binding

/**
 * Bind calls are gathered for a small share of the time that the backlog will take, and well within the least
 * `offerTimeout`. A wave is no larger than the pool of connections to the API server.
 */
export const WAVE = { leastBacklog: 100, msPerPod: 1, longestMs: 500, mostCalls: 32 };
/** A little over kube-scheduler's limit for binding a pod's volumes, which comes between filter and bind. */
export const VOLUME_MS = 660_000;
/** The timeout of the bind call in the generated KubeSchedulerConfiguration. */
export const PERMIT_MS = 168 * 3_600_000;
/** Most members of a group arrive within milliseconds, and are not worth a write that says so. */
export const QUIET_MS = 1000;
/** Each member beyond this many adds PER_MEMBER_MS to that. */
export const SMALL_GROUP = 20;
/** So does each pod in kube-scheduler's queue, behind which a member may be, up to this many. */
export const LONG_BACKLOG = 200;
/** Waits on permit are looked at this often, for what reaches them by no event of their own. */
export const PERMIT_SWEEP_MS = 500;
/** Longer than all the tries at a Binding can take. */
export const BINDING_MS = 600_000;
/** Tries at a Binding that keeps losing races. */
export const BINDING_TRIES = 10;
/**
 * A call for one member of a group is repeated after a passing error, since the others would have to start again with it.
 * A throttled call is repeated for `throttledMs`. Any other gets `tries`, with a pause that begins at `firstMs` and doubles.
 */
export const REPEAT = { throttledMs: 60_000, tries: 4, firstMs: 50 };
/** Long enough for most binds to end. */
export const CLAIM_SWEEP_MS = 750;
/** For a waiting job to take a finished one's place in its claim. That is one write, where a release costs four requests. */
export const SUCCESSOR_MS = 5000;

// Failures. Each pause doubles when it comes again.

/** A pod that could not be bound sits out, or it would take the same node for good. It outlasts the release of its claim. */
export const FIRST_BACKOFF_MS = 3000;
/** A node that kube-scheduler would not give the pod is not planned for it again for this long. */
export const FIRST_REFUSAL_MS = 30_000;
export const LONGEST_PAUSE_MS = 300_000;
/** After this many refused nodes, only those that kube-scheduler itself offers are trusted. */
export const MOST_REFUSALS = 3;

// The background

/** A slice of the walk through the queue. It starts again at the head each time, so that the order holds. */
export const WALK_MS = 4;
/** Every parked pod is looked at this often, since some waits end with time alone. */
export const PARKED_SWEEP_MS = 1000;
/** Before a leftover nomination is cleared. kube-scheduler may have begun to preempt there, or another replica may want it. */
export const ORPHAN_MS = 900;
/** For kube-scheduler to see that a nomination is gone, and to report an attempt that it had begun before. */
export const SETTLE_MS = 300;
