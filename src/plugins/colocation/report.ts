import { some } from '../../api/text.js';
import { compareText } from '../../cache/pod.js';
import type { View } from '../../framework/plugin.js';
import { section, type Gaps, type Named, type Scope, type Section } from '../../framework/report.js';
import { groupOf, type Group } from './group.js';
import { byGroup } from './keys.js';

interface GroupStatus extends Named {
  readonly state: 'waiting' | 'together' | 'split' | 'moving' | 'unknown';
  readonly members: number;
  /** The members that have a node. */
  readonly placed: number;
  readonly nodes: readonly string[];
  readonly pods: readonly string[];
}

export function groupsSection(view: View, scope: Scope): Section {
  const keys = [...byGroup(view.cluster).entries()].map(([key]) => key).sort(compareText);
  return section<GroupStatus>(
    {
      field: 'groups',
      order: 40,
      title: 'Groups',
      columns: {
        NAMESPACE: (group) => group.namespace,
        GROUP: (group) => group.name,
        PLACED: (group) => `${group.placed}/${group.members}`,
        STATE: (group) => group.state,
        NODES: (group) => some(group.nodes),
      },
    },
    keys.flatMap((key) => statusOf(groupOf(key, view), scope.gaps) ?? []),
    scope,
  );
}

function statusOf(group: Group, gaps: Gaps): GroupStatus | undefined {
  const { members, bound, name } = group;
  if (!members[0]) return undefined;
  const nodes = [...new Set(bound.flatMap(({ nodeName }) => nodeName ?? []))].sort(compareText);
  const state = (): GroupStatus['state'] => {
    if (group.move) return 'moving';
    if (nodes.length > 1 && group.topologyKey === undefined) return 'split';
    if (nodes.length > 1 && gaps.has('Node')) return 'unknown';
    if (group.occupied.length > 1) return 'split';
    return bound.length < members.length ? 'waiting' : 'together';
  };
  return {
    namespace: members[0].namespace,
    name,
    state: state(),
    members: members.length,
    placed: bound.length,
    nodes,
    pods: members.map((member) => member.name),
  };
}
