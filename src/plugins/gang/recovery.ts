// A gang that has lost a member keeps the room for its replacement. If it is not whole again in time, it gives all its room back.
import { condition } from '../../api/conditions.js';
import { formatDuration } from '../../api/duration.js';
import type { Assignment } from '../../cache/cluster.js';
import { byAge, isAlive, type Pod } from '../../cache/pod.js';
import { openNodes } from '../../fit/slots.js';
import { act, warn, type Action } from '../../framework/actions.js';
import type { Finding, Reconciler, Remedy, Reservation, View } from '../../framework/plugin.js';
import type { Work } from '../../framework/work.js';
import { isLeaving, whyImmovable } from '../../lifecycle/eviction.js';
import { planQuickly } from '../../planner/planner.js';
import { KeptRoom, keyOfAssignments } from '../../queue/reservations.js';
import { gangConfig } from './config.js';
import type { Gang } from './gang.js';
import { gangOf, gangsOf } from './gangs.js';
import { gangJobs, isDone } from './jobs.js';
import { INCOMPLETE, membershipOf } from './keys.js';

export const REASON = 'gang-incomplete';

const isMarked = ({ conditions }: Pod): boolean => conditions[INCOMPLETE]?.met ?? false;

/** When the incomplete gang gives its room back. Undefined until the leader has written down that it is incomplete. */
export function deadlineOf({ bound }: Gang, { config }: View): number | undefined {
  const since = bound.find(isMarked)?.conditions[INCOMPLETE]?.since;
  if (since === undefined) return undefined;
  // A Job that works through many short pods always lacks one, and is not stuck.
  return bound.reduce((last, { boundAt = 0 }) => Math.max(last, boundAt), since) + gangConfig(config).recoveryTimeout;
}

/** Room for the members that the gang lacks, or for as many as there is room for. */
function roomFor(gang: Gang, view: View): readonly Assignment[] {
  const starters = gang.starters.filter((pod) => view.nodeOf(pod) === undefined);
  const lost = gang.pods.filter((pod) => !isAlive(pod) && !isDone(pod)).reverse();
  const model = lost[0] ?? gang.bound.findLast(({ takesSlot }) => takesSlot) ?? gang.bound.at(-1);
  const coming = model?.controller && !gang.jobs.some(({ isStopped }) => isStopped) ? gang.standIns(model) : [];
  const outcome = coming.length === 0 && starters.length > 0 ? planQuickly(starters, view) : undefined;
  if (outcome?.kind === 'placement') return outcome.assignments;
  const pods = [...starters, ...coming];
  return new KeptRoom(view).fill(pods, function* () {
    const former = new Set(lost.flatMap(({ nodeName }) => nodeName ?? []));
    for (const name of former) yield { name };
    for (const node of pods.every(({ takesSlot }) => takesSlot) ? openNodes(view) : view.nodeInfos())
      if (!former.has(node.name)) yield node;
  });
}

export function* forIncompleteGangs(view: View): Iterable<Reservation> {
  const gangs = gangsOf(view.cluster).list('incomplete');
  const later = gangs.length > 0 ? view.fork() : view;
  for (const gang of gangs.sort(({ pods: [a] }, { pods: [b] }) => (a && b ? byAge(a, b) : 0))) {
    const { key, bound, starters } = gang;
    // In a what-if, the gang may have been preempted or have ended.
    const runs = bound.find((pod) => view.nodeInfoOf(pod));
    if (!runs || gang.isBeingEvicted || view.now >= (deadlineOf(gang, view) ?? Infinity)) continue;
    const assignments = roomFor(gang, later);
    if (assignments.length === 0) continue;
    for (const { pod, node } of assignments) later.assume(pod, node);
    // Berth or kube-scheduler stopped between two Bindings. The room had been given to the gang already.
    const wasCutShort = starters.length > 0 && starters.every(({ created }) => created <= (runs.boundAt ?? 0));
    yield {
      key: `${keyOfAssignments(assignments)} ${String(wasCutShort)}`,
      assignments,
      reason: 'room that is not kept for the rest of a gang',
      isPromised: true,
      yieldsTo: (pod) => membershipOf(pod)?.key === key || (!wasCutShort && pod.priority > runs.priority),
    };
  }
}

/** Whether all the members that it lacks have their nodes, as between any gang's first Binding and its last. */
function isBeingBound({ missing, starters }: Gang, view: View): boolean {
  return missing === 0 && starters.every((pod) => view.nodeOf(pod) !== undefined);
}

function timeLimit({ config }: View): string {
  return formatDuration(gangConfig(config).recoveryTimeout);
}

function marksFor(gang: Gang, view: View): Action[] {
  const mark = (target: Pod, met: boolean, reason: string, message = ''): Action => ({
    kind: 'mark',
    target,
    conditions: [condition(INCOMPLETE, met, reason, message, view.now)],
  });
  const marked = gang.bound.filter(isMarked);
  const [oldest] = gang.bound;
  if (!gang.isIncomplete) return marked.map((pod) => mark(pod, false, 'Whole'));
  // The replacement of a terminating pod may have to wait for it, as in a StatefulSet's rollout.
  const isReplacing = gang.holders.some((pod) => isLeaving(pod, view.now));
  if (!oldest || marked.length > 0 || isReplacing || isBeingBound(gang, view)) return [];
  const message = `Gang ${gang.name} lacks a member, and gives its room back unless it is whole within ${timeLimit(view)}`;
  return [mark(oldest, true, 'MemberLost', message)];
}

/** Writes down since when a gang is incomplete. A deleted pod leaves no trace of that, and it must outlast a restart. */
export const incompleteGangs: Reconciler = {
  name: 'incomplete-gangs',
  keys(change) {
    const membership = change.kind === 'pod' ? membershipOf(change.pod) : gangJobs.changed(change)?.membership;
    return membership ? [membership.key] : [];
  },
  reconcile(key, view) {
    const gangs = new Set(gangsOf(view.cluster).withKey(key)?.values());
    return act(...[...gangs].flatMap((gang) => marksFor(gang, view)));
  },
};

function remedyFor(pod: Pod, view: View): Remedy {
  const gang = gangOf(pod, view.cluster);
  if (!gang?.isIncomplete || view.now < (deadlineOf(gang, view) ?? Infinity)) return {};
  if (isBeingBound(gang, view)) return {};
  const why = `gang ${gang.name} has lacked a member for ${timeLimit(view)}`;
  for (const member of gang.bound) {
    const cause = whyImmovable(member);
    if (cause)
      return { actions: [warn(pod, 'GangIncomplete', `The ${why}, but ${member.name} stays, because ${cause}`)] };
  }
  return {
    evictions: [{ victims: gang.bound, atOnce: true, why: `${why}, so it gives its room back and queues again` }],
  };
}

export function* findIncomplete(view: View): Work<Finding[]> {
  const findings: Finding[] = [];
  for (const gang of gangsOf(view.cluster).list('incomplete')) {
    const [pod, notBefore] = [gang.bound.find(isMarked), deadlineOf(gang, view)];
    if (!pod) continue;
    findings.push({
      key: `${REASON}/${pod.uid}`,
      reason: REASON,
      pod,
      message: `Gang ${gang.name} lacks a member`,
      notBefore,
      concerns: (other) => gangOf(other, view.cluster) === gang,
      *remedy(now) {
        yield;
        return remedyFor(pod, now);
      },
    });
    yield;
  }
  return findings;
}
