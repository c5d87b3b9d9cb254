// Why a gang's pods wait. These words go into each pod's status, so they hold no counter, and no name of another namespace.
import { isWaiting, type Pod } from '../../cache/pod.js';
import { wait, type View, type Wait } from '../../framework/plugin.js';
import { podGroupOf } from '../../planner/pod-group.js';
import { neverFits, waitsForEndlessPods } from './capacity.js';
import type { Gang } from './gang.js';
import { gangOf } from './gangs.js';
import { membershipOf } from './keys.js';
import { describeLimit, limitInTheWay } from './quota.js';

/** It follows "waiting for". */
export function roomWanted(gang: Gang, view: View): string {
  const obstacle = waitsForEndlessPods(gang, view)
    ? ', part of which is held by pods that never end by themselves (berth explain names them)'
    : '';
  return `room for all of gang ${gang.name} at once${obstacle}`;
}

/** What keeps the whole gang out of the queue, if anything does. */
export function whyHeld(gang: Gang, view: View): Wait | undefined {
  const { cluster } = view;
  if (gang.fault !== undefined) return wait(gang.fault);
  // A replacement that started now would be left alone.
  if (gang.isBeingEvicted) return wait(`waiting for the last pods of gang ${gang.name} to be evicted`, 'turn');
  if (gang.bound.length > 0) return undefined;
  // `berth check --offline` sees no node, and must still find a gang that is short of pods.
  if (cluster.nodes.size > 0 && neverFits(gang, view))
    return wait(
      `gang ${gang.name} cannot start: the nodes that it may use are too few or too small, even when empty`,
      'room',
    );
  if (!gang.isShort) return undefined;
  const limit = limitInTheWay(gang, cluster);
  const quota = limit ? `; ${describeLimit(limit)}, which leaves no room for the rest` : '';
  return wait(
    `waiting for gang ${gang.name} to have the ${gang.size} pods that gang-size asks for${quota}`,
    gang.pods.some((pod) => membershipOf(pod)?.byName) ? 'pods' : 'replicas',
  );
}

export function whyWaiting(pod: Pod, view: View): Wait | undefined {
  const membership = membershipOf(pod);
  if (!membership || !isWaiting(pod)) return undefined;
  if (membership.fault !== undefined) return wait(membership.fault);
  const gang = gangOf(pod, view.cluster);
  // A pod in a call can be ahead of the watch. Any other pod without a gang has a role that needs none.
  if (!gang)
    return view.cluster.pods.get(pod.uid)
      ? undefined
      : wait(`waiting for gang ${membership.name} to have its pods`, 'pods');
  const held = whyHeld(gang, view);
  const [starter] = gang.starters;
  if (held || !starter || gang.bound.length > 0 || gang.isStarter(pod)) return held;
  // A pod beyond the size must not run before the gang does, unless another rule has them placed together.
  const tied = view.memo(`tied ${starter.uid}`, () => new Set(podGroupOf(starter, view).members.map(({ uid }) => uid)));
  return tied.has(pod.uid)
    ? undefined
    : wait(`waiting for the first ${gang.size} pods of gang ${gang.name} to start`, 'turn');
}
