import { isWaiting } from '../../cache/pod.js';
import { act, NOTHING } from '../../framework/actions.js';
import { wait, type Filter, type Plugin, type Reconciler } from '../../framework/plugin.js';
import { SURGE_REMEDY } from '../../lifecycle/eviction.js';
import { groupOf, type Group } from './group.js';
import { groupKeyOf, KEYS, membershipOf } from './keys.js';
import { findFaults, forgetMove, isMoveComplete, NAME, REASONS, recordMove, rolloutHome } from './repair.js';
import { groupsSection } from './report.js';

const moves: Reconciler = {
  name: 'group-moves',
  keys: (change) => (change.kind === 'pod' ? [groupKeyOf(change.pod) ?? []].flat() : []),
  reconcile(key, view) {
    const group = groupOf(key, view);
    if (group.move) return isMoveComplete(group, view) ? act(...forgetMove(group)) : NOTHING;
    // The room is free only when the old pods have gone, and then nothing else says where they were.
    const [carrier] = group.home === undefined ? group.placeable : [];
    const home = carrier && rolloutHome(group, view);
    return carrier && home !== undefined ? act(recordMove(group, carrier, home)) : NOTHING;
  },
};

function firstPlacement(group: Group): Filter {
  return {
    kind: 'nodes',
    reason:
      group.topologyKey === undefined ? `a node for group ${group.name}` : `a node with the label ${group.topologyKey}`,
    key: group.id,
    topology: group,
    allows: ({ node }) => group.domainOf(node) !== undefined,
    // Members that were all deleted at once find their images there, if there is room.
    prefer: group.leaving[0]?.nodeName,
  };
}

/** Pods with one `colocate` value are placed together on one node or domain, and kept there. */
export const colocationPlugin: Plugin = {
  name: NAME,
  inputs: { keys: KEYS, podData: [membershipOf] },

  podGroup(pod, view) {
    const key = groupKeyOf(pod);
    const group = key === undefined ? undefined : groupOf(key, view);
    // A member on a node that is gone has no room for the others to join.
    if (!group || group.bound.some((member) => view.nodeInfoOf(member))) return undefined;
    return { pods: group.placeable, reason: `room for all of group ${group.name} at once` };
  },

  preFilter(pod, view) {
    const key = groupKeyOf(pod);
    if (key === undefined) return undefined;
    const group = groupOf(key, view);
    if (isWaiting(pod) && view.memo(`short ${key}`, () => group.isShort)) {
      return wait(`waiting for group ${group.name} to have the ${group.size} pods that colocate-size asks for`, 'pods');
    }
    const home = group.home ?? rolloutHome(group, view);
    if (home === undefined) return firstPlacement(group);
    const remedy = group.isSurge(pod) ? ` (a rollout never moves a group; if it stays stuck, ${SURGE_REMEDY})` : '';
    return {
      kind: 'nodes',
      reason: `a place with group ${group.name} on ${group.describe(home)}${remedy}`,
      key,
      topology: group,
      allows: ({ node }) => group.domainOf(node) === home,
      within: () => group.nodesIn(home),
    };
  },

  eviction: {
    pinned: (pod) => membershipOf(pod) && 'it is a member of a co-located group',
    finder: { kind: 'violations', reasons: REASONS, find: findFaults },
  },

  reconcilers: [moves],
  report: { status: groupsSection },
};
