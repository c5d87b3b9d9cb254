// One attempt at an eviction: limits, dry run, second look, record, and the eviction itself.
import { formatDuration } from '../api/duration.js';
import { ExpectedError } from '../api/failures.js';
import type { RawBudget } from '../api/manifest.js';
import { keyOf, pathOf } from '../api/refs.js';
import { findOverdraft, slimBudget, type Budget, type Overdraft } from '../cache/budgets.js';
import { LEDGER_LABEL, ledgerName, ledgerRecord } from '../cache/ledger.js';
import { workloadOf, type Pod } from '../cache/pod.js';
import { inform, warn, type Action } from '../framework/actions.js';
import type { Eviction, Finding } from '../framework/plugin.js';
import { hasCode } from '../kube/api.js';
import { untrack } from '../lifecycle/job-tracking.js';
import type { Executor } from './executor.js';
import { charge, cooldownRefusal, EMPTY_LEDGER, givenUp, spentLimit, startCooldowns, type Onset } from './limits.js';
import { mayEvict, type Runtime } from './runtime.js';

export type Outcome = 'evicted' | 'dry-run' | 'budget' | 'limited' | 'gave-up' | 'outdated';

export interface Attempt {
  readonly finding: Finding;
  readonly eviction: Eviction;
  readonly onset: Onset | undefined;
  /** Whether current state still calls for this eviction. */
  stillWanted(): Promise<boolean>;
  evicted(victim: Pod): void;
}

export async function attemptEviction(attempt: Attempt, runtime: Runtime, executor: Executor): Promise<Outcome> {
  const { leases, config } = runtime;
  const { victims, later = [], why } = attempt.eviction;
  const allowed = (): boolean => mayEvict(runtime);
  const end = async (outcome: Outcome, ...notices: Action[]): Promise<Outcome> => {
    await executor.perform(notices, allowed);
    return outcome;
  };
  const blocked = (outcome: Outcome, victim: Pod, cause: string): Promise<Outcome> => {
    const message = `${keyOf(victim)} is not evicted yet: ${cause}`;
    const told = victim.uid === attempt.finding.pod.uid ? [victim] : [victim, attempt.finding.pod];
    // A budget's refusal names the budget, which is as private as the pod.
    const abroad = `A pod of another namespace is not evicted yet: ${outcome === 'budget' ? 'a disruption budget forbids it' : cause}`;
    return end(
      outcome,
      ...told.map((pod) => warn(pod, 'EvictionBlocked', pod.namespace === victim.namespace ? message : abroad)),
    );
  };

  const name = ledgerName(config);
  const lease = await leases.read(name);
  const ledger = lease ? ledgerRecord.read(lease.metadata.annotations) : EMPTY_LEDGER;
  if (!ledger)
    throw new ExpectedError(`the Lease ${name} is damaged or from a later release of Berth; delete it to start afresh`);
  const hopeless = attempt.onset && givenUp(ledger, victims, config.evictor, runtime.now());
  if (hopeless) {
    const { giveUpAfter, giveUpFor } = config.evictor;
    const message = `${workloadOf(hopeless)} was evicted ${giveUpAfter} times and keeps coming back wrong, so Berth leaves it alone for ${formatDuration(giveUpFor)}`;
    return end('gave-up', warn(hopeless, 'GaveUp', message));
  }
  const { unlimited } = attempt.eviction;
  const limit = !unlimited && spentLimit(ledger, attempt.eviction, config.evictor, runtime.now());
  const barred = limit ? `the limit ${limit} is reached` : cooldownRefusal(ledger, attempt.eviction, runtime.now());
  if (barred !== undefined) return blocked('limited', victims[0] ?? attempt.finding.pod, barred);
  for (const victim of [...victims, ...later]) {
    const refusal = await evict(victim, true, runtime);
    if (refusal !== undefined) return blocked('budget', victim, refusal);
  }
  const overdraft = attempt.eviction.atOnce && victims.length > 1 ? await readOverdraft(victims, runtime) : undefined;
  if (overdraft) {
    const { budget, victims: covered } = overdraft;
    const cause = `${covered.length} pods must go together, and the disruption budget ${budget.name} allows ${budget.allowed}`;
    return blocked('budget', covered[0], cause);
  }
  if (config.evictor.dryRun)
    return end('dry-run', ...[...victims, ...later].map((victim) => inform(victim, 'WouldEvict', `Dry run: ${why}`)));

  if (!(await attempt.stillWanted())) return 'outdated';
  await executor.perform(attempt.eviction.record ?? [], allowed);
  // The ledger is written before the eviction and by compare-and-swap, so that neither a crash nor a second leader gets round a limit.
  const charged = charge(ledger, unlimited ? [] : victims, attempt.onset, config.evictor, runtime.now());
  const annotations = ledgerRecord.write(startCooldowns(charged, attempt.eviction, runtime.now()));
  await leases.swap(name, lease?.metadata, { labels: { [LEDGER_LABEL]: 'evictions' }, annotations });
  await executor.perform(untrack(victims, runtime.now()), allowed);
  const notices: Promise<unknown>[] = [];
  try {
    for (const victim of victims) {
      if (!allowed()) return 'outdated';
      const refusal = await evict(victim, false, runtime);
      if (refusal !== undefined) return await blocked('budget', victim, refusal);
      attempt.evicted(victim);
      runtime.log.info(
        { pod: keyOf(victim), node: victim.nodeName, reason: attempt.eviction.reason ?? attempt.finding.reason },
        'evicted a pod',
      );
      // The Event is sent at once, since a crash may come before the last eviction, but holds up no other.
      const words = `Evicted by Berth: ${attempt.eviction.whyEach?.get(victim.uid) ?? why}`;
      notices.push(executor.perform([warn(victim, 'Evicted', words)]));
    }
    return 'evicted';
  } finally {
    await Promise.all(notices);
  }
}

/** The budgets are read afresh, since an eviction that is refused half-way cannot be undone. */
async function readOverdraft(victims: readonly Pod[], { api }: Runtime): Promise<Overdraft | undefined> {
  const fresh = new Map<string, Budget[]>();
  for (const namespace of new Set(victims.map((victim) => victim.namespace)))
    fresh.set(
      namespace,
      (await api.list<RawBudget>(pathOf({ kind: 'PodDisruptionBudget', namespace }))).map(slimBudget),
    );
  return findOverdraft(victims, (namespace) => fresh.get(namespace) ?? []);
}

/** Resolves to the words of a disruption budget's refusal, if there is one. */
async function evict(pod: Pod, dryRun: boolean, { api }: Runtime): Promise<string | undefined> {
  try {
    await api.create(pathOf(pod, 'eviction') + (dryRun ? '?dryRun=All' : ''), {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: { preconditions: { uid: pod.uid } },
    });
    return undefined;
  } catch (error) {
    // 429 also means an overloaded server, and 500 also means that two budgets match the pod.
    if (hasCode(error, 429, 500) && /disruption ?budget/i.test(error.message)) return error.causes[0] ?? error.message;
    throw error;
  }
}
