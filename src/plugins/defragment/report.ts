import { formatDuration } from '../../api/duration.js';
import { keyOf } from '../../api/refs.js';
import { age, count, some } from '../../api/text.js';
import type { Pod } from '../../cache/pod.js';
import { fitsNoEmptyNode } from '../../fit/oversize.js';
import type { PluginReport, View } from '../../framework/plugin.js';
import { cause, section, type Cause, type Named } from '../../framework/report.js';
import { finish } from '../../framework/work.js';
import { isBarred } from '../../planner/filter.js';
import { defragmentConfig } from './config.js';
import { MAKING_ROOM, plansOf, roomOf } from './record.js';
import { MOST_MOVES, Search } from './search.js';
import { dueAt, needsRoom } from './waiters.js';

const MOST_OBSTACLES = 3;

/** It is named after the waiter. */
interface MovesStatus extends Named {
  /** The node that is cleared. */
  readonly node: string;
  readonly moves: number;
  /** Those whose replacements have a node. Null if the caller may not list all pods. */
  readonly done: number | null;
  /** The nodes that the moved pods go to. */
  readonly to: readonly string[];
}

function whatFollows(pod: Pod, view: View): string {
  const { enabled, after } = defragmentConfig(view.config);
  if (!enabled) return `set defragment.enabled in Berth's config, and Berth makes such moves`;
  if (view.config.evictor.dryRun) return 'Berth would move them, but evictor.dryRun is set';
  const when =
    pod.conditions[MAKING_ROOM]?.reason === 'GivenUp'
      ? `in ${age(dueAt(pod, view) - view.now)}, since an earlier plan was given up`
      : `once it has waited ${formatDuration(after)}`;
  return `Berth moves them ${when}, if budgets and limits allow`;
}

function movesFor(pod: Pod, view: View): Cause[] {
  if (roomOf(pod) || isBarred(pod, view) || fitsNoEmptyNode(pod, view) || !finish(needsRoom(pod, view))) return [];
  const search = new Search(pod, view);
  const found = finish(search.shortest());
  if (found) {
    const moves = found.moves.map((move) => `${keyOf(move.pod)} to ${move.node}`).join(', ');
    const message = `Moving ${count(found.moves.length, 'pod')} would make room on node ${found.node}: ${moves}`;
    return [cause('defragment', message, whatFollows(pod, view))];
  }
  if (!defragmentConfig(view.config).enabled) return [];
  if (search.gaveUp) return [cause('defragment', 'The search for pods to move reached its limit')];
  const obstacles = [...search.obstacles]
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_OBSTACLES)
    .map(([reason, pods]) => `${reason} (${count(pods, 'pod')})`);
  const stay = obstacles.length > 0 ? `. Why pods stay: ${obstacles.join('; ')}` : '';
  return [cause('defragment', `Berth cannot make room by moving up to ${MOST_MOVES} pods${stay}`)];
}

export const defragmentReport: PluginReport = {
  status: ({ cluster }, scope) =>
    section<MovesStatus>(
      {
        field: 'moves',
        order: 45,
        title: 'Making room',
        columns: {
          NAMESPACE: (row) => row.namespace,
          FOR: (row) => row.name,
          NODE: (row) => row.node,
          MOVED: (row) => `${row.done ?? '?'}/${row.moves}`,
          TO: (row) => some(row.to),
        },
      },
      plansOf(cluster).map(({ waiter: { namespace, name }, room: { node, moves }, open }) => ({
        namespace,
        name,
        node,
        moves: moves.length,
        done: scope.gaps.has('Pod') ? null : moves.length - open.length,
        to: [...new Set(moves.map(({ to }) => to))],
      })),
      scope,
    ),

  obstacles: (pod, view, causes) => [...causes, ...movesFor(pod, view)],

  explain(pod) {
    const room = pod.nodeName === undefined && roomOf(pod);
    if (!room) return [];
    return [cause('defragment', `Berth is moving ${count(room.moves.length, 'pod')} off node ${room.node} for it`)];
  },
};
