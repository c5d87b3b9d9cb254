// kube-scheduler deletes its victims itself. Their Jobs must have stopped counting them before Berth answers its preempt call.
import type { Preemption } from '../api/hooks.js';
import { REPEAT } from '../api/timing.js';
import type { Pod } from '../cache/pod.js';
import { Executor, isOutdated } from '../controller/executor.js';
import type { Runtime } from '../controller/runtime.js';
import { isOfJob, untrack } from '../lifecycle/job-tracking.js';

/** The candidates to answer with. Only real victims may be hidden from their Jobs, so if any has a Job, Berth makes the choice. */
export async function sparingJobs(
  candidates: Preemption[],
  runtime: Runtime,
  executor: Executor,
): Promise<Preemption[]> {
  const victimsOf = ({ victims }: Preemption): Pod[] => victims.flatMap((uid) => runtime.cluster.pods.get(uid) ?? []);
  if (!candidates.some((candidate) => victimsOf(candidate).some(isOfJob))) return candidates;
  const chosen = leastHarmful(candidates, victimsOf);
  // After an error kube-scheduler would not preempt again until the cluster changes, so a lost race is run again here.
  for (let attempt = 1; ; attempt++) {
    try {
      await executor.perform(untrack(chosen.flatMap(victimsOf), runtime.now()));
      return chosen;
    } catch (error) {
      if (!isOutdated(error) || attempt === REPEAT.tries) throw error;
    }
  }
}

/**
 * The one candidate that kube-scheduler would choose, if there is any: by the fewest budgets broken, the lowest priority
 * of its most important victim, the fewest victims, and the latest start.
 */
function leastHarmful(
  candidates: readonly Preemption[],
  victimsOf: (each: Preemption) => readonly Pod[],
): Preemption[] {
  const harms = candidates.map((candidate) => {
    const victims = victimsOf(candidate);
    const top = Math.max(...victims.map(({ priority }) => priority));
    const started = Math.min(...victims.map(({ startedAt = Number.MAX_SAFE_INTEGER }) => startedAt));
    return { candidate, broken: candidate.budgetViolations, top, count: victims.length, started };
  });
  harms.sort((a, b) => a.broken - b.broken || a.top - b.top || a.count - b.count || b.started - a.started);
  return harms.slice(0, 1).map(({ candidate }) => candidate);
}
