import { PREFIX } from '../../api/keys.js';
import { digestOf } from '../../api/names.js';
import { keyOf } from '../../api/refs.js';
import { age, some, timestamp } from '../../api/text.js';
import type { NodeInfo } from '../../cache/node-info.js';
import { compareText, endsBy, type Pod } from '../../cache/pod.js';
import type { Plugin, PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Named } from '../../framework/report.js';
import { isSuitable, suitableNodes } from '../../planner/filter.js';
import { CLOSES_AT, closesAt, closingNodes, leavesInTime } from '../../queue/closing.js';

function isAffected(pod: Pod, { cluster }: View): boolean {
  return pod.ours && pod.takesSlot && pod.nodeName === undefined && closingNodes(cluster).size > 0;
}

/** The longest grace period among the pods that a what-if has taken off the node. */
function secondsToStop({ name, pods }: NodeInfo, { cluster }: View): number {
  return Math.max(0, ...[...cluster.podsOn(name)].map(({ uid, stopSeconds }) => (pods.has(uid) ? 0 : stopSeconds)));
}

interface ClosingStatus {
  readonly name: string;
  readonly closesAt: string;
  /** Its GPU jobs that are not sure to have ended by then. Null if the caller may not list all pods. */
  readonly overrunning: readonly Named[] | null;
}

const report: PluginReport = {
  status: (view, scope) =>
    section<ClosingStatus>(
      {
        field: 'closingNodes',
        order: 12,
        title: 'Closing nodes',
        columns: {
          NODE: (row) => row.name,
          CLOSES: (row) => row.closesAt,
          'MAY STILL RUN THEN': (row) => row.overrunning && some(row.overrunning.map(keyOf)),
        },
      },
      [...view.nodeInfos(closingNodes(view.cluster).get(''))]
        .sort((a, b) => compareText(a.name, b.name))
        .map((info) => {
          const time = closesAt(info.node) ?? 0;
          const late = info.slotHolders().filter((pod) => (endsBy(pod, view.now) ?? Infinity) > time);
          const overrunning = scope.gaps.has('Pod') ? null : late.map(({ namespace, name }) => ({ namespace, name }));
          return { name: info.name, closesAt: timestamp(time), overrunning };
        }),
      scope,
    ),

  obstacles(pod, view, causes) {
    const closing = isAffected(pod, view)
      ? suitableNodes(pod, view).filter(({ node }) => !leavesInTime(pod, node, view.now))
      : [];
    if (closing.length === 0) return [...causes];
    const latest = closing.reduce((time, { node }) => Math.max(time, closesAt(node) ?? 0), 0);
    const message = `It is not sure to end before the maintenance of ${some(closing.map(({ name }) => name))}`;
    const fix =
      latest > view.now
        ? `submit it again with an activeDeadlineSeconds and a grace period that end within ${age(latest - view.now)}`
        : `when the work is done: kubectl annotate node ${closing[0]?.name ?? ''} ${PREFIX}${CLOSES_AT}-`;
    return [cause('closing', message, fix), ...causes];
  },
};

/** A node empties for maintenance at a set time, and short jobs use it until then. */
export const maintenancePlugin: Plugin = {
  name: 'maintenance',

  inputs: {
    keys: {
      /**
       * An RFC 3339 time. A GPU job starts on the node only if its deadline and grace period end before then. Jobs that
       * are already running stay.
       */
      'closes-at': { place: 'node annotation' },
    },
    nodeData: [closesAt],
  },

  preFilter(pod, view) {
    if (!isAffected(pod, view)) return undefined;
    const closed = [...closingNodes(view.cluster).get('')].filter((node) => !leavesInTime(pod, node, view.now));
    return {
      kind: 'nodes',
      reason: 'a node that stays open until it ends',
      key: closed.length > 0 ? digestOf(closed.map(({ name }) => name).join()) : '',
      routine: !closed.some((node) => isSuitable(pod, node, view)),
      allows: ({ node }) => leavesInTime(pod, node, view.now),
      isSure: (info) => leavesInTime(pod, info.node, view.now + 1000 * secondsToStop(info, view)),
    };
  },

  report,
};
