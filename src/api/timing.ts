// Every fixed timeout, pause and period, each with its reason. Those that a user can set are in the config.

// kube-scheduler's calls. Filter calls are serial, so a call that waits holds up every pod behind it.

/** For Berth's own watch to show the pod that kube-scheduler asks about. */
export const CATCH_UP_MS = 200;
/** To learn which node kube-scheduler chose for the pod before. Nothing says so until its bind call. */
export const CHOICE_MS = 200;
/** The longest that a repeated rejection is held, to leave the CPU to other pods. */
export const GIVE_WAY_MS = 20;
/** A filter call waits for a reconciler only if its pod is this young. A pod's age is known to the second. */
export const YOUNG_MS = 2500;
/** For planning the queue ahead of the pod. After this the pod is parked, and woken when its turn has come. */
export const QUEUE_AHEAD_MS = 40;
/** A count of the nodes that a job fits is kept no longer, since a reservation or an anti-affinity can take many at once. */
export const PLENTY_MS = 1000;
/** For judging the nodes of one preempt call. The rest are vetoed. */
export const PREEMPT_MS = 60;
/** The longest that a preempt call waits for a stale cache to recover. It is within kube-scheduler's timeout for a call. */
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

/** Before Berth nominates a lone pod. kube-scheduler retries most by itself, and a write would make their Binding start again. */
export const HEAD_START_MS = 100;
/** Before a leader that no kube-scheduler calls wakes a parked pod. The replica that is called gets to do so first. */
export const STAND_IN_MS = 1500;
/** The pause before each try at waking a pod. A nomination can be lost to a rejection that was already under way, or come before kube-scheduler sees the room. */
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
/** Before a pod's status says that it waits for its group. Most members arrive within milliseconds, and are not worth that write. */
export const QUIET_MS = 1000;
/** Each member beyond this many adds PER_MEMBER_MS to QUIET_MS. */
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
/** For the cache to show the Bindings that a full claim depends on. It outlasts two sweeps, which free what was never bound. */
export const CLAIM_WAIT_MS = 2000;
/** Between two looks for claims to release. Long enough for most binds to end. */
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

// Placement in the background

/** A slice of the walk through the queue. It starts again at the head each time, so that the order holds. */
export const WALK_MS = 4;
/** Every parked pod is looked at this often, since some waits end with time alone. */
export const PARKED_SWEEP_MS = 1000;
/** The least time between two looks at parked pods, so that a burst of changes shares one. */
export const PARKED_REST_MS = 5;
/** Before a leftover nomination is cleared. kube-scheduler may have begun to preempt there, or another replica may want it. */
export const ORPHAN_MS = 900;
/** For kube-scheduler to see that a nomination is gone, and to report an attempt that it had begun before. */
export const SETTLE_MS = 300;

// The queue

/** How far a pod's end can be from that foreseen by another's run time. A pod's status cuts each time to the second. */
export const RUN_TIME_ERROR = { ms: 2000, share: 0.1 };
/** The room of a preemptor is kept this long after the grace period of its victims, for a slow kubelet or a restart. */
export const PREEMPTOR_MS = 60_000;
/** A reservation takes a job without a deadline to end in this time. A later deadline is thus not waited for while such jobs would do. */
export const UNKNOWN_RUN_MS = 24 * 3_600_000;
/** Before an entry is looked at again for which no end of a pod would make room. */
export const HOPELESS_MS = 30_000;
/** For a job to be bound and reach its kubelet, where its deadline begins, and for times being cut to the second. */
export const BACKFILL_MARGIN_MS = 5000;
/** The record of what each namespace has used. */
export const USAGE = {
  /** Between two writes of the record while any GPU pod waits or runs. A crash loses no more than this of a deleted pod. */
  recordMs: 30_000,
  /** In its place once a pod has ended, since that pod's last use may be known to this process alone. */
  afterEndMs: 5000,
};
/** A pod that is later than this is no longer expected to end at any moment. Times are known to the second. */
export const LATE_POD = { ms: 5000, share: 0.1 };
/** How late the first expected start may be before the estimates are void. Berth writes nothing when nothing happens. */
export const LATE_START = { ms: 10_000, share: 0.1 };
/** A failed search is repeated after this long, in case of a change that nothing foresaw. kube-scheduler's queue does the same. */
export const UNFIT_LIFE_MS = 300_000;
/** How far past its grace period a terminating pod is still waited for. */
export const OVERRUN_MS = 10_000;
/** A published wait that keeps no room is only a message, so it may outlive its process for this long. */
export const MESSAGE_LIFE_MS = 60_000;
/** The API server cuts an object's times to whole seconds. A wait that is counted from one adds this, so that it never ends early. */
export const WHOLE_SECOND_MS = 1000;
/** Between two writes that only tell a pod why it waits, so that thousands of them do not crowd out placement. */
export const NOTICE_GAP_MS = { quiet: 40, busy: 500 };
/** Writing places and estimates where tenants can read them. */
export const PUBLISH = {
  /** Lets a hand-over end, and the gates at the head of the queue be lifted, before they are reported. */
  settleMs: 250,
  /** Between two passes. A deep queue costs more to write, and no more than a tenth of the time goes to a forecast. */
  restMs: { least: 1000, most: 60_000, perWaiter: 3, perForecastMs: 9 },
  /** One step of the queue moves the places of every namespace in it. This keeps that under ten writes a second. */
  restMsPerWrite: 100,
  /** While a backlog flows onto plentiful slots, its places are out of date before they are written. This is its rest. */
  drainingMsPerPod: 30,

  /** After a write that failed. Nothing waits for it but those who read. */
  retryMs: 5000,
};

