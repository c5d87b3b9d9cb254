// The evictor's limits, as pure functions of its ledger.
import { EVICTOR, WHOLE_SECOND_MS } from '../api/timing.js';
import { cooldownKeyOf, isCoolingDown, type Ledger } from '../cache/ledger.js';
import { workloadOf, type Pod } from '../cache/pod.js';
import type { Config } from '../config/schema.js';
import type { Eviction } from '../framework/plugin.js';

type Limits = Config['evictor'];

export const EMPTY_LEDGER: Ledger = { recent: [], rounds: {} };

/** Keeps the ledger within the size of an annotation. */
const MOST_ENTRIES = 500;
const MOST_COOLDOWNS = 2000;

/** When a violation was first seen. `inherited` means that it was there when this process began to lead, so it may be older. */
export interface Onset {
  readonly since: number;
  readonly inherited: boolean;
}

export function givenUp(ledger: Ledger, victims: readonly Pod[], limits: Limits, now: number): Pod | undefined {
  return victims.find((victim) => {
    const rounds = ledger.rounds[workloadOf(victim)];
    return rounds !== undefined && rounds.count >= limits.giveUpAfter && now < rounds.at + limits.giveUpFor;
  });
}

/**
 * The config key of a limit that forbids the eviction. Victims that go together may overshoot a limit that is not used up
 * yet. An eviction with a cooldown, which only defragments, must fit whole, unless it resumes one that was cut short.
 */
export function spentLimit(
  ledger: Ledger,
  { victims, cooldown }: Pick<Eviction, 'victims' | 'cooldown'>,
  limits: Limits,
  now: number,
): string | undefined {
  const coming = cooldown && !cooldown.resumed ? victims.map((victim) => entryOf(victim, now)) : undefined;
  const recent = [...ledger.recent.filter(({ at }) => at > now - EVICTOR.windowMs), ...(coming ?? [])];
  const passes = ({ length }: readonly unknown[], limit: number): boolean => length + (coming ? 0 : 1) > limit;
  if (passes(recent, Math.min(limits.maxPerMinute, MOST_ENTRIES))) return 'evictor.maxPerMinute';
  for (const victim of victims) {
    const onNode = recent.filter(({ node }) => node === victim.nodeName);
    if (passes(onNode, limits.maxPerNodePerMinute)) return 'evictor.maxPerNodePerMinute';
    const own = recent.filter(({ workload }) => workload === workloadOf(victim));
    if (passes(own, limits.maxPerWorkloadPerMinute)) return 'evictor.maxPerWorkloadPerMinute';
  }
  return undefined;
}

function entryOf(victim: Pod, at: number): Ledger['recent'][number] {
  return { at, node: victim.nodeName ?? '', workload: workloadOf(victim) };
}

/** The ledger after these evictions. Only a violation has an `onset`, and counts towards giving up on the victim's workload. */
export function charge(
  ledger: Ledger,
  victims: readonly Pod[],
  onset: Onset | undefined,
  limits: Limits,
  now: number,
): Ledger {
  const rounds = new Map(Object.entries(ledger.rounds).filter(([, { at }]) => now < at + limits.giveUpFor));
  for (const victim of victims) {
    if (!onset) break;
    const last = ledger.rounds[workloadOf(victim)];
    const known = last && now < last.at + limits.giveUpFor ? last : undefined;
    // Creation times are cut to whole seconds.
    const isReplacement = known && onset.since > known.at && victim.created + WHOLE_SECOND_MS > known.at;
    if (known && !isReplacement) continue;
    const cameBackWrong = known && (onset.inherited || onset.since - victim.created < limits.settleTime);
    rounds.set(workloadOf(victim), { at: now, count: cameBackWrong ? known.count + 1 : 1 });
  }
  const added = victims.map((victim) => entryOf(victim, now));
  return {
    ...ledger,
    recent: [...ledger.recent.filter(({ at }) => at > now - EVICTOR.windowMs), ...added].slice(-MOST_ENTRIES),
    rounds: Object.fromEntries(
      [...rounds].sort((a, b) => b[1].count - a[1].count || b[1].at - a[1].at).slice(0, MOST_ENTRIES),
    ),
  };
}

function runningCooldowns({ cooldowns = {} }: Ledger, now: number): [string, number][] {
  return Object.entries(cooldowns).filter(([, until]) => now < until);
}

/** Why a cooldown forbids the eviction, if one does. A full ledger refuses, since it may forget none. */
export function cooldownRefusal(ledger: Ledger, { victims, cooldown }: Eviction, now: number): string | undefined {
  if (!cooldown || cooldown.resumed) return undefined;
  if (victims.some((victim) => isCoolingDown(victim, ledger, now))) return 'a workload to move was moved not long ago';
  const isFull = runningCooldowns(ledger, now).length >= MOST_COOLDOWNS;
  return isFull ? `${MOST_COOLDOWNS} workloads were moved not long ago` : undefined;
}

/** The ledger with the eviction's cooldowns begun, and without those that are over. */
export function startCooldowns(ledger: Ledger, { victims, cooldown, rests }: Eviction, now: number): Ledger {
  const cooldowns = runningCooldowns(ledger, now);
  for (const [pod, ms] of cooldowns.length < MOST_COOLDOWNS ? (rests ?? []) : [])
    cooldowns.push([cooldownKeyOf(pod), now + ms]);
  if (cooldown)
    for (const pod of [...victims, ...cooldown.also]) cooldowns.push([cooldownKeyOf(pod), now + cooldown.ms]);
  return { ...ledger, cooldowns: cooldowns.length > 0 ? Object.fromEntries(cooldowns) : undefined };
}
