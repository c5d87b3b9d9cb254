import { PREFIX } from '../../api/keys.js';
import { keyOf } from '../../api/refs.js';
import { age, some, timestamp } from '../../api/text.js';
import { BACKFILL_MARGIN_MS } from '../../api/timing.js';
import type { Node } from '../../cache/node.js';
import { compareText, type Pod } from '../../cache/pod.js';
import type { Plugin, PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Named } from '../../framework/report.js';
import { suitableNodes } from '../../planner/filter.js';
import { CLOSES_AT, closesAt, closingNodes } from '../../queue/closing.js';
import { endsBy } from '../../queue/run-times.js';

/** Returns a test for whether the job is sure to have left a node when that closes. */
function leavesInTime(pod: Pod, now: number): (node: Node) => boolean {
  const end = (endsBy(pod, now) ?? Infinity) + BACKFILL_MARGIN_MS;
  return (node) => end <= (closesAt(node) ?? Infinity);
}

function isAffected(pod: Pod, { cluster }: View): boolean {
  return pod.ours && pod.takesSlot && pod.nodeName === undefined && closingNodes(cluster).size > 0;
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
    const isInTime = leavesInTime(pod, view.now);
    const closing = isAffected(pod, view) ? suitableNodes(pod, view).filter(({ node }) => !isInTime(node)) : [];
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
    const isInTime = leavesInTime(pod, view.now);
    const closed = [...closingNodes(view.cluster).get('')].filter((node) => !isInTime(node)).length;
    if (closed === 0) return undefined;
    return {
      kind: 'nodes',
      reason: 'a node that stays open until it ends',
      key: `${closed}`,
      allows: ({ node }) => isInTime(node),
    };
  },

  report,
};