// The plugins

/** How soon a creation that the API server refused is tried again. No event tells when a quota has room. */
export const CREATE_RETRY_MS = 3000;
/** A victim that is not being deleted after this long has been spared. It is twice the timeout of a request. */
export const SPARED_AFTER_MS = 30_000;
export const TASKS = {
  /** Between two looks at whether an earlier run's pods have stopped, which its Job does not report. */
  stoppingMs: 500,
  /** How long a Job that has used up its retries stays, for its logs, before a new one takes its place. */
  failedJobLifeMs: 60_000,
  /** Before a reason names the step that a task's pod is in. Every pod spends a moment in each, and a new reason has all waiting replicas retried. */
  slowMs: 5000,
};
export const DEFRAGMENT = {
  /** Bounds on the pause after a search that found nothing, which is otherwise `defragment.after`. */
  restMs: { least: 1000, most: 30_000 },
  /** How long a plan may take beyond the grace periods of the pods that it moves. */
  patienceMs: 120_000,
};
export const PAIR = {
  /** Kubernetes resets DisruptionTarget when it is two minutes old, unless the pod has ended or is being deleted. */
  renewDisruptionMs: 60_000,
  /** For a partner's own exit to be reported. A kubelet looks once a second, and the rest allows for its write and for times being cut to seconds. */
  reportMs: 2500,
  /** The pause before a refused server is created again grows to this, so that many waiting clients cost few requests. */
  longestRetryMs: 20_000,
  /** Any node's return can end a mass loss, and it would cost more to wake every pair for each of them. */
  massLossRecheckMs: 2000,
};

// Berth's calls to the API server

export const API = {
  /** For one request, its reply's body included. The API server's own limit is 60 s, which would hold a bind too long. */
  requestMs: 15_000,
  /** For one page of a list, which the API server may take all of its own 60 s to serve. */
  pageMs: 60_000,
  /** Idle connections are dropped before the API server's 90 s, so that no request races the server's close. */
  idleMs: 60_000,
  /** Credentials are read again this often, since a kubelet replaces a token's file before the token expires. */
  credentialsMs: 60_000,
  /** For a kubeconfig's credential plugin. Long enough for a person to log in with a browser. */
  loginMs: 300_000,
  /** The longest Retry-After that is obeyed. The API server asks for about half of this at most, but a proxy may ask for anything. */
  longestRetryAfterMs: 60_000,
};
export const WATCH = {
  /** The longest that a watch's events keep the event loop, which kube-scheduler's calls need too. */
  sliceMs: 5,
  /** A server that is shutting down ends each watch at once. After a watch as short as this, the next waits `restMs`. */
  shortMs: 500,
  restMs: 200,
  /** The pause after a failed watch doubles from the first to the longest, which is short since no pod is placed meanwhile. */
  firstRetryMs: 50,
  longestRetryMs: 3000,
  /** The server is asked to end a watch after a third of `cache.staleAfter`. One that outlasts twice that and this slack is dead. */
  slackMs: 1000,
  /** The length of a watch outside `berth serve`, where no config sets it. It bounds how long a dead connection goes unnoticed. */
  onlookerSeconds: 30,
  /** A tenant may read its own Namespace but not watch it, so `berth ui` reads the Namespace this often. */
  namespacePollMs: 3000,
};
/** The longest pause between two looks at the election's Lease. A standby looks more often, to take over soon after a release. */
export const ELECTION = { leaderMs: 3000, standbyMs: 1000 };
/** The API server keeps an Event for an hour. An Event that still applies is written again before then. */
export const EVENT_RENEW_MS = 45 * 60_000;

// Berth's servers

