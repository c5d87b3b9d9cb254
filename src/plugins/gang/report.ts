import { gauge, sample } from '../../api/metrics.js';
import { keyOf } from '../../api/refs.js';
import { count, some, timestamp } from '../../api/text.js';
import { compareText, takesOwnSlot } from '../../cache/pod.js';
import type { PluginMetrics, PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Named } from '../../framework/report.js';
import { suitableNodes } from '../../planner/filter.js';
import { gangWarnings, withoutGang } from './advice.js';
import { neverFits, waitsForEndlessPods } from './capacity.js';
import type { Gang } from './gang.js';
import { gangOf, gangsOf } from './gangs.js';
import { describeLimit, limitInTheWay } from './quota.js';
import { deadlineOf } from './recovery.js';

const STATES = ['short', 'too-large', 'waiting', 'partial', 'running'] as const;

interface GangStatus extends Named {
  readonly state: (typeof STATES)[number];
  readonly size: number;
  /** Its live pods, and those of them that are bound. */
  readonly members: number;
  readonly placed: number;
  readonly nodes: readonly string[];
  readonly pods: readonly string[];
  /** What is wrong, where the state does not say it. */
  readonly note: string | null;
}

function stateOf(gang: Gang, view: View, seesNodes = true): GangStatus['state'] {
  if (gang.isShort) return 'short';
  if (gang.starters.length === 0 && !gang.isIncomplete) return 'running';
  if (gang.bound.length > 0) return 'partial';
  return seesNodes && neverFits(gang, view) ? 'too-large' : 'waiting';
}

function noteOn(gang: Gang, view: View): string | undefined {
  const deadline = gang.isIncomplete ? deadlineOf(gang, view) : undefined;
  if (deadline !== undefined) return `it lacks a member, and has until ${timestamp(deadline)} to be whole again`;
  const limit = gang.isShort ? limitInTheWay(gang, view.cluster) : undefined;
  if (limit) return describeLimit(limit);
  return waitsForEndlessPods(gang, view) ? 'pods that never end hold slots that it needs' : gang.fault;
}

/** Names the pods that hold the slots which a waiting gang lacks. */
function inTheWay({ starters, name }: Gang, view: View): Cause[] {
  const takers = starters.filter(takesOwnSlot);
  const nodes = takers[0] ? suitableNodes(takers[0], view) : [];
  // A claim without a pod on its node lasts for seconds only, and leaves nobody to name.
  const free = nodes.reduce((sum, { node, slots }) => sum + Math.max(0, node.slots - slots.size), 0);
  // Those that will end are the likelier to make room.
  const holders = nodes
    .flatMap((info) => info.slotHolders())
    .filter((pod) => pod.nodeName !== undefined && !starters.includes(pod))
    .sort((a, b) => Number(a.endless) - Number(b.endless) || compareText(keyOf(a), keyOf(b)));
  const lacking = takers.length - free;
  if (lacking <= 0 || lacking > holders.length) return [];
  const isStuck = holders[lacking - 1]?.endless;
  const named = holders
    .filter(({ endless }) => endless === isStuck)
    .map((pod) => `${keyOf(pod)} on ${pod.nodeName ?? ''}`);
  const shortage = `Gang ${name} needs ${count(takers.length, 'slot')}, and its nodes have ${free} free`;
  return isStuck
    ? [
        cause(
          'gang-blocked',
          `${shortage}. In its way, and never ending: ${some(named)}`,
          'end or move such pods, add nodes, or give the gang a higher priorityClassName',
        ),
      ]
    : [cause('gang-blocked', `${shortage}. In its way: ${some(named)}`)];
}

function liveGangs({ cluster }: View): Gang[] {
  return gangsOf(cluster)
    .all()
    .filter(({ bound, waiting }) => bound.length + waiting.length > 0);
}

export const gangReport: PluginReport = {
  status: (view, scope) =>
    section<GangStatus>(
      {
        field: 'gangs',
        order: 25,
        title: 'Gangs',
        columns: {
          NAMESPACE: (gang) => gang.namespace,
          GANG: (gang) => gang.name,
          PLACED: (gang) => `${gang.placed}/${gang.size}`,
          PODS: (gang) => gang.members,
          STATE: (gang) => gang.state,
          NODES: (gang) => some(gang.nodes),
          NOTE: (gang) => gang.note,
        },
      },
      liveGangs(view)
        .map((gang) => ({
          namespace: gang.namespace,
          name: gang.name,
          state: stateOf(gang, view, !scope.gaps.has('Node')),
          size: gang.size,
          members: gang.bound.length + gang.waiting.length,
          placed: gang.bound.length,
          pods: [...gang.bound, ...gang.waiting].map(({ name }) => name),
          nodes: [...new Set(gang.bound.flatMap(({ nodeName }) => nodeName ?? []))].sort(compareText),
          note: noteOn(gang, view) ?? null,
        }))
        .sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name)),
      scope,
    ),

  explain(pod, view) {
    const gang = gangOf(pod, view.cluster);
    if (!gang) return withoutGang(pod, view);
    const note = gang.isIncomplete ? noteOn(gang, view) : undefined;
    if (note !== undefined) return [cause('gang-incomplete', `Gang ${gang.name} holds its room: ${note}`)];
    if (!gang.isStarter(pod)) return [];
    if (!gang.isShort) return inTheWay(gang, view);
    const fix = limitInTheWay(gang, view.cluster)
      ? "wait for the namespace's other pods to end, or raise its quota"
      : "lower gang-size, or check how many pods the workload asks for, and the workload's Events";
    return [cause('gang-short', `Gang ${gang.name} has ${gang.waiting.length} of its ${gang.size} pods`, fix)];
  },

  warnings: gangWarnings,
};

const GANGS = gauge('gangs', 'Gangs by state: short, too-large, waiting, partial or running.', 'state');

export const gangMetrics: PluginMetrics = {
  specs: [GANGS],
  scrape(view) {
    const states = liveGangs(view).map((gang) => stateOf(gang, view));
    return STATES.map((state) => sample(GANGS, states.filter((each) => each === state).length, { state }));
  },
};
