import { condition } from '../../api/conditions.js';
import { PREEMPTOR } from '../../api/keys.js';
import { byAge, isAlive, isQueueGated, isUnschedulable, isWaiting, type Pod } from '../../cache/pod.js';
import { record } from '../../api/records.js';
import { keyOf } from '../../api/refs.js';
import { afterTerminations } from '../../framework/admission.js';
import { shieldOf } from '../../framework/eviction.js';
import type { Eviction, Finding, Remedy, View } from '../../framework/plugin.js';
import { planUnit, unitOf, type Unit } from '../../framework/unit.js';
import { queueEntries, serveQueueAhead, SlotDealer } from './queue.js';

/** Victims to offer the evictor, which takes the first that its budget lets go. */
const ALTERNATIVES = 20;

export function isPreemptible(holder: Pod, view: View): boolean {
  return view.config.gpu.preemption && holder.ours && shieldOf(holder) === undefined;
}

/** Lowest priority first, then the youngest, which loses least work. */
function victimsBelow(priority: number, view: View): Pod[] {
  const victims: Pod[] = [];
  for (const site of view.resolve(view.cluster.gpuSites)) {
    for (const uid of site.gpuJobs) {
      const pod = site.pods.get(uid);
      if (pod?.nodeName !== undefined && pod.priority < priority && isAlive(pod) && isPreemptible(pod, view))
        victims.push(pod);
    }
  }
  return victims.sort((a, b) => a.priority - b.priority || byAge(b, a));
}

export function preemptions(base: View): Finding[] {
  const top = base.cluster.waiting.items.find(({ gpuJob }) => gpuJob);
  const lowest = top && victimsBelow(top.priority, base)[0];
  if (!lowest) return [];
  // A slot that is being vacated already needs no eviction. This is what limits one waiter to one.
  const view = afterTerminations(base, base.cluster.gpuSites);
  const dealer = new SlotDealer(view);
  const findings: Finding[] = [];
  for (const unit of queueEntries(view)) {
    // Waiters that are owed a slot come first whatever their priority, so they do not end the search.
    if (unit.lead.priority <= lowest.priority && !unit.lead.records.preempted) break;
    const pod = unit.members.find(({ gpuJob }) => gpuJob);
    if (dealer.serve(unit) || !pod?.mayPreempt || hasVictim(pod, base)) continue;
    // The next of a kind gets its turn when this one is served.
    if (findings.some((other) => standsFor(other.pod, pod))) continue;
    const message = `${keyOf(pod)} waits for a GPU slot that a job of lower priority holds`;
    findings.push({
      key: `preempt/${pod.uid}`,
      reason: 'preemption',
      pod,
      message,
      remedy: (now) => remedyFor(pod.uid, now),
    });
  }
  return findings;
}

/** A waiter that kube-scheduler has not refused yet cannot evict, so it must not hold up one that can. */
function standsFor(ahead: Pod, pod: Pod): boolean {
  return ahead.needs === pod.needs && isLone(ahead) && isLone(pod) && (isUnschedulable(ahead) || !isUnschedulable(pod));
}

function isLone({ intent, volumeClaims, needs }: Pod): boolean {
  return (
    !intent.pair &&
    !intent.group &&
    !intent.runOnce &&
    intent.problems.length + volumeClaims.length + needs.affinity.length === 0
  );
}

/** Another replica of Berth may be binding the pod. Its claim then looks like someone else's slot. */
function hasClaim({ uid }: Pod, { cluster }: View): boolean {
  return [...cluster.claims.values()].some(({ holders }) => holders?.some((holder) => holder.uid === uid));
}

/** One eviction is all that a waiter gets. If it did not help, for a cause that Berth cannot see, a second would not either. */
function hasVictim({ records }: Pod, { cluster }: View): boolean {
  const victim = cluster.pods.get(records.preempted?.victim ?? '');
  return records.preempted !== undefined && !(victim && isAlive(victim));
}

function remedyFor(uid: string, base: View): Remedy {
  const pod = base.cluster.pods.get(uid);
  if (!pod || !isWaiting(pod) || base.seatOf(pod) !== undefined || hasVictim(pod, base) || hasClaim(pod, base))
    return {};
  const view = afterTerminations(base, base.cluster.gpuSites);
  const unit = unitOf(pod, view);
  const victims = victimsBelow(pod.priority, view);
  if (serveQueueAhead(unit, view).serve(unit)) return {};
  const evictions: Eviction[] = [];
  for (const victim of victims) {
    if (!makesRoom(victim, pod, unit, view)) continue;
    const annotations = record('preempted', { node: victim.nodeName ?? '', victim: victim.uid });
    const why = `${keyOf(pod)}, of higher priority, needs its GPU slot`;
    const conditions = [
      condition(
        PREEMPTOR,
        true,
        'SlotOwed',
        `A GPU job on node ${victim.nodeName ?? ''} is evicted for this pod`,
        base.now,
      ),
    ];
    evictions.push({ victims: [victim], why, record: [{ kind: 'mark', target: pod, annotations, conditions }] });
    if (evictions.length === ALTERNATIVES) break;
  }
  if (evictions.length === 0) return {};
  // kube-scheduler goes first. If both preempted at once, one waiter would have two victims.
  if (isQueueGated(pod)) return { actions: [{ kind: 'ungate', target: pod }] };
  return isUnschedulable(pod) && pod.nominatedNode === undefined ? { evictions } : {};
}

function makesRoom(victim: Pod, waiter: Pod, unit: Unit, base: View): boolean {
  const view = base.fork();
  const site = view.siteOf(victim);
  view.unseat(victim);
  return !!site && planUnit(unit, view, { among: (pod) => (pod === waiter ? [site] : undefined) }) !== undefined;
}
