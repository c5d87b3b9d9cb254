import { keyOf } from '../api/refs.js';
import type { Status } from './status.js';
import { age, printable, some, table, type Cell } from './text.js';

type Columns<Row> = Readonly<Record<string, (row: Row) => Cell>>;

function section<Row>(title: string, rows: readonly Row[], columns: Columns<Row>): string[] {
  if (rows.length === 0) return [`${title}: none`];
  const cells = rows.map((row) => Object.values(columns).map((cell) => cell(row)));
  return [`${title}:`, ...table(Object.keys(columns), cells)];
}

export function noteLines(notes: readonly string[]): string[] {
  return notes.map((note) => `Note: ${printable(note)}`);
}

/** Without a namespace, each table has a column for it. */
export function statusText(status: Status, namespace: string | undefined, now: number): string {
  const scope: Columns<{ readonly namespace: string }> =
    namespace === undefined ? { NAMESPACE: (row) => row.namespace } : {};
  const sections = [
    section('GPU nodes', status.gpuNodes, {
      NODE: (node) => node.name,
      SLOTS: (node) => node.slots,
      FREE: (node) => node.freeSlots,
      GPUS: (node) => node.gpus,
      IDLE: (node) => node.idleGpus,
      HOLDERS: (node) => node.holders.map(keyOf).join(', '),
    }),
    section('GPU queue', status.queue, {
      POSITION: (entry) => entry.position,
      ...scope,
      POD: (entry) => entry.name + (entry.with.length > 0 ? ` (+${entry.with.length})` : ''),
      PRIORITY: (entry) => entry.priority,
      WAITED: (entry) => age(now - Date.parse(entry.since)),
      GATED: (entry) => (entry.gated ? 'yes' : 'no'),
      MESSAGE: (entry) => entry.message,
    }),
    section('Pairs', status.pairs, {
      ...scope,
      CLIENT: (pair) => pair.client,
      SERVER: (pair) => pair.server,
      STATE: (pair) => pair.state,
      'CLIENT-NODE': (pair) => pair.clientNode,
      'SERVER-NODE': (pair) => pair.serverNode,
    }),
    section('Groups', status.groups, {
      ...scope,
      GROUP: (group) => group.name,
      PLACED: (group) => `${group.placed}/${group.members}`,
      STATE: (group) => group.state,
      NODES: (group) => some(group.nodes),
    }),
    section('Violations', status.violations, {
      ...scope,
      POD: (violation) => violation.pod,
      REASON: (violation) => violation.reason,
      MESSAGE: (violation) => violation.message,
    }),
    section('Tasks', status.tasks, {
      ...scope,
      KIND: (task) => task.kind,
      FOR: (task) => task.owner,
      JOB: (task) => task.job,
      STATE: (task) => task.state,
      MESSAGE: (task) => task.message,
    }),
    noteLines(status.notes),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n');
}
