// What would become of new pods, by the planner that places real ones. It binds and evicts in the view's own cluster.
import { conditionsOf } from '../api/conditions.js';
import { SIGNATURE } from '../api/hooks.js';
import { Cluster } from '../cache/cluster.js';
import { idOf } from '../cache/indexes.js';
import { CORDON } from '../cache/node.js';
import { byQueueOrder, type Pod } from '../cache/pod.js';
import { NOWHERE } from '../cache/snapshot.js';
import { termSelects } from '../fit/affinity.js';
import type { View } from '../framework/plugin.js';
import type { Cause } from '../framework/report.js';
import { finish } from '../framework/work.js';
import { preFilter } from '../planner/filter.js';
import { plan, SHORTLIST } from '../planner/planner.js';
import { podGroupOf, type PodGroup } from '../planner/pod-group.js';
import { takesSlots } from '../queue/order.js';
import { schedule } from '../queue/schedule.js';
import { obstaclesOf } from '../report/obstacles.js';
import { stemOf } from './controllers.js';
import { victimsFor } from './preemption.js';

export interface Fate {
  readonly outcome: 'waits' | 'never';
  readonly causes: readonly Cause[];
}

/** Each takes a search of the cluster. The pods beyond are said to wait. */
const MOST_PREEMPTIONS = 200;
/** Berth preempts only for a pod that kube-scheduler has tried. */
const TRIED = conditionsOf([{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: SIGNATURE }]);

/** Gives each pod a node if it would get one at once. Returns the victims of those that preempt, by their UIDs. */
export function place(pods: readonly Pod[], view: View): Map<string, readonly Pod[]> {
  const { cluster } = view;
  const victims = new Map<string, readonly Pod[]>();
  const current = (): Pod[] => pods.flatMap(({ uid }) => cluster.pods.get(uid) ?? []);
  const unplaced = (): Pod[] =>
    current()
      .filter((pod) => view.nodeOf(pod) === undefined)
      .sort(byQueueOrder);
  const bind = ({ unplaced: members }: PodGroup): boolean => {
    const outcome = finish(plan(members, view, { shortlist: SHORTLIST }));
    if (outcome.kind !== 'placement') return false;
    for (const { pod, node } of outcome.assignments) cluster.pods.update(pod, { nodeName: node });
    return true;
  };
  /** `attempt` is not repeated for the likes of a group for which it has failed. */
  const forEachGroup = (attempt: (group: PodGroup) => boolean): void => {
    const failed = new Set<string>();
    for (const pod of unplaced()) {
      if (failed.has(siblingsOf(pod)) || view.nodeOf(pod) !== undefined) continue;
      if (!attempt(podGroupOf(pod, view))) failed.add(siblingsOf(pod));
    }
  };

  // A pod may have an affinity to one that comes after it.
  for (let left = Infinity; left > (left = unplaced().length);) {
    serveQueue(view);
    forEachGroup((group) => !takesSlots(group) && bind(group));
  }
  for (const pod of unplaced()) cluster.pods.update(pod, { conditions: { ...pod.conditions, ...TRIED } });
  forEachGroup((group) => {
    // An earlier victim may have left room for more than one.
    if (victims.size > 0) serveQueue(view);
    if (view.nodeOf(group.lead) !== undefined || (victims.size > 0 && !takesSlots(group) && bind(group))) return true;
    const evicted = victims.size < MOST_PREEMPTIONS ? victimsFor(group, view) : [];
    for (const victim of evicted) cluster.pods.remove(victim);
    const helped = evicted.length > 0 && bind(group);
    if (helped) for (const { uid } of group.unplaced) victims.set(uid, evicted);
    else for (const victim of evicted) cluster.pods.set(victim);
    return helped;
  });
  return victims;
}

/** The same for the pods that a workload makes from one template. They share a row of the report, even as members of a gang. */
export function siblingsOf(pod: Pod): string {
  const { controller, uid, needs } = pod;
  // Each server has a controller of its own: its client.
  return `${controller?.kind === 'Pod' ? stemOf(controller.name) : (controller?.uid ?? uid)} ${idOf(needs)}`;
}

/** The cluster's own waiters take their turns too. */
function serveQueue(view: View): void {
  for (const decision of schedule(view, { shortlist: SHORTLIST }))
    for (const { pod, node } of decision?.kind === 'start' ? decision.assignments : [])
      view.cluster.pods.update(pod, { nodeName: node });
}

/** For a pod that `place` has left without a node. It never starts if it would not even with the nodes to itself. */
export function whyUnplaced(pod: Pod, view: View): Fate {
  const { unplaced } = podGroupOf(pod, view);
  const { mayStart, empty } = uncordoned(view.cluster, () => alone(pod, unplaced, view));
  return mayStart
    ? { outcome: 'waits', causes: obstaclesOf(pod, view) }
    : { outcome: 'never', causes: obstaclesOf(pod, empty, { alone: true }) };
}

/** A cordon is for a while. This lifts them all for the time of one question. */
function uncordoned<T>({ nodes }: Cluster, question: () => T): T {
  const cordoned = [...nodes.values()].filter((node) => node.cordoned);
  for (const node of cordoned)
    nodes.update(node, { cordoned: false, taints: node.taints.filter(({ key }) => key !== CORDON.key) });
  const answer = question();
  for (const node of cordoned) nodes.set(node);
  return answer;
}

/** Whether the group could start with the nodes to itself, and the view in which it has them. */
function alone(pod: Pod, unplaced: readonly Pod[], view: View): { mayStart: boolean; empty: View } {
  const verdict = preFilter(pod, view);
  const empty = view.fork();
  const isWanted = (other: Pod): boolean =>
    unplaced.some((member) => member.needs.affinity.some((term) => termSelects(term, member, other, view.cluster)));
  for (const other of view.cluster.pods.values())
    if (other.controller?.kind !== 'DaemonSet' && !isWanted(other)) empty.forget(other);
  // Room is kept for some waiters, and they too will be gone one day.
  const own = new Set(unplaced.map(({ uid }) => uid));
  for (const other of view.cluster.waiting.items) if (!own.has(other.uid)) empty.assume(other, NOWHERE);
  const outcome = finish(plan(unplaced, empty));
  const mayStart =
    outcome.kind === 'placement' ||
    (outcome.kind === 'unfit'
      ? outcome.gaveUp
      : verdict.kind === 'wait' && ['pods', 'turn'].includes(verdict.until ?? ''));
  return { mayStart, empty };
}
