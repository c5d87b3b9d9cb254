import { groupKeyOf } from '../../cache/cluster.js';
import { hasOtherGate, isWaiting, type Pod } from '../../cache/pod.js';
import { act, NOTHING } from '../../framework/actions.js';
import { wait, type Reconciler, type Rule, type Verdict, type View } from '../../framework/plugin.js';
import { Group } from './group.js';
import { forgetMove, groupFindings, isMoveComplete, isSurge, recordMove, rolloutHome, SURGE_REMEDY } from './repair.js';

const moves: Reconciler = {
  name: 'group-moves',
  keys: (change) => (change.kind === 'pod' ? [groupKeyOf(change.pod) ?? []].flat() : []),
  reconcile(key, view) {
    const group = new Group(key, view);
    if (group.move) return isMoveComplete(group, view) ? act(...forgetMove(group)) : NOTHING;
    // The room is free only when the old pods have gone, and then nothing else says where they were.
    const [carrier] = group.home === undefined ? placeable(group) : [];
    const home = carrier && rolloutHome(group, view, colocationRule);
    return carrier && home !== undefined ? act(recordMove(group, carrier, home)) : NOTHING;
  },
};

function isPlaced({ members }: Group): boolean {
  return members.some(({ nodeName }) => nodeName !== undefined);
}

function placeable({ members }: Group): Pod[] {
  return members.filter((pod) => isWaiting(pod) && !hasOtherGate(pod));
}

function firstPlacement(group: Group, view: View): Verdict {
  const predecessor = [...view.cluster.byGroup.get(group.key)].find(({ deletesAt, nodeName }) => deletesAt && nodeName);
  return {
    kind: 'nodes',
    reason:
      group.topologyKey === undefined ? `a node for group ${group.name}` : `a node with the label ${group.topologyKey}`,
    allows: ({ node }) => group.domainOf(node) !== undefined,
    // Members that were all deleted at once find their images there, if there is room.
    prefer: predecessor?.nodeName,
  };
}

export const colocationRule: Rule = {
  constrain(pod, view) {
    const key = groupKeyOf(pod);
    if (key === undefined) return undefined;
    const group = new Group(key, view);
    if (!isPlaced(group) && !group.move && placeable(group).length < group.size && isWaiting(pod)) {
      return wait(`waiting for group ${group.name} to have the ${group.size} pods that colocate-size asks for`);
    }
    const home = group.home ?? rolloutHome(group, view, colocationRule);
    if (home === undefined) return firstPlacement(group, view);
    const remedy = isSurge(pod, group) ? ` (a rollout never moves a group; if it stays stuck, ${SURGE_REMEDY})` : '';
    return {
      kind: 'nodes',
      reason: `a place with group ${group.name} on ${group.describe(home)}${remedy}`,
      allows: ({ node }) => group.domainOf(node) === home,
      within: () => group.sitesIn(home),
    };
  },

  company(pod, view) {
    const key = groupKeyOf(pod);
    const group = key === undefined ? undefined : new Group(key, view);
    // A member on a node that is gone has no room for the others to join.
    if (!group || group.members.some((member) => member.nodeName !== undefined && view.siteOf(member)))
      return undefined;
    const pods = placeable(group).filter(({ uid }) => uid !== pod.uid);
    return { pods, reason: `room for all of group ${group.name} at once`, domainOf: group.domainOf };
  },

  reconcilers: [moves],
  findings: (view) => groupFindings(view, colocationRule),
};