export const SERVER = {
  /** Go's client reuses a connection for 90 s, and must never find it closed. */
  keepAliveMs: 120_000,
  /** TCP probes begin after this much silence. They end the held binds of a kube-scheduler whose machine has vanished. */
  tcpProbeMs: 30_000,
  /** Large bodies are read one at a time, so a sender that stalls is cut off after this long. */
  largeBodyMs: 30_000,
  /** A server that is stopping closes its idle connections this often, since Node closes only those that are idle at first. */
  drainMs: 20,
};
export const WEBHOOK = {
  /** After this long the API server creates the object without Berth's answer. Every new pod may wait so long if Berth hangs. */
  timeoutSeconds: 2,
  /** For a handshake, and for a request to arrive, checked every `checkMs`. The API server has given up long before. */
  arrivalMs: 5000,
  checkMs: 1000,
  /** The longest that reviews keep the main thread from placement. A review that has begun is finished. */
  sliceMs: 4,
  /** The webhook's thread gathers metrics for this long, so that a flood of calls is no flood of messages. */
  reportMs: 100,
  /** An admitted pod that the watch has not shown by then was refused after the webhook had seen it. */
  unseenPodMs: 5000,
  /** Between two reads of the certificate's files. It is also the pause after a failed read of its Secret. */
  reloadMs: 1000,
  /** Between two checks that cost API requests: of the Secret and the registration, and of the way to the webhook. */
  recheckMs: 5000,
};

// Reconcilers and the evictor

export const BACKGROUND = {
  /** The longest that background work keeps the event loop, which kube-scheduler's calls need too. */
  sliceMs: 2,
  /** A pass rests this many times as long as it ran, up to `longestRestMs`, so that it takes only a share of the process. */
  restFactor: 3,
  longestRestMs: 2000,
  /** Before a pass that threw runs again, so that a lasting fault is no hot loop. */
  retryMs: 1000,
};
export const RECONCILE = {
  /** Every object is reconciled this often, in case an event was missed. */
  sweepMs: 60_000,
  /** The least time between two runs of `reconcileAll`, which every change asks for and which reads the whole queue. */
  restMs: 500,
  /** The pause after a failure doubles from the first to the longest. Most failures are conflicts, which are over at once. */
  firstRetryMs: 50,
  longestRetryMs: 5000,
  /** For this long after a slot was taken, writes that only describe the queue give way to placement. */
  busyMs: 1000,
};
export const EVICTOR = {
  /** The window of the limits `evictor.max*PerMinute`. */
  windowMs: 60_000,
  /** The plugins are asked for faults this often even if nothing changes, since some cures come with time alone. */
  sweepMs: 10_000,
  /** The least time between two passes, so that a burst of changes shares one pass. */
  restMs: 50,
  /** Before a fault is judged again, so that the cache shows what the last attempt wrote. */
  recheckMs: 250,
  /** Each refusal in a row adds a step to the pause before the next attempt. No watch says when a budget or limit allows one. */
  retryStepMs: 1000,
  longestRetryMs: 5000,
  /** After a search for an eviction that can wait, the next such search waits this many times as long as that one took. */
  balanceRestFactor: 10,
};

// The commands

export const SERVE = {
  /** Between two looks at whether the view is fresh and this replica leads. Both can lapse with no event. */
  tickMs: 100,
  /** For calls under way to end after SIGTERM. It is well within a pod's grace period. */
  drainMs: 5000,
};
export const UI = {
  /** Before the cluster is read again after a failure. */
  retryMs: 3000,
  /** How often Berth's Lease is read again, for its config and for signs that it is down. */
  leaseMs: 3000,
  /** Asking whether the API server still answers, since a dead watch can stay silent for half a minute. */
  ping: { everyMs: 1000, timeoutMs: 3000 },
  /** Before a Lease that was given up counts as Berth being down. Another replica takes it within a second. */
  handoverMs: 3000,
};
/** A Lease not renewed for this long shows that Berth is down. It is far more than a renewal takes, because two machines' clocks are compared. */
export const LEASE_SILENCE_MS = 120_000;
/** Between two prints of `berth status --watch`, which is about as fast as a table can be read. */
export const REFRESH_MS = 1000;
/** Between two prints of the progress of `berth simulate`. */
export const PROGRESS_MS = 200;

// The sandbox

export const SANDBOX = {
  /** For a program to become ready, or a whole collection to be deleted, on a small and busy machine. */
  slowMs: 120_000,
  /** For any other condition. A wait that runs out is a failure, so it errs on the long side. */
  waitMs: 60_000,
  /** The pause between two looks at a condition grows from the first to the longest, since most come true at once. */
  firstPollMs: 5,
  longestPollMs: 100,
  /** For one health check, which is then made again. */
  probeMs: 5000,
  /** From SIGTERM to SIGKILL. */
  stopMs: 10_000,
  /** An install says this often that it is still working. */
  progressMs: 10_000,
};
export const SIMULATED_KUBELET = {
  /** From an exit to what follows it: a restart, the stop of the sidecars or the phase. A real kubelet takes a second or more. */
  lagMs: 20,
  /** Before a container that failed by itself runs again. A real kubelet's 10 s would slow the tests. */
  restartMs: 1000,
  /** After a failed write of a pod's status. */
  retryMs: 250,
};
/** setTimeout fires at once when given more than this, which is 24 days. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
